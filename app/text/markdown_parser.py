"""Finds which parts of a Markdown text are hidden, and which are unquoted, non-code text."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

from markdown_it import MarkdownIt
from markdown_it.token import Token

from app.text.markdown import BacktickIndex

Span = tuple[int, int]

MARKUP_PATTERN = re.compile(
    r"\\[\\`<]|`+|<!--|<(?P<closing>/?)(?P<element>pre|code|blockquote)(?=[\s>])", re.IGNORECASE
)
COMMAND_LINE_PATTERN = re.compile(
    r"^[^\S\n]*+(?P<slash>[/@])janitor[:,]?(?!\S)", re.IGNORECASE | re.MULTILINE
)
# The usual form of a command. It can only be a paragraph, so the slow parser is skipped.
SINGLE_COMMAND_PATTERN = re.compile(r"/.*\n?")


class ParsedMarkdown:
    """A comment as GitHub renders it. Offsets refer to `text`, whose line endings are all LF."""

    def __init__(self, markdown: str) -> None:
        self.text = re.sub(r"\r\n?", "\n", markdown.removeprefix("\ufeff"))
        self._line_starts = [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]
        self._hidden_flags = bytearray(len(self.text) + 1)  # One flag per character.
        self._author_flags = bytearray(len(self.text) + 1)
        self._last_comment_end = self.text.rfind("-->")
        # Unclosed HTML quote and code elements, which can span several blocks.
        self._open_elements: Counter[str] = Counter()
        self._position = 0
        self._parse()

    def is_author_text(self, offset: int) -> bool:
        """Return whether the character at `offset` is not quoted, not code and not hidden."""
        return bool(self._author_flags[offset]) and not self._hidden_flags[offset]

    def get_visible_text(self, start: int = 0, end: int | None = None) -> str:
        """Return the text from `start` to `end`, without hidden comments."""
        runs = re.compile(b"\0+").finditer(
            self._hidden_flags, start, len(self.text) if end is None else end
        )
        return "".join(self.text[run.start() : run.end()] for run in runs)

    def _parse(self) -> None:
        if SINGLE_COMMAND_PATTERN.fullmatch(self.text):
            self._scan(0, len(self.text), is_author=True, is_html=False)
            return
        parsed_end = 0
        for token, is_quoted, (start, end) in self._iter_blocks():
            self._scan_unparsed(parsed_end, start)
            parsed_end = max(parsed_end, end)
            if token.type == "inline":
                self._scan(start, end, is_author=not is_quoted, is_html=False)
            elif token.type == "html_block":
                self._scan(start, end, is_author=not is_quoted, is_html=True)
            elif token.type == "definition" and _is_comment(token):
                _set_flags(self._hidden_flags, start, end)
        self._scan_unparsed(parsed_end, len(self.text))

    def _iter_blocks(self) -> Iterator[tuple[Token, bool, Span]]:
        depth = 0
        for token in _get_parser().parse(self.text):
            if token.tag == "blockquote":
                depth += token.nesting
            elif token.map and not token.nesting:
                first, last = token.map
                yield (
                    token,
                    depth > 0,
                    (self._line_starts[first], min(self._line_starts[last], len(self.text))),
                )

    def _scan_unparsed(self, start: int, end: int) -> None:
        """Scan text that is nested too deeply for the parser. None of it is author text."""
        if end - start > len("<!--"):
            self._scan(start, end, is_author=False, is_html=True)

    def _scan(self, start: int, end: int, *, is_author: bool, is_html: bool) -> None:
        backticks = BacktickIndex(self.text, start, end)
        self._position = max(self._position, start)
        while self._position < end:
            match = MARKUP_PATTERN.search(self.text, self._position, end)
            if is_author and not self._open_elements.total():
                _set_flags(self._author_flags, self._position, match.start() if match else end)
            if not match:
                return
            self._position = match.end()
            if match[0] == "<!--":
                self._skip_comment(match.start(), is_html=is_html)
            elif match["element"]:
                name = match["element"].lower()
                depth_change = -1 if match["closing"] else 1
                self._open_elements[name] = max(0, self._open_elements[name] + depth_change)
            elif match[0].startswith("`") and not is_html:
                self._position = backticks.find_span_end(match) or match.end()
            elif is_html and match[0].startswith("\\"):  # HTML has no backslash escapes.
                self._position = match.start() + 1

    def _skip_comment(self, start: int, *, is_html: bool) -> None:
        if self._last_comment_end >= start + 2:
            self._position = self.text.index("-->", start + 2) + len("-->")
        elif is_html:
            self._position = len(self.text)
        else:
            return  # In a paragraph, an unclosed comment is rendered as text.
        _set_flags(self._hidden_flags, start, self._position)


@cache
def _get_parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"inline_definitions": True}).disable(["inline", "text_join"])


def _is_comment(definition: Token) -> bool:
    """Detect a link definition that is used as a comment, such as `[//]: # (text)`."""
    meta = definition.meta
    return not meta["label"].startswith("^") and bool(
        meta["title"] or not meta["url"].startswith("http")
    )


def _set_flags(flags: bytearray, start: int, end: int) -> None:
    flags[start:end] = b"\1" * (end - start)
