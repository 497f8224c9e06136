"""Reads JSON and TOML files, and locates string values so that an edit keeps all other bytes."""

import json
import re
import tomllib
from functools import lru_cache
from typing import Any

from app.core.errors import JanitorError
from app.release.ecosystems.model import SourceTree, VersionLocation
from app.text.markdown import format_code

DocumentKey = str | int


class StructuredDocument:
    def __init__(self, tree: SourceTree, path: str) -> None:
        """A file that does not exist is an empty document."""
        self.path = path
        self._text = tree.read(path) or ""
        self._data = _parse(path, self._text) if self._text else {}

    def get(self, *keys: DocumentKey) -> Any:
        return _get_value(self._data, keys)

    def get_string(self, *keys: DocumentKey) -> str:
        value = self.get(*keys)
        return value if isinstance(value, str) else ""

    def get_keys(self, *keys: DocumentKey) -> list[DocumentKey]:
        """Return the keys of a table or the indexes of an array."""
        value = self.get(*keys)
        if isinstance(value, list):
            return list(range(len(value)))
        return list(value) if isinstance(value, dict) else []

    def locate(self, *keys: DocumentKey) -> VersionLocation | None:
        """Return None if there is no string at `keys`."""
        value = self.get_string(*keys)
        if not value:
            return None
        # The parsers report no offsets, so each equal string is replaced by its own offset.
        quoted = re.compile(rf"""(?<=["']){re.escape(value)}(?=["'])""")
        marked = quoted.sub(lambda match: f"@{match.start()}", self._text)
        offset = re.fullmatch(r"@([0-9]{1,9})", str(_get_value(_parse(self.path, marked), keys)))
        if offset is None:
            raise JanitorError(
                f"The version in {format_code(self.path)} cannot be edited.",
                "Write it as a plain string.",
            )
        start = int(offset[1])
        return VersionLocation(self.path, start, start + len(value), value)


@lru_cache(maxsize=8)  # A workspace's lock file is read once for each member.
def _parse(path: str, text: str) -> Any:
    text = text.removeprefix("\ufeff")
    try:
        if path == "bun.lock":  # It is JSON with trailing commas.
            return json.loads(re.sub(r",(?=\s*\n\s*[\]}])", "", text))
        return json.loads(text) if path.endswith(".json") else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise JanitorError(
            f"{format_code(path)} cannot be read: {error}.", "Correct it, and repeat the command."
        ) from None


def _get_value(data: Any, keys: tuple[DocumentKey, ...]) -> Any:
    try:
        for key in keys:
            data = data[key]
    except LookupError, TypeError:
        return None
    return data
