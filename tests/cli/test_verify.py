import json

import pytest

from tests.support.repositories.git import read_files, write_files

pytest_plugins = ["tests.support.terminal"]

CART = (
    "def total(cents):\n    return cents\n\n\ndef shipping(cents):\n    return 0 if {} else 495\n"
)
TEST = (
    "import unittest, cart\nclass CartTest(unittest.TestCase):\n"
    "    def test_total(self): self.assertEqual(cart.total(1), 1)\n"
)
PROBE = "import cart\nfor cents in (4999, 5000, 5001): print(cents, cart.shipping(cents))\n"


@pytest.fixture
def shell(shell):
    """Remove the model's variables, which `verify` must not need."""
    shell.variables = {name: shell.variables[name] for name in ("PATH", "JANITOR_STATE_DIR")}
    return shell


@pytest.fixture
def repo(shell):
    return shell.create_checkout({"cart.py": CART.format("cents >= 5000"), "test_cart.py": TEST})


async def test_verify_passing_change_lists_uncovered_lines_as_json(shell, repo):
    repo.commit({"cart.py": CART.format("cents > 5000")})

    result = await shell.run("verify", "--base", "HEAD~", "--json")

    report = json.loads(result.out)
    assert (result.code, report["verdict"], report["suite"]["verdict"]) == (0, "passed", "holds")
    assert report["uncovered"] == [{"path": "cart.py", "line": 6}]
    assert (report["proof"], report["probe"]) == (None, None)


async def test_verify_with_untracked_probe_shows_difference_and_exits_1(shell, repo):
    repo.commit({"cart.py": CART.format("cents > 5000")})
    write_files(repo.path, {"probe.py": PROBE})
    before = read_files(repo.path)

    result = await shell.run("verify", "--base", "HEAD~", "--probe", "python probe.py")

    assert result.code == 1
    assert result.out.endswith("- 5000 0\n+ 5000 495\n\nVerdict: failed.\n")
    assert read_files(repo.path) == before


async def test_verify_with_probe_outside_checkout_counts_its_lines(shell, repo, tmp_path):
    repo.commit({"cart.py": CART.format("5000 <= cents")})
    write_files(tmp_path, {"probe.py": PROBE})

    probe = f"python {tmp_path}/probe.py"
    result = await shell.run("verify", "--base", "HEAD~", "--probe", probe, "--json")

    report = json.loads(result.out)
    assert (result.code, report["probe"]["verdict"], report["uncovered"]) == (0, "same", [])


async def test_verify_change_with_test_reports_proof(shell, repo):
    new_test = TEST.replace("cart.total(1), 1", "cart.shipping(5000), 495")
    repo.commit({"cart.py": CART.format("cents > 5000"), "test_shipping.py": new_test})

    result = await shell.run("verify", "--base", "HEAD~", "--json")

    report = json.loads(result.out)
    assert (result.code, report["proof"]["verdict"], report["uncovered"]) == (0, "proven", [])


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--probe", " "], "`--probe` is empty"), (["--test", "no-such-runner"], "could not run")],
)
async def test_verify_with_bad_option_exits_2(shell, repo, options, message):
    result = await shell.run("verify", "--base", "HEAD", *options)

    assert result.code == 2
    assert message in result.err
