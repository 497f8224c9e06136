"""A snapshot plus its exclusions equals what `git add --all` stages, and never splits a move."""

import asyncio
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.repositories.projects import ProjectFixture

SOURCES = ["one.sh", "src/two.py", "assets/three.json"]
FILES = {path: f"{path}\n" * 20 for path in SOURCES} | {".gitignore": "ignored/\n"}
TEST_COMMAND = "mkdir -p data out; date > data/run.json; date > out/bundle.js"

directories = st.sampled_from([".", "build", "build/lib", "dist", "data", "out", "src", "ignored"])
names = st.sampled_from(
    ["new.py", "new.json", "new.log", "new.py.orig", "new.o", "test_output.txt"]
)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    new_files=st.lists(st.tuples(directories, names), max_size=4, unique=True),
    moves=st.dictionaries(
        st.sampled_from(SOURCES), st.tuples(directories, st.sampled_from(["", ".bak"]))
    ),
    runs_tests=st.booleans(),
)
def test_snapshot_differs_from_git_only_by_its_exclusions(new_files, moves, runs_tests):
    commands = [TEST_COMMAND] if runs_tests else []
    for index, (directory, name) in enumerate(new_files):
        commands.append(f"mkdir -p {directory}; echo {index} > {directory}/{name}")
    destinations = set()
    for source, (directory, suffix) in moves.items():
        destination = Path(directory, f"moved-{Path(source).name}{suffix}")
        commands.append(f"mkdir -p {directory}; git mv {source} {destination}")
        destinations.add(str(destination))

    delivered, excluded, staged = asyncio.run(compare_with_git("; ".join([*commands, "true"])))

    assert delivered.items() <= staged.items()
    assert staged.keys() - delivered.keys() == excluded
    assert destinations <= delivered.keys()
    assert not any(path.endswith(("new.py", "new.json")) for path in excluded)


async def compare_with_git(command):
    """Return the snapshot's blobs by path, its excluded paths, and the blobs that git stages."""
    with tempfile.TemporaryDirectory() as directory:
        async with ProjectFixture(Path(directory), FILES) as project:
            workspace = await project.open_workspace(setup="", test=TEST_COMMAND)
            await project.run_shell(workspace, command)
            entries = await workspace.commit_index.list_files(await workspace.create_snapshot())
            listing = await project.run_shell(workspace, "git add --all && git ls-files --stage")
    staged = {line.split()[3]: line.split()[1] for line in listing.splitlines()}
    delivered = {path: entry.sha for path, entry in entries.items()}
    return delivered, {exclusion.path for exclusion in workspace.exclusions}, staged
