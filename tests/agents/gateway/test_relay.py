import asyncio
import json
import time
from contextlib import asynccontextmanager

import httpx
import pytest
from starlette.responses import JSONResponse, StreamingResponse

from app.agents.gateway import http_exchange
from app.agents.gateway.apis import ANTHROPIC_API, CHAT_API, GEMINI_API, MODEL_APIS, RESPONSES_API
from app.agents.gateway.http_exchange import MAX_REQUEST_BYTES
from app.agents.gateway.relay import ModelGateway, PromptMissingError
from app.agents.gateway.upstream import ApiKey, Upstream
from app.agents.session import AgentInterruptedError, FailureKind
from app.core.errors import BudgetExceededError
from app.demo.model import (
    DropStream,
    Hang,
    RefusePrompt,
    ReportUsage,
    ReturnHttpStatus,
    SendStreamError,
)
from app.demo.server import serve_on_loopback
from app.domain.usage import TokenUsage
from tests.support.agents import FakeUsageMeter

KEY = "scripted-model-dummy-key"
PROMPT = "# Work " + "x" * 4000
MESSAGES = [{"role": "user", "content": PROMPT}]
COMMON_FIELDS = {"model": "m", "stream": True}
REQUESTS = {
    RESPONSES_API: (
        "/v1/responses",
        {**COMMON_FIELDS, "input": MESSAGES, "tools": [{"name": "t"}]},
    ),
    CHAT_API: (
        "/v1/chat/completions",
        {**COMMON_FIELDS, "messages": MESSAGES, "tools": [{"function": {"name": "t"}}]},
    ),
    ANTHROPIC_API: (
        "/v1/messages",
        {**COMMON_FIELDS, "messages": MESSAGES, "tools": [{"name": "t"}]},
    ),
    GEMINI_API: (
        "/v1beta/models/m:streamGenerateContent?alt=sse",
        {
            "contents": [{"role": "user", "parts": [{"text": PROMPT}]}],
            "tools": [{"functionDeclarations": [{"name": "t"}]}],
        },
    ),
}
TARGET, BODY = REQUESTS[RESPONSES_API]
parametrize_api = pytest.mark.parametrize("api", MODEL_APIS.values(), ids=MODEL_APIS.keys())


@pytest.fixture
def meter():
    return FakeUsageMeter()


@pytest.fixture
def open_gateway(tmp_path_factory, meter):
    """Return a context manager that yields a client of a gateway whose upstream is `url`."""

    @asynccontextmanager
    async def open_gateway(url, api=RESPONSES_API, required_prompt=""):
        socket_path = tmp_path_factory.mktemp("g") / "s"
        transport = httpx.AsyncHTTPTransport(uds=str(socket_path), verify=False)
        async with (
            httpx.AsyncClient(verify=False) as upstream_client,
            httpx.AsyncClient(transport=transport, base_url="http://gateway") as client,
        ):
            client.gateway = ModelGateway(
                socket_path,
                Upstream(api, url, ApiKey(api, "KEY", KEY), "m"),
                upstream_client,
                meter,
            )
            async with client.gateway.listen(required_prompt) as client.fatal_error:
                yield client

    return open_gateway


@parametrize_api
async def test_gateway_forwards_request_and_records_usage(open_gateway, model, meter, api):
    model.respond_once(
        "# Work", ReportUsage(TokenUsage(input=7, cached=500, output=11)), "Finished."
    )
    target, body = REQUESTS[api]

    async with open_gateway(model.url, api) as client:
        response = await client.post(
            target, json=body, headers={api.key_header: "the agent's placeholder"}
        )

    assert "Finished." in response.text
    assert meter.spent == TokenUsage(input=7, cached=500, output=11)


@parametrize_api
@pytest.mark.parametrize(
    "script", [[DropStream()], [ReportUsage(None), "Finished."]], ids=["dropped", "no usage"]
)
async def test_gateway_without_reported_usage_estimates_it(open_gateway, model, meter, api, script):
    model.respond_once("# Work", script)
    target, body = REQUESTS[api]

    async with open_gateway(model.url, api) as client:
        await client.post(target, json=body)

    assert meter.spent.estimated == meter.spent.tokens
    if api is ANTHROPIC_API and script == [DropStream()]:  # Its first event counts the input.
        assert meter.spent.estimated == 60
    else:
        assert 1000 < meter.spent.estimated < 1100


async def test_gateway_records_usage_of_unstreamed_response(open_gateway, meter):
    async with (
        serve_on_loopback(JSONResponse({"usage": {"input_tokens": 5, "output_tokens": 2}})) as url,
        open_gateway(url) as client,
    ):
        await client.post(TARGET, json=BODY | {"stream": False})

    assert meter.spent == TokenUsage(input=5, output=2)


async def test_gateway_with_exhausted_budget_rejects_next_request(open_gateway, model, meter):
    meter.limit = 1
    model.respond_always("# Work", "Finished.")

    async with open_gateway(model.url) as client:
        statuses = [(await client.post(TARGET, json=BODY)).status_code for _ in range(2)]

    assert statuses == [200, 400]
    assert isinstance(client.fatal_error.result(), BudgetExceededError)
    assert len(model.turns) == 1


async def test_gateway_streams_events_and_cancels_on_disconnect(open_gateway, meter):
    line = 'data: {"delta": "one\u2028line"}\r\n'.encode()
    ended = asyncio.Event()

    async def generate_events():
        try:
            yield line[:20]
            yield line[20:]
            await asyncio.Future()
        finally:
            ended.set()

    async with (
        serve_on_loopback(StreamingResponse(generate_events())) as url,
        open_gateway(url) as client,
    ):
        async with client.stream("POST", TARGET, json=BODY) as response:
            assert await anext(response.aiter_raw()) == line
        await ended.wait()

    assert meter.spent.estimated > 1000


@pytest.mark.parametrize("status", [200, 400, 401, 403, 500])
async def test_gateway_redacts_key_in_provider_error(open_gateway, status):
    echo = f"data: {json.dumps({'type': 'error', 'message': f'Bad key {KEY}'})}\n\n"
    provider = StreamingResponse(iter([echo[:-12], echo[-12:]]), status, {"x-echo": KEY})

    async with serve_on_loopback(provider) as url, open_gateway(url) as client:
        response = await client.post(TARGET, json=BODY)

    error = client.gateway.last_error or client.fatal_error.result()
    assert f"HTTP {status}" in str(error)
    assert KEY not in f"{response.text} {response.headers} {error}"


async def test_gateway_forwards_only_allowlisted_headers(open_gateway):
    received_headers = {}

    async def record_headers(scope, receive, send):
        received_headers.update(scope["headers"])
        await JSONResponse({})(scope, receive, send)

    async with serve_on_loopback(record_headers) as url, open_gateway(url) as client:
        await client.post(
            TARGET, json=BODY, headers={"openai-organization": "other", "session-id": "1"}
        )

    assert (received_headers[b"authorization"], received_headers[b"session-id"]) == (
        f"Bearer {KEY}".encode(),
        b"1",
    )
    assert b"openai-organization" not in received_headers


async def test_gateway_with_unreachable_provider_reports_retryable_error_without_usage(
    open_gateway, meter
):
    async with serve_on_loopback(JSONResponse({})) as url:
        pass
    async with open_gateway(url) as client:
        assert (await client.post(TARGET, json=BODY)).status_code == 502

    assert isinstance(client.gateway.last_error, AgentInterruptedError)
    assert meter.spent == TokenUsage()


async def test_gateway_ignores_error_of_request_without_tools(open_gateway):
    async with serve_on_loopback(JSONResponse({}, 503)) as url, open_gateway(url) as client:
        await client.post(TARGET, json=BODY | {"tools": [], "background": True})
        await client.post(TARGET, json=BODY | {"tools": []})
        assert client.gateway.last_error is None
        await client.post(TARGET, json=BODY | {"background": True})
        assert "`background` is not allowed" in str(client.gateway.last_error)


async def test_gateway_rejects_oversized_request_before_reading_body(open_gateway, model):
    async with open_gateway(model.url) as client:
        reader, writer = await asyncio.open_unix_connection(client.gateway.socket_path)
        writer.write(
            f"POST {TARGET} HTTP/1.1\r\nhost: x\r\n"
            f"content-length: {MAX_REQUEST_BYTES + 1}\r\n\r\n".encode()
        )
        assert (await reader.read()).startswith(b"HTTP/1.1 413")
        writer.close()


@parametrize_api
async def test_gateway_with_stream_error_before_output_charges_nothing(
    open_gateway, model, meter, api
):
    model.respond_once("# Work", SendStreamError())
    target, body = REQUESTS[api]

    async with open_gateway(model.url, api) as client:
        await client.post(target, json=body)

    assert client.gateway.last_error.kind is FailureKind.RATE_LIMITED
    assert meter.spent == TokenUsage()


async def test_gateway_with_stream_error_after_output_estimates_usage(open_gateway, model, meter):
    model.respond_once("# Work", "Half an answer", SendStreamError())

    async with open_gateway(model.url) as client:
        await client.post(TARGET, json=BODY)

    assert 1000 < meter.spent.estimated < 1100


async def test_gateway_with_dropped_stream_estimates_only_new_input(open_gateway, model, meter):
    model.respond_always("# Work", "Finished.")
    model.respond_always("# More", [DropStream()] * 3)
    next_message = {"role": "user", "content": "# More " + "y" * 400}

    async with open_gateway(model.url) as client:
        await client.post(TARGET, json=BODY)
        for _ in range(3):
            await client.post(TARGET, json=BODY | {"input": [*MESSAGES, next_message]})

    assert 100 < meter.spent.estimated < 120


async def test_gateway_delays_retry_by_stated_wait(open_gateway, model):
    request_times = []

    def record_time(_):
        request_times.append(time.monotonic())

    error = SendStreamError({"message": "Please try again in 300ms."})
    model.respond_once("# Work", record_time, error, record_time, "Finished.")

    async with open_gateway(model.url) as client:
        for _ in range(2):
            await client.post(TARGET, json=BODY)

    assert request_times[1] - request_times[0] > 0.29
    assert client.gateway.last_error is None


@parametrize_api
async def test_gateway_with_refusal_reports_policy(open_gateway, model, api):
    model.respond_once("# Work", RefusePrompt("I cannot help with that."))
    target, body = REQUESTS[api]

    async with open_gateway(model.url, api) as client:
        await client.post(target, json=body)

    assert client.gateway.last_error.kind is FailureKind.POLICY


@pytest.mark.parametrize(
    ("api", "effort_fields"),
    [
        (RESPONSES_API, {"reasoning": {"effort": "high"}}),
        (CHAT_API, {"reasoning_effort": "high"}),
        (ANTHROPIC_API, {"output_config": {"effort": "high"}}),
    ],
    ids=["responses", "chat", "anthropic"],
)
async def test_gateway_records_cache_writes_model_and_effort(
    open_gateway, model, meter, api, effort_fields
):
    usage = TokenUsage(input=70, cache_written=50, cached=500, output=11)
    model.respond_once("# Work", ReportUsage(usage), "Finished.")
    target, body = REQUESTS[api]

    async with open_gateway(model.url, api) as client:
        await client.post(target, json=body | effort_fields)

    assert (meter.spent, meter.cost.model, meter.cost.effort) == (usage, "m", "high")


async def test_gateway_without_required_prompt_forwards_nothing(open_gateway, model):
    async with open_gateway(model.url, required_prompt="# Another task") as client:
        await client.post(TARGET, json=BODY)

    assert isinstance(client.fatal_error.result(), PromptMissingError)
    assert model.turns == []


async def read_slow_response(client, hang):
    """Release `hang` once the gateway has sent a keep-alive, and return the whole response."""
    target, body = REQUESTS[GEMINI_API]
    async with client.stream("POST", target, json=body) as response:
        chunks = response.aiter_text()
        assert not (await anext(chunks)).strip()
        hang.release()
        return "".join([chunk async for chunk in chunks])


async def test_gateway_with_slow_provider_keeps_connection_alive(
    open_gateway, model, meter, monkeypatch
):
    monkeypatch.setattr(http_exchange, "KEEP_ALIVE_INTERVAL_SECONDS", 0.01)
    model.respond_once("# Work", hang := Hang(), "Finished.")

    async with open_gateway(model.url, GEMINI_API) as client:
        assert "Finished." in await read_slow_response(client, hang)

    assert meter.spent.tokens == 80


async def test_gateway_with_error_after_keep_alive_ends_turn(open_gateway, model, monkeypatch):
    monkeypatch.setattr(http_exchange, "KEEP_ALIVE_INTERVAL_SECONDS", 0.01)
    model.respond_once("# Work", hang := Hang(), ReturnHttpStatus(503))

    async with open_gateway(model.url, GEMINI_API) as client:
        await read_slow_response(client, hang)
        assert (await client.fatal_error).kind is FailureKind.OVERLOADED
