"""Formats a release's status comments, pull request description, notes and alerts."""

from collections.abc import Sequence
from urllib.parse import quote

from app.core.errors import JanitorError
from app.core.outcome import Outcome
from app.domain.records.release import ActiveRelease, ReleaseJobResult
from app.github.reads.releases import GitHubRelease
from app.text.formatting import format_code_list, format_count, format_duration
from app.text.markdown import format_code
from app.text.skip_markers import remove_skip_markers

RESUME_HINT = "`/janitor release` resumes it, and `/janitor release cancel` cancels it."


def format_status_comment(release: ActiveRelease, status: str) -> str:
    if not release.tag:
        return f"**release** · {status}".strip()
    rationale = _format_rationale(release)
    if rationale and release.skip_marker:
        rationale += (
            f" CI skipped the branch's head for its {format_code(release.skip_marker)}, "
            "so a preparation commit is tested."
        )
    return f"**release** {format_code(release.tag)} · {status}\n\n{rationale}".strip()


def format_pull_description(release: ActiveRelease, paths: Sequence[str]) -> str:
    """The result has no skip marker, because a squash merge may use it as the commit message."""
    previous = f", after {format_code(release.previous)}" if release.previous else ""
    if paths:
        content = f"in {format_code_list(paths)}"
    else:
        content = "with an empty commit, since the branch's head skips CI"
    return remove_skip_markers(
        f"Prepares {format_code(release.tag)}{previous}, {content}. "
        f"{_format_rationale(release)}\n\n"
        "Once this is merged and the checks pass, Janitor tags it and completes the release. "
        "Until then it keeps this up to date, unless someone else pushes here. "
        "Closing it cancels the release.\n\n"
        f"## Notes\n\n{release.notes}"
    )


def format_release_notes(release: ActiveRelease, web_url: str) -> str:
    if not release.previous:
        return release.notes
    url = f"{web_url}/compare/{quote(release.previous)}...{quote(release.tag)}"
    return f"{release.notes}\n\n[All changes since {format_code(release.previous)}]({url})"


def format_plan_headline(job_result: ReleaseJobResult) -> str:
    release = job_result.release
    match job_result.result:
        case "nothing":
            return "There is nothing to release."
        case "inspected":
            return f"Inspected the commit for {format_code(release.tag)}."
        case "unsized":
            return "The commits do not determine the version."
        case "sized":
            return f"The agent proposes a {release.proposed} release."
        case _:
            return f"Planned {format_code(release.tag)}."


def format_no_release(job_result: ReleaseJobResult) -> str:
    if job_result.result == "shadowed":
        return "Would have opened its pull request."
    reason = job_result.release.reason
    hint = " `/janitor release patch` releases it anyway." if "chores" in reason else ""
    return f"There is nothing to release. {reason}{hint}"


def format_awaiting_merge(release: ActiveRelease, *, by_gate: bool) -> str:
    if release.taken_over:
        return (
            f"Someone has pushed to #{release.pull}, so it is left as it is. "
            "Have it reviewed, and merge it."
        )
    if by_gate:
        return f"#{release.pull} prepares it, and is waiting to be merged."
    return f"#{release.pull} prepares it. Once that is merged, the release continues."


def format_missing_on_github(object_name: str) -> str:
    return (
        f"GitHub does not show the {object_name} as Janitor left it. Someone may have removed it."
    )


def format_overdue(reason: str, limit_seconds: float) -> str:
    duration = format_duration(limit_seconds)
    return f"⚠️ It has waited for {duration}, and needs a person. {reason}\n\n{RESUME_HINT}"


def format_blocked(error: JanitorError) -> str:
    return f"❌ {error}\n\n{RESUME_HINT}"


def format_alert(release: ActiveRelease, reason: str) -> str:
    subject = f"The release {format_code(release.tag)}" if release.tag else "The release"
    return f"{subject} cannot continue. {reason}"


def format_tracking_failure(outcome: Outcome) -> str:
    return f"Nothing is released automatically. {outcome.headline} {outcome.next_step}".strip()


def format_pull_closed(release: ActiveRelease) -> str:
    return f"⏹️ Cancelled, since #{release.pull} was closed. `/janitor release` starts again."


def format_cancelled(release: ActiveRelease) -> str:
    if release.is_tagged:
        return "⏹️ Cancelled. The tag stays, as does whatever was drafted or published."
    return "⏹️ Cancelled."


def format_shadow_result(release: ActiveRelease) -> str:
    return f"Would have released {release.commit}."


def format_rejected_commit_remedy(release: ActiveRelease) -> str:
    if release.is_tagged:
        return (
            "A tag is never moved, "
            "so cancel this release and ask for a higher version after the next commit."
        )
    return "Push a commit that corrects this."


def format_published(
    release: ActiveRelease, github_release: GitHubRelease, unstarted_workflows: Sequence[str] = ()
) -> str:
    asset_count = len(github_release.uploaded_asset_names)
    assets = f" with {format_count(asset_count, 'asset')}" if asset_count else ""
    status = f"✅ [Published]({github_release.html_url}){assets} and verified, at {release.commit}."
    if unstarted_workflows:
        workflows = format_code_list(unstarted_workflows)
        status += f" Not verified: {workflows}, which should have run and never started."
    return status


def _format_rationale(release: ActiveRelease) -> str:
    return " ".join(filter(None, [release.trigger, release.reason, release.rationale]))
