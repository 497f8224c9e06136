import copy

import pytest

from app.agents.gateway.apis import CHAT_API, RESPONSES_API
from app.agents.gateway.request_adapter import RequestAdapter
from app.agents.gateway.upstream import ApiKey, Upstream

OPENAI = "https://api.openai.com"
AZURE = "https://acme.openai.azure.com/openai/v1"
LOCAL = "http://localhost:8080/v1"
LITE_HEADER = "x-openai-internal-codex-responses-lite"
EXEC_TOOL = {"type": "custom", "name": "exec"}
MESSAGE = {"type": "message", "role": "user", "content": "Work."}


def create_adapter(url, api=RESPONSES_API, **fields):
    return RequestAdapter(Upstream(api, url, ApiKey(api, "KEY", None), "model", **fields))


def create_lite_request(*tools):
    namespace = {"type": "namespace", "name": "functions", "tools": list(tools)}
    return {
        "input": [{"type": "additional_tools", "tools": [namespace]}, MESSAGE],
        "reasoning": {"effort": "high", "context": "all_turns"},
    }


@pytest.mark.parametrize(
    ("url", "expected_field"),
    [
        (OPENAI, "max_completion_tokens"),
        ("https://eu.api.openai.com/v1", "max_completion_tokens"),
        (AZURE, "max_completion_tokens"),
        (LOCAL, "max_tokens"),
    ],
)
def test_adapt_body_renames_max_tokens_only_for_openai(url, expected_field):
    request = {"max_tokens": 100}
    create_adapter(url, CHAT_API).adapt_body(request)
    assert request == {expected_field: 100}


@pytest.mark.parametrize("url", [OPENAI, LOCAL])
def test_adapt_body_removes_question_tool(url):
    request = create_lite_request(EXEC_TOOL, {"name": "request_user_input_async"})
    create_adapter(url).adapt_body(request)
    assert request == create_lite_request(EXEC_TOOL)


@pytest.mark.parametrize(("url", "provider"), [(AZURE, None), (LOCAL, "litellm")])
def test_adapter_converts_responses_lite_for_other_provider(url, provider):
    adapter = create_adapter(url, provider=provider)
    request = create_lite_request(EXEC_TOOL)

    adapter.adapt_body(request)

    assert request == {"input": [MESSAGE], "tools": [EXEC_TOOL], "reasoning": {"effort": "high"}}
    assert adapter.select_headers({LITE_HEADER: "true"}) == {}


@pytest.mark.parametrize("request_body", [{"input": "text"}, {"input": [1], "tools": 2}])
def test_adapt_body_with_unexpected_types_changes_nothing(request_body):
    request = copy.deepcopy(request_body)
    create_adapter(AZURE).adapt_body(request)
    assert request == request_body


def test_select_headers_adds_codex_version():
    headers = {"originator": "janitor", "user-agent": "janitor/0.173.0 (Debian 12; x86_64)"}
    assert create_adapter(OPENAI).select_headers(headers) == headers | {"version": "0.173.0"}
