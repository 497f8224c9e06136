"""The model gateway of one session.

It validates each request, adds the API key, streams the response back and records the usage.
"""

import asyncio
import secrets
import socket
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import h11
import httpx
import msgspec

from app.agents.gateway import events
from app.agents.gateway.apis import RESPONSES_API, Json
from app.agents.gateway.error_classification import (
    classify_connection_error,
    classify_provider_error,
    create_permanent_error,
)
from app.agents.gateway.http_exchange import GatewayRequest, HttpExchange
from app.agents.gateway.request_adapter import RequestAdapter
from app.agents.gateway.request_filter import (
    InferenceRequest,
    ModelAllowlist,
    RequestRejectedError,
    validate_and_rewrite_request,
)
from app.agents.gateway.upstream import Upstream, UpstreamAuth
from app.agents.gateway.usage_counter import UsageCounter
from app.agents.gateway.usage_recorder import UsageRecorder
from app.agents.session import (
    AgentError,
    AgentInterruptedError,
    FailureKind,
    ModelAuthError,
    ModelConfigurationError,
    ModelUnavailableError,
    UsageLimitError,
    UsageMeter,
)
from app.core.errors import JanitorError
from app.sandbox.socket_relay import StreamPair, serve_connections
from app.system.tasks import wait_for_first

# Commands in the sandbox can also call the gateway. This limits the memory that they can occupy,
# and how far they can exceed the budget.
_MAX_CONCURRENT_REQUESTS = 4
# Agents answer these by compacting the conversation, or by dropping an unsupported option.
_RECOVERABLE_FAILURE_KINDS = (FailureKind.CONTEXT_OVERFLOW, FailureKind.INVALID_REQUEST)
_MISSING_MODEL_FAILURE_KINDS = (FailureKind.UNKNOWN_MODEL, FailureKind.INVALID_REQUEST)
_MISSING_MODEL_REMEDY = (
    "Set `model` in the agent's profile, or JANITOR_MODEL. Without it, the agent uses its own "
    "vendor's default model and request format, which other servers reject."
)
_SUMMARY_DENIAL = b"verified to generate reasoning summaries"  # For an unverified organization.

_RESPONSE_HEADERS = (
    "content-type",
    "retry-after",
    "x-codex-turn-state",
    "x-reasoning-included",
    "x-request-id",
)


class PromptMissingError(AgentError):
    """A resumed conversation lacks its prompt: the agent had not saved it, or has compacted it."""


class ModelGateway:
    def __init__(
        self, socket_path: Path, upstream: Upstream, client: httpx.AsyncClient, meter: UsageMeter
    ) -> None:
        self.socket_path = socket_path
        self._upstream = upstream
        self._client = client
        self._recorder = UsageRecorder(upstream, meter)
        self._adapter = RequestAdapter(upstream)
        self._session_id = secrets.token_hex(8)
        self._model_allowlist = ModelAllowlist(
            None if upstream.is_model_renamed else upstream.model
        )
        self._request_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_REQUESTS)
        self._retry_at = 0.0
        self._has_timed_out = False
        self._required_prompt = ""
        # The agent's main requests, and their completed responses.
        self.request_count = 0
        self.response_count = 0
        self.last_response_at = 0.0
        self.pending_request_count = 0  # Requests whose response is incomplete.
        # The error of the agent's latest request. Agents report errors inconsistently, if at all.
        self.last_error: AgentError | None = None
        # Whether the latest Responses API reply had a final message. The gateway tracks this
        # because Codex does not report every tool call.
        self.has_final_message = False

    @asynccontextmanager
    async def listen(
        self, required_prompt: str = ""
    ) -> AsyncIterator[asyncio.Future[JanitorError]]:
        """Accept connections for one turn, whose first request must contain `required_prompt`.

        The yielded future receives any error that must end the turn: an exhausted budget, a
        configuration error or a usage limit.
        """
        await self._recorder.check_budget()
        self.last_error = None
        self._has_timed_out = False
        self._required_prompt = required_prompt
        fatal_error: asyncio.Future[JanitorError] = asyncio.get_running_loop().create_future()
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self.socket_path))
        try:
            async with serve_connections(listener, partial(self._handle_connection, fatal_error)):
                yield fatal_error
        finally:
            self.socket_path.unlink(missing_ok=True)
            await self._recorder.wait_until_recorded()

    def report_timeout(self) -> None:
        """Treat the turn's pending requests as failed, so those with no output cost nothing."""
        self._has_timed_out = True

    async def _handle_connection(
        self, fatal_error: asyncio.Future[JanitorError], stream: StreamPair
    ) -> None:
        exchange = HttpExchange(*stream)
        with suppress(h11.ProtocolError):
            try:
                async with self._request_semaphore:
                    request = await exchange.receive_request()
                    inference = await self._validate_request(request)
                    await self._serve_request(request, inference, exchange)
            except RequestRejectedError as rejection:
                message = f"The model gateway refused a request: {rejection}."
                if rejection.is_fatal:
                    self.last_error = AgentError(message, "Check the agent's profile.")
                await exchange.send_error(rejection.status, message)
            except JanitorError as failure:
                if not fatal_error.done():
                    fatal_error.set_result(failure)
                await exchange.send_error(400, failure.cause)

    async def _validate_request(self, request: GatewayRequest) -> InferenceRequest:
        inference = validate_and_rewrite_request(
            self._upstream.api,
            request.method,
            request.target,
            request.body,
            self._adapter.adapt_body,
        )
        self._model_allowlist.update_allowlist_and_check_model(inference)
        await self._recorder.check_budget()
        if inference.has_tools:
            self._check_required_prompt(inference)
            self.request_count += 1
        return inference

    def _check_required_prompt(self, inference: InferenceRequest) -> None:
        prompt = self._required_prompt.strip()
        self._required_prompt = ""
        if msgspec.json.encode(prompt)[1:-1] not in inference.body:
            raise PromptMissingError("The agent's conversation no longer holds the prompt.")

    async def _serve_request(
        self, request: GatewayRequest, inference: InferenceRequest, exchange: HttpExchange
    ) -> None:
        operations = [
            self._forward_request(request, inference, exchange),
            exchange.wait_for_disconnect(),
        ]
        # Codex has no timeout of its own, and needs the provider's response headers.
        if self._upstream.api is not RESPONSES_API:
            operations.append(exchange.keep_alive(inference.response_type))
        await wait_for_first(*operations)
        if exchange.has_provisional_status and inference.has_tools and self.last_error:
            raise self.last_error  # The agent saw status 200.

    async def _forward_request(
        self, request: GatewayRequest, inference: InferenceRequest, exchange: HttpExchange
    ) -> None:
        self._set_last_error(inference, None)
        if inference.has_tools:
            self.has_final_message = False
        # Agents retry on their own schedule, whatever wait the provider asked for.
        await asyncio.sleep(self._retry_at - time.monotonic())
        auth = await self._upstream.credential.get_auth()
        counter = self._recorder.create_counter(inference)
        self.pending_request_count += 1
        try:
            response = await self._send_upstream(request, inference, auth)
            if response.status_code == 401:
                await response.aclose()
                auth = await self._renew_auth(auth)
                response = await self._send_upstream(request, inference, auth)
            async with aclosing(response):
                await self._relay_response(response, inference, auth, counter, exchange)
        except httpx.HTTPError as error:
            if not counter.is_final:  # A connection error after the last event is harmless.
                counter.has_failed = True
                failure = classify_connection_error(error)
                self._handle_failure(inference, failure)
                await exchange.send_error(502, failure.cause)
        except JanitorError:
            counter.has_failed = True
            raise
        finally:
            self.pending_request_count -= 1
            counter.has_failed |= self._has_timed_out
            if not counter.is_final:
                self._recorder.record_usage(inference, counter)

    async def _renew_auth(self, rejected_auth: UpstreamAuth) -> UpstreamAuth:
        credential = self._upstream.credential
        auth = await credential.get_auth(rejected_auth)
        if auth == rejected_auth:
            raise classify_provider_error(401, {}, "", auth_remedy=credential.remedy)
        return auth

    async def _send_upstream(
        self, request: GatewayRequest, inference: InferenceRequest, auth: UpstreamAuth
    ) -> httpx.Response:
        headers = self._adapter.select_headers(request.headers) | {
            "accept": inference.response_type,
            "content-type": "application/json",
            "x-janitor-session": self._session_id,
            **self._upstream.extra_headers,
            **auth.headers,
        }
        url = self._upstream.build_url(inference.route)
        upstream_request = self._client.build_request(
            "POST", url, headers=headers, content=inference.body
        )
        return await self._client.send(upstream_request, stream=True)

    async def _relay_response(
        self,
        response: httpx.Response,
        inference: InferenceRequest,
        auth: UpstreamAuth,
        counter: UsageCounter,
        exchange: HttpExchange,
    ) -> None:
        headers = {
            name: response.headers[name] for name in _RESPONSE_HEADERS if name in response.headers
        }
        if not response.is_success or headers.get("content-type", "").startswith("text/html"):
            counter.has_failed = True
            error = self._upstream.redact_secrets(await response.aread(), auth)
            self._handle_provider_error(inference, response.status_code, headers, error)
            await exchange.send_response(response.status_code, headers, error)
            return

        await exchange.start_response(response.status_code, headers)
        async for data in events.iter_chunks(response, inference.is_streaming):
            self.last_response_at = time.monotonic()
            event = events.parse_event(data)
            if stream_error := events.find_error(event):
                self._count_event(inference, counter, event, is_error=True)
                data = self._upstream.redact_secrets(data, auth)
                error = self._upstream.redact_secrets(msgspec.json.encode(stream_error), auth)
                self._handle_provider_error(inference, 200, {}, error)
            elif event:
                self._count_event(inference, counter, event, is_error=False)
                self.has_final_message |= inference.has_tools and events.is_final_message(event)
                if reason := events.find_refusal(event):
                    self._set_last_error(
                        inference, create_permanent_error(FailureKind.POLICY, reason)
                    )
            await exchange.write_body(data)
        await exchange.end_response()

    def _count_event(
        self, inference: InferenceRequest, counter: UsageCounter, event: Json, *, is_error: bool
    ) -> None:
        if counter.is_final:
            return
        if is_error:
            counter.add_error(event)
        else:
            counter.add_event(event, is_complete_response=not inference.is_streaming)
        if counter.is_final:  # Record it before the agent can send its next request.
            self._recorder.record_usage(inference, counter)
            if inference.has_tools and not counter.has_failed:
                self.response_count += 1

    def _handle_provider_error(
        self, inference: InferenceRequest, status: int, headers: Mapping[str, str], error: bytes
    ) -> None:
        if _SUMMARY_DENIAL in error and self._adapter.allows_reasoning_summary:
            self._adapter.allows_reasoning_summary = False
            raise AgentInterruptedError("The account may not request reasoning summaries.")
        failure = classify_provider_error(
            status,
            headers,
            error.decode(errors="replace"),
            auth_remedy=self._upstream.credential.remedy,
        )
        if (
            failure.kind in _MISSING_MODEL_FAILURE_KINDS
            and self._upstream.uses_default_model_on_third_party_host
        ):
            failure = ModelConfigurationError(failure.cause, _MISSING_MODEL_REMEDY, failure.kind)
        self._handle_failure(inference, failure)

    def _handle_failure(self, inference: InferenceRequest, failure: AgentError) -> None:
        """Raise `failure`, which ends the turn, unless the agent may recover from it."""
        if isinstance(failure, ModelAuthError | UsageLimitError):
            raise failure
        if isinstance(failure, ModelUnavailableError):
            self._retry_at = max(self._retry_at, time.monotonic() + failure.retry_after)
            self.last_response_at = max(self.last_response_at, self._retry_at)
        elif inference.has_tools and failure.kind not in _RECOVERABLE_FAILURE_KINDS:
            raise failure
        self._set_last_error(inference, failure)

    def _set_last_error(self, inference: InferenceRequest, error: AgentError | None) -> None:
        if inference.has_tools:  # Auxiliary requests do not affect the turn's result.
            self.last_error = error
