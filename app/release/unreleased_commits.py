"""Reads a branch's history since its previous release, from a job's repository or a checkout."""

import asyncio
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from app.core.errors import JanitorError
from app.core.paths import decode_path
from app.domain.versions import Version, VersionTag
from app.git.command import GitCommandError, GitRunner
from app.git.remote import GitRemote, retry_if_unreachable
from app.release.changelogs.selection import find_changelog_paths
from app.release.commits import LoggedCommit
from app.release.ecosystems.model import Package
from app.release.history import BranchTags, TagPosition, select_releases
from app.release.packages import check_stated_version, find_main_packages
from app.release.plan import UnreleasedHistory
from app.release.scheme import PastRelease
from app.release.source_files import (
    find_unchanged_crates,
    has_independently_versioned_crate,
    read_blobs,
    read_release_files,
)
from app.release.version_copies import find_version_copies
from app.text.markdown import format_code

MAX_COMMITS_WITH_PATHS = 300  # Only the newest, because diffing trees makes a long log slow.
MAX_TIMESTAMP = 2**33  # Git accepts commit dates that `datetime` does not.

# A user's own settings could add to the log, or change its encoding.
_LOG_COMMAND = ("log", "-z", "--no-show-signature", "--no-notes", "--encoding=UTF-8")


async def list_local_tags(git: GitRunner) -> dict[str, str]:
    return _parse_tag_listing((await git("show-ref", "--tags", "--dereference", ok=(0, 1))).text)


@retry_if_unreachable
async def list_remote_tags(git: GitRunner, remote: GitRemote) -> dict[str, str]:
    try:
        authorized_git = await remote.create_authenticated_runner(git)
        listing = await authorized_git("ls-remote", "--tags", "--", remote.url)
        return _parse_tag_listing(listing.text)
    except GitCommandError as error:
        raise remote.translate_error(error) from None


async def read_unreleased_history(
    git: GitRunner,
    head: str,
    tags: Mapping[str, str],
    *,
    branch: str = "",
    default_branch: str = "",
) -> UnreleasedHistory:
    """Read the history of `head` since its previous release.

    `tags` maps each tag to its commit, which need not be in this repository. A `branch` other than
    `default_branch`, or one named like `1.x`, continues its own release series.
    """
    commit_positions, files = await asyncio.gather(
        _get_commit_positions(git, head), read_release_files(git, head)
    )
    reachable = {
        name: commit_positions[commit]
        for name, commit in tags.items()
        if commit in commit_positions
    }
    packages = find_main_packages(files)
    releases = select_releases(
        BranchTags(tags.keys(), reachable, branch, default_branch),
        [package.name for package in packages],
        _get_stated_versions(packages),
    )
    releases = await _drop_abandoned_prereleases(git, releases, tags, reachable)
    base = await _find_base(git, head, releases, tags, reachable)
    own_releases = [tag for tag in releases if tag.name in reachable]
    copies = await find_version_copies(git, own_releases, tags)
    # A changelog's own lines are updated with its new section.
    copies = {path: copies[path] for path in copies if not find_changelog_paths([path])}
    unchanged_manifests: set[str] = set()
    if base and await has_independently_versioned_crate(git, files, own_releases, tags):
        unchanged_manifests = await find_unchanged_crates(git, base, head, files)
    history = UnreleasedHistory(
        previous=releases[-1] if releases else None,
        commits=await list_commits_between(git, base, head),
        tags=tags.keys(),
        files=files | await read_blobs(git, head, copies.keys() - files.keys()),
        version_copies=copies,
        unchanged_manifests=unchanged_manifests,
        base=base,
        releases=[
            PastRelease(tag.version, reachable[tag.name].day if tag.name in reachable else None)
            for tag in releases
        ],
    )
    if not (releases and releases[-1].version.is_prerelease):
        return history
    finals = [tag for tag in releases if not tag.version.is_prerelease]
    final_base = await _find_base(git, head, finals, tags, reachable)
    previous_files = await read_release_files(git, base) if base else files
    return replace(
        history,
        commits_since_final=await list_commits_between(git, final_base, head),
        previous_stated_versions=_get_stated_versions(find_main_packages(previous_files)),
    )


async def verify_tagged_version(
    git: GitRunner, commit: str, tag: str, *, previous: str = "", previous_commit: str | None = None
) -> None:
    """Raise JanitorError unless the packages at `commit` state the version of `tag`.

    Packages that derive their version from tags pass. `previous` is the preceding release's tag, if
    there is one. A crate that has not changed since `previous_commit` may keep its version.
    """
    parsed = VersionTag.parse(tag)
    if parsed is None:
        raise JanitorError(
            f"The tag {format_code(tag)} names no version.", "Ask for the release again."
        )
    previous_tag = VersionTag.parse(previous)
    previous_version = previous_tag.version if previous_tag else None
    files = await read_release_files(git, commit)
    unchanged_manifests: set[str] = set()
    if previous_commit:
        unchanged_manifests = await find_unchanged_crates(git, previous_commit, commit, files)
    check_stated_version(files, parsed.version, previous_version, unchanged_manifests)


def _get_stated_versions(packages: Iterable[Package]) -> list[Version]:
    return [package.version for package in packages if package.version]


async def _get_commit_positions(git: GitRunner, head: str) -> dict[str, TagPosition]:
    lines = (await git("rev-list", "--date-order", "--timestamp", head, "--")).text.splitlines()
    positions = {}
    for depth, line in enumerate(lines):
        timestamp, commit = line.split()
        positions[commit] = TagPosition(
            depth, datetime.fromtimestamp(min(int(timestamp), MAX_TIMESTAMP), UTC).date()
        )
    return positions


async def _drop_abandoned_prereleases(
    git: GitRunner, releases: list[VersionTag], tags: Mapping[str, str], reachable: Collection[str]
) -> list[VersionTag]:
    """Drop each pre-release that is an ancestor of the latest final release but higher than it."""
    final = next((tag for tag in reversed(releases) if not tag.version.is_prerelease), None)
    if final is None or final == releases[-1] or final.name not in reachable:
        return releases
    ancestors = set((await git("rev-list", tags[final.name], "--")).text.split()[1:])
    return [
        tag for tag in releases if tag.version <= final.version or tags[tag.name] not in ancestors
    ]


async def _find_base(
    git: GitRunner,
    head: str,
    releases: Sequence[VersionTag],
    tags: Mapping[str, str],
    reachable: Collection[str],
) -> str | None:
    """Return the commit of the branch after which changes are new since the last of `releases`."""
    if not releases:
        return None
    tag = releases[-1]
    commit = tags[tag.name]
    if tag.name in reachable:
        return commit
    fallback = next(
        (tags[release.name] for release in reversed(releases) if release.name in reachable), None
    )
    revision_range = f"{fallback}..{head}" if fallback else head
    log = await git(*_LOG_COMMAND, "--date-order", "--format=%H%n%T%n%at %s", revision_range, "--")
    entries = [record.decode(errors="replace").split("\n", 2) for record in log.fields]
    tagged = await git(
        *_LOG_COMMAND, "--max-count=1", "--format=%T%n%at %s", commit, "--", ok=(0, 128)
    )
    if not tagged.fields:
        # The commit is not in this repository, so look for a subject that names the version.
        mention = re.compile(
            rf"(?i)[0-9]+ (?:.*\b(?:release|version)\W+)?v?{re.escape(str(tag.version))}(?![\w.-])"
        )
        return next((sha for sha, _, subject in entries if mention.match(subject)), fallback)
    # A rewritten commit keeps its tree, or its author date and subject.
    tagged_tree, tagged_subject = tagged.fields[0].decode(errors="replace").split("\n", 1)
    for sha, tree, subject in entries:
        if tree == tagged_tree or subject == tagged_subject:
            return sha
    merge_base = (await git("merge-base", commit, head, ok=(0, 1))).text
    return merge_base if any(sha == merge_base for sha, _, _ in entries) else fallback


async def list_commits_between(git: GitRunner, base: str | None, head: str) -> list[LoggedCommit]:
    revision_range = (f"{base}..{head}" if base else head, "--")
    path_options = (
        f"--max-count={MAX_COMMITS_WITH_PATHS}",
        "--no-merges",
        "--no-renames",
        "--name-only",
        "--format=%x00%H",
    )
    log, path_log = await asyncio.gather(
        git(*_LOG_COMMAND, "--date-order", "--format=%H%n%P%n%ct%n%B", *revision_range),
        git(*_LOG_COMMAND, *path_options, *revision_range),
    )
    return await asyncio.to_thread(_parse_log, log.fields, path_log.stdout)


def _parse_log(records: list[bytes], path_log: bytes) -> list[LoggedCommit]:
    """Combine the commits in `records` with their changed paths from `path_log`."""
    paths_by_sha = {}
    for listing in path_log.split(b"\0\0"):
        sha, *paths = decode_path(listing).strip("\0").split("\0")
        paths_by_sha[sha] = tuple(path.removeprefix("\n") for path in paths)
    commits = []
    for record in records:
        sha, parent_shas, timestamp, message = record.decode(errors="replace").split("\n", 3)
        parents = tuple(parent_shas.split())
        commits.append(
            LoggedCommit(sha, parents, int(timestamp or 0), message, paths_by_sha.get(sha))
        )
    return commits


def _parse_tag_listing(listing: str) -> dict[str, str]:
    """Map tags to commits. An annotated tag's second entry, with `^{}`, overrides its first."""
    rows = (line.split(None, 1) for line in listing.split("\n") if line)
    return {ref.removeprefix("refs/tags/").removesuffix("^{}"): sha for sha, ref in rows}
