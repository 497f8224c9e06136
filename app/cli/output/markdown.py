"""Renders Markdown for a terminal. A full renderer would drop HTML-like text and link URLs."""

import html
import re

from rich.text import Text

INLINE_SPAN = re.compile(
    r"(?<!`)(`{1,3})(?!`) ?(?P<code>[^\n]{1,500}?) ?\1(?!`)|\*\*(?P<strong>[^*\n]+)\*\*"
)
HEADING = re.compile(r"#{1,6} (?P<heading>.*)|<summary>(?P<summary>.*)</summary>")
FENCE = re.compile(r" {0,3}(`{3,})([^`]*)")
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def render_inline(markdown: str, style: str = "") -> Text:
    text = Text(style=style)
    offset = 0
    for span in INLINE_SPAN.finditer(markdown):
        text.append(markdown[offset : span.start()])
        text.append_text(
            Text(span["code"], "cyan") if span["code"] else render_inline(span["strong"], "bold")
        )
        offset = span.end()
    return text.append(markdown[offset:])


def render_markdown(markdown: str) -> Text:
    lines: list[Text] = []
    open_fence = ""
    language = ""
    for line in markdown.strip().splitlines():
        fence_match = FENCE.fullmatch(line)
        if (
            open_fence
            and fence_match
            and fence_match[1].startswith(open_fence)
            and not fence_match[2].strip()
        ):
            open_fence = ""
        elif open_fence:
            lines.append(
                Text(f"    {line}", DIFF_COLOURS.get(line[:1], "") if language == "diff" else "")
            )
        elif fence_match:
            open_fence, language = fence_match.groups()
        elif heading := HEADING.fullmatch(line):
            lines.append(
                render_inline(heading["heading"] or html.unescape(heading["summary"] or ""), "bold")
            )
        elif line not in ("<details>", "</details>") and (
            line.strip() or (lines and lines[-1].plain)
        ):
            lines.append(render_inline(line))
    text = Text("\n").join(lines)
    text.rstrip()
    return text
