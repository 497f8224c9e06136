"""Unfinished work survives an upgrade, a move to PostgreSQL, and a backup and restore."""

import asyncio
import math
import shutil
import subprocess
import sys

import pytest

from app.core.errors import JanitorError
from app.demo.model import Hang
from tests.support.docs import PAGES, ROOT
from tests.support.postgres import find_postgres_program
from tests.support.scripts.refactor import FILES, NO_CHANGE_PLAN, REVIEWED_SETTINGS, script_refactor

MIGRATED_COLUMN_SQL = "SELECT count(*), count(colour) FROM job"
UNCONFIRMED_WRITES_SQL = "SELECT 1 FROM outbox WHERE CAST(receipt AS TEXT) = 'null'"
MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9000", "{latest}"

def upgrade():
    with op.batch_alter_table("job", recreate="always") as job:
        job.add_column(sa.Column("colour", sa.String()))
"""


async def stop_with_unfinished_work(start_isolated_scenario, **options):
    """Stop a service with one job in its last turn, one queued, and one command unprocessed."""
    scenario = await start_isolated_scenario({"max_workers": 1}, **options)
    await scenario.create_repository(
        FILES, settings=REVIEWED_SETTINGS + "fixloop: {auto: true, cron: '0 0 1 1 *'}"
    )
    script_refactor(scenario.model)
    scenario.model.respond_once("# Review the change", review_turn := Hang())
    await scenario.post_command("/janitor refactor")
    await review_turn.reached.wait()
    scenario.model.respond_once("# Plan", NO_CHANGE_PLAN)
    queued_issue = await scenario.post_command("/janitor refactor")
    await scenario.github.wait_until(
        lambda: queued_issue.app_comments and not scenario.query(UNCONFIRMED_WRITES_SQL)
    )
    # Block every permission request, because a case may send one before the command does.
    permission_gate = asyncio.Event()
    scenario.github.faults.intercept("permission", permission_gate.wait, times=math.inf)
    await scenario.post_command("/janitor help")
    await scenario.github.webhooks.wait_until_delivered()
    await scenario.github.wait_until(
        lambda: not scenario.query("SELECT 1 FROM inbox WHERE NOT dispatched")
    )
    await scenario.service.stop()
    permission_gate.set()
    return scenario


async def assert_work_resumes(scenario):
    await scenario.service.start()
    await scenario.github.wait_until(lambda: scenario.repo.pulls)
    await scenario.assert_writes(*["eyes", "comment"] * 3, "push", "pull")
    assert len(scenario.model.list_turns("# Implement")) == 1
    assert ["✅" in issue.app_comments[0].body for issue in scenario.repo.issues[:2]] == [
        True,
        True,
    ]


def install_newer_version(scenario, directory):
    """Make the next start use a copy of Janitor with changed source and one more migration."""
    app_directory = shutil.copytree(
        ROOT / "app", directory / "newer/app", ignore=shutil.ignore_patterns("demo")
    )
    latest = max(
        path.name[:4] for path in (app_directory / "store/migrations/versions").glob("0*.py")
    )
    (app_directory / "store/migrations/versions/9000_colour.py").write_text(
        MIGRATION.format(latest=latest)
    )
    with (app_directory / "jobs/queue/dbos_backend.py").open("a") as source_file:
        source_file.write("# The source differs.\n")
    scenario.service.variables["PYTHONPATH"] = str(app_directory.parent)


async def test_import_sqlite_preserves_unfinished_work(start_isolated_scenario, postgres_url):
    def import_sqlite():
        command = [sys.executable, "-Pm", "app.main", "import-sqlite"]
        return subprocess.run(
            command, env=scenario.service.variables, capture_output=True, text=True
        )

    scenario = await stop_with_unfinished_work(start_isolated_scenario)
    scenario.service.variables["JANITOR_DATABASE_URL"] = postgres_url
    assert import_sqlite().stdout.startswith("Copied ")
    assert "is in use" in import_sqlite().stderr
    shutil.rmtree(scenario.service.state)

    await assert_work_resumes(scenario)

    assert scenario.query("SELECT schedule FROM workflow_schedules") == [("0 0 1 1 *",)]
    await scenario.post_command("/janitor status")
    await scenario.assert_writes("eyes", "comment")


async def test_sqlite_work_resumes_after_one_way_upgrade_of_backup(
    start_isolated_scenario, tmp_path
):
    scenario = await stop_with_unfinished_work(start_isolated_scenario)
    [backup_command] = [
        line
        for line in PAGES["data.md"].replace("\\\n", "").splitlines()
        if line.startswith("tar ")
    ]
    backup_argv = backup_command.replace("~/.local/state/janitor", "state").split()
    subprocess.run(backup_argv, cwd=tmp_path, check=True)  # noqa: ASYNC221
    shutil.rmtree(scenario.service.state)
    shutil.unpack_archive(tmp_path / "janitor.tar", scenario.service.state)
    install_newer_version(scenario, tmp_path)

    await assert_work_resumes(scenario)

    assert scenario.query(MIGRATED_COLUMN_SQL) == [(2, 0)]
    await scenario.service.stop()
    del scenario.service.variables["PYTHONPATH"]
    with pytest.raises(JanitorError, match="is from a newer Janitor"):
        await scenario.service.start()


async def test_postgres_restore_and_upgrade_resume_work(
    start_isolated_scenario, postgres, tmp_path
):
    def run_documented_command(name, url):
        [line] = [line for line in PAGES["data.md"].splitlines() if line.startswith(name)]
        subprocess.run(
            [
                find_postgres_program(name),
                *line.replace('"$JANITOR_DATABASE_URL"', url).split()[1:],
            ],
            cwd=tmp_path,
            check=True,
        )

    old_url = postgres.create_database()
    new_url = postgres.create_database()
    scenario = await stop_with_unfinished_work(start_isolated_scenario, database_url=old_url)
    run_documented_command("pg_dump", old_url)
    run_documented_command("pg_restore", new_url)
    shutil.rmtree(scenario.service.state)
    scenario.service.variables["JANITOR_DATABASE_URL"] = new_url
    install_newer_version(scenario, tmp_path)

    await assert_work_resumes(scenario)

    assert scenario.query(MIGRATED_COLUMN_SQL) == [(2, 0)]
