"""Prepares a workspace for the commands that test a change without an agent."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from app.core.app_definition import AppDefinition
from app.core.errors import JanitorError
from app.domain.test_results import SuiteReport
from app.local.environment import (
    CliOverrides,
    LocalEnvironment,
    create_local_sandbox,
    load_operator_settings,
)
from app.settings.layers import SettingsFile
from app.settings.sections.repository import SETTINGS_PATHS
from app.verification.step_comparison import COMMAND_NOT_FOUND
from app.workspace.setup_failures import explain_setup_failure, summarize_command_output
from app.workspace.workspace import Workspace


@dataclass(frozen=True)
class LocalChange:
    workspace: Workspace
    root: Path  # Of the user's checkout.
    base: str
    head: str

    def list_notes(self) -> tuple[str, ...]:
        """Return one sentence for each derived command, and for each part missing from the code."""
        workspace = self.workspace
        return (*workspace.commands.derivation_notes, *workspace.git.checkouts.omissions)


@asynccontextmanager
async def open_change_workspace(
    app_definition: AppDefinition,
    repo: Path,
    config: Path | None,
    overrides: CliOverrides,
    *,
    base: str,
    head: str,
) -> AsyncIterator[LocalChange]:
    """Yield a workspace with the settings and commands of the revision `base`."""
    local = await LocalEnvironment.from_path(repo)
    base = await local.checkout.resolve_revision(base)
    head = await local.checkout.resolve_revision(head)
    resolver = load_operator_settings(app_definition.registry, config)
    async with local.open_scratch_repository(base, head) as git:
        sandbox = await create_local_sandbox(resolver.service, local.environment)
        files = [
            SettingsFile(path, text)
            for path in SETTINGS_PATHS
            if (text := await git.read_file(base, path))
        ]
        settings = resolver.resolve(local.full_name, files[0] if files else None)
        settings = overrides.with_command_overrides(settings.replace(verify="local"))
        async with local.open_workspace(git, settings, sandbox) as workspace:
            await workspace.prepare(head, target_commit=base)
            if not workspace.commands.test:
                raise JanitorError(
                    "No test command could be derived for this project.", "Give one with `--test`."
                )
            yield LocalChange(workspace, local.checkout.root, base, head)


def require_runnable_test_command(suite: SuiteReport) -> None:
    """Raise JanitorError if `suite` is untested because setup or the test command cannot run."""
    run = suite.after
    if run is None or suite.verdict != "untested":
        return
    if run.setup_failed:
        cause, remedy = explain_setup_failure(run)
        raise JanitorError(
            f"`{run.command}` could not run ({run.summary}). {cause}".strip(),
            f"{remedy} `--setup ''` uses only what is installed.",
        )
    if run.exit_code == COMMAND_NOT_FOUND:
        detail = summarize_command_output(run.output)
        raise JanitorError(
            f"`{run.command}` could not run ({run.summary}). {detail}".strip(),
            "Correct `--setup` or `--test`; `--setup ''` uses only what is installed.",
        )
