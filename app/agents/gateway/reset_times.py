"""Finds when a provider's limit resets, in the headers or the text of its error."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from email.utils import parsedate_to_datetime
from zoneinfo import ZoneInfo

_SECONDS_BY_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION_PART_PATTERN = re.compile(r"(\d{1,9}(?:\.\d{1,12})?) ?(ms|s|m|h)")
_STATED_WAIT_PATTERN = re.compile(
    rf"(?:try again|retry) (?:in|after) ((?:{_DURATION_PART_PATTERN.pattern}){{1,3}})",
    re.IGNORECASE,
)


def parse_reset_time(headers: Mapping[str, str], error: str, now: datetime) -> datetime | None:
    retry_after = headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        if match := re.search(r'"resets_at"\s*:\s*(\d{1,11})\b', error):
            return datetime.fromtimestamp(int(match[1]), UTC)
        if match := re.search(r"regain access on ([\d-]+) at ([\d:]+) UTC", error):
            return datetime.fromisoformat(f"{match[1]}T{match[2]}Z")
        if match := re.search(r'"(?:resets_in_seconds|retryDelay)"\s*:\s*"?([\d.]+)', error):
            return now + timedelta(seconds=float(match[1]))
        if retry_after[:1].isdigit():
            return now + timedelta(seconds=float(retry_after))
        if match := _STATED_WAIT_PATTERN.search(error):
            return now + _parse_duration(match[1].lower())
        return parsedate_to_datetime(retry_after).astimezone(UTC)
    return None


def get_next_gemini_reset(now: datetime) -> datetime:
    """Return the next midnight in Pacific time, when Gemini's daily quotas reset."""
    zone = ZoneInfo("America/Los_Angeles")
    tomorrow = now.astimezone(zone).date() + timedelta(days=1)
    return datetime.combine(tomorrow, time(), zone).astimezone(UTC)


def _parse_duration(text: str) -> timedelta:
    """Parse text such as `20ms`, `1m30.5s` or `45 s`."""
    parts = _DURATION_PART_PATTERN.findall(text)
    return timedelta(seconds=sum(float(amount) * _SECONDS_BY_UNIT[unit] for amount, unit in parts))
