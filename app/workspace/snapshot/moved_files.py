"""Rules that recognise a git-ignored or cached file as a deleted file's destination. No I/O."""

import posixpath
import re
from collections.abc import Collection

# The files that interpreters, test runners and linters maintain for themselves.
_TOOL_FILE = re.compile(
    r"""
    (?:.*/)? (?:
        .*\.py[co] | .*\.tsbuildinfo | CACHEDIR\.TAG | pyvenv\.cfg | \.coverage | \.eslintcache
      | \.\w+_cache/(?:\.gitignore|README\.md)
      | \.pytest_cache/v/.* | \.ruff_cache/\d.* | \.mypy_cache/.*\.(?:json|db|ff)
      | \.hypothesis/.*/.*
    )
    """,
    re.VERBOSE,
)


def get_stem(path: str) -> str:
    """Return the file name of `path`, without leading dots and without any extension."""
    return posixpath.basename(path).lstrip(".").partition(".")[0]


def find_possible_destinations(paths: Collection[str], deleted_paths: Collection[str]) -> set[str]:
    """Return the `paths` that one of `deleted_paths` may have been moved to.

    A move can change both the name and the content, so only a tool's own files are ruled out.
    """
    deleted_names = set(map(posixpath.basename, deleted_paths))
    return {
        path
        for path in paths
        if posixpath.basename(path) in deleted_names or not _TOOL_FILE.fullmatch(path)
    }
