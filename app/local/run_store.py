"""Stores, locks and expires the work directories of local runs, which `--resume` continues."""

import asyncio
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from pydantic import ConfigDict, Field, ValidationError

from app.core.errors import JanitorError
from app.core.model import Model
from app.core.requests import JobRequest
from app.jobs.retention.policy import WORK_RETENTION
from app.local.environment import CliOverrides, LocalEnvironment
from app.settings.layers import SettingsFile
from app.store.database import Database
from app.store.queries.jobs import JobStore
from app.system.untrusted_directory import remove_tree

OUTPUT_AND_MIRROR_RETENTION = timedelta(
    days=30
)  # For output files, and for the mirrors of unused checkouts.
OUTPUT_FILE_PATTERN = "*-????????T??????Z*"
RUN_SPEC_FILE = "order.json"


class LocalRunSpec(Model):
    """All inputs of a run, stored so that `--resume` uses the same ones."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    work_id: str = Field(alias="work")
    request: JobRequest
    overrides: CliOverrides = Field(alias="choices")
    settings_file: SettingsFile | None = Field(alias="file")


class LocalRunStore:
    """Each run holds an `flock` on its directory, which the kernel releases however it ends."""

    def __init__(self, local: LocalEnvironment, exit_stack: ExitStack) -> None:
        self._local = local
        self._exit_stack = exit_stack
        self._work_directory = local.directory / "work"

    def claim_unfinished_run(self, command: str) -> LocalRunSpec:
        """Lock and return this checkout's latest unfinished, inactive run of `command`."""
        specs = [
            spec
            for spec in self._iter_specs()
            if spec.request.command == command
            and spec.request.repository.id == self._local.repository_id
        ]
        for spec in sorted(specs, key=lambda spec: spec.request.at, reverse=True):
            if self._exit_stack.enter_context(_lock_directory(self._work_directory / spec.work_id)):
                return spec
        if specs:
            raise JanitorError(
                f"The unfinished `{command}` in this checkout is still running.",
                "Wait for it, or stop it.",
            )
        raise JanitorError(
            f"There is no unfinished `{command}` in this checkout.",
            "Omit `--resume` to start one.",
        )

    def save_spec(self, spec: LocalRunSpec) -> None:
        directory = self._work_directory / spec.work_id
        if not directory.exists():
            directory.mkdir(parents=True)
            self._exit_stack.enter_context(_lock_directory(directory))
        temporary_path = directory / "draft"
        temporary_path.write_text(spec.model_dump_json())
        temporary_path.replace(directory / RUN_SPEC_FILE)

    def open_database(self) -> Database:
        database = Database.from_file(self._local.directory / "janitor.db")
        self._exit_stack.callback(database.close)
        # Without the lock, two concurrent first runs would both create the tables.
        with _lock_directory(self._local.directory, wait=True):
            database.schema.migrate()
        return database

    async def remove_run(self, work_id: str, job_store: JobStore) -> None:
        directory = self._work_directory / work_id
        (directory / RUN_SPEC_FILE).unlink(missing_ok=True)
        await job_store.delete_work(work_id)
        await asyncio.to_thread(remove_tree, directory)

    async def remove_expired(self, job_store: JobStore) -> None:
        """Remove expired work directories, output files and mirrors, unless they are in use."""
        for directory in _iter_expired(self._work_directory.glob("*"), WORK_RETENTION):
            with _lock_directory(directory) as is_acquired:
                if is_acquired:
                    await self.remove_run(directory.name, job_store)

        output_paths = self._local.environment.state_dir.glob(OUTPUT_FILE_PATTERN)
        for path in _iter_expired(output_paths, OUTPUT_AND_MIRROR_RETENTION):
            if path.suffix in (".log", ".md", ".patch"):
                path.unlink(missing_ok=True)

        used_mirrors = {f"{spec.request.repository.id}.git" for spec in self._iter_specs()}
        pack_directories = self._local.directory.glob("mirrors/*/objects/pack")
        for pack_directory in _iter_expired(pack_directories, OUTPUT_AND_MIRROR_RETENTION):
            mirror = pack_directory.parents[1]
            with _lock_directory(mirror) as is_acquired:
                if is_acquired and mirror.name not in used_mirrors:
                    await asyncio.to_thread(remove_tree, mirror)

    def _iter_specs(self) -> Iterator[LocalRunSpec]:
        for path in self._work_directory.glob(f"*/{RUN_SPEC_FILE}"):
            # The run may have just ended, or another version may have written the file.
            with suppress(FileNotFoundError, ValidationError):
                yield LocalRunSpec.model_validate_json(path.read_bytes())


def _iter_expired(paths: Iterator[Path], max_age: timedelta) -> Iterator[Path]:
    for path in list(paths):
        with suppress(FileNotFoundError):  # Another run may be removing expired paths too.
            if path.stat().st_mtime < time.time() - max_age.total_seconds():
                yield path


@contextmanager
def _lock_directory(directory: Path, *, wait: bool = False) -> Iterator[bool]:
    """Lock `directory`. Yield False if it is already locked or does not exist."""
    with ExitStack() as stack:
        try:
            descriptor = os.open(directory, os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            is_acquired = True
        except BlockingIOError, FileNotFoundError:
            is_acquired = False
        yield is_acquired
