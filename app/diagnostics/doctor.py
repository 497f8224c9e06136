"""Runs all diagnostic checks. A check whose prerequisite failed is reported as unknown."""

import asyncio
import os
from collections.abc import Awaitable
from contextlib import closing
from pathlib import Path

from app.core.bot import BotRegistry
from app.core.errors import JanitorError
from app.diagnostics.app_checks import check_github_app
from app.diagnostics.check_result import DiagnosticResult
from app.diagnostics.live.options import LiveOptions
from app.diagnostics.live.repository_check import check_repository
from app.diagnostics.profile_checks import ProfileChecker
from app.diagnostics.report import DiagnosticReport
from app.domain.test_results import TestRun
from app.git.command import require_git
from app.local.checkout import NoCheckoutError
from app.local.environment import (
    CliOverrides,
    LocalEnvironment,
    create_local_sandbox,
    create_state_directory,
    load_operator_settings,
)
from app.sandbox.sandbox import Sandbox
from app.settings.credentials import load_environment
from app.settings.environment import Environment
from app.settings.layers import SettingsResolver
from app.settings.operator_store import preview_service_settings
from app.settings.sections.repository import RepositorySettings
from app.settings.sections.service import ServiceSettings
from app.store.database import Database
from app.store.queue_storage import QueueStorage
from app.text.markdown import format_code
from app.workspace.setup_failures import explain_setup_failure, summarize_command_output

TEST_COMMAND_CHECK = "test command"
TEST_COMMAND_PREREQUISITES = {"git": "git", "sandbox": "the sandbox", "settings": "the settings"}
TEST_COMMAND_REMEDY = "Set `test`, and `setup` if need be, in .github/janitor.yml."


async def run_diagnostics(
    registry: BotRegistry,
    overrides: CliOverrides,
    repo: Path | None,
    report: DiagnosticReport,
    live: LiveOptions | None = None,
) -> None:
    """Add each result to `report` when it is ready. `repo` defaults to the current checkout.

    A `live` check runs the checkout's tests, which can take long, only if `repo` is given.
    """
    report.add_result(await _check_git())
    try:
        environment = load_environment()
        report.add_secret_source(environment.list_secrets)
        resolver = await _load_settings(registry, overrides, environment)
    except JanitorError as error:
        report.add_result(DiagnosticResult.from_error("settings", error))
        for name in ("sandbox", "agent", "model key", "app key", "database", TEST_COMMAND_CHECK):
            report.add_result(DiagnosticResult.create_blocked(name, "the settings"))
        return

    local = None
    settings = resolver.resolve("")
    try:
        if report.get_status("git") == "passed":
            local = await _find_checkout(repo)
        if local:
            settings = resolver.resolve(local.full_name, local.read_settings_file())
        detail = f"Valid. The state directory is {environment.state_dir}."
        report.add_result(DiagnosticResult.create_passed("settings", detail))
    except JanitorError as error:
        report.add_result(DiagnosticResult.from_error("settings", error))

    # The service uses neither the user's toolchains nor their Codex login, so an App excludes both.
    is_local = not environment.app_id
    create_sandbox = create_local_sandbox if is_local else _create_service_sandbox
    sandbox = await _check_sandbox(create_sandbox(resolver.service, environment), report)
    profiles = {
        name: overrides.resolve_profile(resolver.service, name)
        for name in _list_used_profiles(registry, resolver, settings)
    }
    await _run_common_checks(ProfileChecker(profiles, environment, sandbox, report, is_local), live)

    if live and not repo:
        return
    for prerequisite, description in TEST_COMMAND_PREREQUISITES.items():
        if report.get_status(prerequisite) != "passed":
            report.add_result(DiagnosticResult.create_blocked(TEST_COMMAND_CHECK, description))
            return
    assert sandbox
    report.add_result(await _check_test_command(local, settings, sandbox))


async def run_service_diagnostics(
    registry: BotRegistry,
    environment: Environment,
    resolver: SettingsResolver,
    report: DiagnosticReport,
    live: LiveOptions | None = None,
) -> None:
    """Run the checks from a running service, which has valid settings and no checkout."""
    report.add_secret_source(environment.list_secrets)
    report.add_result(await _check_git())
    sandbox = await _check_sandbox(_create_service_sandbox(resolver.service, environment), report)
    profiles = {
        name: resolver.service.get_profile(name)
        for name in _list_used_profiles(registry, resolver, resolver.resolve(""))
    }
    checker = ProfileChecker(profiles, environment, sandbox, report, is_local=False)
    await _run_common_checks(checker, live)


async def _load_settings(
    registry: BotRegistry, overrides: CliOverrides, environment: Environment
) -> SettingsResolver:
    resolver = load_operator_settings(registry, overrides.config)
    create_state_directory(environment)
    if environment.app_id:
        with closing(
            Database.from_url_or_default(environment.database_url, environment.state_dir)
        ) as database:
            seed = resolver.service if overrides.config else None
            service_settings = await preview_service_settings(registry, database, seed)
            resolver.replace_service_settings(service_settings)
    return resolver


async def _check_sandbox(
    sandbox_creation: Awaitable[Sandbox], report: DiagnosticReport
) -> Sandbox | None:
    try:
        sandbox = await sandbox_creation
    except JanitorError as error:
        report.add_result(DiagnosticResult.from_error("sandbox", error))
        return None
    report.add_result(DiagnosticResult.create_passed("sandbox", "It starts."))
    return sandbox


async def _run_common_checks(checker: ProfileChecker, live: LiveOptions | None) -> None:
    environment = checker.environment
    report = checker.report
    await checker.check_configurations()
    for result in await check_github_app(environment):
        report.add_result(result)
    report.add_result(await asyncio.to_thread(_check_database, environment))
    if live:
        await checker.check_turns(live.turn_timeout_seconds)
        if live.repository:
            await check_repository(environment, live.repository, report)


async def _check_git() -> DiagnosticResult:
    try:
        return DiagnosticResult.create_passed("git", f"Version {await require_git()}.")
    except JanitorError as error:
        return DiagnosticResult.from_error("git", error)


async def _find_checkout(repo: Path | None) -> LocalEnvironment | None:
    try:
        return await LocalEnvironment.from_path(repo or Path())
    except NoCheckoutError:
        if repo:
            raise
        return None


async def _create_service_sandbox(service: ServiceSettings, environment: Environment) -> Sandbox:
    sandbox = Sandbox(
        service.sandbox, hidden=[environment.state_dir, *environment.list_secret_files()]
    )
    await sandbox.probe()
    return sandbox


def _list_used_profiles(
    registry: BotRegistry, resolver: SettingsResolver, settings: RepositorySettings
) -> list[str]:
    bot_profiles = (settings.get_section(bot.key).agent for bot in registry.bots)
    return list(
        dict.fromkeys([settings.agent, *filter(None, bot_profiles), *resolver.service.agents])
    )


def _check_database(environment: Environment) -> DiagnosticResult:
    """Check the database without writing, because a service may be using it."""
    try:
        with closing(
            Database.from_url_or_default(environment.database_url, environment.state_dir)
        ) as database:
            file = database.file
            if file and not os.access(file if file.exists() else file.parent, os.W_OK):
                return DiagnosticResult.create_failed(
                    "database", f"{file} cannot be written.", "Correct its path or its permissions."
                )
            if not database.exists:
                return DiagnosticResult.create_passed(
                    "database", f"The service will create {file}."
                )
            database.schema.verify()
            detail = f"{file or database.name} is intact."
            if damage := QueueStorage(database).find_corruption(check_all_pages=True):
                detail += (
                    f" Its queue is not usable ({damage}); "
                    "the service rebuilds it from this database."
                )
            return DiagnosticResult.create_passed("database", detail)
    except JanitorError as error:
        return DiagnosticResult.from_error("database", error)


async def _check_test_command(
    local: LocalEnvironment | None, settings: RepositorySettings, sandbox: Sandbox
) -> DiagnosticResult:
    if local is None:
        return DiagnosticResult.create_unknown(
            TEST_COMMAND_CHECK,
            "This is not a git checkout.",
            "Run `janitor doctor` in one, or name one with `--repo`.",
        )
    if settings.verify == "ci":
        return DiagnosticResult.create_unknown(
            TEST_COMMAND_CHECK, "With `verify: ci`, no test runs here."
        )
    if not (head := await local.checkout.find_commit("HEAD")):
        return DiagnosticResult.create_unknown(
            TEST_COMMAND_CHECK, "This checkout has no commits yet."
        )
    try:
        async with (
            local.open_scratch_repository(head) as git,
            local.open_workspace(git, settings, sandbox) as workspace,
        ):
            await workspace.prepare(head, target_commit=head)
            workspace.toolchains.raise_if_unavailable()
            run = await workspace.run_tests(head, rerun=True)
            return _evaluate_test_run(run, workspace.toolchains.describe_tools())
    except JanitorError as error:
        return DiagnosticResult.from_error(TEST_COMMAND_CHECK, error)


def _evaluate_test_run(run: TestRun | None, tools_description: str) -> DiagnosticResult:
    if run is None:
        return DiagnosticResult.create_unknown(
            TEST_COMMAND_CHECK,
            "None is set or could be derived, so changes would be `not tested`.",
            TEST_COMMAND_REMEDY,
        )
    detail = f"{format_code(run.command)} on HEAD: {run.summary}. {tools_description}".strip()
    if run.passed:
        return DiagnosticResult.create_passed(TEST_COMMAND_CHECK, detail)
    if run.failing and run.get_test_names("passed") and not run.limit:
        return DiagnosticResult.create_passed(
            TEST_COMMAND_CHECK,
            f"{detail} It works; tests that already fail do not count against a change.",
        )
    if run.setup_failed:
        cause, remedy = explain_setup_failure(run)
        return DiagnosticResult.create_failed(
            TEST_COMMAND_CHECK, f"{detail} {cause}".strip(), remedy
        )
    return DiagnosticResult.create_failed(
        TEST_COMMAND_CHECK,
        f"{detail} {summarize_command_output(run.output)}".strip(),
        TEST_COMMAND_REMEDY,
    )
