"""Pure functions that decide a release's next action, and track unreleased changes.

The action depends only on GitHub's state, so an interrupted release resumes where it stopped.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from app.domain.ci.release_triggers import ReleaseCadence, UnreleasedChange
from app.domain.ci.status import CiCheck, compute_ci_status
from app.domain.records.release import ReleaseInspection, UnreleasedCommits
from app.domain.versions import VersionTag
from app.release.commits import ReleaseChange
from app.text.formatting import format_code_list
from app.text.markdown import format_code
from bots.shared.release_settings import ReleaseSettings

MAX_TRACKED_CHANGES = 500
# When tracking starts, older changes count as backlog and trigger no early release.
MAX_NEW_CHANGE_AGE = timedelta(minutes=10)

NO_CHECKS_MESSAGE = (
    "No check has passed on {}. Where no CI runs on the branch, "
    "set `release.require_checks: false`."
)


@dataclass(frozen=True, kw_only=True)
class ReleaseSnapshot:
    tag: str
    commit: str
    tagged_commit: str | None = None  # The commit that `tag` points to on GitHub.
    branch_state: Literal["same", "ahead", "rewritten"] = "same"  # Relative to `commit`.
    checks: Sequence[CiCheck] = ()
    release_state: Literal["draft", "published"] | None = None
    assets: Sequence[str] = ()
    has_verify_delay_elapsed: bool = False  # `verify_after`, since tagging or publishing.
    inspection: ReleaseInspection | None = None
    was_rejected: bool = False  # Replanning after the inspection gave the same commit.
    unstarted_workflows: Sequence[str] = ()  # Expected to run, but GitHub lists no run.
    has_start_timed_out: bool = False  # For `unstarted_workflows`.

    @property
    def ci_checks(self) -> list[CiCheck]:
        return [check for check in self.checks if not check.is_own]

    @property
    def has_failed_check(self) -> bool:
        return any(check.has_failed for check in self.ci_checks)

    @property
    def has_running_check(self) -> bool:
        return any(check.conclusion is None for check in self.ci_checks)


class ReleaseAction(NamedTuple):
    kind: Literal[
        "tag", "draft", "publish", "ship", "inspect", "replan", "reject", "wait", "block", "abandon"
    ]
    reason: str = ""


def decide_next_action(snapshot: ReleaseSnapshot, settings: ReleaseSettings) -> ReleaseAction:
    if snapshot.tagged_commit and snapshot.tagged_commit != snapshot.commit:
        tag = format_code(snapshot.tag)
        reason = f"Someone has tagged {snapshot.tagged_commit} as {tag}, and a tag is never moved."
        return ReleaseAction("abandon", reason)
    if snapshot.tagged_commit is None and snapshot.branch_state == "rewritten":
        return ReleaseAction("replan")
    if snapshot.inspection is None:
        return ReleaseAction("inspect")
    if snapshot.tagged_commit is None:
        return _decide_before_tag(snapshot, snapshot.inspection, settings)
    return _decide_after_tag(snapshot, snapshot.inspection, settings)


def _decide_before_tag(
    snapshot: ReleaseSnapshot, inspection: ReleaseInspection, settings: ReleaseSettings
) -> ReleaseAction:
    if inspection.version_error or inspection.skip_marker:
        if not snapshot.was_rejected:
            return ReleaseAction("reject")
        return ReleaseAction("block", inspection.version_error or _explain_skip_marker(inspection))
    ci_problem = _describe_ci_problem(snapshot, settings)
    if not ci_problem:
        return ReleaseAction("tag")
    may_still_pass = snapshot.has_running_check and not snapshot.has_failed_check
    if snapshot.branch_state == "ahead" and not may_still_pass:
        return ReleaseAction("replan")
    return ReleaseAction("wait", ci_problem)


def _decide_after_tag(
    snapshot: ReleaseSnapshot, inspection: ReleaseInspection, settings: ReleaseSettings
) -> ReleaseAction:
    if inspection.version_error:
        return ReleaseAction("block", inspection.version_error)
    is_publisher = settings.publisher == "janitor"
    is_draft = snapshot.release_state == "draft"
    if snapshot.release_state is None and is_publisher:
        return ReleaseAction("draft")  # Immediately, so that the tag's workflows can upload to it.
    ci_problem = _describe_ci_problem(snapshot, settings)
    if snapshot.has_failed_check:
        consequence = " The release stays a draft until they pass." if is_draft else ""
        return ReleaseAction("wait", ci_problem + consequence)
    if snapshot.release_state != "published" and not is_publisher:
        return ReleaseAction("wait", "The repository's CI has not published the release yet.")
    missing_assets = find_missing_assets(settings.assets, snapshot.tag, snapshot.assets)
    # Waiting for assets that only `release: published` produces would be a deadlock.
    if missing_assets and not (is_draft and inspection.workflows.uploads_after_publication):
        reason = f"The release lacks {format_code_list(missing_assets)}, which CI should add."
        return ReleaseAction("wait", reason)
    if ci_problem:
        if inspection.skip_marker and not snapshot.has_running_check:
            return ReleaseAction("wait", f"{_explain_skip_marker(inspection)} {ci_problem}")
        return ReleaseAction("wait", ci_problem)
    if snapshot.unstarted_workflows and not snapshot.has_start_timed_out:
        workflows = format_code_list(snapshot.unstarted_workflows)
        return ReleaseAction("wait", f"Waiting for {workflows} to start.")
    if not snapshot.has_verify_delay_elapsed:
        state = "tagged" if is_draft else "published"
        reason = f"It is {state}. Any workflows that this starts have yet to report."
        return ReleaseAction("wait", reason)
    return ReleaseAction("publish" if is_draft else "ship")


def _explain_skip_marker(inspection: ReleaseInspection) -> str:
    marker = format_code(inspection.skip_marker or "")
    return f"The message of {inspection.commit} has {marker}, so CI does not test it."


def _describe_ci_problem(snapshot: ReleaseSnapshot, settings: ReleaseSettings) -> str:
    """Return why the commit's CI is not green, or "" if it is.

    Missing required checks are not awaited, because many of them run only on pull requests.
    """
    status = compute_ci_status(snapshot.ci_checks)
    names = format_code_list(status.names)
    if status.colour == "red":
        return f"Checks have failed on {snapshot.commit}: {names}."
    if status.colour == "pending" and names:
        return f"Checks are still running on {snapshot.commit}: {names}."
    if status.colour == "pending" and settings.require_checks:
        return NO_CHECKS_MESSAGE.format(snapshot.commit)
    return ""


def find_missing_assets(patterns: Sequence[str], tag: str, asset_names: Sequence[str]) -> list[str]:
    """Return the `patterns` that match no asset, with `{version}` and `{tag}` substituted."""
    parsed_tag = VersionTag.parse(tag)
    version = tag.removeprefix(parsed_tag.prefix) if parsed_tag else tag
    globs = [pattern.replace("{version}", version).replace("{tag}", tag) for pattern in patterns]
    return [glob for glob in globs if not any(fnmatchcase(name, glob) for name in asset_names)]


def get_release_cadence(settings: ReleaseSettings) -> ReleaseCadence:
    return ReleaseCadence(
        timedelta(seconds=settings.after),
        settings.burst,
        timedelta(seconds=settings.burst_window),
        timedelta(seconds=settings.quiet),
        timedelta(seconds=settings.gap),
    )


def track_changes(
    watch: UnreleasedCommits,
    head: str,
    previous_tag: str,
    changes: Sequence[ReleaseChange],
    current_time: datetime,
) -> UnreleasedCommits:
    """Return `watch` updated to `head`.

    A change is dated when it is first seen, because a commit may be much older than its merge.
    """
    is_first_run = not watch.head
    backlog_cutoff = (current_time - MAX_NEW_CHANGE_AGE).timestamp()
    user_facing_changes = [change for change in changes if change.is_user_facing]
    tracked_changes: dict[str, UnreleasedChange | None] = {}
    for change in user_facing_changes[:MAX_TRACKED_CHANGES]:
        if change.sha in watch.changes:
            tracked_changes[change.sha] = watch.changes[change.sha]
        elif is_first_run and change.time < backlog_cutoff:
            tracked_changes[change.sha] = None
        else:
            tracked_changes[change.sha] = UnreleasedChange(at=current_time, urgent=change.is_urgent)

    is_same_batch = previous_tag == watch.previous
    waiting_since = watch.waiting_since if is_same_batch and watch.waiting_since else current_time
    return UnreleasedCommits(
        head=head,
        previous=previous_tag,
        last_release=watch.last_release if is_same_batch or is_first_run else current_time,
        waiting_since=waiting_since if tracked_changes else None,
        changes=tracked_changes,
    )


def reset_triggers(watch: UnreleasedCommits, current_time: datetime) -> UnreleasedCommits:
    """Restart the wait of all changes, so that an unsuccessful release is not retried at once."""
    waiting_since = current_time if watch.waiting_since else None
    return watch.replace(waiting_since=waiting_since, changes=dict.fromkeys(watch.changes))


def parse_unix_time(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
