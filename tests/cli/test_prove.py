import json

import pytest

from tests.support.repositories.git import read_files, write_files

pytest_plugins = ["tests.support.terminal"]

TEST_SOURCE = (
    "import unittest, answer\nclass A(unittest.TestCase):\n    def test_it(self): "
    "self.assertEqual(answer.it, 42)\n"
)
TEST_FLAGS = ("--test", "python -m unittest")


@pytest.fixture
def repo(shell):
    repo = shell.create_checkout(
        {"answer.py": "it = 41", "test_old.py": TEST_SOURCE.replace("42", "answer.it")}, "checkout"
    )
    repo.commit({"answer.py": "it = 42", "test_answer.py": TEST_SOURCE})
    return repo


@pytest.fixture
def shell(shell):
    """Remove the model's variables, which `prove` must not need."""
    shell.variables = {name: shell.variables[name] for name in ("PATH", "JANITOR_STATE_DIR")}
    return shell


async def test_prove_proven_fix_shows_both_runs_and_leaves_checkout_unchanged(shell, repo):
    write_files(repo.path, {"answer.py": "uncommitted"})
    before = read_files(repo.path)
    result = await (await shell.start("prove", "--base", "HEAD~")).wait_for_exit()
    assert result.code == 0, result.err
    assert result.out.startswith("No `test` is set, so Janitor chose `python -m unittest`.")
    assert "41 != 42" in result.out
    assert result.out.splitlines()[-1].startswith(
        "Proven. `test_answer.py::A::test_it` failed twice"
    )
    assert read_files(repo.path) == before


async def test_prove_unproven_change_exits_1_with_json(shell, repo):
    repo.commit({"test_more.py": TEST_SOURCE})
    shell.cwd = repo.path.parent
    result = await shell.run(
        "prove", "--repo", "checkout", "--base", "main~", "--head", "main", *TEST_FLAGS, "--json"
    )
    report = json.loads(result.out)
    assert (result.code, report["proven"], report["verdict"]) == (1, False, "unproven")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--base", "nowhere"), "no revision `nowhere`"),
        (("--base", "HEAD", "--repo", ".."), "not inside a git checkout"),
        (("--base", "HEAD~", "--test", ""), "--test"),
        (("--base", "HEAD~", "--setup", "echo no such package; false"), "no such package"),
        (("--base", "HEAD~", "--test", "no-such-program"), "not found"),
    ],
)
async def test_prove_error_is_one_line(shell, repo, arguments, message):
    result = await shell.run("prove", *arguments)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1), result.err
    assert message in result.err
