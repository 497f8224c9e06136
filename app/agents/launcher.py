"""Starts agent sessions, each with its own sandbox, model gateway and home directory."""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx

from app.agents.acp import AcpDriver
from app.agents.codex import CodexDriver
from app.agents.conversation import ProtocolDriver, SandboxedSession
from app.agents.gateway.relay import ModelGateway
from app.agents.gateway.upstream import Upstream
from app.agents.login import create_service_login, create_user_login
from app.agents.programs import acp_agents, codex
from app.agents.programs.effort import apply_default_effort
from app.agents.programs.installer import AgentInstaller
from app.agents.programs.launch import LaunchSpec
from app.agents.prompt_files import PROMPTS_MOUNT, PromptFiles
from app.agents.providers import resolve_upstream
from app.agents.session import AgentActivity, AgentSession, UsageMeter
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.settings.environment import Environment
from app.settings.sections.agents import AgentProfile
from app.system.http_client import create_http_client
from app.system.untrusted_directory import remove_tree

_MAX_SESSION_AGE_SECONDS = 2 * 24 * 3600


class AgentLauncher:
    def __init__(
        self,
        sandbox: Sandbox,
        state_dir: Path,
        environment: Environment,
        *,
        local: bool = False,
        variables: Mapping[str, str] = os.environ,
    ) -> None:
        """With `local`, the user's own Codex settings and login serve as defaults."""
        self._sandbox = sandbox
        self._agents_directory = state_dir / "agents"
        sessions_name = "local-sessions" if local else "sessions"
        self._sessions_directory = self._agents_directory / sessions_name
        self._environment = environment
        self._installer = AgentInstaller(state_dir)
        self._user_login = create_user_login(variables) if local else None
        self.login = create_service_login(state_dir, variables)
        self._logins = [login for login in (self.login, self._user_login) if login]
        # Each session has its own inactivity timeout, and must not wait for a pooled connection.
        self._http_client = create_http_client(
            timeout=httpx.Timeout(None, connect=30), limits=httpx.Limits(max_connections=None)
        )

    def validate_profile(self, profile: AgentProfile) -> None:
        """Raise JanitorError unless the program and a key or login exist. No request is sent."""
        self._resolve_profile(profile)

    def list_secrets(self) -> list[str]:
        """Return the logins' current tokens, for redaction. The environment lists the API keys."""
        return [secret for login in self._logins for secret in login.list_secrets()]

    @asynccontextmanager
    async def open_session(
        self,
        profile: AgentProfile,
        sandbox_spec: SandboxSpec,
        *,
        meter: UsageMeter,
        observe: Callable[[AgentActivity], None],
        default_effort: str | None = None,
    ) -> AsyncIterator[AgentSession]:
        """Start the agent on entry, so that its startup overlaps with the worktree's checkout."""
        launch_spec, upstream = self._resolve_profile(profile, default_effort)
        async with self._create_session_directory() as (home, socket_path):
            launch_spec.write_home_files(home)
            prompts_directory = home.with_name("prompts")
            prompts_directory.mkdir()
            mounts = {**launch_spec.read_only_mounts, prompts_directory: PROMPTS_MOUNT}
            launch_spec = replace(launch_spec, read_only_mounts=mounts)
            driver = (
                self._create_codex_driver(profile, upstream, home, observe)
                if profile.is_codex
                else AcpDriver(observe, launch_spec)
            )
            gateway = ModelGateway(socket_path, upstream, self._http_client, meter)
            session = SandboxedSession(
                lambda: self._sandbox.start(
                    launch_spec.argv,
                    launch_spec.extend_sandbox_spec(sandbox_spec, home, socket_path),
                ),
                driver,
                gateway,
                profile,
                PromptFiles(prompts_directory, profile.context_window),
                observe,
            )
            try:
                # The files to mask are known only after the checkout. An overlay is mounted on top
                # of an early process's working directory, and Codex uses only absolute paths.
                can_follow_mounts = profile.is_codex or not sandbox_spec.overlays
                if can_follow_mounts and not launch_spec.masked_names:
                    await session.start_early()
                yield session
            finally:
                await session.stop()

    def remove_session_directories(self) -> None:
        """Remove the directories that a crash left behind. No session may be running."""
        remove_tree(self._sessions_directory)

    async def aclose(self) -> None:
        for login in self._logins:
            await login.wait_for_refreshes()
        await self._http_client.aclose()

    def _resolve_profile(
        self, profile: AgentProfile, default_effort: str | None = None
    ) -> tuple[LaunchSpec, Upstream]:
        codex_home = self._user_login.home if self._user_login else None
        upstream = resolve_upstream(profile, self._environment, self._logins, codex_home)
        profile = profile.replace(model=upstream.model)
        if self._user_login:
            profile = codex.apply_user_settings(profile, self._user_login.home)
        profile = apply_default_effort(profile, default_effort)
        if profile.command:
            launch_spec = acp_agents.create_custom_launch_spec(profile)
        elif profile.is_codex:
            launch_spec = codex.create_launch_spec(profile)
        else:
            launch_spec = self._installer.create_launch_spec(profile)
        launch_spec = acp_agents.apply_profile_environment(launch_spec, profile)
        return launch_spec, replace(
            upstream, model=profile.model, is_model_renamed=launch_spec.renames_model
        )

    def _create_codex_driver(
        self,
        profile: AgentProfile,
        upstream: Upstream,
        home: Path,
        observe: Callable[[AgentActivity], None],
    ) -> ProtocolDriver:
        templates = codex.DatabaseTemplateCache(
            self._agents_directory / "blanks", codex.find_binary(profile.codex_bin)
        )
        templates.copy_into(home)
        # Other servers ignore a schema, or enforce it so early that it prevents tool calls.
        is_schema_enforced = (
            upstream.is_openai if profile.strict_schema is None else profile.strict_schema
        )
        return CodexDriver(
            observe,
            on_home_initialized=partial(templates.save_from, home),
            is_schema_enforced=is_schema_enforced,
        )

    @asynccontextmanager
    async def _create_session_directory(self) -> AsyncIterator[tuple[Path, Path]]:
        """Yield a temporary home directory for the agent, and a socket path for its gateway."""
        self._sessions_directory.mkdir(parents=True, exist_ok=True)
        directory = Path(tempfile.mkdtemp(dir=self._sessions_directory))
        (directory / "home").mkdir()
        # A socket path is limited to 108 bytes, so it refers to the directory by file descriptor.
        descriptor = os.open(directory, os.O_PATH)
        try:
            yield directory / "home", Path(f"/proc/self/fd/{descriptor}/gateway")
        finally:
            os.close(descriptor)
            await asyncio.to_thread(_remove_session_directory, directory)


def _remove_session_directory(directory: Path) -> None:
    """Remove `directory`, and any sibling older than `_MAX_SESSION_AGE_SECONDS`."""
    remove_tree(directory)
    for sibling in directory.parent.iterdir():
        with suppress(FileNotFoundError):
            if sibling.stat().st_mtime < time.time() - _MAX_SESSION_AGE_SECONDS:
                remove_tree(sibling)
