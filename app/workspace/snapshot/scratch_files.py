"""Rules that recognise scratch files and build output among an agent's new files. No I/O."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from app.workspace.path_patterns import (
    compile_path_matcher,
    is_code,
    is_test_side,
    list_parent_directories,
)

BACKUP = "a backup or temporary file"
CAPTURED_OUTPUT = "captured output"
SCRATCH_FILE = "a scratch file"
BUILD_OUTPUT = "build output"
AGENT_STATE = "the agent program's own state"

_is_backup = compile_path_matcher(
    "*.orig *.bak *.bak[0-9] *.bak.* *.backup *.old *.rej *.tmp *.swp *.swo *~ #*# .#*"
)
_is_captured_output = compile_path_matcher(
    "*.log *.out *.err *.prof *.cpuprofile out.txt log.txt *[-_]out.txt *[-_]log.txt output.txt "
    "output[-_0-9]*.txt *[-_]output.txt stdout.txt stderr.txt test[-_]output* test[-_]result*.txt "
    "test[-_]result*.xml test[-_]result*.json pytest*.txt coverage.xml coverage.json "
    "coverage.lcov junit.xml"
)
_is_top_level_scratch = compile_path_matcher(
    "*.patch *.diff scratch.* scratch_* repro.* tmp.* tmp_*"
)
_is_agent_state = re.compile(
    r"(^|/)(\.claude/settings\.local\.json$|\.aider\.(chat|input|llm|tags)\.)"
).search
_is_fixture = compile_path_matcher(
    "testdata/ test_data/ fixtures/ __fixtures__/ golden/ *expected*"
)
_is_compiled = compile_path_matcher("*.o *.a *.so *.dylib *.dll *.exe *.class *.rlib *.gcda *.gcno")
_is_bundle = compile_path_matcher("*.whl *.tar.gz *.tgz *.egg *.jar *.war *.map *.min.js *.min.css")
_is_output_directory = re.compile(r"(^|/)(build|_build|dist|out|target|coverage)/$").search

# A tool writes one of these into each directory that it generates.
_GENERATOR_MARKERS = frozenset(
    [
        "CMakeCache.txt",
        ".ninja_log",
        ".buildinfo",
        ".doctrees",
        "maven-status",
        "lcov.info",
        "lcov-report",
        "coverage-final.json",
    ]
)
_SCRIPT_SOURCE_SUFFIXES = (".ts", ".tsx", ".jsx", ".mts", ".cts")
_COMPILED_SCRIPT = re.compile(r"\.(d\.[cm]?ts|[cm]?js)$")

# Tests write these when they are missing, and they are still meant to be committed.
is_expectation = compile_path_matcher("__snapshots__/ snapshots/ *.snap *.golden")


def get_file_kind(path: str) -> tuple[str, str]:
    """Return the directory and the extension, which files of one kind have in common."""
    return posixpath.dirname(path), PurePosixPath(path).suffix


class ScratchClassifier:
    """`tracked` and `new` map paths to sizes. `tracked` omits the files that the agent deleted."""

    def __init__(self, tracked: Mapping[str, int], new: Mapping[str, int]) -> None:
        self._tracked_kinds = set(map(get_file_kind, tracked))
        self._tracked_directories = {
            directory for path in tracked for directory in list_parent_directories(path)
        }
        self._tracked_sizes: dict[str, set[int]] = defaultdict(set)
        for path, size in tracked.items():
            self._tracked_sizes[posixpath.basename(path)].add(size)
        sources = (path for path in new if not self._get_output_directory(path))
        self._source_names = {*self._tracked_sizes, *map(posixpath.basename, sources)}
        self._generated_directories = _find_generated_directories(new) - self._tracked_directories

    def get_reason(self, path: str) -> str | None:
        """Return why the new file at `path` is not delivered, or None if it is."""
        if _is_agent_state(path):
            return AGENT_STATE
        if _is_fixture(path) or is_expectation(path):
            return None
        if _is_backup(path.lower()):
            return BACKUP
        if self._is_build_output(path):
            return BUILD_OUTPUT
        if "/" not in path and _is_top_level_scratch(path):
            return SCRATCH_FILE
        is_test_data = is_test_side(path) and path.count("/") > 1
        if is_code(path) or is_test_data:
            return None
        has_tracked_siblings = get_file_kind(path) in self._tracked_kinds and not path.endswith(
            (".txt", ".xml", ".json")
        )
        return (
            CAPTURED_OUTPUT
            if _is_captured_output(path.lower()) and not has_tracked_siblings
            else None
        )

    def is_copy(self, path: str, size: int) -> bool:
        """Return whether a tracked file that still exists has this name and this non-zero size."""
        return size > 0 and size in self._tracked_sizes.get(posixpath.basename(path), ())

    def _is_build_output(self, path: str) -> bool:
        if not self._generated_directories.isdisjoint(list_parent_directories(path)):
            return True
        if _is_compiled(path):
            return get_file_kind(path) not in self._tracked_kinds
        directory = self._get_output_directory(path)
        if directory is None:
            return False
        name = posixpath.basename(path)
        if (
            re.match(r"(lib|lib\.[^/]+|bdist\.[^/]+)/", path.removeprefix(directory))
            and name in self._source_names
        ):
            return True  # setuptools copies each module there
        if compiled_suffix := _COMPILED_SCRIPT.search(name):
            stem = name[: compiled_suffix.start()]
            if any(stem + suffix in self._source_names for suffix in _SCRIPT_SOURCE_SUFFIXES):
                return True
        return _is_bundle(path)

    def _get_output_directory(self, path: str) -> str | None:
        untracked = (
            directory
            for directory in list_parent_directories(path)
            if directory not in self._tracked_directories
        )
        return next(filter(_is_output_directory, untracked), None)


def _find_generated_directories(paths: Collection[str]) -> set[str]:
    directories = set()
    for path in paths:
        components = path.split("/")
        for index, component in enumerate(components):
            if index and component in _GENERATOR_MARKERS:
                directories.add("/".join(components[:index]) + "/")
    return directories


def find_referenced_paths(reasons: Mapping[str, str], added_text: str) -> set[str]:
    """Return the paths in `reasons` that the change's added lines, `added_text`, refer to."""
    tokens = {
        token.removeprefix("./").rstrip(".") for token in re.findall(r"[\w./@+-]+", added_text)
    }
    names = {posixpath.basename(token) for token in tokens}
    referenced = set()
    for path, reason in reasons.items():
        if reason == SCRATCH_FILE and is_code(path):
            stem = re.escape(PurePosixPath(path).stem)
            if re.search(rf"(\b(import|from) |\./){stem}\b", added_text):
                referenced.add(path)
        # Build output has the names of its sources, so only its full path counts.
        if path in tokens or (reason != BUILD_OUTPUT and posixpath.basename(path) in names):
            referenced.add(path)
    return referenced


def match_written_files(paths: Collection[str], written: Collection[str]) -> set[str]:
    """Return the `paths` that a test run wrote, under the same name or with another timestamp."""
    patterns = set(map(_mask_numbers, written))
    return {path for path in paths if _mask_numbers(path) in patterns}


def match_random_names(
    paths: Collection[str], first_run: Collection[str], second_run: Collection[str]
) -> set[str]:
    """Return the `paths` that match the pattern of the random file names in both test runs."""
    first_shapes = set(map(_get_shape, set(first_run).difference(second_run)))
    second_shapes = set(map(_get_shape, set(second_run).difference(first_run)))
    random_shapes = first_shapes & second_shapes
    return {path for path in paths if _get_shape(path) in random_shapes}


def has_similar_name(paths: Collection[str], written: Collection[str]) -> bool:
    """Return whether a second test run is needed to tell if some of `paths` have random names."""
    return not set(map(_get_shape, set(written).difference(paths))).isdisjoint(
        map(_get_shape, paths)
    )


def _mask_numbers(path: str) -> str:
    """Mask timestamps and process ids. A short number is more likely part of a chosen name."""
    return re.sub(r"\d[\d_:.T-]{2,}\d", "\0", path)


def _get_shape(path: str) -> tuple[object, ...]:
    """Return the stable parts of a random path: lengths, extension and top directory prefix."""
    components = path.split("/")
    prefix = components[0][:3] if len(components) > 1 else ""
    return prefix, *map(len, components), PurePosixPath(path).suffix
