"""Converts the items of GitHub's listings into the equivalent webhook payloads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from app.github.reads.etag_cache import Json
from app.jobs.ingest.polling.cursor import PullSnapshot, compute_digest

BRANCH_REF_PREFIX = "refs/heads/"
MERGE_QUEUE_BRANCH_PREFIX = "gh-readonly-queue/"

# Maps an issue event's name to the action of the equivalent webhook.
WEBHOOK_ACTIONS = {
    "labeled": "labeled",
    "unlabeled": "unlabeled",
    "closed": "closed",
    "reopened": "reopened",
    "renamed": "edited",
    "ready_for_review": "ready_for_review",
    "convert_to_draft": "converted_to_draft",
    "removed_from_merge_queue": "dequeued",
    "review_dismissed": "dismissed",
}


@dataclass(frozen=True)
class SyntheticEvent:
    key: str  # The same in every scan that finds this event.
    event: str
    payload: Json  # Without the repository and the installation.
    at: datetime | None = None  # None if GitHub gives no time for the event.

    @property
    def subject(self) -> Json:
        return self.payload.get("pull_request") or self.payload.get("issue") or {}


def parse_timestamp(item: Json, field: str) -> datetime:
    return datetime.fromisoformat(item[field])


def build_opened_event(subject: Json, *, transferred: bool) -> SyntheticEvent:
    changes: Json = {"changes": {"old_issue": {}}} if transferred else {}
    at = parse_timestamp(subject, "created_at")
    return _build_subject_event(
        subject, f"opened {subject['number']}", "opened", subject["user"], at, **changes
    )


def build_edited_event(issue: Json) -> SyntheticEvent:
    key = f"edited {issue['number']} {compute_digest(issue['body'])}"
    return _build_subject_event(
        issue, key, "edited", issue["user"], parse_timestamp(issue, "updated_at")
    )


def build_pull_update_events(pull: Json, previous: PullSnapshot) -> Iterator[SyntheticEvent]:
    """GitHub does not list who pushed, so the sender is the author or the fork's owner."""
    current = PullSnapshot.from_json(pull)
    sender = pull["user"] if current.branch else pull["head"]["user"]
    key = (
        f"{pull['number']} {compute_digest(previous.model_dump_json(), current.model_dump_json())}"
    )
    if current.head != previous.head:
        yield _build_subject_event(pull, f"synchronize {key}", "synchronize", sender)
    differences = {"base": current.base != previous.base, "body": current.text != previous.text}
    if changes := [name for name, differs in differences.items() if differs]:
        yield _build_subject_event(
            pull, f"edited {key}", "edited", sender, changes={name: {} for name in changes}
        )


def build_issue_event(event: Json, subject: Json) -> SyntheticEvent:
    action = WEBHOOK_ACTIONS[event["event"]]
    at = parse_timestamp(event, "created_at")
    # The handlers use the subject's `updated_at` as the time of the event.
    subject = subject | {"updated_at": event["created_at"]}
    synthetic_event = _build_subject_event(
        subject, f"event {event['id']}", action, event["actor"], at, label=event.get("label")
    )
    return (
        SyntheticEvent(synthetic_event.key, "pull_request_review", synthetic_event.payload, at)
        if action == "dismissed"
        else synthetic_event
    )


def build_comment_event(comment: Json, issue: Json) -> SyntheticEvent:
    payload = {"action": "created", "sender": comment["user"], "comment": comment, "issue": issue}
    return SyntheticEvent(
        f"comment {comment['id']}", "issue_comment", payload, parse_timestamp(comment, "created_at")
    )


def build_review_comment_event(comment: Json, pull: Json) -> SyntheticEvent:
    payload = {
        "action": "created",
        "sender": comment["user"],
        "comment": comment,
        "pull_request": pull,
    }
    key = f"review comment {comment['id']}"
    return SyntheticEvent(
        key, "pull_request_review_comment", payload, parse_timestamp(comment, "created_at")
    )


def build_review_event(review: Json, pull: Json) -> SyntheticEvent:
    payload = {
        "action": "submitted",
        "sender": review["user"],
        "review": review,
        "pull_request": pull,
    }
    return SyntheticEvent(
        f"review {review['id']}",
        "pull_request_review",
        payload,
        parse_timestamp(review, "submitted_at"),
    )


def build_push_events(
    previous: Mapping[str, str], after: Mapping[str, str], key_suffix: str
) -> Iterator[SyntheticEvent]:
    """Yield an event for each moved branch. A merge queue's branch is a request for checks."""
    for branch, sha in after.items():
        if sha == previous.get(branch):
            continue
        if branch.startswith(MERGE_QUEUE_BRANCH_PREFIX):
            group = {"head_sha": sha, "head_ref": BRANCH_REF_PREFIX + branch}
            yield SyntheticEvent(
                f"group {sha}", "merge_group", {"action": "checks_requested", "merge_group": group}
            )
        else:
            yield SyntheticEvent(
                f"push {branch} {sha} {key_suffix}",
                "push",
                {"ref": BRANCH_REF_PREFIX + branch, "after": sha},
            )


def build_check_suite_event(
    sha: str, branch: str | None, number: int | None, results: list[Json]
) -> SyntheticEvent:
    """Return one event for all of the finished checks in `results`."""
    suite = {
        "head_sha": sha,
        "head_branch": branch,
        "pull_requests": [{"number": number}] if number else [],
    }
    finished = [
        (
            result["id"],
            result.get("conclusion"),
            result.get("completed_at"),
            result.get("updated_at"),
        )
        for result in results
    ]
    key = f"checks {compute_digest(sha, branch, number, finished)}"
    return SyntheticEvent(key, "check_suite", {"action": "completed", "check_suite": suite})


def build_release_event(key_suffix: str) -> SyntheticEvent:
    return SyntheticEvent(f"releases {key_suffix}", "release", {"action": "edited"})


def _build_subject_event(
    subject: Json,
    key: str,
    action: str,
    sender: Json | None,
    at: datetime | None = None,
    **payload_fields: object,
) -> SyntheticEvent:
    is_pull = "head" in subject
    event = "pull_request" if is_pull else "issues"
    field = "pull_request" if is_pull else "issue"
    return SyntheticEvent(
        key, event, {"action": action, "sender": sender, field: subject, **payload_fields}, at
    )
