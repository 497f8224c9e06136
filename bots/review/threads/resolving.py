"""Resolves the threads of closed findings, and says why.

A thread may have been deleted or locked. The record determines the result, not the thread.
"""

from collections.abc import Sequence
from contextlib import suppress

from app.domain.records.pulls.review import ReviewFinding
from app.github.errors import GitHubRefusedError
from app.github.reads.threads import ReviewThread
from app.github.writes.outbox import OutboxWriter
from app.github.writes.posts import ReplyToThread
from app.github.writes.threads import ResolveThreads

WRITER_REASON_PREFIX = "By `"  # Starts the reason of a finding that a writer dismissed.


async def explain_resolution(
    writer: OutboxWriter, number: int, thread: ReviewThread, finding: ReviewFinding, head: str = ""
) -> None:
    """Reply with the reason why `finding` is closed. `head` is the commit that resolved it."""
    location = f" in {head}" if head and finding.state == "resolved" else ""
    body = f"**{finding.state.capitalize()}{location}.** {finding.reason}".strip()
    with suppress(GitHubRefusedError):
        reply = ReplyToThread(number=number, thread=thread.id, body=body)
        await writer.send(f"resolution of {finding.id}", reply)


async def resolve_threads(writer: OutboxWriter, threads: Sequence[ReviewThread]) -> None:
    node_ids = tuple(thread.node_id for thread in threads)
    with suppress(GitHubRefusedError):
        # A review publishes again after its tests, which can close more findings.
        await writer.send("resolve", ResolveThreads(node_ids=node_ids), revise=True)
