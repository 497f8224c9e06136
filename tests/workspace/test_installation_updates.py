import pytest

from app.workspace.installation_updates import (
    TextChange,
    can_update_installation,
    has_orphaned_package,
)
from tests.support.packages import serve_package_index
from tests.support.repositories.git import write_files
from tests.support.repositories.projects import ProjectFixture

PIP = "uv pip install -r requirements.txt"
UV_LOCK = '[[package]]\nname = "a"\nversion = "1"\ndependencies = [{name = "b"}]\n'
NEW_UV_LOCK = {"uv.lock": (UV_LOCK, UV_LOCK.replace('"1"', '"2"'))}
NEW_NPM_LOCK = {"package-lock.json": ("1", "2")}


@pytest.mark.parametrize(
    ("setup", "changes", "expected"),
    [
        (PIP, {"requirements.txt": ("a==1\r\nb", "a==2.0rc1\r\nb")}, True),
        (PIP, {"requirements.txt": ("a==1 \\\n --hash=x:1\n # b", "a==2 \\\n --hash=x:2")}, True),
        (PIP, {"requirements.txt": ("a<2", "a<3")}, False),
        (PIP, {"requirements.txt": ("a==1.*", "a==2.*")}, False),
        (PIP, {"requirements.txt": ("a==1\nb==1", "a==1")}, False),
        (PIP, {"requirements.txt": ("a[x]==1", "a==2")}, False),
        (PIP, {"requirements.txt": ("a; os=='1'", "a; os=='2'")}, False),
        (PIP, {"requirements.txt": ("a==1", "a==2"), "setup.py": ("1", "2")}, False),
        (f"[ -d x ] || {PIP}", {"requirements.txt": ("a==1", "a==2")}, False),
        ("./install", {"requirements.txt": ("a==1", "a==2")}, False),
        ("uv sync", NEW_UV_LOCK | {"pyproject.toml": ("a>=1", "a>=2")}, True),
        ("uv sync --group test --inexact", NEW_UV_LOCK, True),
        ("uv sync", NEW_UV_LOCK | {"pyproject.toml": ("python>=3.1", "python>=3.2")}, False),
        ("uv sync", {"pyproject.toml": ("a<2", "a<3")}, False),
        ("uv sync", {"uv.lock": (UV_LOCK, UV_LOCK.replace('{name = "b"}', ""))}, False),
        ("uv sync", {"uv.lock": (UV_LOCK, "[")}, False),
        (PIP, NEW_UV_LOCK, False),
        ("npm install", NEW_NPM_LOCK, True),
        ("npm install", NEW_NPM_LOCK | {"package.json": ("a", "b")}, False),
        ("npm install", NEW_NPM_LOCK | {"patches/a.patch": ("1", "2")}, False),
        ("npm ci", NEW_NPM_LOCK, False),
    ],
)
def test_can_update_installation_accepts_only_version_changes(setup, changes, expected):
    text_changes = {path: TextChange(*texts) for path, texts in changes.items()}

    assert can_update_installation(setup, text_changes) == expected


@pytest.mark.parametrize(
    ("requirement", "expected"),
    [("B-c>=2", False), ("B-c>=2; extra == 'x'", True), ("other", True)],
)
def test_has_orphaned_package_detects_dropped_requirement(tmp_path, requirement, expected):
    for name, text in [("old", "b_c>=1\nRequires-Dist: absent"), ("new", requirement)]:
        files = {"a-1.dist-info/METADATA": f"Requires-Dist: {text}", "b_c-2.dist-info/METADATA": ""}
        write_files(tmp_path / name / "lib/python3/site-packages", files)

    assert has_orphaned_package(tmp_path / "old", tmp_path / "new") == expected


async def test_changed_pin_downloads_only_its_package(tmp_path):
    files = {"requirements.txt": "six==1.16.0\niniconfig==2.1.0\n"}
    show_version = "python -c 'import iniconfig, six; print(six.__version__)'"
    with serve_package_index() as index:
        index.add_wheel("six==1.16.0")
        async with ProjectFixture(tmp_path, files, index.build_sandbox_settings()) as project:
            old = await project.open_workspace(setup=PIP)
            index.requests.clear()
            project.base = project.repo.commit(
                {"requirements.txt": "six==1.17.0\niniconfig==2.1.0\n"}
            )

            new = await project.open_workspace(setup=PIP)

            wheels = [path.rpartition("/")[2] for path in index.requests if path.endswith(".whl")]
            assert {name.partition("-")[0] for name in wheels} == {"six"}
            assert await project.run_shell(new, show_version) == "1.17.0"
            assert await project.run_shell(old, show_version) == "1.16.0"
