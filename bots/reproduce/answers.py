"""The agent's answer schema. The field descriptions are sent to the model."""

from typing import Literal

from pydantic import Field

from app.core.model import Strict


class ReproductionAnswer(Strict):
    outcome: Literal["test_written", "not_reproduced"]
    is_security: bool = Field(
        default=False, description="Whether the bug may be a security vulnerability."
    )
    missing: str = Field(
        default="",
        description="What the reporter must add for the bug to be reproduced. Under 60 words.",
    )
