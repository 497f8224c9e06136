"""Restricts requests to plain inference.

A tool that the provider runs, or a URL that it fetches, would give the sandbox network access.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from app.agents.gateway.apis import CHAT_API, GEMINI_API, RESPONSES_API, Json, ModelApi
from app.agents.results import ANSWER_SCHEMA_TITLE


class RequestRejectedError(Exception):
    def __init__(self, status: int, reason: str, *, is_fatal: bool = True) -> None:
        super().__init__(reason)
        self.status = status
        # Agents probe other routes and send auxiliary requests, and tolerate their rejection.
        self.is_fatal = is_fatal


@dataclass(frozen=True)
class InferenceRequest:
    route: str
    model: str
    body: bytes  # Re-encoded, so that the provider parses exactly what was validated.
    is_streaming: bool
    has_tools: bool  # Auxiliary requests, such as for a title, rarely have tools.
    effort: str | None = None
    # The bytes of each message, tool and setting, by its hash.
    part_sizes: Mapping[int, int] = field(default_factory=dict)

    @property
    def response_type(self) -> str:
        return "text/event-stream" if self.is_streaming else "application/json"


class ModelAllowlist:
    """The models that one session may use.

    Each agent picks its default model, or expands an alias such as `sonnet`, in its own way. No
    command can run before the first request with tools, so the requests up to that one come from
    the agent itself. They determine the allowlist.
    """

    def __init__(self, configured_model: str | None) -> None:
        # Claude Code accepts options in brackets after the name.
        self._configured_name = (configured_model or "").partition("[")[0]
        self._allowed: set[str] = set()
        self._is_pinned = False

    def update_allowlist_and_check_model(self, inference: InferenceRequest) -> None:
        if not self._is_pinned and self._configured_name in inference.model:
            self._allowed.add(inference.model)
            self._is_pinned = inference.has_tools
        if inference.model not in self._allowed:
            # Once the main model is pinned, the agent can continue without a second one.
            is_fatal = inference.has_tools and not self._is_pinned
            raise RequestRejectedError(
                400, f"`{inference.model[:100]}` is not this profile's model", is_fatal=is_fatal
            )


def validate_and_rewrite_request(
    api: ModelApi,
    method: str,
    target: str,
    body: bytes,
    adapt_body: Callable[[Json], None] | None = None,
) -> InferenceRequest:
    route = api.route_pattern.fullmatch(target.removeprefix(f"/{api.version}"))
    if method != "POST" or not route:
        raise RequestRejectedError(404, "only inference routes are served", is_fatal=False)
    try:
        request = msgspec.json.decode(body, type=Json)
    except ValueError, RecursionError:
        raise RequestRejectedError(400, "the body is not a JSON object") from None
    if _is_title_request(request):
        raise RequestRejectedError(400, "title generation is disabled", is_fatal=False)
    has_tools = any(
        key == "tools" and value for key, value in iter_nested_items(request, api.opaque_keys)
    )
    if violation := next(_iter_violations(api, request), None):
        raise RequestRejectedError(400, f"{violation[:100]} is not allowed", is_fatal=has_tools)

    is_streaming = bool(route.groupdict().get("stream") or request.get("stream"))
    if api is CHAT_API and is_streaming:
        request["stream_options"] = {"include_usage": True}
    if api is RESPONSES_API and isinstance(request.get("input"), list):
        request["input"] = [item for item in request["input"] if not _is_skill(item)]
    if adapt_body:
        adapt_body(request)
    return InferenceRequest(
        route=route[0],
        model=str(route.groupdict().get("model") or request.get("model")),
        body=msgspec.json.encode(request),
        is_streaming=is_streaming,
        has_tools=has_tools,
        effort=_find_effort(request),
        part_sizes=_measure_parts(request),
    )


def _find_effort(request: Json) -> str | None:
    match request:
        case (
            {"reasoning": {"effort": str(effort)}}
            | {"reasoning_effort": str(effort)}
            | {"output_config": {"effort": str(effort)}}
            | {"generationConfig": {"thinkingConfig": {"thinkingLevel": str(effort)}}}
        ):
            return effort.lower()
    return None


def _measure_parts(request: Json) -> dict[int, int]:
    sizes = {}
    for key, value in request.items():
        for index, part in enumerate(value if isinstance(value, list) else [value]):
            data = msgspec.json.encode(part)
            sizes[hash((key, index, data))] = len(data)
    return sizes


def iter_nested_items(
    document: Any, skipped_keys: Collection[str] = ()
) -> Iterator[tuple[str, Any]]:
    """Yield every key and value at any depth, except those under `skipped_keys`."""
    pending = [document]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            for key, value in node.items():
                if key not in skipped_keys:
                    yield key, value
                    pending.append(value)


def _iter_violations(api: ModelApi, request: Json) -> Iterator[str]:
    yield from (f"the field `{key}`" for key in request if key not in api.allowed_fields)
    for key, value in iter_nested_items(request, api.opaque_keys):
        name = key.lower().replace("_", "")  # Some servers ignore case and underscores in keys.
        if name == "type" and value is not None and str(value) not in api.allowed_types:
            yield f"the type `{value}`"
        elif name.endswith(("url", "uri", "fileid", "filedata")) and not _is_inline(value):
            yield f"remote content in `{key}`"
        elif name == "tools" and api is GEMINI_API:  # Gemini identifies tools by key.
            tools = iter_nested_items(value, skipped_keys=["functionDeclarations"])
            yield from (f"the tool `{tool}`" for tool, _ in tools)


def _is_title_request(request: Json) -> bool:
    """Return whether the agent is asking for a session's title, which nobody reads.

    Claude Code would send the whole prompt again, uncached. The request of codex-acp has tools, so
    it would pin the wrong model if it came first.
    """
    match request:
        case {"text": {"format": {"schema": {"required": ["title"]} as schema}}} | {
            "output_config": {"format": {"schema": {"required": ["title"]} as schema}}
        }:
            return bool(schema.get("title") != ANSWER_SCHEMA_TITLE)
    return False


def _is_skill(item: Any) -> bool:
    """Return whether `item` is a repository's skill.

    Codex adds one if the prompt contains `$name`, and no setting disables that.
    """
    match item:
        case {"role": "user", "content": [{"text": str(text)}, *_]}:
            return text.startswith("<skill>")
    return False


def _is_inline(value: Any) -> bool:
    """Return whether `value` refers to no remote content.

    An object passes, because its keys are checked separately.
    """
    return (
        value is None
        or isinstance(value, dict)
        or (isinstance(value, str) and value.startswith("data:"))
    )
