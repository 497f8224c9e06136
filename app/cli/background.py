"""Starts and stops the service as a background process."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from app.core.errors import JanitorError
from app.settings.state_directory import (
    LOG_FILE,
    ServiceInfo,
    create_in_use_error,
    create_state_directory,
    get_lock_holder_pid,
    read_service_info,
)

POLL_INTERVAL_SECONDS = 0.03
TIMEOUT_SECONDS = 60
MAX_LOG_BYTES = 10 * 2**20


def start_service(state_dir: Path, arguments: Sequence[str]) -> ServiceInfo:
    """Run `janitor serve` with `arguments` until it is ready, or raise its start-up error."""
    create_state_directory(state_dir)
    if get_lock_holder_pid(state_dir) is not None:
        raise create_in_use_error(state_dir)
    log_path = state_dir / LOG_FILE
    previous_info = read_service_info(state_dir)
    if log_path.exists() and log_path.stat().st_size > MAX_LOG_BYTES:
        log_path.replace(state_dir / f"{LOG_FILE}.1")
    with open(log_path, "a+", errors="replace", opener=_open_private_file) as log_file:
        start_offset = log_file.tell()
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "app.main", "serve", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # Keeps the printed access key out of the log.
            stderr=log_file,
            start_new_session=True,
        )
        try:
            while child.poll() is None:
                info = read_service_info(state_dir)
                if info and info != previous_info and info.pid == child.pid:
                    return info
                time.sleep(POLL_INTERVAL_SECONDS)
        except KeyboardInterrupt:
            child.terminate()
            raise
        log_file.seek(start_offset)
        last_line = log_file.read().strip().rpartition("\n")[2]
    if child.returncode == 2:
        raise JanitorError(last_line.removeprefix("janitor: "))
    raise JanitorError(
        f"The service exited with code {child.returncode} before it was ready.", f"See {log_path}."
    )


def _open_private_file(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def wait_until_up(state_dir: Path) -> ServiceInfo:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while get_lock_holder_pid(state_dir) is not None and time.monotonic() < deadline:
        if service_info := read_service_info(state_dir):
            return service_info
        time.sleep(POLL_INTERVAL_SECONDS)
    raise JanitorError(
        f"Janitor is not running on {state_dir}.",
        "Start one with `janitor serve -d`, or give its --state-dir.",
    )


def stop_service(state_dir: Path) -> bool:
    """Stop the service and wait for its exit. Return False if none was running.

    Only the process that holds the state directory's lock is ever signalled.
    """
    if (pid := get_lock_holder_pid(state_dir)) is None:
        return False
    if not pid:
        raise JanitorError("The service runs in another container.", "Stop it there.")
    try:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    except PermissionError:
        raise JanitorError(
            f"The service (process {pid}) is another user's.", "Run this as that user."
        ) from None
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while get_lock_holder_pid(state_dir) == pid:
        if time.monotonic() > deadline:
            raise JanitorError(
                f"The service has not stopped in {TIMEOUT_SECONDS} seconds.",
                f"`kill -9 {pid}` ends it.",
            )
        time.sleep(POLL_INTERVAL_SECONDS)
    return True
