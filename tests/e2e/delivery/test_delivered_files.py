"""Each delivery holds the agent's change, and lists its files and what it omits."""

from app.demo.model import RunShell, WriteFiles
from tests.support.scripts.refactor import (
    FILES,
    REFACTORED_PRICE,
    SETTINGS,
    SINGLE_SESSION_SETTINGS,
    script_refactor,
)

PULL_OPENED_WRITES = ("eyes", "comment", "push", "pull")


async def test_refactor_lists_moved_and_excluded_files(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(
        scenario.model, RunShell("mkdir build; git mv README.md build; cp price.sh price.sh.orig")
    )

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    [pull] = repo.pulls
    assert (pull.draft, pull.changed_files) == (False, 1)
    assert "- `build/README.md` (moved from `README.md`)" in pull.body
    assert "### Left out\n\n- `price.sh.orig` (a backup or temporary file)" in pull.body


async def test_build_with_rewritten_move_to_protected_path_is_a_draft_without_either_half(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    move = RunShell("mkdir .cursor; git mv README.md .cursor; echo Rewritten > .cursor/README.md")
    script_refactor(scenario.model, WriteFiles({"price.sh": REFACTORED_PRICE}), move)

    await scenario.post_command("/janitor build")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    [pull] = repo.pulls
    assert (pull.draft, pull.changed_files) == (True, 1)
    assert pull.title.endswith("(incomplete)")
    assert "`README.md` (moved to a path that may not change)" in pull.body


async def test_fix_lists_pushed_and_excluded_files(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    pull = await scenario.maintainer.open_pull("topic", {"README.md": "# Prices\n"})
    await scenario.assert_writes()
    answer = {
        "title": "Tidy the price",
        "answers": [{"id": "C1", "outcome": "fixed", "note": "Done."}],
    }
    scenario.model.respond_always(
        "#",
        WriteFiles({"price.sh": REFACTORED_PRICE}),
        RunShell("sh tests/check.sh > test_output.txt"),
        answer,
    )

    await scenario.post_command("/janitor fix Tidy the price", on=pull)
    await scenario.assert_writes("eyes", "comment", "push")

    status = pull.app_comments[0].body
    assert await repo.read_file(pull.head, "price.sh") == REFACTORED_PRICE.encode()
    assert await repo.read_file(pull.head, "test_output.txt") is None
    assert "### Files changed\n\n- `price.sh` (modified, +1 −3)\n\n" in status
    assert "- `test_output.txt` (captured output)" in status
