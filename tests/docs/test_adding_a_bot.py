"""The example bot, taken from its page and run in a real service."""

import shutil

from app.demo.model import WriteFiles
from tests.support.docs import PAGES, ROOT, find_code_blocks
from tests.support.scripts.reviews import PROJECT, render_unit_test

FILES = dict(
    block.removeprefix("# ").split("\n", 1) for block in find_code_blocks(PAGES["adding-a-bot.md"])
)


def apply_diff(text, diff):
    lines = diff.splitlines(keepends=True)
    for context, added in zip(lines[::2], lines[1::2], strict=True):
        assert context[1:] in text
        text = text.replace(context[1:], context[1:] + added[1:], 1)
    return text


def test_example_bot_is_under_60_lines():
    assert sum(text.count("\n") for text in FILES.values()) < 60


async def test_example_bot_opens_tested_pull_request(start_isolated_scenario, tmp_path):
    source = tmp_path / "source"
    for package in ("bots", "prompts"):
        shutil.copytree(ROOT / package, source / package)
    for name, text in FILES.items():
        file = source / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(apply_diff(file.read_text(), text) if file.exists() else text)
    scenario = await start_isolated_scenario(variables={"PYTHONPATH": str(source)})
    repo = await scenario.create_repository(
        PROJECT, settings="cover: {instructions: Use whole numbers.}"
    )
    test = render_unit_test("cart", "self.assertEqual(cart.total([2, 3]), 5)")
    scenario.model.respond_once(
        "# Add missing tests", WriteFiles({"tests/test_sum.py": test}), {"title": "Test the sum"}
    )

    issue = await scenario.post_command("/janitor cover the total")
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    [pull] = repo.pulls
    [turn] = scenario.model.turns
    assert (pull.title, pull.draft) == ("Test the sum", False)
    assert "2 passed" in pull.body
    assert f"✅ Opened #{pull.number}." in issue.app_comments[0].body
    assert "the total" in turn.prompt
    assert "Use whole numbers." in turn.prompt
