import asyncio
import ctypes
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from app.core.errors import JanitorError
from app.git import tree_scanner, worktree
from app.git.command import SizeLimitError
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.settings.sections.sandbox import SandboxSettings
from tests.support.repositories.git import Executable, LocalRepo, Symlink, read_files, write_files

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9000000000\n"
FILES = {
    ".gitignore": "*.log\nignored/\n",
    "a.py": "one\n",
    "src/b.py": "two\n",
    "src/kept.log": "tracked though ignored\n",
    "run": Executable("echo\n"),
    "link": Symlink("a.py"),
    "windows.txt": "$Id$\r\n",
    "model.bin": POINTER,
    ".gitmodules": '[submodule "vendor"]\npath = vendor\nurl = ../private.git\n',
}


@pytest.fixture
def origin(tmp_path):
    origin = LocalRepo.create(tmp_path / "origin", FILES)
    write_files(origin.path, {".gitattributes": "*.py text\n*.bin filter=lfs\n"})
    origin.git("add", ".gitattributes")
    origin.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    origin.git("commit", "--message", "Add attributes and a submodule")
    return origin


@pytest.fixture
async def git(tmp_path, origin):
    return await origin.open_or_create_job_repository(tmp_path)


@pytest.fixture
async def tree(tmp_path, origin, git):
    tree = git.create_worktree(tmp_path / "tree")
    await tree.checkout(origin.head)
    return tree


@pytest.fixture
def get_changes(origin, git, tree):
    async def get_changes(excluded_paths=()):
        diff = await git.diff(origin.head, await tree.create_snapshot(excluded_paths))
        return {file.path: file.status for file in diff.files}

    return get_changes


@pytest.fixture
def outside(tmp_path):
    write_files(tmp_path / "outside", {"b.py": "dummy secret\n", "config": "mine\n"})
    return tmp_path / "outside"


def is_clean(tree, origin):
    return read_files(tree.path, without=".git") == read_files(origin.path, without=".git")


async def test_checkout_and_snapshot_preserve_bytes(origin, tree):
    assert is_clean(tree, origin)
    assert os.access(tree.path / "run", os.X_OK)
    assert list((tree.path / "vendor").iterdir()) == []
    assert await tree.create_snapshot() == origin.head
    assert await tree.list_untracked_paths() == []


async def test_snapshot_includes_every_edit_type(origin, git, tree, get_changes):
    shutil.rmtree(tree.path / "src")
    (tree.path / "a.py").unlink()
    unusual_names = [":(glob)x", "-rf", 'q"\n\\', "café.py", "*"]
    write_files(
        tree.path,
        {"src": "a file\n", "a.py/inner": "$Id: x $\r\n", "run": "echo\n", "link": "plain\n"},
    )
    write_files(tree.path, {name: name for name in unusual_names} | {b"\xe9": "latin"})

    assert await get_changes() == {
        **dict.fromkeys([*unusual_names, "\\xe9", "src", "a.py/inner"], "added"),
        **dict.fromkeys(["a.py", "src/b.py", "src/kept.log"], "deleted"),
        "run": "modified",
        "link": "retyped",
    }
    snapshot = await tree.create_snapshot()
    assert await git.read_file(snapshot, "a.py/inner") == b"$Id: x $\r\n"
    assert await git.create_worktree(tree.path).create_snapshot() == snapshot

    await tree.checkout(origin.head)
    assert is_clean(tree, origin)
    await tree.checkout(snapshot)
    assert await tree.create_snapshot() == snapshot


async def test_snapshot_excludes_caches_and_ignored_files(tree, get_changes):
    omitted_paths = [
        "src/__pycache__/b.pyc",
        ".pytest_cache/v",
        "app.egg-info/PKG",
        "web/node_modules/x/i.js",
        ".coverage",
    ]
    omitted_paths += [
        ".coverage.host.1",
        "env/pyvenv.cfg",
        "env/lib/x.py",
        "rust/target/CACHEDIR.TAG",
    ]
    omitted_paths += ["run.log", "ignored/deep/x", "new/x.tmp", "made/by/setup", "src/_version.py"]
    write_files(tree.path, dict.fromkeys(omitted_paths, "junk"))
    expected_files = {
        "build/real.py": "1",
        "new/.gitignore": "*.tmp\r\n!own.log\r\n",
        "new/own.log": "2",
        "made.py": "3",
    }
    write_files(
        tree.path, expected_files | {"src/kept.log": "changed\n", "a.py": "changed by setup\n"}
    )

    changes = await get_changes(excluded_paths=["made/", "src/_version.py", "a.py"])

    assert changes == dict.fromkeys(expected_files, "added") | {"src/kept.log": "modified"}


async def test_snapshot_ignore_rules_match_git(tmp_path, origin, git, tree):
    rules = {
        ".gitignore": "\ufeffout/\n/top\nonly/*\n!only/this\n**/deep/*.o\n",
        "own/.gitignore": "*\n",
    }
    names = [
        "out/x",
        "src/out",
        "top",
        "src/top",
        "only/this",
        "only/that",
        "n/deep/x.o",
        "n/deep/x.c",
        "n/out/x",
        "own/x",
    ]
    for root in (tree.path, origin.path):
        write_files(root, rules | {name: name for name in names})

    diff = await git.diff(origin.head, await tree.create_snapshot())

    assert diff.paths == (
        ".gitignore",
        *origin.git("ls-files", "--others", "--exclude-standard").split(),
    )
    assert len(diff.paths) == 5


async def test_checkout_keeps_only_listed_untracked_paths(origin, tree):
    write_files(
        tree.path,
        dict.fromkeys(
            ["deps/x/i.js", "src/made.log", "src/stray", "new/kept", "new/stray", "a.py"], "x"
        ),
    )
    assert await tree.list_untracked_paths() == ["deps/", "new/", "src/made.log", "src/stray"]
    inode = tree.path.stat().st_ino

    await tree.checkout(origin.head, keep=["deps/", "src/made.log", "new/kept", "a.py"])

    extra = read_files(tree.path, without=".git").items() - read_files(origin.path).items()
    assert dict(extra).keys() == {"deps/x/i.js", "src/made.log", "new/kept"}
    assert tree.path.stat().st_ino == inode


async def test_snapshot_detects_edit_with_forged_mtime(origin, tree, get_changes, monkeypatch):
    monkeypatch.setattr(tree_scanner, "_CLOCK_RESOLUTION_NS", 0)
    path = tree.path / "a.py"
    before = path.stat()
    assert await get_changes() == {}
    path.write_text("1ne\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert await get_changes() == {"a.py": "modified"}
    await tree.checkout(origin.head)
    assert is_clean(tree, origin)


async def test_worktree_ignores_git_directories_in_tree(tmp_path, origin, tree, get_changes):
    marker_command = f"touch {tmp_path / 'ran'}"
    config = (
        f'[core]\nfsmonitor = {marker_command}\n[filter "lfs"]\nclean = {marker_command}\n'
        f"smudge = {marker_command}\n"
    )
    for nested in ("nested", "vendor"):
        LocalRepo.create(tree.path / nested, {"plain.py": "kept\n"})
    write_files(
        tree.path, {f"{prefix}.git/config": config for prefix in ("", "nested/", "vendor/")}
    )
    write_files(
        tree.path, {".git/info/exclude": "*\n", "src/.git": "gitdir: /nowhere\n", "src/.GIT/x": "x"}
    )

    assert await get_changes() == {"nested/plain.py": "added"}
    await tree.checkout(origin.head)
    assert is_clean(tree, origin)
    assert marker_command not in (tree.path / ".git/config").read_text()
    assert not (tmp_path / "ran").exists()


async def test_worktree_does_not_follow_symlinks(origin, git, tree, get_changes, outside):
    before = read_files(outside)
    for name in (".git", "src"):
        shutil.rmtree(tree.path / name)
    write_files(
        tree.path,
        {".git": Symlink(outside), "src": Symlink(outside), "a.py": Symlink(outside / "b.py")},
    )
    write_files(tree.path, {".gitignore": Symlink(outside / "config"), "mine": "not ignored"})

    assert (await get_changes()).items() >= {
        "src": "added",
        "a.py": "retyped",
        "mine": "added",
    }.items()
    assert "dummy secret" not in (await git.diff(origin.head, await tree.create_snapshot())).text
    await tree.checkout(origin.head, keep=["src/", ".git/"])
    assert is_clean(tree, origin)
    write_files(tree.path, {"out": Symlink(outside)})
    await tree.remove()
    assert read_files(outside) == before
    assert not list(tree.path.parent.glob("*tree*"))


async def test_worktree_does_not_follow_concurrently_swapped_symlink(origin, git, tree, outside):
    before = read_files(outside)
    head = origin.head
    stop = threading.Event()
    rename = ctypes.CDLL(None).renameat2
    at_fdcwd = -100
    rename_exchange = 2

    def swap_directories():
        while not stop.wait(0.0001):
            with suppress(OSError):
                (tree.path / "decoy").symlink_to(outside)
            rename(
                at_fdcwd,
                bytes(tree.path / "src"),
                at_fdcwd,
                bytes(tree.path / "decoy"),
                rename_exchange,
            )

    swapper = threading.Thread(target=swap_directories)
    swapper.start()
    try:
        for _ in range(20):
            with suppress(JanitorError):
                await tree.checkout(head)
            with suppress(JanitorError):
                assert (
                    "dummy secret" not in (await git.diff(head, await tree.create_snapshot())).text
                )
    finally:
        stop.set()
        swapper.join()
    assert read_files(outside) == before


async def test_snapshot_ignores_fifos(origin, tree, get_changes):
    (tree.path / "a.py").unlink()
    for name in ("a.py", "pipe", "src/.gitignore", "src/.gitattributes"):
        os.mkfifo(tree.path / name)
    write_files(tree.path, {"src/new.py": "new\n"})

    assert await get_changes() == {"a.py": "deleted", "src/new.py": "added"}
    await tree.checkout(origin.head)
    assert is_clean(tree, origin)


def drop_capabilities():
    """Make file permissions apply to this thread, even if the tests run as root."""
    capability_version = 0x20080522
    current_thread = 0
    header = (ctypes.c_uint32 * 2)(capability_version, current_thread)
    empty_capabilities = (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, empty_capabilities) == 0


@pytest.fixture
async def unprivileged_threads():
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(initializer=drop_capabilities))
    yield
    loop.set_default_executor(ThreadPoolExecutor())  # Later tests share this loop.


async def test_worktree_handles_unreadable_files_and_directories(
    origin, tree, get_changes, unprivileged_threads
):
    def remove_permissions():
        write_files(tree.path, {"src/b.py": "2wo\n", "new/deep/er/file": "x"})
        for name in ("src/b.py", "src", "new/deep/er/file", "new/deep/er", "new/deep", "new", "."):
            (tree.path / name).chmod(0)

    remove_permissions()
    assert await get_changes() == {"src/b.py": "modified", "new/deep/er/file": "added"}
    remove_permissions()
    await tree.checkout(origin.head)
    assert is_clean(tree, origin)
    remove_permissions()
    await tree.remove()
    assert not tree.path.exists()


async def test_excessive_depth_fails_snapshot_but_not_checkout(origin, tree):
    for _ in range(1500):
        (tree.path / "next").mkdir()
        (tree.path / "src").rename(tree.path / "next/src")
        (tree.path / "next").rename(tree.path / "src")

    with pytest.raises(SizeLimitError, match="nested more than 100 deep"):
        await tree.create_snapshot()
    await tree.checkout(origin.head)
    assert is_clean(tree, origin)


async def test_snapshot_over_size_limit_raises(tree, get_changes, monkeypatch):
    write_files(tree.path, {"huge.log": "", "huge": ""})
    for name in ("huge.log", "huge"):
        os.truncate(tree.path / name, 2**36)
    with pytest.raises(SizeLimitError, match="limit of 100 MB; the largest is 'huge'"):
        await tree.create_snapshot()
    assert await get_changes(excluded_paths=["huge"]) == {}

    monkeypatch.setattr(worktree, "MAX_EDITED_FILES", 2)
    write_files(tree.path, dict.fromkeys(["huge", "x", "y"], ""))
    with pytest.raises(SizeLimitError, match="limit of 2 files"):
        await tree.create_snapshot()


async def test_checkout_rejects_commit_with_dot_git_path(tmp_path, origin):
    inner = origin.git("rev-parse", "HEAD:src")
    root = origin.git("mktree", stdin=f"040000 tree {inner}\t.git\n".encode())
    origin.git("branch", "odd", origin.git("commit-tree", root, "-m", "Odd"))
    tree = (await origin.open_or_create_job_repository(tmp_path)).create_worktree(tmp_path / "tree")
    with pytest.raises(JanitorError, match="invalid path"):
        await tree.checkout(origin.git("rev-parse", "odd"))
    with pytest.raises(JanitorError, match="has not been checked out"):
        await tree.create_snapshot()


async def test_agent_can_run_git_in_sandbox(tmp_path, origin, git, tree):
    scratch = await git.commit_files(origin.head, {"a.py": b"scratch\n"})
    await tree.checkout(scratch)
    (tmp_path / "env").mkdir()
    script = (
        "echo edit >> src/b.py; git status --short; git diff --name-only; git log --format=%s;"
        f"git show {origin.head}:a.py; grep -r {tmp_path} .git /git"
    )

    completed = await Sandbox(SandboxSettings()).run(
        script, SandboxSpec(tree.path, tmp_path / "env", git.mounts), timeout=60
    )

    assert completed.output.splitlines() == [
        " M src/b.py",
        "src/b.py",
        "Work in progress",
        "Add attributes and a submodule",
        "Start",
        "one",
    ]
