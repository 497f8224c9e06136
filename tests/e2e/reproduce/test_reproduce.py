"""`/janitor reproduce`, from an issue to its comment, and on to `implement`."""

from app.demo.model import WriteFiles
from tests.support.scripts.merges import (
    BUGGY_PROJECT,
    FIX_WITHOUT_TEST,
    REGRESSION_TEST,
    script_implement,
)
from tests.support.scripts.reviews import BUGGY_CART, CART, PROJECT, render_unit_test

WRITE_HEADING = "# Reproduce the bug"
RETRY_HEADING = "# Make the reproduction conclusive"
WRITTEN = {"outcome": "test_written"}


async def request_reproduction(scenario):
    issue = await scenario.outsider.open_issue("Wrong total", "It is 3 for [2, 3].")
    await scenario.post_command("/janitor reproduce", on=issue)
    await scenario.assert_writes("eyes", "comment")
    return issue


async def create_release(scenario, files):
    await scenario.create_repository(files)
    await scenario.maintainer.tag("v1.0.0")


async def test_reproduce_regression_names_commit_and_implement_starts_from_test(scenario):
    await create_release(scenario, PROJECT)
    culprit = await scenario.maintainer.push("main", {"cart.py": BUGGY_CART}, "Skip the header")
    await scenario.maintainer.push("main", {"README.md": "# Cart\n"})
    scenario.model.respond_once(WRITE_HEADING, REGRESSION_TEST, WRITTEN)

    issue = await request_reproduction(scenario)

    comment = issue.app_comments[-1].body
    assert f"Reproduced. Broken by {culprit[:10]} `Skip the header`." in comment
    assert "and passes on `v1.0.0`" in comment
    assert "cart.total([2, 3]), 5" in comment

    script_implement(scenario.model, FIX_WITHOUT_TEST)
    await scenario.post_command("/janitor implement", on=issue)
    await scenario.wait_until_idle()
    scenario.take_new_writes()
    [pull] = scenario.repo.pulls
    assert "✅ Proven. `tests/test_first.py" in pull.body
    assert culprit in scenario.model.turns[-1].prompt


async def test_reproduce_fixed_bug_names_fixing_commit(scenario):
    await create_release(scenario, BUGGY_PROJECT)
    fix = await scenario.maintainer.push("main", {"cart.py": CART}, "Count the first price")
    scenario.model.respond_once(WRITE_HEADING, REGRESSION_TEST, WRITTEN)

    issue = await request_reproduction(scenario)

    assert f"Already fixed. Fixed by {fix[:10]}" in issue.app_comments[-1].body


async def test_reproduce_rejects_import_error_and_unconditional_failure(scenario):
    await scenario.create_repository(BUGGY_PROJECT)
    import_error = WriteFiles({"tests/test_first.py": render_unit_test("basket", "pass")})
    failure = WriteFiles({"tests/test_first.py": render_unit_test("cart", "assert False")})
    scenario.model.respond_once(WRITE_HEADING, import_error, WRITTEN)
    scenario.model.respond_once("import, name or compile error", failure, WRITTEN)
    scenario.model.respond_once("has not seen it pass", FIX_WITHOUT_TEST, WRITTEN)

    issue = await request_reproduction(scenario)

    comment = issue.app_comments[-1].body
    assert "Not reproduced." in comment
    assert "passed on no version of the code" in comment


async def test_reproduce_failure_from_product_edit_is_not_reproduced(scenario):
    await scenario.create_repository(PROJECT)
    answer = WRITTEN | {"missing": "Which prices were in the cart?"}
    scenario.model.respond_once(
        WRITE_HEADING, REGRESSION_TEST, WriteFiles({"cart.py": BUGGY_CART}), answer
    )

    issue = await request_reproduction(scenario)

    comment = issue.app_comments[-1].body
    assert "Not reproduced." in comment
    assert "Which prices were in the cart?" in comment


async def test_reproduce_old_vulnerability_in_public_repository_goes_to_operator(scenario):
    repo = await scenario.create_repository(BUGGY_PROJECT, private=False)
    scenario.model.respond_once(WRITE_HEADING, REGRESSION_TEST, WRITTEN | {"is_security": True})
    scenario.model.respond_once(RETRY_HEADING, FIX_WITHOUT_TEST, WRITTEN)

    issue = await request_reproduction(scenario)

    comment = issue.app_comments[-1].body
    assert "sent to the operator" in comment
    assert "test_first" not in comment
    [report] = (scenario.service.state / "security").glob(f"{repo.id}-*/report.md")
    assert "Reproduced." in report.read_text()
    assert "passes with a trial fix" in report.read_text()
