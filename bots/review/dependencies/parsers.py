"""Reads package names and versions from lock files and manifests."""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from app.workspace.path_patterns import compile_path_matcher

type Package = tuple[str, str]  # A name, and a version or a range.
type Parser = Callable[[str], Iterable[Package]]

ANY_VERSION = "*"
YARN_ENTRY_PATTERN = re.compile(r'^"?(@?[^\s@"]+)@.*:\n +version:? "?([^\s"]+)', re.MULTILINE)
# `/name/1.0.0` in version 5 of the format, `/name@1.0.0` in 6 and `name@1.0.0` in 9.
PNPM_ENTRY_PATTERN = re.compile(
    r"^  '?/?((?:@[^\s@/]+/)?[^\s@/']+)[@/](\d[^\s_(:']*)", re.MULTILINE
)
BUN_ENTRY_PATTERN = re.compile(r'^ +"[^"\n]+": \["(@?[^\s@"]+)@([^"\n]+)"', re.MULTILINE)
GEM_ENTRY_PATTERN = re.compile(r"^ {4}(\S+) \(([^)\n]+)\)$", re.MULTILINE)
GO_REQUIREMENT_PATTERN = re.compile(r"^(?:require +|[ \t]+)(\S+) +(v\S+)", re.MULTILINE)
GO_CHECKSUM_PATTERN = re.compile(r"^(\S+) (v[^\s/]+) h1:", re.MULTILINE)

is_lock_file = compile_path_matcher(
    "*.lock *.lockb *.lockfile package-lock.json npm-shrinkwrap.json pnpm-lock.yaml "
    "go.sum go.work.sum packages.lock.json Package.resolved pylock.toml pylock.*.toml "
    ".terraform.lock.hcl"
)


def _parse_npm_lock(text: str) -> Iterator[Package]:
    document = json.loads(text)
    if "packages" not in document:
        yield from _iter_npm_tree(document)
    for path, entry in document.get("packages", {}).items():
        if "node_modules/" in path and "version" in entry:
            yield path.rpartition("node_modules/")[2], entry["version"]


def _iter_npm_tree(parent: Mapping[str, Any]) -> Iterator[Package]:
    for name, entry in parent.get("dependencies", {}).items():
        yield name, entry["version"]
        yield from _iter_npm_tree(entry)


def _parse_pnpm_lock(text: str) -> list[Package]:
    return PNPM_ENTRY_PATTERN.findall(text.partition("\npackages:")[2] or text)


def _parse_toml_lock(text: str) -> Iterator[Package]:
    document = tomllib.loads(text)
    for entry in document.get("package") or document.get("packages", ()):
        yield entry["name"], entry.get("version", ANY_VERSION)


def _parse_pipfile_lock(text: str) -> Iterator[Package]:
    for section, entries in json.loads(text).items():
        if section != "_meta":
            for name, entry in entries.items():
                yield name, entry.get("version", ANY_VERSION).removeprefix("==")


def _parse_composer_lock(text: str) -> Iterator[Package]:
    document = json.loads(text)
    for entry in (*document.get("packages", ()), *document.get("packages-dev", ())):
        yield entry["name"], entry["version"]


def _parse_json_manifest(text: str) -> Iterator[Package]:
    for section, entries in json.loads(text).items():
        if section.lower().endswith("dependencies") or section in ("require", "require-dev"):
            yield from _iter_version_table(entries)


def _parse_toml_manifest(text: str) -> Iterator[Package]:
    return _iter_toml_dependencies(tomllib.loads(text))


def _iter_toml_dependencies(table: Mapping[str, Any]) -> Iterator[Package]:
    """Search at any depth, since tools, groups, targets and workspaces have their own tables."""
    for key, value in table.items():
        if key in ("optional-dependencies", "dependency-groups"):
            for requirements in value.values():
                yield from _parse_requirements(requirements)
        elif key.endswith("dependencies") and isinstance(value, list):
            yield from _parse_requirements(value)
        elif key.endswith("dependencies"):
            yield from _iter_version_table(value)
        elif isinstance(value, dict):
            yield from _iter_toml_dependencies(value)


def _parse_pipfile(text: str) -> Iterator[Package]:
    document = tomllib.loads(text)
    yield from _iter_version_table(document.get("packages"))
    yield from _iter_version_table(document.get("dev-packages"))


def _iter_version_table(table: object) -> Iterator[Package]:
    if isinstance(table, dict):
        for name, entry in table.items():
            yield name, entry.get("version", ANY_VERSION) if isinstance(entry, dict) else entry


def _parse_requirements_file(text: str) -> Iterator[Package]:
    lines = (re.split(r"\s(?:#|--|\\)", line, maxsplit=1)[0] for line in text.splitlines())
    return _parse_requirements(lines)


def _parse_requirements(lines: Iterable[object]) -> Iterator[Package]:
    for line in lines:
        with suppress(InvalidRequirement):  # A comment, an option or an included group.
            requirement = Requirement(str(line))
            version = str(requirement.specifier).removeprefix("==") or ANY_VERSION
            yield canonicalize_name(requirement.name), version


PARSERS_BY_PATTERN: dict[str, Parser] = {
    "package-lock.json npm-shrinkwrap.json": _parse_npm_lock,
    "yarn.lock": YARN_ENTRY_PATTERN.findall,
    "pnpm-lock.yaml": _parse_pnpm_lock,
    "bun.lock": BUN_ENTRY_PATTERN.findall,
    "uv.lock poetry.lock pdm.lock Cargo.lock pylock.toml pylock.*.toml": _parse_toml_lock,
    "Pipfile.lock": _parse_pipfile_lock,
    "composer.lock": _parse_composer_lock,
    "Gemfile.lock": GEM_ENTRY_PATTERN.findall,
    "go.sum": GO_CHECKSUM_PATTERN.findall,
    "go.mod": GO_REQUIREMENT_PATTERN.findall,
    "package.json composer.json": _parse_json_manifest,
    "pyproject.toml Cargo.toml": _parse_toml_manifest,
    "Pipfile": _parse_pipfile,
    "*requirements*.txt *requirements*.in *constraints*.txt requirements/": (
        _parse_requirements_file
    ),
}
_PARSERS = [(compile_path_matcher(pattern), parse) for pattern, parse in PARSERS_BY_PATTERN.items()]


def find_parser(path: str) -> Parser | None:
    return next((parse for matches, parse in _PARSERS if matches(path)), None)


def parse_versions(path: str, content: bytes) -> dict[str, set[str]] | None:
    """Return each package's versions, or None if the format of `path` is unknown or invalid."""
    parse = find_parser(path)
    if parse is None:
        return None
    versions = defaultdict(set)
    try:
        for name, version in parse(content.decode("utf-8-sig").replace("\r\n", "\n")):
            versions[str(name)].add(str(version))
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return None
    return dict(versions)
