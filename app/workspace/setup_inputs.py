"""Finds the files that a setup command reads: from static references, and from access times."""

import os
import posixpath
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from app.core.paths import encode_path
from app.git.objects import SUBMODULE_MODE, TreeEntry
from app.workspace.commit_index import CommitIndex
from app.workspace.path_patterns import (
    compile_path_matcher,
    find_paths_in_command,
    is_code,
    is_manifest,
    is_package_output,
    is_prose,
    is_test_side,
)

MAX_FOLLOWED_FILES = 200
GIT_INDEX = ".git/index"
_is_includable = compile_path_matcher("*.txt *.in *.pip *.sh *.bash *.mk")
_is_script = compile_path_matcher("*.sh *.bash")


async def find_declared_inputs(commit_index: CommitIndex, commit: str, command: str) -> set[str]:
    """Return the manifests, submodules and files that `command` names, and what they include."""
    files = await commit_index.list_files(commit)
    manifests = set(filter(is_manifest, files))
    command_files = find_paths_in_command(command, files)
    top_level = {path for path in manifests if "/" not in path and not is_package_output(path)}
    submodules = {path for path, entry in files.items() if entry.mode == SUBMODULE_MODE}
    inputs = manifests | command_files | submodules
    followed: set[str] = set()
    pending = command_files | top_level
    while pending and len(followed) < MAX_FOLLOWED_FILES:
        path = min(pending)
        followed.add(path)
        references = _find_references(await commit_index.read_text(commit, path), path, files)
        included = {reference for reference in references if _is_included(reference)}
        inputs |= included
        pending = (pending | included) - followed
    return inputs


def _find_references(text: str, path: str, files: Collection[str]) -> set[str]:
    # The optional prefix is an option with its value attached, as in `-rbase.txt`.
    words = set(re.findall(r"(?:(?<!\S)-[rc](?=\w))?([\w./@+-]+)", text))
    directories = ("", posixpath.dirname(path))
    candidates = (
        posixpath.join(directory, word.lstrip("/")) for word in words for directory in directories
    )
    return {candidate for candidate in map(posixpath.normpath, candidates) if candidate in files}


def _is_included(path: str) -> bool:
    has_no_suffix = "." not in posixpath.basename(path)
    is_test_script = is_test_side(path) and _is_script(path)
    return (_is_includable(path) or has_no_suffix) and not is_prose(path) and not is_test_script


def reset_access_times(tree: Path, paths: Collection[str]) -> None:
    """Make the next read of each file visible, even on a `relatime` mount."""
    for path in (*paths, GIT_INDEX):
        with suppress(OSError):
            host_path = tree / os.fsdecode(encode_path(path))
            os.utime(host_path, ns=(0, host_path.lstat().st_mtime_ns), follow_symlinks=False)


def find_read_files(tree: Path, paths: Collection[str]) -> list[str]:
    """Return those of `paths` that were read since `reset_access_times`."""
    if not _records_access_times(tree.parent):
        return [path for path in paths if not is_test_side(path) and not path.endswith(".go")]
    read_paths = [path for path in paths if _was_read(tree, path)]
    if _was_read(tree, GIT_INDEX):  # `git status` reads every file, and builds nothing from them.
        return [
            path
            for path in read_paths
            if _is_script(path) or not (is_code(path) or is_test_side(path))
        ]
    # Go's build cache checks its own inputs.
    return [path for path in read_paths if not path.endswith(".go")]


def _was_read(directory: Path, path: str) -> bool:
    try:
        return (directory / os.fsdecode(encode_path(path))).lstat().st_atime_ns != 0
    except OSError:
        return path != GIT_INDEX


def _records_access_times(directory: Path) -> bool:
    probe = directory / "atime-probe"
    probe.write_text("probe")
    try:
        os.utime(probe, ns=(0, probe.stat().st_mtime_ns))
        probe.read_text()
        return _was_read(directory, probe.name)
    finally:
        probe.unlink()


def map_inputs_to_blob_ids(
    read_files: Collection[str], files: Mapping[str, TreeEntry]
) -> dict[str, str]:
    """Map each of `read_files` to its blob ID, and each sibling with the same extension to ""."""
    globs = _get_globs(read_files)
    neighbors = dict.fromkeys(_match_globs(files, globs), "")
    return neighbors | {path: files[path].sha for path in read_files}


def has_changed_inputs(inputs: Mapping[str, str], files: Mapping[str, TreeEntry]) -> bool:
    """Return whether setup may read other data in `files` than its recorded `inputs`."""
    read_files = [path for path, blob_id in inputs.items() if blob_id]
    if any(path not in files or files[path].sha != inputs[path] for path in read_files):
        return True
    globs = _get_globs(read_files)  # A glob such as `requirements.d/*.txt` also matches a new file.
    return any(path not in inputs for path in _match_globs(files, globs))


def _get_globs(paths: Collection[str]) -> set[tuple[str, str]]:
    return {
        _get_glob(path)
        for path in paths
        if not is_prose(path) and (_is_script(path) or not is_code(path))
    }


def _match_globs(paths: Collection[str], globs: Collection[tuple[str, str]]) -> list[str]:
    suffixes = tuple({suffix for _, suffix in globs})
    directories = {directory for directory, _ in globs}
    return [
        path
        for path in paths
        if path.endswith(suffixes)
        and path.rpartition("/")[0] in directories
        and _get_glob(path) in globs
    ]


def _get_glob(path: str) -> tuple[str, str]:
    return posixpath.dirname(path), posixpath.splitext(path)[1]
