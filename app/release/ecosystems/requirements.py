"""Updates one workspace member's requirement on another."""

import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from semantic_version import NpmSpec
from semantic_version import Version as SemanticVersion

from app.domain.versions import Version

_COMPARATOR = re.compile(r"(\s*(?:[=^~]|>=)?\s*)([0-9][\w.+-]*)\s*")


def update_requirement(
    requirement: str, old: Version, new: Version, *, is_cargo: bool = False
) -> str | None:
    """Return `requirement`, raised to `new` if it names exactly `old` or does not match `new`."""
    new_text = new.format_semver()
    if new_text is None:
        return None
    comparator = _COMPARATOR.fullmatch(requirement)
    if comparator and comparator[2] == old.format_semver():
        return comparator[1] + new_text
    try:
        allowed = NpmSpec(_convert_cargo_requirement(requirement) if is_cargo else requirement)
    except ValueError:  # It is a URL, a path or a dist-tag.
        return requirement
    if requirement.strip() == "*" and not is_cargo:  # npm links a workspace at any version.
        return requirement
    if allowed.match(SemanticVersion(new_text)):
        return requirement
    if comparator:
        return comparator[1] + new_text
    return new_text if is_cargo else f"^{new_text}"


def update_python_requirement(specifiers: str, old: Version, new: Version) -> str | None:
    """Return `specifiers`, raised to `new` if they match `old` and not `new`."""
    old_text = old.format_pep440()
    new_text = new.format_pep440()
    if old_text is None or new_text is None:
        return None
    try:
        allowed = SpecifierSet(specifiers, prereleases=True)
    except InvalidSpecifier:
        return specifiers
    if old_text not in allowed or new_text in allowed:
        return specifiers
    if operator := re.fullmatch(r"([=~]= *)[\w.]+", specifiers):
        return operator[1] + new_text
    limit = new.bump("major") if new.major else new.bump("minor")
    return f">={new_text},<{limit}"


def _convert_cargo_requirement(requirement: str) -> str:
    """Cargo separates comparators by commas, and a bare version is a caret requirement."""
    comparators = requirement.replace(" ", "").split(",")
    return " ".join(
        f"^{text}" if text[:1].isdigit() and "*" not in text else text for text in comparators
    )
