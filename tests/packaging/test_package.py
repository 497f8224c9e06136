"""`make package-test`: Janitor as a user installs it, far from this checkout."""

import os
import subprocess
import sys

import pytest

from tests.support.docs import ROOT


def wheel(directory):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", directory, ROOT], check=True
    )
    [built] = directory.glob("*.whl")
    return built


def git_url(_):
    return f"git+{ROOT.as_uri()}"  # what is committed


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_installed_package_runs_demo(source, tmp_path):
    programs = tmp_path / "environment/bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "-q", source(tmp_path)], check=True, cwd=tmp_path)
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}

    demo = subprocess.run(
        [programs / "janitor", "demo", "--once"], cwd=tmp_path, env=environment, capture_output=True
    )

    assert demo.returncode == 0, demo.stderr.decode()
    assert b"All scenarios finished" in demo.stdout
