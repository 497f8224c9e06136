import json

from tests.support.repositories.git import write_files
from tests.support.scripts.reviews import (
    BUG,
    BUGGY_CART,
    FIXED_CART,
    PROJECT,
    REPRODUCTION,
    extract_file_paths,
    render_unit_test,
    script_review,
)

pytest_plugins = ["tests.support.terminal"]


async def test_local_review_uncommitted_changes_prints_findings(shell):
    repo = shell.create_checkout(PROJECT)
    repo.switch("topic", "main")
    repo.commit({"tax.py": "RATE = 2\n"})
    write_files(repo.path, {"cart.py": BUGGY_CART})
    script_review(shell.model, BUG | {"reproduction": REPRODUCTION})

    done = await shell.run("review")

    assert done.code == 1, done
    assert extract_file_paths(shell.model.turns[0].prompt) == ["cart.py", "tax.py"]
    for part in ("1 blocking finding.", "reproduced", BUG["title"], "cart.py:4", "3 != 5"):
        assert part in done.out


async def test_local_review_base_option_selects_diff(shell):
    repo = shell.create_checkout(PROJECT)
    repo.commit({"cart.py": FIXED_CART})
    script_review(shell.model)

    nothing = await shell.run("review")
    clean = await shell.run("review", "--base", "HEAD~1")

    assert (nothing.code, clean.code, len(shell.model.turns)) == (0, 0, 1)
    assert "Nothing to review" in nothing.out
    assert "Clean." in clean.out


async def test_local_review_json_reports_broken_test_despite_clean_answer(shell):
    test = render_unit_test("cart", "self.assertEqual(cart.total([2, 3]), 5)")
    repo = shell.create_checkout(PROJECT | {"tests/test_cart.py": test})
    write_files(repo.path, {"cart.py": BUGGY_CART})
    script_review(shell.model)

    done = await shell.run("review", "--json")

    document = json.loads(done.out)
    [finding] = document["findings"]
    assert (done.code, document["verdict"]) == (1, "attention")
    assert (finding["id"], finding["blocking"]) == ("F1", True)
    assert finding["broken_tests"] == document["verification"]["suite"]["broken"] != []
    assert "Investigate" in done.err
