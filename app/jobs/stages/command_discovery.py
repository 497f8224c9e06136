"""Lets an agent propose commands where the derived ones fail. The service tries each proposal.

A proposed `setup` gets network access. So the agent sees only the target branch, and never the
request, an issue or a pull request.
"""

from collections.abc import Callable
from contextlib import aclosing
from functools import partial

from pydantic import Field

from app.core.errors import JanitorError, OutageError
from app.core.model import Model, Strict
from app.core.proposal import StartPoint
from app.domain.records.environment import EnvironmentRecord, ProposedCommands
from app.jobs.stages.checkpointed_session import CheckpointedSession
from app.jobs.stages.resources import JobResources
from app.settings.sections.commands import ShellCommand
from app.settings.sections.repository import RepositorySettings
from app.settings.sections.tools import ToolEntry
from app.text.formatting import format_code_list
from app.text.markdown import format_code
from app.text.output_excerpts import extract_failures
from app.verification.command_trial import (
    CommandTrial,
    try_commands,
    try_commands_with_mutation_check,
)
from app.workspace.commit_index import compute_digest
from app.workspace.path_patterns import compile_path_matcher, is_test
from app.workspace.setup_inputs import find_declared_inputs
from app.workspace.workspace import Workspace

MAX_PROPOSALS = 3
MAX_OUTPUT_CHARACTERS = 8000
MAX_COMMAND_CHARACTERS = 2000

_is_task_file = compile_path_matcher("workflows/ tox.ini noxfile.py Makefile")


class CommandsAnswer(Strict):
    setup: ShellCommand = Field(
        max_length=MAX_COMMAND_CHARACTERS,
        description="Installs and builds. Empty if none is needed.",
    )
    test: ShellCommand = Field(
        max_length=MAX_COMMAND_CHARACTERS,
        description="Runs the whole suite. Empty if no command can work here.",
    )
    test_files: ShellCommand = Field(
        default="",
        max_length=MAX_COMMAND_CHARACTERS,
        description="Runs only the test files in {files}. Empty if the runner cannot.",
    )
    tools: tuple[ToolEntry, ...] = Field(
        default=(), max_length=10, description="conda-forge packages, such as `postgresql=16`."
    )
    reason: str = Field(description="What was wrong, or why nothing can work, in one sentence.")


class DiscoveredCommands(Model):
    commands: ProposedCommands | None = None  # None if no proposal was needed, or none works.
    trial: CommandTrial = CommandTrial()  # Of `commands`, or else of the repository's own.


class CommandDiscovery:
    def __init__(
        self,
        resources: JobResources,
        open_session: Callable[[], aclosing[CheckpointedSession]],
        start: StartPoint,
    ) -> None:
        self._resources = resources
        self._open_session = open_session
        self._start = start.replace(commit=start.target_commit)
        self._workspace: Workspace = resources.working_copy.workspace

    async def apply_working_commands(self, *, may_use_agent: bool) -> None:
        """Make the workspace use an agent's commands if the derived ones do not work."""
        settings = self._resources.settings
        is_configured = settings.setup is not None or settings.test is not None or settings.projects
        if is_configured or settings.verify != "local":
            return
        result = await self._resources.checkpoints.run_checkpointed(
            "commands", DiscoveredCommands, lambda: self._load_or_discover(may_use_agent)
        )
        self._apply_commands(result.commands)
        if result.commands:
            test = format_code(result.commands.test)
            await self._resources.tracker.add_note(
                f"No derived command works, so Janitor tests with {test}, "
                "which an agent proposed. The command `init` offers it as a setting."
            )
            if omitted_files := result.commands.omitted_test_files:
                await self._resources.tracker.add_note(
                    f"That command does not run {format_code_list(omitted_files)}."
                )

    async def discover_commands(self, *, may_use_agent: bool = True) -> DiscoveredCommands:
        """Try the repository's own commands, then the last that worked, then new proposals."""
        resources = self._resources
        record = await resources.records.get(EnvironmentRecord) or EnvironmentRecord()
        digest = await self._compute_manifest_digest()
        self._apply_commands(None)
        resources.working_copy.open(self._start, needs_setup=False)
        await resources.working_copy.get_workspace()
        trial = await try_commands(self._workspace, self._start.commit)
        result = DiscoveredCommands(trial=trial)
        if trial.is_host_failure:
            return result
        if trial.problem and record.commands:
            previous_trial = await self._try_proposal(record.commands)
            if not previous_trial.problem:
                result = DiscoveredCommands(commands=record.commands, trial=previous_trial)
        if result.trial.problem and await self._has_tests():
            if not may_use_agent:
                return result
            result = await self._request_proposals(trial)
        has_failing_tests = trial.problem and trial.run and not trial.run.setup_failed
        await resources.records.put(
            EnvironmentRecord(
                failing_commit=self._start.commit if has_failing_tests else None,
                manifest_digest=digest,
                commands=result.commands,
                problem=result.trial.problem,
            )
        )
        return result

    async def _load_or_discover(self, may_use_agent: bool) -> DiscoveredCommands:
        record = await self._resources.records.get(EnvironmentRecord) or EnvironmentRecord()
        if not (record.commands or may_use_agent):
            return DiscoveredCommands()
        if record.manifest_digest == await self._compute_manifest_digest():
            if record.failing_commit in (None, self._start.commit) or not record.commands:
                return DiscoveredCommands(commands=record.commands)
            may_use_agent = False  # Only find out whether the derived commands work again.
        if not await self._has_tests():
            return DiscoveredCommands()
        result = await self.discover_commands(may_use_agent=may_use_agent)
        return DiscoveredCommands(commands=result.commands)  # The run is too large to store.

    async def _request_proposals(self, own_trial: CommandTrial) -> DiscoveredCommands:
        trial = own_trial
        reason = ""
        async with self._open_session() as agent:
            for number in range(1, MAX_PROPOSALS + 1):
                answer = await agent.read(
                    f"propose commands {number}",
                    "shared/propose-commands",
                    CommandsAnswer,
                    trial=trial,
                    output=extract_failures(trial.run.output, MAX_OUTPUT_CHARACTERS)
                    if trial.run
                    else "",
                )
                if not answer.test.strip():
                    reason = f"The agent gave up: {answer.reason}"
                    break
                commands = ProposedCommands(**answer.model_dump(exclude={"reason"}))
                trial = await self._resources.checkpoints.run_stage(
                    f"try commands {number}", CommandTrial, partial(self._try_proposal, commands)
                )
                if not trial.problem:
                    commands = commands.replace(omitted_test_files=trial.omitted_test_files)
                    return DiscoveredCommands(commands=commands, trial=trial)
                reason = f"An agent's proposals failed too. {trial.problem}"
        return DiscoveredCommands(trial=own_trial.replace(problem=f"{own_trial.problem} {reason}"))

    async def _try_proposal(self, commands: ProposedCommands) -> CommandTrial:
        commit = self._start.commit
        self._apply_commands(commands)
        try:
            await self._workspace.prepare(commit, target_commit=commit)
            return await try_commands_with_mutation_check(self._workspace, commit)
        except OutageError:
            raise
        except JanitorError as error:  # Such as a tool that does not exist.
            return CommandTrial(problem=error.cause)
        finally:
            self._apply_commands(None)
            await self._workspace.prepare(commit, target_commit=commit)

    def _apply_commands(self, commands: ProposedCommands | None) -> None:
        self._workspace.settings = merge_proposed_commands(self._resources.settings, commands)

    async def _has_tests(self) -> bool:
        return any(map(is_test, await self._workspace.commit_index.list_files(self._start.commit)))

    async def _compute_manifest_digest(self) -> str:
        commit_index = self._workspace.commit_index
        files = await commit_index.list_files(self._start.commit)
        paths = await find_declared_inputs(commit_index, self._start.commit, "")
        manifests = {path: files[path].sha for path in paths.union(filter(_is_task_file, files))}
        settings = self._resources.settings
        return compute_digest(manifests, settings.env, settings.tools)


def merge_proposed_commands(
    settings: RepositorySettings, commands: ProposedCommands | None
) -> RepositorySettings:
    if commands is None:
        return settings
    return settings.replace(
        setup=commands.setup,
        test=commands.test,
        test_files=commands.test_files or None,
        tools=tuple(dict.fromkeys([*settings.tools, *commands.tools])),
    )
