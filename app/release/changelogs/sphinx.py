"""Changelogs made of the `.. changelog::` and `.. change::` directives of Sphinx's extension."""

import posixpath
import re
import textwrap
from collections.abc import Iterable, Mapping

from app.domain.versions import Version
from app.release.changelogs import style
from app.release.changelogs.model import (
    ChangelogUpdate,
    ReleaseEntry,
    format_list_item,
    match_newlines,
    normalize_text,
)

_INDENTED_LINES = r"(?:[ \t]*\r?\n|[ \t]+\S[^\n]*\n?)*"
_SECTION = re.compile(rf"(?m)^\.\. changelog::[ \t]*\r?\n{_INDENTED_LINES}")
_CHANGE = re.compile(rf"(?m)^\.\. change::[ \t]*\n({_INDENTED_LINES})")
_OPTION = re.compile(r"(?m)^[ \t]*:(\w+):(?:[ \t]+(.*))?(?:\n|\Z)")


def has_directives(text: str) -> bool:
    return bool(_SECTION.search(text))


def find_fragment_paths(paths: Iterable[str], changelog_path: str, text: str) -> list[str]:
    """Return the files with unreleased `.. change::` directives for the changelog `text`."""
    section = _SECTION.search(text)
    if section is None:
        return []
    name = _get_options(section[0]).get("include_notes_from", "unreleased")
    directory = posixpath.join(posixpath.dirname(changelog_path), name)
    return sorted(
        path for path in paths if posixpath.dirname(path) == directory and path.endswith(".rst")
    )


def build_changelog_update(
    files: Mapping[str, str], path: str, entry: ReleaseEntry
) -> ChangelogUpdate:
    """Date the pending directive or add one, and move the fragments into it."""
    text = files[path]
    first = next(_SECTION.finditer(text))
    options = _get_options(first[0])
    first_version = Version.parse(options.get("version", ""))
    first_body = _get_body(first[0])
    if "released" in options and first_version == entry.version:
        return ChangelogUpdate(notes=_render_notes(first_body))
    is_pending = "released" not in options or bool(
        entry.previous and first_version and first_version > entry.previous
    )
    fragment_paths = [
        fragment_path
        for fragment_path in find_fragment_paths(files, path, text)
        if ".. change::" in files[fragment_path]
    ]
    parts = [first_body] if is_pending else []
    parts += [normalize_text(files[fragment_path]).strip() for fragment_path in fragment_paths]
    written_changes = "\n\n".join(filter(None, parts))
    dates = re.findall(r"(?m)^[ \t]+:released:[ \t]+(.*\S)", text)
    released = style.format_date_line(dates[0], entry.day) if dates else None
    content = (
        f":version: {entry.version}\n:released: {released or entry.day}\n\n"
        f"{written_changes or _convert_to_changes(entry.generated_notes)}"
    )
    section = f".. changelog::\n{textwrap.indent(content, '    ')}\n\n"
    rest = text[first.end() if is_pending else first.start() :]
    updated = text[: first.start()] + match_newlines(section, text) + rest
    edits = {path: updated, **dict.fromkeys(fragment_paths)}
    return ChangelogUpdate(edits, _render_notes(written_changes))


def _get_options(directive: str) -> dict[str, str]:
    header = normalize_text(directive).partition("\n\n")[0]
    return {name: value.strip() for name, value in _OPTION.findall(header)}


def _get_body(directive: str) -> str:
    return textwrap.dedent(normalize_text(directive).partition("\n\n")[2]).strip()


def _convert_to_changes(notes: str) -> str:
    converted = style.convert_notes(notes, None, "", is_markdown=False)
    items = re.findall(r"(?m)^- (.*)", converted) or [converted]
    return "\n\n".join(f".. change::\n\n    {item}" for item in items)


def _render_notes(changes: str) -> str:
    items = []
    for change in _CHANGE.finditer(changes):
        tickets = re.findall(r"[0-9]+", _get_options(change[0]).get("tickets", ""))
        references = ", ".join(f"#{ticket}" for ticket in tickets)
        text = _get_body(change[0])
        items.append(format_list_item(f"{text} ({references})" if references else text))
    return style.convert_to_markdown("\n".join(items))
