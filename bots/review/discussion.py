"""Reads the review threads and requests for changes that a review must address."""

import asyncio

from pydantic import Field

from app.core.model import Model
from app.domain.context.discussion import Discussion
from app.domain.records.pulls.review import ReviewerConcern, ReviewFinding
from app.github.reads.repository import RepositoryApi
from app.github.reads.threads import ReviewThread, ThreadComment, list_review_threads
from app.text.mentions import starts_with_mention
from bots.shared.review_state import index_finding_threads


class ThreadReply(Model):
    author: str
    writer: bool  # Whether `author` has write access.
    text: str
    id: int = 0


class DiscussionTopic(Model):
    """An earlier finding or a writer's concern, as it is shown to the reviewer."""

    id: str
    path: str = ""
    line: int | None = None
    opening: str
    replies: tuple[ThreadReply, ...] = ()
    latest_comment_id: int = Field(default=0, alias="latest")
    thread_id: int = 0


class ReviewDiscussion(Model):
    concerns: tuple[ReviewerConcern, ...]  # Writers' unresolved threads and requests for changes.
    topics: dict[str, DiscussionTopic]  # By id, for `concerns` and for the threads of findings.
    threads: dict[str, ReviewThread]  # By finding id.


async def fetch_discussion(github: RepositoryApi, number: int) -> ReviewDiscussion:
    threads, change_requests = await asyncio.gather(
        list_review_threads(github, number), github.list_change_requests(number)
    )
    app_slug = github.app.slug
    finding_threads = index_finding_threads(github, threads)
    human_threads = [thread for thread in threads if _may_be_concern(thread, app_slug)]
    logins = {request.user.login for request in change_requests}
    logins.update(thread.resolved_by for thread in human_threads if thread.resolved_by)
    for thread in (*finding_threads.values(), *human_threads):
        logins.update(comment.author.login for comment in _list_human_comments(thread, app_slug))
    writers = {
        login
        for login in sorted(logins)
        if not login.endswith("[bot]") and await github.can_write(login)
    }

    topics = [
        _create_thread_topic(finding_id, thread, writers, app_slug)
        for finding_id, thread in finding_threads.items()
    ]
    concerns = []
    for thread in human_threads:
        # The pull request's author can resolve any thread, so only a writer's resolution counts.
        is_resolved = thread.resolved and thread.resolved_by in writers
        if thread.author.login in writers and not is_resolved:
            concern = ReviewerConcern(
                id=f"C{thread.id}", author=thread.author.login, url=thread.comments[0].url
            )
            concerns.append(concern)
            topics.append(_create_thread_topic(concern.id, thread, writers, app_slug))
    for request in change_requests:
        login = request.user.login
        if login in writers:
            concern = ReviewerConcern(id=f"R{request.id}", author=login, url=request.html_url)
            concerns.append(concern)
            opening = f"{login} requested changes.\n\n{request.body}"
            topics.append(
                DiscussionTopic(id=concern.id, opening=opening, latest_comment_id=request.id)
            )
    return ReviewDiscussion(
        concerns=tuple(concerns),
        topics={topic.id: topic for topic in topics},
        threads=finding_threads,
    )


def create_finding_topic(
    finding: ReviewFinding, head: str, thread_topic: DiscussionTopic | None
) -> DiscussionTopic:
    return DiscussionTopic(
        id=finding.id,
        path=finding.path,
        line=finding.line if finding.commit == head else None,
        opening=f"{finding.severity}: {finding.title}\n\n{finding.body}",
        replies=thread_topic.replies if thread_topic else (),
        latest_comment_id=thread_topic.latest_comment_id if thread_topic else 0,
        thread_id=thread_topic.thread_id if thread_topic else 0,
    )


def restore_replies_at_trigger(topic: DiscussionTopic, discussion: Discussion) -> DiscussionTopic:
    """Give `topic` its people's replies as they were at the trigger.

    A certificate must answer every writer, so it also keeps the writers' later replies.
    """
    if not topic.thread_id:
        return topic
    thread = discussion.find_thread(topic.thread_id)
    replies = {
        post.id: ThreadReply(
            id=post.id, author=post.author, writer=post.role == "writer", text=post.text
        )
        for post in (thread.posts if thread else ())
        if post.id != topic.thread_id and post.role in ("writer", "outsider")
    }
    for reply in topic.replies:
        if reply.writer:
            replies.setdefault(reply.id, reply)
    return topic.replace(replies=tuple(replies[reply_id] for reply_id in sorted(replies)))


def _may_be_concern(thread: ReviewThread, app_slug: str) -> bool:
    if thread.author.is_bot or starts_with_mention(thread.comments[0].body, app_slug):
        return False
    return not (thread.resolved and thread.resolved_by == thread.author.login)


def _list_human_comments(thread: ReviewThread, app_slug: str) -> list[ThreadComment]:
    return [
        comment
        for comment in thread.comments
        if not comment.author.is_bot and not starts_with_mention(comment.body, app_slug)
    ]


def _create_thread_topic(
    topic_id: str, thread: ReviewThread, writers: set[str], app_slug: str
) -> DiscussionTopic:
    comments = _list_human_comments(thread, app_slug)
    replies = tuple(
        ThreadReply(
            author=comment.author.login,
            writer=comment.author.login in writers,
            text=comment.body,
            id=comment.id,
        )
        for comment in comments
        if comment.id != thread.id
    )
    return DiscussionTopic(
        id=topic_id,
        path=thread.path,
        line=thread.line,
        opening=f"{thread.author.login} wrote:\n\n{thread.comments[0].body}",
        replies=replies,
        latest_comment_id=comments[-1].id if comments else 0,
        thread_id=thread.id,
    )
