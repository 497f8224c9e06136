"""Errors that stop a local run before any token is used."""

import pytest

from tests.support.repositories.git import Executable, write_files
from tests.support.scripts.refactor import FILES

pytest_plugins = ["tests.support.terminal"]

NO_KEY = {"JANITOR_MODEL_KEY": None, "JANITOR_MODEL_URL": None}
SETTINGS_PATH = ".github/janitor.yml"


def assert_startup_error(shell, result, *expected_fragments):
    assert (result.code, result.err.count("\n"), shell.model.turns) == (2, 1, []), result
    assert [fragment for fragment in expected_fragments if fragment not in result.err] == []
    assert not list(shell.state.glob("local/work/*"))


@pytest.mark.parametrize(
    ("arguments", "variables", "files", "expected_fragments"),
    [
        ("refactor --repo ..", {}, {}, ["not inside a git checkout", "--repo"]),
        ("review --base nowhere", {}, {}, ["no revision `nowhere`", "--base"]),
        ("build", {}, {}, ["needs a prompt"]),
        ("refactor --cycles 0", {}, {}, ["`--cycles`", "1"]),
        ("refactor --agent nobody", {}, {}, ["`--agent`", "`nobody`", "`claude`"]),
        ("refactor --agent claude", {}, {}, ["janitor agents install claude"]),
        ("refactor", {"CODEX_BIN": "/no/codex"}, {}, ["/no/codex", "CODEX_BIN"]),
        ("refactor", NO_KEY, {}, ["JANITOR_MODEL_KEY", "janitor auth login"]),
        (
            "refactor",
            {},
            {SETTINGS_PATH: "refactor:\n  cycles: many\n"},
            [SETTINGS_PATH, "Line 2", "refactor.cycles"],
        ),
        (
            "refactor --config op.yml",
            {},
            {"op.yml": "agnets: {}\n"},
            ["op.yml", "Line 1", "`agents`"],
        ),
        (
            "refactor",
            {"JANITOR_STATE_DIR": "price.sh"},
            {},
            ["price.sh cannot be written", "JANITOR_STATE_DIR"],
        ),
        ("refactor --resume", {}, {}, ["no unfinished `refactor`"]),
    ],
)
async def test_local_startup_error_is_one_line_with_cause(
    shell, arguments, variables, files, expected_fragments
):
    write_files(shell.create_checkout(FILES).path, files)

    result = await shell.run(*arguments.split(), **variables)

    assert_startup_error(shell, result, *expected_fragments)
    assert result.out == ""
    assert not list(shell.state.glob("*.log"))


async def test_local_refactor_without_commits_fails(shell):
    shell.create_checkout()
    assert_startup_error(shell, await shell.run("refactor"), "no commits", "janitor build")


async def test_local_run_with_old_git_fails(shell):
    shell.create_checkout(FILES)
    write_files(shell.home, {"bin/git": Executable("#!/bin/sh\necho git version 2.37.9\n")})
    assert_startup_error(
        shell, await shell.run("refactor", PATH=shell.home / "bin"), "2.37.9", "2.38"
    )


async def test_local_run_without_sandbox_support_fails(shell):
    shell.create_checkout(FILES)
    shell.forbid_user_namespaces()
    assert_startup_error(shell, await shell.run("refactor"), "The sandbox cannot start")


async def test_local_run_with_invalid_codex_binary_fails(shell):
    shell.create_checkout(FILES)
    assert_startup_error(
        shell, await shell.run("refactor", "--codex-bin", "/bin/false"), "--codex-bin"
    )


async def test_local_setup_failure_names_log_file(shell):
    shell.create_checkout(FILES)

    result = await shell.run("refactor", "--setup", "echo first words; echo no such package; false")

    [log] = shell.state.glob("*.log")
    assert_startup_error(shell, result, "no such package", str(log))
    assert "| first words" in log.read_text()
