"""Declarations of bots and their commands.

The help text, the command parser, the CLI and the settings schema are derived from them.
"""

import pkgutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from app.core.instructions import Instructions
from app.core.model import Strict
from app.core.outcome import Outcome
from app.core.requests import EventType, SubjectKind


class CommandOptions(Strict):
    """A command's flags. The field `max_rounds` is the flag `--max-rounds`.

    A setting of the same name supplies the flag's default.
    """


# Only the operator can set it, so the schema of a repository's settings file omits it.
OperatorPauseFlag = Annotated[SkipJsonSchema[bool], Field(description="Run only on commands.")]


class BotSettings(Strict):
    """The settings that every bot takes."""

    auto: bool = Field(default=False, description="Run automatically, without a command.")
    shadow: bool = Field(default=False, description="Do everything but write to GitHub.")
    paused: OperatorPauseFlag = False
    instructions: Instructions = Field(default="", description="Added to this bot's prompts.")
    agent: str | None = Field(default=None, description="One of the operator's agent profiles.")

    @property
    def is_automatic(self) -> bool:
        return self.auto


@dataclass(frozen=True)
class Deferred:
    """A lazily imported function, given as "module:name".

    The CLI reads every declaration, and would start slowly if that imported every bot.
    """

    target: str

    def load(self) -> Callable[[Any], Awaitable[Any]]:
        function: Callable[[Any], Awaitable[Any]] = pkgutil.resolve_name(self.target)
        return function

    def __call__(self, argument: Any) -> Awaitable[Any]:
        return self.load()(argument)


@dataclass(frozen=True, kw_only=True)
class LabelDefinition:
    name: str
    description: str
    color: str = "5319e7"


@dataclass(frozen=True, kw_only=True)
class Command:
    """One operation of a bot. `app.jobs` defines the argument types of its entry points."""

    name: str
    summary: str
    text: str | None = None  # The name of its free text, such as "guidance". None if it takes none.
    text_required: bool = False
    options: type[CommandOptions] = CommandOptions
    subject_kinds: tuple[SubjectKind, ...] = ("issue", "pull")

    # How it is triggered:
    label: LabelDefinition | None = None  # Adding this label triggers it.
    hidden: bool = False  # Only events and bots can trigger it.
    requires_human: bool = False  # No bot account can run it, even an allowed one.
    subscribes_to: frozenset[EventType] = frozenset()  # These events trigger it, from any sender.
    get_cron: Callable[[Any], str | None] | None = None  # Its schedule, given the bot's settings.

    # How its job reports. The default is a status comment.
    check_name: str | None = None  # It reports on a check run of this name.
    answers: bool = False  # It posts its outcome as a single reply to the command.
    silent: bool = False  # It posts nothing, because the case's comment covers it.

    # Its handler runs immediately, concurrently with other handlers of its topic.
    bypasses_backlog: bool = False
    opens_pulls: bool = False  # An automatic job waits while `max_open_prs` are open.
    is_scan: bool = False  # Users' commands preempt its job, and scans never fill every slot.
    needs_agent: bool = True  # If False, its job gets git and a workspace, in a separate queue.
    is_agent_optional: bool = False  # If True, it needs no model until it starts a session.
    mounts_repository: bool = True  # If False, its agent has only the prompt and an empty sandbox.
    # Its own prompts list the open threads and CI's results, so the discussion section does not.
    shows_review_state: bool = False

    # Runs immediately, with no agent. If `run` is also set, it decides whether to queue a job.
    handler: Callable[[Any], Awaitable[None]] | None = None
    # Runs as a queued job, with a workspace.
    run: Callable[[Any], Awaitable[Outcome]] | None = None
    # Runs on a local checkout, from the CLI.
    run_locally: Callable[[Any], Awaitable[Outcome]] | None = None
    local_summary: str | None = None  # Replaces `summary` in the CLI.
    local_options: type[CommandOptions] | None = None  # Replaces `options` in the CLI.
    # Returns the stage names that `--dry-run` prints, given the options.
    list_stages: Callable[[Any], Sequence[str]] | None = None


@dataclass(frozen=True, kw_only=True)
class Bot:
    key: str
    title: str
    hint: str = ""  # The plain meaning of a themed `title`, such as "review".
    illustration: str = "desk"  # Its drawing, in app/web/templates/illustrations/.
    first_step: str = ""  # A sentence that tells a new user how to try it.
    commands: tuple[Command, ...]
    settings: type[BotSettings] | None = None  # The schema of the section `key` in a settings file.
    autonomous: bool = True  # If False, it only responds to commands, and `auto` has no effect.
    effort: str = "high"  # The reasoning effort, unless the agent's profile sets one.
    # Labels that it reads, other than those that trigger a command.
    labels: tuple[LabelDefinition, ...] = ()

    @property
    def display_name(self) -> str:
        return f"{self.title} · {self.hint}" if self.hint else self.title


class BotRegistry:
    """All bots, indexed by command name."""

    def __init__(self, bots: Sequence[Bot]) -> None:
        self.bots = tuple(bots)
        self.commands = {command.name: command for bot in bots for command in bot.commands}
        self._bots_by_command = {command.name: bot for bot in bots for command in bot.commands}

    def load_entry_points(self) -> None:
        """Import every bot now, so that no command is delayed by an import."""
        for command in self.commands.values():
            for function in vars(command).values():
                if isinstance(function, Deferred):
                    function.load()

    def find_bot(self, key: str) -> Bot | None:
        return next((bot for bot in self.bots if bot.key == key), None)

    def get_bot_for_command(self, command: str) -> Bot:
        return self._bots_by_command[command]

    def list_subscribers(self, event_type: EventType) -> list[Command]:
        return [
            command for command in self.commands.values() if event_type in command.subscribes_to
        ]

    @property
    def public_commands(self) -> list[Command]:
        """The commands that people can type."""
        return [command for command in self.commands.values() if not command.hidden]

    @property
    def labels(self) -> list[LabelDefinition]:
        command_labels = [command.label for command in self.commands.values() if command.label]
        return command_labels + [label for bot in self.bots for label in bot.labels]
