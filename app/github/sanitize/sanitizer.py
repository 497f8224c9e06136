"""Sanitizes text before it is posted, so that it cannot trigger any action on GitHub."""

import re
from collections.abc import Callable, Iterable

from app.github.sanitize.code_encoding import decode_code
from app.github.sanitize.escaping import escape_markdown, escape_plain_text
from app.text.redaction import Redactor

# ANSI escapes, control characters, lone surrogates, and Unicode tag characters, which can hide
# instructions for a model.
UNPRINTABLE_PATTERN = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0e-\x1f\x7f\ud800-\udfff\U000e0000-\U000e007f]"
)
SANDBOX_ROOT_PATTERN = re.compile(r"(?<![\w./~%;}-])(?:file://)?/repo/(?=[\w.])")


class TextSanitizer:
    """Redacts, escapes and truncates text. Limits are in UTF-8 bytes. Sanitizing is idempotent."""

    def __init__(self, secrets: Callable[[], Iterable[str]], local_paths: Iterable[str]) -> None:
        self._redactor = Redactor(secrets, local_paths)

    def sanitize_markdown(self, text: str, max_bytes: int) -> str:
        """Sanitize a complete Markdown body.

        No block or element is left open, so more text can be appended after a blank line.
        """
        return self._sanitize(
            decode_code(text),
            max_bytes,
            lambda part: escape_markdown(part, self._strip_sandbox_root),
            "\n\n*(cut to fit)*",
        )

    def sanitize_plain_text(self, text: str, max_bytes: int) -> str:
        """Sanitize a title, a commit message or an annotation."""
        return self._sanitize(
            text, max_bytes, lambda part: escape_plain_text(self._strip_sandbox_root(part)), " …"
        )

    def redact(self, text: str) -> str:
        """Remove secrets and local paths from `text`, and change nothing else."""
        return self._redactor(text)

    def _strip_sandbox_root(self, text: str) -> str:
        stripped, match_count = SANDBOX_ROOT_PATTERN.subn("", text)
        # The text on both sides of a removed prefix could now form a secret.
        return self.redact(stripped) if match_count else text

    def _sanitize(
        self, text: str, max_bytes: int, escape: Callable[[str], str], truncation_notice: str
    ) -> str:
        printable_text = UNPRINTABLE_PATTERN.sub("", re.sub(r"\r\n?", "\n", text))
        escaped = escape(self.redact(printable_text))
        if len(escaped.encode()) <= max_bytes:
            return escaped
        encoded = decode_code(escaped).encode()
        # Truncation can leave a code span or a fence open, so the remaining text is escaped again.
        # That may lengthen it, so the margin grows until the result fits.
        margin_bytes = len(truncation_notice.encode())
        while margin_bytes < max_bytes:
            truncated = encoded[: max_bytes - margin_bytes].decode(errors="ignore").rstrip()
            result = escape(self.redact(truncated)).rstrip(" \t\n") + truncation_notice
            excess_bytes = len(result.encode()) - max_bytes
            if excess_bytes <= 0:
                return result
            margin_bytes += max(margin_bytes, excess_bytes // 8)
        return ""
