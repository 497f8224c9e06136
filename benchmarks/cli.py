"""How long the command line keeps a person waiting."""

import statistics
import tempfile
import time
from pathlib import Path

from tests.support.scripts.refactor import FILES, NO_CHANGE_PLAN, SETTINGS
from tests.support.terminal import open_shell

HELP_ROUNDS = 15
RUN_ROUNDS = 5


async def run(report):
    with tempfile.TemporaryDirectory() as temporary:
        async with open_shell(Path(temporary)) as shell:
            durations = [await _time_help(shell) for _ in range(HELP_ROUNDS)]
            report.record_figure("janitor --help", statistics.median(durations), "s", at_most=0.3)

            shell.model.respond_always("# Plan", NO_CHANGE_PLAN)
            small = FILES | {".github/janitor.yml": SETTINGS}
            padding = {
                f"data/{number % 50}/{number}.txt": f"{number}\n" * 200
                for number in range(2000 - len(small))
            }
            for files in (small, small | padding):
                shell.create_checkout(files, name=str(len(files)))
                shell.variables["JANITOR_STATE_DIR"] = str(shell.home / f"state-{len(files)}")
                first, *later = [await _time_first_request(shell) for _ in range(RUN_ROUNDS + 1)]
                name = f"janitor refactor to its first model request, {len(files):,} files"
                report.record_figure(f"{name}, first run", first, "s")
                report.record_figure(name, statistics.median(later), "s")


async def _time_help(shell):
    started = time.perf_counter()
    await _run_janitor(shell, "--help")
    return time.perf_counter() - started


async def _time_first_request(shell):
    started = time.perf_counter()
    await _run_janitor(shell, "refactor")
    return shell.model.turns[-1].started - started


async def _run_janitor(shell, *arguments):
    process = (await shell.start(*arguments)).process
    output = await process.communicate()
    assert process.returncode == 0, output
