"""Keeps downloaded toolchains in the cache, where jobs and processes share them read-only."""

import asyncio
import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from app.system.untrusted_directory import remove_tree
from app.workspace.cache import TOOLCHAIN_NAME_PREFIX, DirectoryCache
from app.workspace.commit_index import compute_digest
from app.workspace.toolchains.catalog import Tool, ToolRequirement
from app.workspace.toolchains.sources import (
    CondaSource,
    Download,
    DownloadError,
    NpmSource,
    ProgressCallback,
)
from app.workspace.toolchains.versions import is_release, parse_release

STORE_MOUNT = "/opt/janitor-toolchains"
PREFIX_DIRECTORY = "prefix"
MAX_LISTED_VERSIONS = 5
LIST_TIMEOUT_SECONDS = 300  # A firewall that drops packets cannot block a job for `setup_timeout`.
MAX_SUBSTITUTE_AGE_SECONDS = 24 * 3600  # After that, the source may have the preferred version.
RETRY_DELAY_SECONDS = 600


@dataclass(frozen=True)
class StoredToolchain:
    version: str
    directory: Path

    @property
    def mount(self) -> Path:
        """The installation prefix, as a sandbox sees it."""
        return Path(STORE_MOUNT, self.directory.name, PREFIX_DIRECTORY)

    def list_programs(self) -> list[str]:
        return sorted(path.name for path in (self.directory / PREFIX_DIRECTORY).glob("bin/*"))

    def list_own_programs(self, tool: Tool) -> list[str]:
        """Return the programs of the packages of `tool`, without those of their dependencies."""
        names = set(tool.programs)
        for path in (self.directory / PREFIX_DIRECTORY).glob("conda-meta/*.json"):
            if not tool.is_on_npm and path.stem.rsplit("-", 2)[0] == tool.packages[0]:
                files = json.loads(path.read_bytes())["files"]
                names.update(file.removeprefix("bin/") for file in files)
        return [name for name in self.list_programs() if name in names]


class ToolchainStore:
    """A toolchain that this returns is not evicted until `locks` closes."""

    def __init__(self, cache: DirectoryCache, locks: ExitStack) -> None:
        self._cache = cache
        self._locks = locks

    def acquire_best_toolchain(self, requirement: ToolRequirement) -> StoredToolchain | None:
        """Return a toolchain that no download would improve on."""
        for toolchain in self._iter_toolchains(requirement.tool):
            marker = _get_marker_path(toolchain.directory, requirement)
            is_best = requirement.is_preferred(toolchain.version) or (
                marker.exists()
                and time.time() - marker.stat().st_mtime < MAX_SUBSTITUTE_AGE_SECONDS
            )
            if is_best and self._cache.get(toolchain.directory.name, self._locks):
                return toolchain
        return None

    def find_acceptable(self, requirement: ToolRequirement) -> StoredToolchain | None:
        for toolchain in self._iter_toolchains(requirement.tool):
            is_acceptable = requirement.is_acceptable(toolchain.version)
            if is_acceptable and self._cache.get(toolchain.directory.name, self._locks):
                return toolchain
        return None

    def record_failure(self, requirement: ToolRequirement) -> None:
        self._get_failure_path(requirement).touch()

    def has_failed_recently(self, requirement: ToolRequirement) -> bool:
        path = self._get_failure_path(requirement)
        return path.exists() and time.time() - path.stat().st_mtime < RETRY_DELAY_SECONDS

    async def download(
        self,
        requirement: ToolRequirement,
        source: CondaSource | NpmSource,
        report_progress: ProgressCallback,
    ) -> StoredToolchain:
        """Return the best version in `source`. It is published only once it is complete."""
        tool = requirement.tool
        async with self._cache.lock_across_processes(_format_entry_name(tool, "")):
            if toolchain := self.acquire_best_toolchain(
                requirement
            ):  # Another job has just downloaded it.
                return toolchain
            draft = self._cache.create_draft(self._locks)
            try:
                toolchain = await self._install(requirement, source, draft, report_progress)
            finally:
                await asyncio.shield(asyncio.to_thread(remove_tree, draft))
            # Later jobs need not query the source again if it lacks the preferred version.
            _get_marker_path(toolchain.directory, requirement).touch()
            return toolchain

    async def _install(
        self,
        requirement: ToolRequirement,
        source: CondaSource | NpmSource,
        draft: Path,
        report_progress: ProgressCallback,
    ) -> StoredToolchain:
        tool = requirement.tool
        download = Download(
            tool,
            prefix=draft / PREFIX_DIRECTORY,
            scratch_directory=draft / "scratch",
            mount_template=os.fspath(
                Path(STORE_MOUNT, _format_entry_name(tool, "{version}"), PREFIX_DIRECTORY)
            ),
            report_progress=report_progress,
        )
        download.prefix.mkdir()
        download.scratch_directory.mkdir()
        try:
            async with asyncio.timeout(LIST_TIMEOUT_SECONDS):
                available_versions = await source.list_versions(download)
        except TimeoutError:
            reason = f"{source.name} did not answer within {LIST_TIMEOUT_SECONDS} seconds"
            raise DownloadError(reason, source.remedy) from None
        versions = requirement.select_versions(available_versions)
        if not versions:
            raise _build_missing_version_error(tool, source.name, available_versions)
        for version in versions:
            if directory := self._cache.get(_format_entry_name(tool, version), self._locks):
                return StoredToolchain(version, directory)
        version = await source.install(download, versions)
        await asyncio.to_thread(remove_tree, download.scratch_directory)
        directory = await self._cache.publish(draft, _format_entry_name(tool, version))
        if directory == draft:
            raise DownloadError(
                f"it could not be moved into {self._cache.toolchain_directory}",
                "The operator can check that directory's permissions and free space.",
            )
        return StoredToolchain(version, directory)

    def _get_failure_path(self, requirement: ToolRequirement) -> Path:
        directory = self._cache.create_lock_directory(_format_entry_name(requirement.tool, ""))
        return directory / f"failed-{_compute_range_digest(requirement)}"

    def _iter_toolchains(self, tool: Tool) -> Iterator[StoredToolchain]:
        """Yield the stored versions of `tool`, newest first."""
        name_prefix = _format_entry_name(tool, "")
        names = (path.name for path in self._cache.toolchain_directory.iterdir())
        versions = filter(is_release, (name.removeprefix(name_prefix) for name in names))
        for version in sorted(versions, key=parse_release, reverse=True):
            directory = self._cache.toolchain_directory / _format_entry_name(tool, version)
            yield StoredToolchain(version, directory)


def _format_entry_name(tool: Tool, version: str) -> str:
    return f"{TOOLCHAIN_NAME_PREFIX}{tool.name}-{version}"


def _get_marker_path(directory: Path, requirement: ToolRequirement) -> Path:
    return directory / f"best-for-{_compute_range_digest(requirement)}"


def _compute_range_digest(requirement: ToolRequirement) -> str:
    return compute_digest(requirement.required, requirement.preferred)


def _build_missing_version_error(
    tool: Tool, source_name: str, available_versions: list[str]
) -> DownloadError:
    if not available_versions:
        return DownloadError(
            f"{source_name} has no package `{tool.packages[0]}` for this platform",
            "Correct the name under `tools`.",
        )
    newest_by_series = {
        parse_release(version)[: tool.series_length]: version
        for version in sorted(available_versions, key=parse_release)
    }
    examples = ", ".join(list(newest_by_series.values())[-MAX_LISTED_VERSIONS:])
    return DownloadError(
        f"{source_name} has no such version. Its newest are {examples}",
        f"Correct the version, or override it in the settings with `tools: [{tool.name}=VERSION]`.",
    )
