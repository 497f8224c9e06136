"""Derived Python commands, run against a package index."""

import subprocess
import sys

from uv import find_uv_bin

from app.workspace.virtualenv import list_source_derived_files
from tests.support.packages import serve_package_index
from tests.support.repositories.git import write_files
from tests.support.repositories.projects import ProjectFixture

PYPROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "cart"
version = "1"
requires-python = ">=3.12"
optional-dependencies = {legacy = ["six"]}

[dependency-groups]
test = ["pytest"]

[tool.uv]
environments = ["sys_platform == 'linux'"]
"""
FILES = {
    "pyproject.toml": PYPROJECT,
    "src/cart/__init__.py": "TOTAL = 3",
    "tests/test_cart.py": """
import cart, pytest

def test_total():
    assert cart.TOTAL == 3

def test_locked_extra():
    assert pytest.importorskip("six").__version__ == "1.16.0"
""",
}


def create_uv_lock(directory, index):
    write_files(directory, FILES)
    command = [
        find_uv_bin(),
        "lock",
        "--no-cache",
        "--python",
        sys.executable,
        "--default-index",
        f"{index.url}/simple",
    ]
    subprocess.run([*command, "--upgrade-package", "six==1.16.0"], cwd=directory, check=True)
    return (directory / "uv.lock").read_text()


async def test_derived_setup_installs_locked_versions_once(tmp_path):
    with serve_package_index() as index:
        index.add_wheel("six==1.16.0")
        # The operator's index is a mirror of the one that the lock file names.
        lock = create_uv_lock(tmp_path / "lock", index).replace("127.0.0.1", "index.invalid")
        files = {**FILES, "uv.lock": lock}
        async with ProjectFixture(tmp_path, files, index.build_sandbox_settings()) as project:
            head = project.commit_change({"src/cart/__init__.py": "TOTAL = 4"})
            workspace = await project.create_workspace()
            await workspace.prepare(head, target_commit=project.base)
            base_run = await workspace.run_tests(project.base)
            index.requests.clear()
            head_run = await workspace.run_tests(head)

    assert base_run.summary == "2 passed", base_run.output
    assert head_run.failing == ("tests/test_cart.py::test_total",)
    assert not index.requests


async def test_derived_setup_installs_configured_linter(tmp_path):
    files = {"ruff.toml": "", "requirements.txt": "six", "cart.py": "TOTAL = 3\n"}
    with serve_package_index(("six==1.17.0", "ruff==0.17.8")) as index:
        async with ProjectFixture(tmp_path, files, index.build_sandbox_settings()) as project:
            workspace = await project.open_workspace()
            (check,) = workspace.commands.checks
            assert await project.run_shell(workspace, check) == "All checks passed!"


def test_list_source_derived_files_editable_install_by_poetry_has_none(tmp_path):
    site_packages = "lib/python3.15/site-packages"
    dist_info = f"{site_packages}/cart-1.dist-info"
    files = {
        "bin/cart": "",
        f"{site_packages}/cart.pth": "/repo/src",
        f"{dist_info}/direct_url.json": '{"url": "file:///repo"}',
        f"{dist_info}/entry_points.txt": "[console_scripts]\ncart=cart:main",
    }
    record = "".join(f"/env/{path},,\n" for path in (*files, f"{dist_info}/RECORD"))
    write_files(tmp_path, files | {f"{dist_info}/RECORD": record})
    assert list_source_derived_files(tmp_path) == []
