"""The `quiet_hours` setting: weekly periods in which automatic jobs do not start."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field

from app.core.deferral import Deferral
from app.core.model import Strict
from app.domain.limits.quiet_hours import (
    MINUTES_PER_WEEK,
    get_quiet_period_end,
    parse_quiet_minutes,
)
from app.settings.errors import format_suggestion, quote_input


def _validate_timezone(name: str) -> str:
    zones_by_lowercase = {zone.lower(): zone for zone in available_timezones()}
    if canonical_name := zones_by_lowercase.get(name.strip().lower()):
        return canonical_name
    hint = format_suggestion(name, sorted(zones_by_lowercase.values()))
    raise ValueError(
        f"must be a time zone's name, such as `America/New_York`, not {quote_input(name)}.{hint}"
    )


def _validate_window(window: str) -> str:
    parse_quiet_minutes([window])
    return window


def _reject_full_week(windows: tuple[str, ...]) -> tuple[str, ...]:
    if len(parse_quiet_minutes(windows)) == MINUTES_PER_WEEK:
        raise ValueError(
            "must leave some of the week free. To pause the bots indefinitely, set `paused: true`"
        )
    return windows


class QuietHours(Strict):
    timezone: Annotated[str, AfterValidator(_validate_timezone)] = Field(
        default="UTC", description="Such as Europe/Berlin."
    )
    windows: Annotated[
        tuple[Annotated[str, AfterValidator(_validate_window)], ...],
        AfterValidator(_reject_full_week),
    ] = Field(
        default=(),
        description=(
            "Such as `mon-fri 22:00-07:00`. An overnight window belongs to the day it starts on."
        ),
    )

    def get_deferral(self, current_time: datetime) -> Deferral | None:
        zone = ZoneInfo(self.timezone)
        if until := get_quiet_period_end(current_time, parse_quiet_minutes(self.windows), zone):
            end = f"{until.astimezone(zone):%Y-%m-%d %H:%M} {self.timezone}"
            return Deferral(reason=f"Quiet hours last until {end}.", until=until)
        return None
