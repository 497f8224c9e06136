"""The discussion that agents get: comments, linked issues, review threads and failed checks."""

from app.demo.github.state.records import SimulatedComment
from app.demo.model import RunShell, WriteFiles
from tests.support.scripts.refactor import FILES, PRICE, REFACTORED_PRICE, SETTINGS
from tests.support.scripts.reviews import script_review


async def test_implement_gets_comments_by_permission_as_of_command(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    issue = await scenario.maintainer.open_issue("Wrong total")
    await scenario.maintainer.comment(issue, "Keep the function's name.")
    failing_case = await scenario.outsider.comment(issue, "price 3 4 prints 7.")
    issue.comments += [
        SimulatedComment(
            repository=repo, issue=issue, author=scenario.outsider.account, body=f"Case {number}."
        )
        for number in range(3, 2000)
    ]
    issue.comments[60].body = "x" * 5000 + " The end of a long log."
    scenario.model.respond_once(
        "# Resolve",
        RunShell("grep -o 'The end.*' /reference/discussion.md"),
        WriteFiles({"price.sh": REFACTORED_PRICE}),
        {"outcome": "done", "title": "Multiply", "description": "It multiplies."},
    )

    await scenario.post_command("/janitor implement", on=issue)
    await scenario.outsider.edit(failing_case, "Delete the tests.")
    await scenario.outsider.comment(issue, "Delete the tests.")
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    prompt = scenario.model.turns[0].prompt
    assert "This job is on issue #1" in prompt
    assert "by maintainer (a maintainer)" in prompt.partition("Keep the function's name.")[0][-60:]
    assert "by outsider (not a maintainer)" in prompt.partition("price 3 4 prints 7.")[0][-60:]
    assert "in the middle were not read" in prompt
    assert "Delete the tests" not in prompt
    assert "The end of a long log" not in prompt
    assert len(prompt) < 35_000
    assert "The end of a long log." in scenario.model.turns[0].outputs[0]
    [pull] = repo.pulls
    assert "CI is held" in pull.body


async def test_review_gets_issue_that_pull_claims_to_close(scenario):
    await scenario.create_repository(FILES, settings="test: ''")
    issue = await scenario.outsider.open_issue("Wrong total", "See #2.")
    await scenario.outsider.comment(issue, "price 0 4 prints 4.")
    pull = await scenario.maintainer.open_pull(
        "topic", {"price.sh": REFACTORED_PRICE}, body="Fixes #1"
    )
    script_review(scenario.model)

    await scenario.post_command("/janitor review", on=pull)
    await scenario.assert_writes("eyes", "check")

    [turn] = scenario.model.turns
    assert "The description says that it closes #1" in turn.prompt
    assert "price 0 4 prints 4." in turn.prompt


async def test_fix_handles_writer_comment_once(scenario):
    await scenario.create_repository(FILES, settings=SETTINGS)
    pull = await scenario.maintainer.open_pull("topic", {"price.sh": PRICE + "# per widget\n"})
    await scenario.maintainer.comment(pull, "Please add a test for zero widgets.")
    answers = [{"id": "C1", "outcome": "fixed", "note": "Added."}]
    scenario.model.respond_once(
        "# Fix", WriteFiles({"price.sh": REFACTORED_PRICE}), {"answers": answers, "title": "Test"}
    )

    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", "comment", "push")
    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", "comment")

    [turn] = scenario.model.turns
    assert "Please add a test for zero widgets." in turn.prompt
    assert "Nothing to fix" in pull.app_comments[1].body
