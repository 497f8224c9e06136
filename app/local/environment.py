"""What every local command needs: the checkout, its settings, an agent profile and a sandbox."""

import asyncio
import os
import tempfile
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, get_args

from app.core.bot import BotRegistry
from app.core.errors import JanitorError
from app.core.model import Model
from app.git.command import require_git
from app.git.mirror import MirrorStore
from app.git.repository import GitRepository
from app.local.checkout import LocalCheckout
from app.local.content_origin import LocalContentOrigin
from app.local.download_progress import print_download_progress
from app.local.package_indexes import add_user_indexes
from app.sandbox.sandbox import CompletedCommand, Sandbox, SandboxSpec
from app.settings.credentials import load_environment
from app.settings.environment import Environment
from app.settings.errors import format_alternatives, quote_input
from app.settings.layers import (
    MAX_FILE_BYTES,
    SettingsFile,
    SettingsResolver,
    load_service_settings,
    read_file_prefix,
)
from app.settings.sections.agents import AgentProfile, AgentProgram
from app.settings.sections.provider_presets import PROVIDER_PRESETS
from app.settings.sections.repository import SETTINGS_PATHS, RepositorySettings
from app.settings.sections.sandbox import SandboxSettings
from app.settings.sections.service import ServiceSettings
from app.system.untrusted_directory import remove_tree
from app.workspace.commit_index import compute_digest
from app.workspace.toolchains.host import find_toolchains
from app.workspace.workspace import Workspace, WorkspaceFactory

# This subdirectory of the state directory keeps local runs' data apart from a service's.
LOCAL_DIRECTORY = "local"


class CliOverrides(Model):
    """The command-line flags that override settings."""

    setup: str | None = None
    test: str | None = None
    agent: str | None = None
    model: str | None = None
    effort: str | None = None
    codex_bin: Path | None = None
    config: Path | None = None

    def merge_over(self, earlier: CliOverrides) -> CliOverrides:
        """Return `earlier` updated with these flags. Changing the agent resets model and effort."""
        if self.agent not in (None, earlier.agent):
            earlier = earlier.replace(model=None, effort=None)
        return earlier.replace(**self.model_dump(exclude_none=True))

    def with_command_overrides(self, settings: RepositorySettings) -> RepositorySettings:
        changes: dict[str, str | None] = {}
        if self.setup is not None:
            changes["setup"] = self.setup
        if self.test is not None:
            changes |= {"test": self.test, "test_files": None, "verify": "local"}
        return settings.model_copy(update=changes)

    def resolve_profile(self, service: ServiceSettings, default_name: str) -> AgentProfile:
        """Return the profile with these flags applied. A preset needs only its name."""
        name = self.agent or default_name
        valid_names = dict.fromkeys(
            (*service.profile_names, *get_args(AgentProgram), *PROVIDER_PRESETS)
        )
        if name not in valid_names:
            raise JanitorError(
                f"`--agent` names {quote_input(name)}, which is no agent or profile.",
                f"Use {format_alternatives(valid_names)}.",
            )
        if name in service.profile_names:
            profile = service.get_profile(name)
        elif name in PROVIDER_PRESETS:
            profile = AgentProfile(provider=name).with_provider_defaults()
        else:
            profile = AgentProfile(program=name)
        flags = {
            "model": self.model,
            "effort": self.effort.lower() if self.effort else None,
            "codex_bin": self.codex_bin,
        }
        return profile.model_copy(update={field: value for field, value in flags.items() if value})


@dataclass(frozen=True)
class LocalEnvironment:
    checkout: LocalCheckout
    full_name: str  # `owner/name`, the key of the operator's settings for this repository.
    environment: Environment

    @classmethod
    async def from_path(cls, path: Path) -> Self:
        await require_git()
        checkout = await LocalCheckout.find(path.expanduser().absolute())
        return cls(checkout, await checkout.get_full_name(), load_environment())

    @property
    def repository_id(self) -> int:
        """A stable substitute for GitHub's repository ID, derived from the checkout's path."""
        return int(compute_digest(self.checkout.root)[:15], 16)

    @property
    def directory(self) -> Path:
        return self.environment.state_dir / LOCAL_DIRECTORY

    @asynccontextmanager
    async def open_scratch_repository(self, *commits: str) -> AsyncIterator[GitRepository]:
        """Yield a temporary repository that contains the checkout's `commits`."""
        create_state_directory(self.environment)
        mirror = MirrorStore(self.directory / "mirrors").get_mirror(str(self.repository_id))
        directory = self.directory / "work" / generate_work_id()
        for commit in commits:
            await self.checkout.import_into(mirror, commit)
        try:
            git = await mirror.open_or_create_job_repository(directory / "git")
            git.checkouts.set_origin(LocalContentOrigin(self.checkout))
            yield git
        finally:
            await asyncio.to_thread(remove_tree, directory)

    @asynccontextmanager
    async def open_workspace(
        self, git: GitRepository, settings: RepositorySettings, sandbox: Sandbox
    ) -> AsyncIterator[Workspace]:
        """Yield a workspace that shares its dependency cache with the bots' runs."""
        workspace = await WorkspaceFactory(self.directory / "cache", sandbox).create(
            git.directory.parent, git, str(self.repository_id), settings
        )
        workspace.toolchains.report_progress = print_download_progress
        try:
            yield workspace
        finally:
            await workspace.close()

    def read_settings_file(self) -> SettingsFile | None:
        """Read the settings file from disk, including the user's uncommitted edits."""
        root = self.checkout.root
        paths = [path for path in SETTINGS_PATHS if (root / path).is_file()]
        if not paths:
            return None
        if len(paths) > 1:
            raise JanitorError(
                f"This checkout has both {' and '.join(paths)}.", "Keep one of them."
            )
        return SettingsFile(paths[0], read_file_prefix(root / paths[0], MAX_FILE_BYTES))


def generate_work_id() -> str:
    return uuid.uuid4().hex


def create_state_directory(environment: Environment) -> None:
    state_directory = environment.state_dir
    try:
        state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        (state_directory / LOCAL_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=state_directory).close()
    except OSError as error:
        remedy = "Set JANITOR_STATE_DIR to another."
        raise JanitorError(
            f"The state directory {state_directory} cannot be written ({error.strerror}).", remedy
        ) from None


def load_operator_settings(registry: BotRegistry, config: Path | None) -> SettingsResolver:
    return SettingsResolver(registry, load_service_settings(config, registry) if config else None)


async def build_local_sandbox_settings(
    settings: SandboxSettings, variables: Mapping[str, str]
) -> SandboxSettings:
    """Return `settings` plus the toolchains and package indexes of the user with `variables`."""
    toolchains = (*settings.toolchains, *await find_toolchains(variables))
    return add_user_indexes(settings.replace(toolchains=toolchains), variables)


async def create_local_sandbox(
    service: ServiceSettings, environment: Environment
) -> ObservedSandbox:
    """Return a sandbox with the toolchains on the user's PATH, after checking that it starts."""
    hidden_paths = [environment.state_dir, *environment.list_secret_files()]
    sandbox = ObservedSandbox(
        await build_local_sandbox_settings(service.sandbox, os.environ), hidden_paths
    )
    await sandbox.probe()
    return sandbox


class CommandObserver(Protocol):
    def on_command_start(self, command: str) -> None: ...

    def on_command_end(self, completed: CompletedCommand) -> None: ...


class ObservedSandbox(Sandbox):
    """Notifies `observer`, if set, of each setup, test and format command."""

    observer: CommandObserver | None = None

    async def run(self, command: str, spec: SandboxSpec, **options: Any) -> CompletedCommand:
        if self.observer:
            self.observer.on_command_start(command)
        completed = await super().run(command, spec, **options)
        if self.observer:
            self.observer.on_command_end(completed)
        return completed
