"""What verifying a refactor costs beyond the test runs themselves."""

import statistics
import tempfile
import time
from pathlib import Path

from app.sandbox.sandbox import Sandbox
from app.settings.sections.repository import RepositorySettings
from app.verification.pipeline import verify_change
from app.workspace.workspace import WorkspaceFactory
from tests.support.packages import download_sdist, read_project_files, serve_package_index
from tests.support.repositories.git import LocalRepo

ROUNDS = 5
SOURCE = "toolz/itertoolz.py"
OLD_CODE = b"    return sum(1 for i in seq)\n"
NEW_CODE = b"    return sum(1 for _ in seq)\n"


async def run(report):
    files = read_project_files(download_sdist("toolz", "1.2.0"))
    assert OLD_CODE in files[SOURCE]
    with tempfile.TemporaryDirectory() as temporary, serve_package_index() as index:
        root = Path(temporary)
        sandbox = Sandbox(index.build_sandbox_settings())
        repo = LocalRepo.create(root / "origin", files)
        base = repo.head
        head = repo.commit({SOURCE: files[SOURCE].replace(OLD_CODE, NEW_CODE)})
        git = await repo.open_or_create_job_repository(root)
        overheads = []
        measurement_overheads = []
        for number in range(ROUNDS):
            # Each round has its own repository key, so that the base's result is not cached.
            workspace = await WorkspaceFactory(root / "cache", sandbox).create(
                root / str(number), git, str(number), RepositorySettings(check=[])
            )
            await workspace.open(base, target_commit=base)
            started_at = time.perf_counter()
            verification = await verify_change(workspace, base, head)
            seconds = time.perf_counter() - started_at
            await workspace.close()
            assert (verification.verdict, verification.uncovered) == ("passed", ())
            plain_seconds = verification.suite.before.seconds
            measured_seconds = verification.suite.after.seconds
            overheads.append(seconds / (plain_seconds + measured_seconds) - 1)
            measurement_overheads.append(measured_seconds / plain_seconds - 1)
        report.record_figure(
            "toolz: verification beyond its two test runs",
            statistics.median(overheads) * 100,
            "%",
            at_most=15,
        )
        report.record_figure(
            "toolz: a test run with coverage, beyond one without",
            statistics.median(measurement_overheads) * 100,
            "%",
            at_most=15,
        )
