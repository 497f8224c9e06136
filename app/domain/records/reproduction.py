"""The failing test that the reproduce bot stores for the implement bot."""

from typing import ClassVar

from app.core.model import Model
from app.core.record import Record


class ReproductionFile(Model):
    path: str
    content: str
    replaced_blob: str | None = None  # The ID of the branch's version. None if the file is new.


class IssueReproduction(Record):
    """A test that the service saw fail for an issue. Keyed by the issue's number."""

    KIND: ClassVar[str] = "reproduction"

    files: tuple[ReproductionFile, ...]
    patch: str  # `files` as a diff.
    tests: tuple[str, ...] = ()
    breaking_commit: str | None = None
