"""Reads from git the files that a release plan is computed from."""

import asyncio
import io
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from app.core.errors import JanitorError
from app.core.paths import decode_path, encode_path
from app.domain.versions import VersionTag
from app.git.command import GitRunner
from app.release.changelogs.updates import list_unloaded_changelog_paths
from app.release.ecosystems import cargo
from app.release.ecosystems.model import Package, SourceTree
from app.release.packages import list_files_to_read, read_packages

MAX_COMPARED_RELEASES = 10


async def read_release_files(git: GitRunner, commit: str) -> dict[str, str]:
    """Read the version files, changelogs and news fragments at `commit`."""
    rows = (row.split(b"\t", 1) for row in (await git("ls-tree", "-r", "-z", commit)).fields)
    all_paths = {decode_path(path) for entry, path in rows if entry.startswith(b"100")}
    files: dict[str, str] = {}
    while paths := await asyncio.to_thread(_list_missing_files, all_paths, files):
        files |= dict.fromkeys(paths, "") | await read_blobs(git, commit, paths)
    return files


async def read_blobs(git: GitRunner, commit: str, paths: Iterable[str]) -> dict[str, str]:
    """Read those of `paths` that `commit` has, as text that encodes to the same bytes."""
    names = {path: f"{commit}:".encode() + encode_path(path) for path in paths}
    if not names:
        return {}
    request = b"".join(name + b"\0" for name in names.values())
    output = await git("cat-file", "-z", "--batch=%(objectsize)", stdin=request)
    response = io.BytesIO(output.stdout)
    files = {}
    for path, name in names.items():
        header = response.readline()
        if header.rstrip().isdigit():
            content = response.read(int(header) + 1)[:-1]  # Git appends a newline to each blob.
            files[path] = content.decode(errors="surrogateescape")
        else:
            response.read(len(name + b" missing\n") - len(header))
    return files


async def find_unchanged_crates(
    git: GitRunner, base: str, head: str, files: Mapping[str, str]
) -> set[str]:
    """Return the manifests of the member crates that are the same in `base` and `head`."""
    crates = _get_member_crates(files)
    if not crates:
        return set()
    output = await git("diff-tree", "-r", "-z", "--name-only", "--no-renames", base, head, "--")
    changed_paths = [decode_path(path) for path in output.fields]
    return {
        crate.path
        for crate in crates
        if not any(path.startswith(f"{crate.directory}/") for path in changed_paths)
    }


async def has_independently_versioned_crate(
    git: GitRunner,
    files: Mapping[str, str],
    releases: Sequence[VersionTag],
    commits: Mapping[str, str],
) -> bool:
    """Return whether a recent release left a crate at the version of the release before it.

    `commits` maps each release's tag to its commit.
    """
    crates = _get_member_crates(files)
    in_lockstep: set[str] = set()  # The crates that had the version of the preceding tag.
    for tag in releases[-MAX_COMPARED_RELEASES:]:
        manifests = await read_blobs(git, commits[tag.name], [crate.path for crate in crates])
        versions = {}
        for path in manifests:
            with suppress(JanitorError):
                crate = cargo.read_package(SourceTree(manifests), path)
                if crate and crate.version and not crate.is_private:
                    versions[path] = crate.version
        if any(versions[path] < tag.version for path in in_lockstep & versions.keys()):
            return True
        in_lockstep = {path for path, version in versions.items() if version == tag.version}
    return False


def _get_member_crates(files: Mapping[str, str]) -> list[Package]:
    if "Cargo.toml" not in files:
        return []
    return list(filter(cargo.has_own_version, read_packages(SourceTree(files))))


def _list_missing_files(paths: Collection[str], loaded: Mapping[str, str]) -> list[str]:
    directories = {package.directory for package in read_packages(SourceTree(loaded))}
    missing = list_files_to_read(paths, loaded)
    if missing and not loaded:
        return missing
    return missing + list_unloaded_changelog_paths(paths, loaded, directories - {""})
