"""What a proof costs beyond the test runs themselves."""

import statistics
import tempfile
import time
from pathlib import Path

from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.settings.sections.repository import RepositorySettings
from app.verification.proof import prove_fix
from app.workspace.workspace import WorkspaceFactory
from tests.support.packages import download_sdist, read_project_files, serve_package_index
from tests.support.repositories.git import LocalRepo

ROUNDS = 5
FIX = ("toolz/itertoolz.py", "toolz/tests/test_itertoolz.py")


class TimedSandbox(Sandbox):
    """Notes how long each test command takes."""

    def __init__(self, settings):
        super().__init__(settings)
        self.test_runs = []

    async def run(self, command, spec, **options):
        completed = await super().run(command, spec, **options)
        if "-m pytest" in command:
            self.test_runs.append(completed.seconds)
        return completed


async def run(report):
    old, new = (
        read_project_files(download_sdist("toolz", version)) for version in ("1.1.0", "1.2.0")
    )
    padding = {f"data/{number % 50}/{number}.txt": f"{number}\n" * 200 for number in range(2000)}
    with tempfile.TemporaryDirectory() as temporary, serve_package_index() as index:
        root = Path(temporary)
        sandbox = TimedSandbox(index.build_sandbox_settings())
        start = statistics.median(
            [
                (await sandbox.run("true", SandboxSpec(root, root), timeout=30)).seconds
                for _ in range(20)
            ]
        )
        report.record_figure("sandbox start", start * 1000, "ms")

        for name, files, target in [
            ("toolz", old, 0.5),
            ("toolz and 2,000 more files", old | padding, None),
        ]:
            directory = root / str(len(files))
            repo = LocalRepo.create(directory / "origin", files)
            base = repo.head
            head = repo.commit({path: new[path] for path in FIX})
            git = await repo.open_or_create_job_repository(directory)
            opens = []
            overheads = []
            for number in range(ROUNDS + 1):
                workspace = await WorkspaceFactory(directory / "cache", sandbox).create(
                    directory / str(number), git, "1", RepositorySettings()
                )
                started = time.perf_counter()
                await workspace.open(base, target_commit=base)
                opened = time.perf_counter()
                sandbox.test_runs.clear()
                proof = await prove_fix(workspace, base, head)
                # Starting a sandbox is our cost, not the tests'.
                tests = sum(seconds - start for seconds in sandbox.test_runs)
                overheads.append(time.perf_counter() - opened - tests)
                opens.append(opened - started)
                await workspace.close()
                assert proof.verdict == "proven", proof.reason
            # The first round fills the cache.
            report.record_figure(
                f"{name}: open with a warm cache", statistics.median(opens[1:]), "s"
            )
            report.record_figure(
                f"{name}: proof beyond its test runs",
                statistics.median(overheads[1:]),
                "s",
                at_most=target,
            )
