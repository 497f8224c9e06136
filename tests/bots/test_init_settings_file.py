import pytest
from ruamel.yaml import YAML

from app.workspace.detection.model import SETTINGS_SOURCE, Project, SourcedCommand
from bots.init.settings_file import convert_projects_to_settings, merge_settings_yaml


def create_project(language, directory="", source="a manifest"):
    return Project(language, directory, test=SourcedCommand(f"{language} test", source))


@pytest.mark.parametrize(
    "content",
    [
        b"# Note\nshadow: true\n",
        b"# Note\r\nshadow: true\r\ntest: old\r\n",
        b"\xef\xbb\xbf# Note\n{shadow: true}\n",
        b"---\nshadow: true  # Note\n...\n",
    ],
)
def test_update_settings_text_keeps_other_keys_and_comments(content):
    text = merge_settings_yaml(content, {"test": "a: b # c"}).decode()

    assert YAML().load(text) == {"shadow": True, "test": "a: b # c"}
    assert "# Note" in text


def test_update_settings_text_with_only_comments_keeps_them():
    assert merge_settings_yaml(b"# Note", {"test": "make"}) == b"# Note\ntest: make\n"


@pytest.mark.parametrize(
    ("projects", "expected"),
    [
        ([create_project("go")], {"test": "go test"}),
        (
            [create_project("go"), create_project("node", "web")],
            {"projects": [{"path": ".", "test": "go test"}, {"path": "web", "test": "node test"}]},
        ),
        ([create_project("go"), create_project("node")], {"projects": [{"path": "."}]}),
        ([create_project("go", source=SETTINGS_SOURCE)], {}),
    ],
)
def test_convert_projects_to_settings_states_derived_commands(projects, expected):
    assert convert_projects_to_settings(projects) == expected


def test_merge_settings_yaml_with_none_removes_the_key():
    content = merge_settings_yaml(b"test_files: old\n", {"test": "make", "test_files": None})

    assert content == b"test: make\n"
