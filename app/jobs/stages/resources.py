"""Assembles the resources that a job uses, on the service and in local runs."""

import copy
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from app.agents.launcher import AgentLauncher
from app.agents.session import AgentActivity
from app.core.bot import BotSettings
from app.git.mirror import GitMirror, MirrorStore
from app.git.repository import GitRepository
from app.github.sanitize.sanitizer import TextSanitizer
from app.jobs.stages.checkpointed_session import AgentStartup
from app.jobs.stages.checkpoints import CheckpointStore
from app.jobs.stages.progress_tracker import ProgressTracker
from app.jobs.stages.prompt_renderer import PromptRenderer
from app.jobs.stages.repository_survey import save_survey
from app.jobs.stages.working_copy import WorkingCopy
from app.sandbox.sandbox import Sandbox
from app.settings.environment import Environment
from app.settings.sections.agents import AgentProfile
from app.settings.sections.repository import RepositorySettings
from app.settings.sections.sandbox import SandboxSettings
from app.store.database import Database
from app.store.queries.records import RecordStore
from app.store.queries.repository_summary import summarize_repository
from app.system.untrusted_directory import remove_tree
from app.workspace.workspace import WorkspaceFactory


@dataclass(frozen=True)
class JobResources:
    settings: RepositorySettings
    bot_settings: BotSettings
    sandbox_settings: SandboxSettings
    tracker: ProgressTracker
    checkpoints: CheckpointStore
    working_copy: WorkingCopy
    mirror: GitMirror
    git: GitRepository
    records: RecordStore
    summarize_repository: Callable[[], Awaitable[dict[str, object]]]
    prompts: PromptRenderer
    sanitizer: TextSanitizer
    has_agent: bool
    context_window: int | None  # Of the agent's model, if its profile states one.
    start_agent: Callable[[], AgentStartup]


class JobResourceFactory:
    def __init__(
        self,
        environment: Environment,
        database: Database,
        sandbox: Sandbox,
        agents: AgentLauncher,
        root: Path | None = None,
    ) -> None:
        """`root` contains the mirrors, work and caches. It defaults to the state directory."""
        directory = root or environment.state_dir
        self.list_secrets = lambda: [*environment.list_secrets(), *agents.list_secrets()]
        self.sanitizer = TextSanitizer(self.list_secrets, local_paths=[str(environment.state_dir)])
        self.directory = directory
        self._agents = agents
        self._sandbox_settings = sandbox.settings
        self._mirrors = MirrorStore(directory / "mirrors")
        self._work_directory = directory / "work"
        self._database = database
        self._workspaces = WorkspaceFactory(directory / "cache", sandbox)
        self._prompts = PromptRenderer()
        self.cache = self._workspaces.cache

    def remove_stale_worktrees(self) -> None:
        """Remove the worktrees that a crash left behind. No job may be running in this process."""
        self._agents.remove_session_directories()
        for path in self._work_directory.glob("*/*"):
            if path.name != "git":
                remove_tree(path)

    def with_database(self, database: Database) -> Self:
        """Return a factory with the same mirrors and caches, for jobs that write under a lease."""
        factory = copy.copy(self)
        factory._database = database
        return factory

    @asynccontextmanager
    async def open_resources(
        self,
        tracker: ProgressTracker,
        settings: RepositorySettings,
        bot_settings: BotSettings,
        profile: AgentProfile | None,
        observe: Callable[[AgentActivity], None],
        *,
        default_effort: str | None = None,
        mounts_repository: bool = True,
        is_agent_optional: bool = False,
    ) -> AsyncIterator[JobResources]:
        """Yield a job's resources. If `profile` is None, the job has no agent.

        On exit, all processes and worktrees are gone. The git repository stays, for a retry.
        """
        if profile and not is_agent_optional:
            self._agents.validate_profile(profile)
        repository_id = tracker.job.repository_id
        directory = self._work_directory / tracker.job.work
        mirror = self._mirrors.get_mirror(str(repository_id))
        git = await mirror.open_or_create_job_repository(directory / "git")
        workspace = await self._workspaces.create(directory, git, str(repository_id), settings)
        workspace.toolchains.report_progress = lambda message, _: tracker.add_note(message)
        working_copy = WorkingCopy(workspace, settings)
        sandbox_spec = workspace.sandbox_spec
        if not mounts_repository:
            sandbox_spec = replace(sandbox_spec, readable={}, environment={})

        def start_agent() -> AgentStartup:
            assert profile, "the command declares `needs_agent=False`"
            return AgentStartup(
                self._agents.open_session(
                    profile,
                    sandbox_spec,
                    meter=tracker,
                    observe=observe,
                    default_effort=default_effort,
                )
            )

        # The first agent starts while the code is being fetched and checked out.
        prestarted_agents = [start_agent()] if profile and not is_agent_optional else []

        def take_agent() -> AgentStartup:
            return prestarted_agents.pop() if prestarted_agents else start_agent()

        records = RecordStore(self._database, repository_id)
        try:
            yield JobResources(
                settings=settings,
                bot_settings=bot_settings,
                sandbox_settings=self._sandbox_settings,
                tracker=tracker,
                checkpoints=await CheckpointStore.load(self._database, tracker, working_copy, git),
                working_copy=working_copy,
                mirror=mirror,
                git=git,
                records=records,
                summarize_repository=lambda: self._database.run(
                    partial(summarize_repository, repository_id)
                ),
                prompts=self._prompts,
                sanitizer=self.sanitizer,
                has_agent=profile is not None,
                context_window=profile.context_window if profile else None,
                start_agent=take_agent,
            )
            await save_survey(records, working_copy, settings, tracker.job.id)
        finally:
            for agent in prestarted_agents:
                await agent.close()
            await working_copy.close()
            await git.remove_checkout_objects()
