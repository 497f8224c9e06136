"""Runs setup commands in a sandbox that reaches the network through the service's proxy."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from app.core.errors import JanitorError
from app.domain.test_results import TestRun
from app.sandbox.egress_proxy import EgressProxy
from app.sandbox.sandbox import CompletedCommand, Sandbox, SandboxSpec
from app.sandbox.setup_network import serve_proxy_and_extend_spec
from app.system.untrusted_directory import remove_tree
from app.text.markdown import format_code
from app.workspace import virtualenv
from app.workspace.detection.commands import ProjectCommands
from app.workspace.detection.ecosystems.python import PYTHON_TOOLS
from app.workspace.detection.files import ProjectFiles
from app.workspace.installation import OFFLINE_ENVIRONMENT
from app.workspace.path_patterns import compile_path_matcher
from app.workspace.setup_failures import REFUSAL_PREFIX, explain_setup_failure

# Downloaded archives are not needed once unpacked, so they are kept out of the installation.
TEMPORARY_CACHE_ENVIRONMENT = {
    "PIP_CACHE_DIR": "/tmp/pip",
    "UV_CACHE_DIR": "/tmp/uv",
    "UV_LINK_MODE": "copy",
    "UV_COMPILE_BYTECODE": "1",  # Otherwise every test run compiles the packages again.
    "npm_config_cache": "/tmp/npm",
    "npm_config_audit": "false",
}
# Through a proxy, pnpm loses some connections. By default it retries twice, over 70 seconds.
RETRY_ENVIRONMENT = {
    "npm_config_fetch_retries": "8",
    "npm_config_fetch_retry_factor": "2",
    "npm_config_fetch_retry_mintimeout": "250",
    "npm_config_fetch_retry_maxtimeout": "8000",
}
_is_python_manifest = compile_path_matcher("pyproject.toml setup.py requirements*.txt Pipfile")


class SetupFailedError(JanitorError):
    """Setup failed. `run` presents that as a test run, and `hosts` are the hosts that it used."""

    costs_attempt = False

    def __init__(self, completed: CompletedCommand, proxy: EgressProxy | None = None) -> None:
        refused_hosts = proxy.refused_hosts if proxy else {}
        refusals = [
            f"{REFUSAL_PREFIX} {host}: {reason}."
            for host, reason in list(refused_hosts.items())[:3]
        ]
        self.hosts = proxy.used_hosts if proxy else set()
        output = "\n".join([completed.output.rstrip(), *refusals])
        self.run = TestRun(**vars(completed), setup_failed=True).replace(output=output)
        if completed.limit:
            outcome = f"was stopped at the {completed.limit} limit"
        else:
            outcome = f"exited with {completed.exit_code}"
        cause, remedy = explain_setup_failure(self.run)
        super().__init__(
            f"The setup command {format_code(completed.command)} {outcome}. {cause}".strip(), remedy
        )


class SetupRunner:
    """Runs commands in the tree of `offline_spec`. `directory` is for their temporary files."""

    def __init__(self, sandbox: Sandbox, offline_spec: SandboxSpec, directory: Path) -> None:
        self._sandbox = sandbox
        self._offline_spec = offline_spec
        self._directory = directory

    async def run_command(self, command: str, proxy: EgressProxy) -> None:
        async with self._open_setup_sandbox(proxy) as spec:
            await self._run_step(command, spec, proxy)

    async def run_setup(
        self,
        project: ProjectFiles,
        commands: ProjectCommands,
        proxy: EgressProxy,
        *,
        is_fresh: bool,
    ) -> list[TestRun]:
        """Return the runs of the optional steps that failed."""
        assert commands.setup
        failed_steps = []
        async with self._open_setup_sandbox(proxy) as spec:
            preparation = []
            if is_fresh:
                preparation = await self._list_preparation_commands(project, commands.setup, spec)
            for command in (*preparation, *commands.setup_steps):
                try:
                    await self._run_step(command, spec, proxy)
                except SetupFailedError as error:
                    if command not in commands.optional_setup_steps:
                        raise
                    failed_steps.append(error.run)
        return failed_steps

    async def _run_step(self, command: str, spec: SandboxSpec, proxy: EgressProxy) -> None:
        timeout = self._sandbox.settings.setup_timeout
        completed = await self._sandbox.run(command, spec, timeout=timeout)
        if completed.exit_code != 0:
            raise SetupFailedError(completed, proxy)

    @asynccontextmanager
    async def _open_setup_sandbox(self, proxy: EgressProxy) -> AsyncIterator[SandboxSpec]:
        self._directory.mkdir(exist_ok=True)
        temporary_directory = Path(tempfile.mkdtemp(dir=self._directory))
        try:
            offline_spec = self._build_sandbox_spec(temporary_directory)
            async with serve_proxy_and_extend_spec(
                offline_spec, self._sandbox.settings, proxy
            ) as spec:
                yield spec
        finally:
            await asyncio.to_thread(remove_tree, temporary_directory)

    async def _list_preparation_commands(
        self, project: ProjectFiles, setup: str, spec: SandboxSpec
    ) -> list[str]:
        """A fresh installation of a Python project first needs a virtual environment."""
        root_files = (path for path in project.paths if "/" not in path)
        uses_python = PYTHON_TOOLS.search(setup) or any(map(_is_python_manifest, root_files))
        if not uses_python:
            return []
        requires_python = str(
            project.get_table("pyproject.toml", "project").get("requires-python", "")
        )
        return [await virtualenv.build_creation_script(self._sandbox, spec, requires_python)]

    def _build_sandbox_spec(self, temporary_directory: Path) -> SandboxSpec:
        offline_spec = self._offline_spec
        readable = {**offline_spec.readable, **virtualenv.get_pip_seed_mounts()}
        online_environment = {
            name: value
            for name, value in offline_spec.environment.items()
            if name not in OFFLINE_ENVIRONMENT
        }
        environment = TEMPORARY_CACHE_ENVIRONMENT | RETRY_ENVIRONMENT | online_environment
        return replace(
            offline_spec,
            readable=readable,
            writable={temporary_directory: "/tmp"},  # On disk, as one package can exceed `tmp_mb`.
            environment=environment,
        )
