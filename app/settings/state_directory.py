"""The state directory, which is private to its user and locked by one service at a time.

Other commands find the running service through its lock file and `service.json`.
"""

import fcntl
import os
import secrets
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from app.core.errors import JanitorError
from app.core.model import Model
from app.settings.private_file import write_private_file

LOCK_FILE = "service.lock"
SERVICE_INFO_FILE = "service.json"
ACCESS_KEY_FILE = "access-key"
LOG_FILE = "service.log"
DIRECTORY_ID_FILE = "id"
FLOCK_STRUCT = struct.Struct("hhqqi4x")  # Linux's `struct flock`: type, whence, start, length, PID.


class ServiceInfo(Model):
    """What a service writes once it is ready. Only the lock shows whether it still runs."""

    pid: int
    url: str | None  # None for a worker.
    public_url: str | None
    database: Path | None  # Only an SQLite path. A server's URL may contain a password.
    started_at: datetime

    def write_to(self, directory: Path) -> None:
        write_private_file(directory / SERVICE_INFO_FILE, self.model_dump_json())

    def list_dashboard_urls(self, key: str) -> list[str]:
        """Return the dashboard's URLs with the access `key`, the local URL first."""
        return [f"{url}/?key={key}" for url in (self.url, self.public_url) if url]


def read_service_info(directory: Path) -> ServiceInfo | None:
    try:
        return ServiceInfo.model_validate_json((directory / SERVICE_INFO_FILE).read_bytes())
    except OSError, ValueError:
        return None


def create_state_directory(directory: Path) -> None:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        (directory / LOCK_FILE).touch()
    except OSError as error:
        raise JanitorError(
            f"{directory} cannot be written ({error.strerror}).", "Choose another --state-dir."
        ) from error


def create_in_use_error(directory: Path) -> JanitorError:
    return JanitorError(
        f"Another Janitor is using {directory}.",
        "Stop it with `janitor shutdown`, or choose another --state-dir.",
    )


@contextmanager
def lock_state_directory(directory: Path) -> Iterator[None]:
    create_state_directory(directory)
    with (directory / LOCK_FILE).open("w") as lock:
        try:
            # Unlike flock, lockf is not inherited by a child that outlives this process.
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise create_in_use_error(directory) from error
        # In a container, the previous service may have had the same PID as this one.
        (directory / SERVICE_INFO_FILE).unlink(missing_ok=True)
        yield


def get_lock_holder_pid(directory: Path) -> int | None:
    """Return the service's PID from the kernel: None if stopped, 0 if in another container.

    The service must not call this itself: closing any descriptor of the file releases its lock.
    """
    try:
        with (directory / LOCK_FILE).open("rb") as lock:
            lock_info = fcntl.fcntl(
                lock, fcntl.F_GETLK, FLOCK_STRUCT.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
            )
    except FileNotFoundError:
        return None
    except OSError as error:
        remedy = "Run this as the service's user, or check --state-dir."
        raise JanitorError(f"{directory} cannot be read ({error.strerror}).", remedy) from error
    lock_type, *_, pid = FLOCK_STRUCT.unpack(lock_info)
    return None if lock_type == fcntl.F_UNLCK else max(int(pid), 0)


def get_or_create_access_key(directory: Path) -> str:
    """Return the key, creating it on first use. It persists so that browsers stay signed in."""
    return _read_or_create_token(directory / ACCESS_KEY_FILE)


def get_or_create_directory_id(directory: Path) -> str:
    """Return a token that distinguishes this directory from those of other workers."""
    return _read_or_create_token(directory / DIRECTORY_ID_FILE)


def _read_or_create_token(file: Path) -> str:
    with suppress(FileNotFoundError):
        if token := file.read_text(encoding="utf-8-sig").strip():
            return token
    write_private_file(file, token := secrets.token_hex(24))
    return token
