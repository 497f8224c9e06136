"""The analysis stages: investigate the diff, verify the claims in a new session, reproduce them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from pydantic import BaseModel

from app.core.errors import JanitorError
from app.core.model import Model
from app.domain.records.pulls.review import ReviewFinding
from app.domain.severity import SECURITY_TERMS_PATTERN
from app.jobs.job import Job
from app.jobs.stages.checkpointed_session import InspectionResult
from app.text.formatting import collapse_whitespace, format_code_list
from bots.review import INVESTIGATE_STAGE, REPRODUCE_STAGE, SUGGESTIONS_STAGE, VERIFY_STAGE
from bots.review.analysis.answers import (
    ClaimedFinding,
    ClaimJudgement,
    ConcernDecision,
    InvestigationAnswer,
    VerificationAnswer,
)
from bots.review.analysis.reproduction import attach_existing_proof, attach_proof
from bots.review.analysis.scope import DiffPart, ReviewScope, split_diff
from bots.review.analysis.suggestions import screen_suggestions
from bots.review.analysis.summary import format_summary
from bots.review.analysis.tracking import (
    FindingFilter,
    are_titles_similar,
    has_overlapping_lines,
    sort_by_severity,
)
from bots.review.discussion import DiscussionTopic
from bots.review.testing.verification import find_skip_reason
from bots.shared.review_settings import ReviewSettings

MAX_TITLE_BYTES = 200
MAX_BODY_BYTES = 1500
MAX_SUGGESTION_CHARACTERS = 8000  # A longer replacement is not a local fix.
# A suggested change can be committed with one click, so only the service may write one.
SUGGESTION_FENCE_PATTERN = re.compile(r"(?<=```|~~~)[ \t]*suggestion", re.IGNORECASE)


@dataclass(frozen=True)
class AnalysisInput:
    scope: ReviewScope
    finding_filter: FindingFilter
    earlier_topics: Sequence[DiscussionTopic] = ()  # The reviewer must decide each of them.
    is_incremental: bool = False  # Only the changes since the last review are shown.
    has_metadata_changed: bool = False  # The description or base branch, since the last review.
    ci_summary: str = ""  # What CI has reported on the head so far.
    earlier_summary: str = ""


class FindingList(Model):
    findings: Sequence[ReviewFinding]


@dataclass
class AnalysisResult:
    findings: list[ReviewFinding] = field(default_factory=list)  # By severity, without ids.
    decisions: dict[str, ConcernDecision] = field(default_factory=dict)  # By topic id.
    preexisting_vulnerabilities: list[ReviewFinding] = field(default_factory=list)
    summary: str = ""  # Markdown: what the change does, and where a person should look.
    part_count: int = 0
    rejected_count: int = 0
    below_threshold_count: int = 0


class _Candidate(NamedTuple):
    claim: ClaimedFinding
    finding: ReviewFinding


async def analyze_change(job: Job, analysis: AnalysisInput) -> AnalysisResult:
    finding_filter = analysis.finding_filter
    max_parts = job.options(ReviewSettings).max_parts
    parts = split_diff(finding_filter.new_diff, max_parts, job.context_window)
    result = AnalysisResult(part_count=len(parts))
    claims: list[ClaimedFinding] = []
    answers = []
    for part_index in range(len(parts)):
        answer = await _investigate_part(job, analysis, parts, part_index)
        answers.append(answer)
        claims += answer.findings
        result.decisions |= {decision.id: decision for decision in answer.earlier}

    candidates = await _select_candidates(job, finding_filter, claims, result)
    judgements = await _verify_claims(job, analysis, [candidate.claim for candidate in candidates])
    has_security_finding = False
    for number, (candidate, judgement) in enumerate(zip(candidates, judgements, strict=True), 1):
        finding = candidate.finding.replace(
            severity=judgement.severity or candidate.finding.severity,
            security=_is_security_finding(job, candidate.claim, judgement),
        )
        has_security_finding |= finding.security
        if judgement.verdict != "confirmed":
            result.rejected_count += 1
            if finding.security and judgement.verdict == "preexisting":
                result.preexisting_vulnerabilities.append(finding)
        elif not finding_filter.is_severe_enough(finding):
            result.below_threshold_count += 1
        else:
            if not judgement.suggestion_is_right:
                finding = finding.replace(suggestion=None)
            claim = candidate.claim
            has_test = claim.reproduction or claim.existing_test
            if has_test and judgement.reproduction_is_right and job.settings.verify == "local":
                reproduce = partial(_reproduce_claim, job, claim, finding)
                finding = await job.stage(f"{REPRODUCE_STAGE} {number}", ReviewFinding, reproduce)
            result.findings.append(finding)
    if not any(claim.security for claim in claims) and not has_security_finding:
        result.summary = format_summary(job, answers)  # Otherwise it could disclose that defect.
    result.findings = await _test_suggestions(job, sort_by_severity(result.findings))
    return result


async def _reproduce_claim(
    job: Job, claim: ClaimedFinding, finding: ReviewFinding
) -> ReviewFinding:
    if claim.existing_test:
        finding = await attach_existing_proof(job, finding, _normalize_path(claim.existing_test))
    if finding.proof or not claim.reproduction:
        return finding
    tests = {_normalize_path(file.path): file.content for file in claim.reproduction}
    return await attach_proof(job, finding, tests)


async def _test_suggestions(job: Job, findings: list[ReviewFinding]) -> list[ReviewFinding]:
    if all(finding.suggestion is None for finding in findings) or await find_skip_reason(job):
        return findings

    async def screen() -> FindingList:
        return FindingList(findings=await screen_suggestions(job, findings))

    return list((await job.stage(SUGGESTIONS_STAGE, FindingList, screen)).findings)


async def _select_candidates(
    job: Job,
    finding_filter: FindingFilter,
    claims: Sequence[ClaimedFinding],
    result: AnalysisResult,
) -> list[_Candidate]:
    """Return the `claims` to verify. Known and minor ones are recorded in `result` instead."""
    candidates: list[_Candidate] = []
    for claim in sorted(claims, key=lambda claim: claim.severity):
        finding = await _create_finding(job, claim)
        if known := finding_filter.find_duplicate(finding):
            result.decisions[known.id] = ConcernDecision(
                id=known.id, state="open", reason="It was found again."
            )
        elif not finding_filter.is_severe_enough(finding):
            result.below_threshold_count += 1
        elif not finding_filter.was_dismissed(finding) and not _is_duplicate(finding, candidates):
            candidates.append(_Candidate(claim, finding))
    return candidates


def _is_security_finding(job: Job, claim: ClaimedFinding, judgement: ClaimJudgement) -> bool:
    """On a public repository, a finding that neither session classified counts as one."""
    if claim.security or judgement.security:
        return True
    if job.request.repository.private or job.request.origin == "terminal":
        return False
    is_unclassified = claim.security is None and judgement.security is None
    text = f"{claim.title}\n{claim.body}\n{judgement.reason}"
    return is_unclassified or bool(SECURITY_TERMS_PATTERN.search(text))


async def _investigate_part(
    job: Job, analysis: AnalysisInput, parts: Sequence[DiffPart], part_index: int
) -> InvestigationAnswer:
    """Return the reviewer's answer for one part, with decisions only on the part's topics."""
    part = parts[part_index]
    topics = [
        topic
        for topic in analysis.earlier_topics
        if _find_part_index(topic.path, parts) == part_index
    ]
    topic_ids = {topic.id for topic in topics}

    def list_omissions(answer: InvestigationAnswer) -> list[str]:
        if answer.blocked:
            return []
        omitted_paths = set(part.paths).difference(answer.files, map(_normalize_path, answer.files))
        omitted_ids = topic_ids.difference(decision.id for decision in answer.earlier)
        return [*sorted(omitted_paths), *sorted(omitted_ids)]

    stage = INVESTIGATE_STAGE
    if len(parts) > 1:
        stage += f" part {part_index + 1} of {len(parts)}"
    turns = await _run_session(
        job,
        stage,
        "review/investigate",
        InvestigationAnswer,
        list_omissions,
        part.paths,
        analysis=analysis,
        part=part,
        part_number=part_index + 1,
        part_count=len(parts),
        topics=topics,
        focus=job.request.text or job.options(ReviewSettings).focus,
    )
    final_answer = turns[-1].answer
    # Keep the claims of an incomplete first answer, in case the second omits them.
    claims = [claim for turn in reversed(turns) for claim in turn.answer.findings]
    edited_paths = sorted({path for turn in turns for path in turn.edited})
    problem = ""
    if final_answer.blocked:
        problem = f"The reviewer says: {_sanitize_line(job, final_answer.blocked)}"
    elif edited_paths and not claims:
        paths = format_code_list(edited_paths, 3)
        problem = f"The reviewer edited {paths}, so it did not assess the actual code."
    if problem:
        await job.delete_checkpoint(stage)
        await job.delete_checkpoint(f"{stage} again")
        raise JanitorError(f"The review did not finish. {problem}")
    decisions = [
        decision.replace(reason=_sanitize_line(job, decision.reason))
        for decision in final_answer.earlier
        if decision.id in topic_ids
    ]
    return final_answer.replace(findings=claims, earlier=decisions)


async def _verify_claims(
    job: Job, analysis: AnalysisInput, claims: Sequence[ClaimedFinding]
) -> list[ClaimJudgement]:
    """Return one judgement for each of `claims`, in the same order."""
    if not claims:
        return []
    numbers = range(1, len(claims) + 1)

    def list_omissions(answer: VerificationAnswer) -> list[str]:
        judged_numbers = {judgement.number for judgement in answer.judgements}
        return [f"finding {number}" for number in numbers if number not in judged_numbers]

    diff = analysis.scope.full_diff.filter_paths(_normalize_path(claim.path) for claim in claims)
    turns = await _run_session(
        job,
        VERIFY_STAGE,
        "review/verify",
        VerificationAnswer,
        list_omissions,
        analysis=analysis,
        claims=claims,
        diff=diff,
    )
    judgements = {judgement.number: judgement for judgement in turns[-1].answer.judgements}
    return [judgements[number] for number in numbers]


async def _run_session[T: BaseModel](
    job: Job,
    stage: str,
    prompt: str,
    answer_type: type[T],
    list_omissions: Callable[[T], list[str]],
    watched_paths: Sequence[str] = (),
    **variables: object,
) -> list[InspectionResult[T]]:
    """Run a new session and retry an incomplete answer once. The last returned turn is complete."""
    variables["start"] = job.start
    retry_stage = f"{stage} again"
    async with job.conversation() as agent:
        turns = [await agent.inspect(stage, prompt, answer_type, watched_paths, **variables)]
        if omissions := list_omissions(turns[0].answer):
            variables |= {"prompt": prompt, "omissions": omissions}
            turn = await agent.inspect(
                retry_stage, "review/complete", answer_type, watched_paths, **variables
            )
            turns.append(turn)
    if omissions := list_omissions(turns[-1].answer):
        await job.delete_checkpoint(retry_stage)
        omitted = format_code_list(omissions, 3)
        raise JanitorError(f"The review did not finish: twice the answer left out {omitted}.")
    return turns


async def _create_finding(job: Job, claim: ClaimedFinding) -> ReviewFinding:
    """Convert `claim` to a finding at the head, with its lines checked and its text sanitized."""
    path = _normalize_path(claim.path)
    content = await job.git.read_file(job.start.commit, path)
    lines = content.removesuffix(b"\n").split(b"\n") if content else []
    first_line, last_line = sorted((claim.line, claim.end_line or claim.line))
    has_first_line = 1 <= first_line <= len(lines)
    is_range_valid = has_first_line and last_line <= len(lines)
    can_suggest = is_range_valid and len(claim.suggestion or "") <= MAX_SUGGESTION_CHARACTERS
    source = None
    if has_first_line:
        source = lines[first_line - 1].decode(errors="backslashreplace").strip()
    return ReviewFinding(
        id="",
        severity=claim.severity,
        title=_sanitize_line(job, claim.title),
        body=job.sanitize_markdown(SUGGESTION_FENCE_PATTERN.sub("", claim.body), MAX_BODY_BYTES),
        path=path,
        line=first_line,
        end_line=min(last_line, len(lines)) if has_first_line else first_line,
        commit=job.start.commit,
        source=source,
        suggestion=claim.suggestion if can_suggest else None,
    )


def _is_duplicate(finding: ReviewFinding, candidates: Sequence[_Candidate]) -> bool:
    return any(
        has_overlapping_lines(finding, candidate.finding)
        and are_titles_similar(finding.title, candidate.finding.title)
        for candidate in candidates
    )


def _find_part_index(path: str, parts: Sequence[DiffPart]) -> int:
    """Return the index of the first part that has `path`, or 0 if none does."""
    return next((index for index, part in enumerate(parts) if path in part.paths), 0)


def _normalize_path(path: str) -> str:
    return path.removeprefix("/repo/").removeprefix("./")


def _sanitize_line(job: Job, text: str) -> str:
    return collapse_whitespace(job.sanitize_markdown(collapse_whitespace(text), MAX_TITLE_BYTES))
