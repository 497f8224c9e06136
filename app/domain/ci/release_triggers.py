"""Computes when an automatic release is due."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from app.core.model import Model


class UnreleasedChange(Model):
    """A user-facing change, and when it was first seen on the branch."""

    at: datetime
    urgent: bool = False


@dataclass(frozen=True)
class ReleaseCadence:
    after: timedelta = timedelta(hours=24)
    burst: int = 5
    window: timedelta = timedelta(hours=2)
    quiet: timedelta = timedelta(minutes=15)
    gap: timedelta = timedelta(hours=2)


class ReleaseTrigger(NamedTuple):
    at: datetime
    reason: str


def find_earliest_trigger(
    cadence: ReleaseCadence,
    waiting_since: datetime | None,
    changes: Sequence[UnreleasedChange],
    last_release: datetime | None,
) -> ReleaseTrigger | None:
    """Return the earliest trigger if no more changes arrive, or None if nothing is unreleased.

    The result does not depend on the current time, so the caller can set a timer for it.
    """
    if waiting_since is None:
        return None
    age_reason = "The oldest unreleased change is older than `release.after`."
    triggers = [ReleaseTrigger(waiting_since + cadence.after, age_reason)]
    urgent_reason = "An urgent fix was merged."
    triggers += [ReleaseTrigger(change.at, urgent_reason) for change in changes if change.urgent]

    times = sorted(change.at for change in changes)
    burst_bounds = zip(times, times[cadence.burst - 1 :], strict=False)
    if any(last - first <= cadence.window for first, last in burst_bounds):
        due_at = times[-1] + cadence.quiet
        if last_release:
            due_at = max(due_at, last_release + cadence.gap)
        triggers.append(ReleaseTrigger(due_at, "Many changes were merged in a short time."))
    return min(triggers)
