"""GitHub data that is cached for the dashboard, which never calls GitHub."""

import hashlib
from typing import ClassVar

from pydantic import Field

from app.core.record import Record
from app.core.requests import Repository, Subject


class RepositoryState(Record):
    """A repository, and the mode of each bot under its settings."""

    KIND: ClassVar[str] = "presence"

    repository: Repository
    installation_id: int
    url: str
    automatic: tuple[str, ...] = ()  # The bots that run automatically.
    shadowed: tuple[str, ...] = ()
    paused: tuple[str, ...] = ()  # The bots that the operator has paused.
    # The error in its settings file, if any.
    settings_error: str = Field(default="", alias="trouble")
    reachable: bool = True  # False if the App has lost access, or the repository is archived.
    dropped: bool = False  # The operator has dropped the repository.

    @property
    def is_served(self) -> bool:
        """Whether commands and automatic jobs can run in the repository."""
        return self.reachable and not self.dropped


class SubjectSnapshot(Record):
    """A case's title and description, keyed by its number. Dashboard decisions use this text."""

    KIND: ClassVar[str] = "wording"

    subject: Subject

    @property
    def digest(self) -> str:
        content = self.subject.model_dump_json(include={"title", "body"})
        return hashlib.sha256(content.encode()).hexdigest()[:16]
