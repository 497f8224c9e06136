"""Validates user input against a model, coercing unambiguous values and explaining the rest."""

from collections.abc import Iterator, Mapping
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from app.settings.errors import (
    KeyPath,
    ValidationIssue,
    find_closest_name,
    format_alternatives,
    format_key_path,
    format_suggestion,
    quote_input,
)
from app.text.markdown import format_code

MAX_ISSUES = 100  # Each unknown key costs a fuzzy search for the closest name.

# The keys are prefixes of Pydantic's error types.
EXPECTED_BY_ERROR_TYPE = {
    "bool": "`true` or `false`",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "string_type": "text",
    "string_too_short": "some text",
    "path_type": "a path",
    "tuple": "a list",
    "list": "a list",
    "dict": "a set of `key: value` lines",
    "model": "a set of `key: value` lines",
    "greater_than_equal": "at least {ge:,.10g}",
    "greater_than": "more than {gt:,.10g}",
    "less_than_equal": "at most {le:,.10g}",
    "less_than": "less than {lt:,.10g}",
}


def validate_leniently[M: BaseModel](
    model: type[M], data: Any, key_prefix: KeyPath = ()
) -> tuple[M, list[ValidationIssue]]:
    """Build `model` from the valid part of `data`, and return the issues in the rest.

    Every field of `model` must have a default. `key_prefix` is prepended to each issue's key.
    """
    normalizer = _InputNormalizer(model, key_prefix)
    normalized = normalizer.normalize(model, {} if data is None else data, ())
    issues = normalizer.issues
    while True:
        try:
            instance = model.model_validate(normalized)
        except ValidationError as error:
            # Record the first error for each key, then retry without those keys.
            messages: dict[KeyPath, str] = {}
            for detail in error.errors(include_url=False):
                key = _find_existing_key(normalized, detail["loc"])
                messages.setdefault(key, _format_error(detail))
            issues += [ValidationIssue(key, message) for key, message in messages.items()]
            normalized = {} if () in messages else _remove_keys(normalized, messages, ())
        else:
            return instance, [
                ValidationIssue((*key_prefix, *key), message) for key, message in issues
            ]


def unwrap_annotation(annotation: Any) -> Any:
    """Return `annotation` without `Annotated` and `| None`."""
    origin = get_origin(annotation)
    arguments = [argument for argument in get_args(annotation) if argument is not NoneType]
    if origin is Annotated or (origin in (Union, UnionType) and len(arguments) == 1):
        return unwrap_annotation(arguments[0])
    return annotation


def list_choices(value_type: Any) -> list[str]:
    """Return the values of a Literal or Enum, or an empty list for any other type."""
    if get_origin(value_type) is Literal:
        return [str(choice) for choice in get_args(value_type)]
    if isinstance(value_type, type) and issubclass(value_type, Enum):
        return [str(member.value) for member in value_type]
    return []


def _get_field_types(value_type: Any) -> dict[str, Any]:
    if isinstance(value_type, type) and issubclass(value_type, BaseModel):
        return {
            field.alias or name: unwrap_annotation(field.annotation)
            for name, field in value_type.model_fields.items()
        }
    return {}


def _iter_all_keys(value_type: Any, key_prefix: KeyPath = ()) -> Iterator[KeyPath]:
    for name, field_type in _get_field_types(value_type).items():
        yield (*key_prefix, name)
        yield from _iter_all_keys(field_type, (*key_prefix, name))


class _InputNormalizer:
    """Walks data with its type. It drops keys without a value, and wraps scalars in lists."""

    def __init__(self, root: type[BaseModel], key_prefix: KeyPath) -> None:
        self._root = root
        self._key_prefix = key_prefix
        self.issues: list[ValidationIssue] = []

    def normalize(self, annotation: Any, value: Any, key: KeyPath) -> Any:
        """Return `value` in the form that Pydantic expects, or None to omit it."""
        value_type = unwrap_annotation(annotation)
        origin = get_origin(value_type)
        arguments = get_args(value_type)
        if value is None:
            return None
        if isinstance(value, Mapping) and (fields := _get_field_types(value_type)):
            return self._normalize_section(fields, value, key)
        if isinstance(value, Mapping) and origin in (dict, Mapping):
            blank: Any = {str: "", Any: None}.get(unwrap_annotation(arguments[1]), {})
            return {
                name: self.normalize(arguments[1], blank if item is None else item, (*key, name))
                for name, item in value.items()
            }
        if origin in (tuple, list, frozenset) and isinstance(value, str | list | tuple):
            items = [value] if isinstance(value, str) else value
            normalized_items = (
                self.normalize(arguments[0], item, (*key, index))
                for index, item in enumerate(items)
            )
            return [item for item in normalized_items if item is not None]
        if names := list_choices(value_type):
            return self._match_choice(names, value, key)
        return str(value) if value_type is str and type(value) in (int, float) else value

    def _normalize_section(
        self, fields: dict[str, Any], values: Mapping[str, Any], key: KeyPath
    ) -> dict[str, Any]:
        section = {}
        for name, value in values.items():
            if name in fields:
                section[name] = self.normalize(fields[name], value, (*key, name))
            elif len(self.issues) < MAX_ISSUES:
                self.issues.append(
                    ValidationIssue(
                        (*key, name), f"is not a setting. {self._suggest_key(str(name), fields)}"
                    )
                )
        return {name: value for name, value in section.items() if value is not None}

    def _suggest_key(self, name: str, fields: dict[str, Any]) -> str:
        keys_in_other_sections = [
            format_key_path((*self._key_prefix, *key))
            for key in _iter_all_keys(self._root)
            if name in (key[-1], format_key_path(key))
        ]
        if keys_in_other_sections and not find_closest_name(name, fields, cutoff=0.8):
            return (
                f"Did you mean {format_alternatives(keys_in_other_sections)}? A dot stands for a "
                "level of indentation."
            )
        if closest_name := find_closest_name(name, fields):
            return f"Did you mean {format_code(closest_name)}?"
        return f"Here you can set {format_alternatives(fields)}."

    def _match_choice(self, names: list[str], value: Any, key: KeyPath) -> str | None:
        raw_value = value.value if isinstance(value, Enum) else value
        for name in names:
            if name.lower() == str(raw_value).strip().lower():
                return name
        hint = format_suggestion(raw_value, names) if isinstance(raw_value, str) else ""
        self.issues.append(
            ValidationIssue(
                key, f"must be {format_alternatives(names)}, not {_describe_value(value)}.{hint}"
            )
        )
        return None


def _format_error(error: ErrorDetails) -> str:
    if error["type"] == "missing":
        return f"needs {format_code(str(error['loc'][-1]))}."
    for prefix, expected in EXPECTED_BY_ERROR_TYPE.items():
        if error["type"].startswith(prefix):
            expectation = expected.format(**error.get("ctx", {}))
            return f"must be {expectation}, not {_describe_value(error['input'])}."
    message = error["msg"].removeprefix("Value error, ")
    if not message.endswith((".", "?")):
        message += "."
    return message if message.startswith("must ") else f"is not valid: {message}"


def _describe_value(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple):
        return "`key: value` lines" if isinstance(value, Mapping) else "a list"
    return quote_input(str(value)) if value != "" else "empty"


def _find_existing_key(data: Any, location: KeyPath) -> KeyPath:
    """Return the prefix of Pydantic's `location` that exists in `data`.

    The rest of `location` names a union member or a missing key.
    """
    for depth, part in enumerate(location):
        if not (
            (isinstance(data, dict) and part in data)
            or (isinstance(data, list) and isinstance(part, int))
        ):
            return location[:depth]
        data = data[part]  # type: ignore[index]
    return location


def _remove_keys(data: Any, keys: Mapping[KeyPath, str], key_prefix: KeyPath) -> Any:
    if isinstance(data, dict):
        return {
            name: _remove_keys(item, keys, (*key_prefix, name))
            for name, item in data.items()
            if (*key_prefix, name) not in keys
        }
    if isinstance(data, list):
        return [
            _remove_keys(item, keys, (*key_prefix, index))
            for index, item in enumerate(data)
            if (*key_prefix, index) not in keys
        ]
    return data
