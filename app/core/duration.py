"""Parses durations such as `1h30m`, for settings files and commands."""

import re
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

SECONDS_PER_UNIT = {"mo": 30 * 86_400, "w": 7 * 86_400, "d": 86_400, "h": 3600, "m": 60, "s": 1}
# "mo" precedes "m", so that the longer unit matches first.
_UNIT_PATTERNS = {
    "mo": r"mo(?:nths?)?",
    "w": r"w(?:eeks?)?",
    "d": r"d(?:ays?)?",
    "h": r"h(?:ours?|rs?)?",
    "m": r"m(?:in(?:ute)?s?)?",
    "s": r"s(?:ec(?:ond)?s?)?",
}


def parse_duration_seconds(text: str, *, units: Collection[str], max_digits: int) -> float | None:
    """Return the seconds in the lowercase `text`, or None if it is not a duration.

    `units` are the accepted keys of SECONDS_PER_UNIT. Each amount may have up to `max_digits`
    digits on each side of its decimal point.
    """
    digits = rf"\d{{1,{max_digits}}}"
    unit_pattern = "|".join(pattern for unit, pattern in _UNIT_PATTERNS.items() if unit in units)
    part_pattern = rf"({digits}(?:\.{digits})?) ?({unit_pattern}) ?"
    if not re.fullmatch(f"(?:{part_pattern})+", text):
        return None
    return sum(
        float(amount) * _get_unit_seconds(unit) for amount, unit in re.findall(part_pattern, text)
    )


def _get_unit_seconds(unit_name: str) -> int:
    return SECONDS_PER_UNIT["mo" if unit_name.startswith("mo") else unit_name[0]]


def _parse_setting(value: Any) -> Any:
    """Convert a duration to seconds. Numbers and other types are left for Pydantic to validate."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(r"-?[\d_.]+", text):
        return value
    seconds = parse_duration_seconds(text, units=("h", "m", "s"), max_digits=9)
    if seconds is None:
        raise ValueError(
            "must be a number of seconds, or a duration such as `90s`, `10m` or `1h30m`"
        )
    return seconds


Duration = Annotated[
    float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_parse_setting, float | str)
]
