"""The base class and the keys of the records that bots store between jobs."""

from typing import ClassVar

from app.core.model import Model


class Record(Model):
    """Stored as JSON under `KIND`. A new field needs a default, so that old rows stay readable."""

    KIND: ClassVar[str]


def format_record_key(identifier: int | str = "", *, shadow: bool) -> str:
    """Return the key of a record that is stored separately in shadow mode.

    A shadow run writes nothing to GitHub, so a live run must not continue from its records.
    `identifier` is an issue or pull request number, a name, or empty for a repository's only
    record of that kind. The three shadow key formats are stored in existing databases.
    """
    if not shadow:
        return str(identifier)
    if isinstance(identifier, int):
        return f"shadow {identifier}"
    return f"{identifier}, in shadow" if identifier else "shadow"
