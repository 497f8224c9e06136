"""Compares the dependency versions of two commits."""

import asyncio
import re
from collections.abc import Iterable

from app.core.model import Model
from app.core.proposal import StartPoint
from app.domain.changes.diff import Diff, FileDiff
from app.git.repository import GitRepository, SizeLimitError
from app.text.formatting import format_code_list, format_count
from app.text.markdown import format_code, format_details, join_paragraphs
from bots.review.dependencies.parsers import find_parser, is_lock_file, parse_versions

MAX_UNFOLDED_CHANGES = 10
MAX_LISTED_CHANGES = 200
MAX_LABEL_CHARACTERS = 100
VERSION_PATTERN = re.compile(r"(?<!\d)\d+\.\d[\w.+-]*")


class VersionChange(Model):
    name: str
    before: tuple[str, ...]  # Empty if the package is new.
    after: tuple[str, ...]  # Empty if the package is removed.


class DependencyChanges(Model):
    changes: tuple[VersionChange, ...] = ()
    unparsed_paths: tuple[str, ...] = ()
    # Lock files in which something else changed, such as a download URL or a checksum.
    same_version_paths: tuple[str, ...] = ()


def is_dependency_update(diff: Diff) -> bool:
    """Return whether `diff` changes a lock file, and otherwise only versions in manifests."""
    others = [
        file for file in diff.files if not (is_lock_file(file.path) and is_lock_file(file.old_path))
    ]
    return len(others) < len(diff.files) and all(map(_changes_only_versions, others))


def _changes_only_versions(file: FileDiff) -> bool:
    if file.status != "modified" or file.binary or find_parser(file.path) is None:
        return False
    lines = [VERSION_PATTERN.sub("0", line) for hunk in file.hunks for line in hunk.lines]
    removed = [line[1:] for line in lines if line.startswith("-")]
    added = [line[1:] for line in lines if line.startswith("+")]
    return removed == added


async def compare_dependencies(
    git: GitRepository, start: StartPoint, diff: Diff
) -> DependencyChanges:
    """A manifest's range is listed only for a package whose locked version did not change."""
    assert start.merge_base, "start.merge_base is set for every review"
    files = [file for file in diff.files if is_lock_file(file.path) or find_parser(file.path)]
    locked: list[VersionChange] = []
    declared: list[VersionChange] = []
    unparsed_paths = []
    same_version_paths = []
    for file in files:
        before = await _read_versions(git, start.merge_base, file.old_path)
        after = await _read_versions(git, start.commit, file.path)
        if before is None or after is None:
            unparsed_paths.append(file.path)
        elif not is_lock_file(file.path):
            declared += _list_changes(before, after)
        elif before == after:
            same_version_paths.append(file.path)
        else:
            locked += _list_changes(before, after)

    locked_names = {change.name for change in locked}
    declared_names = {change.name for change in declared}
    changes = {*locked, *(change for change in declared if change.name not in locked_names)}
    direct_first = sorted(
        changes, key=lambda change: (change.name not in declared_names, change.name, change.after)
    )
    return DependencyChanges(
        changes=tuple(direct_first),
        unparsed_paths=tuple(unparsed_paths),
        same_version_paths=tuple(same_version_paths),
    )


async def _read_versions(git: GitRepository, commit: str, path: str) -> dict[str, set[str]] | None:
    try:
        content = await git.read_file(commit, path)
    except SizeLimitError:
        return None
    return await asyncio.to_thread(parse_versions, path, content) if content else {}


def _list_changes(before: dict[str, set[str]], after: dict[str, set[str]]) -> list[VersionChange]:
    return [
        VersionChange(
            name=name,
            before=tuple(sorted(before.get(name, ()))),
            after=tuple(sorted(after.get(name, ()))),
        )
        for name in before.keys() | after.keys()
        if before.get(name) != after.get(name)
    ]


def format_dependency_changes(dependencies: DependencyChanges) -> str:
    changes = dependencies.changes
    paragraphs = []
    if changes:
        paragraphs.append(f"{format_count(len(changes), 'dependency', 'dependencies')} changed:")
        paragraphs.append(_format_changes(changes[:MAX_UNFOLDED_CHANGES]))
    if folded := changes[MAX_UNFOLDED_CHANGES:MAX_LISTED_CHANGES]:
        summary = f"{len(changes) - MAX_UNFOLDED_CHANGES:,} more"
        if len(changes) > MAX_LISTED_CHANGES:
            summary += f", of which {len(folded)} are listed"
        paragraphs.append(format_details(summary, _format_changes(folded)))
    if paths := dependencies.same_version_paths:
        paragraphs.append(f"{format_code_list(paths)} changed, but no version in it did.")
    if paths := dependencies.unparsed_paths:
        paragraphs.append(f"The versions in {format_code_list(paths)} could not be read.")
    return join_paragraphs(*paragraphs)


def _format_changes(changes: Iterable[VersionChange]) -> str:
    lines = []
    for change in changes:
        before = _format_label(", ".join(change.before)) if change.before else "new"
        after = _format_label(", ".join(change.after)) if change.after else "removed"
        lines.append(f"- {_format_label(change.name)}: {before} → {after}")
    return "\n".join(lines)


def _format_label(text: str) -> str:
    return format_code(text[:MAX_LABEL_CHARACTERS])
