import asyncio

import pytest

from app.core.errors import JanitorError
from app.git.mirror import GitRemote
from app.git.objects import list_tree_entries
from app.git.repository import GitIdentity, PushRejectedError, SizeLimitError
from tests.support.repositories.git import Executable, LocalRepo, Symlink, write_files

BOT = GitIdentity(name="janitor[bot]", email="bot@example.com")
FILES = {
    "a.py": "1\n",
    "src/b.py": "2\n",
    "run": Executable("3\n"),
    "link": Symlink("src"),
    "*": "4\n",
    b"caf\xe9": "5\n",
}


@pytest.fixture
def origin(tmp_path):
    return LocalRepo.create(tmp_path / "origin", FILES)


@pytest.fixture
async def git(tmp_path, origin):
    return await origin.open_or_create_job_repository(tmp_path)


async def commit_change(git, parent, files):
    return await git.create_commit(
        await git.commit_files(parent, files), parents=[parent], message="Change", author=BOT
    )


async def test_read_file_returns_only_regular_files(origin, git):
    head = origin.head
    expected = {"a.py": b"1\n", "run": b"3\n", "*": b"4\n", "caf\\xe9": b"5\n"}
    expected |= dict.fromkeys(
        ["link", "link/b.py", "src", "none", "*.py", "../a.py", "/a.py", "", "a\0"]
    )
    assert {path: await git.read_file(head, path) for path in expected} == expected
    assert await git.list_files(head) == ["*", "a.py", "caf\\xe9", "link", "run", "src/b.py"]
    assert [await git.has_commit(commit) for commit in (head, "1" * 40, "--all")] == [
        True,
        False,
        False,
    ]


async def test_commit_files_is_deterministic_and_keeps_modes(origin, git):
    head = origin.head
    files = {"run": b"new\n", "a.py": None, 'd/"odd"\n\\': b"", "absent": None}
    first, second = await asyncio.gather(
        git.commit_files(head, files), git.commit_files(head, files)
    )

    assert first == second
    assert [(file.path, file.mode) for file in (await git.diff(head, first)).files] == [
        ("a.py", "000000"), ('d/"odd"\n\\', "100644"), ("run", "100755"),
    ]  # fmt: skip
    assert await git.commit_files(first, files) == first


async def test_commit_files_rejects_unsafe_paths(origin, git):
    outside = ["../x", "/x", "a/../x", "", "./x", "x/", "x\0"]
    dot_git = [
        ".git/config",
        "d/.GIT/x",
        "git~1/x",
        ".git /x",
        ".g\u200cit/x",
        "d\\.git\\x",
        "\\x5c.git",
    ]
    for path in [*outside, *dot_git, "link/x", "a.py/x", "src"]:
        with pytest.raises(JanitorError, match="No file can be written"):
            await git.commit_files(origin.head, {path: b"x"})


async def test_overlay_paths_copies_only_given_paths(origin, git):
    head = origin.head
    source = await git.commit_files(
        head, {"a.py": b"new\n", "run": None, "src/b.py": b"unwanted", "caf\\xe9": b"6"}
    )
    result = await git.overlay_paths(head, source, ["a.py", "run", "caf\\xe9", "nowhere"])

    assert (await git.diff(head, result)).paths == ("a.py", "caf\\xe9", "run")
    assert (await git.diff(result, source)).paths == ("src/b.py",)
    assert await git.overlay_paths(head, source, ["link"]) == head


async def test_create_commit_omits_scratch_history(origin, git):
    head = origin.head
    scratch = await git.commit_files(await git.commit_files(head, {"x": b"1"}), {"y": b"2"})
    commit = await git.create_commit(
        scratch, parents=[head], message="Tidy café\n\n# Why\n", author=BOT
    )

    [entry] = await git.log(head, commit)
    assert (entry.sha, entry.parents, entry.author, entry.message) == (
        commit,
        (head,),
        BOT,
        "Tidy café\n\n# Why",
    )
    assert not await git.diff(scratch, commit)
    assert [await git.is_ancestor(head, commit), await git.is_ancestor(scratch, commit)] == [
        True,
        False,
    ]
    assert await git.find_merge_base(scratch, commit) == head


async def test_first_commit_in_empty_repository_has_no_parent(tmp_path):
    origin = LocalRepo.create(tmp_path / "origin")
    git = await origin.open_or_create_job_repository(tmp_path)
    empty = await git.create_empty_commit()
    assert await git.list_files(empty) == []

    await git.push(
        GitRemote(str(origin.path)), await commit_change(git, empty, {"a": b"1"}), "first"
    )

    assert origin.git("rev-list", "--count", "first") == "1"


async def test_add_add_conflict_is_resolved_by_merge_commit(tmp_path, origin):
    start = origin.head
    base = origin.commit({"new.py": "theirs\n", ".gitattributes": "* merge=union\n"})
    origin.switch("topic", start)
    head = origin.commit({"new.py": "ours\n"})
    git = await origin.open_or_create_job_repository(tmp_path)

    merge = await git.merge(head, base)
    assert merge.conflicts == ("new.py",)
    assert b"ours\n=======\ntheirs\n>>>>>>>" in await git.read_file(merge.commit, "new.py")

    resolved = await git.commit_files(merge.commit, {"new.py": b"both\n"})
    commit = await git.create_commit(resolved, parents=[head, base], message="Merge", author=BOT)
    assert await git.is_ancestor(base, commit)
    assert (await git.merge(commit, base)).conflicts == ()


async def test_merge_of_unrelated_commits_raises(origin, git):
    empty = await git.create_empty_commit()
    assert await git.find_merge_base(origin.head, empty) is None
    for other in (empty, "1" * 40):
        with pytest.raises(JanitorError, match="merge-tree"):
            await git.merge(origin.head, other)


async def test_find_generated_paths_uses_attributes_of_commit(origin, git):
    rules = b"gen/** linguist-generated=true\ngen/own.py -linguist-generated\n"
    base = await git.commit_files(
        origin.head, {".gitattributes": rules, "lib/.gitattributes": b"*.js linguist-vendored"}
    )
    await git.commit_files(base, {".gitattributes": b"* linguist-generated\n"})
    paths = ["gen/a b.py", "gen/own.py", "lib/x.js", "x.js", "a.py"]
    assert await git.find_generated_paths(base, paths) == {"gen/a b.py", "lib/x.js"}
    assert await git.find_generated_paths(base, []) == set()


@pytest.mark.parametrize(("line", "count"), [(b"\n", 500_001), (b"x", 33 * 2**20)])
async def test_diff_over_limit_raises(origin, git, line, count):
    with pytest.raises(
        SizeLimitError, match="The diff is over the limit of 500,000 lines or 32 MB"
    ):
        await git.diff(origin.head, await git.commit_files(origin.head, {"big": line * count}))


@pytest.mark.parametrize("branch", ["#12-fix", "feat(x)-y", "a,b", "feat/機能"])
async def test_push_rejects_non_fast_forward(origin, git, branch):
    remote = GitRemote(str(origin.path))
    head = origin.head
    origin.git("branch", f"x/refs/heads/{branch}")
    assert await git.get_remote_head(remote, branch) is None
    first_commit = await commit_change(git, head, {"x": b"1"})
    conflicting_commit = await commit_change(git, head, {"x": b"2"})

    await git.push(remote, first_commit, branch)
    await git.push(remote, first_commit, branch)
    with pytest.raises(PushRejectedError) as raised:
        await git.push(remote, conflicting_commit, branch)

    assert raised.value.reason == "moved"
    assert await git.get_remote_head(remote, branch) == first_commit


async def test_push_rejects_force_and_delete_refspecs(origin, git):
    for commit, branch in [("", "main"), (f"+{origin.head}", "main"), (origin.head, "a:b")]:
        with pytest.raises(JanitorError, match="cannot be pushed"):
            await git.push(GitRemote(str(origin.path)), commit, branch)


@pytest.mark.parametrize(
    ("hook_output", "reason", "expected_message"),
    [
        (
            "refusing to allow a GitHub App to create or update workflow x.yml",
            "workflows",
            "edits a workflow",
        ),
        (
            "error: GH013: Repository rule violations\n- Commits must have verified signatures.",
            "signatures",
            "signed",
        ),
        (
            "error: GH006: Protected branch update failed\n- Use a pull request.",
            "rules",
            "Use a pull request",
        ),
    ],
)
async def test_push_rejected_by_hook_has_reason(origin, git, hook_output, reason, expected_message):
    write_files(
        origin.path,
        {".git/hooks/pre-receive": Executable(f"#!/bin/sh\necho '{hook_output}' >&2\nexit 1\n")},
    )
    with pytest.raises(PushRejectedError, match=expected_message) as raised:
        await git.push(
            GitRemote(str(origin.path)),
            await commit_change(git, origin.head, {"x": b"1"}),
            "non-fast-forward",
        )
    assert raised.value.reason == reason


async def test_list_entries_updated_from_other_commit_matches_ls_tree(tmp_path, monkeypatch):
    monkeypatch.setattr("app.git.tree_listing.MIN_UPDATED_FILES", 0)
    origin = LocalRepo.create(tmp_path / "origin", {"a": "1", "a.b": "2", "z/z": "3", "gone": ""})
    commits = [origin.head]
    commits.append(origin.commit({"a": None, "a/b": "long", "gone": None, "z/z": Executable("3")}))
    commits.append(origin.commit({"a.b": Symlink("z"), b"\xe9\n": "latin"}))
    origin.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    origin.git("commit", "--message", "Add a submodule")
    commits.append(origin.head)
    git = await origin.open_or_create_job_repository(tmp_path)

    for commit in (*commits, await git.create_empty_commit()):
        expected = await list_tree_entries(git.run, commit)
        assert list((await git.list_entries(commit)).items()) == list(expected.items())
