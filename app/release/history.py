"""Selects, from all of a repository's tags, the releases that a branch continues."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from app.domain.versions import (
    MIN_YEAR,
    Version,
    VersionTag,
    create_multiple_packages_error,
    normalize_package_name,
)

_GENERIC_PREFIXES = ("", "release", "releases", "rel", "version")
_MAIN_BRANCHES = ("", "main", "master", "trunk", "develop", "dev", "next")
_AUTOMATED_BUILD = re.compile(r"nightly|snapshot", re.IGNORECASE)
_BRANCH_SERIES = re.compile(
    r"(?:(?:releases?|rel|stable|maint|maintenance|support|lts)[-_/])?v?"
    r"([0-9]{1,4})(?:[.-]([0-9]{1,4}))?(?:\.x)*(?:[-_](?:stable|maint|maintenance|lts|branch))?"
)


class TagPosition(NamedTuple):
    """Where a tag's commit is in the branch's history."""

    depth: int  # 0 for the branch's head.
    day: date | None = None


@dataclass(frozen=True)
class BranchTags:
    names: Collection[str]  # All of the repository's tags.
    reachable: Mapping[str, TagPosition] = field(default_factory=dict)
    branch: str = ""
    default_branch: str = ""


def select_releases(
    tags: BranchTags, package_names: Collection[str] = (), stated_versions: Collection[Version] = ()
) -> list[VersionTag]:
    """Return the releases that the next one must follow, lowest first.

    `package_names` and `stated_versions` come from the manifests, and resolve ambiguous tags.
    """
    parsed = [tag for name in tags.names if (tag := VersionTag.parse(name))]
    candidates = [tag for tag in parsed if not _AUTOMATED_BUILD.search(tag.version.suffix)]
    candidates = _drop_single_numbers(candidates)
    project_tags = _select_project_tags(candidates, package_names)
    candidates = (
        _find_successor_tags(candidates, project_tags, tags.reachable, stated_versions)
        or project_tags
    )
    candidates = _drop_other_schemes(candidates, tags.reachable, stated_versions)
    candidates.sort(
        key=lambda tag: (tag.version, tag.name in tags.reachable, len(tag.version.widths), tag.name)
    )
    reachable = [tag for tag in candidates if tag.name in tags.reachable]
    series = _get_maintenance_series(tags, [*(tag.version for tag in reachable), *stated_versions])

    def is_continued(tag: VersionTag) -> bool:
        if tag.name in tags.reachable or tag.version in stated_versions:
            return True
        if tag.version.is_prerelease and reachable:  # It belongs to another branch's release.
            return False
        return tag.version.numbers[: len(series)] <= series

    return [tag for tag in candidates if is_continued(tag)]


def _get_maintenance_series(tags: BranchTags, versions: Sequence[Version]) -> tuple[int, ...]:
    """Return the leading components that the branch is limited to: (1,) for `1.x`, or ()."""
    if match := _BRANCH_SERIES.fullmatch(tags.branch):
        return tuple(int(number) for number in match.groups() if number)
    if tags.branch in (*_MAIN_BRANCHES, tags.default_branch) or not (
        tags.default_branch and versions
    ):
        return ()
    return max(versions).numbers[:2]


def _drop_single_numbers(tags: Sequence[VersionTag]) -> list[VersionTag]:
    """`v4` is an alias where dotted versions exist, and `build-4` or `4` is no version."""
    dotted = [tag for tag in tags if len(tag.version.widths) > 1]
    return dotted or [
        tag
        for tag in tags
        if tag.prefix == "v" or (not tag.prefix and tag.version.major >= MIN_YEAR)
    ]


def _select_project_tags(
    tags: Sequence[VersionTag], package_names: Collection[str]
) -> list[VersionTag]:
    """Drop the tags of subpackages and unrelated tags such as `backup-1.2.3`."""
    own_prefixes = {*_GENERIC_PREFIXES, *map(normalize_package_name, package_names)}
    selected = [tag for tag in tags if normalize_package_name(tag.package) in own_prefixes]
    selected = selected or [tag for tag in tags if len(tag.version.widths) > 2] or list(tags)
    prefixes = {
        tag.package
        for tag in selected
        if normalize_package_name(tag.package) not in _GENERIC_PREFIXES
    }
    if len({normalize_package_name(prefix) for prefix in prefixes}) > 1:
        raise create_multiple_packages_error([f"{prefix}*" for prefix in sorted(prefixes)])
    return selected


def _find_successor_tags(
    tags: Sequence[VersionTag],
    project_tags: Sequence[VersionTag],
    positions: Mapping[str, TagPosition],
    stated: Collection[Version],
) -> list[VersionTag]:
    """Return the tags of a prefix that replaced that of `project_tags`: all higher and newer."""
    latest = max(project_tags, key=lambda tag: tag.version, default=None)
    if latest is None or latest.name not in positions or latest.version in stated:
        return []
    for package in sorted({tag.package for tag in tags} - {tag.package for tag in project_tags}):
        family = [tag for tag in tags if tag.package == package and len(tag.version.widths) > 2]
        newer = [tag for tag in family if tag.name in positions]
        newer = [tag for tag in newer if positions[tag.name].depth < positions[latest.name].depth]
        is_confirmed = any(tag.version in stated for tag in newer) if stated else len(newer) > 1
        if is_confirmed and all(tag.version > latest.version for tag in family):
            return family
    return []


def _drop_other_schemes(
    tags: list[VersionTag],
    positions: Mapping[str, TagPosition],
    stated_versions: Collection[Version],
) -> list[VersionTag]:
    """Drop tags such as `2024.10.15` if lower, non-calendar releases follow one of them."""
    has_bare_tags = any(
        not tag.prefix and len(tag.version.widths) > 2 and tag.version.major < MIN_YEAR
        for tag in tags
    )

    def is_ambiguous(tag: VersionTag) -> bool:
        is_bare_pair = not tag.prefix and len(tag.version.widths) == 2
        return tag.version.major >= MIN_YEAR or (is_bare_pair and not has_bare_tags)

    ambiguous = [tag for tag in tags if is_ambiguous(tag)]
    ordinary = [tag for tag in tags if not is_ambiguous(tag)]
    reachable = [tag for tag in ordinary if tag.name in positions]
    if not reachable or any(tag.version in stated_versions for tag in ambiguous):
        return tags
    newest = min(reachable, key=lambda tag: positions[tag.name].depth)
    earlier = [tag for tag in ambiguous if tag.name in positions]
    earlier = [tag for tag in earlier if positions[tag.name].depth >= positions[newest.name].depth]
    return ordinary if any(tag.version > newest.version for tag in earlier) else tags
