"""The settings of one repository. Each bot adds a section of its own."""

import re
from collections import Counter
from functools import lru_cache
from typing import Annotated, Literal

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, Field

from app.core.bot import BotSettings, OperatorPauseFlag
from app.core.duration import Duration
from app.core.instructions import Instructions
from app.core.model import Strict
from app.domain.limits.budgets import JobLimits, RepositoryPeriodLimits
from app.settings.sections.agent_paths import AGENT_PATHS
from app.settings.sections.commands import CommandSettings, ProjectSettings
from app.settings.sections.patterns import PathPattern
from app.settings.sections.tools import ToolEntry
from app.text.markdown import format_code

SETTINGS_PATHS = (".github/janitor.yml", ".github/janitor.yaml")

# Each file is protected at every location where its consumer reads it. The patterns have no
# trailing slash, so that they also match a symlink of that name.
PROTECTED_PATHS = (
    "/.github/workflows",
    "/.github/actions",
    "/.github/**/action.yml",
    "/.github/**/action.yaml",
    *(f"/{path}" for path in SETTINGS_PATHS),
    *(
        f"{directory}/{name}"
        for name in ("CODEOWNERS", "CONTRIBUTING.md")
        for directory in ("", "/.github", "/docs")
    ),
    *AGENT_PATHS,
    ".gitattributes",
)


def _validate_variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(
            "must be a variable's name: letters, digits and underscores, not starting with a digit"
        )
    return name


def _validate_unique_paths(projects: tuple[ProjectSettings, ...]) -> tuple[ProjectSettings, ...]:
    for path, count in Counter(project.path for project in projects).items():
        if count > 1:
            raise ValueError(f"lists {format_code(path)} {count} times. Keep one entry")
    return projects


class Intake(Strict):
    """Whose issues and pull requests get automatic attention."""

    senders: Literal["writers", "contributors", "anyone"] = Field(
        default="writers",
        alias="from",
        description="People with write access, those with a merged PR too, or all.",
    )
    bots: tuple[str, ...] = Field(
        default=(), description="Bots that may start work, such as dependabot[bot]."
    )
    daily_cap: int = Field(default=5, ge=0, description="Automatic jobs a day for each outsider.")


class Budget(Strict):
    """Limits on spending. A repository's file can only lower them."""

    job: JobLimits = Field(default_factory=JobLimits, description="What one job may spend.")
    repository: RepositoryPeriodLimits = Field(
        default_factory=RepositoryPeriodLimits, description="What all its jobs may spend."
    )


class RepositorySettings(CommandSettings):
    branch: str | None = Field(
        default=None, description="The target branch. By default, the default branch."
    )
    projects: Annotated[tuple[ProjectSettings, ...], AfterValidator(_validate_unique_paths)] = (
        Field(
            default=(),
            description="The projects to install and test. By default, all that are found.",
        )
    )
    test_timeout: Duration = Field(
        default=900, description="For one test run: seconds, or a duration such as 10m."
    )
    tools: tuple[ToolEntry, ...] = Field(
        default=(), description="More programs from conda-forge, such as postgresql=16."
    )
    env: dict[Annotated[str, AfterValidator(_validate_variable_name)], str] = Field(
        default_factory=dict,
        description="Environment variables inside the sandbox. The agent can read them.",
    )
    verify: Literal["local", "ci"] = Field(
        default="local", description="Where a change is tested: in the sandbox, or by CI."
    )
    hold_ci: bool = Field(
        default=True,
        description="Hold CI until a writer has read a change that an outsider's text led to.",
    )
    instructions: Instructions = Field(default="", description="Added to every bot's prompts.")
    agent: str = Field(
        default="default", description="The operator's agent profile for bots that name none."
    )
    shadow: bool = Field(default=False, description="Do everything but write to GitHub.")
    paused: OperatorPauseFlag = False
    max_open_prs: int = Field(
        default=3, ge=0, description="Maximum open pull requests from automatic jobs."
    )
    protected_paths: tuple[PathPattern, ...] = Field(
        default=(),
        description="Paths that no bot may change, as in .gitignore, on top of the built-in ones.",
    )
    intake: Intake = Field(
        default_factory=Intake, description="Whose issues and pull requests start automatic jobs."
    )
    budget: Budget = Field(default_factory=Budget, description="Limits on spending.")

    @property
    def project_directories(self) -> tuple[str, ...]:
        return tuple(project.directory for project in self.projects)

    def get_section(self, key: str) -> BotSettings:
        """Return the settings of the bot `key`, or the common defaults if it has no section."""
        section = getattr(self, key, None)
        return section if isinstance(section, BotSettings) else BotSettings()

    def is_operator_paused(self, key: str) -> bool:
        """Return whether the operator has paused the bot `key`, alone or with all others."""
        return self.paused or self.get_section(key).paused

    def get_section_as[Section: BotSettings](
        self, key: str, section_class: type[Section]
    ) -> Section:
        section = self.get_section(key)
        assert isinstance(section, section_class)
        return section

    def is_protected(self, path: str) -> bool:
        # Ignore case, because the change may be checked out on a case-insensitive filesystem.
        return _compile_protected_paths(self.protected_paths).match_file(
            path.lower().replace("\n", " ")
        )


@lru_cache(maxsize=64)
def _compile_protected_paths(extra_patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(
        pattern.lower() for pattern in (*PROTECTED_PATHS, *extra_patterns)
    )
