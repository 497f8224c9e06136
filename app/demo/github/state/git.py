"""A real bare git repository.

Refs are mirrored in memory and objects are immutable, so most reads start no process.
"""

import asyncio
import os
import secrets
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from app.demo.github import patches

ZERO_SHA = "0" * 40

_CONFIG = """\
[http]
    receivepack = true
[uploadpack]
    allowAnySHA1InWant = true
    allowFilter = true
[receive]
    autogc = false
    fsckObjects = true
    hideRefs = refs/pull
[maintenance]
    auto = false
[core]
    fsync = none
"""


@dataclass(frozen=True)
class FileWithMode:
    """A file with a git mode.

    100755 is an executable, 120000 a symlink to `content`, and 160000 a submodule at the commit
    `content`.
    """

    content: str | bytes
    mode: str = "100644"


FileChanges = Mapping[str, str | bytes | FileWithMode | None]  # None deletes the path.


@dataclass(frozen=True)
class SimulatedTreeEntry:
    mode: str
    type: str
    sha: str
    size: int | None


@dataclass(frozen=True)
class CommitIdentity:
    name: str
    email: str
    date: str


@dataclass(frozen=True)
class SimulatedCommit:
    sha: str
    tree: str
    parents: tuple[str, ...]
    author: CommitIdentity
    committer: CommitIdentity
    message: str
    changes: Mapping[str, str]  # A, M, D or T by path, relative to the first parent.


class SimulatorGitError(Exception):
    pass


class BareRepository:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.refs: dict[str, str] = {}
        self.tagged: dict[str, str] = {}  # The commit SHA for each tag object's SHA.
        self._refs_lock = asyncio.Lock()
        self._output_cache: dict[tuple[str, ...], bytes] = {}
        self._commits: dict[str, SimulatedCommit] = {}
        self._diffs: dict[tuple[str, ...], dict[str, patches.ParsedPatch]] = {}

    async def create(self, default_branch: str) -> None:
        await self.run("init", "--bare", "--template=", f"--initial-branch={default_branch}")
        with (self.directory / "config").open("a") as config:
            config.write(_CONFIG)

    async def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        ok: Sequence[int] = (0,),
    ) -> bytes:
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_DIR": str(self.directory),
            "GIT_CONFIG_NOSYSTEM": "1",
            **(env or {}),
        }
        process = await asyncio.to_thread(
            subprocess.run, ["git", *arguments], input=stdin, env=environment, capture_output=True
        )
        if process.returncode not in ok:
            raise SimulatorGitError(
                f"git {arguments[0]}: {process.stderr.decode(errors='replace')}"
            )
        return process.stdout

    async def _run_cached(self, *arguments: str) -> bytes:
        """Run git and cache the output. `arguments` must identify objects by SHA."""
        if arguments not in self._output_cache:
            self._output_cache[arguments] = await self.run(*arguments)
        return self._output_cache[arguments]

    async def reload_refs(self) -> None:
        async with self._refs_lock:
            listing = await self.run("for-each-ref", "--format=%(refname) %(objectname)")
            self.refs = dict(line.split(" ") for line in listing.decode().splitlines())

    async def set_ref(self, ref: str, sha: str) -> None:
        async with self._refs_lock:
            await self.run("update-ref", ref, sha)  # `ZERO_SHA` deletes the ref.
            self.refs = {
                name: target
                for name, target in (self.refs | {ref: sha}).items()
                if target != ZERO_SHA
            }

    async def fetch(self, source: BareRepository, *refspecs: str) -> None:
        await self.run(
            "fetch", "--quiet", "--no-tags", "--update-head-ok", str(source.directory), *refspecs
        )
        await self.reload_refs()

    async def get_object_type(self, sha: str) -> str | None:
        if sha in self.tagged:
            return "tag"
        if sha in self.refs.values():
            return "commit"
        if len(sha) != len(ZERO_SHA) or set(sha) - set("0123456789abcdef"):
            return None
        try:
            return (await self._run_cached("cat-file", "-t", sha)).decode().strip()
        except SimulatorGitError:
            return None

    async def resolve(self, name: str) -> str | None:
        """Return the commit SHA for `name`: a branch, tag, ref or full SHA."""
        for prefix in ("", "refs/", "refs/tags/", "refs/heads/"):
            if sha := self.refs.get(prefix + name):
                return self.tagged.get(sha, sha)
        return name if await self.get_object_type(name) == "commit" else None

    async def read_blob(self, sha: str) -> bytes:
        return await self._run_cached("cat-file", "blob", sha)

    async def list_entries(self, treeish: str, *options: str) -> dict[str, SimulatedTreeEntry]:
        listing = await self._run_cached("ls-tree", "-z", "--long", *options, treeish)
        entries = {}
        for row in listing.split(b"\0")[:-1]:
            details, path = os.fsdecode(row).split("\t", 1)
            mode, object_type, sha, size = details.split()
            entries[path] = SimulatedTreeEntry(
                mode, object_type, sha, int(size) if size.isdigit() else None
            )
        return entries

    async def find_entry(self, commit: str, path: str) -> SimulatedTreeEntry | None:
        entry: SimulatedTreeEntry | None = SimulatedTreeEntry("040000", "tree", commit, None)
        for name in path.split("/") if path else ():
            entry = (
                (await self.list_entries(entry.sha)).get(name)
                if entry and entry.type == "tree"
                else None
            )
        return entry

    async def log(
        self, *revisions: str, env: Mapping[str, str] | None = None
    ) -> list[SimulatedCommit]:
        """Return the commits that `git log` selects with `revisions`, by default newest first."""
        separator = secrets.token_hex(8)
        placeholders = ["%H", "%T", "%P", "%an", "%ae", "%aI", "%cn", "%ce", "%cI", "%B"]
        log_format = separator + "%x00".join(placeholders)
        options = (
            "-z",
            f"--format={log_format}",
            "--name-status",
            "--no-renames",
            "--diff-merges=first-parent",
        )
        output = await self.run("log", *options, *revisions, "--", env=env)
        records = output.decode(errors="replace").split(separator)[1:]
        return [_parse_log_record(record) for record in records]

    async def get_commit(self, sha: str) -> SimulatedCommit:
        if sha not in self._commits:
            [self._commits[sha]] = await self.log("-1", sha)
        return self._commits[sha]

    async def list_commits_between(self, base: str, head: str) -> list[str]:
        return (await self._run_cached("rev-list", f"{base}..{head}")).decode().split()

    async def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return not await self.list_commits_between(descendant, ancestor)

    async def diff(self, *revisions: str) -> dict[str, patches.ParsedPatch]:
        if revisions not in self._diffs:
            output = await self.run(
                "diff", "--raw", "--no-abbrev", "-z", "--patch", "--find-renames", *revisions, "--"
            )
            self._diffs[revisions] = await asyncio.to_thread(patches.parse_patches, output)
        return self._diffs[revisions]

    async def merge_trees(self, ours: str, theirs: str) -> str | None:
        """Merge two commits and return the tree's SHA, or None if they conflict."""
        tree, *conflicts = (
            await self.run("merge-tree", "--write-tree", ours, theirs, ok=(0, 1))
        ).split()
        return None if conflicts else tree.decode()

    async def write_object(self, kind: str, content: bytes) -> str:
        return (
            (await self.run("hash-object", "-t", kind, "-w", "--stdin", stdin=content))
            .decode()
            .strip()
        )

    async def write_tree(self, base: str | None, changes: Iterable[tuple[str, str, str]]) -> str:
        """Apply `changes`, each (mode, SHA, path), to the tree `base`. Mode 0 deletes the path."""
        rows = "".join(f"{mode} {sha}\t{path}\0" for mode, sha, path in changes)
        with TemporaryDirectory(dir=self.directory) as index_directory:
            env = {"GIT_INDEX_FILE": f"{index_directory}/index"}
            await self.run("read-tree", base or "--empty", env=env)
            await self.run("update-index", "-z", "--index-info", stdin=rows.encode(), env=env)
            return (await self.run("write-tree", env=env)).decode().strip()

    async def write_commit(
        self,
        tree: str,
        parents: Sequence[str],
        message: str,
        *,
        author: str,
        committer: str,
        signed: bool,
    ) -> str:
        headers = [
            f"tree {tree}",
            *(f"parent {sha}" for sha in parents),
            f"author {author}",
            f"committer {committer}",
        ]
        if signed:
            headers.append(
                "gpgsig -----BEGIN PGP SIGNATURE-----\n \n simulated\n -----END PGP SIGNATURE-----"
            )
        return await self.write_object("commit", "\n".join([*headers, "", message]).encode())

    async def commit_files(
        self, parent: str | None, files: FileChanges, message: str, author: str
    ) -> str:
        """Commit `files` with a single `git fast-import` process. No ref is updated."""
        temporary_ref = f"refs/scratch/{secrets.token_hex(8)}"
        script = [
            f"commit {temporary_ref}\nmark :1\ncommitter {author}\n".encode(),
            _encode_data(message + "\n"),
        ]
        if parent:
            script.append(f"from {parent}\n".encode())
        script += [_encode_file_command(path, file) for path, file in files.items()]
        script.append(f"\nget-mark :1\nreset {temporary_ref}\nfrom {ZERO_SHA}\n\n".encode())
        return (await self.run("fast-import", "--quiet", stdin=b"".join(script))).decode().strip()


def format_identity(name: str, email: str, when: float | None = None) -> str:
    return f"{name} <{email}> {int(when or time.time())} +0000"


def read_directory(directory: Path) -> dict[str, FileWithMode]:
    files = {}
    for path in directory.rglob("*"):
        name = path.relative_to(directory)
        if {".git", "__pycache__"} & set(name.parts):
            continue
        if path.is_symlink():
            files[name.as_posix()] = FileWithMode(str(path.readlink()), "120000")
        elif path.is_file():
            files[name.as_posix()] = FileWithMode(
                path.read_bytes(), "100755" if path.stat().st_mode & 0o100 else "100644"
            )
    return files


def _parse_log_record(record: str) -> SimulatedCommit:
    sha, tree, parents, *fields = record.split("\0")
    statuses_and_paths = zip(fields[7::2], fields[8::2], strict=False)
    return SimulatedCommit(
        sha=sha,
        tree=tree,
        parents=tuple(parents.split()),
        author=CommitIdentity(*fields[:3]),
        committer=CommitIdentity(*fields[3:6]),
        message=fields[6].rstrip("\n"),
        changes={path: status.strip() for status, path in statuses_and_paths},
    )


def _encode_file_command(path: str, file: str | bytes | FileWithMode | None) -> bytes:
    quoted = '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'
    if file is None:
        return f"D {quoted}\n".encode()
    if not isinstance(file, FileWithMode):
        file = FileWithMode(file)
    if file.mode == "160000":
        return f"M 160000 {os.fsdecode(file.content)} {quoted}\n".encode()
    return f"M {file.mode} inline {quoted}\n".encode() + _encode_data(file.content)


def _encode_data(content: str | bytes) -> bytes:
    raw = content.encode() if isinstance(content, str) else content
    return b"data %d\n%b\n" % (len(raw), raw)
