"""Reads and updates a pull request's review record, and applies the review settings."""

import re
from collections.abc import Callable, Sequence

from app.domain.records.pulls.review import ReviewRecord
from app.domain.severity import Severity
from app.github.models import Pull
from app.github.reads.repository import RepositoryApi
from app.github.reads.threads import ReviewThread
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.execution.invocation import Invocation
from app.jobs.limits.request_filter import normalize_login
from app.settings.sections.repository import RepositorySettings
from app.text.markdown import format_code
from bots.shared.review_settings import ReviewSettings

FINDING_ID_PATTERN = re.compile(r"\*\*(F\d+) · ")  # The start of a finding's comment.


def get_review_settings(invocation: Invocation) -> ReviewSettings:
    return invocation.context.settings.get_section_as("review", ReviewSettings)


def get_blocking_severity(settings: RepositorySettings) -> Severity:
    return settings.get_section_as("review", ReviewSettings).block_at


async def load_review_record(invocation: Invocation, number: int) -> ReviewRecord:
    key = ReviewRecord.get_key(number, shadow=invocation.context.writer.shadow)
    return await invocation.context.records.get(ReviewRecord, key) or ReviewRecord()


async def update_review_record(
    invocation: Invocation, change: Callable[[ReviewRecord], ReviewRecord]
) -> ReviewRecord:
    key = ReviewRecord.get_key(invocation.subject.number, shadow=invocation.context.writer.shadow)
    return await invocation.context.records.update(ReviewRecord, key, change)


def get_effective_review_key(caller: Invocation | GitHubJob, number: int) -> str:
    """Return the key of the review record that a bot other than the review bot must use.

    A live bot never relies on a shadow review. A bot in shadow mode may rely on a live review.
    """
    settings = caller.context.settings
    is_review_in_shadow = settings.shadow or settings.get_section("review").shadow
    return ReviewRecord.get_key(number, shadow=caller.context.writer.shadow and is_review_in_shadow)


async def load_effective_review_record(caller: Invocation | GitHubJob, number: int) -> ReviewRecord:
    key = get_effective_review_key(caller, number)
    return await caller.context.records.get(ReviewRecord, key) or ReviewRecord()


def get_auto_review_skip_reason(settings: ReviewSettings, pull: Pull) -> str | None:
    """Return why `review.auto` skips `pull`, or None. The job applies `review.paths` later."""
    if pull.draft and not settings.drafts:
        return "It is a draft."
    if normalize_login(pull.user.login) in map(normalize_login, settings.exclude_authors):
        return f"{format_code(pull.user.login)} is in `review.exclude_authors`."
    for label in settings.exclude_labels:
        if label.lower() in pull.labels:
            return f"Its label {format_code(label)} is in `review.exclude_labels`."
    if settings.labels and not any(label.lower() in pull.labels for label in settings.labels):
        return "It has none of the labels in `review.labels`."
    return None


def index_finding_threads(
    github: RepositoryApi, threads: Sequence[ReviewThread]
) -> dict[str, ReviewThread]:
    """Return the threads by finding id. Anyone can imitate a finding, so only the App's count."""
    threads_by_id = {}
    for thread in threads:
        is_own = thread.author.login == github.app.login
        if is_own and (match := FINDING_ID_PATTERN.match(thread.comments[0].body)):
            threads_by_id[match[1]] = thread
    return threads_by_id
