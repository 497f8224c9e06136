"""From an issue to a pull request, and on to its merge."""

import pytest

from app.demo.model import RunShell, WriteFiles
from tests.support.scripts.merges import (
    BUGGY_PROJECT,
    FIX_WITHOUT_TEST,
    REGRESSION_TEST,
    SOLVED_ANSWER,
    list_gate_comments,
    script_implement,
)
from tests.support.scripts.refactor import BROKEN_PRICE, FILES, PRICE, REFACTORED_PRICE, SETTINGS
from tests.support.scripts.reviews import (
    BUG,
    CART,
    build_investigation,
    list_review_checks,
    script_review,
)
from tests.support.scripts.triage import JUDGE_HEADING, build_assessment, get_stage_and_owner

PULL_OPENED_WRITES = ("eyes", "comment", "push", "pull")
MERGE_WRITES = ("pulls/merge", "git/delete-ref")
AUTO = SETTINGS + "implement: {auto: true, labels: [only-when-asked]}\n"
FIXED = {"answers": [{"id": "C1", "outcome": "fixed", "note": "Corrected."}], "title": "Correct it"}
APPEND = RunShell('echo "# line $(wc -l < price.sh)" >> price.sh')


async def create_bot_pull(scenario, settings):
    await scenario.create_repository(FILES, settings=settings)
    script_implement(scenario.model, WriteFiles({"price.sh": REFACTORED_PRICE}))
    await scenario.post_command("/janitor implement")
    await scenario.wait_until_idle()
    scenario.take_new_writes()
    return scenario.repo.pulls[0]


async def test_implement_bug_is_proven_and_merged_in_two_sessions(scenario):
    repo = await scenario.create_repository(
        BUGGY_PROJECT, settings="review: {auto: true}\nmerge: {policy: bot}\n"
    )
    script_implement(scenario.model, FIX_WITHOUT_TEST)  # it calls this no bug, and brings no test
    scenario.model.respond_once("# Make the fix provable", REGRESSION_TEST, SOLVED_ANSWER)
    script_review(scenario.model)
    issue = await scenario.maintainer.open_issue(
        "Wrong total", "It is 3 for [2, 3].", labels=["Type: Bug"]
    )
    await scenario.post_command("/janitor implement Keep the loop.", on=issue)
    await scenario.assert_writes(*PULL_OPENED_WRITES, "check")

    [pull] = repo.pulls
    assert (pull.title, pull.draft, pull.merged) == ("Count the first price", False, False)
    assert "✅ Proven." in pull.body
    assert "Without the fix: 1 failed" in pull.body
    assert all(
        text in scenario.model.turns[0].prompt
        for text in ("Keep the loop.", "It is 3 for", "needs proof")
    )

    await repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.github.wait_until(lambda: pull.merged)
    await scenario.assert_writes(*MERGE_WRITES)

    assert issue.state == "closed"
    assert await repo.read_file("main", "cart.py") == CART.encode()
    assert list(repo.branches) == ["main"]
    assert not list_gate_comments(pull)
    assert len({turn.session for turn in scenario.model.turns}) == 2


async def test_implement_outsider_issue_admitted_by_judge_waits_for_writer(
    scenario,
):
    bot_settings = (
        "judge: {auto: true, digest: false}\nreview: {auto: true}\nimplement: {auto: true}\n"
        "merge: {policy: bot}\n"
    )
    repo = await scenario.create_repository(
        FILES, settings=SETTINGS + bot_settings + "intake: {from: anyone}\n"
    )
    scenario.model.respond_once(
        JUDGE_HEADING, build_assessment("admit", paths=(), category="feature")
    )
    script_implement(scenario.model, WriteFiles({"price.sh": REFACTORED_PRICE}))
    script_review(scenario.model)
    await scenario.outsider.open_issue("Compute the price in one step")
    [pull] = await scenario.github.wait_until(lambda: repo.pulls)
    await scenario.wait_until_idle()
    assert await repo.get_or_create_ci().report_check(pull.head_sha, "test", "success") is None
    assert get_stage_and_owner(scenario, pull) == ("review", "people")

    # One approval releases the CI hold, and vouches for the code at the merge gate.
    await scenario.maintainer.review(pull, event="APPROVE")
    await scenario.wait_until_idle()
    scenario.take_new_writes()
    await repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.github.wait_until(lambda: pull.merged)
    await scenario.assert_writes(*MERGE_WRITES)
    assert get_stage_and_owner(scenario, pull) == ("done", "")


async def test_implement_verify_ci_passing_checks_lead_to_review_and_merge(scenario):
    script_review(scenario.model)
    pull = await create_bot_pull(
        scenario, "verify: ci\nreview: {auto: true, debounce: 0}\nmerge: {policy: bot}\n"
    )
    assert pull.draft
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.github.wait_until(lambda: pull.merged)
    await scenario.wait_until_idle()

    assert set(MERGE_WRITES) <= set(scenario.take_new_writes())
    assert len(scenario.model.list_turns("# Investigate")) == 1


async def test_implement_unproven_fix_is_marked_draft(scenario):
    await scenario.create_repository(BUGGY_PROJECT)
    script_implement(scenario.model, FIX_WITHOUT_TEST, answer=SOLVED_ANSWER | {"fixes_a_bug": True})
    scenario.model.respond_once("# Make the fix provable", SOLVED_ANSWER)
    await scenario.maintainer.label(
        await scenario.maintainer.open_issue("Wrong total"), "janitor:implement"
    )
    await scenario.assert_writes("comment", "push", "pull")

    [pull] = scenario.repo.pulls
    assert (pull.title, pull.draft) == ("Count the first price (not proven)", True)
    assert "The change adds no test" in pull.body


@pytest.mark.parametrize(
    ("settings", "edits", "expected_suffix"),
    [
        ("test: ''", {"price.sh": REFACTORED_PRICE}, "not tested"),
        (SETTINGS, {"price.sh": BROKEN_PRICE}, "tests fail"),
        (
            SETTINGS,
            {"price.sh": REFACTORED_PRICE, ".github/workflows/ci.yml": "on: push\n"},
            "incomplete",
        ),
    ],
)
async def test_implement_change_with_draft_reason_is_marked_draft(
    scenario, settings, edits, expected_suffix
):
    await scenario.create_repository(FILES, settings=settings)
    script_implement(scenario.model, WriteFiles(edits))
    scenario.model.respond_always("# Repair the tests", {"summary": "I cannot."})
    await scenario.post_command("/janitor implement")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert [(pull.title, pull.draft) for pull in scenario.repo.pulls] == [
        (f"Count the first price ({expected_suffix})", True)
    ]


async def test_implement_blocked_agent_reports_reason_and_patch(scenario):
    await scenario.create_repository(FILES, settings=SETTINGS)
    script_implement(
        scenario.model,
        APPEND,
        answer={"outcome": "blocked", "description": "Which currency is meant?"},
    )
    issue = await scenario.post_command("/janitor implement")
    await scenario.assert_writes("eyes", "comment")

    assert "The agent could not do it." in issue.app_comments[0].body
    assert "Which currency is meant?" in issue.app_comments[0].body
    assert "+# line 5" in issue.app_comments[0].body


async def test_implement_without_auto_starts_no_further_work(
    scenario,
):
    pull = await create_bot_pull(scenario, SETTINGS)
    issue = await scenario.post_command("/janitor implement Again.", on=scenario.repo.issues[0])
    await scenario.assert_writes("eyes", "comment")
    assert f"#{pull.number} is open for this issue already" in issue.app_comments[-1].body

    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "lint", "failure")
    await scenario.assert_writes()
    assert (len(scenario.model.turns), pull.state) == (1, "open")


async def test_auto_repair_fixes_failing_checks_up_to_round_limit(scenario):
    pull = await create_bot_pull(scenario, AUTO)
    await scenario.repo.add_user("colleague", role="write").review(pull, "Looks plausible.")
    scenario.model.respond_always("# Fix", APPEND, FIXED)
    for _ in range(2):
        await scenario.repo.get_or_create_ci("linter").report_status(
            pull.head_sha, "lint", "failure"
        )
        await scenario.assert_writes("comment", "push")
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "lint", "failure")
    await scenario.assert_writes("comment")

    assert (
        "Repair stops after 2 rounds. Still open:\n\n- The failing check `lint`"
        in pull.app_comments[-1].body
    )
    assert pull.state == "open"


async def test_auto_repair_fixes_blocking_finding_and_pull_is_merged(scenario):
    scenario.model.respond_once(
        "# Investigate",
        build_investigation(BUG | {"path": "price.sh", "line": 2, "suggestion": None}),
    )
    script_review(scenario.model)
    scenario.model.respond_always("# Fix", APPEND, FIXED)
    pull = await create_bot_pull(
        scenario, AUTO + "review: {auto: true, debounce: 0}\nmerge: {policy: bot}\n"
    )
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.github.wait_until(lambda: pull.merged)
    await scenario.assert_writes(*MERGE_WRITES)

    assert len(pull.commits) == 2
    assert len(scenario.model.list_turns("# Fix")) == 1
    assert "reviewed before" not in list_review_checks(pull)[-1].summary


async def test_auto_repair_resolves_conflict_from_base_push(scenario):
    pull = await create_bot_pull(scenario, AUTO)
    scenario.model.respond_once(
        "# Resolve the conflicts",
        WriteFiles({"price.sh": REFACTORED_PRICE}),
        {"outcome": "resolved", "summary": "Ours."},
    )
    base = await scenario.maintainer.push("main", {"price.sh": PRICE.replace("total", "sum")})
    await scenario.github.wait_until(lambda: len(pull.commits) == 2)
    await scenario.assert_writes("comment", "push")

    assert await scenario.repo.git.is_ancestor(base, pull.head_sha)


async def test_auto_repair_stops_after_person_pushes(scenario):
    pull = await create_bot_pull(scenario, AUTO)
    await scenario.maintainer.push(pull.head, {"README.md": "# Mine now\n"})
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "lint", "failure")
    await scenario.assert_writes("comment")

    assert (len(scenario.model.turns), pull.state) == (1, "open")
