"""The agent's answer schemas. The field descriptions are sent to the model."""

from typing import Literal

from pydantic import Field

from app.core.model import Strict


class ConflictResolution(Strict):
    outcome: Literal["resolved", "blocked"]
    summary: str = Field(
        description="How you combined the two sides, or what a person must decide. Under 60 words."
    )


class ConcernAnswer(Strict):
    id: str = Field(description="The concern's, as it was given.")
    outcome: Literal["fixed", "declined", "blocked"]
    note: str = Field(description="What you changed, or why you did not, in a sentence or two.")


class ConcernFixes(Strict):
    answers: list[ConcernAnswer]
    title: str = Field(
        default="", description="The commit's subject. Empty if you changed nothing."
    )
    commit_body: str = Field(
        default="", description="Why the change was made, in plain text. May be empty."
    )
    summary: str = Field(
        default="", description="A corrected summary of the pull request, only if asked for."
    )
