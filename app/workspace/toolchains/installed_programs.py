"""Finds the tools that a sandbox has without a download, and their versions."""

import re
import shlex
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from app.sandbox.mounts import SYSTEM_PATH
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.workspace.toolchains.catalog import Tool, ToolRequirement
from app.workspace.toolchains.versions import ANY_VERSION, RELEASE_PATTERN

QUERY_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class InstalledProgram:
    path: Path
    version: str  # Empty if any version is acceptable, so it was not queried.


class InstalledPrograms:
    """Caches each program's version until its file changes."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._versions: dict[tuple[Path, int], str | None] = {}

    async def find_preferred(self, requirement: ToolRequirement) -> InstalledProgram | None:
        if requirement.required == requirement.preferred == ANY_VERSION:
            paths = self._list_candidates(requirement)
            return InstalledProgram(paths[0], "") if paths else None
        async for program in self._iter_programs(requirement):
            if requirement.is_preferred(program.version):
                return program
        return None

    async def find_acceptable(self, requirement: ToolRequirement) -> InstalledProgram | None:
        async for program in self._iter_programs(requirement):
            if requirement.is_acceptable(program.version):
                return program
        return None

    async def _iter_programs(self, requirement: ToolRequirement) -> AsyncIterator[InstalledProgram]:
        for path in self._list_candidates(requirement):
            key = (path, path.stat().st_mtime_ns)
            if key not in self._versions:
                self._versions[key] = await self._query_version(requirement.tool, path)
            if version := self._versions[key]:
                yield InstalledProgram(path, version)

    def _list_candidates(self, requirement: ToolRequirement) -> list[Path]:
        tool = requirement.tool
        paths = self._sandbox.find_programs(tool.programs[0]) if tool.programs else []
        if tool.name != "python":
            return paths
        if not requirement.uses_host_packages:  # The system's is often old, so it comes last.
            paths = [path for path in paths if str(path.parent) not in SYSTEM_PATH]
        # Distributions package the headers separately, and no extension builds without them.
        system_pythons = [
            path
            for directory in map(Path, SYSTEM_PATH)
            for path in sorted(directory.glob("python3.[0-9][0-9]"), reverse=True)
            if (path.resolve().parent.parent / "include" / path.name / "Python.h").exists()
        ]
        return [*paths, self._sandbox.python, *system_pythons]

    async def _query_version(self, tool: Tool, path: Path) -> str | None:
        if path.resolve() == self._sandbox.python:
            return ".".join(map(str, sys.version_info[:3]))
        with TemporaryDirectory() as directory:
            completed = await self._sandbox.run(
                f"{shlex.quote(str(path))} {tool.version_arguments}",
                SandboxSpec(Path(directory), Path(directory)),
                timeout=QUERY_TIMEOUT_SECONDS,
            )
        output = completed.output.replace("javac 1.", "javac ")  # Java 8 calls itself 1.8.
        match = re.search(RELEASE_PATTERN, output)
        return match[0] if match and completed.exit_code == 0 else None
