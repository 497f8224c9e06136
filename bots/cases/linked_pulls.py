"""Finds the pull requests that implement an issue."""

from app.domain.cases import (
    AdmissionDecision,
    Case,
    CaseStage,
)
from app.domain.records.implement import ImplementationResult
from app.store.queries.cases import CaseStore


async def list_linked_pulls(
    cases: CaseStore, number: int, result: ImplementationResult
) -> list[Case]:
    """Return the cases of the pull requests that close issue `number`, oldest first."""
    pulls = [case for case in await cases.list_linked_to(number) if case.kind == "pull"]
    if result.pull and all(pull.number != result.pull for pull in pulls):
        # The new pull request's own event has not been handled yet.
        placeholder = Case(
            number=result.pull,
            kind="pull",
            is_own=True,
            stage=CaseStage.REVIEW,
            owner="review",
            reason="It was just opened.",
        )
        pulls.append(await cases.get(result.pull) or placeholder)
    return pulls


def format_pull_status(pull: Case) -> str:
    if pull.stage == CaseStage.INTAKE:
        return "still at intake"
    return "merged" if pull.merged_at else pull.stage


def is_current_pull(pull: Case, decision: AdmissionDecision | None) -> bool:
    """Return whether `pull` implements its issue. A writer's later `decision` asks for new work."""
    if pull.merged_at:
        return not (decision and decision.by_person and decision.at > pull.merged_at)
    return not pull.stage.is_finished and pull.stage != CaseStage.INTAKE
