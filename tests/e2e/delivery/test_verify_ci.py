"""`verify: ci`: a draft waits for its checks."""

import pytest

from app.demo.github.state.records import SimulatedProtection
from app.demo.model import RunShell, WriteFiles
from tests.support.scripts.refactor import CLEAN_REVIEW, FILES, PRICE, script_refactor

SETTINGS = "verify: ci\nsetup: exit 1\ntest: exit 1\nrefactor: {improvements: 0, review: 0}\n"
DESCRIPTION_WRITE = "pulls/update"
DRAFT_STATE_WRITE = "mutation"


async def open_draft_pull(scenario, command="/janitor refactor"):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    issue = await scenario.post_command(command)
    await scenario.assert_writes("eyes", "comment", "push", "pull")
    [pull] = repo.pulls
    assert pull.draft
    return issue, pull, repo.get_or_create_ci()


async def test_verify_ci_pull_is_ready_only_when_all_checks_pass(scenario):
    script_refactor(scenario.model)
    issue, pull, ci = await open_draft_pull(scenario, "/janitor build")
    assert "it awaits the checks" in pull.body
    assert "Janitor marks it ready when its checks pass." in issue.app_comments[0].body
    scenario.repo.protections["main"] = SimulatedProtection(checks=("deploy",))
    await scenario.maintainer.edit(pull, pull.body + "\r\n\r\nOver to @maintainer.")

    await ci.report_check(pull.head_sha, "docs", "skipped")
    await ci.report_check(pull.head_sha, "lint", "success")
    await scenario.assert_writes()  # a required check is missing
    await ci.report_check(pull.head_sha, "build", "success", has_pending_jobs=True)
    await ci.report_status(pull.head_sha, "deploy", "success")
    await scenario.assert_writes()  # the workflow has not made its last job yet
    await ci.report_check(pull.head_sha, "test", "failure")
    await scenario.assert_writes(DESCRIPTION_WRITE)
    assert pull.draft
    assert f"The checks failed on {pull.head_sha}: `test`." in pull.body

    await ci.report_check(pull.head_sha, "test", "success")
    await scenario.assert_writes(DESCRIPTION_WRITE, DRAFT_STATE_WRITE)
    assert not pull.draft
    for expected_text in (
        "Janitor marked it ready.",
        f"Closes #{issue.number}",
        "Over to @maintainer.",
    ):
        assert expected_text in pull.body
    assert "failed" not in pull.body

    await ci.report_status(pull.head_sha, "late", "failure")
    await scenario.assert_writes(DESCRIPTION_WRITE, DRAFT_STATE_WRITE)
    assert pull.draft


async def test_verify_ci_keeps_draft_state_set_by_person(scenario):
    script_refactor(scenario.model)
    _, pull, ci = await open_draft_pull(scenario)
    await scenario.maintainer.set_draft(pull, False)
    await scenario.maintainer.set_draft(pull, True)
    await scenario.assert_writes()

    await ci.report_check(pull.head_sha, "test", "success")
    await scenario.assert_writes(DESCRIPTION_WRITE)

    assert pull.draft
    assert "marked it ready" not in pull.body


async def test_verify_ci_follows_checks_until_person_pushes(scenario):
    script_refactor(scenario.model)
    _, pull, ci = await open_draft_pull(scenario)
    await ci.report_check(pull.head_sha, "test", "failure")
    await scenario.assert_writes(DESCRIPTION_WRITE)
    answer = {"answers": [{"id": "C1", "outcome": "fixed", "note": "Undone."}], "title": "Undo"}
    scenario.model.respond_once("# Fix", WriteFiles({"price.sh": PRICE + "\n"}), answer)

    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", "comment", "push", DESCRIPTION_WRITE)
    assert "it awaits the checks" in pull.body

    await scenario.maintainer.push(pull.head, {"README.md": "Mine.\n"})
    await ci.report_check(pull.head_sha, "test", "success")
    await scenario.assert_writes(DESCRIPTION_WRITE)
    assert pull.draft
    assert "Someone else has pushed" in pull.body


async def test_verify_ci_passing_checks_keep_draft_with_other_reason(scenario):
    script_refactor(scenario.model)
    scenario.model.respond_always(
        "# Review the change", CLEAN_REVIEW | {"concerns": ["It may overflow."]}
    )
    _, pull, ci = await open_draft_pull(scenario, "/janitor refactor --review 1")

    await ci.report_check(pull.head_sha, "test", "success")
    await scenario.assert_writes()

    assert pull.draft


TEST_WITH_ASSERTION = "def test_price():\n    assert price(3, 4) == 12\n"


async def test_verify_ci_removed_assertion_stays_draft_when_checks_pass(scenario):
    script_refactor(
        scenario.model, WriteFiles({"tests/test_price.py": "def test_price():\n    price(3, 4)\n"})
    )
    repo = await scenario.create_repository(
        FILES | {"tests/test_price.py": TEST_WITH_ASSERTION}, settings=SETTINGS
    )
    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment", "push", "pull")
    [pull] = repo.pulls

    await repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.assert_writes()

    assert pull.draft
    assert "An assertion in tests/test_price.py was removed" in pull.body


@pytest.mark.parametrize(
    "edit",
    [
        RunShell("rm tests/test_price.py"),
        WriteFiles({"tests/test_price.py": f"@skip\n{TEST_WITH_ASSERTION}"}),
    ],
)
async def test_verify_ci_fix_that_disables_test_is_not_pushed(scenario, edit):
    repo = await scenario.create_repository(
        FILES | {"tests/test_price.py": TEST_WITH_ASSERTION}, settings=SETTINGS
    )
    pull = await scenario.maintainer.open_pull("topic", {"price.sh": PRICE + "# per widget\n"})
    await repo.get_or_create_ci().report_check(pull.head_sha, "test", "failure")
    scenario.model.respond_once(
        "# Fix",
        edit,
        {"answers": [{"id": "C1", "outcome": "fixed", "note": "Green."}], "title": "Pass"},
    )

    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", "comment")

    assert "removes, skips or contradicts `tests/test_price.py`" in pull.app_comments[0].body
