"""The specification for starting one agent program in a sandbox."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from app.core.errors import JanitorError
from app.sandbox.mounts import TREE_MOUNT
from app.sandbox.sandbox import SandboxSpec

# Paths and addresses inside the sandbox.
AGENT_HOME_DIRECTORY = "/agent/home"
PROGRAM_DIRECTORY = "/agent/program"
GATEWAY_PORT = 18642  # Unlikely to collide with a server that a project's tests start.
GATEWAY_URL = f"http://127.0.0.1:{GATEWAY_PORT}"
PLACEHOLDER_API_KEY = "the-gateway-adds-the-key"  # Most agents require a key to start.


@dataclass(frozen=True)
class LaunchSpec:
    argv: tuple[str, ...]
    read_only_mounts: Mapping[Path, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    home_files: Mapping[str, str] = field(default_factory=dict)  # Written before the first start.
    # Entries in the worktree's root that the agent would load regardless of its settings.
    masked_names: tuple[str, ...] = ()
    # Whether the agent's requests may name a model that does not contain the profile's `model`.
    renames_model: bool = False

    # For ACP agents.
    session_options: Mapping[str, Any] = field(default_factory=dict)
    mode: str | None = None
    exit_timeout_seconds: float = 3  # Time to save the session after stdin closes.

    def write_home_files(self, home: Path) -> None:
        for name, text in self.home_files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text, encoding="utf-8")

    def extend_sandbox_spec(self, spec: SandboxSpec, home: Path, socket_path: Path) -> SandboxSpec:
        """Add the agent's mounts, variables and gateway port to `spec`.

        It is called before each start, while no process is running in the worktree.
        """
        existing_names = [name for name in self.masked_names if os.path.lexists(spec.tree / name)]
        masks = {
            _create_empty_mask(spec.tree / name, home.parent): f"{TREE_MOUNT}/{name}"
            for name in existing_names
        }
        return replace(
            spec,
            readable={**spec.readable, **self.read_only_mounts, **masks},
            writable={**spec.writable, home: AGENT_HOME_DIRECTORY},
            environment={**spec.environment, **self.environment},
            ports={**spec.ports, GATEWAY_PORT: socket_path},
        )


def _create_empty_mask(original: Path, directory: Path) -> Path:
    if original.is_symlink():
        raise JanitorError(
            f"`{original.name}` is a link, so it cannot be masked, "
            "and this agent would run its target.",
            "Choose another agent for this repository.",
        )
    mask = Path(tempfile.mkdtemp(dir=directory), original.name)
    if original.is_dir():
        mask.mkdir()
    else:
        mask.touch()
    return mask
