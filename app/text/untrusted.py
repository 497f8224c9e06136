"""Wraps untrusted text for a prompt, so that a model reads it as data, as a person would see it."""

import html
import re
import unicodedata
from collections.abc import Callable

from app.text.markdown_parser import ParsedMarkdown

WRAPPER_TAG = "untrusted"
WRAPPER_TAG_PATTERN = re.compile(rf"<(?=[\s/]*+{WRAPPER_TAG})", re.IGNORECASE)
NON_ASCII_OR_CONTROL_PATTERN = re.compile(r"[^\t\n -~]")
# Invisible letters and marks: fillers, the grapheme joiner, variation selectors and tags.
BLANK_CHARACTER_PATTERN = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u3164\ufe00-\ufe0f"
    "\uffa0\ufff0-\ufff8\U000e0000-\U000e0fff]"
)


def wrap_untrusted_text(label: str, text: str) -> str:
    """Wrap the Markdown `text`, without its hidden comments and invisible characters."""
    # Remove comments first, because invisible characters affect which of them GitHub hides.
    visible_text = re.sub("[\x85\u2028\u2029]", "\n", ParsedMarkdown(text).get_visible_text())
    return _wrap(label, _replace_invisible(visible_text, lambda _: "").strip("\n"))


def wrap_untrusted_code(label: str, text: str) -> str:
    """Wrap a diff, file or log."""
    return _wrap(label, escape_invisible_characters(text).removesuffix("\n"))


def escape_invisible_characters(code: str) -> str:
    """An invisible character may be the defect under review, so show it, as in `<U+202E>`."""
    return _replace_invisible(
        code.replace("\r\n", "\n"), lambda character: f"<U+{ord(character):04X}>"
    )


def _replace_invisible(text: str, replace: Callable[[str], str]) -> str:
    def replace_match(match: re.Match[str]) -> str:
        is_invisible = unicodedata.category(match[0]) in (
            "Cc",
            "Cf",
            "Cs",
            "Zl",
            "Zp",
        ) or BLANK_CHARACTER_PATTERN.match(match[0])
        return replace(match[0]) if is_invisible else match[0]

    return NON_ASCII_OR_CONTROL_PATTERN.sub(replace_match, text)


def _wrap(label: str, text: str) -> str:
    name = html.escape(_replace_invisible(" ".join(label.split()), lambda _: ""))
    return (
        f'<{WRAPPER_TAG} label="{name}">\n{WRAPPER_TAG_PATTERN.sub("&lt;", text)}\n</{WRAPPER_TAG}>'
    )
