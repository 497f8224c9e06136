import json

import pytest

from tests.support.repositories.git import read_files, write_files
from tests.support.scripts.reviews import BUGGY_CART, PROJECT, REPRODUCTION

pytest_plugins = ["tests.support.terminal"]

TEST_PATH = REPRODUCTION[0]["path"]


@pytest.fixture
def repo(shell):
    """The model's variables are removed, because `bisect` must not need them."""
    shell.variables = {name: shell.variables[name] for name in ("PATH", "JANITOR_STATE_DIR")}
    return shell.create_checkout(PROJECT)


async def test_bisect_with_untracked_test_skips_unbuildable_commit(shell, repo):
    base = repo.head
    unbuildable = repo.commit({"cart.py": "def total(:\n"})
    repo.commit(PROJECT)
    culprit = repo.commit({"cart.py": BUGGY_CART}, "Skip the header")
    write_files(repo.path, {TEST_PATH: REPRODUCTION[0]["content"]})
    before = read_files(repo.path)

    result = await shell.run("bisect", TEST_PATH, "--good", base, "--json")

    report = json.loads(result.out)
    assert (result.code, report["commit"]) == (0, {"sha": culprit, "subject": "Skip the header"})
    states = {entry["commit"]: entry["state"] for entry in report["results"]}
    assert states[unbuildable] == "unknown"
    assert read_files(repo.path) == before


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["tests/test_missing.py"], "There is no file `tests/test_missing.py`"),
        (["cart.py"], "`cart.py` is not a test"),
        (["--base", "HEAD"], "is not older than `--head`"),
        (["tests/test_cart.py::test_missing"], "no selected test ran"),
    ],
)
async def test_bisect_with_bad_argument_exits_2(shell, repo, arguments, expected_error):
    result = await shell.run("bisect", *arguments)

    assert result.code == 2
    assert expected_error in result.err
