"""A worktree has the files of a git checkout. Plain git is the oracle."""

import hashlib
import shutil

import pytest

from app.core.errors import JanitorError
from app.git.checkout import planner
from app.git.checkout.submodules import resolve_submodule_url
from app.git.mirror import MirrorStore
from app.local.checkout import LocalCheckout
from app.local.content_origin import LocalContentOrigin
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.settings.sections.sandbox import SandboxSettings
from tests.support.repositories.git import LocalRepo, read_files, write_files
from tests.support.repositories.lfs import LFS_ATTRIBUTES, format_lfs_pointer

ALLOW_FILE_URLS = ("-c", "protocol.file.allow=always")
CONVERTED_FILES = {
    ".gitattributes": "* text=auto\n*.bat eol=crlf\n*.c ident\n*.raw -text\n",
    "win/.gitattributes": "*.txt text eol=crlf\n*.rc text working-tree-encoding=UTF-16LE-BOM\n",
    "run.bat": "echo\r\nexit\r\n",
    "main.c": "// $Id$\n",
    "data.raw": "a\r\nb\n",
    "plain.txt": "plain\n",
    "win/a b.txt": "one\n",
    "win/app.rc": "\ufeffIcône\n".encode("utf-16-le"),
}


@pytest.fixture
def check_out(tmp_path):
    async def check_out(origin, name="job"):
        checkout = LocalCheckout(origin.path)
        mirror = MirrorStore(tmp_path / "mirrors").get_mirror("1")
        await checkout.import_into(mirror, origin.head)
        git = await mirror.open_or_create_job_repository(tmp_path / name)
        git.checkouts.set_origin(LocalContentOrigin(checkout))
        tree = git.create_worktree(tmp_path / f"{name}-tree")
        await tree.checkout(origin.head)
        return git, tree

    return check_out


@pytest.fixture
def run_in_sandbox(tmp_path):
    async def run_in_sandbox(git, tree, script):
        (tmp_path / "env").mkdir(exist_ok=True)
        spec = SandboxSpec(tree.path, tmp_path / "env", git.mounts)
        completed = await Sandbox(SandboxSettings()).run(f"set -e; {script}", spec, timeout=120)
        assert completed.exit_code == 0, completed.output
        return completed.output.splitlines()

    return run_in_sandbox


@pytest.fixture
def superproject(tmp_path):
    """A repository with the submodule `vendor/library`, which has the submodule `inner`."""
    inner = LocalRepo.create(tmp_path / "inner", {"inner.py": "inner\n"})
    library = LocalRepo.create(tmp_path / "library", CONVERTED_FILES | {".gitignore": "*.o\n"})
    library.git(*ALLOW_FILE_URLS, "submodule", "add", str(inner.path), "inner")
    library.commit({})
    origin = LocalRepo.create(tmp_path / "origin", {"app.py": "app\n"})
    origin.git(*ALLOW_FILE_URLS, "submodule", "add", str(library.path), "vendor/library")
    origin.git(*ALLOW_FILE_URLS, "submodule", "update", "--init", "--recursive")
    origin.commit({})
    return origin


def clone_repository(origin):
    path = origin.path.with_name("clone")
    origin.git(*ALLOW_FILE_URLS, "clone", "--recurse-submodules", ".", str(path))
    return LocalRepo(path)


def read_checkout(root):
    return {path: data for path, data in read_files(root).items() if ".git" not in path.split("/")}


def create_lfs_repository(path, files):
    pointers = {name: format_lfs_pointer(data) for name, data in files.items()}
    origin = LocalRepo.create(path, {".gitattributes": LFS_ATTRIBUTES, **pointers})
    for data in files.values():
        oid = hashlib.sha256(data).hexdigest()
        write_files(path, {f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": data})
    return origin


async def test_checkout_with_converting_attributes_matches_git_clone(tmp_path, check_out):
    origin = LocalRepo.create(tmp_path / "origin", CONVERTED_FILES)

    _, tree = await check_out(origin)

    assert read_checkout(tree.path) == read_checkout(clone_repository(origin).path)
    assert (tree.path / "win/a b.txt").read_bytes() == b"one\r\n"
    assert await tree.create_snapshot() == origin.head


async def test_snapshot_with_converting_attributes_matches_git_add(tmp_path, check_out):
    origin = LocalRepo.create(tmp_path / "origin", {"legacy.txt": "committed\r\nwith CRLF\r\n"})
    origin.commit(CONVERTED_FILES)
    git, tree = await check_out(origin)
    clone = clone_repository(origin)
    edits = {
        "new.bat": "@echo off\r\n",
        "run.bat": "echo\nexit\n",
        "main.c": (clone.path / "main.c").read_bytes() + b"int x;\n",
        "data.raw": "c\r\n",
        "plain.txt": "edited\r\n",
        "legacy.txt": "still\r\nwith CRLF\r\n",
        "win/app.rc": "\ufeffIcône 2\n".encode("utf-16-le"),
        "image.png": b"\0\r\n",
    }

    write_files(tree.path, edits)
    snapshot = await tree.create_snapshot()

    clone.commit(edits)
    snapshot_tree = (await git.run("rev-parse", f"{snapshot}^{{tree}}")).text
    assert snapshot_tree == clone.git("rev-parse", "HEAD^{tree}")


async def test_checkout_with_nested_submodules_matches_git_clone(superproject, check_out):
    git, tree = await check_out(superproject)

    assert read_checkout(tree.path) == read_checkout(clone_repository(superproject).path)
    assert (tree.path / "vendor/library/inner/inner.py").read_text() == "inner\n"
    assert await tree.list_untracked_paths() == []
    assert not git.checkouts.omissions


async def test_git_in_sandbox_sees_clean_initialized_submodules(
    superproject, check_out, run_in_sandbox
):
    git, tree = await check_out(superproject)
    await tree.checkout(superproject.head)
    script = (
        "git submodule --quiet update --init --recursive; git status --short;"
        "git -C vendor/library log --format=%H"
    )

    output = await run_in_sandbox(git, tree, script)

    assert output == [superproject.git("rev-parse", "HEAD:vendor/library")]


@pytest.mark.parametrize("edit", [{"plain.txt": "edited"}, {"plain.txt": None}, {"inner/new": "1"}])
async def test_scan_with_submodule_edit_reports_it_and_commits_nothing(
    superproject, check_out, edit
):
    _, tree = await check_out(superproject)
    expected_files = read_checkout(tree.path)

    write_files(tree.path / "vendor/library", edit)

    assert (await tree.scan()).edits.edited_submodules == [b"vendor/library/"]
    assert await tree.create_snapshot() == superproject.head
    await tree.checkout(superproject.head)
    assert read_checkout(tree.path) == expected_files


async def test_scan_with_ignored_submodule_output_reports_no_edit(superproject, check_out):
    _, tree = await check_out(superproject)

    write_files(tree.path, {"vendor/library/main.o": "built"})

    assert (await tree.scan()).edits.edited_submodules == []


async def test_checkout_with_uninitialized_submodule_names_it(superproject, check_out):
    superproject.git("submodule", "deinit", "--all", "--force")

    git, tree = await check_out(superproject)

    [omission] = git.checkouts.omissions
    assert "`vendor/library` is not checked out" in omission
    assert "git submodule update --init" in omission
    assert list((tree.path / "vendor/library").iterdir()) == []


async def test_checkout_over_submodule_size_limit_names_the_limit(
    superproject, check_out, monkeypatch
):
    monkeypatch.setattr(planner, "MAX_SUBMODULE_BYTES", 10)

    git, tree = await check_out(superproject)

    assert "Submodules exceed the limit" in "".join(git.checkouts.omissions)
    assert list((tree.path / "vendor/library").iterdir()) == []


async def test_checkout_with_lfs_files_has_their_content(tmp_path, check_out, run_in_sandbox):
    origin = create_lfs_repository(tmp_path / "origin", {"model.bin": b"weights\r\n"})

    git, tree = await check_out(origin)

    assert (tree.path / "model.bin").read_bytes() == b"weights\r\n"
    assert await tree.create_snapshot() == origin.head
    assert await run_in_sandbox(git, tree, "git status --short") == []


async def test_checkout_over_lfs_limit_keeps_largest_pointers(tmp_path, check_out, monkeypatch):
    monkeypatch.setattr(planner, "MAX_LFS_BYTES", 10)
    origin = create_lfs_repository(tmp_path / "origin", {"a.bin": b"0" * 9, "b.bin": b"11"})

    git, tree = await check_out(origin)

    assert (tree.path / "a.bin").read_text() == format_lfs_pointer(b"0" * 9)
    assert (tree.path / "b.bin").read_bytes() == b"11"
    assert "pointers for `a.bin`. LFS files exceed the limit" in "".join(git.checkouts.omissions)


async def test_checkout_with_missing_lfs_object_names_the_file(tmp_path, check_out):
    origin = create_lfs_repository(tmp_path / "origin", {"model.bin": b"weights"})
    shutil.rmtree(origin.path / ".git/lfs")

    git, tree = await check_out(origin)

    assert await tree.list_unavailable_paths(origin.head) == ["model.bin"]
    assert "pointers for `model.bin`" in "".join(git.checkouts.omissions)


async def test_snapshot_with_moved_lfs_file_commits_its_pointer(tmp_path, check_out):
    origin = create_lfs_repository(tmp_path / "origin", {"model.bin": b"weights"})
    git, tree = await check_out(origin)

    write_files(tree.path, {"model.bin": None, "data/model.bin": b"weights", "new.bin": b"new"})
    snapshot = await tree.create_snapshot()

    assert (
        await git.read_file(snapshot, "data/model.bin") == format_lfs_pointer(b"weights").encode()
    )
    paths = [b"model.bin", b"data/model.bin", b"new.bin"]
    assert await git.checkouts.find_raw_lfs_paths(origin.head, snapshot, paths) == {b"new.bin"}


async def test_git_describe_in_sandbox_follows_moved_and_deleted_tags(
    tmp_path, check_out, run_in_sandbox
):
    origin = LocalRepo.create(tmp_path / "origin", {"a": "1"})
    origin.git("tag", "--annotate", "v1.0", "--message", "First")
    origin.git("tag", "release")
    origin.commit({"a": "2"})
    await check_out(origin, "earlier")
    origin.git("tag", "--delete", "release")
    origin.git("tag", "release/1")
    origin.git("tag", "--force", "--annotate", "v1.0", "--message", "Moved")
    origin.commit({"a": "3"})

    git, tree = await check_out(origin)

    output = await run_in_sandbox(git, tree, "git describe; git tag")
    assert output == [origin.git("describe"), "release/1", "v1.0"]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("../library.git", "https://github.com/acme/library.git"),
        ("../../other/library", "https://github.com/other/library"),
        ("git@github.com:other/library.git", "https://github.com/other/library.git"),
        ("ssh://git@GitHub.com:22/other/library", "https://github.com/other/library"),
        ("git://github.com/other/library/", "https://github.com/other/library"),
        ("http://github.com/other/library", "https://github.com/other/library"),
        ("https://user:secret@git.example/library", "https://git.example/library"),
        ("https://github.com@git.example:8443/a/b", "https://git.example:8443/a/b"),
    ],
)
def test_resolve_submodule_url_returns_http_url_without_credentials(url, expected):
    assert resolve_submodule_url(url, "https://github.com/acme/app.git") == expected


@pytest.mark.parametrize(
    "url",
    [
        "",
        "/srv/library",
        "file:///srv/library",
        "ext::sh -c id",
        "-u./x",
        "https://a:b/c",
        "../a b",
    ],
)
def test_resolve_submodule_url_rejects_other_urls(url):
    with pytest.raises(JanitorError, match="not that of a git server"):
        resolve_submodule_url(url, "https://github.com/acme/app.git")
