"""Finds where a post addresses Janitor: `/janitor`, `@janitor`, or `@` and the App's slug."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from app.text.markdown_parser import ParsedMarkdown

MAX_LEAD_IN_CHARACTERS = 300  # Of the text before a mention on its line.
# A list item, table row or heading is a checklist or a manual more often than a request.
BLOCK_MARKER_PATTERN = re.compile(r"\s*(?:[-+*]\s|\d{1,9}[.)]\s|#{1,6}\s|\|)")
SENTENCE_END_PATTERN = re.compile(
    r"(?<!e\.g)(?<!i\.e)[.!?…]\s|[\u2600-\u27bf\U0001f300-\U0001faff]"
)
GREETING_PATTERN = re.compile(
    r"(?:\W|\b(?:hey|hi|hello|ok|okay|yes|please|thanks|thank you|great|lgtm"
    r"|looks good(?: to me)?)\b)*+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    is_slash: bool
    line_prefix: str  # The text before it on its line.

    @property
    def is_line_start(self) -> bool:
        return not self.line_prefix.strip()

    @property
    def is_command_line(self) -> bool:
        """Whether it is `/janitor` at the start of a line, which is never prose."""
        return self.is_slash and self.is_line_start

    @property
    def is_in_list(self) -> bool:
        return BLOCK_MARKER_PATTERN.match(self.line_prefix) is not None

    @property
    def sentence_prefix(self) -> str:
        return SENTENCE_END_PATTERN.split(self.line_prefix)[-1]

    @property
    def is_sentence_start(self) -> bool:
        """Whether no more than a greeting precedes it in its sentence."""
        return GREETING_PATTERN.fullmatch(self.sentence_prefix) is not None

    @property
    def is_direct(self) -> bool:
        """Whether it starts a sentence, or is an `@` after a comma."""
        if self.is_in_list:
            return False
        if not self.is_slash and self.sentence_prefix.rstrip().endswith(","):
            return True
        return self.is_sentence_start


def iter_mentions(markdown: ParsedMarkdown, app_slug: str) -> Iterator[Mention]:
    """Yield the mentions outside code, block quotes, quotation marks and hidden comments."""
    text = markdown.text
    for match in get_mention_pattern(app_slug).finditer(text):
        start = match.start()
        if not markdown.is_author_text(start):
            continue
        line_prefix = text[max(start - MAX_LEAD_IN_CHARACTERS, 0) : start].rpartition("\n")[2]
        if not _has_open_quotation(line_prefix):
            yield Mention(start, match.end(), match[0].startswith("/"), line_prefix)


def starts_with_mention(body: str, app_slug: str) -> bool:
    return get_mention_pattern(app_slug).match(body.lstrip()) is not None


@lru_cache(maxsize=4)
def get_mention_pattern(app_slug: str) -> re.Pattern[str]:
    """Match a mention, but no path (`src/janitor`), address or longer name (`@janitor-team`)."""
    names = "|".join(map(re.escape, filter(None, (app_slug, "janitor"))))
    return re.compile(
        r"(?<!\S)/janitor[:,]?(?!\S)"
        rf"|(?<![^\s(,])@(?:{names})(?:\[bot\])?(?:[:,]|(?=[.!?;)]*+(?!\S)))",
        re.IGNORECASE,
    )


def _has_open_quotation(text: str) -> bool:
    """Return whether `text` ends inside quotation marks or a strikethrough."""
    if text.count('"') % 2 or text.count("~~") % 2:
        return True
    return text.rfind("“") > text.rfind("”") or text.rfind("«") > text.rfind("»")
