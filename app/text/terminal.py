"""Makes untrusted text safe to print on a terminal."""

import re

_ESCAPE_SEQUENCE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()][0-9A-B]"
)
# Any character that could move the cursor or reorder a line.
_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def strip_escape_sequences(text: str) -> str:
    return _ESCAPE_SEQUENCE.sub("", text)


def strip_control_characters(text: str) -> str:
    return _CONTROL_CHARACTER.sub("", strip_escape_sequences(re.sub(r"\r\n?", "\n", text)))
