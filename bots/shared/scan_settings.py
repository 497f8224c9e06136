"""Scan settings. Bugs and features have a section each, and removals are under `triage`."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from pydantic import Field, StringConstraints

from app.core.bot import BotSettings
lazy from app.settings.sections.repository import RepositorySettings

LabelName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=50)]
IssueLimit = Annotated[int, Field(ge=1, le=9)]  # Ten issues at once would trigger the flood limit.
IntervalHours = Annotated[float, Field(gt=0, le=24 * 365)]


@dataclass(frozen=True)
class EffectiveScanSettings:
    auto: bool
    focus: str
    labels: tuple[str, ...]
    limit: int
    interval: timedelta


class ScanSettings(BotSettings):
    focus: str = Field(default="", description="Where to look when a command gives no focus.")
    labels: tuple[LabelName, ...] = Field(
        default=(), description="Put on filed issues, besides the usual one."
    )
    limit: IssueLimit = Field(default=3, description="Maximum issues that one scan files.")
    hours: IntervalHours = Field(
        default=24, description="With `auto`, the minimum interval between scans."
    )


class RemovalSettings(BotSettings):
    scan_removals: bool = Field(
        default=False, description="With `auto`, also scan for things worth removing."
    )
    removal_focus: str = Field(
        default="", description="Where that scan looks when a command gives no focus."
    )
    removal_labels: tuple[LabelName, ...] = Field(
        default=(), description="Put on its issues, besides `enhancement`."
    )
    removal_limit: IssueLimit = Field(
        default=3, description="Maximum issues that one removal scan files."
    )
    removal_hours: IntervalHours = Field(
        default=24, description="Minimum interval between automatic removal scans."
    )


def get_effective_scan_settings(settings: RepositorySettings, bot: str) -> EffectiveScanSettings:
    section = settings.get_section(bot)
    if isinstance(section, RemovalSettings):
        auto = section.auto and section.scan_removals
        interval = timedelta(hours=section.removal_hours)
        return EffectiveScanSettings(
            auto, section.removal_focus, section.removal_labels, section.removal_limit, interval
        )
    assert isinstance(section, ScanSettings)
    return EffectiveScanSettings(
        section.auto, section.focus, section.labels, section.limit, timedelta(hours=section.hours)
    )
