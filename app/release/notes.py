"""Renders release notes: breaking changes, then features, then fixes. Commit text is escaped."""

import re
from collections import defaultdict
from collections.abc import Sequence

from app.release.commits import ReleaseChange
from app.text.markdown import format_code
from app.text.terminal import strip_control_characters

MAX_SECTION_LINES = 100
MAX_LINE_CHARACTERS = 300
EMPTY_NOTES = "Only documentation and maintenance."

_BREAKING_HEADING = "Breaking changes"
_HEADINGS = {
    "feature": "Features",
    "fix": "Fixes",
    "speed": "Performance",
    "revert": "Reverted",
    "other": "Changes",
}
# Code spans are kept, mentions and URLs become code spans, and other markup is escaped.
_MARKUP = re.compile(
    r"(?P<span>(?<!`)`[^`]+`(?!`))|(?P<live>(?<!\w)@[\w/-]+|(?:https?://|www\.)[^\s`]+)"
    r"|[\\`*\[\]<>~&|$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=^\d)[.)](?= )|(?<=^\d\d)[.)](?= )"
)


def render_release_notes(changes: Sequence[ReleaseChange]) -> str:
    """Return Markdown with level 3 headings, so that it also fits into a changelog."""
    groups: dict[str, dict[tuple[str, str], ReleaseChange]] = defaultdict(dict)
    for change in changes:
        if change.is_user_facing:
            heading = _HEADINGS[change.kind] if change.breaking is None else _BREAKING_HEADING
            groups[heading].setdefault((change.scope, change.summary), change)
    headings = [
        heading for heading in (_BREAKING_HEADING, *_HEADINGS.values()) if heading in groups
    ]
    sections = [
        f"### {heading}\n\n{_format_list(list(groups[heading].values()))}" for heading in headings
    ]
    return "\n\n".join(sections) or EMPTY_NOTES


def escape_commit_text(text: str) -> str:
    """Return one line of Markdown that displays `text` literally."""

    def escape_match(match: re.Match[str]) -> str:
        if match["span"]:
            return match["span"]
        if match["live"]:
            # The spaces separate the new span's backticks from those of an adjacent span.
            return f" {format_code(match[0])} "
        return f"\\{match[0]}"

    line = " ".join(strip_control_characters(text[: 4 * MAX_LINE_CHARACTERS]).split())
    if len(line) > MAX_LINE_CHARACTERS:
        line = line[:MAX_LINE_CHARACTERS] + "…"
    return " ".join(_MARKUP.sub(escape_match, line).split())


def _format_list(changes: Sequence[ReleaseChange]) -> str:
    lines = [_format_item(change) for change in changes[:MAX_SECTION_LINES]]
    if len(changes) > MAX_SECTION_LINES:
        lines.append(f"- and {len(changes) - MAX_SECTION_LINES:,} more")
    return "\n".join(lines)


def _format_item(change: ReleaseChange) -> str:
    scope = f"**{escape_commit_text(change.scope)}:** " if change.scope.strip() else ""
    source = f"#{change.pull}" if change.pull else change.sha[:7]
    explanation = f": {escape_commit_text(change.breaking)}" if change.breaking else ""
    return f"- {scope}{escape_commit_text(change.summary)} ({source}){explanation}"
