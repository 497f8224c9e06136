"""The release jobs that need git. Each stores its result in a record for the state machine."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from pydantic import Field

from app.core.clock import now
from app.core.errors import JanitorError, SupersededError
from app.core.model import Strict
from app.core.outcome import Outcome, Verdict
from app.core.proposal import RELEASE_BRANCH_PREFIX, Proposal, StartPoint, Step
from app.domain.records.release import (
    ActiveRelease,
    ReleaseJobResult,
    UnreleasedCommits,
    get_release_record_key,
)
from app.domain.versions import Bump, parse_version_request
from app.git.history import detect_commit_conventions
from app.git.remote import PushRejectedError
from app.github.models import Pull
from app.github.reads.releases import find_release
from app.jobs.delivery.github_job import GitHubJob
from app.release.commits import LoggedCommit, extract_changes
from app.release.notes import EMPTY_NOTES, escape_commit_text, render_release_notes
from app.release.plan import ReleasePlan, UnreleasedHistory, plan_release
from app.release.unreleased_commits import list_commits_between, read_unreleased_history
from app.text.markdown import format_code
from app.text.skip_markers import find_skip_marker
from bots.release import report
from bots.release.inspecting import read_skip_marker
from bots.release.rules import parse_unix_time, track_changes
from bots.release.step_records import load_release, store_result

MAX_STORED_COMMITS = 1000
MAX_PROMPT_CHANGES = 200


class BumpProposal(Strict):
    bump: Bump
    reason: str = Field(
        min_length=1, description="One sentence that names the change which decides it."
    )


async def record_unreleased_changes(job: GitHubJob) -> Outcome:
    """Update the `UnreleasedCommits` record, which the automatic release triggers read."""
    head = (await job.fetch_start_point(None)).target_commit
    history = await _read_history(job, head, await job.list_remote_tags())
    previous_tag = history.previous.name if history.previous else ""
    changes = extract_changes(history.commits)
    key = get_release_record_key(shadow=job.writer.shadow)
    await job.records.update(
        UnreleasedCommits,
        key,
        lambda watch: track_changes(watch, head, previous_tag, changes, now()),
    )
    return Outcome(verdict=Verdict.DONE, headline="Recorded the unreleased changes.")


async def propose_bump(job: GitHubJob) -> Outcome:
    """Have the agent choose the version bump, when the commit messages do not determine it."""
    release = await load_release(job)
    start = await job.begin(needs_setup=False)
    history = await _read_history(job, start.target_commit, await job.list_remote_tags())
    changes = [change for change in extract_changes(history.commits) if change.is_user_facing]
    async with job.conversation() as agent:
        proposal = await agent.read(
            "Size",
            "release/propose-bump",
            BumpProposal,
            previous=history.previous,
            base=history.base,
            changes=changes[:MAX_PROMPT_CHANGES],
        )
    release = release.replace(proposed=proposal.bump, rationale=escape_commit_text(proposal.reason))
    return await store_result(job, ReleaseJobResult(release=release, result="sized"))


async def prepare_release(job: GitHubJob) -> Outcome:
    """Plan the release, and open or update its pull request if a commit is needed."""
    release = await load_release(job)
    return await store_result(job, await _plan_and_prepare(job, release))


async def _plan_and_prepare(job: GitHubJob, release: ActiveRelease) -> ReleaseJobResult:
    pull = await job.context.github.fetch_pull(release.pull) if release.pull else None
    if pull and release.stage == "merging" and pull.state == "closed" and not pull.merged:
        raise SupersededError(f"#{pull.number} is closed.")
    is_merged = pull is not None and pull.merged
    open_pull = pull if pull and pull.state == "open" else None
    started_at = now() - timedelta(seconds=1)  # GitHub's timestamps have whole seconds.
    start = await job.run_checkpointed("start", StartPoint, lambda: _resolve_start(job, open_pull))
    job.start = start
    tags = await job.list_remote_tags()
    history = await _read_history(job, start.target_commit, tags)
    if release.requested_on:
        unpublished = await _find_unpublished_release(job, release, history, tags)
        if unpublished:
            return ReleaseJobResult(release=unpublished, result="ready")

    skip_marker = await read_skip_marker(job.git, start.target_commit)
    if (
        skip_marker
        and is_merged
        and (result := await _plan_before_skipped_head(job, release, tags))
    ):
        return result

    plan = _create_plan(release, history)
    if plan.is_bump_guessed and not release.sized:
        return ReleaseJobResult(release=release, result="unsized")
    if not plan.tag:
        return ReleaseJobResult(
            release=release.replace(reason=plan.reason, tag=""), result="nothing"
        )
    newest_commit_time = parse_unix_time(_get_released_commits(history)[0].time)
    planned_release = _apply_plan(release, history, plan).replace(
        commit=start.target_commit,
        covers=max(started_at, min(newest_commit_time, now())),
        reason=release.reason if plan.tag == release.tag else plan.reason,
    )
    if skip_marker:  # The marker would also suppress the tag's workflows.
        planned_release = planned_release.replace(skip_marker=skip_marker)
    elif not plan.edits:
        return await _build_ready_result(job, planned_release, plan)
    if open_pull and await _is_taken_over(job, release):
        release = release.replace(
            commit=start.target_commit, pull_head=start.commit, taken_over=True
        )
        return ReleaseJobResult(release=release, result="pull")
    return await _deliver_preparation(job, planned_release, plan)


def _create_plan(release: ActiveRelease, history: UnreleasedHistory) -> ReleasePlan:
    requested = parse_version_request(release.version_request)
    return plan_release(history, now().date(), requested, release.proposed)


async def _plan_before_skipped_head(
    job: GitHubJob, release: ActiveRelease, tags: dict[str, str]
) -> ReleaseJobResult | None:
    """Plan the newest commit without a skip marker since the merged preparation.

    Return None if that commit needs an edit. A bot may follow every merge with a `[skip ci]`
    commit, so preparing again would never end.
    """
    head = job.start.target_commit
    if head == release.pull_base:
        raise JanitorError(
            f"Merging #{release.pull} added no commit to {format_code(job.start.branch)}, "
            "whose head has a CI skip marker.",
            "A rebase merge drops an empty commit. Push a commit without the marker.",
        )
    if not await job.git.has_commit(release.pull_base):
        return None
    commits = {commit.sha: commit for commit in await job.git.log(release.pull_base, head)}
    sha = head
    while sha in commits and find_skip_marker(commits[sha].message) and commits[sha].parents:
        sha = commits[sha].parents[0]
    if sha not in commits:
        return None
    history = await _read_history(job, sha, tags)
    plan = _create_plan(release, history)
    if plan.tag != release.tag or plan.edits:
        return None
    commit_time = parse_unix_time(_get_released_commits(history)[0].time)
    release = _apply_plan(release, history, plan)
    release = release.replace(commit=sha, covers=commit_time, skipped_head=head)
    return await _build_ready_result(job, release, plan)


async def _build_ready_result(
    job: GitHubJob, release: ActiveRelease, plan: ReleasePlan
) -> ReleaseJobResult:
    notes = plan.notes
    if notes != render_release_notes(plan.changes):  # The notes come from the changelog.
        notes += await _format_late_changes(job, release)
    return ReleaseJobResult(release=release.replace(notes=notes), result="ready")


async def _deliver_preparation(
    job: GitHubJob, release: ActiveRelease, plan: ReleasePlan
) -> ReleaseJobResult:
    """Make the pull request's tree exactly the target branch's head plus `plan.edits`."""
    start = job.start
    git = job.git
    if protected_paths := [path for path in plan.edits if job.settings.is_protected(path)]:
        raise JanitorError(
            f"{format_code(protected_paths[0])} is a protected path.",
            "Take it out of `protected_paths`.",
        )
    files = {
        path: None if text is None else text.encode(errors="surrogateescape")
        for path, text in plan.edits.items()
    }
    content = await git.commit_files(start.target_commit, files)
    conventions = await detect_commit_conventions(git, start.target_commit)
    title = conventions.format_subject(f"Release {release.tag}", kind="chore")
    has_target_commit = await git.is_ancestor(start.target_commit, start.commit)
    merges = () if has_target_commit else (start.target_commit,)
    is_current = (
        bool(start.pull) and has_target_commit and not await git.diff(start.commit, content)
    )
    proposal = Proposal(
        steps=() if is_current else (Step(content=content, message=title, merges=merges),),
        title=title,
        body=report.format_pull_description(release, sorted(plan.edits)),
        ready=True,
        branch=RELEASE_BRANCH_PREFIX + release.tag.replace("/", "-"),
    )
    try:
        delivery = await job.deliver(proposal)
    except PushRejectedError as error:
        if error.reason == "moved":
            raise SupersededError(error.cause) from error
        raise
    if delivery.number is None:
        return ReleaseJobResult(release=release, result="shadowed")
    head = delivery.commits[-1] if delivery.commits else start.commit
    release = release.replace(
        pull=delivery.number, pull_head=head, pull_base=start.target_commit, taken_over=False
    )
    return ReleaseJobResult(release=release, result="pull")


async def _find_unpublished_release(
    job: GitHubJob, release: ActiveRelease, history: UnreleasedHistory, tags: dict[str, str]
) -> ActiveRelease | None:
    """Return a release of the previous tag, if that is unpublished and the request must mean it."""
    tag = history.previous
    if tag is None or tags[tag.name] != history.base:
        return None
    if release.version_request:
        is_requested = parse_version_request(release.version_request) == tag.version
    else:
        is_requested = not history.commits
    if not is_requested:
        return None
    github_release = await find_release(job.context.github, tag.name)
    if github_release and not github_release.draft:
        return None
    commit = tags[tag.name]
    other_tags = {name: sha for name, sha in tags.items() if name != tag.name}
    tag_history = await _read_history(job, commit, other_tags)
    if not tag_history.commits:
        return None
    plan = replace(plan_release(tag_history, now().date(), tag.version), tag=tag.name)
    return _apply_plan(release, tag_history, plan).replace(
        commit=commit,
        covers=parse_unix_time(tag_history.commits[0].time),
        reason="Its tag was there already, with no published release.",
    )


async def _read_history(job: GitHubJob, head: str, tags: dict[str, str]) -> UnreleasedHistory:
    default_branch = job.context.github.repository.default_branch
    branch = job.settings.branch or default_branch
    read_history = partial(
        read_unreleased_history,
        job.git.run,
        head,
        tags,
        branch=branch,
        default_branch=default_branch,
    )
    history = await read_history()
    if history.previous and not await job.git.has_commit(tags[history.previous.name]):
        # The previous tag is not on this branch. Its commit shows which changes are released.
        await job.fetch_refs(tags[history.previous.name])
        history = await read_history()
    copies = {
        path: lines
        for path, lines in history.version_copies.items()
        if not job.settings.is_protected(path)
    }
    return replace(history, version_copies=copies)


def _get_released_commits(history: UnreleasedHistory) -> Sequence[LoggedCommit]:
    """A pre-release can be promoted with no new commit, so fall back to the pre-release's."""
    return history.commits or history.commits_since_final


def _apply_plan(
    release: ActiveRelease, history: UnreleasedHistory, plan: ReleasePlan
) -> ActiveRelease:
    pulls = [*(change.pull for change in plan.changes[:MAX_STORED_COMMITS]), release.pull]
    commits = _get_released_commits(history)[:MAX_STORED_COMMITS]
    return release.replace(
        tag=plan.tag,
        skipped_head="",
        previous=history.previous.name if history.previous else "",
        notes=plan.notes,
        pulls=tuple(sorted({number for number in pulls if number})),
        commits=tuple(commit.sha for commit in commits),
    )


async def _format_late_changes(job: GitHubJob, release: ActiveRelease) -> str:
    """Return notes for the changes that were merged after the changelog was written."""
    if not release.pull_base or not await job.git.has_commit(release.pull_base):
        return ""
    commits = await list_commits_between(job.git.run, release.pull_base, release.commit)
    notes = render_release_notes(extract_changes(commits))
    return "" if notes == EMPTY_NOTES else f"\n\n## Also in this release\n\n{notes}"


async def _is_taken_over(job: GitHubJob, release: ActiveRelease) -> bool:
    """Return whether someone else pushed a commit. A merge by the Update button does not count."""
    commits = await job.git.log(job.start.target_commit, job.start.commit)
    if release.pull_base and await job.git.has_commit(release.pull_base):
        # A commit that was force-pushed off the target branch is not a push to the pull request.
        pull_commits = await job.git.log(release.pull_base, job.start.commit)
        pull_shas = {commit.sha for commit in pull_commits}
        commits = [commit for commit in commits if commit.sha in pull_shas]
    app_login = job.context.github.app.login
    return any(len(commit.parents) < 2 and commit.author.name != app_login for commit in commits)


async def _resolve_start(job: GitHubJob, pull: Pull | None) -> StartPoint:
    """Return the start point without the worktree and dependencies that `job.begin` sets up."""
    start = await job.fetch_start_point(pull)
    return start.replace(pull=pull.number if pull else None)
