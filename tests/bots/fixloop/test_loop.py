"""`/janitor fixloop` from a comment to a pull request."""

import asyncio

from app.demo.model import Hang, ReportUsage, ReturnHttpStatus, RunShell, WriteFiles
from app.domain.usage import TokenUsage
from tests.support.scripts.fixloop import (
    BUGGY_SOURCE,
    CLEAN_REVIEW,
    CORRECT_SOURCE,
    FIX_HEADING,
    FOCUSED_SETTINGS,
    RETRY_HEADING,
    REVIEW_HEADING,
    WRONG_SOURCE,
    create_finding,
    create_fix_answer,
    create_project_files,
    create_regression_test,
    create_review_answer,
    create_test_source,
    create_valid_fix,
    script_round,
)

DELIVERY_WRITES = ("eyes", "comment", "push", "pull")
TEST_RELYING_ON_DEFECT = {
    "tests/test_shop.py": create_test_source("price", "self.assertEqual(total(0, 5), 5)")
}
BREAKING_FIX = {
    "price.py": "def total(each, number):\n    return 12\n",
    **create_regression_test("price"),
}


async def test_fixloop_repeated_run_fixes_each_finding_once(
    scenario,
):
    repo = await scenario.create_repository(create_project_files(), settings=FOCUSED_SETTINGS)
    script_round(scenario.model, "price")
    script_round(scenario.model, "tax", path="/repo/./tax.py")
    scenario.model.respond_once(REVIEW_HEADING, RunShell("cat price.py"), CLEAN_REVIEW)

    issue = await scenario.post_command("/janitor fixloop the totals")
    await scenario.assert_writes(*DELIVERY_WRITES)

    [pull] = repo.pulls
    status = issue.app_comments[0].body
    assert "✅ CLEAN: the last review found no P0 or P1. 2 fixes, 2 proven. Opened #2." in status
    assert (pull.title, pull.draft, pull.changed_files) == ("Fix 2 serious defects", False, 4)
    assert await list_commit_subjects(repo, pull) == ["Multiply the price", "Multiply the tax"]
    for text in (
        "`tax.py:2`",
        "Three at 4 each.",
        "They only try 2 and 2.",
        "$ python",
        "7 != 12",
        "With the fix: 1 passed",
    ):
        assert text in pull.body
    first, _, last = scenario.model.list_turns(REVIEW_HEADING)
    assert len({turn.session for turn in scenario.model.turns}) == 5
    assert "the totals" in first.prompt
    assert "each * number" in last.outputs[0]
    assert "fixed: The tax is added to the number (tax.py:2)" in last.prompt

    scenario.model.respond_once(
        REVIEW_HEADING,
        create_review_answer(create_finding("price", title="Totals come out too low")),
    )
    scenario.model.respond_once(REVIEW_HEADING, create_review_answer(create_finding("tax", line=1)))
    second_issue = await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes("eyes", "comment")

    assert "fixed: The price is added" in scenario.model.turns[-2].prompt
    assert (
        "does not appear to be merged: `price.py:2`, `tax.py:2`"
        in second_issue.app_comments[0].body
    )
    assert "⚠️ Stalled" in second_issue.app_comments[0].body
    assert second_issue.app_comments[0].body.count("The run history has it as fixed in #2.") == 2


async def list_commit_subjects(repo, pull):
    return (
        (await repo.git.run("log", "--reverse", "--format=%s", f"main..{pull.head_sha}"))
        .decode()
        .splitlines()
    )


async def test_fixloop_config_files_rank_below_settings_and_cannot_disable_filter(
    scenario,
):
    files = {
        ".codex/review-loop.config.md": "max_loop: 1\nstate_dir: /nowhere\ncontinuous_mode: true\n",
        ".codex/review-loop.prompts.md": (
            "# Review Prompt\nReport P3 too.\n# Fix Prompt\nFrom the file.\n"
        ),
    }
    repo = await scenario.create_repository(
        create_project_files() | files, settings="fixloop: {fix_prompt: From the settings.}"
    )
    user_pull = await scenario.maintainer.open_pull(
        "topic", {".codex/review-loop.config.md": "max_loop: 5\n"}
    )
    await scenario.assert_writes()
    script_round(scenario.model)

    await scenario.post_command("/janitor fixloop", on=user_pull)
    await scenario.assert_writes(*DELIVERY_WRITES)

    status = user_pull.app_comments[0].body
    assert "⚠️ Reached the cap of 1 round without a clean review. 1 fix, 1 proven." in status
    assert "The cap of 1 comes from `.codex/review-loop.config.md`." in status
    assert not repo.pulls[-1].draft
    review, fix = scenario.model.turns
    assert "Report P3 too." in review.prompt
    assert "From the settings." in fix.prompt
    assert "From the file." not in fix.prompt

    scenario.model.respond_once(
        REVIEW_HEADING, create_review_answer(create_finding("tax", severity="P3"))
    )
    issue = await scenario.post_command("/janitor fixloop --max-rounds 3")
    await scenario.assert_writes("eyes", "comment")

    assert "✅ CLEAN" in issue.app_comments[0].body
    assert "It is below P1." in issue.app_comments[0].body
    assert "The cap" not in issue.app_comments[0].body


async def test_fixloop_invalid_config_fails_before_any_turn(scenario):
    await scenario.create_repository(
        create_project_files() | {".codex/review-loop.config.md": "# Loop\n\nmax_loop: many\n"}
    )

    issue = await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes("eyes", "comment")

    assert (
        "review-loop.config.md are not valid. Line 3: `max_loop` must be"
        in issue.app_comments[0].body
    )
    assert not scenario.model.turns


async def test_fixloop_batch_fixes_worst_group_and_defers_others(scenario):
    repo = await scenario.create_repository(
        create_project_files(4), settings="verify: ci\nfixloop: {runner_mode: batch}"
    )
    critical_finding = create_finding("tax", severity="P0", group="Sums")
    scenario.model.respond_once(
        REVIEW_HEADING,
        create_review_answer(
            create_finding("stock"),
            create_finding("price", group="sums"),
            critical_finding,
            create_finding("basket"),
        ),
    )
    scenario.model.respond_once(
        FIX_HEADING,
        WriteFiles(create_valid_fix("price") | create_valid_fix("tax")),
        create_fix_answer("totals"),
    )

    issue = await scenario.post_command("/janitor fixloop --max-rounds 3")
    await scenario.assert_writes(*DELIVERY_WRITES)

    review, fix = scenario.model.turns
    assert "3 at most" in review.prompt
    assert [name for name in ("tax.py", "price.py", "stock.py") if name in fix.prompt] == [
        "tax.py",
        "price.py",
    ]
    assert await list_commit_subjects(repo, repo.pulls[0]) == ["Multiply the totals"]
    assert "**deferred**. P1 · The stock" in issue.app_comments[0].body
    assert "basket" not in issue.app_comments[0].body

    scenario.model.respond_once(REVIEW_HEADING, create_review_answer(create_finding("stock")))
    scenario.model.respond_once(
        FIX_HEADING,
        {"outcome": "blocked", "title": "", "explanation": "Is stock counted by the crate?"},
    )
    second_issue = await scenario.post_command("/janitor fixloop --runner-mode paired")
    await scenario.assert_writes("eyes", "comment")

    assert "deferred: The stock" in scenario.model.turns[-2].prompt
    assert "⚠️ BLOCKED: it needs a person." in second_issue.app_comments[0].body
    assert "by the crate?" in second_issue.app_comments[0].body


async def test_fixloop_focused_stops_when_related_tests_fail(scenario):
    await scenario.create_repository(create_project_files(), settings=FOCUSED_SETTINGS)
    script_round(scenario.model, files=BREAKING_FIX)
    scenario.model.respond_once(RETRY_HEADING, create_fix_answer())

    issue = await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes("eyes", "comment")

    assert "⚠️ Stopped on failing tests." in issue.app_comments[0].body
    assert "The change breaks `tests/test_price.py" in issue.app_comments[0].body
    assert "12 != 4" in scenario.model.turns[-1].prompt

    scenario.model.respond_once(REVIEW_HEADING, CLEAN_REVIEW)
    second_issue = await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes("eyes", "comment")
    assert "an earlier run could not fix it: `price.py:2`" in second_issue.app_comments[0].body


async def test_fixloop_focused_fix_that_breaks_another_test_is_a_draft(scenario):
    repo = await scenario.create_repository(
        create_project_files() | TEST_RELYING_ON_DEFECT, settings=FOCUSED_SETTINGS
    )
    script_round(scenario.model)

    await scenario.post_command("/janitor fixloop --max-rounds 1")
    await scenario.assert_writes(*DELIVERY_WRITES)

    assert (repo.pulls[0].title, repo.pulls[0].draft) == ("Multiply the price (tests fail)", True)


async def test_fixloop_omissions_are_listed_after_a_retry(scenario):
    repo = await scenario.create_repository(create_project_files(), settings=FOCUSED_SETTINGS)
    script_round(
        scenario.model,
        files=create_valid_fix("price")
        | {"price.py.orig": BUGGY_SOURCE, "GEMINI.md": "Multiply.\n"},
    )
    scenario.model.respond_once(REVIEW_HEADING, hang := Hang())
    issue = await scenario.post_command("/janitor fixloop")
    await asyncio.wait_for(hang.reached.wait(), 60)
    await scenario.post_command("/janitor stop", on=issue)
    await scenario.assert_writes(*["eyes", "comment"] * 2)

    scenario.model.respond_once(REVIEW_HEADING, CLEAN_REVIEW)
    await scenario.post_command("/janitor retry", on=issue)
    await scenario.assert_writes(*DELIVERY_WRITES)

    [pull] = repo.pulls
    assert (pull.title, pull.draft, pull.changed_files) == (
        "Multiply the price (incomplete)",
        True,
        2,
    )
    assert "- `GEMINI.md` (a protected path)\n- `price.py.orig` (a backup" in pull.body


async def test_fixloop_full_profile_runs_whole_suite_after_each_fix(scenario):
    await scenario.create_repository(
        create_project_files() | TEST_RELYING_ON_DEFECT, settings=FOCUSED_SETTINGS
    )
    script_round(scenario.model)
    scenario.model.respond_once(RETRY_HEADING, create_fix_answer())

    issue = await scenario.post_command("/janitor fixloop --test-profile full")
    await scenario.assert_writes("eyes", "comment")

    assert "⚠️ Stopped on failing tests." in issue.app_comments[0].body
    assert "tests/test_shop.py" in issue.app_comments[0].body


async def test_fixloop_final_full_after_failed_turn_tests_and_delivers_earlier_fixes(
    scenario,
):
    repo = await scenario.create_repository(
        create_project_files() | TEST_RELYING_ON_DEFECT, settings=FOCUSED_SETTINGS
    )
    script_round(scenario.model)
    scenario.model.respond_once(
        REVIEW_HEADING, ReturnHttpStatus(400, {"message": "The model is unwell."})
    )

    issue = await scenario.post_command("/janitor fixloop --test-profile final-full")
    await scenario.assert_writes(*DELIVERY_WRITES)

    [pull] = repo.pulls
    assert (pull.title, pull.draft) == ("Multiply the price (tests fail)", True)
    assert "Now failing: `tests/test_shop.py" in pull.body
    assert "⚠️ Stopped on failing tests." in issue.app_comments[0].body
    assert "The model is unwell" in issue.app_comments[0].body


async def test_fixloop_exhausted_budget_delivers_earlier_fixes_by_repository_conventions(scenario):
    repo = await scenario.create_repository(
        create_project_files(),
        settings="budget: {job: {tokens: 5000}}\nformat: echo '# tidy' >> price.py",
    )
    for number in range(2):
        await scenario.maintainer.push(
            "main", {"README.md": f"{number}\n"}, message=f"docs: say {number}"
        )
    script_round(scenario.model)
    scenario.model.respond_once(REVIEW_HEADING, create_review_answer(create_finding("tax")))
    scenario.model.respond_once(
        FIX_HEADING,
        ReportUsage(TokenUsage(input=9000)),
        WriteFiles({"tax.py": WRONG_SOURCE}),
        create_fix_answer("tax"),
    )

    issue = await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes(*DELIVERY_WRITES)

    [pull] = repo.pulls
    status = issue.app_comments[0].body
    assert (
        "⚠️ The loop did not finish. The job reached its limit of 5,000 tokens. 1 fix, 1 proven."
        in status
    )
    assert "**deferred**. P1 · The tax" in status
    assert (pull.draft, await list_commit_subjects(repo, pull)) == (
        False,
        ["fix: multiply the price"],
    )
    assert await repo.read_file(pull.head_sha, "price.py") == f"{CORRECT_SOURCE}# tidy\n".encode()
    assert await repo.read_file(pull.head_sha, "tax.py") == BUGGY_SOURCE.encode()


async def test_fixloop_ignores_fixes_of_shadow_run(scenario):
    repo = await scenario.create_repository(
        create_project_files(), settings="test: 'true'\nfixloop: {shadow: true, max_rounds: 1}"
    )
    script_round(scenario.model)
    await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes()

    await scenario.maintainer.push(
        "main", {".github/janitor.yml": "verify: ci\nfixloop: {max_rounds: 1}"}
    )
    script_round(scenario.model)
    await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes(*DELIVERY_WRITES)

    assert repo.pulls[0].title == "Multiply the price"


async def test_fixloop_retry_keeps_finished_fixes_and_omits_rejected_ones(
    scenario,
):
    repo = await scenario.create_repository(create_project_files(), settings="verify: ci")
    script_round(scenario.model, "price")
    scenario.model.respond_once(REVIEW_HEADING, create_review_answer(create_finding("tax")))
    scenario.model.respond_once(
        FIX_HEADING,
        WriteFiles({"tax.py": WRONG_SOURCE}),
        create_fix_answer("tax", outcome="not a defect", explanation="It is meant."),
    )
    scenario.model.respond_once(REVIEW_HEADING, hang := Hang())
    issue = await scenario.post_command("/janitor fixloop")
    await asyncio.wait_for(hang.reached.wait(), 60)
    await scenario.post_command("/janitor stop", on=issue)
    await scenario.assert_writes(*["eyes", "comment"] * 2)

    scenario.model.respond_once(REVIEW_HEADING, CLEAN_REVIEW)
    await scenario.post_command("/janitor retry", on=issue)
    await scenario.assert_writes(*DELIVERY_WRITES)

    [pull] = repo.pulls
    status = issue.app_comments[-1].body
    assert (pull.title, pull.draft, pull.changed_files) == ("Multiply the price", True, 2)
    assert "rejected: The tax" in scenario.model.turns[-1].prompt
    assert "⚠️ CLEAN: the last review found no P0 or P1. 1 fix, 0 proven." in status
    assert "With `verify: ci`, no test runs here." in status


async def test_fixloop_final_full_runs_suite_when_first_turn_fails(scenario):
    await scenario.create_repository(create_project_files(), settings=FOCUSED_SETTINGS)
    scenario.model.respond_once(REVIEW_HEADING, ReturnHttpStatus(400))

    issue = await scenario.post_command("/janitor fixloop --test-profile final-full")
    await scenario.assert_writes("eyes", "comment")

    assert "❌" in issue.app_comments[0].body
    assert "The tests pass" in issue.app_comments[0].body


async def test_fixloop_verify_ci_fix_that_deletes_test_stays_draft(scenario):
    repo = await scenario.create_repository(create_project_files(), settings="verify: ci")
    script_round(scenario.model, "price", create_valid_fix("price") | {"tests/test_tax.py": None})
    scenario.model.respond_once(REVIEW_HEADING, CLEAN_REVIEW)

    await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes(*DELIVERY_WRITES)
    await repo.get_or_create_ci().report_check(repo.pulls[0].head_sha, "test", "success")
    await scenario.assert_writes()

    assert repo.pulls[0].draft
    assert "tests weakened" in repo.pulls[0].title
