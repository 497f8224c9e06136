"""Issues, and the labels, comments and reactions that pull requests have too."""

from collections.abc import Iterable, Sequence
from typing import Any

from app.demo.github.activity.events import emit_event
from app.demo.github.errors import ApiResponseError, create_validation_error, validate_length
from app.demo.github.payloads import Json, posts
from app.demo.github.state.accounts import SimulatedAccount, get_current_time
from app.demo.github.state.records import (
    SimulatedComment,
    SimulatedIssue,
    SimulatedIssueEvent,
    SimulatedLabel,
    SimulatedPost,
    SimulatedPull,
    SimulatedReaction,
)
from app.demo.github.state.repository import SimulatedRepository

_MAX_LABELS = 100
# Maps a webhook action to the issue event that GitHub records for it.
_ISSUE_EVENTS_BY_ACTION = {
    **{
        action: action
        for action in ("labeled", "unlabeled", "closed", "reopened", "ready_for_review")
    },
    "converted_to_draft": "convert_to_draft",
    "dequeued": "removed_from_merge_queue",
}


def record_and_emit_issue_event(
    issue: SimulatedIssue, action: str, actor: SimulatedAccount, **details: Any
) -> None:
    """Record the issue event for `action`, if it has one, and send the webhook."""
    issue.updated_at = get_current_time()
    is_renamed = "title" in details.get("changes", ())
    event_name = "renamed" if is_renamed else _ISSUE_EVENTS_BY_ACTION.get(action)
    if event_name:
        label = details.get("label", {}).get("name")
        event_id = issue.repository.site.next_id()
        issue.events.append(SimulatedIssueEvent(event_id, issue, event_name, actor, label))
    if isinstance(issue, SimulatedPull):
        details |= {"number": issue.number, "pull_request": posts.render_pull(issue)}
        emit_event(issue.repository, f"pull_request.{action}", actor, **details)
    else:
        emit_event(
            issue.repository, f"issues.{action}", actor, issue=posts.render_issue(issue), **details
        )


def validate_title_and_body(resource: str, title: str | None, body: str | None) -> None:
    if title is not None and not title.strip():
        raise create_validation_error(resource, "title", "missing_field")
    validate_length(resource, "title", title, 256)
    validate_length(resource, "body", body)


def open_issue(
    repo: SimulatedRepository,
    author: SimulatedAccount,
    title: str,
    body: str,
    labels: Iterable[str] = (),
) -> SimulatedIssue:
    if not repo.has_issues:
        raise ApiResponseError(410, "Issues has been disabled in this repository.")
    validate_title_and_body("Issue", title, body)
    names = _get_or_create_label_names(repo, labels)
    issue = SimulatedIssue(
        repository=repo,
        number=repo.next_number,
        author=author,
        title=title,
        body=body,
        labels=names,
    )
    repo.issues_by_number[issue.number] = issue
    record_and_emit_issue_event(issue, "opened", author)
    for name in names:
        _emit_label_event(issue, "labeled", author, name)
    return issue


def edit_issue(
    issue: SimulatedIssue,
    actor: SimulatedAccount,
    *,
    title: str | None = None,
    body: str | None = None,
) -> None:
    validate_title_and_body("Issue", title, body)
    changes = _update_body(issue, body)
    if title is not None and title != issue.title:
        changes["title"] = {"from": issue.title}
        issue.title = title
    if changes:
        record_and_emit_issue_event(issue, "edited", actor, changes=changes)


def set_state(
    issue: SimulatedIssue, actor: SimulatedAccount, state: str, reason: str | None = None
) -> None:
    if state == issue.state:
        return
    is_closing = state == "closed"
    if isinstance(issue, SimulatedPull):
        has_head_moved = issue.source.branches.get(issue.head) != issue.head_sha
        if not is_closing and (issue.merged or has_head_moved):
            message = "state cannot be changed. The head has moved or merged."
            raise create_validation_error("PullRequest", "state", "custom", message)
    elif is_closing:
        issue.state_reason = reason or "completed"
    else:
        issue.state_reason = "reopened"
    issue.state = state
    issue.closed_at = get_current_time() if is_closing else None
    record_and_emit_issue_event(issue, "closed" if is_closing else "reopened", actor)


def create_label(
    repo: SimulatedRepository, name: str, color: str = "ededed", description: str | None = None
) -> SimulatedLabel:
    validate_length("Label", "name", name, 50)
    validate_length("Label", "description", description, 100)
    if name.lower() in repo.labels:
        raise create_validation_error("Label", "name", "already_exists")
    repo.labels[name.lower()] = SimulatedLabel(repo.site.next_id(), name, color, description)
    return repo.labels[name.lower()]


def add_labels(issue: SimulatedIssue, actor: SimulatedAccount, names: Iterable[str]) -> None:
    for name in _get_or_create_label_names(issue.repository, [*issue.labels, *names])[
        len(issue.labels) :
    ]:
        issue.labels.append(name)
        _emit_label_event(issue, "labeled", actor, name)


def set_labels(issue: SimulatedIssue, actor: SimulatedAccount, names: Sequence[str]) -> None:
    for name in [name for name in issue.labels if name.lower() not in map(str.lower, names)]:
        remove_label(issue, actor, name)
    add_labels(issue, actor, names)


def remove_label(issue: SimulatedIssue, actor: SimulatedAccount, name: str) -> None:
    label = issue.repository.labels.get(name.lower())
    if label is None or label.name not in issue.labels:
        raise ApiResponseError(404, "Label does not exist")
    issue.labels.remove(label.name)
    _emit_label_event(issue, "unlabeled", actor, name)


def create_comment(issue: SimulatedIssue, author: SimulatedAccount, body: str) -> SimulatedComment:
    validate_comment("IssueComment", body)
    comment = SimulatedComment(repository=issue.repository, issue=issue, author=author, body=body)
    issue.comments.append(comment)
    _emit_comment_event(comment, "created", author)
    return comment


def edit_comment(comment: SimulatedComment, actor: SimulatedAccount, body: str) -> None:
    validate_comment("IssueComment", body)
    if changes := _update_body(comment, body):
        _emit_comment_event(comment, "edited", actor, changes=changes)


def delete_comment(comment: SimulatedComment, actor: SimulatedAccount) -> None:
    comment.issue.comments.remove(comment)
    del comment.repository.site.posts[comment.node_id]
    _emit_comment_event(comment, "deleted", actor)


def validate_comment(resource: str, body: str) -> None:
    if not body.strip():
        raise create_validation_error(resource, "body", "custom", "Body cannot be blank")
    validate_length(resource, "body", body)


def add_reaction(post: SimulatedPost, author: SimulatedAccount, content: str) -> SimulatedReaction:
    """Add a reaction, or return the author's identical one. GitHub sends no webhook for it."""
    for reaction in post.reactions:
        if (reaction.author, reaction.content) == (author, content):
            return reaction
    post.reactions.append(SimulatedReaction(post.repository.site.next_id(), author, content))
    return post.reactions[-1]


def _get_or_create_label_names(repo: SimulatedRepository, names: Iterable[str]) -> list[str]:
    """Return `names` in the repository's letter case, creating the labels that do not exist."""
    canonical_names = list(
        dict.fromkeys(
            (repo.labels.get(name.lower()) or create_label(repo, name)).name for name in names
        )
    )
    if len(canonical_names) > _MAX_LABELS:
        raise create_validation_error(
            "Issue", "labels", "custom", f"Issues cannot have more than {_MAX_LABELS} labels"
        )
    return canonical_names


def _update_body(post: SimulatedPost, body: str | None) -> Json:
    """Set the body of `post`, and return the `changes` object for the webhook."""
    if body is None or body == post.body:
        return {}
    post.earlier_bodies.append(post.body)
    post.body = body
    post.updated_at = get_current_time()
    post.edited_at = get_current_time()
    post.edit_times.append(post.edited_at)
    return {"body": {"from": post.earlier_bodies[-1]}}


def _emit_label_event(
    issue: SimulatedIssue, action: str, actor: SimulatedAccount, name: str
) -> None:
    record_and_emit_issue_event(
        issue,
        action,
        actor,
        label=posts.render_label(issue.repository, issue.repository.labels[name.lower()]),
    )


def _emit_comment_event(
    comment: SimulatedComment, action: str, actor: SimulatedAccount, **details: Any
) -> None:
    comment.issue.updated_at = get_current_time()
    details |= {
        "issue": posts.render_issue(comment.issue),
        "comment": posts.render_comment(comment),
    }
    emit_event(comment.repository, f"issue_comment.{action}", actor, **details)
