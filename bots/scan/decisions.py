"""The comparison session's answer, and how it is applied to a scan's candidates."""

from collections.abc import Collection, Sequence
from typing import Literal

from pydantic import Field

from app.core.model import Strict
from bots.scan.candidates import CandidateDisposition, IssueCandidate

MAX_RELATED_ISSUES = 3


class CandidateDecision(Strict):
    candidate: int = Field(description="Its number in this prompt.")
    verdict: Literal["new", "duplicate", "unsound"] = Field(
        description="Leaving the other candidates aside."
    )
    reason: str = Field(description="One sentence.")
    issues: list[int] = Field(
        default_factory=list,
        description="The issue that it duplicates; or, if it is new, any closely related.",
    )
    same_as_candidate: int | None = Field(
        default=None, description="Another candidate that is the same report."
    )


class ComparisonAnswer(Strict):
    rulings: list[CandidateDecision] = Field(description="One for each candidate.")


def apply_decisions(
    candidates: Sequence[IssueCandidate],
    decisions: Sequence[CandidateDecision],
    existing_issues: Collection[int],
) -> list[IssueCandidate]:
    """Return `candidates` with only the new ones still pending. `decisions` number them from 1."""
    results = []
    for number, candidate in enumerate(candidates, 1):
        own_decisions = [decision for decision in decisions if decision.candidate == number]
        results.append(_apply_decision(candidate, own_decisions, existing_issues))
    duplicate = CandidateDisposition.DUPLICATE
    for group in _group_identical_candidates(len(candidates), decisions):
        duplicates = [results[index] for index in group if results[index].disposition == duplicate]
        pending_indexes = [index for index in group if results[index].is_pending]
        if duplicates:
            reason = duplicates[0].reason
        else:
            reason = "It is the same as another finding of this scan."
            pending_indexes = pending_indexes[1:]  # The first one is filed.
        for index in pending_indexes:
            results[index] = results[index].with_disposition(duplicate, reason)
    return results


def _apply_decision(
    candidate: IssueCandidate,
    decisions: Sequence[CandidateDecision],
    existing_issues: Collection[int],
) -> IssueCandidate:
    if len({decision.verdict for decision in decisions}) != 1:
        reason = "The comparison gave no clear verdict on it."
        return candidate.with_disposition(CandidateDisposition.UNDECIDED, reason)
    decision = decisions[0]
    cited_numbers = dict.fromkeys(decision.issues[:MAX_RELATED_ISSUES])
    numbers = [number for number in cited_numbers if number in existing_issues]
    if decision.verdict == "new":
        return candidate.replace(related=tuple(numbers))
    if decision.verdict == "unsound":
        reason = f"A second session disagreed: {decision.reason}"
        return candidate.with_disposition(CandidateDisposition.UNFOUNDED, reason)
    if numbers:
        reason = f"It duplicates #{numbers[0]}."
        return candidate.with_disposition(CandidateDisposition.DUPLICATE, reason)
    reason = "The comparison called it a duplicate, but named no issue that exists."
    return candidate.with_disposition(CandidateDisposition.UNDECIDED, reason)


def _group_identical_candidates(
    candidate_count: int, decisions: Sequence[CandidateDecision]
) -> list[list[int]]:
    """Return the connected components of `same_as_candidate`, as lists of indexes."""
    groups = {index: {index} for index in range(candidate_count)}
    for decision in decisions:
        index = decision.candidate - 1
        other_index = (decision.same_as_candidate or 0) - 1
        if index in groups and other_index in groups:
            union = groups[index] | groups[other_index]
            groups |= dict.fromkeys(union, union)
    return [sorted(group) for index, group in groups.items() if index == min(group)]
