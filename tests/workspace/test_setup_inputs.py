"""A cached installation is never used for a commit that changes a file which setup reads."""

import pytest

from tests.support.repositories.projects import ProjectFixture

INSTALL = "mkdir -p node_modules; {} > node_modules/installed"


async def run_setup_before_and_after_change(tmp_path, files, change, read_command):
    async with ProjectFixture(tmp_path, files) as project:
        head = project.commit_change(change)
        workspace = await project.create_workspace(
            setup=INSTALL.format(read_command), test="cat node_modules/installed"
        )
        await workspace.prepare(head, target_commit=project.base)
        before = await workspace.run_tests(project.base)
        after = await workspace.run_tests(head)
    return before.output, after.output


@pytest.mark.parametrize(
    ("change", "read_command", "expected"),
    [
        ({"pins/base.txt": "2"}, "cat pins/$(cut -c4- pins/all.in)", "2"),
        ({"pins/base.txt": "2"}, "cat pins/b*", "2"),
        ({"pins/extra.txt": "2"}, "cat pins/*.txt", "12"),
        ({"versions.py": "print(2, end='')"}, "sh install", "2"),
    ],
)
async def test_setup_input_change_reruns_setup(tmp_path, change, read_command, expected):
    files = {
        "pins/all.in": "-r base.txt",
        "pins/base.txt": "1",
        "versions.py": "print(1, end='')",
        "install": "/run/janitor/bin/python3 -m versions",
    }
    assert await run_setup_before_and_after_change(tmp_path, files, change, read_command) == (
        "1",
        expected,
    )


async def test_setup_unread_file_change_reuses_installation(tmp_path):
    before, after = await run_setup_before_and_after_change(
        tmp_path, {"notes.txt": "1"}, {"notes.txt": "2"}, "date +%N"
    )
    assert before == after
