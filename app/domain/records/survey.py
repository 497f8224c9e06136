"""What jobs have found out about a repository's target branch, for its page on the dashboard."""

from datetime import datetime
from typing import ClassVar

from app.core.model import Model
from app.core.record import Record
from app.domain.run_summary import RunSummary

BASELINE_COMMAND = "baseline"


class SetupProblem(Model):
    """Something that keeps Janitor from verifying changes. Both texts may contain code spans."""

    problem: str
    fix: str


class SurveyedCommand(Model):
    setting: str  # The setting that overrides it, such as "test".
    text: str
    source: str  # A file, "settings", or "an agent's proposal".


class SurveyedProject(Model):
    language: str  # Empty if it is only known from the settings.
    directory: str  # Empty for the repository's root.
    commands: tuple[SurveyedCommand, ...]


class SurveyedTool(Model):
    name: str
    version: str  # Empty for a program of the host that may have any version.
    is_downloaded: bool
    source: str  # The file or setting that asks for the version. Empty if none does.


class Baseline(Model):
    """A run of the whole suite on the target branch."""

    commit: str
    at: datetime
    job: int
    run: RunSummary
    gaps: tuple[SetupProblem, ...] = ()


class RepositorySurvey(Record):
    KIND: ClassVar[str] = "survey"

    commit: str = ""  # Of the target branch. Empty until a job has inspected it.
    at: datetime | None = None
    projects: tuple[SurveyedProject, ...] = ()
    tools: tuple[SurveyedTool, ...] = ()
    gaps: tuple[SetupProblem, ...] = ()
    baseline: Baseline | None = None
