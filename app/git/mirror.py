"""One bare mirror for each repository.

Jobs use a mirror's objects as alternates, so only fetches write to it, and no intact object is
ever removed.
"""

import asyncio
import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import quote

import structlog

from app.core.errors import JanitorError, OutageError
from app.git.command import GitCommandError, GitRunner, create_repository
from app.git.remote import GitRemote, is_valid_ref, retry_if_unreachable
from app.git.repository import GitRepository
from app.system.untrusted_directory import remove_tree

__all__ = ["GitMirror", "GitRemote", "MirrorStore"]

MAX_PACKS = 40
MAX_REFS = 100

_SHA_PATTERN = re.compile(r"[0-9a-f]{40}")
_FETCH_ARGUMENTS = (
    "fetch",
    "--quiet",
    "--prune",
    "--no-tags",
    "--no-write-fetch-head",
    "--no-auto-gc",
    "--recurse-submodules=no",
)
_STALE_FILE_PATTERNS = (
    "*.lock",
    "objects/pack/tmp_*",
    "objects/pack/.tmp-*",
    "objects/pack/*.keep",
    "refs/tags/**/*.lock",
    "packed-refs",  # A manual `git gc` creates it, but this module reads refs as loose files.
)
_CONNECTIVITY_CHECK = ("rev-list", "--objects", "--quiet")
# A fetch that fails on a corrupt mirror also disconnects, which alone looks like a network error.
_CORRUPTION_PATTERN = re.compile(r"corrupt|inflate|bad object|unresolved delta|packfile|index file")

log = structlog.get_logger()


class MirrorCorruptedError(OutageError):
    dependency = "mirror"

    def __init__(self) -> None:
        super().__init__(
            "Janitor's copy of the repository was damaged, and is fetched again.", "Try again."
        )


class GitMirror:
    def __init__(self, directory: Path, *, has_history: bool = True) -> None:
        self.directory = directory.absolute()
        self._has_history = has_history
        self._git = GitRunner.create_isolated(self.directory).with_config(
            {"fetch.unpackLimit": "1"}
        )
        self._process_lock = asyncio.Lock()
        self._repair_count = 0

    @retry_if_unreachable
    async def fetch(self, remote: GitRemote, *refs: str, with_tags: bool = False) -> dict[str, str]:
        """Fetch `refs` by full name and return the SHA of each, omitting any that `remote` lacks.

        An item of `refs` may be a commit's SHA instead, which `remote` must then have.
        `with_tags` also makes the mirror's tags those of `remote`.
        """
        ref_directories = {
            ref: self._get_ref_directory(ref)
            for ref in refs
            if is_valid_ref(ref) or _SHA_PATTERN.fullmatch(ref)
        }
        if not ref_directories:
            return {}
        async with self._acquire_lock() as lock_descriptor:
            try:
                return await self._fetch_refs(remote, ref_directories, lock_descriptor, with_tags)
            except GitCommandError as error:
                translated_error = remote.translate_error(error)
                may_be_corrupt = translated_error is error or _CORRUPTION_PATTERN.search(
                    error.detail
                )
                if not (may_be_corrupt and await self._repair_corruption()):
                    raise translated_error from None
            try:
                return await self._fetch_refs(remote, ref_directories, lock_descriptor, with_tags)
            except GitCommandError as error:
                raise remote.translate_error(error) from None

    async def has_commits(self, *commits: str) -> bool:
        """Return whether the mirror has `commits` and every object that is reachable from them.

        Objects that are reachable from a ref are assumed to exist.
        """
        stdin = "\n".join(commits).encode()
        output = await self._git(
            *_CONNECTIVITY_CHECK, "--stdin", "--not", "--all", stdin=stdin, ok=(0, 128)
        )
        return output.exit_code == 0

    @asynccontextmanager
    async def repair_on_error(self) -> AsyncIterator[None]:
        """If the block fails and the mirror is corrupt, repair it and raise MirrorCorruptedError.

        Git detects corruption only in the objects that it reads, so a fetch can miss it.
        """
        initial_repair_count = self._repair_count
        try:
            yield
        except Exception as error:
            if isinstance(error, GitCommandError) or not isinstance(error, JanitorError):
                async with self._acquire_lock():
                    was_repaired = self._repair_count != initial_repair_count
                    if was_repaired or await self._repair_corruption():
                        raise MirrorCorruptedError from error
            raise

    async def open_or_create_job_repository(self, directory: Path) -> GitRepository:
        """Create or reopen the repository in `directory`, with this mirror as its alternate."""
        create_repository(self.directory)
        create_repository(directory)
        return GitRepository(directory.absolute(), self.directory, self._fetch_submodule_commit)

    async def _fetch_submodule_commit(self, remote: GitRemote, commit: str) -> GitRunner:
        """Fetch `commit` into a mirror that no sandbox mounts, and return that mirror's runner."""
        mirror = GitMirror(self.directory / f"modules/{remote.cache_key}.git", has_history=False)
        if not (mirror._get_ref_directory(commit) / "tip").is_file():
            await mirror.fetch(remote, commit)
        return mirror._git

    async def _fetch_refs(
        self,
        remote: GitRemote,
        ref_directories: Mapping[str, Path],
        lock_descriptor: int,
        with_tags: bool,
    ) -> dict[str, str]:
        self._prepare_fetch(ref_directories.values())
        git = await remote.create_authenticated_runner(self._git)
        refspecs = [
            self._build_refspec(ref, directory) for ref, directory in ref_directories.items()
        ]
        if with_tags:
            refspecs.append("+refs/tags/*:refs/tags/*")
        options = self._get_fetch_options(remote)
        await git(
            *_FETCH_ARGUMENTS,
            *options,
            "--",
            remote.url,
            *refspecs,
            inherited_descriptors=[lock_descriptor],
        )
        shas = {}
        for ref, directory in ref_directories.items():
            if (directory / "tip").is_file():
                shas[ref] = (directory / "tip").read_text().strip()
        await self._compact_mirror(lock_descriptor)
        return shas

    async def _repair_corruption(self) -> bool:
        """Remove corrupt packs and all refs, or return False if the mirror is intact.

        Without refs, the next fetch assumes that no object exists. The directory and its intact
        packs stay, since running jobs have it mounted.
        """
        objects_directory = self.directory / "objects"
        packs = {file.with_suffix(".pack") for file in objects_directory.glob("pack/pack-*")}
        corrupt_packs = [pack for pack in packs if not await self._is_pack_intact(pack)]
        if not corrupt_packs:
            connectivity = await self._git(*_CONNECTIVITY_CHECK, "--all", ok=(0, 128))
            if connectivity.exit_code == 0:
                return False
        log.warning(
            "rebuilding a corrupted mirror",
            mirror=self.directory.name,
            packs_lost=len(corrupt_packs),
        )
        self._repair_count += 1
        # The refs are removed first, so that a crash leaves none that points to a missing object.
        for directory in (
            self.directory / "refs",
            objects_directory / "info",
            *objects_directory.glob("??"),
        ):
            await asyncio.to_thread(remove_tree, directory)
        pack_files = [file for pack in corrupt_packs for file in pack.parent.glob(f"{pack.stem}.*")]
        for file in (*pack_files, self.directory / "packed-refs", self.directory / "shallow"):
            file.unlink(missing_ok=True)
        create_repository(self.directory)
        return True

    async def _is_pack_intact(self, pack: Path) -> bool:
        output = await self._git("verify-pack", str(pack), ok=(0, 1, 128))
        return output.exit_code == 0

    def _get_ref_directory(self, ref: str) -> Path:
        """The name is a hash, so that `a/b` does not conflict with `a`, and is never too long."""
        return self.directory / "refs/fetched" / hashlib.sha256(ref.encode()).hexdigest()[:32]

    def _build_refspec(self, ref: str, ref_directory: Path) -> str:
        # Git fails on a missing ref but not on a pattern without matches, so a wildcard saves a
        # round trip to list the remote's refs.
        wildcard = "*" if is_valid_ref(ref) else ""
        return f"+{ref}{wildcard}:{ref_directory.relative_to(self.directory)}/tip{wildcard}"

    def _get_fetch_options(self, remote: GitRemote) -> list[str]:
        options = [] if self._has_history else ["--depth=1"]
        if not remote.is_local:
            return options
        # A local checkout may be shallow, deepened since the last fetch, or owned by another user.
        if self._has_history:
            is_shallow = (self.directory / "shallow").exists()
            options.append("--unshallow" if is_shallow else "--update-shallow")
        return [*options, "--upload-pack=git -c 'safe.directory=*' upload-pack"]

    @asynccontextmanager
    async def _acquire_lock(self) -> AsyncIterator[int]:
        """Lock the mirror against other tasks and processes, and yield the lock's descriptor."""
        async with self._process_lock:
            create_repository(self.directory)
            descriptor = os.open(self.directory / "fetching", os.O_CREAT | os.O_RDWR, 0o600)
            try:
                # A blocking flock cannot be awaited or cancelled, so poll.
                while not _try_lock(descriptor):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                yield descriptor
            finally:
                os.close(descriptor)

    def _prepare_fetch(self, ref_directories: Collection[Path]) -> None:
        """Mark the refs as recently used, and remove a killed fetch's files. Requires the lock."""
        stale_files = [
            path for pattern in _STALE_FILE_PATTERNS for path in self.directory.glob(pattern)
        ]
        for directory in ref_directories:
            directory.mkdir(parents=True, exist_ok=True)
            os.utime(directory)
            stale_files += directory.rglob("*.lock")
        for path in stale_files:
            path.unlink()

    async def _compact_mirror(self, lock_descriptor: int) -> None:
        """Merge packs and remove the least recently used refs, so that fetches stay fast."""
        if len(list(self.directory.glob("objects/pack/*.pack"))) <= MAX_PACKS:
            return
        # A geometric repack merges whole packs, so it keeps unreachable objects.
        options = ("-d", "-n", "--quiet", "--geometric=2", "--no-write-bitmap-index")
        await self._git("repack", *options, inherited_descriptors=[lock_descriptor])
        ref_directories = sorted(
            self.directory.glob("refs/fetched/*"), key=lambda path: path.stat().st_mtime_ns
        )
        for directory in ref_directories[:-MAX_REFS]:
            shutil.rmtree(directory)


class MirrorStore:
    """The mirrors under the directory `root`, by repository key."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._mirrors: dict[str, GitMirror] = {}

    def get_mirror(self, key: str) -> GitMirror:
        if key not in self._mirrors:
            self._mirrors[key] = GitMirror(self._root / f"{quote(key, safe='')}.git")
        return self._mirrors[key]


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
