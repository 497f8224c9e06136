"""The base classes of all stored, transmitted and configured data."""

from typing import Self

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """An immutable model. Validators are built on first use, so that the CLI starts quickly."""

    # A field's alias is its key in stored and API JSON, which outlives any rename of the field.
    model_config = ConfigDict(
        frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True
    )

    def replace(self, **changes: object) -> Self:
        """Return a copy with `changes` applied. The values are not validated."""
        assert changes.keys() <= type(self).model_fields.keys()
        return self.model_copy(update=changes)


class Strict(Model):
    """A model that a person or an agent writes, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", validate_by_name=False, serialize_by_alias=False)
