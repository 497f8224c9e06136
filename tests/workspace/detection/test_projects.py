"""Repositories with several projects: which are found, and how the settings apply to them."""

import json

import pytest

from app.settings.form_fields import FormField, format_as_input
from app.settings.sections.repository import RepositorySettings
from app.settings.validation import validate_leniently
from app.workspace.detection.commands import ProjectCommands, build_test_command, resolve_commands
from app.workspace.detection.discovery import select_files_to_read
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import Project, SourcedCommand


def build_node_project(directory, **fields):
    package = {"scripts": {"test": "node --test"}, "dependencies": {"a": "1"}, **fields}
    return {f"{directory}package.json": json.dumps(package), f"{directory}a.test.js": ""}


def build_python_project(directory):
    return {
        f"{directory}pyproject.toml": '[project]\nname = "a"',
        f"{directory}tests/test_a.py": "def test_a(): pass",
    }


def resolve_for_files(files, **values):
    settings, issues = validate_leniently(RepositorySettings, values)
    assert not issues
    texts = {
        path: files[path] for path in select_files_to_read(files, settings.project_directories)
    }
    return resolve_commands(settings, ProjectFiles(files, texts), lambda _: False)


def list_suites(commands):
    return [(suite.language, suite.directory) for suite in commands.suites]


MIXED = build_python_project("") | build_node_project("web/")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (build_node_project("web/"), [("node", "web")]),
        (build_python_project("backend/"), [("python", "backend")]),
        (MIXED, [("python", ""), ("node", "web")]),
        (
            build_node_project("apps/web/") | build_python_project("services/api/"),
            [("python", "services/api"), ("node", "apps/web")],
        ),
        (
            {"package.json": '{"workspaces": ["packages/*"]}'}
            | build_node_project("packages/a/")
            | build_node_project("packages/b/"),
            [("node", "packages/a"), ("node", "packages/b")],
        ),
    ],
)
def test_resolve_commands_finds_each_project(files, expected):
    assert list_suites(resolve_for_files(files)) == expected


@pytest.mark.parametrize(
    "directory",
    ["examples/a/", "Examples/", "test/fixtures/a/", "vendor/a/", "third_party/a/", ".tools/"],
)
def test_resolve_commands_ignores_examples_fixtures_and_vendored_code(directory):
    commands = resolve_for_files(build_node_project("") | build_node_project(directory))
    assert list_suites(commands) == [("node", "")]


def test_resolve_commands_installs_workspace_once():
    files = {"package.json": '{"workspaces": ["packages/*"]}'} | build_node_project("packages/a/")
    commands = resolve_for_files(files)
    [step] = commands.setup_steps
    assert "cd " not in step
    assert commands.get_setup_steps(commands.suites) == {step}


def test_resolve_commands_gives_second_python_project_own_environment():
    commands = resolve_for_files(build_python_project("a/") | build_python_project("b/"))
    assert [suite.virtual_environment for suite in commands.suites] == [None, "b/.venv"]


def test_resolve_commands_listed_projects_replace_found_ones():
    files = MIXED | build_node_project("examples/app/") | {"lib/Makefile": ""}
    projects = ["./examples/app/", {"path": "lib", "test": "make test", "check": "make lint"}]
    commands = resolve_for_files(files, projects=projects)
    assert list_suites(commands) == [("node", "examples/app"), ("", "lib")]
    assert commands.test.endswith(" && (cd ./lib && make test)")
    assert commands.checks == ("(cd ./lib && make lint)",)


def test_resolve_commands_top_level_settings_replace_all_projects():
    commands = resolve_for_files(MIXED, test="make test", setup="", check=["a", "b"])
    assert (commands.setup, commands.test, commands.checks) == (None, "make test", ("a", "b"))


def test_resolve_commands_names_missing_listed_directory():
    commands = resolve_for_files(MIXED, projects=["wbe"])
    assert commands.test is None
    assert commands.derivation_notes == (
        "`projects` lists `wbe`, which is not a directory on this branch.",
    )


def test_resolve_commands_isolates_operators_of_each_command():
    projects = [{"path": ".", "test": "a || b"}, {"path": "web", "test": "c  # Comment."}]
    commands = resolve_for_files(MIXED, projects=projects)
    assert commands.test == "(a || b) && (cd ./web && c  # Comment.\n)"


def test_select_tests_passes_files_relative_to_their_project():
    projects = [{"path": "web", "test": "all", "test_files": "some {files}"}, "."]
    selection = resolve_for_files(MIXED, projects=projects).select_tests(["web/a.test.js"])
    assert build_test_command(selection) == "(cd ./web && some a.test.js)"


@pytest.mark.parametrize(
    ("projects", "expected_message"),
    [
        (["../other"], "must be a directory in the repository"),
        (["packages/*"], "must name one directory"),
        (["web", "./web"], "lists `web` 2 times"),
        ([{"test": "make"}], "needs `path`"),
        ([{"path": "web", "tset": "make"}], "Did you mean `test`?"),
    ],
)
def test_projects_setting_rejects_invalid_entry(projects, expected_message):
    _, issues = validate_leniently(RepositorySettings, {"projects": projects})
    assert expected_message in issues[0].message


def test_projects_form_field_preserves_entries():
    entries = ["api", {"path": "web", "check": ["npm run lint"]}]
    assert FormField(("projects",), "list", "").parse_input(format_as_input(entries)) == entries


@pytest.mark.parametrize(
    ("path", "expected"),
    [("uv.lock", True), ("web/package-lock.json", False), ("docs/Gemfile.lock", False)],
)
def test_tests_dependencies_in_requires_a_suite_for_that_project(path, expected):
    suite = Project("python", test=SourcedCommand("pytest", "pyproject.toml"))
    commands = ProjectCommands(projects=(suite, Project("node", "web")))

    assert commands.tests_dependencies_in(path) == expected
