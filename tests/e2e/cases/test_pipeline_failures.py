"""The pipeline when it is blocked, or configured to skip a case."""

import pytest

from app.demo.model import Hang, WriteFiles
from tests.support.scripts.merges import script_implement
from tests.support.scripts.reviews import PROJECT, wait_until_reached
from tests.support.scripts.scans import FEATURE, build_comparison, build_scan_answer
from tests.support.scripts.triage import (
    DECLINE_ANSWER,
    JUDGE_HEADING,
    TRIAGE_HEADING,
    build_assessment,
    get_stage_and_owner,
    load_case,
)

FILES = PROJECT | {"README.md": "# Cart\n"}
IMPLEMENT_HEADING = "# Resolve the issue"
# The category `other` needs no proof, which keeps these tests fast.
ADMIT_OTHER_ANSWER = build_assessment("admit", category="other")
PASSING_TEST_SETTINGS = "test: 'true'\n"  # A trivial test command is fast too.
TRIAGE_DECIDE_SETTINGS = (
    PASSING_TEST_SETTINGS + "triage: {auto: true, mode: decide}\nimplement: {auto: true}\n"
)


async def wait_for_pipeline(scenario):
    await scenario.wait_until_idle()
    return scenario.take_new_writes()


def script_pipeline(model):
    model.respond_always(TRIAGE_HEADING, ADMIT_OTHER_ANSWER)
    model.respond_always(JUDGE_HEADING, ADMIT_OTHER_ANSWER)
    script_implement(model, WriteFiles({"README.md": "# The cart\n"}))


@pytest.mark.parametrize("permission", ["contents", "pull_requests"])
async def test_case_reports_missing_permission_as_reason(scenario, permission):
    repo = await scenario.create_repository(FILES, settings=TRIAGE_DECIDE_SETTINGS)
    repo.installation.permissions[permission] = "read"
    scenario.github.expire_tokens()
    script_pipeline(scenario.model)

    issue = await scenario.maintainer.open_issue("The total is wrong")

    await wait_for_pipeline(scenario)
    assert get_stage_and_owner(scenario, issue) == ("implement", "people")
    assert permission in load_case(scenario, issue).reason.lower()
    assert len(scenario.model.list_turns(IMPLEMENT_HEADING)) == 1


@pytest.mark.parametrize(
    ("blocker", "reason"), [("archived", "can no longer write"), ("issues off", "are disabled")]
)
async def test_blocker_during_triage_prevents_implementation(scenario, blocker, reason):
    repo = await scenario.create_repository(FILES, settings=TRIAGE_DECIDE_SETTINGS)
    script_pipeline(scenario.model)
    scenario.model.respond_once(TRIAGE_HEADING, triage_turn := Hang(), ADMIT_OTHER_ANSWER)
    issue = await scenario.maintainer.open_issue("The total is wrong")
    await wait_until_reached(triage_turn)

    if blocker == "archived":
        await repo.archive()
    else:
        repo.has_issues = False
    triage_turn.release()

    await wait_for_pipeline(scenario)
    assert not scenario.model.list_turns(IMPLEMENT_HEADING)
    assert reason in load_case(scenario, issue).reason


async def test_declined_own_issue_is_closed(scenario):
    repo = await scenario.create_repository(FILES, settings=TRIAGE_DECIDE_SETTINGS)
    scenario.model.respond_once("# Scan for features", build_scan_answer(FEATURE))
    scenario.model.respond_once("# Compare", build_comparison())
    scenario.model.respond_once(TRIAGE_HEADING, DECLINE_ANSWER)

    await scenario.maintainer.open_issue("Look around", "/janitor scan features")

    await wait_for_pipeline(scenario)
    filed_issue = repo.issues[1]
    assert (filed_issue.state, filed_issue.state_reason, filed_issue.labels) == (
        "closed",
        "not_planned",
        ["enhancement", "case:declined"],
    )
    assert filed_issue.app_comments[0].body.startswith("**Declined.** Nobody would use it.")
    assert "override this with `/janitor admit`" in filed_issue.app_comments[0].body

    script_pipeline(scenario.model)
    await scenario.maintainer.reopen(filed_issue)
    await scenario.maintainer.comment(filed_issue, "/janitor admit")
    await wait_for_pipeline(scenario)
    assert (filed_issue.state, len(repo.pulls)) == ("open", 1)


@pytest.mark.parametrize(
    ("bot", "expected_stage"),
    [("triage", "implement"), ("judge", "ruling"), ("implement", "implement")],
)
async def test_shadow_bot_does_not_advance_case_beside_live_bots(scenario, bot, expected_stage):
    sections = (
        f"{name}: {{auto: true, shadow: {name == bot}}}\n"
        for name in ("triage", "judge", "implement")
    )
    repo = await scenario.create_repository(
        FILES, settings=PASSING_TEST_SETTINGS + "".join(sections)
    )
    script_pipeline(scenario.model)

    issue = await scenario.maintainer.open_issue("The total is wrong")

    await wait_for_pipeline(scenario)
    comment_body = issue.app_comments[0].body
    assert ("Triage advises" in comment_body, "**Admitted.**" in comment_body) == (
        bot != "triage",
        bot != "judge",
    )
    assert len(repo.pulls) == (bot == "triage")
    if not repo.pulls:
        assert get_stage_and_owner(scenario, issue) == (expected_stage, "people")


async def test_label_settings_filter_triage_and_implement(scenario):
    settings = """
triage: {auto: true, mode: decide, labels: [Docs], exclude_labels: [question]}
implement: {auto: true, labels: [easy], exclude_labels: [wait]}
"""
    repo = await scenario.create_repository(FILES, settings=PASSING_TEST_SETTINGS + settings)
    script_pipeline(scenario.model)

    issue = await scenario.maintainer.open_issue("The total is wrong")
    for change_label, label, stage, reason in [
        (scenario.maintainer.label, "wait", "intake", "none of the labels in `triage.labels`"),
        (
            scenario.maintainer.label,
            "question",
            "intake",
            "`question` is in `triage.exclude_labels`",
        ),
        (scenario.maintainer.label, "docs", "intake", "`question` is in `triage.exclude_labels`"),
        (
            scenario.maintainer.unlabel,
            "question",
            "implement",
            "`wait` is in `implement.exclude_labels`",
        ),
        (
            scenario.maintainer.unlabel,
            "wait",
            "implement",
            "none of the labels in `implement.labels`",
        ),
    ]:
        await change_label(issue, label)
        await wait_for_pipeline(scenario)
        assert get_stage_and_owner(scenario, issue) == (stage, "people")
        assert reason in load_case(scenario, issue).reason

    await scenario.maintainer.label(issue, "easy")
    await wait_for_pipeline(scenario)
    assert (len(repo.pulls), scenario.model.headings) == (1, [TRIAGE_HEADING, IMPLEMENT_HEADING])
