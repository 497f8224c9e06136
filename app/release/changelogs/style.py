"""Writes a changelog section's heading and notes in the style of an existing section."""

import re
from datetime import date

from app.domain.versions import Version
from app.release.changelogs.headings import PENDING_WORDS, UNDERLINE, ChangelogHeading

# `strftime` would follow the process's locale.
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_MONTH = "|".join([*_MONTHS, "Sept", *(month[:3] for month in _MONTHS)])
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th)?"
_DATE = re.compile(
    r"\b(?:(?P<iso>[0-9]{4}(?P<separator>[-/])[0-9]{1,2}[-/][0-9]{1,2})"
    rf"|(?P<named>(?:(?:{'|'.join(_WEEKDAYS)}),? )?"
    rf"(?:{_DAY}[ -])?(?:{_MONTH})\.?,?[ -](?:{_DAY},? )?[0-9]{{4}})"
    r"|(?P<day_first>[0-9]{2}[-.][0-9]{2}[-.][0-9]{4}))\b"
)
_DATE_LINE = re.compile(
    rf"[*_(]*(?:[Rr]elease[d ]?(?:date)?:?[*_]* *(?:on )?)?(?:{_DATE.pattern})[*_).]*"
)
_LINK = r"\]\([^)\s]*\)| <[^>\s]*>`_+"
_AFTER_VERSION = re.compile(rf"[*_]*(?:{_LINK}|\]\[\]|[\]`])?[*_]*")
_DATE_SEPARATOR = re.compile(r"(?i)[\W_]*(?:released?(?: on)?[\W_]*)?")
_COMPARISON = re.compile(r"(/compare/)[^\s)>]+?\.\.\.?[^\s)>]+")


def format_heading(
    example: ChangelogHeading | None, version: Version, today: date, tag: str, previous_tag: str
) -> str:
    """Return the heading for `version` in the style of `example`, without a final newline."""
    if example is None:
        return f"## {version} - {today}"
    title = _format_title(example, version, today, tag, previous_tag)
    if not example.underline:
        return example.marker + title
    fits_title = len(example.underline) >= len(example.title)
    length = len(example.underline)
    if len(example.underline) == len(example.title) or (fits_title and length < len(title)):
        length = len(title)
    rule = example.underline[0] * max(length, 3)
    return "\n".join([rule, title, rule] if example.has_overline else [title, rule])


def format_date_line(line: str, today: date) -> str | None:
    """Return `line` with today's date if it is a line such as "Released 2026-01-05"."""
    if not _DATE_LINE.fullmatch(line):
        return None
    return replace_dates(line, today)


def update_link(url: str, old: str, version: Version, tag: str, previous_tag: str) -> str:
    """Rewrite a link for the version string `old` as the link for `version`."""
    if previous_tag and _COMPARISON.search(url):
        return _COMPARISON.sub(lambda match: f"{match[1]}{previous_tag}...{tag}", url)
    return url.replace(old, str(version))


def convert_notes(
    notes: str, example: ChangelogHeading | None, example_body: str, *, is_markdown: bool
) -> str:
    """Adapt generated Markdown `notes` to the markup, heading depth and bullets of the file."""
    if bullet := re.search(r"(?m)^ {0,2}[-*+] ", example_body):
        notes = re.sub(r"(?m)^- ", bullet[0], notes)
    depth = len(example.marker.strip()) if example else 2
    if is_markdown and example and not (example.marker or example.underline):
        return re.sub(r"(?m)^### (.*)", r"*\1*", notes)
    if is_markdown:
        return re.sub(r"(?m)^### ", "#" * min(max(depth + 1, 3), 6) + " ", notes)
    notes = re.sub(r"(?<![`\\])`([^`\n]+)`(?!`)", r"``\1``", notes)
    if example and example.underline and re.search(rf"(?m)^\S.*\n{UNDERLINE}$", example_body):
        return convert_subheadings(notes, example_body)
    return re.sub(r"(?m)^### (.*)", r"\1:", notes)


def convert_subheadings(notes: str, example_body: str) -> str:
    """Write the level 3 headings of `notes` like the first subheading of `example_body`."""
    if marked := re.search(r"(?m)^#{1,6} ", example_body):
        return re.sub(r"(?m)^### ", marked[0], notes)
    if underlined := re.search(rf"(?m)^\S.*\n({UNDERLINE})[ \t]*$", example_body):
        character = underlined[1][0]
        return re.sub(
            r"(?m)^### (.*)", lambda match: f"{match[1]}\n{character * len(match[1])}", notes
        )
    return re.sub(r"(?m)^### (.*)", r"**\1**", notes)


def convert_to_markdown(notes: str) -> str:
    """Rewrite reStructuredText for GitHub, where a line of tildes opens a code block."""
    notes = re.sub(r"`([^`<]+) <(https?://[^`>]+)>`__?", r"[\1](\2)", notes)
    notes = re.sub(r":(?:issue|pr|pull|ticket):`#?([0-9]+)`", r"#\1", notes)
    notes = re.sub(r"(?<!\w):[a-z:]+:`[~.]*([^`]+)`", r"`\1`", notes)
    return re.sub(rf"(?m)^(\S.*)\n{UNDERLINE}[ \t]*$", r"### \1", notes)


def replace_dates(text: str, today: date) -> str:
    return _DATE.sub(lambda match: _format_date(match, today), text)


def _format_title(
    example: ChangelogHeading, version: Version, today: date, tag: str, previous_tag: str
) -> str:
    title = example.title
    if example.version_span is None:
        return f"[{version}] - {today}" if title.startswith("[") else f"{version} - {today}"
    start, end = example.version_span
    closing = _AFTER_VERSION.match(title, end)
    markup_end = closing.end() if closing else end
    prefix = replace_dates(title[:start], today)
    markup = update_link(title[end:markup_end], title[start:end], version, tag, previous_tag)
    result = f"{prefix}{version}{markup}{_format_title_date(title[markup_end:], today)}"
    if result.count("**") % 2 == 1:
        result += "**"
    closing_marker = re.search(r" (?:#+|=+)$", title)
    return result + (closing_marker[0] if closing_marker else "")


def _format_title_date(rest: str, today: date) -> str:
    """Return a title's date part in the style of `rest`, the example's text after its version.

    A release name in `rest` is dropped.
    """
    match = _DATE.search(rest)
    text = _format_date(match, today) if match else str(today)
    match = match or re.search(rf"(?i){PENDING_WORDS}", rest)
    if match is None:
        return ":" if rest == ":" else ""
    separator = rest[: match.start()]
    if not _DATE_SEPARATOR.fullmatch(separator):
        separator = " (" if separator.endswith("(") else " - "
    closing = re.match(r"[)\]*_:]*", rest[match.end() :])
    return f"{separator}{text}{closing[0] if closing else ''}"


def _format_date(match: re.Match[str], today: date) -> str:
    if match["iso"]:
        return today.isoformat().replace("-", match["separator"])
    if match["day_first"]:
        return f"{today:%d-%m-%Y}".replace("-", match[0][2])

    def format_field(field: re.Match[str]) -> str:
        text = field[0]
        if text in _WEEKDAYS:
            return _WEEKDAYS[today.weekday()]
        if text.isalpha():
            month = _MONTHS[today.month - 1]
            return month if text in _MONTHS else month[:3]
        if text.isdigit() and len(text) == 4:
            return str(today.year)
        if text.isdigit():
            return f"{today.day:02}" if text.startswith("0") else str(today.day)
        ending = (
            "th" if 10 < today.day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(today.day % 10, "th")
        )
        return f"{today.day}{ending}"

    return re.sub(r"[0-9A-Za-z]+", format_field, match[0])
