"""Selects the changelog files that a project maintains."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence

from app.domain.versions import Version
from app.release.changelogs.headings import find_release_headings
from app.release.changelogs.sphinx import has_directives

MAX_MISSED_RELEASES = 2  # A changelog that lacks more of the latest releases is unmaintained.

DOCUMENT_SUFFIX = r"\.(?:md|mdx|markdown|rst|txt|rdoc|adoc)"
YEAR = r"(?<![0-9])20[0-9]{2}(?![0-9])"

_NAMES = ("changelog", "changes", "history", "news", "releasenotes", "releases", "versions")
_DIRECTORY = re.compile(r"(?i)(?:docs?(?:/(?:source|src|content|build|docs|en|en/docs))?)?")
# A qualifier names a part of the history, as in `2026-news.md` or `CHANGELOG-v3.md`.
_FILE_NAME = re.compile(
    rf"(?i)(?P<year>{YEAR}[-_])?(?P<name>[a-z_-]+?)"
    rf"(?P<series>[-_.]v?[0-9]+(?:\.[0-9]+)?(?:\.x)?)?(?:{DOCUMENT_SUFFIX})?"
)


def find_changelog_paths(paths: Iterable[str], package_directory: str = "") -> list[str]:
    """Return the paths that may be the changelog of `package_directory`, the most likely first."""
    prefix = posixpath.join(package_directory, "")
    ranked = []
    for path in paths:
        directory, file_name = posixpath.split(path.removeprefix(prefix))
        if not path.startswith(prefix) or not _DIRECTORY.fullmatch(directory):
            continue
        match = _FILE_NAME.fullmatch(file_name)
        name = re.sub(r"[-_]", "", match["name"].lower()) if match else ""
        if name in _NAMES:
            rank = (_is_partial(path), path.count("/"), _NAMES.index(name))
            ranked.append((*rank, not path.endswith(".md"), path))
    return [path for *_, path in sorted(ranked)]


def select_changelog(
    files: Mapping[str, str], released: Sequence[Version], package_directory: str = ""
) -> str | None:
    """Return the path of the maintained changelog, given the project's `released` versions."""
    for path in find_changelog_paths(files, package_directory):
        if _is_partial(path):
            if released and lists_version(files[path], released[-1]):
                return path
        elif _is_maintained(files[path], released, posixpath.dirname(path) == package_directory):
            return path
    return None


def find_changelog_copies(files: Mapping[str, str], main_path: str, previous: Version) -> list[str]:
    """Return the other changelogs that have a section for the `previous` release."""
    return [
        path
        for path in find_changelog_paths(files)
        if path != main_path and lists_version(files[path], previous)
    ]


def lists_version(text: str, version: Version) -> bool:
    return any(
        heading.version == version and not heading.is_pending
        for heading in find_release_headings(text)
    )


def _is_partial(path: str) -> bool:
    match = _FILE_NAME.fullmatch(posixpath.basename(path))
    return bool(match and (match["year"] or match["series"]))


def _is_maintained(text: str, released: Sequence[Version], is_beside_manifest: bool) -> bool:
    if has_directives(text):
        return True
    headings = find_release_headings(text)
    if not headings:
        # With no section, a link or an include directive means that the notes are elsewhere.
        is_pointer = re.search(r"(?i)\bsee\b|\bmoved\b|/releases|include", text)
        return is_beside_manifest and not is_pointer
    newest = max((version for heading in headings if (version := heading.version)), default=None)
    missed = {
        version for version in released if newest and version > newest and not version.is_prerelease
    }
    has_moved = bool(missed) and "/releases" in text[: headings[0].start]
    return headings[0].is_pending or not (has_moved or len(missed) > MAX_MISSED_RELEASES)
