import json

import pytest

from app.settings.sections.repository import RepositorySettings
from app.workspace.detection.commands import build_test_command, resolve_commands
from app.workspace.detection.files import ProjectFiles

PYTEST = {"tests/test_a.py": "def test_a(): pass"}


def create_package_json(test, **fields):
    return {"package.json": json.dumps({"scripts": {"test": test, "unit": "jest --ci"}, **fields})}


def resolve_for_files(files, **settings):
    return resolve_commands(
        RepositorySettings(**settings), ProjectFiles(files, files), lambda _: False
    )


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"README.md": ""}, (None, None, None)),
        ({"package.json": "[]"}, (None, None, None)),
        (
            {**create_package_json("ava"), "pyproject.toml": "[project]"},
            (None, "npm test", "npm test -- {files}"),
        ),
        (
            {"go.mod": ""},
            (
                "go mod download && (go test -exec true ./... || true)",
                "go test ./...",
                "go test {packages}",
            ),
        ),
        ({"Cargo.toml": ""}, ("cargo fetch", "cargo test --workspace --no-fail-fast", None)),
    ],
)
def test_resolve_commands_derives_from_project_files(files, expected):
    commands = resolve_for_files(files)
    assert (commands.setup, commands.test, commands.test_files) == expected
    assert len(commands.derivation_notes) == sum(map(bool, (*expected, commands.checks)))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {"test": "pytest -q tests/"},
            ("uv pip install -e . pytest", "pytest -q tests/", "pytest -q {files}"),
        ),
        (
            {"test": "pytest --ignore tests", "setup": ""},
            (None, "pytest --ignore tests", "pytest --ignore tests {files}"),
        ),
        ({"test": "make check"}, ("uv pip install -e . pytest", "make check", None)),
        (
            {"test": "ruff check && pytest"},
            ("uv pip install -e . pytest", "ruff check && pytest", None),
        ),
        ({"test": "", "setup": "make"}, ("make", None, None)),
        ({"verify": "ci"}, (None, None, None)),
    ],
)
def test_resolve_commands_keeps_configured_commands(settings, expected):
    commands = resolve_for_files({"pyproject.toml": "[build-system]", **PYTEST}, **settings)
    assert (commands.setup, commands.test, commands.test_files) == expected


def test_build_test_command_quotes_file_names():
    commands = resolve_for_files({}, test="all", test_files="some {files} / {packages}")
    files = ["a b/$(x).py", "-p.py", "{packages}"]
    assert (
        build_test_command(commands.select_tests(files))
        == "some 'a b/$(x).py' ./-p.py '{packages}' / './a b' ./"
    )
    assert build_test_command(commands.select_tests([])) == "all"
