"""Fills a small tmpfs state directory. Mounting it needs a namespace, and so a nested pytest."""

import asyncio
import subprocess
import sys
from contextlib import suppress

from app.demo.model import Hang, WriteFiles
from tests.support.monitoring import fetch_health_problems
from tests.support.scripts.refactor import (
    DONE,
    FILES,
    REFACTORED_PRICE,
    SINGLE_SESSION_SETTINGS,
    script_refactor,
)


def test_full_disk_in_mount_namespace():
    options = ("-q", "--tb=short", "-p", "no:cacheprovider", "-o", "python_functions=run_test_*")
    command = [
        "unshare",
        "--map-root-user",
        "--mount",
        sys.executable,
        "-m",
        "pytest",
        *options,
        __file__,
    ]

    result = subprocess.run(command, capture_output=True, text=True)

    assert "1 passed" in result.stdout, result.stdout + result.stderr


async def run_test_full_disk_rejects_deliveries_and_keeps_work(start_isolated_scenario, tmp_path):
    state_dir = tmp_path / "state"
    state_dir.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=400M,mode=700", "small", state_dir]
    subprocess.run(mount_command, check=True)  # noqa: ASYNC221
    scenario = await start_isolated_scenario({"catch_up_seconds": 1})
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    scenario.model.respond_once(
        "# Implement", WriteFiles({"price.sh": REFACTORED_PRICE}), edit_turn := Hang(), DONE
    )
    scenario.model.respond_always("# Check your work", DONE)
    refactor_issue = await scenario.post_command("/janitor refactor")
    help_issue = await scenario.maintainer.open_issue("Help")
    await edit_turn.reached.wait()

    with suppress(OSError):
        (state_dir / "ballast").write_bytes(bytes(400 << 20))
    status_codes = []
    # The database's write-ahead log may have space for a few more deliveries.
    while 503 not in status_codes and len(status_codes) < 50:
        help_issue = await scenario.maintainer.open_issue("Help")
        await scenario.maintainer.comment(help_issue, "/janitor help")
        status_codes.append(scenario.github.webhooks.log[-1].status_code)
    edit_turn.release()
    await asyncio.sleep(1.5)
    problems = await fetch_health_problems(scenario)
    (state_dir / "ballast").unlink()
    assert status_codes[-1] == 503
    assert "The database's disk is full." in problems

    await scenario.github.wait_until(lambda: repo.pulls and help_issue.app_comments, 90)
    await scenario.assert_writes(*["eyes", "comment"] * (1 + len(status_codes)), "push", "pull")
    assert await repo.read_file(repo.pulls[0].head_sha, "price.sh") == REFACTORED_PRICE.encode()
    assert "✅" in refactor_issue.app_comments[0].body
    assert len(scenario.model.list_turns("# Implement")) == 1
    # A failed background task restarts after a delay.
    while await fetch_health_problems(scenario):  # noqa: ASYNC110
        await asyncio.sleep(0.2)
    scenario.take_log()
