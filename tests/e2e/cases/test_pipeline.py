"""Cases that pass through the whole pipeline of bots."""

import re

from app.demo.model import Hang, WriteFiles
from tests.support.scripts import releases
from tests.support.scripts.merges import BUGGY_PROJECT, script_implement
from tests.support.scripts.reviews import script_review, wait_until_reached
from tests.support.scripts.triage import (
    ADMIT_ANSWER,
    JUDGE_ADMIT_ANSWER,
    JUDGE_HEADING,
    TRIAGE_HEADING,
    get_stage_and_owner,
    list_timeline_events,
    load_case,
)

IMPLEMENT_HEADING = "# Resolve the issue"
FILES = BUGGY_PROJECT | {"README.md": "# Cart\n"}
BLOCKED_ANSWER = {"outcome": "blocked", "description": "It needs a decision."}
PIPELINE_SETTINGS = """
hold_ci: false
triage: {auto: true}
judge: {auto: true, digest: false}
implement: {auto: true}
review: {auto: true, debounce: 0}
merge: {policy: bot, wait_for_checks: 0}
intake: {from: anyone}
"""


async def wait_for_pipeline(scenario):
    await scenario.wait_until_idle()
    return scenario.take_new_writes()


async def test_pipeline_merges_new_issue_in_four_sessions(scenario):
    repo = await scenario.create_repository(FILES, settings=PIPELINE_SETTINGS)
    scenario.model.respond_once(TRIAGE_HEADING, ADMIT_ANSWER)
    scenario.model.respond_once(JUDGE_HEADING, JUDGE_ADMIT_ANSWER)
    script_implement(scenario.model)
    script_review(scenario.model)

    issue = await scenario.outsider.open_issue(
        "The total leaves out the first price", "`total([2, 3])` is 3."
    )
    await wait_for_pipeline(scenario)
    [pull] = repo.pulls
    await repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await wait_for_pipeline(scenario)
    assert (pull.labels, issue.labels) == (["case:merge"], ["case:has-pr"])
    assert (
        get_stage_and_owner(scenario, pull)
        == get_stage_and_owner(scenario, issue)
        == ("merge", "people")
    )
    assert "an outsider's issue that no writer admitted" in load_case(scenario, issue).reason

    await scenario.maintainer.comment(issue, "/janitor admit")
    await wait_for_pipeline(scenario)
    assert (pull.merged, issue.state, pull.labels, issue.labels) == (True, "closed", [], [])
    assert (
        get_stage_and_owner(scenario, pull) == get_stage_and_owner(scenario, issue) == ("done", "")
    )
    assert len(scenario.model.turns) == 4
    assert "closed" not in [action for _, action in list_timeline_events(scenario, issue)]


async def test_pipeline_closes_unrepairable_pull_and_restarts_issue_once(scenario):
    repo = await scenario.create_repository(
        FILES, settings="implement: {auto: true}\ntest: 'true'\nhold_ci: false"
    )
    script_implement(scenario.model, WriteFiles({"README.md": "# The cart\n"}))
    scenario.model.respond_always(
        "# Fix the pull", {"answers": [{"id": "C1", "outcome": "blocked", "note": "No idea."}]}
    )
    issue = await scenario.outsider.open_issue("Name the cart", "As admitted.")
    await scenario.maintainer.comment(issue, "/janitor admit")
    await scenario.outsider.edit(issue, "Slipped in later.")

    for _ in range(2):
        await wait_for_pipeline(scenario)
        await repo.get_or_create_ci().report_check(repo.pulls[-1].head_sha, "test", "failure")
    await wait_for_pipeline(scenario)

    assert [(pull.state, pull.merged) for pull in repo.pulls] == [("closed", False)] * 2
    assert any("could not be repaired" in comment.body for comment in repo.pulls[0].app_comments)
    assert load_case(scenario, issue).reason.startswith(
        "2 pull requests for it could not be repaired."
    )
    prompts = [turn.prompt for turn in scenario.model.list_turns(IMPLEMENT_HEADING)]
    assert [("As admitted." in prompt, "Slipped in" in prompt) for prompt in prompts] == [
        (True, False)
    ] * 2

    await scenario.maintainer.reopen(repo.pulls[0])
    await wait_for_pipeline(scenario)
    assert (repo.pulls[0].state, get_stage_and_owner(scenario, repo.pulls[0])) == (
        "open",
        ("repair", "people"),
    )


async def test_pipeline_implements_issues_serially_oldest_first(scenario):
    await scenario.create_repository(FILES)
    issues = [await scenario.maintainer.open_issue(f"Feature {number}") for number in (1, 2, 3)]
    for issue in reversed(issues):
        await scenario.maintainer.comment(issue, "/janitor admit")
    await wait_for_pipeline(scenario)
    first_turn = Hang()
    scenario.model.respond_once(IMPLEMENT_HEADING, first_turn, BLOCKED_ANSWER)
    scenario.model.respond_always(IMPLEMENT_HEADING, BLOCKED_ANSWER)

    await scenario.maintainer.push("main", {".github/janitor.yml": "implement: {auto: true}"})
    await wait_until_reached(first_turn)
    job_count_query = f"SELECT count(*) FROM job WHERE repository_id = {scenario.repo.id}"
    assert scenario.query(job_count_query) == [(1,)]
    first_turn.release()
    await wait_for_pipeline(scenario)

    assert [re.search(r"Feature (\d)", turn.prompt)[1] for turn in scenario.model.turns] == [
        "1",
        "2",
        "3",
    ]
    assert all(
        load_case(scenario, issue).need and "a decision" in load_case(scenario, issue).reason
        for issue in issues
    )


async def test_merged_case_is_done_after_verified_release(scenario):
    repo = await releases.create_released_repository(
        scenario, config=releases.format_release_settings("auto: true")
    )
    pull = await scenario.maintainer.open_pull(
        "topic", {"widgets.py": "x = 1\n"}, title="fix: round half up"
    )
    await repo.get_or_create_ci().report_check(
        await scenario.maintainer.merge(pull, "squash"), "test", "success"
    )
    await wait_for_pipeline(scenario)
    assert (get_stage_and_owner(scenario, pull), pull.labels) == (
        ("release", "release"),
        ["case:release"],
    )

    await scenario.post_command("/janitor release")
    await scenario.github.wait_until(lambda: not pull.labels)
    await wait_for_pipeline(scenario)
    assert (get_stage_and_owner(scenario, pull), load_case(scenario, pull).reason) == (
        ("done", ""),
        "Released.",
    )
