"""The agent's answer schemas.

The field names and descriptions are sent to the model. The names are also checkpoint keys.
"""

from typing import Literal

from pydantic import Field

from app.core.model import Strict
from app.domain.evidence import Probe


class PlanAlternative(Strict):
    name: str
    judgement: str = Field(
        description="What it would remove, what it would risk, and why it won or lost."
    )


class ChangePlan(Strict):
    decision: Literal["change", "nothing", "blocked"]
    purpose: str = Field(
        description="What gets better and for whom; or why nothing is worth doing; or what blocks."
    )
    candidates: list[PlanAlternative] = Field(
        default_factory=list, description="The alternatives that were compared."
    )
    context: str = Field(
        default="", description="The files, names and constraints that a newcomer needs."
    )
    steps: list[str] = Field(default_factory=list)
    verification: str = Field(default="", description="Commands to run, and what they should show.")
    decisions: list[str] = Field(
        default_factory=list, description="Choices made, each with its reason."
    )
    remainder: str = Field(
        default="", description="What was asked for and is left for later. Usually empty."
    )


class PlanRevision(Strict):
    material: bool = Field(
        description="Whether the revision changes what will be built, or its risk."
    )
    plan: ChangePlan | None = Field(
        default=None, description="The whole revised plan, or null if it stands as it is."
    )


class ImplementationAnswer(Strict):
    outcome: Literal["done", "blocked"]
    title: str = Field(description="One line: the commit's subject and the pull request's title.")
    commit_body: str = Field(
        default="", description="Why the change was made, in plain text. May be empty."
    )
    description: str = Field(description="For the pull request, in Markdown; or what blocks you.")


class ProbeScript(Strict):
    path: str = Field(
        pattern=r"^(\w[\w.-]*/)*\w[\w.-]*$",
        max_length=100,
        description="A new file's path, relative to the repository's root.",
    )
    content: str = Field(max_length=50_000)
    command: str = Field(pattern=r"^[^\x00]+$", max_length=1000)

    def to_probe(self) -> Probe:
        return Probe(command=self.command, files={self.path: self.content})


class CounterexampleAnswer(Strict):
    summary: str = Field(description="What you corrected, or why you could not, in a sentence.")
    probes: list[ProbeScript] = Field(default_factory=list, description="New probes, if any.")


class ReviewAnswer(Strict):
    summary: str = Field(
        description="What you corrected, in a sentence; or that you found nothing."
    )
    material: bool = Field(
        description="Whether a correction altered behaviour or structure, and so needs review."
    )
    concerns: list[str] = Field(
        default_factory=list, description="Defects that you found and could not correct."
    )
    probes: list[ProbeScript] = Field(
        default_factory=list, description="New probes, if the task asks for them."
    )
