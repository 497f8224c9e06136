"""Queries a conda channel and installs from it, as a child process of the service.

A process of its own can be killed, has its own proxy and CA variables, and returns the memory that
a channel's index takes. It reads a request from stdin, and writes one JSON reply per line.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import rattler
from rattler.install import InstallerReporter
from rattler.networking import Client
from rattler.networking.middleware import RetryMiddleware

MAX_RETRIES = 2


class _ProgressReporter(InstallerReporter):
    def __init__(self, total_bytes: int) -> None:
        self._total_bytes = total_bytes
        self._downloaded_bytes: dict[int, int] = {}
        self._percent = 0

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._downloaded_bytes[download_idx] = progress
        percent = 100 * sum(self._downloaded_bytes.values()) // max(self._total_bytes, 1)
        if self._percent < percent <= 100:
            self._percent = percent
            _write_reply(percent=percent)


async def _list_versions(request: dict[str, Any], gateway: rattler.Gateway) -> None:
    record_lists = await gateway.query(
        [request["channel"]],
        [rattler.Subdir.current(), "noarch"],
        [request["package"]],
        recursive=False,
    )
    versions = {str(record.version) for records in record_lists for record in records}
    _write_reply(versions=sorted(versions))


async def _install(request: dict[str, Any], gateway: rattler.Gateway, client: Client) -> None:
    main_package, *other_packages = request["packages"]
    version_spec = "|".join(f"=={version}" for version in request["versions"])
    records = await rattler.solve(
        [request["channel"]],
        [f"{main_package} {version_spec}", *other_packages],
        gateway=gateway,
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    main_record = next(record for record in records if record.name.normalized == main_package)
    if request["is_self_contained"]:
        records = [main_record]
    total_bytes = sum(record.size or 0 for record in records)
    _write_reply(version=str(main_record.version), total_bytes=total_bytes)
    await rattler.install(
        records,
        request["prefix"],
        cache_dir=Path(request["cache_directory"], "packages"),
        alternative_target_prefix=request["mount"].format(version=main_record.version),
        execute_link_scripts=False,  # They would run outside the sandbox.
        client=client,
        reporter=_ProgressReporter(total_bytes),  # type: ignore[abstract]
    )


async def _handle_request(request: dict[str, Any]) -> None:
    # The default client would also read credentials from the user's keyring and home directory.
    client = Client([RetryMiddleware(MAX_RETRIES)])
    gateway = rattler.Gateway(Path(request["cache_directory"], "index"), client=client)
    try:
        if "versions" in request:
            await _install(request, gateway, client)
        else:
            await _list_versions(request, gateway)
    except Exception as error:  # noqa: BLE001 (rattler's exceptions have no common base)
        _write_reply(error=str(error))
    else:
        _write_reply(is_complete=True)


def _write_reply(**reply: object) -> None:
    os.write(sys.stdout.fileno(), f"{json.dumps(reply)}\n".encode())  # Atomic among threads.


if __name__ == "__main__":
    asyncio.run(_handle_request(json.loads(sys.stdin.readline())))
