"""Newline-delimited JSON-RPC over a child process's standard streams, for Codex and ACP agents."""

import asyncio
import itertools
import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec

from app.agents.session import AgentError, AgentInterruptedError
from app.system.subprocess import ChildProcess
from app.system.tasks import cancel_and_wait, wait_until_any_done

Json = dict[str, Any]
RpcProcess = ChildProcess | asyncio.subprocess.Process
# Takes a method and its parameters. Returns a request's result, or None for an unknown method.
RpcHandler = Callable[[str, Json], Json | None]

_METHOD_NOT_FOUND = {"code": -32601, "message": "Method not found"}


class RpcCallError(AgentError):
    """The agent responded to a call with an error."""


class RpcConnection:
    """A bidirectional JSON-RPC connection to `process`."""

    def __init__(self, process: RpcProcess, handler: RpcHandler) -> None:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        self._stdin = process.stdin
        self._stdout = process.stdout
        self._stderr = process.stderr
        self._handler = handler
        self._request_ids = itertools.count(1)
        self._pending_calls: dict[int, asyncio.Future[Json]] = {}
        self._stderr_tail = b""
        self._stdout_task = asyncio.create_task(self._read_messages())
        self._stderr_task = asyncio.create_task(self._read_stderr())
        self.last_message_at = time.monotonic()

    @classmethod
    @asynccontextmanager
    async def attach(cls, process: RpcProcess, handler: RpcHandler) -> AsyncIterator[RpcConnection]:
        connection = cls(process, handler)
        try:
            yield connection
        finally:
            await cancel_and_wait(connection._stdout_task, connection._stderr_task)

    async def call(self, method: str, params: Json) -> Json:
        request_id = next(self._request_ids)
        reply: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._pending_calls[request_id] = reply
        self._send({"id": request_id, "method": method, "params": params})
        message = await self.wait_for(reply)
        if error := message.get("error"):
            detail = f"{error.get('message')} {error.get('data') or ''}".strip()
            raise RpcCallError(
                f"The agent failed at `{method}`: {detail[:500].rstrip('.')}.", "Check its profile."
            )
        return message.get("result") or {}

    def notify(self, method: str, params: Json) -> None:
        self._send({"method": method, "params": params})

    async def wait_for[R](self, future: asyncio.Future[R]) -> R:
        """Return the result of `future`.

        Raises AgentInterruptedError if the process exits first.
        """
        await wait_until_any_done(future, self._stdout_task)
        if future.done():
            return future.result()
        if error := self._stdout_task.exception():
            raise AgentInterruptedError(
                f"The agent violated its protocol ({error!r:.200})."
            ) from error
        await asyncio.wait([self._stderr_task], timeout=1)
        stderr_text = " ".join(self._stderr_tail.decode(errors="replace").split())
        detail = f": {stderr_text}" if stderr_text else ""
        raise AgentInterruptedError(f"The agent's process exited{detail}.")

    async def close_stdin_and_wait_for_exit(self, timeout_seconds: float) -> None:
        """Close stdin, which asks the process to save its state and exit, and wait for that."""
        self._stdin.close()
        await asyncio.wait([self._stdout_task], timeout=timeout_seconds)

    def _send(self, message: Json) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _read_messages(self) -> None:
        while line := await self._stdout.readline():
            self.last_message_at = time.monotonic()
            message: Json = {}
            with suppress(ValueError):  # Some agents also write log lines to stdout.
                message = msgspec.json.decode(line, type=Json)
            if "method" in message:
                result = self._handler(message["method"], message.get("params") or {})
                if "id" in message:
                    response = (
                        {"error": _METHOD_NOT_FOUND} if result is None else {"result": result}
                    )
                    self._send({"id": message["id"], **response})
            elif reply := self._pending_calls.pop(message.get("id", 0), None):
                reply.set_result(message)

    async def _read_stderr(self) -> None:
        while chunk := await self._stderr.read(2**16):
            self._stderr_tail = (self._stderr_tail + chunk)[-600:]
