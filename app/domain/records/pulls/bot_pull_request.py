"""The record of a pull request that Janitor opened, and its draft state under `verify: ci`."""

from typing import ClassVar

from pydantic import Field

from app.core.record import Record
from app.domain.ci.status import CiStatus
from app.text.formatting import format_code_list

FOLLOW_CHECKS_COMMAND = "follow-checks"  # Its text is the branch name.
LEAVE_DRAFT_COMMAND = "leave-draft"  # Its text is the branch name.

READY_WHEN_CHECKS_PASS_TEXT = "Janitor marks it ready when its checks pass."
AWAITING_CHECKS_NOTICE = (
    "> [!NOTE]\n> This change is not tested yet: it awaits the checks. "
    f"{READY_WHEN_CHECKS_PASS_TEXT}"
)
_EXTERNAL_PUSH_NOTICE = (
    "> [!NOTE]\n> Someone else has pushed, so Janitor no longer follows the checks."
)
TAKEN_OVER_NOTICE = f"{_EXTERNAL_PUSH_NOTICE} Mark it ready yourself."


class BotPullRequest(Record):
    """A pull request that Janitor opened. Keyed by branch, which is all that a CI event has."""

    KIND: ClassVar[str] = "own pull"

    number: int
    head: str  # The head that Janitor last pushed.
    draft: bool  # The draft state that Janitor last set.
    # Its checks determine whether it is ready.
    awaits_checks: bool = Field(default=False, alias="awaiting")
    # A person has changed its draft state.
    is_draft_state_manual: bool = Field(default=False, alias="hands_off")
    notice: str = AWAITING_CHECKS_NOTICE
    base_commit: str | None = None  # The parent of its first commit.
    failed_head: str = ""  # The latest head on which the awaited checks failed.


def apply_ci_status(
    record: BotPullRequest, *, head: str, draft: bool, checks: CiStatus
) -> BotPullRequest:
    """Return the intended state of a pull request, given its current `head`, `draft` and checks."""
    if head != record.head:
        notice = TAKEN_OVER_NOTICE if draft else _EXTERNAL_PUSH_NOTICE
        return record.replace(awaits_checks=False, notice=notice)
    is_manual = record.is_draft_state_manual or draft != record.draft
    # A check that is being re-run changes nothing until it has a result.
    if not is_manual and checks.colour != "pending":
        draft = checks.colour == "red"
    notice = _format_notice(record, checks, is_manual=is_manual)
    return record.replace(
        draft=draft,
        is_draft_state_manual=is_manual,
        notice=notice,
        failed_head=head if checks.colour == "red" else "",
    )


def _format_notice(record: BotPullRequest, checks: CiStatus, *, is_manual: bool) -> str:
    names = format_code_list(checks.names, 10)
    if checks.colour == "green":
        draft_note = "" if is_manual else " Janitor marked it ready."
        return f"> [!NOTE]\n> The checks passed on {record.head}: {names}.{draft_note}"
    if checks.colour == "red":
        draft_note = "" if is_manual else " It stays a draft."
        return (
            f"> [!WARNING]\n> The checks failed on {record.head}: {names}.{draft_note} "
            "`/janitor fix` tries to repair them."
        )
    return record.notice if record.head in record.notice else AWAITING_CHECKS_NOTICE
