"""An agent session with retries, one correction turn, and a new sandbox for each turn.

Only sandbox termination proves that no process the agent started is still editing the worktree.
The agent's process therefore lasts one turn, and the next process resumes the conversation from the
agent's home directory.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from functools import partial
from typing import NoReturn, Protocol

from pydantic import BaseModel, ValidationError
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
)

from app.agents import results
from app.agents.gateway.relay import ModelGateway, PromptMissingError
from app.agents.prompt_files import PromptFiles
from app.agents.rpc import Json, RpcConnection
from app.agents.session import (
    AgentActivity,
    AgentError,
    AgentInterruptedError,
    FailureKind,
    ModelUnavailableError,
)
from app.core.errors import JanitorError
from app.settings.sections.agents import AgentProfile
from app.system.subprocess import ChildProcess
from app.system.tasks import wait_for_first

_STARTUP_TIMEOUT_SECONDS = 120
_MAX_BACKOFF_SECONDS = 120


class ProtocolDriver(Protocol):
    """One agent protocol.

    A driver outlives the agent's processes, and tracks which conversation to resume.
    """

    async def open_session(self, connection: RpcConnection) -> None:
        """Start or resume the conversation in a new process."""

    async def send_prompt(
        self,
        connection: RpcConnection,
        prompt: str,
        result: type[BaseModel],
        *,
        is_continuation: bool,
    ) -> str:
        """Run one turn, and return the agent's last message.

        With `is_continuation`, the conversation holds `prompt` already, so it is not sent again.
        """

    async def close_session(self, connection: RpcConnection) -> None:
        """Let the agent save the conversation before its process is terminated."""

    def handle_message(self, method: str, params: Json) -> Json | None: ...


class SandboxedSession:
    """Implements `AgentSession` for any `ProtocolDriver`."""

    def __init__(
        self,
        start_process: Callable[[], AbstractAsyncContextManager[ChildProcess]],
        driver: ProtocolDriver,
        gateway: ModelGateway,
        profile: AgentProfile,
        prompt_files: PromptFiles,
        on_activity: Callable[[AgentActivity], None],
    ) -> None:
        self._start_process = start_process
        self._driver = driver
        self._gateway = gateway
        self._profile = profile
        self._prompt_files = prompt_files
        self._on_activity = on_activity
        self._exit_stack = AsyncExitStack()
        self._connection: RpcConnection | None = None

    async def run_turn[T: BaseModel](self, prompt: str, result: type[T]) -> T:
        prompt = self._prompt_files.save_prompt(prompt)
        try:
            return results.parse_answer(await self._prompt_with_retries(prompt, result), result)
        except ValidationError as error:
            correction = results.build_correction_prompt(error)
        self._on_activity(
            AgentActivity(kind="notice", text="The answer was not valid; asking for a correction.")
        )
        try:
            return results.parse_answer(await self._prompt_with_retries(correction, result), result)
        except ValidationError as error:
            problems = "; ".join(results.list_validation_errors(error)[:3])
            raise AgentError(
                f"The agent's answer was not valid, even after a correction ({problems}).",
                "Try again, or choose a more capable model.",
            ) from None

    async def start_early(self) -> None:
        """Start the agent's process before the first turn."""
        try:
            await self._connect()
        except AgentInterruptedError as error:
            remedy = "Check the program that --codex-bin, CODEX_BIN or the agent's profile names."
            raise AgentError(error.cause, remedy) from None

    async def stop(self) -> None:
        self._connection = None
        await self._exit_stack.aclose()

    async def _connect(self) -> RpcConnection:
        if self._connection is None:
            process = await self._exit_stack.enter_async_context(self._start_process())
            connection = await self._exit_stack.enter_async_context(
                RpcConnection.attach(process, self._driver.handle_message)
            )
            try:
                await asyncio.wait_for(
                    self._driver.open_session(connection), _STARTUP_TIMEOUT_SECONDS
                )
            except TimeoutError:
                raise AgentInterruptedError(
                    f"The agent did not start within {_STARTUP_TIMEOUT_SECONDS} seconds."
                ) from None
            self._connection = connection
        return self._connection

    async def _prompt_with_retries(self, prompt: str, result: type[BaseModel]) -> str:
        initial_request_count = self._gateway.request_count

        async def send_or_continue() -> str:
            if self._gateway.request_count > initial_request_count:
                with suppress(PromptMissingError):
                    return await self._prompt_once(prompt, result, is_continuation=True)
            return await self._prompt_once(prompt, result, is_continuation=False)

        policy = _RetryPolicy(self._gateway, self._profile.retries)
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(AgentInterruptedError),
            after=policy.count_failure,
            stop=policy.is_exhausted,
            wait=policy.get_backoff_seconds,
            before_sleep=self._report_retry,
            reraise=True,
        )
        answer: str = await retrying(send_or_continue)
        return answer

    async def _prompt_once(
        self, prompt: str, result: type[BaseModel], *, is_continuation: bool
    ) -> str:
        async with self._gateway.listen(prompt if is_continuation else "") as fatal_error:
            try:
                connection = await self._connect()
                send_prompt = partial(
                    self._driver.send_prompt,
                    connection,
                    prompt,
                    result,
                    is_continuation=is_continuation,
                )
                answer = await wait_for_first(
                    _raise_when_set(fatal_error),
                    self._get_answer(send_prompt),
                    self._raise_on_inactivity(connection),
                )
                await self._driver.close_session(connection)
                return answer
            finally:
                await self.stop()

    async def _get_answer(self, send_prompt: Callable[[], Awaitable[str]]) -> str:
        try:
            answer = await send_prompt()
        except AgentError as error:
            raise self._gateway.last_error or error from None
        if self._gateway.last_error:  # Some agents report a failed request as their answer.
            raise self._gateway.last_error
        # A correction turn would invite a result for work that was never finished.
        if not answer.strip() or (self._profile.is_codex and not self._gateway.has_final_message):
            raise AgentError(
                "The agent did not finish: it sent no final answer after its last tool call.",
                "Try again, or choose another model.",
            )
        return answer

    async def _raise_on_inactivity(self, connection: RpcConnection) -> NoReturn:
        timeout_seconds = self._profile.silence
        started_at = time.monotonic()
        while True:
            last_activity_at = max(
                started_at, connection.last_message_at, self._gateway.last_response_at
            )
            remaining_seconds = last_activity_at + timeout_seconds - time.monotonic()
            if remaining_seconds <= 0:
                if self._gateway.pending_request_count:
                    self._gateway.report_timeout()
                    raise ModelUnavailableError(
                        f"The model sent no output for {timeout_seconds:g} seconds.",
                        kind=FailureKind.TIMEOUT,
                        next_step="If it is only slow, raise `silence` in the agent's profile.",
                    )
                raise AgentInterruptedError(
                    f"The agent produced no output for {timeout_seconds:g} seconds."
                )
            await asyncio.sleep(remaining_seconds)

    def _report_retry(self, state: RetryCallState) -> None:
        text = f"{_get_last_error(state).cause} Trying again in {state.upcoming_sleep:.0f} s."
        self._on_activity(AgentActivity(kind="notice", text=text))


async def _raise_when_set(fatal_error: asyncio.Future[JanitorError]) -> NoReturn:
    raise await fatal_error


class _RetryPolicy:
    """Counts consecutive failures, so that a long turn survives any number of rate limits."""

    def __init__(self, gateway: ModelGateway, max_retries: int) -> None:
        self._gateway = gateway
        self._max_retries = max_retries
        self._response_count = gateway.response_count
        self._failure_count = 0

    def count_failure(self, state: RetryCallState) -> None:
        has_progressed = self._gateway.response_count > self._response_count
        self._response_count = self._gateway.response_count
        # An agent that crashes may do so again after every response.
        if has_progressed and isinstance(_get_last_error(state), ModelUnavailableError):
            self._failure_count = 0
        self._failure_count += 1

    def is_exhausted(self, state: RetryCallState) -> bool:
        return self._failure_count > self._max_retries

    def get_backoff_seconds(self, state: RetryCallState) -> float:
        exponential_seconds = min(0.5 * 4 ** (self._failure_count - 1), _MAX_BACKOFF_SECONDS)
        jitter_seconds = random.uniform(0, 0.5)
        return float(max(exponential_seconds + jitter_seconds, _get_last_error(state).retry_after))


def _get_last_error(state: RetryCallState) -> AgentInterruptedError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, AgentInterruptedError)
    return error
