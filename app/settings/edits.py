"""The operator's stored settings: a seed from `--config`, and the dashboard's edits over it."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import Field

from app.core.record import Record
from app.settings.errors import KeyPath

SettingsData = dict[str, Any]


class StoredSettings(Record):
    KIND: ClassVar[str] = "operator's settings"

    seed: SettingsData = Field(default_factory=dict)
    edits: SettingsData = Field(default_factory=dict)

    @property
    def combined(self) -> SettingsData:
        return dict(_merge_recursively(self.seed, self.edits))

    def with_edits(self, changes: Mapping[KeyPath, Any]) -> Self:
        """Return a copy with `changes` applied. A value of None removes the edit at that key."""
        edits = self.edits
        for key, value in changes.items():
            edits = _set_value(edits, key, value)
        return self.replace(edits=edits)


def get_value_at(data: Any, key: KeyPath) -> Any:
    for part in key:
        data = data.get(part) if isinstance(data, dict) else None
    return data


def _merge_recursively(base: Any, override: Any) -> Any:
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {
            name: _merge_recursively(base.get(name), value) for name, value in override.items()
        }
    return override


def _set_value(
    data: SettingsData, key: KeyPath, value: Any, parent_key: KeyPath = ()
) -> SettingsData:
    """Return `data` with `value` at `key`, or without `key` if `value` is None.

    A section that becomes empty is removed too, except an agent profile, which is valid when empty.
    """
    name = str(key[0])
    if len(key) > 1:
        value = _set_value(data.get(name, {}), key[1:], value, (*parent_key, name))
        is_existing_profile = parent_key == ("agents",) and name in data
        if not value and not is_existing_profile:
            value = None
    if value is None:
        return {other_name: item for other_name, item in data.items() if other_name != name}
    return data | {name: value}
