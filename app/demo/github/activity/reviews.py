"""Reviews and review threads.

As on GitHub, one comment outside the diff rejects the whole review, and the error does not identify
the comment.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import msgspec

from app.demo.github.activity.events import emit_event
from app.demo.github.activity.issues import validate_comment
from app.demo.github.errors import create_unprocessable_error, validate_length
from app.demo.github.patches import ParsedPatch
from app.demo.github.payloads import posts
from app.demo.github.state.accounts import SimulatedAccount, format_node_id, get_current_time
from app.demo.github.state.records import (
    SimulatedPull,
    SimulatedReview,
    SimulatedReviewComment,
    SimulatedThread,
    ThreadPosition,
)

_STATES_BY_EVENT = {
    "APPROVE": "APPROVED",
    "REQUEST_CHANGES": "CHANGES_REQUESTED",
    "COMMENT": "COMMENTED",
}


class LineCommentBody(msgspec.Struct, forbid_unknown_fields=True):
    path: str
    line: int
    body: str
    side: Literal["LEFT", "RIGHT"] = "RIGHT"
    start_line: int | None = None
    start_side: Literal["LEFT", "RIGHT"] | None = None


async def submit_review(
    pull: SimulatedPull,
    author: SimulatedAccount,
    event: str,
    body: str,
    comments: Sequence[LineCommentBody],
    commit_id: str | None = None,
) -> SimulatedReview:
    commit_id = commit_id or pull.head_sha
    if commit_id not in pull.known_commits:
        raise create_unprocessable_error("The commitOID is not part of the pull request")
    if author is pull.author and event != "COMMENT":
        verb = "approve" if event == "APPROVE" else "request changes on"
        raise create_unprocessable_error(f"Review Can not {verb} your own pull request")
    if event != "APPROVE" and not body.strip():
        raise create_unprocessable_error("Review body is required for this event")
    validate_length("PullRequestReview", "body", body)
    patches = await pull.repository.git.diff(f"{pull.base_sha}...{commit_id}")
    threads = [_start_thread(patches, commit_id, comment) for comment in comments]
    for thread in threads:
        await _reposition_thread(pull, thread)
    pull.threads += threads
    thread_comments = [
        (thread, comment.body) for thread, comment in zip(threads, comments, strict=True)
    ]
    return _publish_review(pull, author, _STATES_BY_EVENT[event], body, commit_id, thread_comments)


def create_reply(
    parent: SimulatedReviewComment, author: SimulatedAccount, body: str
) -> SimulatedReviewComment:
    """Reply to `parent`. As on GitHub, a reply is a separate review with an empty body."""
    validate_comment("PullRequestReviewComment", body)
    pull = parent.review.pull
    return _publish_review(
        pull, author, "COMMENTED", "", pull.head_sha, [(parent.thread, body)]
    ).comments[0]


def get_thread_id(thread: SimulatedThread) -> str:
    return format_node_id("PRRT", thread.comments[0].id)


def set_resolved(thread: SimulatedThread, actor: SimulatedAccount, resolved: bool) -> None:
    if resolved == thread.resolved:
        return
    thread.resolved_by = actor if resolved else None
    pull = thread.comments[0].review.pull
    emit_event(
        pull.repository,
        f"pull_request_review_thread.{'resolved' if resolved else 'unresolved'}",
        actor,
        thread={
            "node_id": get_thread_id(thread),
            "comments": [posts.render_review_comment(comment) for comment in thread.comments],
        },
        pull_request=posts.render_pull_summary(pull),
    )


async def reposition_threads(pull: SimulatedPull) -> None:
    """Map each thread to the new head, or mark it outdated if its lines changed."""
    for thread in pull.threads:
        await _reposition_thread(pull, thread)


async def _reposition_thread(pull: SimulatedPull, thread: SimulatedThread) -> None:
    position = await _map_to_head(pull, thread.original)
    if position:
        patches = await pull.repository.git.diff(f"{pull.base_sha}...{pull.head_sha}")
        patch = patches.get(position.path)
        if not patch or not patch.find_hunk(position.side, position.line):
            position = None
    thread.current = position


async def _map_to_head(pull: SimulatedPull, original: ThreadPosition) -> ThreadPosition | None:
    """Return the position of `original` on the head of `pull`, or None if its lines changed."""
    position = replace(original, commit_id=pull.head_sha)
    if original.commit_id == pull.head_sha or original.side != "RIGHT":
        return position
    patches = await pull.repository.git.diff(original.commit_id, pull.head_sha)
    patch = next((patch for patch in patches.values() if patch.old_path == original.path), None)
    if patch is None:
        return position
    old_lines = range(original.start_line or original.line, original.line + 1)
    mapped_lines = [patch.map_line(line) for line in old_lines]
    unchanged_lines = [line for line in mapped_lines if line is not None]
    if not unchanged_lines or unchanged_lines != mapped_lines:
        return None
    start_line = unchanged_lines[0] if original.start_line else None
    return replace(position, path=patch.path, line=unchanged_lines[-1], start_line=start_line)


def _start_thread(
    patches: Mapping[str, ParsedPatch], commit_id: str, comment: LineCommentBody
) -> SimulatedThread:
    validate_comment("PullRequestReviewComment", comment.body)
    patch = patches.get(comment.path)
    if patch is None:
        raise create_unprocessable_error("Path could not be resolved")
    hunk = patch.find_hunk(comment.side, comment.line)
    if hunk is None:
        raise create_unprocessable_error("Line could not be resolved")
    start_side = None
    if comment.start_line is not None:
        start_side = comment.start_side or comment.side
        if start_side == comment.side and comment.start_line >= comment.line:
            raise create_unprocessable_error(
                "Pull request review thread start line must precede the end line."
            )
        if patch.find_hunk(start_side, comment.start_line) is not hunk:
            raise create_unprocessable_error(
                "Pull request review thread start line must be part of the same hunk as the line."
            )
    position = ThreadPosition(
        commit_id, comment.path, comment.line, comment.start_line, comment.side, start_side
    )
    return SimulatedThread(position, position, hunk.get_excerpt(comment.side, comment.line))


def _publish_review(
    pull: SimulatedPull,
    author: SimulatedAccount,
    state: str,
    body: str,
    commit_id: str,
    thread_comments: Sequence[tuple[SimulatedThread, str]],
) -> SimulatedReview:
    repo = pull.repository
    review = SimulatedReview(
        repository=repo, pull=pull, author=author, body=body, state=state, commit_id=commit_id
    )
    for thread, text in thread_comments:
        comment = SimulatedReviewComment(
            repository=repo, review=review, thread=thread, author=author, body=text
        )
        thread.comments.append(comment)
        review.comments.append(comment)
    pull.reviews.append(review)
    pull.updated_at = get_current_time()
    summary = posts.render_pull_summary(pull)
    # Unlike the API, webhooks have a lowercase state and a null body when it is empty.
    review_payload = posts.render_review(review) | {
        "state": state.lower(),
        "body": body or None,
    }
    emit_event(
        repo, "pull_request_review.submitted", author, review=review_payload, pull_request=summary
    )
    for comment in review.comments:
        emit_event(
            repo,
            "pull_request_review_comment.created",
            author,
            comment=posts.render_review_comment(comment),
            pull_request=summary,
        )
    return review
