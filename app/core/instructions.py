"""The setting `instructions`: one text, or texts by path."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from app.core.model import Strict


class PathInstruction(Strict):
    path: str = Field(default="", description="A pattern as in .gitignore. Empty for all files.")
    text: str = Field(description="Added to the prompts of jobs that concern those files.")


_EXPECTED_FORMS = "must be text, `PATH: text` lines, or a list of entries with `path` and `text`"


def _convert_to_entries(value: object) -> object:
    """Convert a mapping to a list, because settings layers merge mappings but replace lists."""
    if isinstance(value, Mapping):
        is_single_entry = "text" in value and value.keys() <= {"path", "text"}
        items = value.items()
        value = [value] if is_single_entry else [{"path": key, "text": text} for key, text in items]
    if isinstance(value, list | tuple):
        return tuple(map(_convert_entry, value))
    return _convert_text(value)


def _convert_entry(entry: object) -> PathInstruction:
    if isinstance(entry, PathInstruction):
        return entry
    if not isinstance(entry, Mapping):
        return PathInstruction(text=_convert_text(entry))
    if "text" not in entry or entry.keys() - {"path", "text"}:
        raise ValueError(_EXPECTED_FORMS)
    path = _convert_text(entry.get("path") or "").strip()
    return PathInstruction(path=path, text=_convert_text(entry["text"]))


def _convert_text(value: object) -> str:
    if type(value) not in (str, int, float):
        raise ValueError(_EXPECTED_FORMS)
    return str(value)


Instructions = Annotated[
    str | tuple[PathInstruction, ...],
    BeforeValidator(
        _convert_to_entries,
        json_schema_input_type=str | dict[str, str] | list[str | PathInstruction],
    ),
]


def list_path_instructions(instructions: Instructions) -> tuple[PathInstruction, ...]:
    if isinstance(instructions, str):
        return (PathInstruction(text=instructions),)
    return instructions
