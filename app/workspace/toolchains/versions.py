"""Version ranges, in npm's syntax or in Python's."""

import re
from dataclasses import dataclass

import semantic_version
from packaging.specifiers import SpecifierSet

RELEASE_PATTERN = r"\d{1,9}(?:\.\d{1,9}){0,3}"
MAX_RANGE_CHARACTERS = 200


@dataclass(frozen=True)
class VersionRange:
    """In npm's syntax, a partial version such as `3.12` matches every release of that series."""

    text: str = "*"
    is_pep440: bool = False

    @classmethod
    def parse(cls, value: object, *, is_pep440: bool = False) -> VersionRange | None:
        """Parse a repository's `value` as a version range, or return None if it is invalid."""
        if not isinstance(value, str) or not 0 < len(value.strip()) <= MAX_RANGE_CHARACTERS:
            return None
        text = " ".join(value.split())
        if not is_pep440:
            text = re.sub(r"([<>=^~]) ?v?", r"\1", text.removeprefix("v"))
            text = re.sub(r" ?, ?", " ", text).replace("==", "=")
        version_range = cls(text, is_pep440)
        try:
            version_range.contains("1")
        except ValueError, AttributeError:  # semantic_version raises either for bad syntax.
            return None
        return version_range

    def contains(self, version: str) -> bool:
        if self.is_pep440:
            return SpecifierSet(self.text).contains(version)
        release = semantic_version.Version.coerce(version).truncate()
        return bool(semantic_version.NpmSpec(self.text).match(release))


ANY_VERSION = VersionRange()


def is_release(text: str) -> bool:
    """Return whether `text` is a full or partial version with no pre-release suffix."""
    return bool(re.fullmatch(RELEASE_PATTERN, text))


def parse_release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def truncate_version(version: str, component_count: int) -> str:
    return ".".join(version.split(".")[:component_count])
