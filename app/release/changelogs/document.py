"""Reads or adds the section for a release in one changelog file."""

import re
from datetime import date

from app.domain.versions import Version
from app.release.changelogs import style
from app.release.changelogs.headings import (
    UNDERLINE,
    ChangelogHeading,
    find_release_headings,
    is_pending_line,
)
from app.release.changelogs.model import ReleaseEntry, match_newlines

MAX_EXAMPLE_SECTIONS = 5  # The sections that are searched for the style of subheadings.

_LINK_DEFINITION = re.compile(r"(?m)^\[[^\]\n]+\]: ")
_UNRELEASED_LINK = re.compile(
    r"(?im)^(\[unreleased\]: +\S+/compare/)(\S+?)(\.\.\.?(?:HEAD|main|master|develop))"
)
_TOWNCRIER_MARKER = re.compile(r"(?m)^(?:\.\.|<!--) towncrier release notes start")
_COMMENT = r"<!--(?s:.*?)(?:-->|\Z)"
_PLACEHOLDER = re.compile(
    r"(?im)^[-*_ ]*(?:(?:nothing|none|n/a|tbd|todo|no (?:\w+ )?changes)"
    r"(?: changed| here)?(?: yet| so far)?"
    r"|(?:unreleased changes\. )?(?:release )?notes have not (?:yet )?been written"
    r"|\\?\[[^\]\n]*\]|\.\.\.)[._* ]*$"
)
_SUBHEADING = rf"(?:#{{1,6}} .*|\S.*\n{UNDERLINE})"
_FILLER = re.compile(rf"(?m){_COMMENT}|^{_SUBHEADING}$|^[-*_= ]*$|^\.\. .*")
_EMPTY_SUBSECTION = re.compile(r"(?m)^(#{1,6}) .*\s*(?=^\1 |\Z)")


def get_first_heading_version(text: str) -> Version | None:
    """Return the version of the changelog's first numbered section."""
    return next(filter(None, (heading.version for heading in _find_current_headings(text))), None)


def _find_current_headings(text: str) -> list[ChangelogHeading]:
    """Skip previews: what is above Towncrier's marker, and drafts above "Unreleased"."""
    marker = _TOWNCRIER_MARKER.search(text)
    start = marker.start() if marker else 0
    headings = [heading for heading in find_release_headings(text) if heading.start >= start]
    return next(
        (
            headings[index:]
            for index, heading in enumerate(headings)
            if heading.version_span is None
        ),
        headings,
    )


class Changelog:
    def __init__(
        self,
        text: str,
        previous: Version | None,
        version: Version,
        path: str = "CHANGELOG.md",
        fragment_notes: str = "",
    ) -> None:
        """`fragment_notes` are in the file's markup, except for their level 3 headings."""
        self._fragment_notes = fragment_notes
        self._text = text
        self._version = version
        self._is_markdown = path.lower().endswith((".md", ".mdx", ".markdown"))
        self._newline = match_newlines("\n", text)
        self._headings = _find_current_headings(text)
        self._pending = [
            heading for heading in self._headings[:3] if _is_pending(heading, previous, version)
        ]
        self._released = [heading for heading in self._headings if not heading.is_pending]
        self._existing_section = next(
            (heading for heading in self._released if heading.version == version), None
        )

    @property
    def is_released(self) -> bool:
        """Whether the file has the finished section of this release."""
        return self._existing_section is not None

    @property
    def has_section(self) -> bool:
        """Whether the file has a finished or pending section for this release."""
        return self.is_released or bool(self._pending)

    @property
    def preamble(self) -> str:
        """The text above the first section."""
        return self._text[: self._headings[0].start] if self._headings else ""

    @property
    def notes(self) -> str:
        """The notes that maintainers have written for this release, or ""."""
        if self._existing_section:
            notes = self._get_notes(self._existing_section)
        else:
            notes = self._join_pending_notes(self._fragment_notes)
        return notes if self._is_markdown else style.convert_to_markdown(notes)

    def render_with_entry(self, entry: ReleaseEntry) -> str:
        """Return the text with this release's section on top."""
        if self._existing_section:
            return self._text
        text = self._text
        section = self.format_section(entry)
        if not self._headings:
            before = (
                text.rstrip() + 2 * self._newline if text.strip("\ufeff \r\n") else text.strip()
            )
            return before + self._convert_newlines(section + "\n")
        first = self._headings[0]
        retained_text = "".join(self._get_retained_text(heading) for heading in self._pending)
        remaining = [heading for heading in self._headings[:3] if heading not in self._pending]
        end = max(map(self._get_end, self._pending), default=first.start)
        skipped = "".join(
            text[heading.start : self._get_end(heading)]
            for heading in remaining
            if heading.start < end
        )
        after = self._add_link_definition(skipped + text[end:], entry.tag, entry.previous_tag)
        separator = "\n\n" if after else "\n"
        inserted = self._convert_newlines(retained_text + section + separator)
        return text[: first.start] + inserted + after

    def format_section(self, entry: ReleaseEntry) -> str:
        """Return the release's section in the file's style, without a final newline."""
        numbered = [heading for heading in (*self._released, *self._pending) if heading.version]
        example = next(iter(numbered or self._pending), None)
        body = self._get_body(example) if example else ""
        is_markdown = self._is_markdown or example is None or example.marker.startswith("#")
        fragment_notes = self._fragment_notes
        if fragment_notes and (example or not self._is_markdown):
            examples = "\n".join(map(self._get_body, numbered[:MAX_EXAMPLE_SECTIONS]))
            fragment_notes = style.convert_subheadings(fragment_notes, examples)
        paragraphs = [
            style.format_date_line(body.strip().partition("\n")[0], entry.day),
            self._join_pending_notes(fragment_notes)
            or style.convert_notes(entry.generated_notes, example, body, is_markdown=is_markdown),
        ]
        separator = "\n" if body[:1].strip() else "\n\n"
        heading = style.format_heading(
            example, self._version, entry.day, entry.tag, entry.previous_tag
        )
        return heading + separator + "\n\n".join(filter(None, paragraphs))

    def _join_pending_notes(self, fragment_notes: str) -> str:
        return "\n\n".join(filter(None, [*map(self._get_notes, self._pending), fragment_notes]))

    def _get_retained_text(self, heading: ChangelogHeading) -> str:
        """Return an "Unreleased" heading and its template, which stay for the next release."""
        if heading.version_span:
            return ""
        title = self._text[heading.start : heading.end].rstrip().replace("\r\n", "\n")
        body = self._get_body(heading)
        template = re.findall(_COMMENT, body) + _PLACEHOLDER.findall(body)
        return "\n\n".join([title, *template]) + "\n\n"

    def _add_link_definition(self, text: str, tag: str, previous_tag: str) -> str:
        """Move the `[Unreleased]` comparison to `tag`, and define `[version]` as the others are."""
        unreleased = _UNRELEASED_LINK.search(text)
        previous_tag = previous_tag or (unreleased[2] if unreleased else "")
        text = _UNRELEASED_LINK.sub(lambda match: f"{match[1]}{tag}{match[3]}", text)
        definitions = list(re.finditer(r"(?m)^\[(v?)([0-9]+\.[\w.-]+)\]: +(\S+)", text))
        if any(Version.parse(definition[2]) == self._version for definition in definitions):
            return text
        if definitions:
            example = definitions[0]
            url = style.update_link(example[3], example[2], self._version, tag, previous_tag)
            line = f"[{example[1]}{self._version}]: {url}{self._newline}"
            return text[: example.start()] + line + text[example.start() :]
        if unreleased := _UNRELEASED_LINK.search(text):
            url = f"{unreleased[1].split()[1]}{previous_tag}...{tag}"
            line = f"{self._newline}[{self._version}]: {url}"
            return text[: unreleased.end()] + line + text[unreleased.end() :]
        return text

    def _get_end(self, heading: ChangelogHeading) -> int:
        if following := next(
            (other for other in self._headings if other.start > heading.start), None
        ):
            return following.start
        link = _LINK_DEFINITION.search(self._text, heading.end)
        return link.start() if link else len(self._text)

    def _get_body(self, heading: ChangelogHeading) -> str:
        return self._text[heading.end : self._get_end(heading)].replace("\r\n", "\n")

    def _get_notes(self, heading: ChangelogHeading) -> str:
        body = self._get_body(heading).strip("\n")
        first_line, _, rest = body.partition("\n")
        if is_pending_line(first_line) or style.format_date_line(first_line, date.min):
            body = rest
        body = _PLACEHOLDER.sub(
            "", re.sub(_COMMENT, "", body) if heading.version_span is None else body
        )
        if not _FILLER.sub("", body).strip():
            return ""
        body = re.sub(r"(?m)^[-*] *$", "", body)
        return _EMPTY_SUBSECTION.sub("", body).strip("\n").rstrip()

    def _convert_newlines(self, text: str) -> str:
        return text.replace("\n", self._newline)


def _is_pending(heading: ChangelogHeading, previous: Version | None, version: Version) -> bool:
    """Return whether the section is marked as unreleased, or its version was never released."""
    heading_version = heading.version
    if heading_version is None:
        return heading.is_pending
    if previous is None:
        return heading.is_pending
    if (
        heading_version.is_prerelease
        and not heading_version.is_development
        and not heading.is_pending
    ):
        return False
    return previous < heading_version and (heading.is_pending or heading_version != version)
