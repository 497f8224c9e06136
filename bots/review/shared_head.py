"""GitHub attaches a check to a commit, so pull requests with the same head share it."""

from app.core.outcome import Outcome, Verdict
from app.domain.commands import REVIEW_CHECK_NAME
from app.domain.records.pulls.review import PullRevision, ReviewRecord
from app.github.models import Pull
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.execution.invocation import Invocation
from app.text.formatting import format_list
from bots.shared.review_settings import ReviewSettings


async def fail_if_shared_head_uncertified(
    caller: Invocation | GitHubJob, number: int, head: str, outcome: Outcome
) -> Outcome:
    """Fail a passing `outcome` if it would satisfy an uncertified pull request's required check."""
    if outcome.verdict != Verdict.DONE:
        return outcome
    context = caller.context
    block_at = context.settings.get_section_as("review", ReviewSettings).block_at
    uncertified = []
    for pull in await context.github.list_models(Pull, "/pulls"):
        if pull.head.sha != head or pull.number == number:
            continue
        key = ReviewRecord.get_key(pull.number, shadow=context.writer.shadow)
        record = await context.records.get(ReviewRecord, key) or ReviewRecord()
        revision = PullRevision.from_subject(pull.to_subject())
        if record.get_result(revision, block_at) == "passed":
            continue
        if REVIEW_CHECK_NAME in await context.github.fetch_required_checks(pull.base.ref):
            uncertified.append(f"#{pull.number}")
    if not uncertified:
        return outcome
    return outcome.replace(
        verdict=Verdict.FAILED,
        headline=f"#{number} passes, but this commit is also the head of "
        f"{format_list(uncertified)}, with no certificate.",
        next_step="GitHub shares this check between them. "
        "Review or waive that too, or close it and press **Re-run**.",
    )
