"""Puts the tools that the target branch requires on the PATH of a workspace's sandboxes.

The first agent starts before the code is fetched, so mounts and PATH cannot depend on the
repository. Every sandbox mounts the whole store and the workspace's two directories of symlinks,
which are filled in later.
"""

import asyncio
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from app.core.errors import JanitorError
from app.domain.test_results import TestRun
from app.sandbox.mounts import SUPPORT_BIN_DIRECTORY, TOOLS_BIN_DIRECTORY
from app.sandbox.sandbox import Sandbox
from app.system.untrusted_directory import remove_tree
from app.workspace.cache import DirectoryCache
from app.workspace.commit_index import CommitIndex
from app.workspace.detection.commands import ProjectCommands
from app.workspace.detection.files import ProjectFiles
from app.workspace.setup_failures import TOOLCHAIN_COMMAND
from app.workspace.setup_runner import SetupFailedError
from app.workspace.toolchains.catalog import TOOLS, ToolRequirement
from app.workspace.toolchains.installed_programs import InstalledProgram, InstalledPrograms
from app.workspace.toolchains.requirements import find_requirements, select_files_to_read
from app.workspace.toolchains.sources import CondaSource, DownloadError, NpmSource, ProgressCallback
from app.workspace.toolchains.store import STORE_MOUNT, StoredToolchain, ToolchainStore
from app.workspace.toolchains.versions import ANY_VERSION, is_release

COMPILER = ToolRequirement(TOOLS["gcc"])
# What setuptools, CMake, Meson, node-gyp, Cargo and shells print if there is no compiler.
MISSING_COMPILER_PATTERN = re.compile(
    r"(?i)\b(g?cc|[gc]\+\+|make)['`\"]?:? (failed: )?(command )?(not found|no such file)"
    r"|(no such file or directory|not found): '?([\w-]+-)?(g?cc|[gc]\+\+|make)(?![\w.-])"
    r"|No CMAKE_C(XX)?_COMPILER|CMAKE_C(XX)?_COMPILER not set|Unknown compiler\(s\)"
)


class ToolchainUnavailableError(SetupFailedError):
    """A tool is neither installed nor downloadable, so setup cannot run."""

    def __init__(self, requirement: ToolRequirement, error: DownloadError) -> None:
        name = requirement.tool.name
        if requirement.required != ANY_VERSION:
            name += f" {requirement.required.text}"
        origin = f", which {requirement.source} asks for," if requirement.source else ""
        cause = f"`{name}`{origin} is not available: {str(error).rstrip('.')}."
        JanitorError.__init__(self, cause, error.remedy)
        self.hosts = set()
        self.run = TestRun(
            command=TOOLCHAIN_COMMAND,
            exit_code=1,
            output=f"{cause}\n{error.remedy}",
            seconds=0,
            setup_failed=True,
        )


@dataclass(frozen=True)
class ProvidedTool:
    name: str
    version: str  # Empty for a program of the host that may have any version.
    path: Path  # In the sandbox: the host's program, or the prefix of a download.
    is_downloaded: bool

    def describe(self) -> str:
        origin = "downloaded" if self.is_downloaded else str(self.path)
        return " ".join(filter(None, (self.name, self.version, f"({origin})")))


async def ignore_progress(message: str, percent: int) -> None:
    pass


class ToolchainProvider:
    def __init__(
        self,
        directory: Path,
        sandbox: Sandbox,
        cache: DirectoryCache,
        installed_programs: InstalledPrograms,
    ) -> None:
        self.report_progress: ProgressCallback = ignore_progress
        self.tools: tuple[ProvidedTool, ...] = ()
        self._directory = directory
        self._sandbox = sandbox
        self._installed_programs = installed_programs
        self._locks = ExitStack()
        self._store = ToolchainStore(cache, self._locks)
        self.requirements: list[ToolRequirement] = []
        self._error: ToolchainUnavailableError | None = None
        self.warnings: list[str] = []
        self._tools_directory = directory / "bin"
        self._support_directory = directory / "support"
        self.mounts = {
            cache.toolchain_directory: STORE_MOUNT,
            self._tools_directory: TOOLS_BIN_DIRECTORY,
            self._support_directory: SUPPORT_BIN_DIRECTORY,
        }
        for path in self.mounts:
            path.mkdir(parents=True, exist_ok=True)
        self._remove_links()  # A crashed run of the same job may have left some.

    async def link_required_tools(
        self,
        commit_index: CommitIndex,
        target_commit: str,
        commands: ProjectCommands,
        tool_entries: Sequence[str],
    ) -> None:
        """Link the tools for `commands` and the setting `tools`. A failure is raised later."""
        project = await commit_index.load_project(target_commit)
        paths = select_files_to_read(project.paths, commands)
        texts = await commit_index.read_texts(target_commit, paths)
        files = ProjectFiles(project.paths, {**project.texts, **texts})
        requirements = await asyncio.to_thread(find_requirements, files, commands, tool_entries)
        if requirements == self.requirements:
            return
        self._remove_links()
        self._error = None
        self.warnings = []
        self.tools = ()
        for requirement in requirements:
            if not self._error:
                await self._provide_tool(requirement)
        # Once a setup has needed the compiler, later jobs do not have to fail without it first.
        if (
            commands.setup
            and self._lacks_compiler()
            and self._store.acquire_best_toolchain(COMPILER)
        ):
            await self.provide_compiler()
        self.requirements = requirements

    def can_fix_setup(self, error: SetupFailedError) -> bool:
        """Return whether `provide_compiler` may fix `error`, as for a package without a wheel."""
        return bool(MISSING_COMPILER_PATTERN.search(error.run.output)) and self._lacks_compiler()

    async def provide_compiler(self) -> None:
        provided_names = {tool.name for tool in self.tools}
        for name in (*COMPILER.tool.dependencies, COMPILER.tool.name):
            if name not in provided_names:
                await self._provide_tool(ToolRequirement(TOOLS[name], is_optional=True))

    def describe_tools(self) -> str:
        """Return sentences that name each tool, and each request that could not be met."""
        descriptions = ", ".join(tool.describe() for tool in self.tools)
        sentences = [f"Tools: {descriptions}."] if descriptions else []
        return " ".join([*sentences, *self.warnings])

    def raise_if_unavailable(self) -> None:
        """Raise ToolchainUnavailableError if a required tool could not be provided."""
        if self._error:
            raise self._error

    async def close(self) -> None:
        self._locks.close()
        await asyncio.to_thread(remove_tree, self._directory)

    def _lacks_compiler(self) -> bool:
        is_provided = any(tool.name == COMPILER.tool.name for tool in self.tools)
        return not (is_provided or self._sandbox.find_programs(COMPILER.tool.programs[0]))

    async def _provide_tool(self, requirement: ToolRequirement) -> None:
        try:
            location = await self._locate(requirement)
        except DownloadError as download_error:
            error = ToolchainUnavailableError(requirement, download_error)
            if requirement.is_optional:
                await self._warn(str(error))
            else:
                self._error = error
            return
        self.tools += (self._link_tool(requirement, location),)
        pinned_version = requirement.preferred.text
        if is_release(pinned_version) and not requirement.is_preferred(location.version):
            name = requirement.tool.name
            await self._warn(f"Using {name} {location.version}: {pinned_version} is not available.")

    async def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            await self.report_progress(message, 0)

    async def _locate(self, requirement: ToolRequirement) -> InstalledProgram | StoredToolchain:
        if program := await self._installed_programs.find_preferred(requirement):
            return program
        if toolchain := self._store.acquire_best_toolchain(requirement):
            return toolchain
        program = await self._installed_programs.find_acceptable(requirement)
        substitute = program or self._store.find_acceptable(requirement)
        if substitute and self._store.has_failed_recently(requirement):
            return substitute
        try:
            return await self._download(requirement)
        except DownloadError:
            if not substitute:
                raise
            if self._sandbox.settings.download_toolchains:
                self._store.record_failure(requirement)
            return substitute

    async def _download(self, requirement: ToolRequirement) -> StoredToolchain:
        settings = self._sandbox.settings
        if not settings.download_toolchains:
            raise DownloadError(
                "the sandbox has no matching version, and `sandbox.download_toolchains` is false",
                "The operator can enable it, or list an installation under `sandbox.toolchains`.",
            )
        source: CondaSource | NpmSource = CondaSource(self._sandbox)
        if requirement.tool.is_on_npm:
            source = NpmSource(self._sandbox, self.mounts)
        try:
            async with asyncio.timeout(settings.setup_timeout):
                return await self._store.download(requirement, source, self.report_progress)
        except TimeoutError:
            raise DownloadError(
                f"the download from {source.name} took over {settings.setup_timeout:g} seconds",
                "The operator can raise `sandbox.setup_timeout`.",
            ) from None

    def _link_tool(
        self, requirement: ToolRequirement, location: InstalledProgram | StoredToolchain
    ) -> ProvidedTool:
        tool = requirement.tool
        if isinstance(location, StoredToolchain):
            bin_directory = location.mount / "bin"
            _link_programs(self._tools_directory, bin_directory, location.list_own_programs(tool))
            _link_programs(self._support_directory, bin_directory, location.list_programs())
            return ProvidedTool(tool.name, location.version, location.mount, is_downloaded=True)
        # A program that PATH already finds is not linked, which would hide its virtual environment.
        if self._sandbox.find_programs(tool.programs[0])[:1] != [location.path]:
            if tool.name == "python":
                for name in tool.programs:
                    (self._tools_directory / name).symlink_to(location.path)
            else:
                names = [name for name in tool.programs if location.path.with_name(name).exists()]
                _link_programs(self._tools_directory, location.path.parent, names)
        return ProvidedTool(tool.name, location.version, location.path, is_downloaded=False)

    def _remove_links(self) -> None:
        for directory in (self._tools_directory, self._support_directory):
            for link in directory.iterdir():
                link.unlink()


def _link_programs(link_directory: Path, bin_directory: Path, names: Iterable[str]) -> None:
    for name in names:
        if not (link_directory / name).is_symlink():
            (link_directory / name).symlink_to(bin_directory / name)
