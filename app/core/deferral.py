"""Deferrals, which postpone work, and the backoff during an outage."""

from datetime import UTC, datetime, timedelta

from app.core.errors import JanitorError, OutageError
from app.core.model import Model

MIN_RETRY_DELAY = timedelta(seconds=5)
MAX_RETRY_DELAY = timedelta(minutes=5)


class Deferral(Model):
    """The reason and end time of a job's deferral."""

    reason: str  # Complete sentences.
    until: datetime | None = None  # When to check again. None if only a person can end it.
    outage: str = ""  # The unavailable dependency, if an outage is the reason.


class JobDeferredError(JanitorError):
    """The job must wait, and resumes when `deferral` ends."""

    costs_attempt = False

    def __init__(self, deferral: Deferral) -> None:
        super().__init__(deferral.reason)
        self.deferral = deferral


def get_retry_delay(waited: timedelta) -> timedelta:
    """Return half of `waited`, within limits, so that retries back off during an outage."""
    return min(max(waited / 2, MIN_RETRY_DELAY), MAX_RETRY_DELAY)


def create_outage_deferral(
    outage: OutageError, since: datetime, current_time: datetime
) -> Deferral:
    reason = f"{outage.cause} The job keeps its progress, and resumes automatically."
    if outage.dependency == "model":  # Its server or its settings may be the operator's to fix.
        reason += f" {outage.next_step}"
    retry_at = current_time + get_retry_delay(current_time - since)
    return Deferral(reason=reason, until=retry_at, outage=outage.dependency)


def format_utc_time(timestamp: datetime) -> str:
    return f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
