"""The rule for what is happening to a case now, which every view of a case shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from app.domain.cases import HUMAN_OWNER, NO_OWNER, Case
from app.domain.states.bots import RepositoryBotStates

CaseActivity = Literal["needs_person", "working", "snoozed", "paused", "queued", "idle"]


@dataclass(frozen=True)
class ActiveJob:
    """A job that has not ended."""

    bot: str
    is_running: bool
    is_automatic: bool


def has_running_job(jobs: Sequence[ActiveJob]) -> bool:
    return any(job.is_running for job in jobs)


def get_case_activity(
    case: Case, jobs: Sequence[ActiveJob], bots: RepositoryBotStates
) -> CaseActivity:
    """Return the first activity that applies to `case`, whose active jobs are `jobs`."""
    # No control can take effect in a repository that is not served.
    if case.needs_person and bots.state.is_served:
        return "needs_person"
    if has_running_job(jobs):
        return "working"
    if case.effective_snooze_end:
        return "snoozed"
    if _is_paused(case, jobs, bots):
        return "paused"
    return "queued" if jobs else "idle"


def _is_paused(case: Case, jobs: Sequence[ActiveJob], bots: RepositoryBotStates) -> bool:
    """A pause does not hold back a person's command."""
    if jobs:
        return all(job.is_automatic and bots.is_paused(job.bot) for job in jobs)
    return case.owner not in (HUMAN_OWNER, NO_OWNER) and bots.is_paused(case.owner)
