"""Decides which tools a repository needs, and in which versions. These are pure functions."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from app.settings.sections.tools import parse_tool_entry
from app.workspace.detection.commands import ProjectCommands
from app.workspace.detection.files import ProjectFiles
from app.workspace.path_patterns import compile_path_matcher, is_auxiliary
from app.workspace.toolchains.catalog import TOOLS, Tool, ToolRequirement, get_tool
from app.workspace.toolchains.project_requirements import (
    RANGE_FILES,
    derive_tool_requirement_from_project,
)
from app.workspace.toolchains.version_files import PIN_FILES, find_pinned_version
from app.workspace.toolchains.versions import ANY_VERSION, VersionRange, truncate_version

SETTINGS_SOURCE = "the setting `tools`"
MAX_DIRECTORIES = 20
MAX_SCRIPTS = 20
TASK_FILES = {"make": ("Makefile", "GNUmakefile"), "just": ("justfile", "Justfile")}
# Matches a word that is run as a program: it starts a command, or follows a wrapper such as `env`.
PROGRAM_PATTERN = re.compile(
    r"""(?m)(?:^|[;&|(`{]|-c ["']|\b(?:then|else|do|env|exec|time|xargs|sh|bash) |\btimeout \w+ )"""
    r"""(?=[ \t@]*(?:\w+=(?:"[^"\n]{0,500}"|'[^'\n]{0,500}'|[^\s"';&|]{0,500}) +){0,20}"""
    r"""([\w./+-]+)(?![^\s;&|)`"']))"""
)
_is_extension_source = compile_path_matcher("*.c *.cc *.cpp *.pyx binding.gyp")


def select_files_to_read(paths: Collection[str], project_commands: ProjectCommands) -> list[str]:
    """Return those of a commit's `paths` whose content `find_requirements` needs."""
    commands = _list_all_commands(project_commands)
    selected = _list_scripts(paths, commands)
    for directory in _list_directories(commands):
        selected += [posixpath.join(directory, name) for name in (*PIN_FILES, *RANGE_FILES)]
    return [path for path in dict.fromkeys(selected) if path in paths]


def find_requirements(
    files: ProjectFiles,
    project_commands: ProjectCommands,
    tool_entries: Sequence[str] = (),
) -> list[ToolRequirement]:
    """Return the tools that the commands and the setting `tools` need, dependencies first.

    A tool that the main project's setup and test commands do not call is optional.
    """
    commands = _list_all_commands(project_commands)
    essential_commands = [
        *(set(project_commands.setup_steps) - project_commands.optional_setup_steps),
        *(suite.test.text for suite in project_commands.suites[:1] if suite.test),
    ]
    projects = [files.get_subproject(directory) for directory in _list_directories(commands)]
    configured = {entry.tool.name: entry for entry in map(_parse_entry, tool_entries)}
    called_names = _find_called_tools(commands) - _find_self_installed_tools(commands)
    essential_names = called_names & _find_called_tools(essential_commands)
    required_names = _add_dependencies(essential_names | configured.keys())
    implied_names = _iter_implied_tools(files, projects, commands)
    optional_names = _add_dependencies(called_names.union(implied_names))
    requirements = []
    for name in dict.fromkeys([*TOOLS, *configured]):
        if name in configured and configured[name].required != ANY_VERSION:
            requirements.append(configured[name])
        elif name in required_names | optional_names:
            requirement = _resolve_versions(get_tool(name), projects)
            if name == "python" and not project_commands.setup:
                requirement = replace(requirement, preferred=ANY_VERSION, uses_host_packages=True)
            source = requirement.source or (SETTINGS_SOURCE if name in configured else "")
            is_optional = name not in required_names
            requirements.append(replace(requirement, source=source, is_optional=is_optional))
    return requirements


def _list_all_commands(project_commands: ProjectCommands) -> list[str]:
    return [
        project.wrap_in_directory(command.text)
        for project in project_commands.projects
        for command in (
            project.setup,
            project.test,
            project.test_files,
            project.format,
            project.lock,
            *project.checks,
        )
        if command
    ]


def _parse_entry(entry: str) -> ToolRequirement:
    name, range_text = parse_tool_entry(entry)
    required = VersionRange.parse(range_text) or ANY_VERSION
    return ToolRequirement(get_tool(name), required, source=SETTINGS_SOURCE)


def _resolve_versions(tool: Tool, projects: Sequence[ProjectFiles]) -> ToolRequirement:
    """Use the first project that has a manifest of `tool`, and the nearest pin above it."""
    manifests = (*tool.manifests, *(("package.json",) if tool.is_on_npm else ()))
    candidates = (files for files in projects if any(name in files.paths for name in manifests))
    project = next(candidates, projects[0])
    for files in (project, *project.list_ancestors()):
        if pin := find_pinned_version(files, tool.name):
            version, path = pin
            series = VersionRange(truncate_version(version, tool.series_length))
            source = posixpath.join(files.directory, path)
            return ToolRequirement(tool, series, VersionRange(version), source)
    return derive_tool_requirement_from_project(tool, project)


def _list_programs(commands: Sequence[str]) -> list[str]:
    return [program for command in commands for program in PROGRAM_PATTERN.findall(command)]


def _find_called_tools(commands: Sequence[str]) -> set[str]:
    programs = {re.sub(r"^\./|(?<=python3)\.\d+$", "", name) for name in _list_programs(commands)}
    return {name for name, tool in TOOLS.items() if programs & {*tool.programs, *tool.callers}}


def _find_self_installed_tools(commands: Sequence[str]) -> set[str]:
    """Return the package managers that a command such as `pip install poetry` installs itself."""
    pattern = r"\b(?:pip3? install|npm (?:install|i) (?:-g|--global)) ([^;&|\n]*)"
    arguments = " ".join(re.findall(pattern, "\n".join(commands)))
    names = set(re.findall(r"""(?:^|[ "'])([a-z]+)(?![\w/.-])""", arguments))
    return names & {"poetry", "pdm", "hatch", "pnpm", "yarn", "bun", "cmake"}


def _iter_implied_tools(
    files: ProjectFiles, projects: Sequence[ProjectFiles], commands: Sequence[str]
) -> Iterator[str]:
    """Yield the tools that the commands' scripts call, or that the project's sources need."""
    called_names = _add_dependencies(_find_called_tools(commands))
    scripts = [files.texts.get(path, "") for path in _list_scripts(files.paths, commands)]
    if "node" in called_names:
        for project in projects:
            scripts += map(str, project.get_table("package.json", "scripts").values())
    # A script has other tasks too, so a tool counts only if the repository has its manifest.
    for name in _find_called_tools(scripts) - _find_self_installed_tools([*commands, *scripts]):
        if any(path in project.paths for project in projects for path in TOOLS[name].manifests):
            yield name
    if called_names & {"python", "node", "go"}:
        if any(_is_extension_source(path) and not is_auxiliary(path) for path in files.paths):
            yield "gcc"
        for project in projects:
            build_requirements = project.get_list("pyproject.toml", "build-system", "requires")
            if re.search(r"maturin|setuptools.rust", str(build_requirements)):
                yield "rust"


def _add_dependencies(names: set[str]) -> set[str]:
    for tool in reversed(TOOLS.values()):
        if tool.name in names:
            names = names.union(tool.dependencies)
    return names


def _list_directories(commands: Sequence[str]) -> list[str]:
    """Return the root, each directory that `commands` change into, and their ancestors."""
    directories = [""]
    for match in re.finditer(r"""\bcd (?:'([^']+)'|"([^"]+)"|([^\s;&|)]+))""", "\n".join(commands)):
        directory = posixpath.normpath(match[1] or match[2] or match[3])
        while directory not in ("", ".") and not directory.startswith(("/", "..")):
            directories.append(directory)
            directory = posixpath.dirname(directory)
    return list(dict.fromkeys(directories))[:MAX_DIRECTORIES]


def _list_scripts(paths: Collection[str], commands: Sequence[str]) -> list[str]:
    """Return the repository's scripts and task files that `commands` run."""
    scripts = (
        posixpath.normpath(posixpath.join(directory, name))
        for program in _list_programs(commands)
        for name in TASK_FILES.get(program, (program,))
        for directory in _list_directories(commands)
    )
    return [path for path in dict.fromkeys(scripts) if path in paths][:MAX_SCRIPTS]
