"""A bot in `intake.bots` can ask for a repair, but it does not speak for the branch's owner."""

from app.demo.model import WriteFiles
from tests.support.scripts.refactor import FILES, PRICE, REFACTORED_PRICE, SETTINGS

FIXED = {
    "answers": [{"id": "C1", "outcome": "fixed", "note": "Tidied."}],
    "title": "Tidy the price",
}


async def test_fix_requested_by_bot_opens_pull_instead_of_pushing(
    scenario,
):
    repo = await scenario.create_repository(FILES, settings=SETTINGS + "intake: {bots: [helper]}")
    pull = await scenario.maintainer.open_pull("topic", {"price.sh": PRICE + "# per widget\n"})
    scenario.model.respond_once("# Fix", WriteFiles({"price.sh": REFACTORED_PRICE}), FIXED)

    await repo.add_user("helper[bot]").comment(pull, "/janitor fix the total")
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    assert len(pull.commits) == 1
    assert repo.pulls[1].base == "topic"
