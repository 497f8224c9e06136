"""The actions of a model script, and the record of each turn."""

import asyncio
import json
import posixpath
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from app.domain.usage import TokenUsage


@dataclass
class RecordedTurn:
    """One prompt, and all the requests that it led to."""

    prompt: str
    session: str
    model: str
    started: float  # `time.perf_counter()` at the first request.
    size: int  # The size of the first request, in bytes.
    request: dict[str, Any] = field(repr=False)  # The latest request body.
    outputs: list[str] = field(default_factory=list)  # The outputs of the tool calls, in order.
    requests: int = 0
    finished: bool = False

    @property
    def heading(self) -> str:
        return self.prompt.partition("\n")[0]


@dataclass(frozen=True)
class SendMessage:
    """Sends `text`. It is the final message unless more actions follow."""

    text: str


class SendCommentary(SendMessage):
    """A progress message, which the Responses API marks with `phase: commentary`."""


@dataclass(frozen=True)
class RefusePrompt:
    """Ends the turn with a refusal, or with no message if `text` is empty."""

    text: str = ""


class SendJson(SendMessage):
    """Sends `result` as JSON. A bare dict or Pydantic model in a script is equivalent."""

    def __init__(self, result: Mapping[str, Any] | BaseModel) -> None:
        super().__init__(json.dumps(to_jsonable_python(result)))


@dataclass(frozen=True)
class RunShell:
    """Runs `command` in the worktree with the agent's shell tool, for up to 30 seconds."""

    command: str


class WriteFiles(RunShell):
    """Writes `files`. A value of None deletes the file."""

    def __init__(self, files: Mapping[str, str | None]) -> None:
        super().__init__(
            " && ".join(_build_write_command(path, text) for path, text in files.items())
        )


@dataclass(frozen=True)
class CallTool:
    """Calls the agent's tool `name`."""

    name: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class ReportUsage:
    """Sets the token usage of the next reply. None omits the usage."""

    usage: TokenUsage | None


@dataclass(frozen=True)
class ReturnHttpStatus:
    """Responds with an HTTP error. A retry continues with the next action."""

    status: int
    error: Mapping[str, Any] = field(default_factory=lambda: {"message": "The script says so."})
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SendStreamError:
    """Responds with HTTP 200, sends the preceding messages, and then fails inside the stream.

    A retry continues with the next action.
    """

    error: Mapping[str, Any] = field(
        default_factory=lambda: {
            "code": "rate_limit_exceeded",
            "message": "Rate limit reached. Please try again in 20ms.",
        }
    )


@dataclass(frozen=True)
class DropStream:
    """Ends the response stream after its first event."""


@dataclass(frozen=True)
class Hang:
    """Blocks the reply until `release` is called. A retry continues with the next action."""

    reached: asyncio.Event = field(default_factory=asyncio.Event)
    released: asyncio.Event = field(default_factory=asyncio.Event)

    def release(self) -> None:
        self.released.set()


# A callable, sync or async, takes the current turn and returns an action, a list or None.
type ScriptAction = (
    SendMessage
    | RefusePrompt
    | RunShell
    | CallTool
    | ReportUsage
    | ReturnHttpStatus
    | SendStreamError
    | DropStream
    | Hang
    | Mapping[str, Any]
    | BaseModel
    | Sequence[ScriptAction]
    | Callable[[RecordedTurn], Any]
    | None
)


def _build_write_command(path: str, text: str | None) -> str:
    target = shlex.quote(f"./{path}")
    if text is None:
        return f"unlink {target}"
    command = f"printf %s {shlex.quote(text)} > {target}"
    return (
        f"mkdir -p {shlex.quote(f'./{parent}')} && {command}"
        if (parent := posixpath.dirname(path))
        else command
    )
