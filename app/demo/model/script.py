"""Selects the script step for a prompt, and runs its actions one reply at a time."""

import inspect
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from app.demo.model.actions import (
    CallTool,
    DropStream,
    Hang,
    RecordedTurn,
    RefusePrompt,
    ReportUsage,
    ReturnHttpStatus,
    RunShell,
    ScriptAction,
    SendCommentary,
    SendJson,
    SendMessage,
    SendStreamError,
)
from app.domain.usage import TokenUsage

DEFAULT_USAGE = TokenUsage(input=60, cached=40, output=20)


class UnscriptedRequestError(Exception):
    pass


@dataclass
class ScriptedReply:
    texts: list[str] = field(default_factory=list)
    tool: RunShell | CallTool | None = None
    usage: TokenUsage | None = DEFAULT_USAGE
    dropped: bool = False
    commentary: set[str] = field(default_factory=set)  # The `texts` that are progress messages.
    refusal: str = ""
    stream_error: Mapping[str, Any] | None = None


def matches_prompt(pattern: str, prompt: str) -> bool:
    """Match `pattern` as a prefix of `prompt` if it is a heading, otherwise as a substring."""
    return prompt.startswith(pattern) if pattern.startswith("# ") else pattern in prompt


@dataclass(frozen=True)
class ScriptStep:
    pattern: str
    required_text: str
    action: ScriptAction

    def matches_turn(self, turn: RecordedTurn) -> bool:
        return matches_prompt(self.pattern, turn.prompt) and self.required_text in turn.prompt


class ModelScript:
    def __init__(self) -> None:
        self.once: list[ScriptStep] = []
        self.always: list[ScriptStep] = []

    def start_turn(self, turn: RecordedTurn) -> TurnPlayback:
        for index, step in enumerate(self.once):
            if step.matches_turn(turn):
                del self.once[index]
                return TurnPlayback(turn, step.action)
        for step in reversed(self.always):
            if step.matches_turn(turn):
                return TurnPlayback(turn, step.action)
        raise UnscriptedRequestError(f"The script has no step for the prompt {turn.prompt[:300]!r}")


class TurnPlayback:
    def __init__(self, turn: RecordedTurn, step: ScriptAction) -> None:
        self.turn = turn
        self.awaited_call: str | None = None
        self._pending_actions = deque([step])

    async def run_actions_until_reply(self) -> ScriptedReply | ReturnHttpStatus:
        reply = ScriptedReply()
        while self._pending_actions:
            match action := self._pending_actions.popleft():
                case SendCommentary():
                    reply.texts.append(action.text)
                    reply.commentary.add(action.text)
                case RefusePrompt():
                    reply.refusal = action.text
                    self.turn.finished = True
                    return reply
                case SendMessage():
                    reply.texts.append(action.text)
                case str():
                    reply.texts.append(action)
                case Mapping() | BaseModel():
                    reply.texts.append(SendJson(action).text)
                case RunShell() | CallTool():
                    reply.tool = action
                    return reply
                case ReportUsage():
                    reply.usage = action.usage
                case ReturnHttpStatus():
                    return action
                case SendStreamError():
                    reply.stream_error = action.error
                    return reply
                case DropStream():
                    return ScriptedReply(dropped=True)
                case Hang():
                    action.reached.set()
                    await action.released.wait()
                case [*actions]:
                    self._pending_actions.extendleft(reversed(actions))
                case _ if callable(action):
                    outcome = action(self.turn)
                    self._pending_actions.appendleft(
                        await outcome if inspect.isawaitable(outcome) else outcome
                    )
        if not reply.texts:
            raise UnscriptedRequestError(
                f"The step for {self.turn.heading!r} ended without an answer"
            )
        self.turn.finished = True
        return reply
