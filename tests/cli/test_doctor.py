import json
import re
import sqlite3
from contextlib import closing

from app.demo.github import SimulatedGitHub
from app.diagnostics.app_checks import check_github_app
from app.github.manifest import load_manifest
from app.settings.environment import Environment
from tests.support.repositories.git import Executable, read_files, write_files
from tests.support.scripts.doctor import build_app_variables
from tests.support.scripts.refactor import BROKEN_PRICE, FILES, SETTINGS

pytest_plugins = ["tests.support.terminal"]

PROJECT = FILES | {".github/janitor.yml": SETTINGS}


async def run_doctor(shell, *arguments, **variables):
    """Return each check's status, and its detail and remedy, by check name."""
    result = await shell.run("doctor", "--json", *arguments, **variables)
    report = json.loads(result.out)
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    assert (result.code, report["ok"]) == (
        (1, False) if "failed" in statuses.values() else (0, True)
    )
    assert all(check["cure"] for check in report["checks"] if check["status"] == "failed")
    assert not shell.model.turns
    return statuses, {
        check["name"]: f"{check['detail']} {check['cure']}" for check in report["checks"]
    }


def filter_by_status(statuses, status):
    return {name for name in statuses if statuses[name] == status}


async def test_doctor_without_app_passes_local_checks(shell):
    repo = shell.create_checkout(PROJECT)
    before = read_files(repo.path)

    result = await shell.run("doctor")

    assert result.code == 0, result
    assert re.findall(r"(?m)^(passed|failed|unknown) +(\w+(?: \w+)?)  ", result.out) == [
        *(("passed", name) for name in ("git", "settings", "sandbox", "agent", "model key")),
        ("unknown", "app key"),
        *(("passed", name) for name in ("database", "test command")),
    ]
    assert read_files(repo.path) == before
    assert not (shell.state / "janitor.db").exists()


async def test_doctor_reports_independent_failures_together(shell):
    shell.create_checkout(PROJECT | {"price.sh": BROKEN_PRICE})
    write_files(shell.state, {"janitor.db": "not a database, " * 100})
    config = shell.write_config(agents={"deep": {"program": "claude", "key_variable": "DEEP_KEY"}})

    statuses, messages = await run_doctor(
        shell, *config, JANITOR_MODEL_KEY="wrong-key", CODEX_BIN="/bin/false"
    )

    assert filter_by_status(statuses, "passed") == {"git", "settings", "sandbox"}
    assert filter_by_status(statuses, "unknown") == {"app key"}
    assert "JANITOR_MODEL_KEY" in messages["model key"]
    assert "wrong-key" not in messages["model key"]
    assert "janitor agents install claude" in messages["agent (deep)"]
    assert "DEEP_KEY" in messages["model key (deep)"]
    assert "should cost 12" in messages["test command"]


async def test_doctor_check_with_failed_dependency_is_unknown(shell):
    write_files(shell.home, {"bin/git": Executable("#!/bin/sh\necho git version 2.25.1\n")})
    shell.state.mkdir()
    with closing(sqlite3.connect(shell.state / "janitor.db")) as database:
        database.executescript("CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
    shell.forbid_user_namespaces()

    statuses, messages = await run_doctor(
        shell, PATH=shell.home / "bin", JANITOR_MODEL_KEY=None, JANITOR_MODEL_URL=None
    )

    assert filter_by_status(statuses, "failed") == {"git", "sandbox", "model key", "database"}
    assert filter_by_status(statuses, "unknown") == {"agent", "app key", "test command"}
    assert "2.38" in messages["git"]
    assert "newer Janitor" in messages["database"]


async def test_doctor_invalid_variable_fails_settings_check(shell):
    statuses, messages = await run_doctor(shell, JANITOR_APP_ID="my app")
    assert (filter_by_status(statuses, "failed"), filter_by_status(statuses, "passed")) == (
        {"settings"},
        {"git"},
    )
    assert "JANITOR_APP_ID" in messages["settings"]


async def test_doctor_compares_app_with_manifest(shell):
    permissions = load_manifest()["default_permissions"] | {"checks": "read", "statuses": "write"}
    async with SimulatedGitHub(
        permissions=permissions, events=set(load_manifest()["default_events"]) - {"push"}
    ) as github:
        await github.create_repository("acme/widgets", FILES)
        del github.get_installation("acme").permissions["actions"]

        statuses, messages = await run_doctor(shell, **build_app_variables(github))

        assert not github.writes
    assert filter_by_status(statuses, "failed") == {"permissions", "events", "installations"}
    assert filter_by_status(statuses, "unknown") == {"test command", "webhook secret"}
    assert "lacks checks: write." in messages["permissions"]
    assert "lacks push." in messages["events"]
    assert "acme has not accepted actions: write." in messages["installations"]


async def test_app_checks_reflect_github_state(scenario):
    async def find_unpassed_checks(**variables):
        checks = await check_github_app(Environment.load(scenario.service.variables | variables))
        return {check.name: check.status for check in checks if check.status != "passed"}

    await scenario.create_repository(FILES)
    owner = {"JANITOR_ALLOWED_OWNERS": scenario.owner}
    assert (
        await find_unpassed_checks(**owner)
        == await find_unpassed_checks(**owner, JANITOR_WEBHOOK_SECRET="")
        == {}
    )
    assert await find_unpassed_checks(JANITOR_ALLOWED_OWNERS="elsewhere") == {
        "installations": "failed"
    }
    assert (await find_unpassed_checks(JANITOR_APP_ID="999999"))["app key"] == "failed"
    assert (await find_unpassed_checks(JANITOR_PRIVATE_KEY=""))["app key"] == "failed"

    secret = scenario.github.webhooks.secret
    scenario.github.webhooks.secret = "another"
    try:
        await scenario.github.suspend(scenario.owner)
    finally:
        scenario.github.webhooks.secret = secret
    assert await find_unpassed_checks(**owner) == {
        "installations": "failed",
        "webhook secret": "failed",
    }
