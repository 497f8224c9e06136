"""No bot restores a commit that a force push removes from the base during its job."""

import re
from pathlib import Path

from app.demo.model import WriteFiles
from tests.support.scripts import fixloop, merges, patrol, refactor
from tests.support.scripts.schedules import trigger_schedule

LEAK = {"customers.csv": "ada@example.test\n"}


async def push_removable_commit(scenario):
    """Return the pushed commit, and a function that force-pushes it away."""
    root = scenario.repo.branches["main"]
    commit = await scenario.maintainer.push("main", LEAK)

    async def remove_commit(*_):
        await scenario.maintainer.push("main", {"NEWS": "1\n"}, start=root, force=True)

    return commit, remove_commit


async def assert_pull_lacks_commit(scenario, commit, changed_file_count):
    await scenario.wait_until_idle()
    scenario.take_new_writes()
    repo = scenario.repo
    [pull] = repo.pulls
    history = [entry.sha for entry in await repo.git.log(pull.head_sha)]
    assert commit not in history
    assert repo.branches["main"] in history
    changed_paths = await repo.git.run("diff", "--name-only", "main", pull.head_sha)
    assert len(changed_paths.split()) == changed_file_count


async def test_disclose_on_rewritten_base_omits_removed_commit(scenario):
    await scenario.create_repository(fixloop.create_project_files(1), private=False)
    commit, remove_commit = await push_removable_commit(scenario)
    fixloop.script_round(scenario.model, kind="security")
    issue = await scenario.post_command("/janitor fixloop --max-rounds 1")
    await scenario.assert_writes("eyes", "comment")
    report = Path(re.findall(r'"report": "([^"]+)"', scenario.log)[0])

    # The first call after the proof. The fix's commits are created later.
    scenario.github.faults.intercept("repos/get", remove_commit)
    await scenario.post_command(
        re.search(r"/janitor disclose \w+", report.read_text())[0], on=issue
    )

    await assert_pull_lacks_commit(scenario, commit, 2)
    assert "was rewritten" in scenario.repo.pulls[0].body


async def test_scheduled_fixloop_on_rewritten_base_rebuilds_its_branch(scenario):
    await scenario.create_repository(fixloop.create_project_files(2))
    commit, remove_commit = await push_removable_commit(scenario)
    fixloop.script_round(scenario.model, "price")
    await scenario.post_command("/janitor fixloop --every daily")
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    finding = fixloop.create_review_answer(fixloop.create_finding("tax"))
    scenario.model.respond_once(fixloop.REVIEW_HEADING, finding)
    scenario.model.respond_once(
        fixloop.FIX_HEADING,
        WriteFiles(fixloop.create_valid_fix("tax")),
        remove_commit,
        fixloop.create_fix_answer("tax"),
    )
    await trigger_schedule(scenario)

    await assert_pull_lacks_commit(scenario, commit, 4)


async def test_patrol_repair_on_rewritten_base_is_cancelled(scenario):
    await scenario.create_repository(
        refactor.FILES | {"price.sh": refactor.BROKEN_PRICE}, settings=patrol.SETTINGS
    )
    commit, remove_commit = await push_removable_commit(scenario)

    async def remove_commit_without_event(_):
        scenario.github.webhooks.drop_next_deliveries("push")  # The event would stop the job.
        await remove_commit()

    scenario.model.respond_once(
        "# Repair the red branch",
        WriteFiles({"price.sh": refactor.REFACTORED_PRICE}),
        remove_commit_without_event,
        patrol.REPAIRED,
    )
    for _ in range(2):  # The first failure is only run again.
        await patrol.fail_check(scenario, commit)
        await scenario.wait_until_idle()

    await scenario.assert_writes("actions/re-run-workflow-failed-jobs")
    assert "has new commits, so this repair was cancelled" in scenario.log


async def test_merge_after_last_moment_force_push_alerts_operator(scenario):
    repo = await scenario.create_repository(
        merges.PLAIN_FILES, settings=merges.MANUAL_MERGE_SETTINGS
    )
    commit, remove_commit = await push_removable_commit(scenario)
    pull = await scenario.maintainer.open_pull("topic", {"b.txt": "two\n"})
    await repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await merges.waive_reviews(scenario, pull)
    scenario.github.faults.intercept("pulls/merge", remove_commit)

    await merges.request_merge(scenario, pull)

    await scenario.assert_writes("eyes", "pulls/merge", "comment")
    [(alert,)] = scenario.query(f"SELECT reason FROM need WHERE repository_id = {repo.id}")
    assert f"no longer contained {commit}" in alert
    assert alert in merges.list_gate_comments(pull)[0]
