"""Validation errors in settings, and helpers that format their messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

from app.core.errors import JanitorError
from app.core.model import Model
from app.text.markdown import format_code

KeyPath = tuple[str | int, ...]

MAX_LISTED_PROBLEMS = 20


class SettingsProblem(Model):
    line: int | None  # None if the settings did not come from a file.
    key: str  # A dotted key such as "review.block_at", or empty for the whole file.
    message: str  # Complete sentences in Markdown that name the key.

    def __str__(self) -> str:
        return f"Line {self.line}: {self.message}" if self.line else self.message


class ValidationIssue(NamedTuple):
    """An invalid key. `message` completes a sentence whose subject is the key's name."""

    key: KeyPath
    message: str

    def to_problem(self, line: int | None) -> SettingsProblem:
        name = format_key_path(self.key)
        return SettingsProblem(
            line=line,
            key=name,
            message=f"{quote_input(name) if name else 'The file'} {self.message}",
        )


class SettingsError(JanitorError):
    def __init__(self, source: str, problems: Iterable[SettingsProblem]) -> None:
        self.source = source
        self.problems = tuple(sorted(problems, key=lambda problem: problem.line or 0))
        messages = [str(problem) for problem in self.problems[:MAX_LISTED_PROBLEMS]]
        if len(self.problems) > MAX_LISTED_PROBLEMS:
            messages.append(f"There are {len(self.problems) - MAX_LISTED_PROBLEMS} more.")
        super().__init__(
            f"The settings in {source} are not valid. {' '.join(messages)}",
            "Correct them, then try again.",
        )


def format_key_path(key: KeyPath) -> str:
    return ".".join(part for part in key if isinstance(part, str))


def quote_input(text: str) -> str:
    """Format user input as a code span of at most 60 characters, which is safe to echo."""
    return format_code(text if len(text) <= 60 else text[:59] + "…")


def format_alternatives(names: Iterable[str]) -> str:
    *others, last = map(format_code, names)
    return f"{', '.join(others)} or {last}" if others else last


def find_closest_name(text: str, names: Iterable[str], cutoff: float = 0.6) -> str | None:
    names_by_lowercase = {name.lower(): name for name in names}
    matches = get_close_matches(text[:60].lower(), names_by_lowercase, n=1, cutoff=cutoff)
    return names_by_lowercase[matches[0]] if matches else None


def format_suggestion(text: str, names: Iterable[str]) -> str:
    """Return a "Did you mean" sentence with a leading space, or "" if no name is close."""
    name = find_closest_name(text, names)
    return f" Did you mean {format_code(name)}?" if name else ""
