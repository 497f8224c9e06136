"""Derives the commands of a Go module."""

import re

from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import DetectionContext, Ecosystem, Project, SourcedCommand
from app.workspace.path_patterns import compile_path_matcher

MODULE_NAME = re.compile(r'(?m)^\ufeff?[ \t]*module[ \t]+"?([^\s"]+)')
LOCAL_REPLACEMENT = re.compile(r"(?m)^[ \t]*(?:replace[ \t]+)?(\S+)(?:[ \t]+v\S+)?[ \t]+=>[ \t]+\.")
REQUIREMENT = re.compile(r"(?m)^[ \t]*(?:require[ \t]+)?(\S+)[ \t]+v[0-9]")
# Compiling once fills Go's build cache, which every test run would otherwise start without.
COMPILE_TESTS = "(go test -exec true ./... || true)"


def detect_project(files: ProjectFiles, context: DetectionContext) -> Project | None:
    if "go.mod" not in files.paths:
        return None
    manifest = files.texts.get("go.mod", "")
    name = MODULE_NAME.search(manifest)
    is_vendored = "vendor/modules.txt" in files.paths
    setup = COMPILE_TESTS if is_vendored else f"go mod download && {COMPILE_TESTS}"
    # Outside a workspace, a module gets its siblings from the proxy unless it replaces them.
    is_in_workspace = any("go.work" in view.paths for view in (files, *files.list_ancestors()))
    dependencies = (REQUIREMENT if is_in_workspace else LOCAL_REPLACEMENT).findall(manifest)
    return Project(
        language="go",
        setup=SourcedCommand(setup, "go.mod"),
        test=SourcedCommand("go test ./...", "go.mod"),
        checks=(SourcedCommand("go vet ./...", "go.mod"),),
        lock=None if is_vendored else SourcedCommand("go mod tidy", "go.mod"),
        lock_files=() if is_vendored else ("go.mod", "go.sum"),
        name=name[1] if name else "",
        dependencies=frozenset(dependencies),
    )


def derive_test_files_command(files: ProjectFiles, test: str) -> str | None:
    words = test.split()
    is_go_test = words[:2] == ["go", "test"] or words[:1] == ["gotestsum"]
    return test.replace("./...", "{packages}") if is_go_test and "./..." in words else None


ECOSYSTEM = Ecosystem(
    language="go",
    tool_pattern=re.compile(r"\b(?:go|gotestsum)\b"),
    matches_path=compile_path_matcher("*.go go.mod go.sum go.work"),
    manifests=("go.mod",),
    select_files=lambda _: ("go.mod",),
    detect=detect_project,
    derive_test_files_command=derive_test_files_command,
)
