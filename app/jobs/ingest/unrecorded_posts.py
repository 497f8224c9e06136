"""Detects an event that was answered after the backup from which the database was restored.

A label or an opened issue gets no 👀, and its webhook and its listing share no id. The evidence
is therefore a later post by the App that the outbox has no record of.
"""

from datetime import datetime
from functools import partial

from app.core.requests import JobRequest, Subject
from app.github.models import CheckRun, GitHubPost
from app.github.reads.repository import RepositoryApi, format_timestamp
from app.github.writes.base import WriteResult, compute_marker_id
from app.github.writes.outbox import MAX_CLOCK_SKEW
from app.store.database import Database
from app.store.queries.outbox import list_receipts_since


class _DatedComment(GitHubPost):
    created_at: datetime


class _DatedCheckRun(CheckRun):
    started_at: datetime | None = None


async def has_unrecorded_answer(
    github: RepositoryApi, database: Database, request: JobRequest
) -> bool:
    if request.subject is None:
        return False
    # GitHub is read first: a write is recorded before it is sent.
    posts = await _list_app_posts(github, request.subject, request.at)
    if not posts:
        return False
    receipts = await database.run(
        partial(list_receipts_since, github.repository.id, request.at - MAX_CLOCK_SKEW)
    )
    recorded_ids = {WriteResult.model_validate(receipt).id for _, receipt in receipts if receipt}
    pending_markers = [compute_marker_id(key) for key, receipt in receipts if not receipt]
    return any(
        post_id not in recorded_ids and not any(marker in text for marker in pending_markers)
        for post_id, text in posts
    )


async def _list_app_posts(
    github: RepositoryApi, subject: Subject, since: datetime
) -> list[tuple[int, str]]:
    """Return the id, and the text with the marker, of the App's new comments and check runs."""
    comments = await github.list_models(
        _DatedComment, f"/issues/{subject.number}/comments", since=format_timestamp(since)
    )
    posts = [
        (comment.id, comment.body)
        for comment in comments
        if comment.user.login == github.app.login and comment.created_at >= since
    ]
    if subject.head_sha:
        runs = await github.list_models(
            _DatedCheckRun, f"/commits/{subject.head_sha}/check-runs", "check_runs"
        )
        posts += [
            (run.id, run.external_id)
            for run in runs
            if run.app_id == github.app.id and run.started_at and run.started_at >= since
        ]
    return posts
