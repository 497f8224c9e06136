"""Parses requests of the four model APIs into one form, and validates strict JSON schemas."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

# Matches the text that Codex and Gemini CLI add around a command's output.
_OUTPUT_WRAPPER_PATTERN = re.compile(
    r"\A(?:Chunk ID|Script \w+|Wall time).*?\nOutput:\n"
    r"|\A(?:<untrusted_context>\n)?Output: |\nProcess Group PGID: .*\Z",
    re.DOTALL,
)
_UNSUPPORTED_KEYWORDS = {
    "allOf",
    "default",
    "discriminator",
    "not",
    "oneOf",
    "patternProperties",
    "prefixItems",
    "uniqueItems",
}


@dataclass
class ParsedModelRequest:
    user_texts: list[str] = field(default_factory=list)  # Each text part with the user role.
    outputs: dict[str, str] = field(default_factory=dict)  # Tool outputs by call ID.
    tools: set[str] = field(default_factory=set)

    @property
    def prompt(self) -> str:
        """The latest prompt. Its heading distinguishes it from user messages that agents add."""
        candidates = [text for text in self.user_texts if text.startswith("# ")]
        if not candidates:
            candidates = [text for text in self.user_texts if not text.lstrip().startswith("<")]
        return candidates[-1] if candidates else ""

    def add_output(self, call: str, content: Any) -> None:
        self.outputs[call] = _OUTPUT_WRAPPER_PATTERN.sub("", "".join(_extract_texts(content)))


def parse_responses_request(request: Json) -> ParsedModelRequest:
    parsed = ParsedModelRequest()
    tools = list(request.get("tools") or ())
    for item in request["input"]:
        tools += item.get("tools", ())
        if item.get("role") == "user":
            parsed.user_texts += _extract_texts(item["content"])
        elif item.get("type", "").endswith("_call_output"):
            parsed.add_output(item["call_id"], item["output"])
    parsed.tools = {tool["name"] for group in tools for tool in group.get("tools", [group])}
    return parsed


def parse_chat_request(request: Json) -> ParsedModelRequest:
    parsed = ParsedModelRequest(
        tools={tool["function"]["name"] for tool in request.get("tools", ())}
    )
    for message in request["messages"]:
        if message["role"] == "user":
            parsed.user_texts += _extract_texts(message["content"])
        elif message["role"] == "tool":
            parsed.add_output(message["tool_call_id"], message["content"])
    return parsed


def parse_anthropic_request(request: Json) -> ParsedModelRequest:
    parsed = ParsedModelRequest(tools={tool["name"] for tool in request.get("tools", ())})
    for content in (
        message["content"] for message in request["messages"] if message["role"] == "user"
    ):
        parsed.user_texts += _extract_texts(content)
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_result":
                parsed.add_output(block["tool_use_id"], block.get("content", ""))
    return parsed


def parse_gemini_request(request: Json) -> ParsedModelRequest:
    groups = request.get("tools", ())
    parsed = ParsedModelRequest(
        tools={tool["name"] for group in groups for tool in group.get("functionDeclarations", ())}
    )
    for parts in (
        content["parts"] for content in request["contents"] if content.get("role") == "user"
    ):
        parsed.user_texts += _extract_texts(parts)
        for function_response in (
            part["functionResponse"] for part in parts if "functionResponse" in part
        ):
            parsed.add_output(
                function_response["id"].rpartition("__")[2],
                "".join(map(str, function_response["response"].values())),
            )
    return parsed


def _extract_texts(content: Any) -> list[str]:
    return (
        [content]
        if isinstance(content, str)
        else [part["text"] for part in content if "text" in part]
    )


def find_strict_schema_errors(schema: Json, path: str = "schema") -> Iterator[str]:
    """Yield each reason why OpenAI's strict mode would reject `schema`."""
    if path == "schema" and schema.get("type") != "object":
        yield "the root must be an object"
    yield from (
        f"{path}: `{keyword}` is not permitted" for keyword in _UNSUPPORTED_KEYWORDS & schema.keys()
    )
    if "$ref" in schema and len(schema) > 1:
        yield f"{path}: $ref cannot have other keywords"
    if not schema.keys() & {"type", "anyOf", "$ref"}:
        yield f"{path}: it must have a `type`"
    properties = schema.get("properties", {})
    if schema.get("type") == "object":
        if schema.get("additionalProperties") is not False:
            yield f"{path}: `additionalProperties` must be false"
        if set(schema.get("required", ())) != set(properties):
            yield f"{path}: `required` must list every property"
    subschemas = [
        *properties.items(),
        *schema.get("$defs", {}).items(),
        *enumerate(schema.get("anyOf", ())),
    ]
    if schema.get("type") == "array":
        subschemas.append(("items", schema.get("items", {})))
    for name, part in subschemas:
        yield from find_strict_schema_errors(part, f"{path}.{name}")
