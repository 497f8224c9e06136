"""Changes a validated request to suit its provider, where no setting of the agent can."""

import re
from collections.abc import Mapping
from typing import Any

from app.agents.gateway.apis import CHAT_API, RESPONSES_API, Json
from app.agents.gateway.upstream import Upstream

_LITE_HEADER = "x-openai-internal-codex-responses-lite"
_FORWARDED_HEADER_PREFIXES = (
    *("anthropic-beta", "anthropic-version", "originator", "session-id", "thread-id", "user-agent"),
    *("x-client-request-id", "x-codex-", "x-openai-internal-codex-"),
)
_USER_AGENT_VERSION_PATTERN = re.compile(r"[\w -]+/(\d+\.\d+\.\d+\S*)")
# Codex offers these whenever its catalog lists them for the model. Nobody would answer.
_QUESTION_TOOL_NAMES = (
    "request_user_input_async",
    "send_message_to_user_async",
    "send_user_message_async",
)


class RequestAdapter:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self.allows_reasoning_summary = True

    def adapt_body(self, request: Json) -> None:
        upstream = self._upstream
        if upstream.api is RESPONSES_API:
            self._adapt_responses_body(request)
        elif upstream.api is CHAT_API and upstream.is_openai and "max_tokens" in request:
            # OpenAI's reasoning models reject the older name, and other servers may know only that.
            request.setdefault("max_completion_tokens", request.pop("max_tokens"))

    def select_headers(self, agent_headers: Mapping[str, str]) -> dict[str, str]:
        headers = {
            name: value
            for name, value in agent_headers.items()
            if name.startswith(_FORWARDED_HEADER_PREFIXES)
        }
        if not self._upstream.accepts_responses_lite:
            headers.pop(_LITE_HEADER, None)
        # OpenAI offers some models only to recent versions of Codex, which names its version only
        # to its built-in provider. No other agent sends `originator`.
        version = _USER_AGENT_VERSION_PATTERN.match(headers.get("user-agent", ""))
        if version and "originator" in headers:
            headers["version"] = version[1]
        return headers

    def _adapt_responses_body(self, request: Json) -> None:
        items = request.get("input")
        tool_items = [item for item in _list_objects(items) if _is_tool_item(item)]
        for owner in (request, *tool_items):
            _remove_question_tools(owner)
        if tool_items and not self._upstream.accepts_responses_lite:
            _convert_from_responses_lite(request, tool_items)
        if not self.allows_reasoning_summary:
            _remove_reasoning_option(request, "summary")


def _convert_from_responses_lite(request: Json, tool_items: list[Json]) -> None:
    """Move the tools from the input, where Codex's Lite format has them, to `tools`."""
    tools = _list_objects(request.get("tools"))
    for item in tool_items:
        for tool in _list_objects(item.get("tools")):
            is_default_namespace = tool.get("name") == "functions" and "tools" in tool
            tools += _list_objects(tool["tools"]) if is_default_namespace else [tool]
    request["tools"] = tools
    request["input"] = [item for item in _list_objects(request["input"]) if not _is_tool_item(item)]
    _remove_reasoning_option(request, "context")


def _remove_question_tools(owner: Json) -> None:
    """Remove them from the `tools` of `owner`, and from each namespace among those."""
    for group in (owner, *_list_objects(owner.get("tools"))):
        if tools := _list_objects(group.get("tools")):
            group["tools"] = [
                tool for tool in tools if tool.get("name") not in _QUESTION_TOOL_NAMES
            ]


def _remove_reasoning_option(request: Json, name: str) -> None:
    if isinstance(options := request.get("reasoning"), dict):
        options.pop(name, None)


def _is_tool_item(item: Json) -> bool:
    return item.get("type") == "additional_tools"


def _list_objects(value: Any) -> list[Json]:
    """Any command in the sandbox can send a request, so `value` may have any type."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
