"""Collects what a repair round must address on a pull request, other than merge conflicts."""

import asyncio
import re
from collections.abc import Callable, Collection, Sequence
from typing import Literal

from pydantic import Field

from app.core.errors import JanitorError
from app.core.model import Model
from app.domain.ci.status import CiCheck
from app.domain.commands import FIX_COMMAND
from app.domain.context.discussion import Discussion, DiscussionPost, DiscussionThread
from app.domain.records.pulls.review import ReviewFinding
from app.github.reads.ci import fetch_job_log, fetch_test_checks
from app.github.reads.repository import RepositoryApi
from app.jobs.delivery.github_job import GitHubJob
from app.text.markdown import format_code
from app.text.mentions import get_mention_pattern
from bots.shared.review_state import FINDING_ID_PATTERN

MAX_CONCERN_CHARACTERS = 6000  # For each concern in a prompt.
MIN_COMMENT_CHARACTERS = MAX_CONCERN_CHARACTERS // 6  # For each comment of a long thread.
MAX_CHECK_LOGS = 5


class RepairConcern(Model):
    kind: Literal["finding", "thread", "review", "conversation", "check", "guidance", "conflicts"]
    key: str  # The review's ID for it, if any. A thread's key also names its last comment.
    label: str  # One line of Markdown.
    text: str = ""
    path: str = ""
    line: int | None = None
    thread: int | None = None  # The review thread that gets the reply.
    log: str = ""
    suggestion: str | None = None
    reproduction: dict[str, str] = Field(default_factory=dict)

    @property
    def is_from_writer(self) -> bool:
        return self.kind in ("thread", "review", "conversation", "guidance")


async def collect_concerns(
    job: GitHubJob,
    number: int,
    findings: Sequence[ReviewFinding],
    *,
    include_writer_requests: bool,
    settled_keys: Collection[str],
) -> list[RepairConcern]:
    """Return concerns for `findings`, writers' reviews, failing checks and writers' comments.

    A writer's request is skipped if its key is in `settled_keys`.
    """
    github = job.context.github
    discussion, checks = await asyncio.gather(
        job.get_discussion(), fetch_test_checks(github, job.start.commit)
    )
    if discussion is None or not discussion.is_available:
        raise JanitorError(
            f"GitHub did not return the reviews of #{number}.",
            "Check the App's permissions with `janitor doctor`.",
        )
    open_threads = [thread for thread in discussion.threads if not thread.is_resolved]
    threads_by_finding = {_parse_finding_id(thread): thread for thread in open_threads}
    concerns = [
        create_finding_concern(finding, threads_by_finding.get(finding.id)) for finding in findings
    ]
    if include_writer_requests:
        finding_thread_ids = {concern.thread for concern in concerns}
        threads = [thread for thread in open_threads if thread.id not in finding_thread_ids]
        requests = _list_writer_requests(job, discussion, threads)
        concerns += [concern for concern in requests if concern.key not in settled_keys]

    failing_checks = [check for check in checks if check.is_code_failure]
    check_concerns = await asyncio.gather(
        *(
            _create_check_concern(github, check, include_log=index < MAX_CHECK_LOGS)
            for index, check in enumerate(failing_checks)
        )
    )
    concerns += check_concerns
    if include_writer_requests and job.request.is_user_initiated:
        conversation = _find_conversation_concern(discussion, github.app.slug)
        if conversation and conversation.key not in settled_keys:
            concerns.append(conversation)
    return concerns


def _list_writer_requests(
    job: GitHubJob, discussion: Discussion, threads: Sequence[DiscussionThread]
) -> list[RepairConcern]:
    github = job.context.github
    pull_url = f"{github.web_url}/pull/{discussion.number}"
    other_commands = {command.name.split()[0] for command in job.context.registry.public_commands}
    other_commands.remove(FIX_COMMAND)

    def is_request(post: DiscussionPost) -> bool:
        command_word = get_command_word(post.text, github.app.slug)
        return post.role == "writer" and command_word not in other_commands

    concerns = [create_thread_concern(thread, pull_url, is_request) for thread in threads]
    concerns += [
        create_review_concern(post, pull_url)
        for post in discussion.posts
        if post.role == "writer" and post.review_state == "changes_requested"
    ]
    return list(filter(None, concerns))


def _find_conversation_concern(discussion: Discussion, app_slug: str) -> RepairConcern | None:
    """Return one concern for all of the writers' comments. The discussion section shows them."""
    mention_pattern = get_mention_pattern(app_slug)
    thread_authors = {thread.posts[0].author for thread in discussion.threads}

    def may_be_request(post: DiscussionPost) -> bool:
        if post.role != "writer":
            return False
        # An earlier message to Janitor has had its answer.
        if mention_pattern.search(post.text):
            return post.is_trigger and post.kind == "comment"
        # The body of a review with threads only introduces them.
        is_general_review = post.review_state == "commented" and post.author not in thread_authors
        return post.kind == "comment" or is_general_review

    posts = list(filter(may_be_request, discussion.posts))
    if not posts:
        return None
    return RepairConcern(
        kind="conversation",
        key=f"conversation up to {posts[-1].id}",
        label="What maintainers asked for in the conversation",
    )


def get_command_word(text: str, app_slug: str) -> str:
    """Return the word after the mention that starts `text`, or "" if none starts it."""
    mention = get_mention_pattern(app_slug).match(text)
    word = re.match(r"\s*([\w-]+)", text[mention.end() :]) if mention else None
    return word[1].lower() if word else ""


def _parse_finding_id(thread: DiscussionThread) -> str | None:
    """Anyone can imitate a finding, so only Janitor's own posts count."""
    first_post = thread.posts[0]
    match = FINDING_ID_PATTERN.match(first_post.text)
    return match[1] if match and first_post.role == "janitor" else None


def create_finding_concern(
    finding: ReviewFinding, thread: DiscussionThread | None = None
) -> RepairConcern:
    # Janitor's own answers are included, because a writer's next reply may refer to them.
    later_posts = thread.posts[1:] if thread else ()
    replies = [post for post in later_posts if post.role in ("writer", "janitor")]
    if not any(post.role == "writer" for post in replies):
        replies = []
    location = thread if thread and thread.line else finding
    label = f"{finding.id} · {finding.severity} · {finding.title}"
    if location.path:
        label += f" ({format_code(f'{location.path}:{location.line}')})"
    body = finding.body[:MAX_CONCERN_CHARACTERS]
    return RepairConcern(
        kind="finding",
        key=finding.id,
        label=label,
        text=f"{finding.title}\n\n{body}\n\n{_format_comments(replies)}".strip(),
        path=location.path,
        line=location.line,
        thread=thread.id if thread else None,
        suggestion=finding.suggestion,
        reproduction=finding.reproduction,
    )


def create_thread_concern(
    thread: DiscussionThread, pull_url: str, is_request: Callable[[DiscussionPost], bool]
) -> RepairConcern | None:
    """Return a concern with the posts that are requests, or None if the first one is not.

    A writer who gives the command in a thread adopts its first comment, whoever wrote it.
    """
    first_post = thread.posts[0]
    if not (thread.has_trigger or is_request(first_post)):
        return None
    posts = [first_post, *filter(is_request, thread.posts[1:])]
    author = format_code(first_post.author)
    location = format_code(f"{thread.path}:{thread.line}" if thread.line else thread.path)
    return RepairConcern(
        kind="thread",
        key=f"C{thread.id} up to {posts[-1].id}",
        label=f"[The thread]({pull_url}#discussion_r{thread.id}) of {author} on {location}",
        text=_format_comments(posts),
        path=thread.path,
        line=thread.line,
        thread=thread.id,
    )


def create_review_concern(review: DiscussionPost, pull_url: str) -> RepairConcern:
    url = f"{pull_url}#pullrequestreview-{review.id}"
    return RepairConcern(
        kind="review",
        key=f"R{review.id}",
        label=f"[The changes]({url}) that {format_code(review.author)} requested",
        text=review.text[:MAX_CONCERN_CHARACTERS],
    )


def create_guidance_concern(text: str) -> RepairConcern:
    return RepairConcern(
        kind="guidance", key="guidance", label="What the command asked for", text=text
    )


async def _create_check_concern(
    github: RepositoryApi, check: CiCheck, *, include_log: bool
) -> RepairConcern:
    summary = check.summary[:MAX_CONCERN_CHARACTERS]
    return RepairConcern(
        kind="check",
        key=f"check {check.name}",
        label=f"The failing check {format_code(check.name)}",
        text=f"{check.name}: {check.conclusion}\n\n{summary}".strip(),
        log=await fetch_job_log(github, check.job) if check.job and include_log else "",
    )


def _format_comments(comments: Sequence[DiscussionPost]) -> str:
    if not comments:
        return ""
    max_characters = max(MAX_CONCERN_CHARACTERS // len(comments), MIN_COMMENT_CHARACTERS)
    return "\n\n".join(
        f"{comment.author} wrote:\n{comment.text[:max_characters]}" for comment in comments
    )
