"""Pure decisions: when a failure streak starts and ends, and what patrol does next."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from app.domain.ci.status import CiCheck
from app.domain.records.patrol import CiFailureStreak
from app.text.formatting import format_count
from bots.shared.branch_health import get_health, list_check_names, list_failures

MAX_ATTEMPTS = 3
# How long to wait for checks that may never finish, and after a job that did not finish.
WAIT_TIMEOUT = timedelta(hours=1)


@dataclass(frozen=True)
class PatrolAction:
    kind: Literal["wait", "rerun", "repair", "call"]  # "call" alerts the operator.
    reason: str
    until: datetime | None = None  # When to check again if no event arrives.


def has_streak_ended(
    streak: CiFailureStreak, checks: Sequence[CiCheck], head: str | None = None
) -> bool:
    """Return whether the failed checks pass now. Skipped or unstarted checks do not count."""
    if (
        head == streak.head
        and _are_failed_checks_gone(streak, checks)
        and not list_failures(checks)
    ):
        # The checks that failed on this same commit no longer apply to it.
        return not _has_pending_checks(checks)
    passed_names = {check.name for check in checks if check.conclusion == "success"}
    return get_health(checks) == "green" and passed_names.issuperset(streak.failing)


def record_failure(
    streak: CiFailureStreak, head: str, checks: Sequence[CiCheck], now: datetime
) -> CiFailureStreak:
    """Return `streak` updated with the failing `checks` on `head`."""
    if (
        head != streak.head
        and not _has_pending_checks(checks)
        and _are_failed_checks_gone(streak, checks)
    ):
        # The checks that failed before were removed or renamed, so this is a new streak.
        last_pull_attempt = tuple(attempt for attempt in streak.attempts[-1:] if attempt.pull)
        streak = CiFailureStreak(attempts=last_pull_attempt)
    if head != streak.head:
        streak = streak.replace(head=head, waiting_since=now, rerun=None)
    return streak.replace(
        first_failing_commit=streak.first_failing_commit or head,
        failing=list_check_names(list_failures(checks)),
    )


def choose_next_action(
    streak: CiFailureStreak,
    checks: Sequence[CiCheck],
    now: datetime,
    *,
    pull_open: bool,
    failed_at: datetime | None,
) -> PatrolAction:
    """Choose the action for a failing head that has no active repair job.

    `failed_at` is when the last job on that head ended, if it did not finish.
    """
    if pull_open:
        return PatrolAction("wait", f"The repair is in #{streak.pull}.")
    attempt_count = len(streak.attempts)
    if attempt_count >= MAX_ATTEMPTS:
        attempts = format_count(attempt_count, "attempt")
        return PatrolAction("call", f"Patrol has made {attempts}, and leaves it to a person.")
    if streak.attempts and streak.attempts[-1].head == streak.head:
        last_attempt = streak.attempts[-1]
        if last_attempt.pull:
            return PatrolAction("call", f"The repair in #{last_attempt.pull} was closed.")
        if last_attempt.final:
            return PatrolAction("call", last_attempt.failure_reason)
    if failed_at and now < failed_at + WAIT_TIMEOUT:
        reason = "The repair did not finish. Patrol tries again an hour after it."
        return PatrolAction("wait", reason, failed_at + WAIT_TIMEOUT)

    job_ids = {check.job for check in list_failures(checks) if check.is_rerunnable}
    is_rerun_pending = not job_ids.isdisjoint(streak.rerun or ())
    deadline = (streak.waiting_since or now) + WAIT_TIMEOUT
    if now < deadline and (_has_pending_checks(checks) or is_rerun_pending):
        return PatrolAction("wait", "Patrol waits for the checks that are still running.", deadline)
    if job_ids and streak.rerun is None:
        return PatrolAction("rerun", "Patrol has run the failed jobs again.", now + WAIT_TIMEOUT)
    reason = f"Patrol is repairing it: attempt {attempt_count + 1} of {MAX_ATTEMPTS}."
    return PatrolAction("repair", reason)


def _are_failed_checks_gone(streak: CiFailureStreak, checks: Sequence[CiCheck]) -> bool:
    return set(streak.failing).isdisjoint(list_check_names(checks))


def _has_pending_checks(checks: Sequence[CiCheck]) -> bool:
    return any(check.conclusion is None and not check.is_own for check in checks)
