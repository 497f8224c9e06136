"""Overlays and plain copies must give the same results, which git and the shell define."""

import os
import signal
import subprocess

import pytest

from app.sandbox.overlay.namespace import OverlayError
from app.sandbox.overlay.probe import can_use_overlays
from app.sandbox.sandbox import Sandbox
from app.settings.sections.sandbox import SandboxSettings
from app.workspace.trees import checkout_layers
from tests.support.repositories.git import Executable, Symlink, read_files
from tests.support.repositories.projects import ProjectFixture

FILES = {
    ".gitignore": "node_modules/\n",
    "top": "top\n",
    "src/a": "a\n",
    "src/deep/b": "b\n",
    "src/deep/link": Symlink("b"),
    "web/index": "index\n",
    "docs/guide": "guide\n",
}
SETUP = "mkdir -p web/node_modules/a /env/cache && echo 1 > web/node_modules/a/f && > /env/cache/f"
RENAME = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])'"
LIST_TREE = (
    "{ find . /env -name .git -prune -o -printf '%p %y %m\\n'; grep -r . web; } | sort; "
    "git status --short"
)
EDITS = {
    "git mv": "git mv src lib",
    "rename into a lower directory": f"cd src && {RENAME} deep/ ../docs/moved",
    "rename of a read-only directory": f"chmod 555 src/deep && {RENAME} src lib; chmod -R u+w lib",
    "rename and back": f"{RENAME} src lib && {RENAME} lib src",
    "opaque directory": "rm -r src && mkdir -p src/deep && echo a > src/a",
    "directory and file swapped": "rm -r docs top && echo x > docs && mkdir top && echo y > top/y",
    "write through a hard link": "ln src/a hard && echo more >> hard",
    "mode only": "chmod +x src/deep/b",
    "same size and mtime": "cp -p top old && echo pot > top && touch -r old top && rm old",
}

with_both_kinds = pytest.mark.parametrize("overlays", [True, False], ids=["overlay", "copy"])


def create_project(directory, files=FILES, **settings):
    return ProjectFixture(directory, files, SandboxSettings(**settings))


def list_base_checkout_directories(project):
    return sorted(project.cache.glob("checkout-*"))


@with_both_kinds
async def test_snapshot_matches_git_add(tmp_path, overlays):
    async with create_project(tmp_path, overlays=overlays) as project:
        workspace = await project.open_workspace()
        assert (workspace.sandbox_spec.overlays is not None) == overlays
        for name, edit in EDITS.items():
            subprocess.run(["bash", "-ec", edit], cwd=project.repo.path, check=True)  # noqa: ASYNC221
            project.repo.git("add", "--all")
            expected_tree = project.repo.git("write-tree")
            project.repo.git("reset", "--hard")

            await project.run_shell(workspace, f"set -e; {edit}")
            snapshot = await workspace.create_snapshot()

            actual_tree = await workspace.git.run("rev-parse", f"{snapshot}^{{tree}}")
            assert actual_tree.text == expected_tree, name
            await workspace.restore(project.base)


async def test_restore_gives_same_tree_on_overlay_and_copy(tmp_path):
    changes = [
        {"src/deep/b": None, "src/deep/link": None, "top": Executable("top\n")},
        {"web/index": None},
        {"top": None, "top/inner": "inner\n", "web/node_modules/a/f": "tracked\n"},
        {"top": "changed\n"},
    ]
    listings = {True: [], False: []}
    for overlays, listing in listings.items():
        async with create_project(tmp_path / str(overlays), overlays=overlays) as project:
            commits = [project.commit_change(change) for change in changes]
            project.repo.git("rm", "-r", "docs")
            commits.append(project.repo.commit({"docs": "a file\n"}))
            workspace = await project.open_workspace(setup=SETUP)
            for commit in commits:
                await workspace.restore(commit)
                listing.append(await project.run_shell(workspace, LIST_TREE))
                assert await workspace.create_snapshot() == commit
    assert listings[True] == listings[False]


async def test_rename_of_dependency_directory_succeeds_and_leaves_cache_unchanged(tmp_path):
    test = f"{RENAME} web/node_modules old && {RENAME} /env/cache /env/old && cat old/a/f"
    async with create_project(tmp_path) as project:
        workspace = await project.open_workspace(setup=SETUP, test=test)
        cached_files = read_files(project.cache)

        await project.run_shell(workspace, f"{test} && echo 2 > old/a/f && rm -r src")

        assert read_files(project.cache) == cached_files
        assert (await workspace.run_tests(project.base)).output == "1\n"


async def test_failed_rename_reports_its_own_error(tmp_path):
    async with create_project(tmp_path) as project:
        workspace = await project.open_workspace()
        script = f"for target in docs top /tmp/src; do {RENAME} src $target 2>&1 | tail -n 1; done"

        output = await project.run_shell(workspace, script)

        assert [line.split("] ")[1].split(":")[0] for line in output.splitlines()] == [
            "Directory not empty",
            "Not a directory",
            "Invalid cross-device link",
        ]
        assert await workspace.create_snapshot() == project.base


@pytest.mark.parametrize("is_started_first", [True, False])
async def test_idle_sandbox_sees_each_checkout(tmp_path, is_started_first):
    async with create_project(tmp_path) as project:
        head = project.commit_change({"top": "changed\n"})
        workspace = await project.create_workspace(setup=SETUP)
        if not is_started_first:
            await workspace.open(project.base, target_commit=project.base)
        argv = ["sh", "-c", "read _; cd /repo; cat top web/node_modules/a/f; git mv docs manual"]
        async with project.sandbox.start(argv, workspace.sandbox_spec) as agent:
            if is_started_first:
                await workspace.open(project.base, target_commit=project.base)
            await workspace.restore(head)
            agent.stdin.write(b"\n")
            assert await agent.stdout.read() == b"changed\n1\n"

        diff = await workspace.git.diff(head, await workspace.create_snapshot())
        assert [(file.old_path, file.path) for file in diff.files] == [
            ("docs/guide", "manual/guide")
        ]


@with_both_kinds
async def test_reinstall_keeps_edits_and_fills_replaced_directory(tmp_path, overlays):
    setup = "mkdir -p web/node_modules && cp Gemfile web/node_modules/"
    async with create_project(tmp_path, FILES | {"Gemfile": "1"}, overlays=overlays) as project:
        workspace = await project.open_workspace(setup=setup)
        await project.run_shell(workspace, "echo 2 > Gemfile; rm -r web; mkdir web; > web/index")

        snapshot = await workspace.create_snapshot()

        assert await project.run_shell(workspace, "cat web/node_modules/* web/index") == "2"
        assert await workspace.create_snapshot() == snapshot
        await project.run_shell(workspace, "git checkout web")
        assert await workspace.list_modified_files(snapshot, None) == ("web/index",)


async def test_base_is_reused_until_commit_differs_too_much(tmp_path, monkeypatch):
    monkeypatch.setattr(checkout_layers, "MIN_REPLACEMENT_BYTES", 0)
    files = {f"files/{number}": "old" for number in range(30)}
    async with create_project(tmp_path, files) as project:
        first = await project.open_workspace()
        [base] = list_base_checkout_directories(project)

        project.base = project.repo.commit({"files/0": "near"})
        assert await project.run_shell(await project.open_workspace(), "cat files/0") == "near"
        assert list_base_checkout_directories(project) == [base]

        for text in ("far", "farther"):
            project.base = project.repo.commit(dict.fromkeys(files, text))
            assert await project.run_shell(await project.open_workspace(), "cat files/1") == text
        assert (
            len(list_base_checkout_directories(project)) == 3
        )  # The first is over the limit, but it is in use.
        assert await project.run_shell(first, "cat files/0") == "old"


async def test_mounted_layers_survive_eviction(tmp_path):
    settings = {"setup": "cp top built", "test": "cat built"}
    async with create_project(tmp_path) as project:
        commits = [project.commit_change({"top": str(number)}) for number in range(7)]
        workspace = await project.open_workspace(commits[0], **settings)
        for commit in commits[1:]:
            await workspace.run_tests(commit)

        assert await project.run_shell(workspace, "cat top built") == "00"


async def test_disk_limit_counts_only_written_files(tmp_path, monkeypatch):
    monkeypatch.setattr("app.sandbox.disk_quota.MEASURE_INTERVAL_SECONDS", 0)
    files = {f"data/{number}": "x" * 2**20 for number in range(3)}
    async with create_project(tmp_path, files, disk_mb=2) as project:
        workspace = await project.open_workspace()
        limits = [
            (await project.sandbox.run(command, workspace.sandbox_spec, timeout=60)).limit
            for command in ("true", "cp data/0 /env; touch data/1")
        ]
        assert limits == [None, "disk"]


async def test_lost_namespace_raises_instead_of_failing_command(tmp_path):
    async with create_project(tmp_path) as project:
        workspace = await project.open_workspace()
        helper_pid = int(workspace.sandbox_spec.tree.parts[2])  # From /proc/PID/root.

        async def rename_after_helper_exits():
            argv = ["sh", "-c", "read _; mv top other"]
            async with project.sandbox.start(argv, workspace.sandbox_spec) as process:
                os.kill(helper_pid, signal.SIGKILL)
                process.stdin.write(b"\n")
                await process.wait()

        with pytest.raises(OverlayError, match="helper process has exited"):
            await rename_after_helper_exits()


async def test_probe_rejects_directory_on_overlay(tmp_path):
    async with create_project(tmp_path) as project:
        workspace = await project.open_workspace()
        directory = workspace.sandbox_spec.tree / "docs"

        assert not await can_use_overlays(Sandbox(SandboxSettings()), directory)
