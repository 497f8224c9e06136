"""Commit message markers that make GitHub Actions skip `push` and `pull_request` workflows."""

import re

# A superset of GitHub's documented syntax: any letter case, and the trailer on any line.
_SKIP_MARKER = re.compile(
    r"[ \t]?\[(?:skip ci|ci skip|no ci|skip actions|actions skip)\]"
    r"|^[ \t]*skip-checks:[ \t]*true[ \t\r]*$",
    re.IGNORECASE | re.MULTILINE,
)


def find_skip_marker(message: str) -> str | None:
    """Return the first skip marker in `message`, verbatim."""
    match = _SKIP_MARKER.search(message)
    return match[0].strip() if match else None


def remove_skip_markers(text: str) -> str:
    """Return `text` without skip markers, so that it is safe to use in a commit message."""
    # Removing the inner marker of `[skip [no ci] ci]` forms another one.
    while _SKIP_MARKER.search(text):
        text = _SKIP_MARKER.sub("", text)
    return text
