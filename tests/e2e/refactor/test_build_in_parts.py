"""`build` may take only the first part of a large request."""

from tests.support.scripts.refactor import FILES, PLAN, SETTINGS, script_refactor


async def test_build_partial_plan_lists_remainder_and_keeps_issue_open(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    script_refactor(scenario.model)
    scenario.model.respond_once("# Plan", PLAN | {"remainder": "Discounts."})

    issue = await scenario.post_command("/janitor build --improvements 0 --review 0")
    await scenario.assert_writes("eyes", "comment", "push", "pull")
    await scenario.maintainer.merge(repo.pulls[0])

    assert "### Left for later\n\nDiscounts." in repo.pulls[0].body
    assert issue.state == "open"
