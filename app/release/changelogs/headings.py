"""Finds a changelog's release headings in Markdown, reStructuredText, RDoc, AsciiDoc or text."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from app.domain.versions import Version

MAX_TITLE_LENGTH = 300

UNDERLINE = r"(?:={3,}|-{3,}|~{3,}|\^{3,}|\+{3,}|\*{3,}|#{3,}|\"{3,}|'{3,})"
PENDING_WORDS = (
    r"un-?released|unpublished|not (?:yet )?released(?: yet)?|upcoming"
    r"|in (?:development|progress)|under development"
    r"|tb[da]|pending|[0-9xy?]{4}-[0-9xm?]{2}-[xd?]{2}"
)

_RULE = re.compile(rf"{UNDERLINE}\s*")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_MARKER = re.compile(r"(?:#{1,6}|={1,6})[ \t]+(?=\S)")
_BOLD = re.compile(r"(\*\*|__)\S.*\1")
_ANCHOR = re.compile(r"""\.\. _[^:]+:\s*|<a (?:name|id)=[^>]*>(?:</a>)?\s*|\(\S+\)=\s*""")
_TITLE_VERSION = re.compile(
    r"(?P<prefix>.{0,60}?)(?<![0-9.])"
    r"(?P<version>[0-9]+(?:\.[0-9]+)+(?:(?:[-.]?[A-Za-z]+|-[0-9]{1,3}\b)[0-9A-Za-z.]*)?)"
)
_USUAL_PREFIX = re.compile(
    r"(?:(?:changes|new|what s new|release notes) (?:in|for) )?(?:version|release|rel)? ?v?"
)
_PENDING_TITLE = re.compile(
    rf"(?:{PENDING_WORDS}|latest changes|v?next|dev|development|main|master|head|trunk)"
    r"(?: (?:release|version|changes|branch))?(?: (?:unreleased|tbd|date))?"
    r"|(?:version )?(?:unreleased|upcoming)\b.*"
)
_PENDING_MARK = re.compile(rf"(?i)\b(?:{PENDING_WORDS})(?!\w)")
_PENDING_LINE = re.compile(rf"(?i)[*_(]*(?:released?(?: date)?:? *)?(?:{PENDING_WORDS})[*_).]*\s*")


@dataclass(frozen=True)
class ChangelogHeading:
    start: int  # The offset of its first line, or of the anchors above it.
    end: int  # The offset after its last line.
    title: str
    marker: str = ""  # For example `## `.
    underline: str = ""
    has_overline: bool = False
    version_span: tuple[int, int] | None = None  # Offsets in `title`. None for "Unreleased".
    is_pending: bool = False  # Its section is not released yet.

    @property
    def version(self) -> Version | None:
        return Version.parse(self.title[slice(*self.version_span)]) if self.version_span else None

    @property
    def is_plain_text(self) -> bool:
        return not (self.marker or self.underline or _BOLD.match(self.title))


def find_release_headings(text: str) -> list[ChangelogHeading]:
    """Return the headings of released and pending sections, in the file's order."""
    candidates = list(_find_candidates(text))
    structural = [heading for heading in candidates if heading.marker or heading.underline]
    bold = [heading for heading in candidates if _BOLD.match(heading.title)]
    choices = [_select_releases(text, headings) for headings in (structural, bold, candidates)]
    with_versions = (
        headings for headings in choices if any(heading.version for heading in headings)
    )
    return next(with_versions, choices[0] or choices[1])


def is_pending_line(line: str) -> bool:
    """Return whether `line`, below a title, only marks the version as unreleased."""
    return len(line) < MAX_TITLE_LENGTH and bool(_PENDING_LINE.fullmatch(line))


def _select_releases(text: str, candidates: list[ChangelogHeading]) -> list[ChangelogHeading]:
    matches = [(heading, _match_version(heading.title)) for heading in candidates]
    prefixes = Counter(
        _get_words(match["prefix"])
        for heading, match in matches
        if match and not heading.is_plain_text
    )
    # The project's name may come before the version, and may have changed.
    names = [*list(prefixes)[:1], *(prefix for prefix, _ in prefixes.most_common(1))]
    accepted = {name for name in names if len(name.split()) < 3}
    if any(
        _USUAL_PREFIX.fullmatch(prefix) and count >= prefixes.total() / 2
        for prefix, count in prefixes.items()
    ):
        accepted.clear()
    headings: list[ChangelogHeading] = []
    has_released_section = False
    for heading, match in matches:
        prefix = _get_words(match["prefix"]) if match else ""
        if match and (prefix in accepted or _USUAL_PREFIX.fullmatch(prefix)):
            version_text = match["version"].rstrip(".")
            if version_text.lower().endswith(".x"):
                if _PENDING_MARK.search(heading.title):
                    headings.append(replace(heading, is_pending=True))
                continue
            version = Version.parse(version_text)
            if version is None:
                continue
            first_line = (
                text[heading.end : heading.end + MAX_TITLE_LENGTH].lstrip().partition("\n")[0]
            )
            is_pending = bool(_PENDING_MARK.search(heading.title)) or is_pending_line(first_line)
            span = (match.start("version"), match.start("version") + len(version_text))
            headings.append(replace(heading, version_span=span, is_pending=is_pending))
            has_released_section = has_released_section or not is_pending
        elif not has_released_section and _PENDING_TITLE.fullmatch(_get_words(heading.title)):
            headings.append(replace(heading, is_pending=True))
    return headings


def _match_version(title: str) -> re.Match[str] | None:
    """Match the version in `title`, ignoring links like `[Unreleased](.../v1.2.0...HEAD)`."""
    match = _TITLE_VERSION.match(title)
    if match and ("://" in match["prefix"] or "unreleased" in match["prefix"].lower()):
        return None
    return match


def _get_words(title: str) -> str:
    """Return the lowercase words of `title`, without links, dates and markup."""
    without_links = re.sub(r"\]\([^)]*\)|<[^>]*>", " ", title)
    return " ".join(re.findall(r"[a-z]+", without_links.lower()))


def _find_candidates(text: str) -> Iterator[ChangelogHeading]:
    """Yield each line that could be a heading, outside code blocks and comments."""
    lines = list(re.finditer(r"[^\n\ufeff][^\n]*\n?|\n", text))
    contents = [line[0].rstrip() for line in lines]
    terminator = ""
    for index, content in enumerate(contents):
        above = contents[index - 1] if index else ""
        below = contents[index + 1] if index + 1 < len(contents) else ""
        if terminator:
            terminator = "" if terminator in content else terminator
            continue
        is_underline = bool(
            above
            and _RULE.fullmatch(content)
            and not _MARKER.match(above)
            and not above.endswith(":")
        )
        is_overline = bool(_RULE.fullmatch(content)) and contents[index + 2 : index + 3] == [
            content
        ]
        if (fence := _FENCE.match(content)) and not (is_underline or is_overline):
            terminator = fence[1]
        elif content.startswith("<!--") and "-->" not in content:
            terminator = "-->"
        if terminator or not 0 < len(content) <= MAX_TITLE_LENGTH or _RULE.fullmatch(content):
            continue
        first = index
        if marker := _MARKER.match(content):
            heading = ChangelogHeading(0, lines[index].end(), content[marker.end() :], marker[0])
        elif _RULE.fullmatch(below) and not re.match(r"\s*[-*+] ", content):
            has_overline = above == below and (index < 2 or not contents[index - 2])
            heading = ChangelogHeading(
                0, lines[index + 1].end(), content, underline=below, has_overline=has_overline
            )
            first = index - 1 if has_overline else index
        elif (not above or _BOLD.match(content)) and not re.match(
            r"\s|[-*+] |\[[^\]]+\]:|\.\. ", content
        ):
            heading = ChangelogHeading(0, lines[index].end(), content)
        else:
            continue
        yield replace(heading, start=lines[_include_anchors(contents, first)].start())


def _include_anchors(lines: list[str], index: int) -> int:
    """Return the index of the link target directly above line `index`, or else `index`."""
    above = index - 2 if index > 1 and not lines[index - 1] else index - 1
    return above if above >= 0 and _ANCHOR.fullmatch(lines[above]) else index
