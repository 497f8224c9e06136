"""Derives the commands of a Cargo package or workspace."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import DetectionContext, Ecosystem, Project, SourcedCommand
from app.workspace.path_patterns import compile_path_matcher

MANIFEST = "Cargo.toml"
DEPENDENCY_TABLES = ("dependencies", "dev-dependencies", "build-dependencies")
FEATURE_OPTION = re.compile(r"""--all-features|--features[ =](?:[\w,/-]+|"[\w, /-]+")(?!\S)""")
# These select other code or another compiler than the derived commands use.
SPECIAL_RUN = re.compile(r"nightly|unstable|miri|--target|--manifest-path|--package|\s-p\b|\$")


def detect_project(files: ProjectFiles, context: DetectionContext) -> Project | None:
    if MANIFEST not in files.paths or files.get_value(
        MANIFEST, "package", "metadata", "cargo-fuzz"
    ):
        return None
    features = _find_ci_features(context)
    has_lock_file = "Cargo.lock" in files.paths
    # An unlisted crate without integration tests is usually a benchmark or a build check.
    is_dependent = not files.directory or any(path.startswith("tests/") for path in files.paths)
    dependencies = [name for name, _ in _list_path_dependencies(files)] if is_dependent else []
    return Project(
        language="rust",
        setup=SourcedCommand("cargo fetch", MANIFEST),
        test=SourcedCommand(f"cargo test --workspace --no-fail-fast{features}", MANIFEST),
        checks=tuple(_derive_checks(context, features)),
        lock=SourcedCommand("cargo update --workspace", "Cargo.lock") if has_lock_file else None,
        lock_files=("Cargo.lock",) if has_lock_file else (),
        name=str(files.get_value(MANIFEST, "package", "name") or ""),
        dependencies=frozenset(dependencies),
        members=_list_members(files),
        tests_members=True,
    )


def _find_ci_features(context: DetectionContext) -> str:
    """Return the feature option of CI's ordinary test run, with a leading space, or ""."""
    for step in context.steps:
        for command in step.commands:
            is_ordinary = not step.condition and not SPECIAL_RUN.search(f"{step.job} {command}")
            is_test = re.match(r"cargo (?:test|nextest run) (?!.*--no-default-features)", command)
            if is_test and is_ordinary and (option := FEATURE_OPTION.search(command)):
                return f" {option[0]}"
    return ""


def _derive_checks(context: DetectionContext, features: str) -> Iterator[SourcedCommand]:
    """Clippy counts only if CI runs it: other projects have not agreed to its lints."""
    for step in context.steps:
        if command := next(filter(re.compile(r"cargo (?:\+\S+ )?clippy").match, step.commands), ""):
            lints = re.search(r" --(?: +-[ADW] ?[\w:-]+)+", command)
            text = f"cargo clippy --workspace{features}{lints[0] if lints else ''}"
            yield SourcedCommand(text, step.workflow)
            return


def _list_members(files: ProjectFiles) -> tuple[str, ...]:
    """Cargo adds the path dependencies below a workspace's root to its listed members."""
    if files.get_value(MANIFEST, "workspace") is None:
        return ()
    listed = files.get_list(MANIFEST, "workspace", "members")
    members = list(files.match_directories(listed, MANIFEST))
    for directory in (pending := ["", *members]):
        for _, path in _list_path_dependencies(files.get_subproject(directory)):
            member = posixpath.normpath(posixpath.join(directory, path))
            if f"{member}/{MANIFEST}" in files.paths and member not in members:
                members.append(member)
                pending.append(member)
    excluded = files.match_directories(files.get_list(MANIFEST, "workspace", "exclude"), MANIFEST)
    return tuple(member for member in members if member not in excluded)


def _list_path_dependencies(files: ProjectFiles) -> Iterator[tuple[str, str]]:
    """Yield the package name and the path of each."""
    scopes: list[tuple[str, ...]] = [(), ("workspace",)]
    scopes += [("target", target) for target in files.get_table(MANIFEST, "target")]
    for scope in scopes:
        for table in DEPENDENCY_TABLES:
            entries: dict[str, Any] = files.get_table(MANIFEST, *scope, table)
            for name, entry in entries.items():
                if isinstance(entry, dict) and isinstance(entry.get("path"), str):
                    yield str(entry.get("package", name)), entry["path"]


ECOSYSTEM = Ecosystem(
    language="rust",
    tool_pattern=re.compile(r"\bcargo\b"),
    matches_path=compile_path_matcher("*.rs Cargo.toml Cargo.lock"),
    manifests=(MANIFEST,),
    select_files=lambda _: (MANIFEST,),
    detect=detect_project,
)
