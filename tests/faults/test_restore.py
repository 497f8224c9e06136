"""After a restore from an older backup, nothing that GitHub shows is posted or run again."""

import shutil
import signal

from app.demo.model import Hang
from tests.support.scripts.merges import wait_for_next_second
from tests.support.scripts.refactor import FILES, SINGLE_SESSION_SETTINGS, script_refactor
from tests.support.scripts.reviews import BUG, BUGGY_CART, PROJECT, script_review

OPEN_PULL_WRITES = ("eyes", "comment", "push", "pull")
CONFIG = {"sweep_seconds": 0.2}


async def create_backup(scenario, directory):
    await scenario.service.stop()
    shutil.copytree(scenario.service.state, directory, symlinks=True)
    await scenario.service.start()


async def restore_backup(scenario, directory):
    await scenario.service.stop(signal.SIGKILL)
    for name in ("janitor.db-wal", "janitor.db-shm"):
        (scenario.service.state / name).unlink(missing_ok=True)
    for path in directory.glob("janitor.db*"):
        shutil.copy(path, scenario.service.state)
    await wait_for_next_second()
    await scenario.service.start()


async def wait_for_polled_command(scenario):
    """Wait for a sweep that has also read every earlier event."""
    scenario.github.webhooks.drop_next_deliveries("issue_comment")
    issue = await scenario.post_command("/janitor help")
    await scenario.github.wait_until(lambda: issue.app_comments, timeout=200)


async def back_up_during_refactor(scenario, directory):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    scenario.model.respond_once("# Plan", hang := Hang())
    issue = await scenario.post_command("/janitor refactor")
    await hang.reached.wait()
    await create_backup(scenario, directory)
    return issue


async def test_restore_does_not_rerun_job_that_finished(start_isolated_scenario, tmp_path):
    scenario = await start_isolated_scenario()
    issue = await back_up_during_refactor(scenario, tmp_path / "backup")
    await scenario.assert_writes(*OPEN_PULL_WRITES)
    final_report = issue.app_comments[0].body
    turn_count = len(scenario.model.turns)

    await restore_backup(scenario, tmp_path / "backup")

    await scenario.assert_writes()
    assert scenario.query("SELECT state FROM job WHERE command = 'refactor'") == [("ended",)]
    assert issue.app_comments[0].body == final_report
    assert len(scenario.model.turns) == turn_count


async def test_restore_does_not_reopen_pull_of_unreported_job(start_isolated_scenario, tmp_path):
    scenario = await start_isolated_scenario()
    issue = await back_up_during_refactor(scenario, tmp_path / "backup")
    await scenario.assert_writes(*OPEN_PULL_WRITES)
    issue.app_comments[0].body = "The final edit was lost."

    await restore_backup(scenario, tmp_path / "backup")

    await scenario.assert_writes()
    assert f"It had opened #{scenario.repo.pulls[0].number}" in issue.app_comments[0].body


async def test_restore_runs_only_unanswered_label_commands(start_isolated_scenario, tmp_path):
    scenario = await start_isolated_scenario(CONFIG)
    await scenario.create_repository(PROJECT)
    answered = await scenario.maintainer.open_pull("first", {"cart.py": BUGGY_CART})
    unanswered = await scenario.maintainer.open_pull("second", {"cart.py": BUGGY_CART + "\n"})
    await scenario.wait_until_idle()
    await create_backup(scenario, tmp_path / "backup")
    script_review(scenario.model, BUG)
    await scenario.maintainer.label(answered, "janitor:review")
    await scenario.assert_writes("check", "review")
    await scenario.service.stop()
    scenario.github.webhooks.drop_next_deliveries("pull_request")
    await scenario.maintainer.label(unanswered, "janitor:review")

    await restore_backup(scenario, tmp_path / "backup")
    await wait_for_polled_command(scenario)

    await scenario.assert_writes("check", "review", "eyes", "comment")
    assert len(answered.review_comments) == len(unanswered.review_comments) == 1
