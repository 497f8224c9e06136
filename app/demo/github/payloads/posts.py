"""Issues, pull requests, reviews and comments as JSON."""

from urllib.parse import quote

from app.demo.github import protections
from app.demo.github.payloads import Json, accounts, format_timestamp
from app.demo.github.state.accounts import format_node_id
from app.demo.github.state.records import (
    SimulatedComment,
    SimulatedIssue,
    SimulatedIssueEvent,
    SimulatedLabel,
    SimulatedPost,
    SimulatedPull,
    SimulatedReaction,
    SimulatedReview,
    SimulatedReviewComment,
)
from app.demo.github.state.repository import SimulatedRepository

REACTION_NAMES = ("+1", "-1", "laugh", "hooray", "confused", "heart", "rocket", "eyes")


def render_label(repo: SimulatedRepository, record: SimulatedLabel) -> Json:
    return {
        "id": record.id,
        "node_id": format_node_id("LA", record.id),
        "url": f"{repo.url}/labels/{quote(record.name, safe='')}",
        "name": record.name,
        "color": record.color,
        "default": False,
        "description": record.description,
        "archived_at": None,
        "archived_by": None,
    }


def render_labels(record: SimulatedIssue) -> list[Json]:
    return [
        render_label(record.repository, record.repository.labels[name.lower()])
        for name in record.labels
    ]


def render_reaction(repo: SimulatedRepository, record: SimulatedReaction) -> Json:
    return {
        "id": record.id,
        "node_id": format_node_id("REA", record.id),
        "user": accounts.render_user_or_null(repo.site, record.author),
        "content": record.content,
        "created_at": format_timestamp(record.created_at),
    }


def get_html_url(record: SimulatedIssue) -> str:
    path = "pull" if isinstance(record, SimulatedPull) else "issues"
    return f"{record.repository.html_url}/{path}/{record.number}"


def render_issue(record: SimulatedIssue) -> Json:
    repo = record.repository
    url = f"{repo.url}/issues/{record.number}"
    body = {
        "url": url,
        **_render_issue_fields(record),
        "repository_url": repo.url,
        "labels_url": f"{url}/labels{{/name}}",
        **{f"{name}_url": f"{url}/{name}" for name in ("comments", "events", "timeline")},
        "comments": len(record.comments),
        "reactions": _render_reactions(record, url),
        "performed_via_github_app": _render_author_app(record),
        "state_reason": record.state_reason,
    }
    if isinstance(record, SimulatedPull):
        html_url = get_html_url(record)
        links = {
            "url": _get_pull_url(record),
            "html_url": html_url,
            "diff_url": f"{html_url}.diff",
            "patch_url": f"{html_url}.patch",
        }
        body |= {
            "draft": record.draft,
            "pull_request": links | {"merged_at": _format_merged_at(record)},
        }
    return body


def render_issue_event(record: SimulatedIssueEvent) -> Json:
    repo = record.issue.repository
    return {
        "id": record.id,
        "node_id": format_node_id("IE", record.id),
        "url": f"{repo.url}/issues/events/{record.id}",
        "actor": accounts.render_user_or_null(repo.site, record.actor),
        "event": record.name,
        "commit_id": None,
        "commit_url": None,
        "created_at": format_timestamp(record.created_at),
        "issue": render_issue(record.issue),
        **({"label": {"name": record.label, "color": "ededed"}} if record.label else {}),
    }


def render_comment(record: SimulatedComment) -> Json:
    url = f"{record.repository.url}/issues/comments/{record.id}"
    return {
        "url": url,
        "html_url": f"{get_html_url(record.issue)}#issuecomment-{record.id}",
        "issue_url": f"{record.repository.url}/issues/{record.issue.number}",
        **_render_post_fields(record),
        **_render_timestamps(record),
        "reactions": _render_reactions(record, url),
        "performed_via_github_app": _render_author_app(record),
    }


def render_pull_summary(record: SimulatedPull) -> Json:
    """Render a pull request for lists and review events, without counts or mergeability."""
    repo = record.repository
    url = _get_pull_url(record)
    html_url = get_html_url(record)
    links = {
        "issue": f"{repo.url}/issues/{record.number}",
        "comments": f"{repo.url}/issues/{record.number}/comments",
        "review_comments": f"{url}/comments",
        "review_comment": f"{repo.url}/pulls/comments{{/number}}",
        "commits": f"{url}/commits",
        "statuses": f"{repo.url}/statuses/{record.head_sha}",
    }
    return {
        "url": url,
        **_render_issue_fields(record),
        "user": accounts.render_user(repo.site, record.author),
        "diff_url": f"{html_url}.diff",
        "patch_url": f"{html_url}.patch",
        **{f"{name}_url": link for name, link in links.items()},
        "merged_at": _format_merged_at(record),
        "merge_commit_sha": record.merge_commit,
        "requested_reviewers": [],
        "requested_teams": [],
        "draft": record.draft,
        "head": _render_branch(record.source, record.head, record.head_sha),
        "base": _render_branch(repo, record.base, record.base_sha),
        "_links": _render_links(self=url, html=html_url, **links),
        "auto_merge": None,
    }


def render_pull(record: SimulatedPull) -> Json:
    mergeable = (
        record.merges_cleanly.get(record.base_and_head_shas) if record.state == "open" else None
    )
    return {
        **render_pull_summary(record),
        **({"stack": _render_stack(record)} if record.stack else {}),
        "merged": record.merged,
        "mergeable": mergeable,
        "rebaseable": mergeable,
        "mergeable_state": protections.get_mergeable_state(record, mergeable),
        "merged_by": accounts.render_user_or_null(record.repository.site, record.merged_by),
        "comments": len(record.comments),
        "review_comments": len(record.review_comments),
        "maintainer_can_modify": False,
        "commits": len(record.commits),
        "additions": record.additions,
        "deletions": record.deletions,
        "changed_files": record.changed_files,
    }


def _render_stack(record: SimulatedPull) -> Json:
    bottom = record.stack[0]
    return {
        "base": {"ref": bottom.base, "sha": bottom.base_sha},
        "size": len(record.stack),
        "position": record.stack.index(record) + 1,
    }


def render_review(record: SimulatedReview) -> Json:
    html_url = f"{get_html_url(record.pull)}#pullrequestreview-{record.id}"
    return {
        **_render_post_fields(record),
        "state": record.state,
        "html_url": html_url,
        "pull_request_url": _get_pull_url(record.pull),
        "_links": _render_links(html=html_url, pull_request=_get_pull_url(record.pull)),
        "submitted_at": format_timestamp(record.created_at),
        "commit_id": record.commit_id,
    }


def render_review_comment(record: SimulatedReviewComment) -> Json:
    thread = record.thread
    parent = record.review.pull
    original = thread.original
    current = thread.current
    url = f"{record.repository.url}/pulls/comments/{record.id}"
    html_url = f"{get_html_url(parent)}#discussion_r{record.id}"
    return {
        "url": url,
        "pull_request_review_id": record.review.id,
        **_render_post_fields(record),
        **_render_timestamps(record),
        "diff_hunk": thread.diff_hunk,
        "path": record.path,
        "commit_id": (current or original).commit_id,
        "original_commit_id": original.commit_id,
        "html_url": html_url,
        "pull_request_url": _get_pull_url(parent),
        "_links": _render_links(self=url, html=html_url, pull_request=_get_pull_url(parent)),
        "reactions": _render_reactions(record, url),
        "start_line": current.start_line if current else None,
        "original_start_line": original.start_line,
        "start_side": original.start_side,
        "line": record.line,
        "original_line": original.line,
        "side": original.side,
        "subject_type": "line",
        **({} if record is thread.comments[0] else {"in_reply_to_id": thread.comments[0].id}),
    }


def _render_post_fields(record: SimulatedPost) -> Json:
    return {
        "id": record.id,
        "node_id": record.node_id,
        "user": accounts.render_user_or_null(record.repository.site, record.author),
        "body": record.body,
        "author_association": record.repository.associations.get(record.author, "NONE"),
    }


def _render_timestamps(record: SimulatedPost) -> Json:
    return {
        "created_at": format_timestamp(record.created_at),
        "updated_at": format_timestamp(record.updated_at),
    }


def _render_issue_fields(record: SimulatedIssue) -> Json:
    return {
        **_render_post_fields(record),
        **_render_timestamps(record),
        "html_url": get_html_url(record),
        "number": record.number,
        "title": record.title,
        "body": record.body or None,
        "labels": render_labels(record),
        "state": record.state,
        "locked": False,
        "assignees": [],
        **dict.fromkeys(("assignee", "milestone", "active_lock_reason")),
        "closed_at": format_timestamp(record.closed_at),
    }


def _render_branch(repo: SimulatedRepository, name: str, sha: str) -> Json:
    return {
        "label": f"{repo.owner.login}:{name}",
        "ref": name,
        "sha": sha,
        "user": accounts.render_user(repo.site, repo.owner),
        "repo": None if repo.deleted else accounts.render_repository(repo),
    }


def _render_reactions(record: SimulatedPost, url: str) -> Json:
    counts = {name: record.emoji.count(name) for name in REACTION_NAMES}
    return {"url": f"{url}/reactions", "total_count": len(record.reactions), **counts}


def _render_author_app(record: SimulatedPost) -> Json | None:
    return (
        accounts.render_app(record.repository.site, record.author.app)
        if record.author.app
        else None
    )


def _render_links(**links: str) -> Json:
    return {name: {"href": link} for name, link in links.items()}


def _get_pull_url(record: SimulatedPull) -> str:
    return f"{record.repository.url}/pulls/{record.number}"


def _format_merged_at(record: SimulatedPull) -> str | None:
    return format_timestamp(record.closed_at) if record.merged else None
