"""Settings for which cases are triaged, and whether the verdict is advice or a decision."""

from typing import Literal

from pydantic import Field

from bots.shared.scan_settings import RemovalSettings


class TriageSettings(RemovalSettings):
    mode: Literal["advise", "decide"] = Field(
        default="advise",
        description="Whether its verdict is only advice, or decides the case.",
    )
    focus: str = Field(default="", description="The criteria that matter most.")
    labels: tuple[str, ...] = Field(
        default=(), description="`auto` needs one of these labels, if any are given."
    )
    exclude_labels: tuple[str, ...] = Field(
        default=(), description="`auto` skips whatever has one of these labels."
    )
