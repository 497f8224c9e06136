"""The types that all changelog formats share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from app.domain.versions import Version


@dataclass(frozen=True)
class ReleaseEntry:
    """The release that a changelog gets a section for."""

    version: Version
    tag: str
    day: date
    generated_notes: str  # Markdown from the commits. Used where maintainers have written none.
    previous: Version | None = None
    previous_tag: str = ""


@dataclass(frozen=True)
class ChangelogUpdate:
    edits: Mapping[str, str | None] = field(default_factory=dict)  # None deletes the file.
    notes: str = ""  # What maintainers wrote for the release, as Markdown.


def normalize_text(text: str) -> str:
    """Remove a BOM and convert CRLF."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def match_newlines(text: str, example: str) -> str:
    """Convert the line endings of `text` to those of `example`."""
    has_crlf = example.partition("\n")[0].endswith("\r")
    return text.replace("\n", "\r\n") if has_crlf else text


def format_list_item(text: str) -> str:
    first_line, *other_lines = text.strip().split("\n")
    return "\n".join([f"- {first_line}", *(f"  {line}".rstrip() for line in other_lines)])
