"""Weekly windows of wall-clock time, written as in `mon-fri 22:00-07:00`."""

import re
from collections.abc import Iterable, Iterator, Set
from datetime import UTC, datetime, timedelta, tzinfo

DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MINUTES_PER_DAY = 24 * 60
MINUTES_PER_WEEK = 7 * MINUTES_PER_DAY
WINDOW_PATTERN = re.compile(
    r"(?P<days>[a-z][a-z, -]*)?(?:(?P<start>\d\d?:\d\d)-(?P<end>\d\d?:\d\d))?"
)


def parse_quiet_minutes(windows: Iterable[str]) -> frozenset[int]:
    """Return the minutes since Monday 00:00 that `windows` cover.

    Raises ValueError with a message that completes a sentence about a setting.
    """
    return frozenset(
        minute % MINUTES_PER_WEEK for window in windows for minute in _iter_window_minutes(window)
    )


def get_quiet_period_end(
    timestamp: datetime, quiet_minutes: Set[int], zone: tzinfo
) -> datetime | None:
    """Return the end of the quiet period that contains `timestamp`, or None if there is none.

    It steps through UTC minutes and converts each to `zone`, so DST needs no special case.
    """
    start = timestamp.astimezone(UTC).replace(second=0, microsecond=0)
    end = start
    while _get_minute_of_week(end.astimezone(zone)) in quiet_minutes:
        end += timedelta(minutes=1)
    return None if end == start else end


def _get_minute_of_week(local_time: datetime) -> int:
    return local_time.weekday() * MINUTES_PER_DAY + local_time.hour * 60 + local_time.minute


def _iter_window_minutes(window: str) -> Iterator[int]:
    text = re.sub(" ?[-\N{EN DASH}\N{EM DASH}] ?", "-", " ".join(window.lower().split()))
    match = WINDOW_PATTERN.fullmatch(text) if text else None
    if match is None:
        raise ValueError(
            "must be days, times or both, such as `mon-fri 22:00-07:00`, `sat,sun` or `12:00-13:00`"
        )
    start = _parse_time(match["start"] or "0:00")
    end = _parse_time(match["end"] or "24:00")
    if start in (end, MINUTES_PER_DAY):
        raise ValueError(
            "must start before 24:00 and end at another time. For whole days, leave the times out"
        )
    if end < start:
        end += MINUTES_PER_DAY  # The window ends on the next day.
    for day_range in (match["days"] or "mon-sun").replace(",", " ").split():
        first_name, dash, last_name = day_range.partition("-")
        first_day = _parse_day(first_name)
        last_day = _parse_day(last_name) if dash else first_day
        day_count = (last_day - first_day) % 7 + 1
        for day in range(first_day, first_day + day_count):
            midnight = day * MINUTES_PER_DAY
            yield from range(midnight + start, midnight + end)


def _parse_day(name: str) -> int:
    for number, day in enumerate(DAY_NAMES):
        if len(name) >= len("mon") and day.startswith(name):
            return number
    raise ValueError(f"must name days from `mon` to `sun`, not `{name or '-'}`")


def _parse_time(text: str) -> int:
    hours, minutes = map(int, text.split(":"))
    if minutes >= 60 or hours * 60 + minutes > MINUTES_PER_DAY:
        raise ValueError(f"must have times from 00:00 to 24:00, not `{text}`")
    return hours * 60 + minutes
