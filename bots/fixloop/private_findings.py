"""Writes the operator's report on a security finding in a public repository."""

from app.jobs.alerts.private_findings import PATCH_FILE_NAME, PrivateFindingStore
from app.jobs.job import Job
from bots.fixloop import report
from bots.fixloop.history import HistoryEntry

PRIVATE_FINDING_NOTE = "Something was passed to the operator."


async def store_private_finding(job: Job, store: PrivateFindingStore, entry: HistoryEntry) -> None:
    """Save the report and patch of `entry`. `job.head` must be the commit that its fix is on."""
    instructions = "There is no patch."
    commit_range = None
    if entry.result.is_fix:
        instructions = _format_disclosure_instructions(job, entry)
        commit_range = (job.head, entry.content)
    parts = [
        f"# A security finding in {job.request.repository.full_name}",
        "The repository is public, so nothing of this has been posted.",
        instructions,
        "While this file exists, later findings and fixes in the same files stay private too. "
        "Delete its directory when the vulnerability is resolved.",
        report.format_entry(job, entry),
    ]
    await store.save_finding_and_alert(
        entry.disclosure_key, "\n\n".join(parts) + "\n", job.git, commit_range
    )
    await job.add_note(PRIVATE_FINDING_NOTE)


def _format_disclosure_instructions(job: Job, entry: HistoryEntry) -> str:
    return (
        "To release the fix as a public pull request, "
        "have someone with write access comment on any issue:\n\n"
        f"    /janitor disclose {entry.disclosure_key}\n\n"
        f"Janitor then applies `{PATCH_FILE_NAME}`, as it is at that time, "
        "to the target branch and proves it again. "
        f"To keep it private, use `git apply {PATCH_FILE_NAME}` "
        "in a security advisory's private fork. "
        f"It was made on {job.start.commit[:12]}, after the same run's earlier public fixes."
    )
