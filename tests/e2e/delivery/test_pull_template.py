"""The bots whose descriptions the service writes follow the repository's template too."""

from app.demo.model import WriteFiles
from tests.support.scripts import fixloop, patrol, refactor

TEMPLATE = {".github/pull_request_template.md": "## Why this matters\n"}
FILLED = "## Why this matters\n\nCustomers are charged the wrong sum."


async def test_fixloop_fills_pull_template_for_all_fixes(scenario):
    repo = await scenario.create_repository(
        fixloop.create_project_files(2) | TEMPLATE, settings="verify: ci"
    )
    for name, description in (("price", "Only the price."), ("tax", FILLED)):
        scenario.model.respond_once(
            fixloop.REVIEW_HEADING, fixloop.create_review_answer(fixloop.create_finding(name))
        )
        scenario.model.respond_once(
            fixloop.FIX_HEADING,
            WriteFiles(fixloop.create_valid_fix(name)),
            fixloop.create_fix_answer(name, description=description),
        )

    await scenario.post_command("/janitor fixloop --max-rounds 2")
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    prompt = scenario.model.list_turns(fixloop.FIX_HEADING)[1].prompt
    assert "## Why this matters" in prompt
    assert "Multiply the price" in prompt
    assert FILLED in repo.pulls[0].body
    assert "Only the price." not in repo.pulls[0].body


async def test_patrol_fills_pull_template(scenario):
    files = refactor.FILES | TEMPLATE | {"price.sh": refactor.BROKEN_PRICE}
    repo = await scenario.create_repository(files, settings=patrol.SETTINGS)
    patrol.script_repair(scenario.model, answer=patrol.REPAIRED | {"description": FILLED})

    await repo.get_or_create_ci().report_status(repo.branches["main"], "test", "failure")
    await scenario.assert_writes("push", "pull")

    assert "## Why this matters" in scenario.model.turns[0].prompt
    assert FILLED in repo.pulls[0].body
