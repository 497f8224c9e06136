"""The syntax of an entry of the setting `tools`."""

import re
from typing import Annotated

from pydantic import AfterValidator

_VERSION = r"(?:0|[1-9]\d{0,8})(?:\.(?:0|[1-9]\d{0,8})){0,2}"
_BOUND = rf"[<>]=? ?{_VERSION}"
# It excludes conda's syntax for a channel or a URL, which only the operator may choose.
_ENTRY_PATTERN = re.compile(
    r"(?P<name>[a-z0-9_][a-z0-9_.+-]{0,63})"
    rf"(?:(?: ?(?:==?|@) ?| )(?P<version>{_VERSION})(?:\.[x*])?"
    rf"| ?(?P<bounds>{_BOUND}(?:, ?{_BOUND})?))?"
)


def parse_tool_entry(entry: str) -> tuple[str, str]:
    """Return the package name and the version range of `entry`. The range may be empty."""
    match = _ENTRY_PATTERN.fullmatch(entry.strip().lower())
    if match is None:
        raise ValueError(
            "must be a conda-forge package with an optional version, "
            "such as `redis-server`, `postgresql=16` or `node>=22`"
        )
    return match["name"], match["version"] or match["bounds"] or ""


def _validate_entry(entry: str) -> str:
    parse_tool_entry(entry)
    return entry


ToolEntry = Annotated[str, AfterValidator(_validate_entry)]
