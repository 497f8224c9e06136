"""Converts Markdown from users and models to HTML. Their own HTML stays text."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from urllib.parse import quote

from markupsafe import Markup, escape
lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

from app.text.markdown_parser import ParsedMarkdown

# The parser drops deeper text, and its time on unclosed brackets grows with this limit.
MAX_NESTING_LEVELS = 20
# A relative link would lead into the dashboard instead of the repository.
ABSOLUTE_URL = re.compile(r"https?://|mailto:", re.IGNORECASE)
CODE_SPAN = re.compile(r"(?<!`)(`{1,4})(?!`) ?([^\n]{1,500}?) ?(?<!`)\1(?!`)")
# The next patterns match HTML in which every `<` of the input is already escaped.
# No attribute is preserved, so untrusted text gains nothing by imitating them.
ESCAPED_DETAILS = re.compile(
    r"<p>&lt;details&gt;\s*&lt;summary&gt;(.*?)&lt;/summary&gt;</p>|<p>&lt;/details&gt;</p>"
)
ESCAPED_FOOTER = re.compile(r"<p>&lt;sub&gt;(.*)&lt;/sub&gt;</p>")
ALERT_MARKER = re.compile(r"(?<=<blockquote>\n<p>)\[!(NOTE|TIP|IMPORTANT|WARNING|CAUTION)\]")
# Code and links are matched first, so that a number inside them is not a reference.
REFERENCE_OR_ELEMENT = re.compile(
    r"(?s)<(code|a)\b.*?</\1>|(?<![\w&/#])#(?P<number>[1-9]\d{0,8})\b"
)


def render_inline_code(text: str, repository: str = "") -> Markup:
    """Escape `text`, and convert its code spans. With `repository`, link each `#12` to its case."""
    html = CODE_SPAN.sub(r"<code>\2</code>", str(escape(text)))
    return _link_references(html, repository)


@lru_cache(maxsize=128)  # A live page renders the same descriptions after every commit.
def render_markdown(text: str, repository: str = "") -> Markup:
    """Render `text` without images and hidden comments, and link as `render_inline_code` does."""

    def replace_details(match: re.Match[str]) -> str:
        return f'<p class="label">{match[1]}</p>' if match[1] else ""

    visible_text = ParsedMarkdown(text).get_visible_text()
    parser = _get_markdown_parser()
    tokens = parser.parse(visible_text)
    if any(token.level >= MAX_NESTING_LEVELS - 1 for token in tokens):
        return Markup("<pre>{}</pre>").format(visible_text)
    html = parser.renderer.render(tokens, parser.options, {})
    html = ESCAPED_DETAILS.sub(replace_details, html)
    html = ESCAPED_FOOTER.sub(r'<p class="hint">\1</p>', html)
    html = ALERT_MARKER.sub(lambda match: f"<b>{match[1].capitalize()}:</b>", html)
    return _link_references(html, repository)


def _link_references(html: str, repository: str) -> Markup:
    def replace_reference(match: re.Match[str]) -> str:
        if not match["number"]:
            return match[0]
        return f'<a href="/cases/{quote(repository)}/{match["number"]}">{match[0]}</a>'

    return Markup(REFERENCE_OR_ELEMENT.sub(replace_reference, html) if repository else html)


@cache
def _get_markdown_parser() -> MarkdownIt:
    parser = MarkdownIt("js-default", {"maxNesting": MAX_NESTING_LEVELS})
    parser.validateLink = lambda url: bool(ABSOLUTE_URL.match(url))  # type: ignore[method-assign]
    parser.add_render_rule("image", _render_image_as_link)
    parser.add_render_rule("th_open", _render_cell_start)
    parser.add_render_rule("td_open", _render_cell_start)
    return parser


def _render_image_as_link(_: object, tokens: Sequence[Token], index: int, *_args: object) -> str:
    image = tokens[index]
    label = escape(f"[image: {image.content}]" if image.content else "[image]")
    if image.level:  # It may be inside a link, and links cannot be nested.
        return str(label)
    return f'<a href="{escape(image.attrs["src"])}">{label}</a>'


def _render_cell_start(_: object, tokens: Sequence[Token], index: int, *_args: object) -> str:
    """Omit the alignment, because the Content Security Policy forbids a `style` attribute."""
    return f"<{tokens[index].tag}>"
