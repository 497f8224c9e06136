"""Derives the versions of a tool that a project accepts and prefers, from its manifests and CI."""

import re
from collections.abc import Callable
from dataclasses import replace

from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.workflows import read_workflows
from app.workspace.toolchains import python_version
from app.workspace.toolchains.catalog import Tool, ToolRequirement
from app.workspace.toolchains.version_files import normalize_version
from app.workspace.toolchains.versions import (
    ANY_VERSION,
    VersionRange,
    parse_release,
    truncate_version,
)

GRADLE_BUILD_FILES = ("build.gradle", "build.gradle.kts")
GRADLE_WRAPPER_FILE = "gradle/wrapper/gradle-wrapper.properties"
RANGE_FILES = (
    *python_version.PYTHON_FILES,
    *GRADLE_BUILD_FILES,
    GRADLE_WRAPPER_FILE,
    "package.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "go.mod",
    "go.work",
    "Cargo.toml",
    "pom.xml",
)
# For each tool, the action that installs it in CI, and the input that has the version.
SETUP_ACTIONS = {
    "node": ("actions/setup-node", "node-version"),
    "pnpm": ("pnpm/action-setup", "version"),
    "bun": ("oven-sh/setup-bun", "bun-version"),
    "go": ("actions/setup-go", "go-version"),
    "java": ("actions/setup-java", "java-version"),
    "ruby": ("ruby/setup-ruby", "ruby-version"),
    "poetry": ("snok/install-poetry", "version"),
}
# A matrix's old entries often need steps of their own, so only its newest are preferred.
MAX_PREFERRED_CI_SERIES = 2
# Without a lock file, a project gets current packages, which do not run on an older Node.
MIN_UNLOCKED_NODE_MAJOR = 20
NODE_LOCK_FILES = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock")
PNPM_MAJORS_BY_LOCK_VERSION = {"5.3": "6", "5.4": "7", "6.0": "8", "6.1": "8", "9.0": "10"}
YARN_MAJORS_BY_LOCK_VERSION = {"4": "2", "5": "3", "6": "3"}
RUST_VERSIONS_BY_EDITION = {"2021": "1.56", "2024": "1.85"}
JAVA_LTS_MAJORS = (8, 11, 17, 21, 25)
NEWEST_JAVA_BY_GRADLE_MAJOR = {"4": 8, "5": 11, "6": 11, "7": 17, "8": 21}
JAVA_TARGET_PATTERN = re.compile(
    r"(?:<(?:maven\.compiler\.)?(?:release|source|target)>|<(?:java|jdk)\.version>"
    r"|(?:source|target)Compatibility[ =]+(?:JavaVersion\.VERSION_|['\"])?)(?:1[._])?(\d\d?)\b"
)


def derive_tool_requirement_from_project(tool: Tool, files: ProjectFiles) -> ToolRequirement:
    """Return the requirement of the project in `files`, which pins no version of `tool`."""
    requirement = ToolRequirement(tool)
    if reader := _MANIFEST_READERS.get(tool.name):
        requirement = reader(tool, files)
    ci_range = _read_ci_range(tool, files)
    if ci_range is None:
        return requirement
    return replace(requirement, preferred=ci_range, source=requirement.source or "the CI workflow")


def _read_ci_range(tool: Tool, files: ProjectFiles) -> VersionRange | None:
    if tool.name not in SETUP_ACTIONS:
        return None
    values = read_workflows(files).list_input_values(*SETUP_ACTIONS[tool.name])
    if {"lts/*", "latest", "node", "current", "stable"}.intersection(values):
        return None
    versions = (normalize_version(line, tool.name) for text in values for line in text.split())
    series = {truncate_version(version, tool.series_length) for version in versions if version}
    if tool.name == "node" and not any(path in files.paths for path in NODE_LOCK_FILES):
        series = {major for major in series if int(major) >= MIN_UNLOCKED_NODE_MAJOR}
    newest_series = sorted(series, key=parse_release)[-MAX_PREFERRED_CI_SERIES:]
    return VersionRange(" || ".join(newest_series)) if series else None


def _read_python(tool: Tool, files: ProjectFiles) -> ToolRequirement:
    required, required_source = python_version.read_required_range(files)
    preferred, preferred_source = python_version.find_preferred_range(files)
    return ToolRequirement(tool, required, preferred, preferred_source or required_source)


def _read_engines(tool: Tool, files: ProjectFiles) -> ToolRequirement:
    values = [files.get_value("package.json", "engines", tool.name)]
    for kind in ("runtime", "packageManager"):
        entries = files.get_value("package.json", "devEngines", kind)
        for entry in entries if isinstance(entries, list) else [entries]:
            if isinstance(entry, dict) and entry.get("name") == tool.name:
                values.insert(0, str(entry.get("version")).partition("+")[0])
    required = next(filter(None, map(VersionRange.parse, values)), None)
    return (
        ToolRequirement(tool, required, source="package.json")
        if required
        else ToolRequirement(tool)
    )


def _read_pnpm(tool: Tool, files: ProjectFiles) -> ToolRequirement:
    requirement = _read_engines(tool, files)
    lock_version = _search_file(files, "pnpm-lock.yaml", r"lockfileVersion: *['\"]?([\d.]+)")
    major = PNPM_MAJORS_BY_LOCK_VERSION.get(lock_version or "9.0")
    return replace(requirement, preferred=VersionRange(major) if major else ANY_VERSION)


def _read_yarn(tool: Tool, files: ProjectFiles) -> ToolRequirement:
    lock_version = _search_file(files, "yarn.lock", r"(?m)^__metadata:\s+version: (\d+)")
    if lock_version or ".yarnrc.yml" in files.paths:
        major = YARN_MAJORS_BY_LOCK_VERSION.get(lock_version, "4")
        return ToolRequirement(tool, VersionRange(">=2"), VersionRange(major), "yarn.lock")
    return replace(_read_engines(tool, files), preferred=VersionRange("1"))


def _read_go(tool: Tool, files: ProjectFiles) -> ToolRequirement:
    for path in ("go.work", "go.mod"):
        # Go downloads a newer toolchain by itself if it is older than either directive.
        pattern = r"(?m)^(?:go +|toolchain +go)(\d{1,3}\.\d{1,3}(?:\.\d{1,3})?)"
        if versions := re.findall(pattern, files.texts.get(path, "")):
            return _require_minimum(tool, max(versions, key=parse_release), path)
    return ToolRequirement(tool)


def _read_rust(tool: Tool, files: ProjectFiles) -> ToolRequirement:
    version = _search_file(files, "Cargo.toml", r"""(?m)^rust-version *= *["']([\d.]+)""")
    edition = _search_file(files, "Cargo.toml", r"""(?m)^edition *= *["'](\d+)""")
    minimum = version or RUST_VERSIONS_BY_EDITION.get(edition)
    return _require_minimum(tool, minimum, "Cargo.toml") if minimum else ToolRequirement(tool)


def _read_java(tool: Tool, files: ProjectFiles) -> ToolRequirement:
    for path in GRADLE_BUILD_FILES:
        pattern = r"(?:JavaLanguageVersion\.of|jvmToolchain)\( *(\d\d?) *\)"
        if major := _search_file(files, path, pattern):
            return ToolRequirement(tool, VersionRange(major), source=path)
    targets = [
        (int(major), path)
        for path in ("pom.xml", *GRADLE_BUILD_FILES)
        for major in JAVA_TARGET_PATTERN.findall(files.texts.get(path, ""))
    ]
    minimum, source = max(targets, default=(8, ""))
    # Build plugins break on a JDK that is newer than they are, so the newest is not preferred.
    newest = 11 if minimum < 7 else max(minimum, 17)
    gradle_major = _read_gradle_version(files).partition(".")[0]
    newest = min(newest, NEWEST_JAVA_BY_GRADLE_MAJOR.get(gradle_major, newest))
    majors = [str(major) for major in JAVA_LTS_MAJORS if minimum <= major <= newest]
    preferred = VersionRange(" || ".join(majors)) if majors else ANY_VERSION
    return ToolRequirement(tool, VersionRange(f">={minimum}"), preferred, source)


def _read_gradle(tool: Tool, files: ProjectFiles) -> ToolRequirement:
    major = _read_gradle_version(files).partition(".")[0]
    if not major:
        return ToolRequirement(tool)
    return ToolRequirement(tool, preferred=VersionRange(major), source=GRADLE_WRAPPER_FILE)


def _read_gradle_version(files: ProjectFiles) -> str:
    return _search_file(files, GRADLE_WRAPPER_FILE, r"/gradle-([1-9]\d?\.[\d.]+)-")


def _require_minimum(tool: Tool, version: str, source: str) -> ToolRequirement:
    return ToolRequirement(tool, VersionRange.parse(f">={version}") or ANY_VERSION, source=source)


def _search_file(files: ProjectFiles, path: str, pattern: str) -> str:
    match = re.search(pattern, files.texts.get(path, ""))
    return match[1] if match else ""


_MANIFEST_READERS: dict[str, Callable[[Tool, ProjectFiles], ToolRequirement]] = {
    "python": _read_python,
    "node": _read_engines,
    "pnpm": _read_pnpm,
    "yarn": _read_yarn,
    "bun": _read_engines,
    "go": _read_go,
    "rust": _read_rust,
    "java": _read_java,
    "gradle": _read_gradle,
}
