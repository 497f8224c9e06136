"""Escapes text so that GitHub displays it without acting on mentions, keywords or images.

Code must stay unchanged, so this module must agree with GitHub about what is code. It does not
imitate GitHub's parser, but emits unambiguous Markdown: every fence opens and closes near the
margin, every code span is on one line, and every other backtick is an HTML entity.
"""

import html
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from app.github.sanitize.code_encoding import (
    MENTION_IN_CODE,
    encode_code_block,
    encode_code_span,
    has_mention_or_slash_command,
)
from app.text.markdown import BacktickIndex
from app.text.redaction import LOCAL_PATH_PLACEHOLDER, REDACTED

ZERO_WIDTH_SPACE = "\u200b"  # Invisible, but it ends a word.
ALLOWED_TAGS = "details|summary|b|i|em|strong|code|kbd|sub|sup|br"
# GitHub renders these fences as diagrams, which can load remote resources.
DIAGRAM_LANGUAGES = ("mermaid", "geojson", "topojson", "stl")

# The limits of cmark-gfm, GitHub's Markdown parser.
MAX_FENCE_LENGTH = 255
MAX_BACKTICK_COUNT = 80

CONTAINER_PREFIX = r"(?:[ \t>]|(?:[-+*]|[0-9]{1,9}[.)])(?=[ \t]))*+"
FENCE_OPENER = re.compile(
    rf"(?P<prefix>{CONTAINER_PREFIX})(?P<fence>`{{3,}}+(?!.*`)|~{{3,}}+)(?P<info>.*)"
)
HTML_BLOCK = re.compile(
    rf"{CONTAINER_PREFIX}(?:</?(?:details|summary)\b|</?(?:{ALLOWED_TAGS})\b[ a-z/]*>\s*$)",
    re.IGNORECASE,
)
TABLE_RULE = re.compile(r"(?=.*-)(?=.*[|:])[\s>|:-]*")
LINK_DEFINITION = re.compile(rf"^({CONTAINER_PREFIX})\[(?=(?:\\.|[^\[\]\\])*+(?:\]:|\\?$))")
SPAN_START = re.compile(r"\\[\\`]|`+")
AUTOLINK_START = re.compile(r"://|www\.", re.IGNORECASE)
ENTITY = re.compile(r"&(?:#\w*;?|\w+;)")
MARKUP = re.compile(
    rf"""
      (?P<tag> <(?P<closing>/?)(?P<name>{ALLOWED_TAGS})(?:\ open|\ ?/)?> )
    | (?P<keep> \\\\ | <https?://[^\s<>`\\]*+>
              | \]\( (?: [^\s()<>`\\] | \([^\s()<>`\\]*+\) )*+ (?:\ "[^"<>`\\()]*+")? \) )
    | \\?` | \\?<(?![=-]?\ ) | \]\( | ~{{3,}}
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=[A-Za-z0-9])")
WEB_URL = re.compile(r"https?://[^\s<>()\[\]|]+")
SLASH_COMMAND = re.compile(r"^([^\S\n]*+\\?)(?=/[a-z][\w-]*+(?!/))", re.IGNORECASE | re.MULTILINE)
INLINE_COMMAND = re.compile(r"(?<!\S)(?=/janitor[:,]?(?!\S))", re.IGNORECASE)
HIDDEN_MARKER = re.compile(r"<!(?=--\W{0,20}janitor)", re.IGNORECASE)
ISSUE_REFERENCE = rf"""
    (?: </?(?:{ALLOWED_TAGS})\ ?/?> | &\#?\w{{1,8}}; | [\s:*_~`\\(<>]
      | \[[^\[\]\n]{{0,200}}+\]\( | \[ )*+
    (?: (?:[\w.\\-]{{1,100}}+/[\w.\\-]{{1,100}}+)? \#\d | gh\\?-\d
      | (?:https?://[\w.:-]{{1,100}}+)? /?[\w.-]{{1,100}}+/[\w.-]{{1,100}}+/(?:issues|pull)/\d )
"""
CLOSING_KEYWORD = re.compile(
    rf"(?<![a-z0-9]) (?=(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?){ISSUE_REFERENCE}) .",
    re.VERBOSE | re.IGNORECASE,
)


def escape_plain_text(text: str) -> str:
    """Escape text that GitHub does not render as Markdown, but scans for mentions and keywords."""
    text = text.replace("<!--", f"<!{ZERO_WIDTH_SPACE}--").replace("![", f"!{ZERO_WIDTH_SPACE}[")
    return _escape_closing_keywords(
        SLASH_COMMAND.sub(rf"\1{ZERO_WIDTH_SPACE}", _escape_mentions(text))
    )


def escape_markdown(text: str, rewrite_paths: Callable[[str], str]) -> str:
    """Escape Markdown `text`.

    `rewrite_paths` is applied to everything except suggestion blocks, which GitHub commits
    verbatim.
    """
    escaper = _ProseEscaper()
    parts = []
    for block in _split_blocks(text):
        if isinstance(block, _FencedBlock):
            separator = "\n" if escaper.in_html else ""  # Only a blank line ends an HTML block.
            parts.append(separator + block.render(rewrite_paths))
            escaper.in_html = False
        else:
            parts.append(escaper.render(rewrite_paths("\n".join(block))))
    return (
        HIDDEN_MARKER.sub(f"<!{ZERO_WIDTH_SPACE}", "\n".join(parts)) + escaper.render_closing_tags()
    )


def _escape_closing_keywords(text: str) -> str:
    """Escape keywords such as `Fixes #1`, even in code.

    A squash merge turns a description into a commit message, where Markdown has no effect.
    """
    return CLOSING_KEYWORD.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", text)


def _escape_mentions(text: str) -> str:
    text = WEB_URL.sub(lambda url: MENTION.sub("%40", url[0]), text)
    return INLINE_COMMAND.sub(ZERO_WIDTH_SPACE, MENTION.sub(f"@{ZERO_WIDTH_SPACE}", text))


@dataclass
class _FencedBlock:
    prefix: str
    fence: str
    info: str
    lines: list[str] = field(default_factory=list)
    closed: bool = False

    def add_line(self, line: str) -> bool:
        """Consume `line`. Return False if the block quote that contains the fence has ended."""
        if ">" in self.prefix and not line.lstrip(" ").startswith(">"):
            return False
        quote_depth = self.prefix.count(">")
        indent = len(self.prefix.rpartition("> ")[2].lstrip(">"))
        if self.prefix:
            line = re.sub(rf"^(?: *> ?){{0,{quote_depth}}}[ \t]{{0,{indent}}}", "", line)
        stripped_line = line.strip(" \t")
        # A tab is narrower after an indent, so there it may still be in front of a closing fence.
        is_near_margin = not line.expandtabs(1 if self.prefix else 4).startswith("    ")
        self.closed = (
            is_near_margin
            and len(stripped_line) >= min(len(self.fence), MAX_FENCE_LENGTH)
            and not stripped_line.strip(self.fence[0])
        )
        if not self.closed:
            self.lines.append(line)
        return True

    def render(self, rewrite_paths: Callable[[str], str]) -> str:
        language = re.split(r"[^\w+#.-]", self.info.strip(), maxsplit=1)[0]
        body = "".join(f"{line}\n" for line in self.lines)
        # Applying a truncated or redacted suggestion would break the code.
        is_altered = not self.closed or REDACTED in body or LOCAL_PATH_PLACEHOLDER in body
        # A suggestion cannot be encoded, so one that contains a command becomes plain code.
        if language.lower() in DIAGRAM_LANGUAGES or (
            language.lower() == "suggestion" and (is_altered or has_mention_or_slash_command(body))
        ):
            language = "text"
        if language.lower() != "suggestion":
            body = rewrite_paths(body)
            if has_mention_or_slash_command(body) or CLOSING_KEYWORD.search(body):
                return encode_code_block(body, language, CLOSING_KEYWORD)
        margin = self.prefix if self.prefix in (" ", "  ", "   ") else ""
        return re.sub(r"(?m)^(?=.)", margin, f"{self.fence}{language}\n{body}{self.fence}")


def _split_blocks(text: str) -> Iterator[_FencedBlock | list[str]]:
    """Yield each fenced block, and the lists of prose lines between them."""
    block: _FencedBlock | list[str] = []
    for line in text.split("\n"):
        if isinstance(block, _FencedBlock):
            if not block.closed and block.add_line(line):
                continue
            yield block
            block = []
        if opener := FENCE_OPENER.match(line):
            if block:
                yield block
            block = _FencedBlock(opener["prefix"], opener["fence"], opener["info"])
        else:
            block.append(line)
    yield block


class _ProseEscaper:
    def __init__(self) -> None:
        # GitHub parses no Markdown in an HTML block, so backticks do not delimit code there.
        self.in_html = False
        self._open_tags: Counter[str] = Counter()

    def render(self, text: str) -> str:
        parts = re.split(r"((?:^|\n)(?:[ \t]*+(?:\n|\Z))+)", text)
        for index, part in enumerate(parts):
            if index % 2 or not part:
                self.in_html = False
            else:
                lines = part.split("\n")
                in_table = any(map(TABLE_RULE.fullmatch, lines))
                parts[index] = "\n".join(self._escape_line(line, in_table) for line in lines)
        return _escape_closing_keywords("".join(parts))

    def render_closing_tags(self) -> str:
        names = sorted(
            self._open_tags.elements(), key=lambda name: (name == "details", name == "summary")
        )
        return "\n\n" + "".join(f"</{name}>" for name in names) if names else ""

    def _escape_line(self, line: str, in_table: bool) -> str:
        if not self.in_html and "</details>" in line.lower():
            # An indented tag would be a code block, and would not close the element.
            line = re.sub(
                rf"^{CONTAINER_PREFIX}",
                lambda prefix: re.sub(r"[ \t]*\t[ \t]*| {4,}", " ", prefix[0]),
                line,
            )
        self.in_html = self.in_html or bool(HTML_BLOCK.match(line))
        parts = []
        previously_open_tags = self._open_tags.copy()
        for prose, delimiter, content in _split_spans(line):
            parts.append(self._escape_prose(prose))
            if delimiter and AUTOLINK_START.search(re.split(r"[ \t]", prose)[-1]):
                parts.append(" ")  # Otherwise an autolink would include the opening backtick.
            if not self.in_html and MENTION_IN_CODE.search(content):
                parts.append(encode_code_span(content.replace("\\|", "|") if in_table else content))
                continue
            if in_table:
                # An unescaped pipe would end the cell, and the code span with it.
                content = re.sub(r"(?<!\\)\|", r"\\|", content)
            if self.in_html:
                content = self._escape_prose(content)
            parts += [delimiter, content, delimiter]
        if in_table and not self.in_html:
            # A closing tag in a table cell does not close an element outside the cell.
            self._open_tags |= previously_open_tags
        return SLASH_COMMAND.sub(
            rf"\1{ZERO_WIDTH_SPACE}", LINK_DEFINITION.sub(r"\1&#91;", "".join(parts))
        )

    def _escape_prose(self, text: str) -> str:
        text = MARKUP.sub(self._escape_markup, ENTITY.sub(_escape_entity, text))
        return _escape_mentions(text).replace("![", f"!{ZERO_WIDTH_SPACE}[")

    def _escape_markup(self, match: re.Match[str]) -> str:
        text = match[0]
        if match["tag"] and (name := match["name"].lower()) != "br":
            self._open_tags[name] = max(0, self._open_tags[name] + (-1 if match["closing"] else 1))
        if match["tag"] or match["keep"]:
            return text
        return {"`": "&#96;", "<": "&lt;", "(": "]&#40;", "~": "&#126;" * len(text)}[text[-1]]


def _split_spans(line: str) -> Iterator[tuple[str, str, str]]:
    """Yield (prose, delimiter, content) for each code span. The last item has only prose."""
    backticks = BacktickIndex(line, 0, len(line))
    start = position = 0
    while opener := SPAN_START.search(line, position):
        position = opener.end()
        delimiter = opener[0]
        if (
            delimiter[0] == "`"
            and len(delimiter) <= MAX_BACKTICK_COUNT
            and (end := backticks.find_span_end(opener))
        ):
            yield line[start : opener.start()], delimiter, line[position : end - len(delimiter)]
            start = position = end
    yield line[start:], "", ""


def _escape_entity(match: re.Match[str]) -> str:
    """Escape an entity that could encode part of a mention, reference, command or secret."""
    character = html.unescape(match[0])
    is_harmless = match[0].endswith(";") and re.fullmatch(r"[^\w\s@#/:.-]|\xa0", character)
    return match[0] if is_harmless else "&amp;" + match[0][1:]
