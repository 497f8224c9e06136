import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.repositories.git import LocalRepo, read_files, write_files


@pytest.fixture
def repo(tmp_path):
    repo = LocalRepo.create(
        tmp_path / "checkout", {"package.json": '{"name": "a", "version": "1.10.0"}'}
    )
    repo.git("tag", "v1.9.0")
    repo.commit({"a.js": "1"}, "feat: one")
    repo.git("tag", "--annotate", "--message", "Ten", "v1.10.0")
    repo.switch("next", "main")
    repo.commit({"a.js": "9"}, "feat!: nine")
    repo.git("tag", "v9.0.0-beta.1")
    repo.switch("main")
    repo.commit({"a.js": "2"}, "fix: round \x1b[31mhalf up")
    repo.commit({"README.md": "2"}, "Explain rounding")
    return repo


def run_release_plan(directory, *arguments):
    command = [Path(sys.executable).with_name("janitor"), "release", "--plan", *arguments]
    return subprocess.run(
        command, cwd=directory, env={"PATH": os.defpath}, capture_output=True, text=True
    )


def read_plan_json(directory):
    result = run_release_plan(directory, "--json")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def test_release_plan_on_detached_head_changes_nothing(repo):
    repo.git("switch", "--detach")
    repo.git("config", "log.showSignature", "true")
    write_files(repo.path, {"package.json": "uncommitted", "deep/a": ""})
    before = read_files(repo.path)
    plan = read_plan_json(repo.path / "deep")
    assert [plan[key] for key in ("previous", "next", "commits")] == ["v1.10.0", "v1.10.1", 2]
    assert plan["notes"] == f"### Fixes\n\n- round half up ({repo.git('rev-parse', 'HEAD~')[:7]})"
    assert plan["files"] == ["package.json"]
    assert "Next:     v2.0.0." in run_release_plan(repo.path, "major").stdout
    assert read_files(repo.path) == before


def test_release_plan_in_shallow_clone_warns(repo, tmp_path):
    repo.git("clone", "--depth=1", repo.path.as_uri(), str(tmp_path / "shallow"))
    plan = read_plan_json(tmp_path / "shallow")
    assert plan["previous"] is None
    assert "git fetch --unshallow --tags" in plan["warnings"][0]


def test_release_plan_without_commits_is_empty(tmp_path):
    repo = LocalRepo.create(tmp_path / "new")
    assert (
        read_plan_json(repo.path).items()
        >= {"previous": None, "next": None, "commits": 0, "notes": ""}.items()
    )


def test_release_plan_without_tags_proposes_first_version(tmp_path):
    repo = LocalRepo.create(tmp_path / "new")
    repo.commit({"a.py": ""})
    assert (
        read_plan_json(repo.path).items()
        >= {"previous": None, "next": "v0.1.0", "commits": 1}.items()
    )


def test_release_plan_outside_repository_prints_one_line_error(tmp_path):
    result = run_release_plan(tmp_path, "--json")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "not inside a git checkout" in result.stderr
