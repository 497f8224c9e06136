"""Installs the preconfigured ACP agents from npm, at their pinned versions."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from app.agents.programs.acp_agents import AGENT_PRESETS, NODE_DIRECTORY
from app.agents.programs.launch import PROGRAM_DIRECTORY, LaunchSpec
from app.core.errors import JanitorError
from app.settings.sections.agents import AgentProfile

_MIN_NODE_VERSION = 26
# npm needs these to reach its registry. Install scripts are untrusted, and inherit nothing else.
_NPM_VARIABLE_PREFIXES = (
    "PATH",
    "HOME",
    "NPM_CONFIG_",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
)


class AgentInstaller:
    def __init__(self, state_dir: Path) -> None:
        self._root = state_dir / "agents" / "programs"

    def get_install_directory(self, name: str) -> Path:
        if name not in AGENT_PRESETS:
            raise JanitorError(
                f"There is no agent `{name}` to install.",
                f"Choose one of {', '.join(AGENT_PRESETS)}; Codex is built in.",
            )
        return self._root / f"{name}-{AGENT_PRESETS[name].version}"

    def is_installed(self, name: str) -> bool:
        # `node` is a symlink to the Node binary that installed the agent.
        return (self.get_install_directory(name) / "node").exists()

    def create_launch_spec(self, profile: AgentProfile) -> LaunchSpec:
        name = profile.program
        if not self.is_installed(name):
            raise JanitorError(
                f"The agent `{name}` is not installed.", f"Run `janitor agents install {name}`."
            )
        node = (self.get_install_directory(name) / "node").resolve()
        mounts = {
            self.get_install_directory(name): PROGRAM_DIRECTORY,
            node: f"{NODE_DIRECTORY}/bin/node",
        }
        if (libraries := node.parent.with_name("lib")).is_dir():
            # Some Node builds load shared libraries from this directory.
            mounts[libraries] = f"{NODE_DIRECTORY}/lib"
        return replace(AGENT_PRESETS[name].create_launch_spec(profile), read_only_mounts=mounts)

    def install(self, name: str, variables: Mapping[str, str] = os.environ) -> None:
        """Install the agent `name` atomically. This call blocks."""
        if self.is_installed(name):
            return
        target = self.get_install_directory(name)
        preset = AGENT_PRESETS[name]
        environment = {
            key: value
            for key, value in variables.items()
            if key.upper().startswith(_NPM_VARIABLE_PREFIXES)
        }
        node = _find_node(environment)
        self._root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._root, prefix=".draft-") as staging_directory:
            options = [
                "--prefix",
                staging_directory,
                "--save-exact",
                "--no-audit",
                "--no-fund",
                "--loglevel=error",
            ]
            _run_command(
                ["npm", "install", *options, f"{preset.package}@{preset.version}"], environment
            )
            Path(staging_directory, "node").symlink_to(node)
            shutil.rmtree(target, ignore_errors=True)
            Path(staging_directory).rename(target)


def _find_node(environment: Mapping[str, str]) -> Path:
    remedy = f"Put Node {_MIN_NODE_VERSION} or newer, with npm, on PATH and run this again."
    for program in ("node", "npm"):
        if not shutil.which(program, path=environment.get("PATH", "")):
            raise JanitorError(f"This agent needs `{program}`, which is not on PATH.", remedy)
    # `process.execPath` is the real binary, even behind a version manager's shim.
    output = _run_command(
        ["node", "--print", "process.versions.node + ' ' + process.execPath"], environment
    )
    version, _, path = output.strip().partition(" ")
    if int(version.partition(".")[0]) < _MIN_NODE_VERSION:
        raise JanitorError(
            f"The Node on PATH is version {version}, which is too old for this agent.", remedy
        )
    return Path(path)


def _run_command(argv: list[str], environment: Mapping[str, str]) -> str:
    process = subprocess.run(
        argv, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if process.returncode:
        stderr_text = " ".join(process.stderr.split())[:400]
        raise JanitorError(
            f"`{argv[0]}` failed: {stderr_text}.", "Fix that error and run this command again."
        )
    return process.stdout
