"""The driver for agents that implement the Agent Client Protocol (ACP)."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from app.agents import results
from app.agents.programs.launch import LaunchSpec
from app.agents.prompt_files import CONTINUATION_PROMPT
from app.agents.rpc import Json, RpcCallError, RpcConnection
from app.agents.session import AgentActivity, AgentError
from app.sandbox.mounts import TREE_MOUNT

MAX_STREAMED_OUTPUT_CHARACTERS = 100_000


class AcpDriver:
    """Implements `ProtocolDriver` for ACP agents."""

    def __init__(self, on_activity: Callable[[AgentActivity], None], launch: LaunchSpec) -> None:
        self._on_activity = on_activity
        self._launch_spec = launch
        self._session_params = {"cwd": TREE_MOUNT, "mcpServers": [], **launch.session_options}
        self._session_id: str | None = None
        self._history: list[str] = []
        self._agent_has_history = True
        self._is_in_turn = False
        self._chunk_kind: Literal["message", "reasoning"] = "message"
        self._chunks: list[str] = []
        self._last_message = ""
        self._tool_calls: dict[str, Json] = {}

    async def open_session(self, connection: RpcConnection) -> None:
        # The client offers no file system or terminal, so the agent acts only inside the sandbox.
        params = {
            "protocolVersion": 1,
            "clientCapabilities": {},
            "clientInfo": {"name": "janitor", "version": "1"},
        }
        response = await connection.call("initialize", params)
        await self._resume_or_create_session(connection, response.get("agentCapabilities") or {})
        if self._launch_spec.mode:
            await connection.call(
                "session/set_mode",
                {"sessionId": self._session_id, "modeId": self._launch_spec.mode},
            )

    async def _resume_or_create_session(
        self, connection: RpcConnection, capabilities: Json
    ) -> None:
        can_resume = (capabilities.get("sessionCapabilities") or {}).get("resume") is not None
        if self._session_id and (can_resume or capabilities.get("loadSession")):
            with suppress(RpcCallError):
                method = "session/resume" if can_resume else "session/load"
                await connection.call(
                    method, {"sessionId": self._session_id, **self._session_params}
                )
                return
        self._session_id = (await connection.call("session/new", self._session_params))["sessionId"]
        self._agent_has_history = not self._history

    async def send_prompt(
        self,
        connection: RpcConnection,
        prompt: str,
        result: type[BaseModel],
        *,
        is_continuation: bool,
    ) -> str:
        text = CONTINUATION_PROMPT if is_continuation else prompt
        texts = [results.append_schema(text, result)]
        # The session was not resumed, so replay the history.
        if not (self._agent_has_history or is_continuation):
            texts.insert(
                0, "\n".join(["<conversation-so-far>", *self._history, "</conversation-so-far>\n"])
            )
        self._last_message = ""
        self._is_in_turn = True
        try:
            blocks = [{"type": "text", "text": text} for text in texts]
            response = await connection.call(
                "session/prompt", {"sessionId": self._session_id, "prompt": blocks}
            )
        finally:
            self._flush_chunks()
            self._is_in_turn = False
        if (reason := response.get("stopReason")) != "end_turn":
            raise AgentError(
                f"The agent stopped before it had finished ({reason}).",
                "Try again, or narrow the task.",
            )
        self._history += [f"<user>\n{prompt}\n</user>", f"<you>\n{self._last_message}\n</you>"]
        self._agent_has_history = True
        return self._last_message

    async def close_session(self, connection: RpcConnection) -> None:
        await connection.close_stdin_and_wait_for_exit(self._launch_spec.exit_timeout_seconds)

    def handle_message(self, method: str, params: Json) -> Json | None:
        # Loading a session replays its updates, so those outside a turn are ignored.
        if method == "session/update" and self._is_in_turn:
            self._handle_update(params["update"])
        elif method == "session/request_permission":
            # The sandbox is the security boundary, so every request is granted. `allow_once` is
            # preferred, because some agents record `allow_always` in the worktree.
            options = {option["kind"]: option["optionId"] for option in reversed(params["options"])}
            option_id = options.get("allow_once") or options.get("allow_always")
            if not option_id:
                return {"outcome": {"outcome": "cancelled"}}
            return {"outcome": {"outcome": "selected", "optionId": option_id}}
        return None

    def _handle_update(self, update: Json) -> None:
        match update["sessionUpdate"]:
            case "agent_message_chunk":
                self._buffer_chunk("message", update["content"])
            case "agent_thought_chunk":
                self._buffer_chunk("reasoning", update["content"])
            case "tool_call":
                self._flush_chunks()
                self._last_message = ""  # A message that precedes a tool call is not the answer.
                self._tool_calls[update["toolCallId"]] = {}
                self._track_tool_call(update)
            case "plan":  # Some agents report their to-do tool this way only.
                self._flush_chunks()
                self._last_message = ""
            case "tool_call_update":
                self._track_tool_call(update)

    def _buffer_chunk(self, kind: Literal["message", "reasoning"], content: Json) -> None:
        if kind != self._chunk_kind:
            self._flush_chunks()
        self._chunk_kind = kind
        self._chunks.append(content.get("text", ""))

    def _flush_chunks(self) -> None:
        text = "".join(self._chunks).strip()
        self._chunks.clear()
        if text and self._chunk_kind == "message":
            self._last_message = text
        if text and not results.is_json_answer(text):
            self._on_activity(AgentActivity(kind=self._chunk_kind, text=text))

    def _track_tool_call(self, update: Json) -> None:
        """Report a tool call once its command is known or it has started, and then its output.

        ACP announces a call before its arguments are available.
        """
        if (call := self._tool_calls.get(update["toolCallId"])) is None:
            return
        call |= {key: value for key, value in update.items() if value}
        match update.get("_meta"):
            case {"terminal_output_delta": {"data": str(chunk)}}:  # How codex-acp sends output.
                call["streamedOutput"] = (call.get("streamedOutput", "") + chunk)[
                    -MAX_STREAMED_OUTPUT_CHARACTERS:
                ]
        command = (
            call["rawInput"].get("command") if isinstance(call.get("rawInput"), dict) else None
        )
        status = call.get("status", "pending")
        is_edit = call.get("kind") in ("edit", "delete", "move")
        if (command or status != "pending") and not call.get("isReported"):
            call["isReported"] = True
            text = command if isinstance(command, str) else call.get("title", "")
            self._on_activity(AgentActivity(kind="edit" if is_edit else "command", text=text))
        if status in ("completed", "failed"):
            del self._tool_calls[update["toolCallId"]]
            if not is_edit and (output := _extract_output(call)).strip():
                self._on_activity(AgentActivity(kind="output", text=output))


def _extract_output(call: Json) -> str:
    """Return the output of a finished tool call. ACP does not specify the form of `rawOutput`."""
    match call.get("streamedOutput") or call.get("rawOutput"):
        case str(output) | {"output": str(output)}:
            return output
    blocks = (item.get("content") for item in call.get("content", ()) if isinstance(item, dict))
    return "\n".join(str(block.get("text", "")) for block in blocks if isinstance(block, dict))
