"""An installation of dependencies, and the interface of a working tree that has one."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import Field

from app.core.errors import JanitorError
from app.core.model import Model
from app.core.paths import encode_path
from app.domain.test_results import TestRun
from app.git.worktree import Worktree
from app.sandbox.mounts import DEPENDENCIES_MOUNT, SYSTEM_PATH
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.workspace.steps.protocol import DEFAULT_NO_COLOR

# These make every package manager store what a test run needs under /env.
PACKAGE_MANAGER_ENVIRONMENT = {
    "CI": "true",
    "NO_COLOR": DEFAULT_NO_COLOR,
    "VIRTUAL_ENV": DEPENDENCIES_MOUNT,
    "UV_PROJECT_ENVIRONMENT": DEPENDENCIES_MOUNT,
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_prefix": DEPENDENCIES_MOUNT,
    "npm_config_update_notifier": "false",
    "CARGO_HOME": f"{DEPENDENCIES_MOUNT}/cargo",
    "CARGO_INSTALL_ROOT": DEPENDENCIES_MOUNT,
    "GOPATH": f"{DEPENDENCIES_MOUNT}/go",
    "GOBIN": f"{DEPENDENCIES_MOUNT}/bin",
    "XDG_CACHE_HOME": f"{DEPENDENCIES_MOUNT}/cache",
    "UV_PYTHON_INSTALL_DIR": f"{DEPENDENCIES_MOUNT}/cache/python",
    "YARN_GLOBAL_FOLDER": f"{DEPENDENCIES_MOUNT}/cache/yarn",
    "MAVEN_OPTS": f"-Dmaven.repo.local={DEPENDENCIES_MOUNT}/maven/repository",
    "MAVEN_USER_HOME": f"{DEPENDENCIES_MOUNT}/maven",
    "GRADLE_USER_HOME": f"{DEPENDENCIES_MOUNT}/gradle",
    "GEM_HOME": DEPENDENCIES_MOUNT,
}
# Without these, the tools would wait for a network that the sandbox lacks.
OFFLINE_ENVIRONMENT = {
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "UV_NO_SYNC": "1",
    "npm_config_offline": "true",
}


class InstallationManifest(Model):
    commit: str  # The commit that setup ran on.
    output_paths: tuple[str, ...] = Field(alias="products")  # What setup added to the tree.
    # The paths under env/ and tree/ that may be derived from the source of `commit`.
    source_derived_paths: tuple[str, ...] = Field(alias="own")
    hosts: tuple[str, ...]  # The hosts that setup connected to.
    failed_steps: tuple[TestRun, ...] = ()  # The setup runs of secondary projects that failed.


@dataclass(frozen=True)
class DependencyInstallation:
    """The immutable result of one setup run. Sandboxes get an overlay on it, or a copy."""

    directory: Path  # Contains env/ and tree/.
    manifest: InstallationManifest


@dataclass(frozen=True)
class SharedSandboxSettings:
    """What the sandboxes on all of a job's trees have in common."""

    readable: Mapping[Path, str]
    environment: Mapping[str, str]  # The repository's `env`.

    def extend_spec(self, spec: SandboxSpec) -> SandboxSpec:
        environment = {**PACKAGE_MANAGER_ENVIRONMENT, **OFFLINE_ENVIRONMENT, **self.environment}
        return replace(spec, readable=self.readable, environment=environment)


class InstalledTree(ABC):
    """A commit with its dependencies, which a sandbox can write and the service can read."""

    def __init__(self, worktree: Worktree, sandbox: Sandbox, sandbox_spec: SandboxSpec) -> None:
        self.worktree = worktree
        self.sandbox_spec = sandbox_spec
        self.installation: DependencyInstallation | None = None
        self._sandbox = sandbox

    @property
    def setup_output_paths(self) -> tuple[str, ...]:
        return self.installation.manifest.output_paths if self.installation else ()

    @abstractmethod
    async def check_out(self, commit: str) -> None:
        """Reset the tracked files to `commit`. Call `install` before using the dependencies."""

    @abstractmethod
    async def install(self, installation: DependencyInstallation | None) -> None:
        """Replace the dependencies with `installation`, and keep all other edits.

        Edits at the output paths of the old or the new installation may be lost.
        """

    @abstractmethod
    async def reset_to(self, commit: str, installation: DependencyInstallation | None) -> None:
        """Make the directories contain exactly `commit` and `installation`."""

    @abstractmethod
    async def remove(self) -> None: ...

    def stat_installed_file(self, path: str) -> os.stat_result | None:
        """Return the status of the file that setup made at `path` in the tree, if it made one."""
        if self.installation is None:
            return None
        try:
            return (self.installation.directory / "tree" / os.fsdecode(encode_path(path))).lstat()
        except OSError:
            return None

    async def _run_copy_command(self, command: str, readable: Mapping[Path, str]) -> None:
        # It runs in a sandbox, so that no symlink from an agent can redirect the copy to the host.
        spec = replace(
            self.sandbox_spec,
            readable=readable,
            environment={"PATH": ":".join(SYSTEM_PATH)},
        )
        completed = await self._sandbox.run(
            command, spec, timeout=self._sandbox.settings.setup_timeout
        )
        if completed.exit_code != 0:
            detail = completed.output.strip().rpartition("\n")[2].rstrip(".") or "it timed out"
            raise JanitorError(
                f"The dependencies could not be copied: {detail}.",
                "Check that the disk has free space.",
            )
