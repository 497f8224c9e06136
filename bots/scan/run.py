"""The stages that all scans share: search, check, compare with existing issues, file."""

import hashlib
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from app.core.errors import JanitorError, OutageError
from app.core.model import Model
from app.core.outcome import Outcome
from app.core.record import format_record_key
from app.domain.severity import SECURITY_TERMS_PATTERN
from app.github.reads.issues import require_issues_enabled
from app.github.writes.issues import CreateIssue
from app.jobs.delivery.github_job import GitHubJob
from app.text.formatting import collapse_whitespace, format_code_list, format_list
from app.text.markdown import format_code
from app.text.markdown_parser import ParsedMarkdown
from app.workspace.workspace import REFERENCE_MOUNT
from bots.scan import report
from bots.scan.candidates import (
    CandidateDisposition,
    IssueCandidate,
    IssueProposal,
    ScanAnswer,
    ScanDefinition,
)
from bots.scan.decisions import MAX_RELATED_ISSUES, ComparisonAnswer, apply_decisions
from bots.scan.history import MAX_FILES_PER_DIRECTORY, ScanHistory
from bots.shared.scan_settings import EffectiveScanSettings, get_effective_scan_settings

EXTRA_CANDIDATE_COUNT = 2  # Requested beyond the limit, since some turn out to be duplicates.
MAX_EXCERPT_CHARACTERS = 400  # Per shortlisted issue. The session can read the rest in the export.
ISSUE_EXPORT_FILENAME = "issues.jsonl"


class ScanBaseline(Model):
    """The state at the start of the scan."""

    id: str
    at: datetime
    history: ScanHistory = Field(alias="survey")
    changed: tuple[str, ...]  # The paths that changed since the last scan.


class CandidateBatch(Model):
    candidates: tuple[IssueCandidate, ...] = ()


class ScreenedBatch(CandidateBatch):
    private_finding_paths: dict[str, tuple[str, ...]] = Field(alias="held")


async def run_scan[P: IssueProposal](job: GitHubJob, kind: ScanDefinition[P]) -> Outcome:
    config = get_effective_scan_settings(job.settings, kind.bot)
    is_automatic = not job.request.is_user_initiated
    if is_automatic and not config.auto:
        return report.DISABLED_OUTCOME
    await _begin_scan(job, kind)
    baseline = await job.run_checkpointed("bearings", ScanBaseline, lambda: _load_baseline(job))
    if is_automatic and baseline.history.commit == job.start.commit:
        return report.UNCHANGED_OUTCOME

    files = set(await job.git.list_files(job.start.commit))
    answer = await _search_code(job, kind, config, baseline, files)
    proposals = answer.candidates[: config.limit + EXTRA_CANDIDATE_COUNT]
    checked = CandidateBatch()
    if proposals:
        checked = await job.stage(
            "check", CandidateBatch, lambda: _check_proposals(job, kind, proposals, files)
        )
    screened = await job.run_checkpointed(
        "screened",
        ScreenedBatch,
        lambda: _screen_security_findings(job, baseline, checked.candidates),
    )
    compared = await job.run_checkpointed(
        "ruled", CandidateBatch, lambda: _compare_with_issues(job, kind, screened.candidates)
    )
    candidates = await _file_issues(job, kind, config, compared.candidates)
    private_finding_paths = screened.private_finding_paths

    def record_scan(history: ScanHistory) -> ScanHistory:
        if history.last_job == baseline.id:  # This job recorded it before a crash.
            return history
        history = history.with_examined_files(
            answer.examined, baseline.at, files=files, changed=baseline.changed
        )
        # After a focused or blocked scan, the commit's changes still have to be scanned.
        if not (job.request.text or answer.blocked):
            history = history.with_scanned_commit(job.start.commit, baseline.at, candidates)
        history = history.with_candidates(candidates)
        return history.replace(last_job=baseline.id, private_finding_paths=private_finding_paths)

    await job.records.update(ScanHistory, _get_history_key(job), record_scan)
    blocked_reason = answer.blocked
    may_be_sensitive = private_finding_paths or SECURITY_TERMS_PATTERN.search(blocked_reason)
    if blocked_reason and may_be_sensitive and not job.request.repository.private:
        job.context.private_findings.log_private_text(blocked_reason)
        blocked_reason = "The operator has the reason."
    examined_count = len(files.intersection(answer.examined))
    return report.build_scan_outcome(
        job, candidates, examined_count=examined_count, blocked=blocked_reason
    )


async def _begin_scan(job: GitHubJob, kind: ScanDefinition[Any]) -> None:
    """Begin `job`, and check the scan's preconditions before any session starts."""
    history = await _load_history(job)
    # The key changes only after a successful scan, so a lasting failure alerts once.
    alert_key = f"{job.request.command}/obstacle/{history.last_job}"
    try:
        await require_issues_enabled(job.context.github)
        await job.begin_on_target_branch(needs_setup=kind.needs_tests)
        workspace = await job.get_workspace()
        if kind.needs_tests and not (job.settings.verify == "local" and workspace.commands.test):
            raise JanitorError(*report.NO_TESTS_MESSAGES)
    except JanitorError as error:
        # An automatic scan has no status comment to show the error in.
        if not (job.request.is_user_initiated or isinstance(error, OutageError)):
            await job.context.alert_sender(
                alert_key, f"{format_code(job.request.command)}: {error}"
            )
        raise
    await job.context.alert_sender.resolve(alert_key)


async def _load_baseline(job: GitHubJob) -> ScanBaseline:
    history = await _load_history(job)
    now = datetime.now(UTC)
    changed_paths: list[str] = []
    # A force-push may have removed the last scanned commit.
    if history.commit and await job.git.has_commit(history.commit):
        commit_index = (await job.get_workspace()).commit_index
        old_files = await commit_index.list_files(history.commit)
        new_files = await commit_index.list_files(job.start.commit)
        changed_paths = [path for path, entry in new_files.items() if old_files.get(path) != entry]
    else:
        history = history.replace(commit="")
    return ScanBaseline(id=job.writer.scope, at=now, history=history, changed=tuple(changed_paths))


async def _search_code[P: IssueProposal](
    job: GitHubJob,
    kind: ScanDefinition[P],
    config: EffectiveScanSettings,
    baseline: ScanBaseline,
    files: Collection[str],
) -> ScanAnswer[P]:
    path_groups = baseline.history.group_unexplored_files(sorted(files)).values()
    async with job.conversation() as agent:
        return await agent.read(
            "look",
            f"scan/{kind.name}",
            kind.answer_type,
            max_candidates=config.limit + EXTRA_CANDIDATE_COUNT,
            focus=job.request.text or config.focus,
            is_public=not job.request.repository.private,
            history=baseline.history,
            changed_paths=baseline.changed,
            unexplored=[format_list(paths, MAX_FILES_PER_DIRECTORY) for paths in path_groups],
        )


async def _check_proposals[P: IssueProposal](
    job: GitHubJob, kind: ScanDefinition[P], proposals: Sequence[P], files: Collection[str]
) -> CandidateBatch:
    candidates = []
    for proposal in proposals:
        paths = tuple(dict.fromkeys(proposal.files))
        candidate = IssueCandidate(
            title=collapse_whitespace(proposal.title), files=paths, sensitive=proposal.security
        )
        if missing_paths := [path for path in paths if path not in files]:
            reason = f"The repository has no {format_code_list(missing_paths)}."
            candidate = candidate.with_disposition(CandidateDisposition.UNFOUNDED, reason)
        candidates.append(await kind.build_candidate(job, proposal, candidate))
    return CandidateBatch(candidates=tuple(candidates))


async def _screen_security_findings(
    job: GitHubJob, baseline: ScanBaseline, candidates: tuple[IssueCandidate, ...]
) -> ScreenedBatch:
    """On a public repository, send candidates that may reveal a vulnerability to the operator.

    These are all the candidates that share a file with a new or still unresolved security finding.
    """
    if job.request.repository.private:
        return ScreenedBatch(candidates=candidates, private_finding_paths={})
    store = job.context.private_findings
    paths_by_key = {
        key: paths
        for key, paths in baseline.history.private_finding_paths.items()
        if store.has_finding(key)
    }
    sensitive_paths = {path for paths in paths_by_key.values() for path in paths}
    for candidate in candidates:
        if candidate.sensitive:
            sensitive_paths.update(candidate.files)
    screened = list(candidates)
    for index, candidate in enumerate(candidates):
        if not sensitive_paths.isdisjoint(candidate.files):
            key = hashlib.sha256(f"{baseline.id}/{index}".encode()).hexdigest()[:12]
            await store.save_finding_and_alert(
                key, report.format_private_finding(job, candidate), job.git, None
            )
            paths_by_key[key] = candidate.files
            screened[index] = candidate.with_disposition(CandidateDisposition.PRIVATE)
    return ScreenedBatch(candidates=tuple(screened), private_finding_paths=paths_by_key)


async def _compare_with_issues(
    job: GitHubJob, kind: ScanDefinition[Any], candidates: tuple[IssueCandidate, ...]
) -> CandidateBatch:
    """Classify all pending `candidates` in one new session."""
    pending = [candidate for candidate in candidates if candidate.is_pending]
    if not pending:
        return CandidateBatch(candidates=candidates)
    export_path = (await job.get_workspace()).reference_directory / ISSUE_EXPORT_FILENAME
    queries = [(candidate.title, candidate.search_text) for candidate in pending]
    shortlists = await job.context.issues.sync_and_find_similar_batch(
        queries, export_path=export_path
    )
    issues_by_number = {issue.number: issue for shortlist in shortlists for issue in shortlist}
    async with job.conversation() as agent:
        answer = await agent.read(
            "compare",
            "scan/compare",
            ComparisonAnswer,
            kind=kind.name,
            candidates=list(zip(pending, shortlists, strict=True)),
            issues=[
                (issue, _extract_excerpt(issue.body))
                for _, issue in sorted(issues_by_number.items())
            ],
            export_path=f"{REFERENCE_MOUNT}/{ISSUE_EXPORT_FILENAME}",
        )
    cited_numbers = {
        number for decision in answer.rulings for number in decision.issues[:MAX_RELATED_ISSUES]
    }
    existing_numbers = await job.context.issues.verify_issues_and_mark_deleted(cited_numbers)
    decided = iter(apply_decisions(pending, answer.rulings, existing_numbers))
    updated = [next(decided) if candidate.is_pending else candidate for candidate in candidates]
    return CandidateBatch(candidates=tuple(updated))


async def _file_issues(
    job: GitHubJob,
    kind: ScanDefinition[Any],
    config: EffectiveScanSettings,
    candidates: Sequence[IssueCandidate],
) -> Sequence[IssueCandidate]:
    labels = tuple(dict.fromkeys((kind.label, *config.labels)))
    filed_count = 0
    updated = list(candidates)
    for index, candidate in enumerate(candidates):
        if not candidate.is_pending:
            continue
        if filed_count < config.limit:
            body = report.format_issue_body(job, candidate)
            issue = CreateIssue(title=candidate.title, body=body, labels=labels)
            result = await job.writer.send(f"issue {index}", issue)
            updated[index] = candidate.replace(
                disposition=CandidateDisposition.FILED, number=result.number
            )
            filed_count += 1
        else:
            reason = f"A scan files at most {config.limit}."
            updated[index] = candidate.with_disposition(CandidateDisposition.OVER_LIMIT, reason)
    return updated


def _extract_excerpt(body: str) -> str:
    visible_text = ParsedMarkdown(body[: 10 * MAX_EXCERPT_CHARACTERS]).get_visible_text()
    return collapse_whitespace(visible_text)[:MAX_EXCERPT_CHARACTERS]


async def _load_history(job: GitHubJob) -> ScanHistory:
    return await job.records.get(ScanHistory, _get_history_key(job)) or ScanHistory()


def _get_history_key(job: GitHubJob) -> str:
    return format_record_key(job.request.command, shadow=job.writer.shadow)
