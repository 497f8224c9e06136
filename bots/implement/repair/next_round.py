"""After a blocking review, starts another repair round or escalates to a person."""

from collections.abc import Sequence

from app.domain.cases import ADVANCE_CASE_COMMAND
from app.domain.commands import MERGE_GATE_COMMAND
from app.domain.records.implement import RepairHandover
from app.domain.records.pulls.repair_rounds import RepairRounds
from app.domain.records.pulls.review import ReviewFinding, ReviewRecord
from app.jobs.execution.invocation import Invocation
from app.jobs.queue.command_order import StopCommand
from app.settings.sections.repository import RepositorySettings
from bots.implement.repair import report
from bots.implement.settings import ImplementSettings
from bots.shared.review_state import get_blocking_severity


async def continue_repair(invocation: Invocation) -> None:
    number = invocation.subject.number
    records = invocation.context.records
    rounds = await records.get(RepairRounds, number)
    if rounds is None or rounds.head is None or rounds.head != invocation.subject.head_sha:
        return
    pull = await invocation.context.github.fetch_pull(number)
    stop = await records.get(StopCommand, number)
    reviews = await records.get(ReviewRecord, number) or ReviewRecord()
    if pull.state == "closed" or pull.head.sha != rounds.head:
        return
    if stop and stop.is_after_request(rounds.grant):
        return

    settings = invocation.context.settings
    max_rounds = settings.get_section_as("implement", ImplementSettings).repair_rounds
    reason = rounds.get_stop_reason(max_rounds, [finding.id for finding in reviews.open_findings])
    if reason is None and list_blocking_findings(reviews, settings):
        await invocation.enqueue_job()
    elif open_items := report.format_open_review_items(reviews):
        reason = reason or report.NEEDS_PERSON_REASON
        handover = RepairHandover(head=rounds.head, reason=reason, by_person=True)
        await escalate_repair(invocation, handover, open_items)


async def escalate_repair(
    invocation: Invocation, handover: RepairHandover, open_items: Sequence[str]
) -> None:
    """Post `open_items` once for each head, and notify the merge gate and the case."""
    number = invocation.subject.number
    await invocation.reply(
        report.format_escalation(handover.reason, open_items),
        deduplication_key=f"handover at {handover.head}",
    )
    if (
        invocation.context.writer.shadow
        or await invocation.context.records.get(RepairHandover, number) == handover
    ):
        return
    await invocation.context.records.put(handover, number)
    for command in (MERGE_GATE_COMMAND, ADVANCE_CASE_COMMAND):
        key = f"{invocation.context.writer.scope}/{command}"
        await invocation.context.enqueue_command(
            key, command, invocation.subject, user_initiated=False
        )


def list_repairable_findings(reviews: ReviewRecord) -> list[ReviewFinding]:
    """Omit the findings whose details went only to the operator."""
    return [finding for finding in reviews.open_findings if not finding.is_undisclosed]


def list_blocking_findings(
    reviews: ReviewRecord, settings: RepositorySettings
) -> list[ReviewFinding]:
    severity = get_blocking_severity(settings)
    findings = list_repairable_findings(reviews)
    return [finding for finding in findings if finding.is_blocking(severity)]
