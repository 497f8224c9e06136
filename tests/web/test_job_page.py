"""The evidence on a real job's page, and what Figures makes of its pull request, in Chromium."""

from app.demo.model import RunShell, WriteFiles
from tests.support.browser import expect
from tests.support.dashboard.client import call_api, open_page
from tests.support.dashboard.layouts import assert_usable_in_each_layout
from tests.support.scripts.refactor import script_refactor
from tests.support.scripts.reviews import render_unit_test

CART = "def total(prices):\n    return sum(prices) + 0\n"
REFACTORED_CART = """def total(prices):
    if prices is None:
        raise ValueError("<img src=x>")
    return sum(prices)
"""
FILES = {
    "cart.py": CART,
    "tests/test_cart.py": render_unit_test("cart", "self.assertEqual(cart.total([2, 3]), 5)"),
}
SETTINGS = "test: python3 -m unittest discover -s tests\nrefactor: {improvements: 0, review: 0}\n"


async def get_pull_counts(scenario):
    await scenario.wait_until_idle()
    [row] = (await call_api(scenario, "/figures")).json()["bot_results"]
    assert row["name"] == "refactor"
    return {name: count for name, count in row.items() if name.startswith("pulls_") and count}


async def test_job_page_shows_evidence_and_figures_page_counts_its_pull(scenario, tab):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    script_refactor(
        scenario.model,
        WriteFiles({"cart.py": REFACTORED_CART, "cart.py.orig": CART}),
        RunShell("echo $((6 * 7)) apples; exit 3"),
    )
    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    await open_page(tab, scenario, f"/cases/{repo.full_name}/1")
    await tab.locator("#jobs").get_by_role("link", name="#2").click()
    await tab.locator("#timeline").get_by_role("link", name="job").first.click()

    await expect(tab.get_by_role("heading", level=1)).to_have_text("Janitor · refactor")
    await expect(tab.locator("#evidence tbody tr")).to_contain_text(
        ["Before the change 1 0 0", "After the change 1 0 0"]
    )
    await expect(tab.locator("#diff ins .run")).to_have_count(2)
    await expect(tab.locator("#diff ins:has(.not-run)")).to_contain_text('("<img src=x>")')
    await expect(tab.locator("#diff ins .k").first).to_have_text("if")
    await expect(tab.locator("#excluded-files")).to_contain_text("cart.py.orig")
    await expect(tab.locator(".transcript-output").last).to_contain_text("42 apples (exit code 3)")
    model_name = scenario.model.turns[-1].request["model"]
    await expect(tab.locator("#cost")).to_contain_text(model_name)
    await expect(tab.locator("#issue-link")).to_have_attribute("href", f"/cases/{repo.full_name}/1")
    github_url = await tab.locator("#github-link").get_attribute("href")
    assert github_url.endswith(f"/{repo.full_name}/pull/2")
    await assert_usable_in_each_layout(tab)

    baseline = (await call_api(scenario, "/repository")).json()["repository"]["survey"]["baseline"]
    assert (baseline["commit"], baseline["run"]["passed"]) == (repo.branches["main"], 1)

    pull = repo.issues_by_number[2]
    assert await get_pull_counts(scenario) == {"pulls_open": 1}
    await scenario.maintainer.close(pull)
    assert await get_pull_counts(scenario) == {"pulls_closed": 1}
    await scenario.maintainer.reopen(pull)
    await scenario.maintainer.set_draft(pull, False)
    await scenario.maintainer.merge(pull)
    assert await get_pull_counts(scenario) == {"pulls_merged": 1}
    message = f"Revert\n\nThis reverts commit {pull.merge_commit}."
    await scenario.maintainer.push("main", {"cart.py": CART}, message=message)
    assert await get_pull_counts(scenario) == {"pulls_reverted": 1}
