"""Derives form fields from the settings schema, and parses and formats their values."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_origin

from pydantic import BaseModel

from app.settings.document import read_document
from app.settings.errors import KeyPath
from app.settings.validation import list_choices, unwrap_annotation

FieldKind = Literal["switch", "choice", "number", "text", "prose", "list", "variables"]

# These can contain a token: in a hook's URL, a variable, or a program's arguments.
SECRET_SETTINGS = ("attention_hook", "env", "setup_env", "command")
MAX_ITEM_BYTES = 16 * 1024
HIDDEN_PLACEHOLDER = "hidden"
EMPTY_LITERALS = ('""', "[]")  # Input that overrides an inherited value with an empty one.


class FormField(NamedTuple):
    key: KeyPath
    kind: FieldKind
    description: str
    options: Sequence[str] = ()

    def parse_input(self, text: str) -> Any:
        """Convert `text` to a value for the schema to validate, or None if it is blank.

        Raise ValueError with a message that completes a sentence about the field.
        """
        if not (text := text.strip()):
            return None
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        match self.kind:
            case "list":
                return [] if text in EMPTY_LITERALS else list(map(_parse_list_item, lines))
            case "prose" if self.key[-1] == "instructions" and all(map(_is_mapping, lines)):
                return list(map(_parse_list_item, lines))
            case "variables":
                if not all(re.match(r"[A-Za-z_]\w*\s*=", line) for line in lines):
                    raise ValueError("must have one `NAME=value` a line.")
                return {
                    name.strip(): value.strip()
                    for name, _, value in (line.partition("=") for line in lines)
                }
            case "number" if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
                return text.replace(",", "")
        return "" if text in EMPTY_LITERALS else text


def iter_form_fields(model: type[BaseModel], key_prefix: KeyPath = ()) -> Iterator[FormField]:
    """Yield a field for each leaf setting of `model`, recursing into its sections."""
    for name, field in model.model_fields.items():
        key = (*key_prefix, field.alias or name)
        value_type = unwrap_annotation(field.annotation)
        if isinstance(value_type, type) and issubclass(value_type, BaseModel):
            yield from iter_form_fields(value_type, key)
        else:
            kind = _get_field_kind(name, value_type)
            yield FormField(key, kind, field.description or "", list_choices(value_type))


def is_secret(key: KeyPath, value: Any) -> bool:
    return key[-1] in SECRET_SETTINGS or (key[-1] == "url" and bool(re.search("[@?]", str(value))))


def format_as_input(value: Any) -> str:
    """Return the form input that `parse_input` would convert to `value`."""
    match value:
        case None:
            return ""
        case bool():
            return "on" if value else "off"
        case int() | float():
            return f"{value:,}".removesuffix(".0")
        case list():
            return "\n".join(map(_format_list_item, value)) or "[]"
    return str(value) or '""'


def format_for_display(key: KeyPath, value: Any) -> str:
    """Format `value` as readable text, with secrets replaced by a placeholder."""
    if value in (None, "", [], {}):
        return "none"
    if isinstance(value, dict):
        return f"{', '.join(value)} ({HIDDEN_PLACEHOLDER})"
    if is_secret(key, value):
        return HIDDEN_PLACEHOLDER
    if isinstance(value, list):
        return ", ".join(map(_format_list_item, value))
    return format_as_input(value)


def _is_mapping(line: str) -> bool:
    return bool(re.match(r"""\{\s*["']?\w+["']?:""", line))


def _parse_list_item(line: str) -> Any:
    """An entry of `projects` or `instructions` is a YAML mapping on one line. Others are text."""
    if _is_mapping(line):
        return read_document(line.encode(), MAX_ITEM_BYTES).data or line
    return line


def _format_list_item(item: str | dict[str, Any]) -> str:
    if isinstance(item, str):
        return item
    fields = {name: value for name, value in item.items() if value is not None}
    return json.dumps(fields, ensure_ascii=False)


def _get_field_kind(name: str, annotation: Any) -> FieldKind:
    kinds_by_type: dict[Any, FieldKind] = {
        bool: "switch",
        int: "number",
        float: "number",
        tuple: "list",
        dict: "variables",
    }
    if list_choices(annotation):
        return "choice"
    is_prose = name == "instructions" or name.endswith("_prompt")
    return kinds_by_type.get(get_origin(annotation) or annotation, "prose" if is_prose else "text")
