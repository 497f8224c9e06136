"""Generates Markdown that displays arbitrary text literally."""

import html
import re
from bisect import bisect_left
from collections import defaultdict

BACKTICKS_PATTERN = re.compile(r"`+")


def format_code(text: str) -> str:
    """Return `text` as an inline code span, on one line."""
    text = re.sub(r"\r\n?|\n", " ", text) or " "
    used_lengths = {len(run) for run in BACKTICKS_PATTERN.findall(text)}
    delimiter = "`" * min(set(range(1, len(used_lengths) + 2)) - used_lengths)
    # Renderers strip one space from each end. Padding also separates a backtick from the delimiter.
    needs_padding = "`" in (text[0], text[-1]) or (text[0] == text[-1] == " " and text.strip(" "))
    return f"{delimiter} {text} {delimiter}" if needs_padding else f"{delimiter}{text}{delimiter}"


def format_code_block(text: str, language: str = "") -> str:
    """Return `text` in a code block, with a fence that `text` cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in BACKTICKS_PATTERN.findall(text))])
    body = text if not text or text.endswith("\n") else text + "\n"
    return fence + re.sub(r"[^\w+#.-]", "", language) + "\n" + body + fence


def format_details(summary: str, body: str) -> str:
    """Return a collapsed `<details>` section. `summary` is plain text and `body` is Markdown."""
    title = html.escape(" ".join(summary.split()), quote=False)
    return f"<details>\n<summary>{title}</summary>\n\n{body.strip(chr(10))}\n\n</details>"


def join_paragraphs(*texts: str | None) -> str:
    """Join the non-empty `texts` with blank lines."""
    return "\n\n".join(filter(None, texts))


class BacktickIndex:
    """Pairs the backtick runs in a range of text as CommonMark does, with only one scan."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self._runs: dict[int, list[int]] = defaultdict(list)
        for run in BACKTICKS_PATTERN.finditer(text, start, end):
            self._runs[len(run[0])].append(run.start())

    def find_span_end(self, opener: re.Match[str]) -> int | None:
        """Return the end offset of the code span that `opener` starts, or None if unclosed."""
        starts = self._runs[len(opener[0])]
        index = bisect_left(starts, opener.end())
        return starts[index] + len(opener[0]) if index < len(starts) else None
