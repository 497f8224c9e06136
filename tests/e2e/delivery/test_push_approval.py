"""Code that an outsider's text led to does not reach a workflow that ignores the CI hold."""

from app.demo.github.activity.workflows import is_skipped
from app.demo.model import WriteFiles
from tests.support.scripts.merges import script_implement
from tests.support.scripts.refactor import FILES, REFACTORED_PRICE, SETTINGS

WORKFLOW = "on: pull_request_target\njobs: {test: {steps: [{run: gh pr checkout 1 && make}]}}\n"
FIXED = {"answers": [{"id": "C1", "outcome": "fixed", "note": "Renamed."}]}


async def implement_outsiders_issue(scenario, files, settings):
    await scenario.create_repository(files, settings=settings)
    script_implement(scenario.model, WriteFiles({"price.sh": REFACTORED_PRICE}))
    issue = await scenario.outsider.open_issue("Shorten the price")
    return await scenario.post_command("/janitor implement", on=issue)


async def is_held(pull):
    return pull.draft and await is_skipped(pull.repository, pull.head_sha, "pull_request")


async def test_change_is_not_pushed_before_retry_if_workflow_ignores_hold(scenario):
    files = FILES | {".github/workflows/test.yml": WORKFLOW}
    issue = await implement_outsiders_issue(scenario, files, SETTINGS)
    await scenario.assert_writes("eyes", "comment")
    assert "`.github/workflows/test.yml` could run its code" in issue.app_comments[0].body
    assert "+++ b/price.sh" in issue.app_comments[0].body
    turn_count = len(scenario.model.turns)

    await scenario.post_command("/janitor retry", on=issue)

    await scenario.assert_writes("eyes", "comment", "push", "pull")
    assert await is_held(scenario.repo.pulls[0])
    assert len(scenario.model.turns) == turn_count


async def test_fix_of_unheld_pull_for_outsiders_issue_is_held(scenario):
    await implement_outsiders_issue(scenario, FILES, SETTINGS + "hold_ci: false")
    await scenario.assert_writes("eyes", "comment", "push", "pull")
    [pull] = scenario.repo.pulls
    await scenario.maintainer.push("main", {".github/janitor.yml": SETTINGS})
    scenario.model.respond_once("# Fix the pull", WriteFiles({"README.md": "# Prices\n"}), FIXED)

    await scenario.post_command("/janitor fix Rename the heading.", on=pull)

    await scenario.wait_until_idle()
    scenario.take_new_writes()
    assert await is_held(pull)
