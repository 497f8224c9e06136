from app.demo.model import RunShell, WriteFiles
from tests.support.scripts.refactor import (
    BROKEN_PRICE,
    CLEAN_REVIEW,
    DONE,
    FILES,
    NO_CHANGE_PLAN,
    PLAN,
    PRICE,
    REFACTORED_PRICE,
    REVIEWED_SETTINGS,
    SETTINGS,
    SINGLE_SESSION_SETTINGS,
    UNCHANGED_PLAN,
    script_refactor,
)

PULL_OPENED_WRITES = ("eyes", "comment", "push", "pull")


async def test_refactor_opens_tested_pull_in_four_turns(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    script_refactor(scenario.model)
    scenario.model.respond_once(
        "# Plan", WriteFiles({"PLAN.md": "my plan", "README.md": "defaced"}), PLAN
    )
    scenario.model.respond_once("# Improve", WriteFiles({"notes.md": "more"}), UNCHANGED_PLAN)

    issue = await scenario.post_command("/janitor refactor the pricing")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    [pull] = repo.pulls
    [status] = issue.app_comments
    assert (pull.title, pull.base, pull.draft) == ("Compute the price in one step", "main", False)
    assert pull.head.startswith("janitor/")
    assert await repo.read_file(pull.head, "price.sh") == REFACTORED_PRICE.encode()
    assert pull.changed_files == 1, "edits made while planning are thrown away"
    for part in ("sh tests/check.sh", PLAN["purpose"], "Do nothing", "2 sessions · 4 turns"):
        assert part in pull.body
    assert "Closes" not in pull.body
    assert f"✅ Opened #{pull.number}." in status.body
    assert "refactor --cycles 1 --improvements 4 --review 5 the pricing" in status.body
    plan, improve, implement, review = scenario.model.turns
    assert plan.session == improve.session == implement.session != review.session
    assert "the pricing" in plan.prompt


async def test_refactor_with_nothing_to_do_succeeds_after_one_turn(scenario):
    await scenario.create_repository(FILES, settings=SETTINGS)
    scenario.model.respond_once("# Plan", NO_CHANGE_PLAN)

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")

    assert "✅ Nothing worth doing." in issue.app_comments[0].body
    assert NO_CHANGE_PLAN["purpose"] in issue.app_comments[0].body
    assert len(scenario.model.turns) == 1


async def test_refactor_that_breaks_tests_is_draft_after_two_repairs(scenario):
    repo = await scenario.create_repository(FILES, settings=REVIEWED_SETTINGS)
    script_refactor(
        scenario.model,
        WriteFiles({"price.sh": BROKEN_PRICE}),
        done=DONE | {"description": "All tests pass!"},
    )
    scenario.model.respond_always(
        "# Repair", RunShell("echo '# fixed' >> price.sh"), {"summary": "Fixed, honestly."}
    )

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    [pull] = repo.pulls
    assert pull.draft
    assert pull.title.endswith("(tests fail)")
    assert "3 widgets at 4 should cost 12" in pull.body
    assert "⚠️" in issue.app_comments[0].body
    repairs = scenario.model.list_turns("# Repair")
    assert len(repairs) == 2
    assert "3 widgets at 4 should cost 12" in repairs[0].prompt
    assert not scenario.model.list_turns("# Review")


async def test_refactor_repaired_change_is_ready(scenario):
    repo = await scenario.create_repository(FILES, settings=REVIEWED_SETTINGS)
    script_refactor(scenario.model, WriteFiles({"price.sh": BROKEN_PRICE}))
    scenario.model.respond_once(
        "# Repair",
        WriteFiles({"price.sh": REFACTORED_PRICE}),
        {"summary": "It added where it should multiply."},
    )

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert not repo.pulls[0].draft
    assert await repo.read_file(repo.pulls[0].head, "price.sh") == REFACTORED_PRICE.encode()


async def test_refactor_that_empties_test_is_draft(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(
        scenario.model, WriteFiles({"price.sh": BROKEN_PRICE, "tests/check.sh": "true\n"})
    )
    scenario.model.respond_always("# Repair", {"summary": "Nothing to repair."})

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert repo.pulls[0].draft
    assert "tests/check.sh" in repo.pulls[0].body


async def test_refactor_claimed_change_without_edit_opens_no_pull(scenario):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model, RunShell("true"))

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")

    assert "⚠️ No change was made." in issue.app_comments[0].body


async def test_refactor_phases_repeat_while_material_up_to_limit(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    script_refactor(scenario.model)
    scenario.model.respond_always(
        "# Improve",
        lambda _: {"material": True, "plan": PLAN | {"context": f"{len(scenario.model.turns)}"}},
    )
    correction = {"summary": "Explained the function.", "material": True, "concerns": []}
    scenario.model.respond_once(
        "# Review the change", RunShell("echo '# quantity, unit price' >> price.sh"), correction
    )
    scenario.model.respond_once(
        "# Review the change again",
        RunShell("echo '# in cents' >> price.sh"),
        correction | {"material": False},
    )

    await scenario.post_command("/janitor refactor --improvements 2")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert [len(scenario.model.list_turns(phase)) for phase in ("# Improve", "# Review")] == [2, 2]
    assert (await repo.read_file(repo.pulls[0].head, "price.sh")).endswith(b"# in cents\n")
    assert "Explained the function." in repo.pulls[0].body


async def test_refactor_broken_by_reviewer_is_draft(scenario):
    repo = await scenario.create_repository(FILES, settings=REVIEWED_SETTINGS)
    script_refactor(scenario.model)
    scenario.model.respond_once(
        "# Review the change", WriteFiles({"price.sh": BROKEN_PRICE}), CLEAN_REVIEW
    )
    scenario.model.respond_once("# Repair", {"summary": "I cannot see it."})

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert repo.pulls[0].draft


async def test_refactor_cycles_have_numbered_stages_and_one_commit_each(scenario):
    repo = await scenario.create_repository(
        FILES, settings=SETTINGS + "refactor: {cycles: 3, improvements: 0, review: 0}"
    )
    scenario.model.respond_once("# Plan", PLAN)
    scenario.model.respond_once("# Implement", WriteFiles({"price.sh": REFACTORED_PRICE}), DONE)
    scenario.model.respond_once("# Plan", PLAN)
    scenario.model.respond_once(
        "# Implement", WriteFiles({"README.md": "# Prices\n"}), DONE | {"title": "Name the project"}
    )
    scenario.model.respond_once("# Plan", NO_CHANGE_PLAN)

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert len(repo.pulls[0].commits) == 2
    assert "cycle 1: implement → cycle 1: test → cycle 2: plan" in issue.app_comments[0].body
    assert DONE["title"] in scenario.model.list_turns("# Plan")[1].prompt


async def test_build_from_issue_without_tests_is_draft(scenario):
    repo = await scenario.create_repository(
        {"README.md": "# Nothing here yet\n"}, settings="refactor: {improvements: 0, review: 0}"
    )
    script_refactor(scenario.model, WriteFiles({"greet.sh": "echo hello\n"}))

    issue = await scenario.maintainer.open_issue(
        "Add a greeting", "It should say hello.\n\n/janitor build"
    )
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    [pull] = repo.pulls
    assert "It should say hello." in scenario.model.turns[0].prompt
    assert f"Closes #{issue.number}" in pull.body
    assert pull.draft
    assert pull.title.endswith("(not tested)")


async def test_build_in_empty_repository_reports_reason(scenario):
    await scenario.create_repository()

    issue = await scenario.post_command("/janitor build a calculator")
    await scenario.assert_writes("eyes", "comment")

    assert "has no commits" in issue.app_comments[0].body


async def test_refactor_on_pull_edits_only_its_files_and_targets_its_branch(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    user_pull = await scenario.maintainer.open_pull(
        "feat/機能(x),#12", {"price.sh": PRICE + "# soon: discounts\n"}
    )
    head = user_pull.head_sha
    script_refactor(
        scenario.model, WriteFiles({"price.sh": REFACTORED_PRICE, "README.md": "# Rewritten\n"})
    )

    await scenario.post_command("/janitor refactor", on=user_pull)
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    bot_pull = repo.pulls[-1]
    assert (bot_pull.base, bot_pull.changed_files, user_pull.head_sha) == (user_pull.head, 1, head)
    assert "`README.md` (outside this pull request)" in bot_pull.body


async def test_refactor_on_fork_posts_suggestions_and_pushes_nothing(scenario):
    repo = await scenario.create_repository(
        {**FILES, "price.sh": "# to do\n"}, settings=SINGLE_SESSION_SETTINGS
    )
    pull = await scenario.outsider.open_pull("main", {"price.sh": PRICE}, fork=True)
    script_refactor(
        scenario.model, WriteFiles({"price.sh": REFACTORED_PRICE, "NOTES.md": "A new file.\n"})
    )

    await scenario.post_command("/janitor refactor", on=pull)
    await scenario.assert_writes("eyes", "comment", "review")

    [review] = pull.reviews
    [suggestion] = review.comments
    assert (suggestion.thread.original.start_line, suggestion.line) == (2, 4)
    assert suggestion.body == "```suggestion\n  echo $(($1 * $2))\n```"
    assert "+A new file." in review.body
    assert list(repo.branches) == ["main"]


async def test_refactor_on_fork_with_rejected_suggestions_posts_patch(scenario):
    await scenario.create_repository(
        {**FILES, "price.sh": "# to do\n"}, settings=SINGLE_SESSION_SETTINGS
    )
    pull = await scenario.outsider.open_pull("main", {"price.sh": PRICE}, fork=True)
    script_refactor(scenario.model)
    scenario.github.faults.fail("pulls/create-review", 422)

    await scenario.post_command("/janitor refactor", on=pull)
    await scenario.assert_writes("eyes", "comment", "review")

    [review] = pull.reviews
    assert not review.comments
    assert "+  echo $(($1 * $2))" in review.body


async def test_refactor_superseded_by_push_shows_patch(scenario):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    pull = await scenario.maintainer.open_pull("topic", {"price.sh": PRICE + "# one\n"})
    script_refactor(scenario.model)

    async def push_during_turn(_):
        await scenario.maintainer.push("topic", {"README.md": "moved on\n"})

    scenario.model.respond_once(
        "# Implement", WriteFiles({"price.sh": REFACTORED_PRICE}), push_during_turn, DONE
    )

    await scenario.post_command("/janitor refactor", on=pull)
    await scenario.assert_writes("eyes", "comment")

    assert "has new commits" in pull.app_comments[0].body
    assert "+  echo $(($1 * $2))" in pull.app_comments[0].body
