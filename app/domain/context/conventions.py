"""A repository's conventions for agents, each with the files that it applies to."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

MAX_EXPANDED_PATTERNS = 100
BRACE_GROUP_PATTERN = re.compile(r"\{([^{}]*,[^{}]*)\}")
MATCH_ALL_PATTERNS = ("", "*", "**", "**/*", "/", "/**", ".")


@dataclass(frozen=True)
class ConventionScope:
    directory: str = ""  # With a trailing slash, or empty for the root.
    patterns: tuple[str, ...] = ()  # Relative to `directory`. Empty for all of its files.
    # For a rule that applies only when the agent finds it relevant: what it is about.
    topic: str = ""

    @classmethod
    def from_patterns(cls, patterns: Iterable[str], directory: str = "") -> ConventionScope:
        normalized = tuple(re.sub(r"^\./", "/", pattern.strip()) for pattern in patterns)
        if any(pattern in MATCH_ALL_PATTERNS for pattern in normalized):
            return cls(directory)
        return cls(directory, normalized)

    @property
    def is_universal(self) -> bool:
        return self == ConventionScope()

    def includes(self, other: ConventionScope) -> bool:
        """Return whether this scope is known to contain every file of `other`."""
        is_whole_directory = not (self.patterns or self.topic)
        return self == other or (is_whole_directory and other.directory.startswith(self.directory))

    def list_expanded_patterns(self) -> list[str]:
        """Return `patterns` in .gitignore syntax, which has no `{a,b}`."""
        expanded = (result for pattern in self.patterns for result in _expand_braces(pattern))
        return list(islice(expanded, MAX_EXPANDED_PATTERNS))

    def __str__(self) -> str:
        if self.topic:
            return f"{self.topic} in {self.directory}" if self.directory else self.topic
        patterns = ", ".join(self.patterns)
        if patterns and self.directory:
            return f"{patterns} in {self.directory}"
        return patterns or self.directory or "all files"


@dataclass(frozen=True)
class Convention:
    scope: ConventionScope
    source: str  # A file's path, or a description such as "the settings".
    text: str
    is_truncated: bool = False


def remove_duplicates(conventions: Iterable[Convention]) -> list[Convention]:
    """Drop empty texts, and each text that an earlier convention gives for the same files."""
    scopes_by_text: dict[str, list[ConventionScope]] = {}
    unique = []
    for convention in conventions:
        text = " ".join(convention.text.split())
        scopes = scopes_by_text.setdefault(text, [])
        if text and not any(scope.includes(convention.scope) for scope in scopes):
            scopes.append(convention.scope)
            unique.append(convention)
    return unique


def _expand_braces(pattern: str) -> Iterator[str]:
    pending = [pattern]
    while pending:
        current = pending.pop()
        group = BRACE_GROUP_PATTERN.search(current)
        if group is None:
            yield current
            continue
        prefix = current[: group.start()]
        suffix = current[group.end() :]
        pending += [prefix + option + suffix for option in reversed(group[1].split(","))]
