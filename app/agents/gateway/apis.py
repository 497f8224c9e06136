"""The model APIs that the gateway supports: their endpoints, allowlists and usage formats."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from app.domain.usage import TokenUsage
from app.settings.sections.agents import ModelApiName

Json = dict[str, Any]


@dataclass(frozen=True)
class ModelApi:
    name: ModelApiName
    url: str
    version: str
    key_variable: str
    key_header: str
    route_pattern: re.Pattern[str]  # Matches the request target after the version.

    # Allowlists. A provider's new feature is rejected until it is known not to reach the internet.
    allowed_fields: frozenset[str]  # Top-level request fields.
    allowed_types: frozenset[str]  # Values of `type`, at any depth.
    opaque_keys: frozenset[str]  # Keys of schemas and arguments, which no provider acts on.

    get_token_counts: Callable[[Json], Json | None]  # From an event or a complete response.
    is_last_event: Callable[[Json], bool]  # Whether the token counts are final.
    parse_usage: Callable[[Json], TokenUsage]


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _parse_openai_usage(counts: Json, input_key: str, output_key: str) -> TokenUsage:
    details = counts.get(f"{input_key}_details") or {}
    cached = details.get("cached_tokens") or 0
    return TokenUsage(
        input=(counts.get(input_key) or 0) - cached,
        cached=cached,
        cache_written=details.get("cache_write_tokens") or 0,
        output=counts.get(output_key) or 0,
    )


def _parse_anthropic_usage(counts: Json) -> TokenUsage:
    cache_written = counts.get("cache_creation_input_tokens", 0)
    return TokenUsage(
        input=counts.get("input_tokens", 0) + cache_written,
        cached=counts.get("cache_read_input_tokens", 0),
        cache_written=cache_written,
        output=counts.get("output_tokens", 0),
    )


def _parse_gemini_usage(counts: Json) -> TokenUsage:
    cached = counts.get("cachedContentTokenCount", 0)
    return TokenUsage(
        input=counts.get("promptTokenCount", 0) - cached,
        cached=cached,
        output=counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0),
    )


RESPONSES_API = ModelApi(
    name="responses",
    url="https://api.openai.com",
    version="v1",
    key_variable="OPENAI_API_KEY",
    key_header="authorization",
    route_pattern=re.compile(r"/responses(/compact)?"),
    allowed_fields=_split_words("""
        client_metadata include input instructions max_output_tokens metadata model
        parallel_tool_calls prompt_cache_key prompt_cache_retention reasoning service_tier store
        stream stream_options temperature text tool_choice tools top_p truncation user
    """),
    allowed_types=_split_words("""
        additional_tools compaction compaction_trigger configuration_update context_compaction
        custom custom_tool_call custom_tool_call_output encrypted_content function function_call
        function_call_output grammar input_file input_image input_text json_object json_schema
        message namespace output_text reasoning reasoning_text refusal summary_text text
    """),
    opaque_keys=_split_words("parameters schema client_metadata metadata"),
    get_token_counts=lambda event: (event.get("response") or event).get("usage"),
    is_last_event=lambda event: event.get("type") in ("response.completed", "response.incomplete"),
    parse_usage=lambda counts: _parse_openai_usage(counts, "input_tokens", "output_tokens"),
)

CHAT_API = ModelApi(
    name="chat",
    url="https://api.openai.com",
    version="v1",
    key_variable="OPENAI_API_KEY",
    key_header="authorization",
    route_pattern=re.compile(r"/chat/completions"),
    allowed_fields=_split_words("""
        frequency_penalty max_completion_tokens max_tokens messages metadata model
        parallel_tool_calls presence_penalty prompt_cache_key reasoning_effort response_format seed
        stop store stream stream_options temperature tool_choice tools top_k top_p user verbosity
    """),
    allowed_types=_split_words(
        "ephemeral file function image_url json_object json_schema refusal text"
    ),
    opaque_keys=_split_words("parameters schema metadata"),
    get_token_counts=lambda event: event.get("usage"),
    # Some servers report running totals with every chunk; the last has no unfinished choice.
    is_last_event=lambda event: (
        bool(event.get("usage"))
        and all(choice.get("finish_reason") for choice in event.get("choices") or ())
    ),
    parse_usage=lambda counts: _parse_openai_usage(counts, "prompt_tokens", "completion_tokens"),
)

ANTHROPIC_API = ModelApi(
    name="anthropic",
    url="https://api.anthropic.com",
    version="v1",
    key_variable="ANTHROPIC_API_KEY",
    key_header="x-api-key",
    route_pattern=re.compile(r"/messages(\?beta=true)?"),
    allowed_fields=_split_words("""
        cache_control context_management max_tokens messages metadata model output_config
        stop_sequences stream system temperature thinking tool_choice tools top_k top_p
    """),
    allowed_types=_split_words("""
        adaptive any auto base64 clear_thinking_20251015 clear_tool_uses_20250919 custom direct
        disabled document enabled ephemeral image json_schema none redacted_thinking text thinking
        thinking_turns tool tool_reference tool_result tool_use
    """),
    opaque_keys=_split_words("input_schema input schema metadata"),
    get_token_counts=lambda event: (event.get("message") or event).get("usage"),
    is_last_event=lambda event: event.get("type") == "message_delta",
    parse_usage=_parse_anthropic_usage,
)

GEMINI_API = ModelApi(
    name="gemini",
    url="https://generativelanguage.googleapis.com",
    version="v1beta",
    key_variable="GEMINI_API_KEY",
    key_header="x-goog-api-key",
    route_pattern=re.compile(
        r"/models/(?P<model>[\w.-]+):(generateContent|(?P<stream>streamGenerateContent\?alt=sse))"
    ),
    allowed_fields=_split_words(
        "contents generationConfig safetySettings systemInstruction toolConfig tools"
    ),
    allowed_types=frozenset(),
    opaque_keys=_split_words(
        "parameters parametersJsonSchema responseSchema responseJsonSchema args response"
    ),
    get_token_counts=lambda event: event.get("usageMetadata"),
    is_last_event=lambda event: any(
        candidate.get("finishReason") for candidate in event.get("candidates") or ()
    ),
    parse_usage=_parse_gemini_usage,
)

MODEL_APIS: Mapping[ModelApiName, ModelApi] = {
    api.name: api for api in (RESPONSES_API, CHAT_API, ANTHROPIC_API, GEMINI_API)
}
