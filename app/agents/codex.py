"""The driver for Codex's app-server protocol."""

import asyncio
from collections.abc import Awaitable, Callable

from pydantic import BaseModel

from app.agents import results
from app.agents.prompt_files import CONTINUATION_PROMPT
from app.agents.rpc import Json, RpcCallError, RpcConnection
from app.agents.session import AgentActivity, AgentError, ModelUnavailableError
from app.sandbox.mounts import TREE_MOUNT

UNATTENDED_ANSWER = "Nobody is here to ask. Decide for yourself, or report that you are blocked."

_TRANSIENT_ERROR_TYPES = (
    *(
        "httpConnectionFailed",
        "internalServerError",
        "rateLimitExceeded",
        "responseStreamConnectionFailed",
    ),
    *("responseStreamDisconnected", "responseTooManyFailedAttempts", "serverOverloaded"),
)


async def initialize_connection(connection: RpcConnection) -> None:
    await connection.call("initialize", {"clientInfo": {"name": "janitor", "version": "1"}})
    connection.notify("initialized", {})


class CodexDriver:
    """Implements `ProtocolDriver` for Codex."""

    def __init__(
        self,
        on_activity: Callable[[AgentActivity], None],
        on_home_initialized: Callable[[], Awaitable[None]],
        *,
        is_schema_enforced: bool = True,
    ) -> None:
        """`on_home_initialized` is awaited after Codex sets up its home, before the first turn."""
        self._on_activity = on_activity
        self._on_home_initialized = on_home_initialized
        self._is_schema_enforced = is_schema_enforced
        self._thread_id: str | None = None
        self._has_completed_turn = False
        self._last_message = ""
        self._turn_completion: asyncio.Future[Json] | None = None

    async def open_session(self, connection: RpcConnection) -> None:
        await initialize_connection(connection)
        # Janitor's sandbox is the security boundary, so Codex's own is disabled. Approvals are
        # granted on request, because the policy "never" would reject even `rm -f`.
        settings = {
            "cwd": TREE_MOUNT,
            "approvalPolicy": "on-request",
            "sandbox": "danger-full-access",
        }
        if self._thread_id is None:
            await self._on_home_initialized()
        else:
            try:
                await connection.call(
                    "thread/resume", {"threadId": self._thread_id, "excludeTurns": True, **settings}
                )
                return
            except RpcCallError:
                # Codex may have exited before saving the thread. That loses nothing unless a turn
                # had completed.
                if self._has_completed_turn:
                    raise
        self._thread_id = (await connection.call("thread/start", settings))["thread"]["id"]

    async def send_prompt(
        self,
        connection: RpcConnection,
        prompt: str,
        result: type[BaseModel],
        *,
        is_continuation: bool,
    ) -> str:
        schema = results.build_strict_schema(result) if self._is_schema_enforced else None
        texts = [CONTINUATION_PROMPT if is_continuation else prompt]
        if not schema:
            texts.append(f"\n\n{results.describe_schema(result)}")
        self._last_message = ""
        self._turn_completion = asyncio.get_running_loop().create_future()
        await connection.call(
            "turn/start",
            {
                "threadId": self._thread_id,
                "input": [{"type": "text", "text": text} for text in texts],
                "outputSchema": schema,
            },
        )
        turn = await connection.wait_for(self._turn_completion)
        if turn["status"] != "completed":
            raise _create_turn_error(turn)
        self._has_completed_turn = True
        return self._last_message

    async def close_session(self, connection: RpcConnection) -> None:
        """Do nothing: Codex saves the thread before it reports the end of a turn."""

    def handle_message(self, method: str, params: Json) -> Json | None:
        match method:
            case "item/started" if params["item"]["type"] == "commandExecution":
                self._on_activity(AgentActivity(kind="command", text=params["item"]["command"]))
            case "item/completed":
                self._handle_completed_item(params["item"])
            case "turn/completed" if self._turn_completion and not self._turn_completion.done():
                self._turn_completion.set_result(params["turn"])
            case "item/commandExecution/requestApproval" | "item/fileChange/requestApproval":
                return {"decision": "accept"}
            case "item/tool/requestUserInput":
                return {
                    "answers": {
                        question["id"]: {"answers": [UNATTENDED_ANSWER]}
                        for question in params["questions"]
                    }
                }
            case "item/permissions/requestApproval":
                return {"permissions": {}}
            case "mcpServer/elicitation/request":
                return {"action": "decline"}
        return None

    def _handle_completed_item(self, item: Json) -> None:
        match item["type"]:
            case "agentMessage":
                if item.get("phase") != "commentary":
                    self._last_message = item["text"]
                if not results.is_json_answer(item["text"]):
                    self._on_activity(AgentActivity(kind="message", text=item["text"]))
            case "reasoning" if item.get("summary"):
                self._on_activity(AgentActivity(kind="reasoning", text="\n".join(item["summary"])))
            case "commandExecution":
                output = item.get("aggregatedOutput") or ""
                if exit_code := item.get("exitCode"):
                    output = f"{output.rstrip()}\n(exit code {exit_code})"
                if output.strip():
                    self._on_activity(AgentActivity(kind="output", text=output))
            case "fileChange":
                paths = (
                    change["path"].removeprefix(f"{TREE_MOUNT}/") for change in item["changes"]
                )
                self._on_activity(AgentActivity(kind="edit", text=", ".join(paths)))


def _create_turn_error(turn: Json) -> AgentError:
    error = turn.get("error") or {}
    message = str(error.get("message", turn["status"]))
    cause = f"Codex could not finish its turn: {message[:500].rstrip('.')}."
    if any(
        error_type in str(error.get("codexErrorInfo")) for error_type in _TRANSIENT_ERROR_TYPES
    ) or message.startswith("stream disconnected"):
        return ModelUnavailableError(cause)
    return AgentError(cause, "Try again; if it happens again, narrow the task.")
