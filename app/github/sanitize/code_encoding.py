"""Encodes code that contains a bot's command as HTML with character references.

Bots search a post's Markdown source and ignore its fences. In the encoded source they find no
command, while GitHub displays and copies exactly the original code.
"""

import html
import re

from app.text.markdown import format_code, format_code_block

# Decorators, documentation tags and at-rules that are common in code, and that no bot responds to.
CODE_KEYWORDS = (
    "abstractmethod|cache|cached_property|classmethod|contextmanager|dataclass|functools|overload"
    "|override|property|pytest|staticmethod|deprecated|param|returns?|throws|types?|import|media"
)
MENTION_IN_CODE = re.compile(
    rf"(?<![a-z0-9])@(?!(?:{CODE_KEYWORDS})(?![\w-]))[a-z0-9]", re.IGNORECASE
)
OTHER_BOT_COMMAND = re.compile(
    r"^[^\S\n]*+(?!/janitor\b)/[a-z][\w-]*+(?!/)", re.IGNORECASE | re.MULTILINE
)
ENCODED_BLOCK = re.compile(r'^<pre lang="([\w+#.-]*+)"><code>([^<]*+)</code></pre>$', re.MULTILINE)
ENCODED_SPAN = re.compile(r"<code>((?:[^\W_]| |&#\d{1,7};)++)</code>")


def has_mention_or_slash_command(code: str) -> bool:
    return bool(MENTION_IN_CODE.search(code) or OTHER_BOT_COMMAND.search(code))


def encode_code_block(code: str, language: str, closing_keyword: re.Pattern[str]) -> str:
    """Return a `<pre>` element. `closing_keyword` matches the first letter of each such keyword."""
    encoded = re.sub(r"[@`]|(?<!\w)/", _encode_match, html.escape(code, quote=False))
    encoded = closing_keyword.sub(_encode_match, encoded)
    return f'<pre lang="{language}"><code>{encoded}</code></pre>'


def encode_code_span(content: str) -> str:
    """Return a `<code>` element. Markdown applies inside it, so all punctuation is encoded."""
    if content.startswith(" ") and content.endswith(" "):  # A code span's padding.
        content = content[1:-1]
    return f"<code>{re.sub(r'[^\w ]|_', _encode_match, content)}</code>"


def decode_code(text: str) -> str:
    """Convert encoded blocks and spans back to Markdown, so that `text` can be sanitized again."""
    text = ENCODED_BLOCK.sub(
        lambda block: format_code_block(html.unescape(block[2]), block[1]), text
    )
    return ENCODED_SPAN.sub(_decode_span, text)


def _decode_span(span: re.Match[str]) -> str:
    return format_code(html.unescape(span[1])) if "&#64;" in span[1] else span[0]


def _encode_match(match: re.Match[str]) -> str:
    return f"&#{ord(match[0])};"
