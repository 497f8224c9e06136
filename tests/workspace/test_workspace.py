import pytest

from tests.support.repositories.git import Executable, write_files
from tests.support.repositories.projects import ProjectFixture

SETUP = (
    "mkdir -p node_modules/a /env/cache/b && echo one > node_modules/a/file && "
    "echo two > /env/cache/b/file"
)
SHOW = "ls -A . node_modules/* /env/cache/*; cat code node_modules/a/file /env/cache/b/file"


async def list_changed_paths(workspace, base):
    return sorted((await workspace.git.diff(base, await workspace.create_snapshot())).paths)


@pytest.mark.parametrize(
    "modification",
    [
        "touch new node_modules/a/new /env/cache/new",
        (
            "cp -p /env/cache/b/file /tmp/f; echo owt > /env/cache/b/file; "
            "touch -r /tmp/f /env/cache/b/file"
        ),
        "rm -r node_modules /env/cache/b/file code",
        "mv /env/cache/b /tmp/b; mv node_modules/a /env/cache/b; ln -s {outside} node_modules/a",
        "rm -r /env/cache; ln -s {outside} /env/cache",
        "chmod 0 node_modules/a /env/cache/b/file /env/cache /env",
    ],
)
async def test_modifications_by_tests_or_agent_are_reverted(tmp_path, modification):
    outside = tmp_path / "outside"
    write_files(outside, {"file": "untouched"})
    modification = modification.format(outside=outside)
    async with ProjectFixture(tmp_path, {"code": "three\n"}) as project:
        workspace = await project.open_workspace(setup=SETUP, test=f"{SHOW}; {modification}")
        pristine = await project.run_shell(workspace, SHOW)
        for _ in range(2):
            assert (await workspace.run_tests(project.base, rerun=True)).output.strip() == pristine
        await project.run_shell(workspace, modification)
        await workspace.restore(project.base)
        assert await project.run_shell(workspace, SHOW) == pristine
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("file", "untouched")]


async def test_snapshot_excludes_test_output(tmp_path):
    files = {
        "check": Executable("#!/bin/sh\nfor test in tests/*.sh; do sh $test; done"),
        "tests/old.sh": (
            "mkdir -p out; echo x > out/bundle.js; mktemp out/XXXXXX.log; echo x > results.txt"
        ),
    }
    async with ProjectFixture(tmp_path, files) as project:
        workspace = await project.open_workspace(setup="echo x > generated.py", test="./check")
        new_files = {
            "tests/new.sh": "echo x > tests/new.log",
            "tests/data.json": "{}",
            "lib/code.js": "",
        }
        write_files(workspace.sandbox_spec.tree, new_files)
        await project.run_shell(workspace, "./check")
        assert await list_changed_paths(workspace, project.base) == sorted(new_files)
        assert await workspace.create_snapshot() == await workspace.create_snapshot()


async def test_commit_can_track_former_setup_output(tmp_path):
    async with ProjectFixture(tmp_path, {"a": ""}) as project:
        head = project.commit_change({"deps.lock": "tracked"})
        workspace = await project.open_workspace(
            setup="[ -e deps.lock ] || printf made > deps.lock", test="cat deps.lock"
        )
        outputs = [
            (await workspace.run_tests(commit, rerun=True)).output
            for commit in (head, project.base, head)
        ]
        assert outputs == ["tracked", "made", "tracked"]


async def test_baseline_run_is_shared_unless_it_timed_out(tmp_path):
    async with ProjectFixture(tmp_path, {"a": ""}) as project:
        for timeout, command, runs in [(60, "true", 1), (0.3, "sleep 600", 2)]:
            jobs = [
                await project.open_workspace(test=command, test_timeout=timeout) for _ in range(2)
            ]
            assert len({(await job.run_tests(project.base)).seconds for job in jobs}) == runs


async def test_run_formatter_edits_only_changed_files(tmp_path):
    async with ProjectFixture(tmp_path, {"old.txt": "old", "edited.txt": "old"}) as project:
        head = project.commit_change({"edited.txt": "edited", "new.txt": "new"})
        workspace = await project.open_workspace(
            format="sed -i 's/.*/[&]/' *.txt; touch cache; exit 1"
        )
        formatted = await workspace.run_formatter(project.base, head)
        texts = {
            path: await workspace.git.read_file(formatted, path)
            for path in await workspace.git.list_files(formatted)
        }
        assert texts == {"edited.txt": b"[edited]", "new.txt": b"[new]", "old.txt": b"old"}


async def test_commands_come_from_target_branch_unless_it_has_no_tests(tmp_path):
    test = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass"
    async with ProjectFixture(tmp_path, {"README.md": ""}) as project:
        workspace = await project.open_workspace()
        assert await workspace.run_tests(project.base) is None
        write_files(workspace.sandbox_spec.tree, {"test_a.py": test})
        assert (await workspace.run_tests(await workspace.create_snapshot())).cases == {
            "test_a.py::A::test_a": "passed"
        }

        project.base = project.repo.commit({"test_a.py": test})
        head = project.commit_change(
            {"test_a.py": None, "package.json": '{"scripts": {"test": "true"}}'}
        )
        assert (await project.open_workspace(head)).commands.test == "python -m unittest"


async def test_agent_reads_history_and_close_keeps_only_git(tmp_path):
    async with ProjectFixture(tmp_path, {"a": ""}) as project:
        workspace = await project.open_workspace(setup="mkdir -p /env/go/a && chmod -R a-w /env/go")
        assert (
            await project.run_shell(workspace, "git log --format=%s; git status --short") == "Start"
        )
    git = workspace.git
    assert set(git.directory.parent.iterdir()) == {git.directory, git.checkouts.directory}
