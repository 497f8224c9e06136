"""The commands that install, test and check a repository, or one of its projects."""

import posixpath
from typing import Annotated

from pydantic import AfterValidator, Field, model_validator

from app.core.model import Strict


def _validate_shell_command(command: str) -> str:
    # No-break spaces come from text copied off web pages, and a shell does not split on them.
    if "\xa0" in command:
        raise ValueError("must not hold a no-break space. Type its spaces again")
    return command


def _normalize_project_path(path: str) -> str:
    normalized = posixpath.normpath(path.strip().replace("\\", "/"))
    if normalized.startswith("/") or normalized.split("/")[0] == "..":
        raise ValueError("must be a directory in the repository, such as `web` or `.`")
    if "*" in normalized:
        raise ValueError("must name one directory, without `*`. List each project")
    return normalized


ShellCommand = Annotated[str, AfterValidator(_validate_shell_command)]


class CommandSettings(Strict):
    """A command that is None is derived. An empty one is disabled."""

    setup: ShellCommand | None = Field(
        default=None, description="Installs dependencies; the only step with network."
    )
    test: ShellCommand | None = Field(default=None, description="Runs the whole test suite.")
    test_files: ShellCommand | None = Field(
        default=None, description="Runs only the tests in {files}."
    )
    check: tuple[ShellCommand, ...] | None = Field(
        default=None, description="Linters and type checkers that a change must not make worse."
    )
    format: ShellCommand | None = Field(
        default=None, description="Formats the code before each commit."
    )


class ProjectSettings(CommandSettings):
    """One project. Its commands run in its directory."""

    path: Annotated[str, AfterValidator(_normalize_project_path)] = Field(
        description="Its directory, relative to the repository's root."
    )

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value

    @property
    def directory(self) -> str:
        return "" if self.path == "." else self.path
