"""Locates the Codex binary, writes its restricted configuration, and speeds up its startup."""

import asyncio
import json
import os
import shutil
import sqlite3
import tempfile
import tomllib
import zlib
from contextlib import closing, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from app.agents.programs.launch import (
    AGENT_HOME_DIRECTORY,
    GATEWAY_URL,
    PROGRAM_DIRECTORY,
    LaunchSpec,
)
from app.agents.prompt_files import DEVELOPER_INSTRUCTIONS
from app.core.errors import JanitorError
from app.settings.sections.agents import AgentProfile

# Running this script takes a quarter of Codex's startup time. If it is masked, Codex reads the
# same data from /etc/os-release.
_LSB_RELEASE_PATH = Path("/usr/bin/lsb_release")
_RESTRICTED_CONFIG = f"""
model_provider = "gateway"
check_for_update_on_startup = false
web_search = "disabled"
project_doc_max_bytes = 0
allow_login_shell = false  # /etc/profile would reset PATH
include_permissions_instructions = false  # They say that the network is available.
model_reasoning_summary = "auto"  # For the transcript.
tools.experimental_request_user_input.enabled = false
analytics.enabled = false
feedback.enabled = false
agents.enabled = false
skills.include_instructions = false
skills.bundled.enabled = false

# By default Codex trusts a writable project: it would load .codex/ and run the commands there.
projects."/repo".trust_level = "untrusted"

# The sandbox's environment has no secrets, and the project's tools need their variables.
[shell_environment_policy]
inherit = "all"
ignore_default_excludes = true

[features]
apps = false
goals = false
hooks = false
image_generation = false
multi_agent = false
plugins = false
shell_snapshot = false
skill_mcp_dependency_install = false
skill_search = false
sleep_tool = false
unbounded_connection_retries = false

[model_providers.gateway]
name = "gateway"
base_url = "{GATEWAY_URL}/v1"
wire_api = "responses"
request_max_retries = 0  # Codex's retries come too quickly to outlast an overload
stream_max_retries = 1
stream_idle_timeout_ms = 86_400_000  # The session enforces the inactivity timeout.
"""


def find_binary(configured_path: Path | None = None) -> Path:
    if configured_path is None:
        return Path(str(files("codex_cli_bin") / "bin" / "codex"))
    executable = shutil.which(configured_path.expanduser())
    if not executable:
        raise JanitorError(
            f"There is no Codex program at {configured_path}.",
            "Correct --codex-bin, CODEX_BIN or the profile's `codex_bin`.",
        )
    path = Path(executable).resolve()
    if path.name == "codex.js":  # npm's launcher. The binary is in a sibling or nested package.
        return next(path.parents[2].glob("codex*/**/vendor/*/*/codex"), path)
    return path


def render_config(profile: AgentProfile) -> str:
    overrides = {
        "model": profile.model,
        "model_reasoning_effort": profile.effort,
        "model_context_window": profile.context_window,
        "developer_instructions": DEVELOPER_INSTRUCTIONS,
    }
    return (
        "".join(f"{key} = {json.dumps(value)}\n" for key, value in overrides.items() if value)
        + _RESTRICTED_CONFIG
    )


def create_launch_spec(profile: AgentProfile) -> LaunchSpec:
    path = find_binary(profile.codex_bin)
    package = path.parents[1] if path.parent.with_name("codex-package.json").exists() else None
    sandbox_path = f"{PROGRAM_DIRECTORY}/bin/{path.name}"
    mounts = {package: PROGRAM_DIRECTORY} if package else {path: sandbox_path}
    if _LSB_RELEASE_PATH.is_file(follow_symlinks=False):
        mounts[Path(os.devnull)] = str(_LSB_RELEASE_PATH)
    return LaunchSpec(
        argv=(sandbox_path, "app-server"),
        read_only_mounts=mounts,
        environment={"CODEX_HOME": AGENT_HOME_DIRECTORY},
        home_files={"config.toml": render_config(profile)},
    )


def read_settings(home: Path) -> dict[str, Any]:
    path = home / "config.toml"
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise JanitorError(
            f"Codex's settings in {path} cannot be read: {error}.", "Correct that file."
        ) from None


def read_auth_file(home: Path) -> dict[str, Any]:
    """Return the contents of Codex's `auth.json`, or nothing if it is missing or not valid."""
    try:
        return dict(json.loads((home / "auth.json").read_bytes()))
    except OSError, ValueError, TypeError:
        return {}


def read_api_key(home: Path) -> str | None:
    """Return the key that `codex login --with-api-key` saved."""
    key = read_auth_file(home).get("OPENAI_API_KEY")
    return key.strip() if isinstance(key, str) else None


def read_effective_settings(home: Path) -> dict[str, Any]:
    """Return Codex's settings with its selected profile applied."""
    settings = read_settings(home)
    selected_profile: dict[str, Any] = settings.get("profiles", {}).get(settings.get("profile"), {})
    return settings | selected_profile


def apply_user_settings(profile: AgentProfile, home: Path) -> AgentProfile:
    """Fill in a Codex profile's missing model and effort from the user's settings in `home`."""
    if not profile.is_codex:
        return profile
    settings = read_effective_settings(home)
    model = profile.model or settings.get("model")
    effort = profile.effort or settings.get("model_reasoning_effort")
    return profile.replace(model=model, effort=effort)


class DatabaseTemplateCache:
    """Copies of the empty databases that Codex creates on its first start.

    Creating them takes half of its startup time.
    """

    def __init__(self, root: Path, program: Path) -> None:
        file_stat = program.stat()
        self._template_directory = (
            root / f"{zlib.crc32(bytes(program)):x}-{file_stat.st_size}-{file_stat.st_mtime_ns}"
        )

    def copy_into(self, home: Path) -> None:
        for database in self._template_directory.glob("*.sqlite"):
            shutil.copyfile(database, home / database.name)

    async def save_from(self, home: Path) -> None:
        """Save the databases in `home` as templates. No turn may have run in `home`."""
        if not self._template_directory.exists():
            await asyncio.to_thread(self._save_templates, home)

    def _save_templates(self, home: Path) -> None:
        self._template_directory.parent.mkdir(parents=True, exist_ok=True)
        # Another session may save them first. Without templates, Codex only starts more slowly.
        with (
            suppress(OSError, sqlite3.Error),
            tempfile.TemporaryDirectory(dir=self._template_directory.parent) as staging_directory,
        ):
            for database in home.glob("*.sqlite"):
                with (
                    closing(sqlite3.connect(database)) as source,
                    closing(sqlite3.connect(Path(staging_directory, database.name))) as copy,
                ):
                    source.backup(copy)
            Path(staging_directory).rename(self._template_directory)
