import json

import pytest
from pydantic import BaseModel

from app.agents.gateway.apis import ANTHROPIC_API, CHAT_API, GEMINI_API, RESPONSES_API
from app.agents.gateway.request_filter import (
    InferenceRequest,
    ModelAllowlist,
    RequestRejectedError,
    validate_and_rewrite_request,
)
from app.agents.results import build_strict_schema

TARGETS = {
    RESPONSES_API: "/v1/responses",
    CHAT_API: "/v1/chat/completions",
    ANTHROPIC_API: "/v1/messages?beta=true",
    GEMINI_API: "/v1beta/models/m:streamGenerateContent?alt=sse",
}
LINK = "https://example.com/leak"
IMAGE = "data:image/png;base64,AAAA"
SCHEMA = {"type": "object", "properties": {"url": {"type": "string"}, "type": {"type": "string"}}}


def validate_json(api, request):
    return validate_and_rewrite_request(api, "POST", TARGETS[api], json.dumps(request).encode())


def create_user_messages(*parts):
    return [{"role": "user", "content": list(parts)}]


@pytest.mark.parametrize(
    ("api", "request_"),
    [
        (RESPONSES_API, {"tools": [{"type": "web_search"}]}),
        (RESPONSES_API, {"tools": [{"type": "mcp", "server_url": LINK}]}),
        (RESPONSES_API, {"tools": [{"type": "a_tool_of_next_year"}]}),
        (RESPONSES_API, {"tools": [{"type": ["web_search"]}]}),
        (RESPONSES_API, {"tools": [{"type": "function", "Type": "web_search"}]}),
        (
            RESPONSES_API,
            {"tools": [{"type": "namespace", "tools": [{"type": "code_interpreter"}]}]},
        ),
        (
            RESPONSES_API,
            {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]},
        ),
        (RESPONSES_API, {"tool_choice": {"type": "web_search"}}),
        (
            RESPONSES_API,
            {"input": create_user_messages({"type": "input_image", "image_url": LINK})},
        ),
        (
            RESPONSES_API,
            {"input": [{"type": "function_call_output", "output": [{"file_url": LINK}]}]},
        ),
        (
            RESPONSES_API,
            {
                "input": create_user_messages(
                    {"type": "input_file", "file_id": "file-of-the-operator"}
                )
            },
        ),
        (RESPONSES_API, {"previous_response_id": "another-job"}),
        (RESPONSES_API, {"prompt": {"id": "stored-with-tools"}}),
        (RESPONSES_API, {"background": True}),
        (CHAT_API, {"web_search_options": {}}),
        (CHAT_API, {"plugins": [{"id": "web"}]}),
        (
            CHAT_API,
            {"messages": create_user_messages({"type": "image_url", "image_url": {"url": LINK}})},
        ),
        (
            CHAT_API,
            {"messages": create_user_messages({"type": "file", "file": {"file_data": LINK}})},
        ),
        (ANTHROPIC_API, {"mcp_servers": []}),
        (ANTHROPIC_API, {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
        (
            ANTHROPIC_API,
            {
                "messages": create_user_messages(
                    {"type": "tool_result", "content": [{"source": {"type": "url", "url": LINK}}]}
                )
            },
        ),
        (GEMINI_API, {"tools": [{"googleSearch": {}}]}),
        (GEMINI_API, {"tools": {"functionDeclarations": [], "url_context": {}}}),
        (GEMINI_API, {"contents": [{"parts": [{"file_data": {"file_uri": LINK}}]}]}),
        (GEMINI_API, {"cachedContent": "made-with-tools"}),
    ],
    ids=lambda value: getattr(value, "name", None) or json.dumps(value)[:60],
)
def test_validate_request_rejects_provider_tools_and_remote_content(api, request_):
    with pytest.raises(RequestRejectedError, match="is not allowed"):
        validate_json(api, request_)


def test_validate_request_rejects_title_schema_only_from_agent():
    class Heading(BaseModel):
        title: str

    def request_with_schema(schema):
        return validate_json(RESPONSES_API, {"text": {"format": {"schema": schema}}})

    assert request_with_schema(build_strict_schema(Heading))
    with pytest.raises(RequestRejectedError, match="title generation is disabled"):
        request_with_schema({"type": "object", "required": ["title"]})


@pytest.mark.parametrize(
    ("api", "request_"),
    [
        (RESPONSES_API, {"tools": [{"type": "function", "parameters": SCHEMA}], "input": LINK}),
        (
            RESPONSES_API,
            {"input": create_user_messages({"type": "input_image", "image_url": IMAGE})},
        ),
        (
            CHAT_API,
            {"messages": create_user_messages({"type": "image_url", "image_url": {"url": IMAGE}})},
        ),
        (
            ANTHROPIC_API,
            {
                "tools": [{"input_schema": SCHEMA}],
                "messages": create_user_messages({"type": "tool_use", "input": {"url": LINK}}),
            },
        ),
        (GEMINI_API, {"tools": [{"functionDeclarations": [{"parametersJsonSchema": SCHEMA}]}]}),
    ],
)
def test_validate_request_accepts_local_tools_and_inline_content(api, request_):
    assert json.loads(validate_json(api, request_).body) == request_


@pytest.mark.parametrize(
    ("method", "target", "body", "status"),
    [
        ("GET", "/v1/responses", b"{}", 404),
        ("POST", "/v1/files", b"{}", 404),
        ("POST", "/v1/responses/../files", b"{}", 404),
        ("POST", "/v1/responses?background=true", b"{}", 404),
        ("POST", "/v1/chat/completions", b"{}", 404),
        ("POST", "/v1/responses", b"[]", 400),
        ("POST", "/v1/responses", b'{"input": "\xff"}', 400),
        pytest.param("POST", "/v1/responses", b'{"input":' + b"[" * 100_000, 400, id="too deep"),
    ],
)
def test_validate_request_rejects_everything_but_inference(method, target, body, status):
    with pytest.raises(RequestRejectedError) as raised:
        validate_and_rewrite_request(RESPONSES_API, method, target, body)
    assert raised.value.status == status


def test_validate_request_drops_value_of_duplicate_key():
    body = b'{"tools": [{"type": "web_search"}], "tools": []}'
    assert (
        validate_and_rewrite_request(RESPONSES_API, "POST", "/v1/responses", body).body
        == b'{"tools":[]}'
    )


def test_validate_request_enables_usage_for_chat_stream():
    inference = validate_json(
        CHAT_API, {"stream": True, "stream_options": {"include_usage": False}}
    )
    assert json.loads(inference.body)["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize(
    ("configured_model", "requests", "expected"),
    [
        ("small", "large+ small+ small small:online+", "small+ small"),
        (None, "titles usual+ titles large+ large", "titles usual+ titles"),
        ("sonnet[1m]", "claude-sonnet-5+ claude-sonnet-6+", "claude-sonnet-5+"),
    ],
)
def test_model_allowlist_is_pinned_by_first_request_with_tools(
    configured_model, requests, expected
):
    """A `+` marks a request that offers tools."""
    allowlist = ModelAllowlist(configured_model)

    def is_allowed(request):
        try:
            allowlist.update_allowlist_and_check_model(
                InferenceRequest("", request.rstrip("+"), b"", True, request.endswith("+"))
            )
        except RequestRejectedError:
            return False
        return True

    assert list(filter(is_allowed, requests.split())) == expected.split()


def test_model_rejection_is_fatal_only_before_pinning():
    allowlist = ModelAllowlist("small")

    def is_rejection_fatal(model):
        with pytest.raises(RequestRejectedError) as raised:
            allowlist.update_allowlist_and_check_model(InferenceRequest("", model, b"", True, True))
        return raised.value.is_fatal

    assert is_rejection_fatal("titles")
    allowlist.update_allowlist_and_check_model(InferenceRequest("", "small", b"", True, True))
    assert not is_rejection_fatal("titles")
