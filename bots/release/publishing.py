"""Takes a planned commit to a verified release: tag, draft, publish, verify."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Literal

from app.core.clock import now
from app.core.errors import JanitorError
from app.domain.cases import ADVANCE_CASE_COMMAND
from app.domain.records.release import ActiveRelease, PublishedRelease, UnreleasedCommits
from app.github.reads.commits import contains_commit
from app.github.reads.releases import GitHubRelease, fetch_tagged_commit, find_release
from app.github.writes.base import GitHubWrite
from app.github.writes.releases import (
    CreateDraftRelease,
    CreateTag,
    DeleteDraftRelease,
    PublishRelease,
)
from bots.release import INSPECT_COMMAND, REPLAN_COMMAND, report
from bots.release.context import ReleaseContext, schedule_wakeup
from bots.release.rules import ReleaseSnapshot, decide_next_action
from bots.release.tag_runs import fetch_release_checks

WORKFLOW_START_TIMEOUT = timedelta(minutes=10)  # A disabled workflow never starts.


async def publish_release(context: ReleaseContext) -> bool:
    """Perform actions until the release ends or must wait. Return True if it now needs a job."""
    completed_actions: set[str] = set()
    while True:
        snapshot, github_release = await _fetch_snapshot(context)
        release = context.release
        action = decide_next_action(snapshot, context.settings)
        is_tag_missing = snapshot.tagged_commit is None
        if action.kind in completed_actions or (release.is_tagged and is_tag_missing):
            reason = report.format_missing_on_github("tag" if is_tag_missing else "release")
            await context.schedule_wait(reason, polling=True)
        elif action.kind == "wait":
            await context.schedule_wait(action.reason, polling=True)
        elif action.kind == "inspect":
            await context.save_release(release.with_task(INSPECT_COMMAND))
            return True
        elif action.kind == "replan":
            await context.save_release(release.with_task(REPLAN_COMMAND))
            return True
        elif action.kind == "reject":
            release = release.replace(rejection=_get_rejection_key(release))
            await context.save_release(release.with_task(REPLAN_COMMAND))
            return True
        elif action.kind == "block":
            raise JanitorError(action.reason, report.format_rejected_commit_remedy(release))
        elif action.kind == "abandon":
            await context.end_release(f"⚠️ {action.reason}")
        elif action.kind == "ship" and github_release:
            await _complete_release(context, github_release, snapshot.unstarted_workflows)
        elif await _try_write(context, action.kind, github_release):
            completed_actions.add(action.kind)
            continue
        return False


async def _try_write(
    context: ReleaseContext, action_kind: str, draft: GitHubRelease | None
) -> bool:
    """Send the write for `action_kind`. Return False if cancelled, throttled or in shadow mode."""
    release = context.release
    if await context.is_cancelled():
        return False  # The request that reports the cancellation is already queued.
    if not release.requested_on and (deferral := await context.invocation.defer_if_throttled()):
        await context.post_status(f"⏸️ Waiting. {deferral.reason}")
        return False
    result = await context.send_write(action_kind, _build_write(context, action_kind, draft))
    if result.shadowed:
        await context.end_release(report.format_shadow_result(release))
        return False
    if action_kind == "publish":
        await context.save_release(release.replace(published_by_app=True))
    return True


def _get_rejection_key(release: ActiveRelease) -> str:
    return f"{release.attempt}/{release.commit}"


def _build_write(
    context: ReleaseContext, action_kind: str, draft: GitHubRelease | None
) -> GitHubWrite:
    release = context.release
    if action_kind == "tag":
        return CreateTag(name=release.tag, commit=release.commit)
    notes = report.format_release_notes(release, context.invocation.context.github.web_url)
    if draft is None:
        return CreateDraftRelease(tag=release.tag, notes=notes, is_prerelease=release.is_prerelease)
    missing_notes = None if draft.body.strip() else notes
    return PublishRelease(
        id=draft.id, tag=release.tag, notes=missing_notes, is_prerelease=release.is_prerelease
    )


async def _fetch_snapshot(context: ReleaseContext) -> tuple[ReleaseSnapshot, GitHubRelease | None]:
    """Read the release's state from GitHub, and update its stored stage to match."""
    github = context.invocation.context.github
    release = context.release
    tagged_commit, release_checks = await asyncio.gather(
        fetch_tagged_commit(github, release.tag),
        fetch_release_checks(github, release, context.branch),
    )
    snapshot = ReleaseSnapshot(
        tag=release.tag,
        commit=release.commit,
        tagged_commit=tagged_commit,
        checks=release_checks.checks,
        inspection=release.current_inspection,
        was_rejected=release.rejection == _get_rejection_key(release),
    )
    if tagged_commit is None:
        return replace(snapshot, branch_state=await _compare_branch(context)), None
    if tagged_commit != release.commit:
        return snapshot, None

    github_release = await find_release(github, release.tag)
    is_published = github_release is not None and not github_release.draft
    release = release.with_stage("verifying" if is_published else "publishing", now())
    idle_since = None if snapshot.has_running_check else release.idle_since or now()
    await context.save_release(release.replace(idle_since=idle_since))
    if github_release is None:
        return snapshot, None

    verify_at = release.since + timedelta(seconds=context.settings.verify_after)
    has_verify_delay_elapsed = now() >= verify_at
    if not has_verify_delay_elapsed:
        await schedule_wakeup(context.invocation, verify_at)
    unstarted_workflows = [
        path for path in _list_due_workflows(release) if path not in release_checks.started_paths
    ]
    snapshot = replace(
        snapshot,
        release_state="published" if is_published else "draft",
        assets=github_release.uploaded_asset_names,
        has_verify_delay_elapsed=has_verify_delay_elapsed,
        unstarted_workflows=unstarted_workflows,
        has_start_timed_out=_has_start_timed_out(context.release, unstarted_workflows),
    )
    return snapshot, github_release


async def _compare_branch(context: ReleaseContext) -> Literal["same", "ahead", "rewritten"]:
    """Return how the target branch has changed since the release was planned."""
    github = context.invocation.context.github
    release = context.release
    head = await github.fetch_branch_head(context.branch)
    if head in (release.commit, release.skipped_head):
        return "same"
    return "ahead" if head and await contains_commit(github, head, release.commit) else "rewritten"


def _list_due_workflows(release: ActiveRelease) -> list[str]:
    expected = release.expected_workflows
    paths = [*expected.on_tag, *expected.after_tag_runs]
    if release.published_by_app:  # A release that a workflow's own token publishes starts no run.
        paths += expected.on_publication
    return paths


def _has_start_timed_out(release: ActiveRelease, unstarted_workflows: Sequence[str]) -> bool:
    on_publication = release.expected_workflows.on_publication
    if release.published_by_app and set(unstarted_workflows).isdisjoint(on_publication):
        return True  # The tag's workflows were already awaited before publishing.
    # A chained workflow starts only when the one before it ends, so the timeout counts idle time.
    if release.idle_since is None:
        return False
    return now() >= max(release.since, release.idle_since) + WORKFLOW_START_TIMEOUT


async def _complete_release(
    context: ReleaseContext, github_release: GitHubRelease, unstarted_workflows: Sequence[str]
) -> None:
    """Record the verified release, notify the cases that it contains, and end it."""
    request_context = context.invocation.context
    release = context.release
    is_published_by_other = github_release.author != request_context.github.app.login
    if context.settings.publisher == "janitor" and is_published_by_other:
        await context.send_write("delete draft", DeleteDraftRelease(tag=release.tag))
    published = PublishedRelease(
        url=github_release.html_url,
        at=now(),
        tag=release.tag,
        commit=release.commit,
        pulls=release.pulls,
        commits=release.commits,
        covers=release.covers,
    )
    for key in (release.tag, ""):  # The empty key holds the latest release.
        await request_context.records.put(published, key)
    watch = UnreleasedCommits(head=release.commit, previous=release.tag, last_release=published.at)
    await request_context.records.put(watch, context.record_key)
    await request_context.enqueue_command(
        f"release/{release.id}/shipped", ADVANCE_CASE_COMMAND, None, user_initiated=False
    )
    await context.end_release(report.format_published(release, github_release, unstarted_workflows))
