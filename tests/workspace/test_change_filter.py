"""What a snapshot of the agent's tree includes, and what it reports as excluded."""

import pytest

from app.git import worktree
from app.workspace.snapshot.change_filter import POSSIBLE_MOVE, SETUP_OUTPUT, TEST_OUTPUT
from app.workspace.snapshot.scratch_files import BACKUP, BUILD_OUTPUT, CAPTURED_OUTPUT
from tests.support.repositories.projects import ProjectFixture

SCRIPT = "".join(f"echo step {number}\n" for number in range(10))
FILES = {
    "release.sh": SCRIPT,
    "src/a.py": "A = 1\n",
    "src/b.py": "B = 22\n",
    "tests/test_old.sh": "",
}
RUN_TESTS = "for test in tests/test_*.sh; do sh -e $test || exit 1; done"


async def take_snapshot(tmp_path, agent_command, files=None, **settings):
    """Return the changed paths, prefixed with "-" if deleted, and the exclusions."""
    async with ProjectFixture(tmp_path, FILES | (files or {})) as project:
        workspace = await project.open_workspace(**{"test": RUN_TESTS, "setup": ""} | settings)
        await project.run_shell(workspace, agent_command)
        commit = await workspace.create_snapshot()
        exclusions = {exclusion.path: exclusion.reason for exclusion in workspace.exclusions}
        assert await workspace.create_snapshot() == commit
        before = await workspace.commit_index.list_files(project.base)
        after = await workspace.commit_index.list_files(commit)
    changed = {path for path in after if after[path] != before.get(path)}
    return changed | {f"-{path}" for path in before.keys() - after.keys()}, exclusions


@pytest.mark.parametrize(
    ("destination", "files"),
    [
        ("build/release.sh", {}),
        ("dist/deep/publish.sh", {".gitignore": "dist/\n"}),
        ("out/release.sh", {"tests/test_old.sh": "mkdir -p out; date > out/run.txt"}),
        ("old/release.sh.bak", {}),
    ],
)
async def test_snapshot_moved_file_is_included(tmp_path, destination, files):
    command = f"mkdir -p $(dirname {destination}) && git mv release.sh {destination}"

    assert await take_snapshot(tmp_path, command, files) == ({"-release.sh", destination}, {})


async def test_snapshot_backup_of_moved_file_is_excluded(tmp_path):
    command = "cp release.sh release.sh.orig; mv release.sh publish.sh; echo done >> publish.sh"

    assert await take_snapshot(tmp_path, command) == (
        {"-release.sh", "publish.sh"},
        {"release.sh.orig": BACKUP},
    )


async def test_snapshot_ignored_backup_of_deleted_file_is_not_a_move(tmp_path):
    command = "cp release.sh release.sh.orig; rm release.sh"

    assert await take_snapshot(tmp_path, command, {".gitignore": "*.orig\n"}) == (
        {"-release.sh"},
        {"release.sh.orig": POSSIBLE_MOVE},
    )


async def test_snapshot_built_copy_of_deleted_file_is_not_a_move(tmp_path):
    command = "mkdir -p build/lib; cp -r src build/lib; rm src/a.py"

    assert await take_snapshot(tmp_path, command, {".gitignore": "build/\n"}) == (
        {"-src/a.py"},
        {"build/lib/src/a.py": POSSIBLE_MOVE},
    )


@pytest.mark.parametrize(
    ("destination", "next_command"),
    [
        pytest.param("dist/release.sh", "date > dist/release.sh", id="rewritten"),
        pytest.param("dist/publish.sh", "date > dist/publish.sh", id="renamed and rewritten"),
        pytest.param("dist/publish", "cp src/*.py dist", id="among copies"),
        pytest.param("node_modules/.bin/publish", "true", id="cache"),
        pytest.param("src/__pycache__/publish.sh", "echo done >> src/*/publish.sh", id="edited"),
        pytest.param("venv/bin/release.sh", "date | tee venv/pyvenv.cfg venv/*/*", id="virtualenv"),
        pytest.param("dist/publish.py", "date > dist/publish.py", id="new extension"),
        pytest.param("venv/bin/ship", "date | tee venv/pyvenv.cfg venv/*/*", id="new name in venv"),
        pytest.param(".pytest_cache/ship", "date > .pytest_cache/ship", id="new name in cache"),
    ],
)
async def test_snapshot_undelivered_destination_is_listed(tmp_path, destination, next_command):
    command = f"mkdir -p $(dirname {destination}); mv release.sh {destination}; {next_command}"

    changed, exclusions = await take_snapshot(tmp_path, command, {".gitignore": "dist/\n"})

    assert changed == {"-release.sh"}
    assert exclusions == {destination: POSSIBLE_MOVE}


async def test_snapshot_deletion_lists_no_unrelated_cache_file(tmp_path):
    setup = "mkdir -p node_modules/tool; cp src/a.py node_modules/tool"
    command = (
        "mkdir src/__pycache__ .mypy_cache; "
        "date | tee src/__pycache__/a.cpython-315.pyc .mypy_cache/{CACHEDIR.TAG,a.data.json}; "
        "rm src/a.py"
    )

    assert await take_snapshot(tmp_path, command, setup=setup) == ({"-src/a.py"}, {})


async def test_snapshot_new_files_beside_test_output_are_included(tmp_path):
    files = {
        "tests/test_old.sh": "mkdir -p data; date > data/state.json; mktemp data/XXXXXXXX.json"
    }
    command = f"{RUN_TESTS}; echo [] > data/x.json; echo pass > data/load.py"

    changed, exclusions = await take_snapshot(tmp_path, command, files)

    assert changed == {"data/x.json", "data/load.py"}
    assert list(exclusions.values()) == [TEST_OUTPUT, TEST_OUTPUT]


async def test_snapshot_scratch_files_are_excluded_and_listed(tmp_path):
    command = (
        "cp src/a.py src/a.py.orig; echo A = 2 > src/a.py; date > x.bak; date > test_output.txt; "
        "touch a.pyc"
    )

    assert await take_snapshot(tmp_path, command) == (
        {"src/a.py"},
        {"src/a.py.orig": BACKUP, "x.bak": BACKUP, "test_output.txt": CAPTURED_OUTPUT},
    )


async def test_snapshot_source_written_by_new_test_is_excluded(tmp_path):
    command = (
        "echo 'cat src/c.py > src/generated.py' > tests/test_new.sh; echo C = 3 > src/c.py; "
        f"{RUN_TESTS}"
    )

    assert await take_snapshot(tmp_path, command) == (
        {"tests/test_new.sh", "src/c.py"},
        {"src/generated.py": TEST_OUTPUT},
    )


async def test_snapshot_source_rewritten_by_formatter_is_included(tmp_path):
    files = {"tests/test_old.sh": "find . -name '*.py' -exec sed -i 's/  */ /' {} +"}

    assert await take_snapshot(tmp_path, "echo C = 3 > new.py", files) == ({"new.py"}, {})


async def test_snapshot_generated_file_of_committed_kind_is_included(tmp_path):
    generate = "for source in src/*.py; do cp $source gen/$(basename $source); done"
    files = {
        "tests/test_old.sh": generate,
        "gen/a.py": FILES["src/a.py"],
        "gen/b.py": FILES["src/b.py"],
    }

    changed, exclusions = await take_snapshot(
        tmp_path, f"echo C = 3 > src/c.py; {RUN_TESTS}", files
    )

    assert (changed, exclusions) == ({"src/c.py", "gen/c.py"}, {})


async def test_snapshot_output_of_one_off_build_is_excluded(tmp_path):
    command = (
        "mkdir -p build/lib; cp src/a.py build/lib; echo A = 2 > src/a.py; echo make > build/run.sh"
    )

    assert await take_snapshot(tmp_path, command) == (
        {"src/a.py", "build/run.sh"},
        {"build/lib/a.py": BUILD_OUTPUT},
    )


@pytest.mark.parametrize(
    ("test_command", "verify"), [("cat sample.log", "ci"), ("cat *.log", "local")]
)
async def test_snapshot_file_that_the_change_needs_is_included(tmp_path, test_command, verify):
    command = f"echo '{test_command}' > tests/test_new.sh; date > sample.log; date > x.bak"

    assert await take_snapshot(tmp_path, command, verify=verify) == (
        {"tests/test_new.sh", "sample.log"},
        {"x.bak": BACKUP},
    )


async def test_snapshot_file_in_directory_of_setup_is_included(tmp_path):
    setup = (
        "mkdir -p build; echo 1 > build/stamp; echo 1 > build/version; "
        "find . -name release.sh | grep ."
    )
    command = "git mv release.sh build/; echo 22 > build/version"

    changed, exclusions = await take_snapshot(tmp_path, command, setup=setup)

    assert (changed, exclusions) == (
        {"-release.sh", "build/release.sh"},
        {"build/version": SETUP_OUTPUT},
    )


async def test_snapshot_test_output_over_the_file_limit_is_one_exclusion(tmp_path, monkeypatch):
    monkeypatch.setattr(worktree, "MAX_EDITED_FILES", 5)
    files = {
        "tests/test_old.sh": (
            "mkdir -p site/pages; for n in $(seq 20); do date > site/pages/$n.html; done"
        )
    }

    changed, exclusions = await take_snapshot(
        tmp_path, f"{RUN_TESTS}; echo A = 2 > src/a.py", files
    )

    assert (changed, exclusions) == ({"src/a.py"}, {"site/pages/": TEST_OUTPUT})
