"""`janitor fixloop` on a checkout."""

from app.demo.model import WriteFiles
from tests.support.packages import download_sdist, get_pytest_toolchain, read_project_files
from tests.support.scripts.fixloop import (
    CLEAN_REVIEW,
    FIX_HEADING,
    REVIEW_HEADING,
    create_finding,
    create_fix_answer,
    create_project_files,
    create_review_answer,
    script_round,
)

pytest_plugins = ["tests.support.terminal"]


async def test_local_fixloop_history_file_is_uncommitted_and_used_by_next_run(shell):
    repo = shell.create_checkout(create_project_files())
    (repo.path / ".codex").mkdir()
    (repo.path / ".codex/review-loop.prompts.md").write_text(
        "# Review Prompt\nFrom the file.\n# Fix Prompt\nBe brief."
    )
    (shell.home / "codex").mkdir()
    (shell.home / "codex/review-loop.config.md").write_text("max_loop: 1")
    script_round(shell.model)

    result = await shell.run(
        "fixloop", "--review-prompt", "From the flag.", CODEX_HOME=shell.home / "codex"
    )

    assert result.code == 1, result
    assert "Reached the cap of 1 round" in result.out
    review, fix = shell.model.turns
    assert ("From the flag." in review.prompt, "From the file." in review.prompt) == (True, False)
    assert "Be brief." in fix.prompt
    assert repo.git("diff", "--name-only", "HEAD", result.branch).split() == [
        "price.py",
        "tests/test_price_of_many.py",
    ]
    commit = repo.git("rev-parse", result.branch).strip()

    shell.model.respond_once(REVIEW_HEADING, create_review_answer(create_finding()))
    shell.model.respond_once(REVIEW_HEADING, CLEAN_REVIEW)
    second_result = await shell.run("fixloop")

    assert second_result.code == 0, second_result
    history_text = (repo.path / ".codex/review-loop.md").read_text()
    for expected_text in (
        "**proven**",
        "The price is added",
        "Test: `tests/test_price_of",
        "`python -m unittest`",
        commit,
    ):
        assert expected_text in history_text
    assert "Round 1, **repeated**" in history_text
    assert "Round 2, **clean**" in history_text


async def test_local_fixloop_invalid_config_fails_before_any_turn(shell):
    shell.create_checkout(
        create_project_files() | {".codex/review-loop.config.md": "\nmax_loop: -1\n"}
    )

    result = await shell.run("fixloop")

    [line] = result.err.splitlines()
    assert result.code == 2
    assert "review-loop.config.md are not valid. Line 2:" in line
    assert not shell.model.turns


async def test_local_fixloop_dry_run_lists_stages(shell):
    shell.create_checkout(create_project_files())

    result = await shell.run(
        "fixloop", "--dry-run", "--max-rounds", "3", "--test-profile", "final-full"
    )

    assert "each round, up to 3: review" in result.out
    assert "whole suite" in result.out
    assert not shell.model.turns


async def test_local_fixloop_proves_real_project_fix_with_pytest(shell):
    before, after = (
        read_project_files(download_sdist("toolz", version)) for version in ("1.1.0", "1.2.0")
    )
    shell.create_checkout(before | {".github/janitor.yml": "setup: ''"})
    source = "toolz/itertoolz.py"
    tests = "toolz/tests/test_itertoolz.py"
    line = before[source].decode().splitlines().index("def interpose(el, seq):") + 1
    shell.model.respond_once(
        REVIEW_HEADING,
        create_review_answer(
            create_finding(path=source, line=line, title="interpose fails on an empty sequence")
        ),
    )
    shell.model.respond_once(
        FIX_HEADING,
        *(WriteFiles({path: after[path].decode()}) for path in (source, tests)),
        create_fix_answer(),
    )
    shell.model.respond_once(REVIEW_HEADING, CLEAN_REVIEW)

    config = shell.write_config(sandbox={"toolchains": [str(get_pytest_toolchain())]})
    result = await shell.run(
        "fixloop", "--state-dir", "repo", "--test-profile", "final-full", *config
    )

    assert result.code == 0, result
    assert "test_interpose" in result.out
    assert "The whole suite: The tests are no worse" in result.out
