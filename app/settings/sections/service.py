"""The settings that only the service's operator may set."""

import re
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from app.core.errors import JanitorError
from app.core.model import Strict
from app.domain.limits.budgets import ServicePeriodLimits
from app.settings.sections.agents import AgentProfile
from app.settings.sections.hook import HookTarget
from app.settings.sections.quiet_hours import QuietHours
from app.settings.sections.sandbox import SandboxSettings

DEFAULT_PROFILE = "default"


def _validate_full_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]+/[\w.-]+", name):
        raise ValueError("must be a repository's full name, such as `acme/widgets`")
    return name


RepositoryFullName = Annotated[str, AfterValidator(_validate_full_name)]
IntervalSeconds = Annotated[float, Field(ge=0.05, le=1e6)]


class ServiceSettings(Strict):
    max_workers: int = Field(default=4, ge=1, description="How many agent jobs may run at once.")
    shadow: bool = Field(default=False, description="Write nothing to GitHub, for any repository.")
    paused: bool = Field(default=False, description="Pause automatic jobs in all repositories.")
    service_budget: ServicePeriodLimits = Field(
        default_factory=ServicePeriodLimits, description="For all repositories together."
    )
    quiet_hours: QuietHours = Field(
        default_factory=QuietHours, description="Times when no automatic job starts."
    )
    attention_hook: HookTarget | None = Field(
        default=None, description="A command or URL that receives alerts."
    )
    poll_seconds: IntervalSeconds = Field(
        default=20, description="Between polls, where no webhook delivers."
    )
    catch_up_seconds: IntervalSeconds = Field(
        default=120, description="Between checks of GitHub's delivery log."
    )
    sweep_seconds: IntervalSeconds = Field(
        default=900, description="Between sweeps for anything that was missed."
    )
    disk_cap_gb: float = Field(
        default=50,
        gt=0,
        le=1e6,
        description="Above this size, the oldest artifacts are deleted.",
    )
    agents: dict[str, AgentProfile] = Field(
        default_factory=dict, description="Agent profiles, by name."
    )
    sandbox: SandboxSettings = Field(
        default_factory=SandboxSettings, description="What sandboxes may see and use."
    )
    dropped: tuple[RepositoryFullName, ...] = Field(
        default=(), description="Repositories that are not served, by owner/name."
    )
    # The schema of these two depends on the bots, so `SettingsResolver` validates them.
    defaults: dict[str, Any] = Field(
        default_factory=dict, description="Repository settings for all repositories."
    )
    repositories: dict[RepositoryFullName, dict[str, Any]] = Field(
        default_factory=dict, description="Repository settings for one repository, by owner/name."
    )

    @property
    def profile_names(self) -> list[str]:
        return sorted({DEFAULT_PROFILE, *self.agents})

    def is_repository_dropped(self, names: Collection[str]) -> bool:
        """Return whether a repository is dropped, given all its past `names` in lower case."""
        return any(name.lower() in names for name in self.dropped)

    def get_profile(self, name: str) -> AgentProfile:
        if name not in self.profile_names:
            raise JanitorError(
                f"There is no agent profile `{name}`.",
                f"Use one of: {', '.join(self.profile_names)}.",
            )
        return self.agents.get(name, AgentProfile()).with_provider_defaults()
