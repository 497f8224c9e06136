"""The agent's answer schemas. The field descriptions are sent to the model."""

from typing import Literal

from pydantic import Field

from app.core.model import Strict


class IssueSolution(Strict):
    outcome: Literal["done", "blocked"]
    fixes_a_bug: bool = Field(
        default=False, description="Whether it corrects behaviour that was meant to work."
    )
    title: str = Field(
        default="", description="One line: the commit's subject and the pull request's title."
    )
    commit_body: str = Field(
        default="", description="Why the change was made, in plain text. May be empty."
    )
    description: str = Field(
        description="For the pull request, in Markdown; or why the issue cannot be done."
    )
