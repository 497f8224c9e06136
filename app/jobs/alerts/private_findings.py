"""Stores security findings that only the operator may see. They are never deleted automatically."""

import asyncio
import os
import re
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import structlog

from app.core.requests import Repository
from app.git.command import GitCommandError
from app.git.objects import create_scratch_commit_from_tree
from app.git.repository import GitRepository
from app.jobs.alerts.alerts import AlertSender
from app.jobs.shared_files import SharedFileSync
from app.store.database import Database

REPORT_FILE_NAME = "report.md"
PATCH_FILE_NAME = "fix.patch"

log = structlog.get_logger()


class PrivateFindingStore:
    """One repository's private findings. Each has a report and may have a patch."""

    def __init__(
        self,
        files: SharedFileSync,
        database: Database,
        repository: Repository,
        alert_sender: AlertSender,
    ) -> None:
        self._sync_files = partial(files.sync_files, database)
        self._root = files.state_directory / "security"
        self._repository = repository
        self._alert_sender = alert_sender

    async def save_finding_and_alert(
        self, key: str, report: str, git: GitRepository | None, change: tuple[str, str] | None
    ) -> None:
        """Store `report` and the diff of `change`, once per `key`, and send an alert."""
        if not self.has_finding(key):
            await self._write_finding(key, report, git, change)
        location = f"in the state directory, under `security/{self._get_directory(key).name}`"
        await self._alert_sender(
            f"security/{key}", f"A security finding was not posted. Its report is {location}."
        )

    async def _write_finding(
        self, key: str, report: str, git: GitRepository | None, change: tuple[str, str] | None
    ) -> None:
        directory = self._get_directory(key)
        for path in (self._root, directory):
            path.mkdir(mode=0o700, exist_ok=True)
        if git and change:
            patch = await git.run(
                "diff-tree",
                "-r",
                "--patch",
                "--binary",
                "--full-index",
                "--end-of-options",
                *change,
            )
            await asyncio.to_thread(_write_private_file, directory / PATCH_FILE_NAME, patch.stdout)
        await asyncio.to_thread(
            _write_private_file, directory / REPORT_FILE_NAME, report.encode(errors="replace")
        )
        await self._sync_files()
        log.warning(
            "a security finding needs the operator",
            repository=self._repository.full_name,
            report=str(directory / REPORT_FILE_NAME),
        )

    def has_finding(self, key: str) -> bool:
        """Return whether the report exists. The operator may have deleted it."""
        return (
            bool(re.fullmatch(r"[0-9a-f]{1,64}", key))
            and (self._get_directory(key) / REPORT_FILE_NAME).exists()
        )

    def has_patch(self, key: str) -> bool:
        return self.has_finding(key) and (self._get_directory(key) / PATCH_FILE_NAME).exists()

    async def apply_patch(self, key: str, git: GitRepository, onto: str) -> str | None:
        """Return a scratch commit with the patch applied to `onto`, or None on a conflict."""
        patch = await asyncio.to_thread((self._get_directory(key) / PATCH_FILE_NAME).read_bytes)
        with TemporaryDirectory(dir=git.directory) as directory:
            run_git = git.run.with_environment(GIT_INDEX_FILE=Path(directory, "index"))
            await run_git("read-tree", "--end-of-options", onto)
            try:
                await run_git("apply", "--cached", "--whitespace=nowarn", stdin=patch)
            except GitCommandError:
                return None
            return await create_scratch_commit_from_tree(
                git.run, (await run_git("write-tree")).text, onto
            )

    def log_private_text(self, text: str) -> None:
        """Log `text`, which may reveal a finding and so cannot be posted."""
        log.warning(
            "withheld from a public repository", repository=self._repository.full_name, text=text
        )

    def _get_directory(self, key: str) -> Path:
        return self._root / f"{self._repository.id}-{key}"


def _write_private_file(path: Path, content: bytes) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
