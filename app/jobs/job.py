"""The interface through which a running bot reads code, runs agents and delivers its change."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any

from pydantic import BaseModel

from app.core.errors import JanitorError, JobHeldError, SupersededError
from app.core.outcome import Outcome, Verdict
from app.core.proposal import DeliveryResult, Proposal, StartPoint, Step
from app.core.requests import JobRequest
from app.domain.changes.exclusions import Exclusion
from app.domain.context.discussion import DISCUSSION_CHECKPOINT, Discussion
from app.git.checkout.origin import ContentOrigin
from app.git.command import GitCommandError
from app.git.history import detect_commit_conventions
from app.git.repository import GitIdentity, GitRepository
from app.jobs.stages.checkpointed_session import CheckpointedSession
from app.jobs.stages.command_discovery import CommandDiscovery, DiscoveredCommands
from app.jobs.stages.resources import JobResources
from app.jobs.stages.session_context import SessionContext
from app.jobs.stages.working_copy import WithheldEdit
from app.settings.sections.repository import RepositorySettings
from app.store.queries.records import RecordStore
from app.system import disk_space
from app.text.markdown import format_code_block, format_details, join_paragraphs
from app.workspace.workspace import Workspace

MAX_UNDELIVERED_PATCH_CHARACTERS = 40_000
MAX_COMMIT_MESSAGE_BYTES = 10_000


class Job(ABC):
    start: StartPoint  # Set by `begin`.
    shows_review_state = False  # See `Command.shows_review_state`.

    def __init__(self, resources: JobResources) -> None:
        self.request: JobRequest = resources.tracker.job.request
        self.is_confidential = False  # If set, the outcome omits an undelivered change.
        self._resources = resources
        self._session_context = SessionContext(resources)
        self._discussion: Discussion | None = None
        self._discussion_lock = asyncio.Lock()

    @abstractmethod
    async def _resolve_start(self) -> StartPoint:
        """Fetch the code, and return the commit to work on."""

    @abstractmethod
    def _create_content_origin(self) -> ContentOrigin:
        """Return the source of the repository's submodules and LFS files."""

    @abstractmethod
    async def deliver(self, proposal: Proposal) -> DeliveryResult:
        """Turn a finished change into a pull request, or its nearest equivalent."""

    @property
    def settings(self) -> RepositorySettings:
        return self._resources.settings

    @property
    def git(self) -> GitRepository:
        return self._resources.git

    @property
    def records(self) -> RecordStore:
        return self._resources.records

    @property
    def head(self) -> str:
        """A scratch commit of the change so far. Assign to it to revert, or to adopt a commit."""
        return self._resources.working_copy.head

    @head.setter
    def head(self, commit: str) -> None:
        self._resources.working_copy.head = commit

    @property
    def withheld(self) -> list[WithheldEdit]:
        """The agent's edits to files that it may not change. `head` omits them."""
        return list(self._resources.working_copy.withheld.values())

    @property
    def exclusions(self) -> list[Exclusion]:
        """The temporary and generated files of the agent's turns. `head` omits them."""
        return list(self._resources.working_copy.exclusions.values())

    @property
    def context_window(self) -> int | None:
        """The size of the model's context window in tokens, if the agent's profile states it."""
        return self._resources.context_window

    @property
    def formatted_cost(self) -> str:
        """The cost of the work so far, including the earlier attempts that this job resumes."""
        tracker = self._resources.tracker
        return str(tracker.earlier_cost + tracker.job.cost)

    def options[T: BaseModel](self, model_type: type[T]) -> T:
        """Return `model_type` filled from the command's options, or else the bot's settings."""
        values = dict(self._resources.bot_settings) | self.request.options
        fields = {name: value for name, value in values.items() if name in model_type.model_fields}
        return model_type.model_validate(fields)

    async def begin(self, *, needs_setup: bool = True) -> StartPoint:
        """Pin the commit to work on, for this job and its retries."""
        return await self._begin(self._resolve_start, needs_setup=needs_setup)

    async def _begin(
        self, resolve_start: Callable[[], Awaitable[StartPoint]], *, needs_setup: bool
    ) -> StartPoint:
        self.start = await self.run_checkpointed("start", StartPoint, resolve_start)
        self.git.checkouts.set_origin(self._create_content_origin(), self.start.target_commit)
        if self.request.refusal:  # The job may only read git objects, and setup would run code.
            self.head = self.start.commit
            return self.start
        may_use_agent = needs_setup and self.request.is_user_initiated and self._resources.has_agent
        await self._create_discovery().apply_working_commands(may_use_agent=may_use_agent)
        self._resources.working_copy.open(self.start, needs_setup=needs_setup)
        return self.start

    async def discover_commands(self) -> DiscoveredCommands:
        """Try the target branch's commands now, and let an agent propose others if they fail."""
        await self.get_workspace()
        return await self._create_discovery().discover_commands()

    def _create_discovery(self) -> CommandDiscovery:
        # Later jobs reuse the proposed commands, so no discussion may influence them.
        open_session = partial(self._open_session, self._render_prompt)
        return CommandDiscovery(self._resources, open_session, self.start)

    @property
    def stored_discussion(self) -> Discussion | None:
        """The discussion, if it has been read. It has been by the time of any turn that saw it."""
        return self._resources.checkpoints.get(DISCUSSION_CHECKPOINT, Discussion)

    async def get_discussion(self) -> Discussion | None:
        """Return the subject's discussion as of the trigger, or None if there is no subject."""
        async with self._discussion_lock:
            self._discussion = self._discussion or self.stored_discussion
            if self._discussion is None:
                self._discussion = await self._fetch_discussion()
                if self._discussion and self._discussion.is_available:
                    await self._resources.checkpoints.put(DISCUSSION_CHECKPOINT, self._discussion)
            return self._discussion

    async def _fetch_discussion(self) -> Discussion | None:
        return None

    async def add_note(self, text: str) -> None:
        """Show `text` with the job's progress, once."""
        await self._resources.tracker.add_note(text)

    async def summarize_repository(self) -> dict[str, object]:
        """Return a summary of the repository's stored activity, for a prompt."""
        return await self._resources.summarize_repository()

    async def restrict_edits_to(self, paths: Collection[str]) -> None:
        """Withhold all later edits to existing files that are not in `paths`."""
        existing_paths = frozenset(await self.git.list_files(self.start.commit))
        self._resources.working_copy.out_of_scope_paths = existing_paths.difference(paths)

    async def get_workspace(self) -> Workspace:
        """Return the workspace in which the service formats and tests, once it is set up."""
        return await self._resources.working_copy.get_workspace()

    def sanitize_markdown(self, markdown: str, max_bytes: int) -> str:
        """Make an agent's `markdown` unable to hide or displace the text that follows it."""
        return self._resources.sanitizer.sanitize_markdown(markdown, max_bytes)

    async def stage[T: BaseModel](
        self, name: str, result_type: type[T], operation: Callable[[], Awaitable[T]]
    ) -> T:
        """Run `operation` once, however often the job resumes, and show it as progress.

        `name` must be unique within the job.
        """
        return await self._resources.checkpoints.run_stage(name, result_type, operation)

    async def run_checkpointed[T: BaseModel](
        self, name: str, result_type: type[T], operation: Callable[[], Awaitable[T]]
    ) -> T:
        """Like `stage`, but without showing progress."""
        return await self._resources.checkpoints.run_checkpointed(name, result_type, operation)

    async def delete_checkpoint(self, name: str) -> None:
        """Make a retry repeat the stage `name`, for example after its result was rejected."""
        await self._resources.checkpoints.delete(name)

    def conversation(self) -> aclosing[CheckpointedSession]:
        """Return a new agent session. The agent starts with the first unfinished turn."""
        return self._open_session(self._render_prompt_with_discussion)

    def _open_session(
        self, render_prompt: Callable[[str, dict[str, object]], Awaitable[str]]
    ) -> aclosing[CheckpointedSession]:
        resources = self._resources
        session = CheckpointedSession(
            resources.start_agent,
            render_prompt,
            resources.checkpoints,
            resources.working_copy,
            resources.tracker,
        )
        return aclosing(session)

    async def run_single_turn[T: BaseModel](
        self, stage: str, template: str, answer_type: type[T], /, **variables: object
    ) -> T:
        """Run a one-turn session, for a command that reads no code and never calls `begin`."""
        resources = self._resources

        async def run_turn() -> T:
            agent = resources.start_agent()
            try:
                async with resources.tracker.track_turn(agent):
                    session = await agent.wait_for_session()
                    prompt = resources.prompts.render(template, variables)
                    return await session.run_turn(prompt, answer_type)
            finally:
                await agent.close()

        return await resources.checkpoints.run_stage(stage, answer_type, run_turn, "read")

    async def run_bot(
        self, run: Callable[[Any], Awaitable[Outcome]], *propagated_errors: type[JanitorError]
    ) -> Outcome:
        """Call the bot's entry point `run`, and convert a JanitorError into an outcome.

        `propagated_errors` are raised instead, so that the caller can wait and resume the job.
        """
        try:
            async with (
                disk_space.detect_full_disk(self.git.directory, trust_success=True),
                self._resources.mirror.repair_on_error(),
            ):
                return await run(self)
        except propagated_errors:
            raise
        except JanitorError as error:
            details = await self._format_unfinished_change()
            return create_failure_outcome(error).replace(details=details)

    async def _render_prompt_with_discussion(
        self, template: str, variables: dict[str, object]
    ) -> str:
        """Append the discussion to a session's first prompt, which has `fresh` set."""
        discussion = await self.get_discussion()
        prompt = await self._render_prompt(template, {"discussion": discussion} | variables)
        if discussion is None or not variables.get("fresh"):
            return prompt
        section = await self._session_context.get_discussion_section(
            discussion, includes_review_state=not self.shows_review_state
        )
        return join_paragraphs(prompt.rstrip(), section)

    async def _render_prompt(self, template: str, variables: dict[str, object]) -> str:
        workspace = await self.get_workspace()
        if error := self._resources.working_copy.setup_failure:
            await self.add_note(f"Dependencies are not installed. {error.cause}")
        for omission in list(self.git.checkouts.omissions):
            await self.add_note(omission)
        common_variables = {
            "request": self.request,
            "instructions": await self._session_context.get_conventions_section(self.start),
            "commands": workspace.commands,
            "withheld": self.withheld,
        }
        return self._resources.prompts.render(template, common_variables | variables)

    async def _iter_created_commits(
        self, steps: Sequence[Step], parent: str | None, author: GitIdentity
    ) -> AsyncIterator[tuple[str, str]]:
        """Commit `steps` on `parent` by the repository's conventions. Yield SHA and message."""
        conventions = await detect_commit_conventions(self.git, self.start.target_commit)
        sanitizer = self._resources.sanitizer
        for step in steps:
            message = sanitizer.sanitize_plain_text(step.message, MAX_COMMIT_MESSAGE_BYTES).strip()
            if conventions.sign_off:
                message += f"\n\nSigned-off-by: {author.name} <{author.email}>"
            parents = [parent, *step.merges] if parent else []
            parent = await self.git.create_commit(
                step.content, parents=parents, message=message, author=author
            )
            yield parent, message

    async def _format_unfinished_change(self) -> str:
        if self.is_confidential or not self.head or self.head == self.start.commit:
            return ""
        try:
            diff = await self.git.diff(self.start.commit, self.head)
            return self._format_undelivered_patch(diff.text)
        except GitCommandError:  # This error must not mask the one that ended the job.
            return ""

    def _format_undelivered_patch(self, patch: str) -> str:
        """Return Markdown that gives the user a change that could not be delivered."""
        code_block = format_code_block(patch[:MAX_UNDELIVERED_PATCH_CHARACTERS], "diff")
        return format_details("The work so far, which was not delivered", code_block)


def create_failure_outcome(error: JanitorError) -> Outcome:
    # The lookup is by exact type: a subclass of these errors counts as an ordinary failure.
    verdicts = {JobHeldError: Verdict.HELD, SupersededError: Verdict.SUPERSEDED}
    return Outcome(
        verdict=verdicts.get(type(error), Verdict.FAILED),
        headline=error.cause,
        next_step=error.next_step,
        costs_attempt=error.costs_attempt,
    )
