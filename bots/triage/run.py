"""Assesses a case in one agent session, validates what the answer cites, and stores the result."""

from app.core.clock import now
from app.core.errors import JanitorError
from app.core.model import Model
from app.core.outcome import Outcome, Verdict
from app.core.requests import Subject
from app.domain.records.triage import TriageAssessment
from app.jobs.delivery.github_job import GitHubJob
from bots.shared.assessment import (
    MAX_REASON_BYTES,
    MAX_SUMMARY_BYTES,
    TriageAnswer,
    begin_job_and_load_case_files,
    find_unknown_paths,
    format_reason,
    select_valid_reasons,
    truncate_line,
    validate_duplicate,
)
from bots.triage.settings import TriageSettings

MAX_EXCERPT_CHARACTERS = 600  # Of each earlier issue's body.
COMPLETED_STATE = "closed as completed"


class EarlierIssue(Model):
    state: str
    text: str


class DuplicateShortlist(Model):
    issues: dict[int, EarlierIssue]


async def triage_case(job: GitHubJob) -> Outcome:
    subject = job.request.subject
    assert subject, "request.subject is the issue or pull request to triage"
    diff, tree_paths = await begin_job_and_load_case_files(job)
    checkpoint = await job.run_checkpointed(
        "shortlist", DuplicateShortlist, lambda: _find_similar_issues(job, subject)
    )
    shortlist = checkpoint.issues
    variables = {"diff": diff, "shortlist": shortlist, "focus": job.options(TriageSettings).focus}
    async with job.conversation() as agent:
        answer = await agent.read(
            "Weigh", "triage/assess", TriageAnswer, **variables, unknown_paths=None
        )
        unknown_paths = find_unknown_paths(answer.reasons, tree_paths)
        if unknown_paths or not _has_evidence(answer, subject, tree_paths, shortlist):
            answer = await agent.read(
                "Cite", "triage/assess", TriageAnswer, **variables, unknown_paths=unknown_paths
            )
    if not _has_evidence(answer, subject, tree_paths, shortlist):
        await job.delete_checkpoint("Cite")
        raise JanitorError("The agent's reasons cite no path that exists.")

    admit = answer.verdict == "admit"
    summary = truncate_line(answer.summary)
    reasons = [format_reason(reason) for reason in select_valid_reasons(answer.reasons, tree_paths)]
    original = validate_duplicate(subject.number, answer.duplicate_of, shortlist)
    if original and shortlist[original].state == COMPLETED_STATE:
        reasons.append(f"#{original} asked for the same, and was closed as completed.")
    elif original:
        admit = False
        summary = f"It duplicates #{original}, which is {shortlist[original].state}."
        reasons = []
    assessment = TriageAssessment(
        subject=subject,
        at=now(),
        shadow=job.writer.shadow,
        admit=admit,
        category=answer.category,
        summary=job.sanitize_markdown(summary, MAX_SUMMARY_BYTES),
        reasons=tuple(job.sanitize_markdown(reason, MAX_REASON_BYTES) for reason in reasons),
    )
    await job.records.put(assessment, subject.number)
    advice = "Admit" if admit else "Decline"
    return Outcome(verdict=Verdict.DONE, headline=f"{advice}. {assessment.summary}")


def _has_evidence(
    answer: TriageAnswer, subject: Subject, tree_paths: set[str], shortlist: dict[int, EarlierIssue]
) -> bool:
    """Return whether `answer` cites an existing path or a valid duplicate."""
    if any(reason.paths for reason in select_valid_reasons(answer.reasons, tree_paths)):
        return True
    return validate_duplicate(subject.number, answer.duplicate_of, shortlist) is not None


async def _find_similar_issues(job: GitHubJob, subject: Subject) -> DuplicateShortlist:
    if subject.kind == "pull":
        return DuplicateShortlist(issues={})
    similar_issues = await job.context.issues.find_similar(
        subject.title, subject.body, exclude_number=subject.number
    )
    earlier_issues = {}
    for issue in similar_issues:
        if issue.number < subject.number:
            text = f"{issue.title}\n\n{issue.body[:MAX_EXCERPT_CHARACTERS]}"
            earlier_issues[issue.number] = EarlierIssue(state=issue.state, text=text)
    return DuplicateShortlist(issues=earlier_issues)
