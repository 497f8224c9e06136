"""The demo's CI, which runs the real tests on each branch head and on each requested re-run."""

import asyncio
import math
import sys
from io import BytesIO
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from app.demo.github import HostedRepository, SimulatedCheckRun, SimulatedGitHub

CHECK_NAME = "test"


def start_ci(github: SimulatedGitHub, repo: HostedRepository) -> None:
    """Run CI for `repo` in the background until `github` stops."""
    github.site.background.start(_run_ci(github, repo))


def get_ci_conclusion(repo: HostedRepository, sha: str) -> str | None:
    run = _find_latest_run(repo, sha)
    return run.conclusion if run else None


def _find_latest_run(repo: HostedRepository, sha: str) -> SimulatedCheckRun | None:
    return next(
        (run for run in reversed(repo.check_runs) if (run.name, run.head_sha) == (CHECK_NAME, sha)),
        None,
    )


async def _run_ci(github: SimulatedGitHub, repo: HostedRepository) -> None:
    skipped_shas: set[str] = set()

    def find_untested_sha() -> str | None:
        return next(
            (
                sha
                for sha in repo.branches.values()
                if sha not in skipped_shas and not get_ci_conclusion(repo, sha)
            ),
            None,
        )

    while sha := await github.wait_until(find_untested_sha, timeout=math.inf):
        if await repo.get_or_create_ci().report_check(sha, CHECK_NAME, None) is None:
            skipped_shas.add(sha)
            continue
        passed, log = await _run_tests(repo, sha)
        await repo.get_or_create_ci().report_check(
            sha, CHECK_NAME, "success" if passed else "failure", log=log
        )


async def _run_tests(repo: HostedRepository, sha: str) -> tuple[bool, str]:
    with TemporaryDirectory(prefix="janitor-demo-ci-") as directory:
        ZipFile(BytesIO(await repo.git.run("archive", "--format=zip", sha))).extractall(directory)
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-B", "-m", "unittest"),
            cwd=directory,
            env={},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        log, _ = await process.communicate()
    return process.returncode == 0, log.decode()
