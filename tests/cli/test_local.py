"""Local runs, through the real command."""

import asyncio
import os
import re
from contextlib import suppress
from pathlib import Path

from app.demo.model import Hang, RunShell, SendMessage, WriteFiles
from app.text.terminal import strip_control_characters
from tests.support.repositories.git import Executable, Symlink, read_files, write_files
from tests.support.scripts.refactor import (
    BROKEN_PRICE,
    DONE,
    FILES,
    NO_CHANGE_PLAN,
    PLAN,
    REFACTORED_PRICE,
    SETTINGS,
    script_refactor,
)

pytest_plugins = ["tests.support.terminal"]

PROJECT = FILES | {".github/janitor.yml": SETTINGS}
MINIMAL_STAGE_FLAGS = ("--improvements", "0", "--review", "0")


def snapshot_checkout(repo):
    """Return all files of `repo`, except git objects and Janitor's branches."""
    git = {
        name: data
        for name, data in read_files(repo.path / ".git").items()
        if "janitor/" not in name
    }
    return read_files(repo.path, without=".git"), {
        name: data for name, data in git.items() if "objects/" not in name
    }


async def test_local_refactor_creates_branch_and_leaves_checkout_unchanged(shell):
    repo = shell.create_checkout(PROJECT)
    repo.git("config", "user.name", "maintainer")
    repo.git("config", "user.email", "maintainer@example.com")
    write_files(repo.path, {"README.md": "stashed"})
    repo.git("stash")
    write_files(repo.path, {"README.md": "staged"})
    repo.git("add", "README.md")
    write_files(repo.path, {"README.md": "unstaged", "notes.txt": "untracked"})
    before = snapshot_checkout(repo)
    script_refactor(
        shell.model,
        SendMessage("One expression will do."),
        RunShell("cat README.md *.txt"),
        WriteFiles({"price.sh": REFACTORED_PRICE}),
    )
    shell.cwd = repo.path / "tests"

    # Unlike `shell.run`, `shell.start` tests the start-up of a new interpreter.
    running = await shell.start("refactor", "look at", "the price")
    result = await running.wait_for_exit()

    assert (result.code, result.err) == (0, ""), result
    assert snapshot_checkout(repo) == before
    assert (
        repo.git("log", "--format=%an: %s", f"main..{result.branch}")
        == "maintainer: Compute the price in one step"
    )
    assert repo.git("diff", "--name-only", "main", result.branch) == "price.sh"
    assert "look at the price" in shell.model.turns[0].prompt
    assert "# Widgets" in shell.model.list_turns("# Implement")[0].outputs[0]
    assert re.findall(r"(?m)^✓ (.*) · \d+ s · [\d,]+ tokens", result.out) == [
        *("plan", "improve 1", "implement", "test", "review 1")
    ]
    for expected_text in (
        "uncommitted changes are excluded",
        "  One expression will do.\n",
        f"git merge {result.branch}\n",
    ):
        assert expected_text in result.out
    assert "Files changed\n\n- price.sh (modified, +1 −3)" in result.out
    assert "\x1b" not in result.out

    [log] = shell.state.glob("*.log")
    assert re.fullmatch(r"widgets-\d{8}T\d{6}Z\.log", log.name)
    assert log.stat().st_mode & 0o077 == 0
    for logged in (
        "One expression will do.",
        "cat README.md",
        "$ sh tests/check.sh",
        "stage review 1: finished",
    ):
        assert logged in result.log
    assert not list(shell.state.glob("local/work/*"))


async def test_local_refactor_with_failing_tests_exits_1_and_saves_description(shell):
    repo = shell.create_checkout(FILES)
    script_refactor(shell.model, WriteFiles({"price.sh": BROKEN_PRICE}))
    shell.model.respond_always("# Repair", {"summary": "No idea."})
    shell.cwd = shell.home

    result = await shell.run(
        "refactor", "--repo", "widgets", "--test", "sh tests/check.sh", *MINIMAL_STAGE_FLAGS
    )

    assert result.code == 1, result
    assert "The change is not ready." in result.out
    assert f"git -C {repo.path} merge {result.branch}" in result.out
    assert "uncommitted" not in result.out
    description = Path(re.search(r"description: +(.*)", result.out)[1]).read_text()
    assert description.startswith("# Compute the price in one step (tests fail)")
    assert DONE["description"] in description
    assert "| 3 widgets at 4 should cost 12" in result.log


async def test_local_build_in_empty_repository_creates_first_commit(shell):
    repo = shell.create_checkout()
    script_refactor(shell.model, WriteFiles(FILES))

    result = await shell.run(
        "build", "--prompt", "A price list", "--test", "sh tests/check.sh", *MINIMAL_STAGE_FLAGS
    )

    assert result.code == 0, result
    assert "A price list" in shell.model.turns[0].prompt
    repo.git("merge", result.branch)
    assert repo.git("log", "--format=%an: %s") == "Janitor: Compute the price in one step"
    assert read_files(repo.path, without=".git").keys() == FILES.keys()


async def test_local_flags_override_settings_and_agent_output_is_sanitized(shell):
    repo = shell.create_checkout(FILES)
    repo.git("remote", "add", "origin", "git@example.com:acme/widgets.git")
    write_files(
        repo.path,
        {".github/janitor.yml": "setup: exit 1\ntest: exit 1\ninstructions: Prefer short names.\n"},
    )
    write_files(shell.home, {"bin/just": Executable("#!/bin/sh\necho my own just\n")})
    malicious_text = f"\x1b]0;title\x07\x1b[2J[red]a[/red] :smile: <T> \x9b31m {shell.model.key}"
    shell.model.respond_once(
        "# Plan",
        SendMessage(malicious_text),
        RunShell("just; ls"),
        NO_CHANGE_PLAN | {"purpose": malicious_text},
    )
    config = shell.write_config(
        agents={"deep": {"model": "of-the-profile"}},
        repositories={"acme/widgets": {"refactor": {"instructions": "Mind the cents."}}},
    )

    flags = (
        "--agent",
        "deep",
        "--model",
        "of-the-flag",
        "--effort",
        "low",
        "--setup",
        "echo set up > /env/mark",
    )
    result = await shell.run("refactor", *flags, *config, PATH=f"{shell.home}/bin:/usr/bin:/bin")

    assert result.code == 0, result
    [turn] = shell.model.turns
    assert turn.model == "of-the-flag"
    assert "Prefer short names." in turn.prompt
    assert "Mind the cents." in turn.prompt
    assert "my own just" in turn.outputs[0]
    assert "Agent: codex, of-the-flag, low" in result.out
    assert "echo set up" in result.log
    assert "✓ Nothing worth doing." in result.out
    assert result.out.count("[red]a[/red] :smile: <T> 31m [redacted]") == 2
    assert not re.search(f"[\x1b\x07\x9b]|{shell.model.key}", result.out + result.log)
    assert repo.git("branch", "--list", "janitor/*") == ""


async def test_local_model_defaults_to_user_codex_config(shell):
    shell.create_checkout(PROJECT, name=os.fsdecode(b"not UTF-8 \xe9"))
    write_files(shell.home, {".codex/config.toml": 'model = "my-own"\n'})
    shell.model.respond_once("# Plan", PLAN | {"decision": "blocked"})

    result = await shell.run("refactor", JANITOR_MODEL=None)

    assert (result.code, shell.model.turns[0].model) == (1, "my-own"), result


async def test_dry_run_prints_stages_and_starts_nothing(shell):
    shell.create_checkout(
        FILES | {".github/janitor.yml": "refactor: {improvements: 0, review: 3}\n"}
    )

    result = await shell.run(
        "refactor", "--dry-run", "--cycles", "2", JANITOR_MODEL_KEY=None, JANITOR_MODEL_URL=None
    )

    assert result.code == 0, result
    assert result.out.startswith("janitor refactor --cycles 2 --improvements 0 --review 3\n")
    assert "cycle 2: implement" in result.out
    assert not re.search(r"\d\. .*improve", result.out)
    assert not shell.state.exists()


async def test_live_status_on_terminal_shows_stage_tokens_and_command(shell):
    shell.create_checkout(PROJECT)
    shell.model.respond_once("# Plan", RunShell("echo looking"), hang := Hang(), NO_CHANGE_PLAN)
    controller_fd, terminal_fd = os.openpty()
    running = await shell.start("refactor", output=terminal_fd, TERM="xterm")
    os.close(terminal_fd)

    terminal_output = b""
    while not re.search(
        r"plan · \d+ s · 80 tokens · \$ echo looking",
        strip_control_characters(terminal_output.decode(errors="ignore")),
    ):
        terminal_output += await asyncio.to_thread(os.read, controller_fd, 4096)
    hang.release()
    with suppress(OSError):  # Reading a pty raises EIO once its process has exited.
        while True:
            terminal_output += await asyncio.to_thread(os.read, controller_fd, 4096)
    os.close(controller_fd)

    assert await running.process.wait() == 0
    assert terminal_output.rfind(b"\x1b[?25h") > terminal_output.rfind(b"\x1b[?25l"), (
        "the cursor is shown again"
    )


async def test_refactor_with_branch_named_janitor_uses_another_prefix(shell):
    repo = shell.create_checkout(PROJECT)
    repo.git("branch", "janitor")
    script_refactor(shell.model)

    result = await shell.run("refactor", *MINIMAL_STAGE_FLAGS)

    assert result.code == 0, result
    [branch] = repo.git("branch", "--list", "--format=%(refname:short)", "janitor-2/*").split()
    assert repo.git("diff", "--name-only", "main", branch) == "price.sh"


async def test_refactor_reads_and_protects_symlinked_instructions(shell):
    repo = shell.create_checkout(
        PROJECT | {"AGENTS.md": Symlink("docs/rules.md"), "docs/rules.md": "Prices are integers.\n"}
    )
    script_refactor(
        shell.model,
        WriteFiles({"price.sh": REFACTORED_PRICE}),
        RunShell("echo Anything goes. >> AGENTS.md"),
    )

    result = await shell.run("refactor", *MINIMAL_STAGE_FLAGS)

    assert result.code == 1, result
    assert "Prices are integers." in shell.model.turns[0].prompt
    assert repo.git("diff", "--name-only", "main", result.branch) == "price.sh"
    assert "docs/rules.md (a protected path)" in result.out
