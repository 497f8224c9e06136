"""The agent's answer schemas. The field descriptions are sent to the model."""

from typing import Literal

from pydantic import Field

from app.core.model import Strict


class FailureDiagnosis(Strict):
    outcome: Literal["repaired", "not_reproduced", "blocked"]
    cause: str = Field(
        description=(
            "Why the checks fail; or what you tried, or what a person must do. Under 100 words."
        )
    )
    title: str = Field(
        default="", description="The commit's subject. Empty if you changed nothing."
    )
    description: str = Field(
        default="", description="What you changed, and why that is the right side to change."
    )
