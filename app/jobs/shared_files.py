"""Synchronizes a few private files between the machines' state directories, through PostgreSQL.

They remain files because Codex and the operator read, edit and delete them. The last write wins.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath

from pydantic import TypeAdapter
from sqlmodel import Session

from app.agents.session import AgentInterruptedError
from app.settings import credentials
from app.settings.private_file import write_private_file
from app.store.database import Database, DatabaseUnavailableError
from app.store.queries.execution import shared_files as file_queries
from app.store.tables.cluster import SharedFileRow

SHARED_FILE_PATTERNS = (
    credentials.CREDENTIALS_FILE,
    "agents/login/auth.json",
    "security/*/report.md",
    "security/*/fix.patch",
)
SYNC_STATE_FILE_NAME = "shared-files.json"
FILES_SIGNAL = "files"

# Each file's version and digest at this machine's last synchronization, by relative path.
SyncState = dict[str, tuple[int, str]]
_SYNC_STATE_ADAPTER = TypeAdapter(SyncState)


class SharedFileSync:
    def __init__(self, state_directory: Path, database: Database) -> None:
        self.state_directory = state_directory
        self.listeners: list[Callable[[], None]] = []  # Called after files are downloaded.
        self._database = database
        self._lock = asyncio.Lock()

    async def run_forever(self) -> None:
        async for _ in self._database.signals.watch(FILES_SIGNAL):
            with suppress(DatabaseUnavailableError):
                await self.sync_files(self._database)

    async def sync_files(self, database: Database) -> None:
        """Upload the files that changed on this machine, and download the other changes."""
        if not database.is_shared:
            return
        async with self._lock:
            contents = self._read_local_files()
            state_path = self.state_directory / SYNC_STATE_FILE_NAME
            sync_state = (
                _SYNC_STATE_ADAPTER.validate_json(state_path.read_bytes())
                if state_path.exists()
                else {}
            )
            uploaded, downloaded = await database.run(
                partial(_reconcile_files, contents, sync_state)
            )
            for row in downloaded:
                self._write_local_file(row)
            if uploaded or downloaded:
                for row in (*uploaded, *downloaded):
                    sync_state[row.path] = (row.version, _compute_digest(row.content))
                write_private_file(state_path, _SYNC_STATE_ADAPTER.dump_json(sync_state))
        if uploaded:
            database.signals.send(FILES_SIGNAL)
        if downloaded:
            for listener in self.listeners:
                listener()

    @asynccontextmanager
    async def lock_login_refresh(self) -> AsyncIterator[None]:
        """Let one machine renew the login and share it, because a refresh token is single-use."""
        try:
            async with self._database.locks.hold("login"):
                await self.sync_files(self._database)
                try:
                    yield
                finally:
                    await self.sync_files(self._database)
        except DatabaseUnavailableError as error:
            raise AgentInterruptedError(error.cause) from error

    def _read_local_files(self) -> dict[str, bytes]:
        return {
            path.relative_to(self.state_directory).as_posix(): path.read_bytes()
            for pattern in SHARED_FILE_PATTERNS
            for path in self.state_directory.glob(pattern)
        }

    def _write_local_file(self, row: SharedFileRow) -> None:
        path = self.state_directory / row.path
        if row.content is None:
            path.unlink(missing_ok=True)
            with suppress(OSError):  # The directory may contain other files.
                path.parent.rmdir()
        else:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_private_file(path, row.content)


def _reconcile_files(
    contents: dict[str, bytes], sync_state: SyncState, db: Session
) -> tuple[list[SharedFileRow], list[SharedFileRow]]:
    """Store the local changes in `contents`. Returns the uploaded rows and the rows to download."""
    stored_versions = file_queries.get_file_versions(db)
    uploaded = []
    downloaded = []
    for path in filter(_is_shared_path, {*contents, *sync_state, *stored_versions}):
        synced_version, synced_digest = sync_state.get(path, (0, ""))
        stored_version = stored_versions.get(path, 0)
        content = contents.get(path)
        # A database with an older version was restored from a backup, and must not revert the file.
        if _compute_digest(content) != synced_digest or stored_version < synced_version:
            version = max(synced_version, stored_version) + 1
            uploaded.append(file_queries.save_file(path, version, content, db))
        elif stored_version > synced_version:
            downloaded.append(file_queries.get_file(path, db))
    return uploaded, downloaded


def _is_shared_path(path: str) -> bool:
    return ".." not in path and any(
        PurePosixPath("/", path).match(f"/{pattern}") for pattern in SHARED_FILE_PATTERNS
    )


def _compute_digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()
