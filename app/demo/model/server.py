"""The scripted model's HTTP server."""

import asyncio
import itertools
import json
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any, Self

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from app.demo.model import request_parsers, response_streams
from app.demo.model.actions import CallTool, RecordedTurn, ReturnHttpStatus, ScriptAction
from app.demo.model.script import (
    ModelScript,
    ScriptedReply,
    ScriptStep,
    TurnPlayback,
    UnscriptedRequestError,
    matches_prompt,
)
from app.demo.server import serve_on_loopback
from app.system.tasks import wait_for_first

Json = dict[str, Any]


@dataclass(frozen=True)
class _ModelApi:
    prefix: str
    key_header: str
    parse_request: Callable[[Json], request_parsers.ParsedModelRequest]
    stream_reply: Callable[[ScriptedReply, CallTool | None, str], Iterator[Json]]


_APIS = (
    _ModelApi(
        "/v1/responses",
        "authorization",
        request_parsers.parse_responses_request,
        response_streams.stream_responses_reply,
    ),
    _ModelApi(
        "/v1/chat/completions",
        "authorization",
        request_parsers.parse_chat_request,
        response_streams.stream_chat_reply,
    ),
    _ModelApi(
        "/v1/messages",
        "x-api-key",
        request_parsers.parse_anthropic_request,
        response_streams.stream_anthropic_reply,
    ),
    _ModelApi(
        "/v1beta/models/",
        "x-goog-api-key",
        request_parsers.parse_gemini_request,
        response_streams.stream_gemini_reply,
    ),
)


class ScriptedModel:
    """An async context manager that serves scripted responses.

    On exit it raises the first unscripted request or script error, so that no test passes by
    accident.
    """

    def __init__(self, key: str | None = "scripted-model-dummy-key") -> None:
        self.key = key
        self.url = ""
        self.turns: list[RecordedTurn] = []
        self.auxiliary_requests: list[Json] = []
        self.auxiliary_response = "{}"  # The response to requests that offer no tools.
        self.problems: list[Exception] = []
        self.raises_problems = True
        self._script = ModelScript()
        self._playbacks: dict[str, TurnPlayback] = {}  # The latest turn of each session.
        self._call_numbers = itertools.count(1)
        self._state_changed = asyncio.Condition()
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self.url = await self._stack.enter_async_context(serve_on_loopback(self.serve))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()
        if self.problems and self.raises_problems:
            raise self.problems[0]

    def respond_once(self, pattern: str, *actions: ScriptAction, containing: str = "") -> None:
        """Add a step for one turn whose prompt matches `pattern`.

        Such steps are used in order, and before those from `respond_always`. The prompt must also
        include the text `containing`, which distinguishes concurrent jobs.
        """
        self._script.once.append(ScriptStep(pattern, containing, actions))

    def respond_always(self, pattern: str, *actions: ScriptAction, containing: str = "") -> None:
        """Add a step for any number of turns. The latest matching step takes precedence."""
        self._script.always.append(ScriptStep(pattern, containing, actions))

    def reset(self) -> None:
        """Clear the script and all recorded turns, requests and problems."""
        self._script = ModelScript()
        for record in (self.turns, self.auxiliary_requests, self.problems, self._playbacks):
            record.clear()

    @property
    def unused_patterns(self) -> list[str]:
        return [step.pattern for step in self._script.once]

    @property
    def headings(self) -> list[str]:
        return [turn.heading for turn in self.turns]

    def list_turns(self, pattern: str) -> list[RecordedTurn]:
        return [turn for turn in self.turns if matches_prompt(pattern, turn.prompt)]

    async def wait_for_turn(
        self, pattern: str = "", count: int = 1, timeout: float = 60
    ) -> RecordedTurn:
        """Wait until the `count`th turn that matches `pattern` starts, and return it."""
        async with asyncio.timeout(timeout), self._state_changed:
            await self._state_changed.wait_for(
                lambda: self.problems or len(self.list_turns(pattern)) >= count
            )
        if self.problems:
            raise self.problems[0]
        return self.list_turns(pattern)[count - 1]

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        received_at = time.perf_counter()
        request = Request(scope, receive)
        await request.body()
        try:
            response = await wait_for_first(
                self._respond(request, received_at), _wait_for_disconnect(receive)
            )
        except Exception as error:  # noqa: BLE001 - Raised again by `__aexit__`.
            self.problems.append(error)
            await self._notify_waiters()
            response = _build_error_response(ReturnHttpStatus(400, {"message": str(error)}))
        await response(scope, receive, send)

    async def _respond(self, request: Request, received_at: float) -> Response:
        path = request.url.path
        if request.method == "GET" and path.endswith("/models"):
            return self._list_models(request)
        api = next((api for api in _APIS if path.startswith(api.prefix)), None)
        if api is None:
            raise UnscriptedRequestError(f"There is no route {path}")
        api_key = _get_api_key(request, api)
        if self.key and api_key != self.key:
            error = {"message": f"Incorrect API key provided: {api_key}", "code": "invalid_api_key"}
            return _build_error_response(ReturnHttpStatus(401, error))
        body = await request.json()
        if schema_error := _find_schema_error(body):
            error = {"message": f"Invalid schema: {schema_error}", "code": "invalid_json_schema"}
            return _build_error_response(ReturnHttpStatus(400, error))

        parsed = api.parse_request(body)
        call_id = f"call_{next(self._call_numbers)}"
        is_streaming = bool(body.get("stream")) or ":stream" in path
        if not parsed.tools:  # Auxiliary requests, such as for a session title, are not scripted.
            self.auxiliary_requests.append(body)
            return self._build_auxiliary_response(api, call_id, is_streaming)

        session = request.headers.get("x-janitor-session", "")
        playback = self._playbacks.get(session)
        if playback is None or playback.turn.finished or playback.turn.prompt != parsed.prompt:
            model = body.get("model") or path.removeprefix(api.prefix).partition(":")[0]
            request_size = len(await request.body())
            turn = RecordedTurn(parsed.prompt, session, model, received_at, request_size, body)
            self.turns.append(turn)
            playback = self._script.start_turn(turn)
            self._playbacks[session] = playback
        playback.turn.request = body
        playback.turn.requests += 1
        if playback.awaited_call in parsed.outputs:
            playback.turn.outputs.append(parsed.outputs[playback.awaited_call])
        playback.awaited_call = call_id
        await self._notify_waiters()

        reply = await playback.run_actions_until_reply()
        if isinstance(reply, ReturnHttpStatus):
            return _build_error_response(reply)
        call = response_streams.to_tool_call(reply.tool, parsed.tools) if reply.tool else None
        events = list(api.stream_reply(reply, call, call_id))
        return _build_response(events[:1] if reply.dropped else events, is_streaming)

    def _list_models(self, request: Request) -> Response:
        api_keys = {_get_api_key(request, api) for api in _APIS}
        if self.key and self.key not in api_keys:
            return _build_error_response(ReturnHttpStatus(401))
        return JSONResponse({"data": []})

    def _build_auxiliary_response(
        self, api: _ModelApi, call_id: str, is_streaming: bool
    ) -> Response:
        text = self.auxiliary_response
        if api.stream_reply is response_streams.stream_chat_reply and not is_streaming:
            return JSONResponse(response_streams.build_chat_completion(text, call_id))
        events = list(api.stream_reply(ScriptedReply([text]), None, call_id))
        return _build_response(events, is_streaming)

    async def _notify_waiters(self) -> None:
        async with self._state_changed:
            self._state_changed.notify_all()


def _get_api_key(request: Request, api: _ModelApi) -> str:
    return request.headers.get(api.key_header, "").removeprefix("Bearer ")


def _find_schema_error(body: Json) -> str | None:
    """Return the first error in the output schema of `body`, if it requests strict mode."""
    output_format = (body.get("text") or {}).get("format") or {}
    if not output_format.get("strict"):
        return None
    return next(request_parsers.find_strict_schema_errors(output_format["schema"]), None)


async def _wait_for_disconnect(receive: Receive) -> Response:
    await receive()
    return Response(status_code=499)


def _build_error_response(failure: ReturnHttpStatus) -> Response:
    return JSONResponse({"error": failure.error}, failure.status, failure.headers)


def _build_response(events: list[Json], is_streaming: bool) -> Response:
    if not is_streaming:
        # Only Gemini sends scripted requests without streaming. Its last event is a full response.
        return JSONResponse(events[-1])
    lines = []
    for event in events:
        if "type" in event:
            lines.append(f"event: {event['type']}\n")
        lines.append(f"data: {json.dumps(event)}\n\n")
    return Response("".join(lines), media_type="text/event-stream")
