"""Release notes that are kept in one file per release, such as `docs/releases/1.2.3.rst`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from app.domain.versions import Version
from app.release.changelogs import style
from app.release.changelogs.document import Changelog, get_first_heading_version
from app.release.changelogs.headings import UNDERLINE
from app.release.changelogs.model import (
    ChangelogUpdate,
    ReleaseEntry,
    match_newlines,
    normalize_text,
)
from app.release.changelogs.selection import DOCUMENT_SUFFIX

MAX_FILES_PER_DIRECTORY = 30  # Only the highest versions are read.

_DIRECTORY = (
    r"(?:docs?/(?:[\w-]+/){0,2})?"
    r"(?:rel(?:ease)?[-_]?notes|releases?|change[-_]?logs?|changes|whatsnew)"
)
_NOTES_PATH = re.compile(
    rf"(?i){_DIRECTORY}/[a-z_-]*?v?"
    rf"(?P<version>[0-9]+(?:\.[0-9]+)+(?:-?(?:a|b|rc|alpha|beta)\.?[0-9]*)?)"
    rf"(?:[-_][a-z]+)?{DOCUMENT_SUFFIX}"
)
_SERIES_HEADING = re.compile(
    rf"(?m)^(?=#+ |.+\r?\n{UNDERLINE})[^0-9\n]*([0-9]+)(?:\.([0-9]+))?[^\n]*\n"
    rf"(?:{UNDERLINE}\r?\n)?"
)


class ReleaseFile(NamedTuple):
    version: Version
    path: str
    spelling: str  # The version string in the file name.

    def get_path(self, version: Version) -> str:
        """Return the path that the file of `version` would have."""
        directory, name = posixpath.split(self.path)
        return posixpath.join(directory, name.replace(self.spelling, str(version), 1))


def list_files_to_read(paths: Iterable[str]) -> list[str]:
    """Return the newest release files of each directory, and the indexes that may list them."""
    all_paths = list(paths)
    selected = []
    for directory, release_files in _group_by_directory(all_paths).items():
        selected += [file.path for file in release_files[:MAX_FILES_PER_DIRECTORY]]
        selected += _find_index_paths(all_paths, directory)
    return selected


def build_release_file_update(
    files: Mapping[str, str],
    released: Sequence[Version],
    entry: ReleaseEntry,
    fragment_notes: str = "",
) -> ChangelogUpdate:
    """Complete or create the file of the release, if the project writes one for such releases."""
    for directory, release_files in _group_by_directory(files).items():
        by_version = {file.version: file for file in release_files}
        if own_file := by_version.get(entry.version):
            return _complete_file(own_file.path, files[own_file.path], entry, fragment_notes)
        example = by_version.get(_find_comparable_release(released, entry.version))
        if example is None:
            continue
        update = _create_file(example, files[example.path], entry, fragment_notes)
        edits = dict(update.edits)
        newest = next(file for file in release_files if file.version < entry.version)
        for path in _find_index_paths(files, directory):
            edits[path] = _add_index_entry(files[path], newest, entry.version)
        return ChangelogUpdate(edits, update.notes)
    return ChangelogUpdate()


def _group_by_directory(paths: Iterable[str]) -> dict[str, list[ReleaseFile]]:
    """Return each directory's release files, the highest version first."""
    groups = defaultdict(list)
    for path in paths:
        match = _NOTES_PATH.fullmatch(path)
        if match and (version := Version.parse(match["version"])):
            groups[posixpath.dirname(path)].append(ReleaseFile(version, path, match["version"]))
    return {directory: sorted(group, reverse=True) for directory, group in sorted(groups.items())}


def _find_index_paths(paths: Iterable[str], directory: str) -> list[str]:
    pattern = re.compile(rf"{re.escape(directory)}(?:/index|/README)?{DOCUMENT_SUFFIX}")
    return [path for path in paths if pattern.fullmatch(path)]


def _find_comparable_release(released: Sequence[Version], version: Version) -> Version:
    """Return the latest release of the same kind: some projects have no file for a patch."""
    same_kind = [
        other
        for other in released
        if other.is_prerelease == version.is_prerelease and bool(other.patch) == bool(version.patch)
    ]
    return max(same_kind or released, default=version)


def _complete_file(
    path: str, text: str, entry: ReleaseEntry, fragment_notes: str
) -> ChangelogUpdate:
    """Date the file that maintainers began for this release, and return its notes."""
    changelog = Changelog(text, entry.previous, entry.version, path, fragment_notes)
    if not changelog.has_section:
        return ChangelogUpdate(notes=style.convert_to_markdown(normalize_text(text)).strip())
    return ChangelogUpdate({path: changelog.render_with_entry(entry)}, changelog.notes)


def _create_file(
    example: ReleaseFile, example_text: str, entry: ReleaseEntry, fragment_notes: str
) -> ChangelogUpdate:
    """Write the release's file like `example`, which may or may not start with its version."""
    normalized = normalize_text(example_text)
    changelog = Changelog(normalized, entry.previous, entry.version, example.path, fragment_notes)
    if get_first_heading_version(normalized):
        preamble = changelog.preamble.replace(example.spelling, str(entry.version))
        text = style.replace_dates(preamble, entry.day) + changelog.format_section(entry)
    else:
        is_markdown = not example.path.endswith((".rst", ".txt"))
        text = fragment_notes or style.convert_notes(
            entry.generated_notes, None, normalized, is_markdown=is_markdown
        )
    edits = {example.get_path(entry.version): match_newlines(text + "\n", example_text)}
    return ChangelogUpdate(edits, changelog.notes)


def _add_index_entry(text: str, newest: ReleaseFile, version: Version) -> str:
    """Copy the line that lists `newest`, under a new heading if `version` starts a series."""
    stem = posixpath.splitext(posixpath.basename(newest.path))[0]
    listed = re.search(
        rf"(?m)^(?:[ \t]+|[-*+] )(?:.*[^\w.\n])?{re.escape(stem)}(?![\w-]|\.[0-9]).*\n", text
    )
    if listed is None:
        return text
    line = listed[0].replace(newest.spelling, str(version))
    heading = next(reversed(list(_SERIES_HEADING.finditer(text, 0, listed.start()))), None)
    series = tuple(int(number) for number in heading.groups() if number) if heading else ()
    old_series = newest.version.numbers[: len(series)]
    new_series = version.numbers[: len(series)]
    if heading and series == old_series != new_series:
        old_name = ".".join(map(str, old_series))
        title = heading[0].replace(old_name, ".".join(map(str, new_series)), 1)
        block = title + text[heading.end() : listed.start()] + line + match_newlines("\n", text)
        return text[: heading.start()] + block + text[heading.start() :]
    line_above = text[: listed.start()].removesuffix("\n").rpartition("\n")[2]
    above_version = re.search(r"[0-9]+(?:\.[0-9]+)+", line_above)
    older = Version.parse(above_version[0]) if above_version else None
    is_ascending = bool(older and older < newest.version)
    offset = listed.end() if is_ascending else listed.start()
    return text[:offset] + line + text[offset:]
