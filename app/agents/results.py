"""Builds the JSON Schema of an agent's answer, and parses and validates the answer."""

import json
import re
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

JsonSchema = dict[str, Any]

ANSWER_SCHEMA_TITLE = "Answer"  # Lets the gateway distinguish Janitor's schemas from an agent's.
_MAX_JSON_START_CANDIDATES = 20
_OBJECT_START_PATTERN = re.compile(r'\{\s*"')
_STRICT_KEYWORDS = (
    "type",
    "enum",
    "const",
    "description",
    "$ref",
    "minItems",
    "maxItems",
    "minimum",
    "maximum",
)
# Strict mode may reject these keywords, so they move to the description. Validation enforces them.
_DESCRIBED_KEYWORDS = (
    "default",
    "minLength",
    "maxLength",
    "pattern",
    "format",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "uniqueItems",
)


class _UnsupportedSchemaError(Exception):
    pass


def build_strict_schema(result: type[BaseModel]) -> JsonSchema | None:
    """Return the schema of `result` for OpenAI's strict mode.

    Returns None if strict mode cannot express it, as with mappings, fixed tuples and `Any`.
    """
    schema = result.model_json_schema()
    definitions = schema.get("$defs", {})
    root = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    try:
        strict = _convert_to_strict(root) | {"title": ANSWER_SCHEMA_TITLE}
        if definitions:
            strict["$defs"] = {
                name: _convert_to_strict(definition) for name, definition in definitions.items()
            }
    except _UnsupportedSchemaError:
        return None
    return strict if strict.get("type") == "object" else None


def _convert_to_strict(schema: JsonSchema) -> JsonSchema:
    strict = {key: schema[key] for key in _STRICT_KEYWORDS if key in schema}
    if constraints := [
        f"{key}: {json.dumps(schema[key])}" for key in _DESCRIBED_KEYWORDS if key in schema
    ]:
        strict["description"] = (
            f"{schema.get('description', '')} ({', '.join(constraints)})".strip()
        )

    if choices := schema.get("anyOf") or schema.get("oneOf"):
        strict["anyOf"] = [_convert_to_strict(choice) for choice in choices]
    elif "$ref" in strict:
        if len(strict) > 1:  # Strict mode forbids sibling keywords next to `$ref`.
            strict["anyOf"] = [{"$ref": strict.pop("$ref")}]
    elif "properties" in schema:
        properties = {
            name: _convert_to_strict(value) for name, value in schema["properties"].items()
        }
        strict |= {
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }
    elif "items" in schema:
        strict["items"] = _convert_to_strict(schema["items"])
    elif schema.get("type") in (None, "object", "array"):
        raise _UnsupportedSchemaError
    return strict


def describe_schema(result: type[BaseModel]) -> str:
    """Return the last section of a prompt, for a request that has no schema parameter."""
    return (
        "## Your answer\n\n"
        "When you have finished, your last message must be one JSON value that fits this "
        f"JSON Schema, with nothing after it:\n\n{json.dumps(result.model_json_schema())}\n"
    )


def append_schema(prompt: str, result: type[BaseModel]) -> str:
    return f"{prompt}\n\n{describe_schema(result)}"


def parse_answer[T: BaseModel](message: str, result: type[T]) -> T:
    """Parse the JSON that ends `message`, or else the only JSON object in it.

    Surrounding text and a code fence are ignored. Invalid JSON is not repaired.
    """
    text = message.strip().removesuffix("```").rstrip()
    return result.model_validate_json(_find_trailing_json(text) or _find_only_json(text) or text)


def _find_trailing_json(text: str) -> str | None:
    for start_match in islice(re.finditer(r"^\{", text, re.MULTILINE), _MAX_JSON_START_CANDIDATES):
        with suppress(ValueError):
            from_json(text[start_match.start() :])
            return text[start_match.start() :]
    return None


def _find_only_json(text: str) -> str | None:
    """Return None if there is a second object, or if the first is quoted inside a sentence."""
    start_match = _OBJECT_START_PATTERN.search(text)
    if not start_match:
        return None
    start = start_match.start()
    try:
        _, end = json.JSONDecoder().raw_decode(text, start)
    except ValueError, RecursionError:
        return None
    text_before = text[:start].rpartition("\n")[2].rstrip("` ")
    text_after = text[end:].partition("\n")[0].strip("`. \r")
    is_inside_sentence = text_before and text_after and not text_before.endswith(":")
    if is_inside_sentence or _OBJECT_START_PATTERN.search(text, end):
        return None
    return text[start:end]


def list_validation_errors(error: ValidationError) -> list[str]:
    """Describe the first 10 errors, each as `field.path: message`."""
    descriptions = []
    for item in error.errors()[:10]:
        field_path = ".".join(map(str, item["loc"])) or "the answer"
        descriptions.append(f"{field_path}: {item['msg']}"[:200])
    return descriptions


def build_correction_prompt(error: ValidationError) -> str:
    error_list = "\n".join(f"- {problem}" for problem in list_validation_errors(error))
    return (
        "# Correct your answer\n\n"
        f"Your last message was not the JSON that was asked for:\n\n{error_list}\n\n"
        "Send the whole answer again, as JSON alone. Do no further work, "
        "and report only what is true."
    )


def is_json_answer(message: str) -> bool:
    """Return whether `message` is a JSON result, which the transcript omits."""
    return message.lstrip().startswith(("{", "```json"))
