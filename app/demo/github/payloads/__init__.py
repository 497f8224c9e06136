"""Renders the simulator's state as GitHub's full JSON payloads, for the API and webhooks."""

from datetime import datetime
from typing import Any

Json = dict[str, Any]


def format_timestamp(timestamp: datetime | None) -> str | None:
    return timestamp.strftime("%Y-%m-%dT%H:%M:%SZ") if timestamp else None
