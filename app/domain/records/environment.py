"""A repository's detected setup and test commands, for one manifest digest."""

from typing import ClassVar

from app.core.model import Model
from app.core.record import Record


class ProposedCommands(Model):
    """Commands from an agent, which replace the derived ones. They are named as the settings."""

    setup: str
    test: str
    test_files: str = ""
    tools: tuple[str, ...] = ()
    omitted_test_files: tuple[str, ...] = ()  # Those that `test` did not run when it was tried.


class EnvironmentRecord(Record):
    KIND: ClassVar[str] = "environment"

    manifest_digest: str = ""  # Empty if no command has been run.
    commands: ProposedCommands | None = None  # None if the derived commands pass, or all fail.
    # Set if the derived tests ran and failed, which a later commit may fix.
    failing_commit: str | None = None
    problem: str = ""  # Why all commands failed. Empty if one set passed.


class ShownDerivationNotes(Record):
    """The notes on derived commands that a status comment has already shown."""

    KIND: ClassVar[str] = "mentioned commands"

    notes: tuple[str, ...]
    work: str  # The work ID of that comment's job, whose retries repeat them.
