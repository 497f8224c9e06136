"""Detects whether a job's prompts contained text by someone without write access."""

import re

from app.core.requests import Actor
from app.domain.records.pulls.ci_hold import CiHold
from app.github.errors import GitHubRefusedError
from app.github.reads.threads import list_review_threads
lazy from app.jobs.delivery.github_job import GitHubJob

DELETED_USER = Actor(login="ghost")  # GitHub's placeholder for an unknown author.
CLOSED_ISSUE_PATTERN = re.compile(r"^Closes #(\d+)\s*$", re.MULTILINE)  # As Janitor writes it.


async def has_outsider_text(job: GitHubJob) -> bool:
    """Return whether the job's agent read an outsider's text, or a change that such text led to.

    Admitting the issue does not count: that accepts the goal, but nobody has read the code yet.
    """
    if not job.needs_agent:
        return False
    discussion = job.stored_discussion
    if discussion and discussion.has_outsider_text:
        return True
    for number in {job.request.number, job.start.pull}:
        if number and await job.records.get(CiHold, number):
            return True
    authors = {
        author
        for author in await _read_authors(job)
        if author.login != job.context.github.app.login
    }
    writers = await job.context.github.filter_writers(authors - {DELETED_USER})
    return any(author.login not in writers for author in authors)


async def _read_authors(job: GitHubJob) -> list[Actor]:
    """Return the authors of the texts that reach a prompt regardless of their permissions."""
    subject = job.request.subject
    if subject is None:
        return []
    authors = [subject.author or await _fetch_author(job, subject.number)]
    # Janitor's pull request for an outsider's issue has no hold if it predates the hold feature.
    if authors[0].login == job.context.github.app.login:
        issue_numbers = map(int, CLOSED_ISSUE_PATTERN.findall(subject.body))
        authors += [await _fetch_author(job, number) for number in issue_numbers]
    post = job.request.post
    if post and post.thread:  # A command in a review thread adopts its first comment.
        threads = await list_review_threads(job.context.github, subject.number)
        authors.append(
            next((thread.author for thread in threads if thread.id == post.thread), DELETED_USER)
        )
    return authors


async def _fetch_author(job: GitHubJob, number: int) -> Actor:
    try:
        return (await job.context.github.fetch_issue(number)).user.to_actor()
    except GitHubRefusedError:  # The issue is deleted.
        return DELETED_USER
