"""The types that all ecosystems share: a source tree, a package, and a version's location."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from app.core.errors import JanitorError
from app.domain.versions import Version
from app.text.markdown import format_code

VERSION_TEXT = r"[0-9]+(?:\.[0-9]+)+[\w.+-]*"

_NOT_SHIPPED = re.compile(
    r"(?i)(?:^|/)(?:[._][^/]*|node_modules|vendor|third[-_]party|docs?|website"
    r"|examples?|samples?|demos?|templates?"
    r"|tests?|e2e|testdata|fixtures?|bench(?:es|marks?)?|fuzz|xtask|scripts|tools)/"
)
_PLAIN_VERSION = re.compile(rf"\A\ufeff?\s*v?({VERSION_TEXT})\s*\Z")

# Returns a version's text for one location, or None if that location cannot express it.
VersionFormatter = Callable[[Version], str | None]


class VersionNotFoundError(JanitorError):
    def __init__(self, path: str, reason: str) -> None:
        super().__init__(
            f"The version of {format_code(path)} cannot be updated: {reason}.",
            "State the version as one string literal, or derive it from the git tags.",
        )


class SourceTree:
    """The files loaded so far. It records each requested path, so that the caller can load it."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self.files = files
        self.requested_paths: set[str] = set()

    def read(self, path: str) -> str | None:
        self.requested_paths.add(path)
        return self.files.get(path)

    def find(self, pattern: str) -> list[str]:
        """Return the loaded paths that match the regular expression `pattern`."""
        return [path for path in self.files if re.fullmatch(pattern, path)]


@dataclass(frozen=True)
class VersionLocation:
    """The characters of a file that state a version."""

    path: str
    start: int
    end: int
    text: str
    formatter: VersionFormatter = field(default=str, compare=False)

    @property
    def version(self) -> Version | None:
        return Version.parse(self.text)

    def with_formatter(self, formatter: VersionFormatter) -> Self:
        return replace(self, formatter=formatter)


@dataclass(frozen=True)
class Package:
    path: str  # The path of its manifest.
    name: str = ""
    location: VersionLocation | None = None  # None if its version comes from tags.
    is_private: bool = False  # Not published, or possibly only build tooling.
    error: JanitorError | None = None  # Why its version was not found. Raised on release.

    @property
    def directory(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def version(self) -> Version | None:
        """The stated version. None for a placeholder such as `0.0.0`, which the build replaces."""
        version = self.location.version if self.location else None
        return version if version and any(version.numbers) else None


def is_shipped(path: str) -> bool:
    return not _NOT_SHIPPED.search(path)


def join_path(*parts: str) -> str:
    """Join and normalise a path within the repository. The root is the empty string."""
    path = posixpath.normpath(posixpath.join(*parts))
    return "" if path == "." else path


def search_locations(
    tree: SourceTree, path: str, pattern: re.Pattern[str]
) -> Iterator[VersionLocation]:
    """Yield group 1 of each match of `pattern` in the file at `path`."""
    for match in pattern.finditer(tree.read(path) or ""):
        yield VersionLocation(path, match.start(1), match.end(1), match[1])


def search_location(
    tree: SourceTree, path: str, pattern: re.Pattern[str]
) -> VersionLocation | None:
    return next(search_locations(tree, path, pattern), None)


def locate_plain_version(tree: SourceTree, path: str) -> VersionLocation | None:
    """Locate the version in a file that holds nothing else, such as `VERSION`."""
    return search_location(tree, path, _PLAIN_VERSION)
