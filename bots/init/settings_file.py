"""Writes commands into a repository's settings file, and keeps everything else in it."""

import sys
from collections.abc import Mapping, Sequence
from io import StringIO
from typing import Any

from ruamel.yaml import YAML

from app.domain.records.environment import ProposedCommands
from app.workspace.detection.model import SETTINGS_SOURCE, Project


def convert_proposal_to_settings(
    commands: ProposedCommands, tools: Sequence[str]
) -> dict[str, Any]:
    """`tools` are all that the proposal was tried with."""
    values: dict[str, Any] = {"setup": commands.setup, "test": commands.test}
    values["test_files"] = commands.test_files or None  # An old one belongs to another command.
    if commands.tools:
        values["tools"] = list(tools)
    return values


def convert_projects_to_settings(projects: Sequence[Project]) -> dict[str, Any]:
    """Return settings that state the derived commands, unless the settings state some already."""
    commands = [command for project in projects for command in (project.setup, project.test)]
    if any(command and command.source == SETTINGS_SOURCE for command in commands):
        return {}
    values_by_directory: dict[str, dict[str, Any]] = {}
    for project in projects:
        if values := _get_derived_values(project):
            # Of two languages in one directory, both stay derived: an entry holds one command each.
            is_shared = project.directory in values_by_directory
            values_by_directory[project.directory] = {} if is_shared else values
    if values_by_directory.keys() == {""} and values_by_directory[""]:
        return values_by_directory[""]
    entries = [{"path": path or ".", **values} for path, values in values_by_directory.items()]
    return {"projects": entries}


def merge_settings_yaml(content: bytes, values: Mapping[str, Any]) -> bytes:
    """Return the YAML document `content` with `values` set. None removes a key."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = sys.maxsize
    yaml.indent(mapping=2, sequence=4, offset=2)
    text = content.decode("utf-8-sig")
    document = yaml.load(text)
    output = StringIO()
    if document is None:  # The parser drops the comments of an otherwise empty file.
        output.write(f"{text.rstrip()}\n".lstrip())
        document = {}
    for name, value in values.items():
        if value is None:
            document.pop(name, None)
        else:
            document[name] = value
    yaml.dump(document, output)
    return output.getvalue().encode()


def _get_derived_values(project: Project) -> dict[str, Any]:
    commands = {"setup": project.setup, "test": project.test, "test_files": project.test_files}
    values: dict[str, Any] = {
        name: command.text
        for name, command in commands.items()
        if command and command.source != SETTINGS_SOURCE
    }
    if checks := [check.text for check in project.checks if check.source != SETTINGS_SOURCE]:
        values["check"] = checks
    return values
