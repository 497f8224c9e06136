"""Counts the attempts that each bot has made at a case."""

from collections.abc import Sequence

from app.core.outcome import Outcome, Verdict
from app.core.requests import Subject
from app.domain.cases import (
    Case,
)
from app.domain.records.cases import WriterOverrides
from app.domain.records.triage import get_subject_revision
from app.domain.states.attempts import AttemptCounter
from app.domain.states.case_rules import JobFailure, format_failure_reason
from app.store.tables.jobs import JobRow
from bots.enabled_bots import EnabledBots

# `_is_stale` compares this with stored outcomes, so its text must not change.
WITHDRAWN_OUTCOME = Outcome(
    verdict=Verdict.SUPERSEDED, headline="The case has moved on, so this was dropped."
)


def count_attempts(
    case: Case,
    jobs: Sequence[JobRow],
    enabled_bots: EnabledBots,
    subjects: dict[str, Subject | None],
    restart_count: int = 0,
) -> Case:
    """Return `case` with each bot's attempts at its entry in `subjects` counted from `jobs`.

    A new revision, a new decision, a restart or leaving shadow mode resets the count.
    """
    decided_at = case.decision.at.isoformat() if case.decision else None
    counters = {}
    for bot, subject in subjects.items():
        revision = get_subject_revision(subject) if subject else ""
        is_in_shadow = enabled_bots.is_in_shadow(bot)
        counter = case.attempts.get(bot, AttemptCounter())
        counter = counter.with_revision(f"{revision} {decided_at} {restart_count} {is_in_shadow}")
        for job in reversed(jobs):
            if job.outcome and job.request.command == bot:
                counter = counter.with_outcome(job.id, job.outcome, stale=_is_stale(job, revision))
        counters[bot] = counter
    return case.replace(attempts=counters)


def find_job_failure(
    jobs: Sequence[JobRow], subject: Subject, overrides: WriterOverrides
) -> JobFailure | None:
    """Return the failure of the first of `jobs`, unless a push or a writer has answered it."""
    job = jobs[0] if jobs else None
    if job is None or job.outcome is None or job.ended_at is None:
        return None
    request = job.request
    if job.outcome.verdict not in (Verdict.FAILED, Verdict.HELD) or request.refusal:
        return None
    if request.subject and request.subject.head_sha != subject.head_sha:
        return None
    if job.id <= overrides.dismissed_job:
        return None
    if overrides.decision and overrides.decision.at > job.ended_at:
        return None
    details = f"{job.outcome.headline} {job.outcome.next_step}".strip()
    return JobFailure(
        job_id=job.id,
        reason=format_failure_reason(request.command, details),
        is_automatic=not request.is_user_initiated,
    )


def _is_stale(job: JobRow, revision: str) -> bool:
    request = job.request
    if request.subject is None or get_subject_revision(request.subject) != revision:
        return True
    if request.command == "review" and job.outcome and job.outcome.verdict == Verdict.SUPERSEDED:
        return True
    return job.outcome == WITHDRAWN_OUTCOME or bool(request.refusal)
