"""Parses and compares SemVer and PEP 440 versions, version tags and version requests."""

import math
import re
from dataclasses import dataclass, field, replace
from functools import cached_property, total_ordering
from typing import Any, Literal, NamedTuple, get_args

import semantic_version
from packaging.version import InvalidVersion
from packaging.version import Version as PythonVersion

from app.core.errors import JanitorError
from app.text.formatting import format_code_list
from app.text.markdown import format_code

Bump = Literal["patch", "minor", "major"]
BUMPS: tuple[Bump, ...] = get_args(Bump)  # Smallest first.

MAX_VERSION_LENGTH = 100
MIN_YEAR = 1900  # A major version from here on is a year or a date.

_VERSION = re.compile(
    r"((?:0|[1-9][0-9]{0,8})(?:\.[0-9]{1,9}){0,3})"
    r"((?:-[0-9A-Za-z]|[._]?[A-Za-z])[0-9A-Za-z.-]*)?(?:\+[0-9A-Za-z.-]+)?"
)
_TAG_PREFIX = re.compile(r"(?:[A-Za-z@][\w@/.-]*?[-_/@])??[vV]?(?=[0-9]+(?:\.|\Z))")
_PYTHON_PHASES = {"a": "alpha", "b": "beta", "rc": "rc"}
_FINAL_QUALIFIERS = ("final", "release", "ga")  # Maven's names for a final release


class _Qualifier(NamedTuple):
    prerelease: str = ""  # In the form of SemVer identifiers.
    development: float = math.inf
    post: int = -1


@total_ordering
@dataclass(frozen=True, eq=False)
class Version:
    """Compares by value and keeps its original format: `1.0rc1` equals `1.0.0-rc.1`."""

    major: int
    minor: int = 0
    patch: int = 0
    revision: int = 0
    suffix: str = ""  # Includes its separator, as in `-rc.1`, `b2` or `.post1`.
    widths: tuple[int, ...] = field(default=(1, 1, 1), repr=False)  # Each component's zero padding.

    @classmethod
    def parse(cls, text: str) -> Version | None:
        """Return None unless all of `text` is a version. Build metadata is dropped."""
        match = _VERSION.fullmatch(text) if len(text) <= MAX_VERSION_LENGTH else None
        if match is None or _parse_qualifier(match[2] or "") is None:
            return None
        components = match[1].split(".")
        widths = tuple(
            len(component) if component.startswith("0") else 1 for component in components
        )
        major, minor, patch, revision = [*map(int, components), 0, 0, 0][:4]
        return cls(major, minor, patch, revision, match[2] or "", widths)

    def __str__(self) -> str:
        widths = (*self.widths, 1, 1, 1)
        components = [
            f"{number:0{width}}" for number, width in zip(self.numbers, widths, strict=False)
        ]
        while len(components) > len(self.widths) and not int(components[-1]):
            components.pop()
        return ".".join(components) + self.suffix

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Version) and self._sort_key == other._sort_key

    def __lt__(self, other: Version) -> bool:
        return self._sort_key < other._sort_key

    def __hash__(self) -> int:
        return hash(self._sort_key)

    @property
    def numbers(self) -> tuple[int, int, int, int]:
        return (self.major, self.minor, self.patch, self.revision)

    @property
    def final(self) -> Version:
        """This version without its suffix."""
        return replace(self, suffix="")

    @property
    def is_prerelease(self) -> bool:
        return bool(self._qualifier.prerelease)

    @property
    def is_development(self) -> bool:
        """Whether it marks work towards a release, as `1.3.0.dev0` and `1.3.0-SNAPSHOT` do."""
        return self._qualifier.development != math.inf

    def bump(self, bump: Bump) -> Version:
        suffix = self.suffix if self._qualifier == _Qualifier() else ""  # `.Final` is kept.
        if bump == "major" or len(self.widths) == 1:
            return Version(self.major + 1, suffix=suffix, widths=self.widths)
        if bump == "minor":
            return Version(self.major, self.minor + 1, suffix=suffix, widths=self.widths)
        return Version(self.major, self.minor, self.patch + 1, suffix=suffix, widths=self.widths)

    def increment_prerelease(self) -> Version:
        """Return the next pre-release: `rc1` becomes `rc2`, and `-beta` becomes `-beta.1`."""
        suffix, count = re.subn(
            r"[0-9]+\Z", lambda match: f"{int(match[0]) + 1:0{len(match[0])}}", self.suffix
        )
        if not count:
            suffix += ".1" if suffix.startswith("-") else "1"
        return replace(self, suffix=suffix)

    def format_semver(self) -> str | None:
        """Return the string that npm and Cargo accept, or None if SemVer has none."""
        if self.revision or self._qualifier.post >= 0:
            return None
        core = f"{self.major}.{self.minor}.{self.patch}"
        if not self.is_prerelease:
            return core
        if self.suffix.startswith("-"):
            return core + self.suffix
        label = self.suffix.lstrip("._") if self.is_development else self._qualifier.prerelease
        return f"{core}-{label}"

    def format_pep440(self) -> str | None:
        """Return the string that Python's tools accept, or None if PEP 440 has none."""
        parsed = _parse_python_suffix(self.suffix)
        return f"{self.final}{str(parsed).removeprefix('0')}" if parsed else None

    @cached_property
    def _qualifier(self) -> _Qualifier:
        return _parse_qualifier(self.suffix) or _Qualifier()

    @cached_property
    def _sort_key(self) -> tuple[Any, ...]:
        prerelease, development, post = self._qualifier
        precedence = semantic_version.Version(f"0.0.0-{prerelease}" if prerelease else "0.0.0")
        return (self.numbers, precedence, post, development)


def _parse_python_suffix(suffix: str) -> PythonVersion | None:
    # PEP 440 reads `-1` as a post-release, but SemVer reads it as a pre-release.
    if re.fullmatch(r"-[0-9]+", suffix):
        return None
    try:
        return PythonVersion(f"0{suffix}")
    except InvalidVersion:
        return None


def _parse_qualifier(suffix: str) -> _Qualifier | None:
    """Translate `suffix` to one ordering for all ecosystems. Return None if none accepts it."""
    label = suffix.lstrip("-._").lower()
    if not label or label in _FINAL_QUALIFIERS:
        return _Qualifier()
    if label in ("snapshot", "development"):
        return _Qualifier("0", development=0)
    if parsed := _parse_python_suffix(suffix):
        development = math.inf if parsed.dev is None else parsed.dev
        post = -1 if parsed.post is None else parsed.post
        if parsed.pre:
            return _Qualifier(f"{_PYTHON_PHASES[parsed.pre[0]]}.{parsed.pre[1]}", development, post)
        return _Qualifier("0" if parsed.is_devrelease else "", development, post)
    # Separate a trailing number, so that `M10` sorts after `M9`.
    identifiers = re.sub(r"(?<=[a-z])0*(?=[0-9]+\Z)", ".", label)
    if suffix.startswith(("-", ".")) and semantic_version.validate(f"0.0.0-{identifiers}"):
        return _Qualifier(identifiers)
    return None


class VersionTag(NamedTuple):
    version: Version
    prefix: str
    name: str

    @classmethod
    def parse(cls, name: str) -> VersionTag | None:
        """Return None if `name` is not a version tag."""
        # Underscores can separate the components, as in `rel_2_0_1`.
        dotted = name if "." in name else re.sub(r"(?<=[0-9])_(?=[0-9])", ".", name)
        prefix = _TAG_PREFIX.match(dotted)
        version = Version.parse(dotted[prefix.end() :]) if prefix else None
        return cls(version, prefix[0], name) if prefix and version else None

    @property
    def package(self) -> str:
        """The prefix without its `v`, such as `widgets-`."""
        return self.prefix.rstrip("vV")

    def format_name(self, version: Version) -> str:
        """Return the tag for `version`, with this tag's prefix and separator."""
        has_underscores = "_" in self.name.removeprefix(self.prefix) and "." not in self.name
        return self.prefix + (str(version).replace(".", "_") if has_underscores else str(version))


VersionRequest = Bump | Literal["final"] | Version


def create_multiple_packages_error(names: list[str]) -> JanitorError:
    return JanitorError(
        f"This repository holds several packages ({format_code_list(names)}), "
        "and Janitor releases one version for a whole repository.",
        "Release them with a tool that is made for several.",
    )


def parse_version_request(text: str) -> VersionRequest | None:
    """Parse the argument of `release`. Return None if it is empty."""
    argument = text.strip().partition("\n")[0].strip().strip("`").removesuffix(".")
    keyword = argument.lower()
    if not keyword:
        return None
    if keyword == "final":
        return "final"
    if bump := next((bump for bump in BUMPS if bump == keyword), None):
        return bump
    version = Version.parse(argument[1:] if keyword.startswith("v") else argument)
    if version and len(version.widths) > 1:
        return version
    raise JanitorError(
        f"{format_code(keyword[:60])} is neither a release type nor a version.",
        "Give `major`, `minor`, `patch`, `final` or a version such as `1.4.0`, or nothing to let "
        "the commits decide.",
    )


def normalize_package_name(name: str) -> str:
    """Return a package name or tag prefix in the form in which such names are compared."""
    return re.sub(r"[-_./@]+", "-", name).strip("-").lower()
