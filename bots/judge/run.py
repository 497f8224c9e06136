"""Admits or declines a case in one agent session, using triage's assessment if there is one."""

from app.core.clock import now
from app.core.outcome import Outcome, Verdict
from app.core.requests import Subject
from app.domain.records.judge import JudgeAssessment
from app.domain.records.triage import TriageAssessment, get_subject_revision
from app.jobs.delivery.github_job import GitHubJob
from bots.judge.settings import JudgeSettings
from bots.shared.assessment import (
    MAX_REASON_BYTES,
    MAX_SUMMARY_BYTES,
    Assessment,
    begin_job_and_load_case_files,
    format_reason,
    select_valid_reasons,
    truncate_line,
)


async def judge_case(job: GitHubJob) -> Outcome:
    subject = job.request.subject
    assert subject, "request.subject is the issue or pull request to judge"
    diff, tree_paths = await begin_job_and_load_case_files(job)
    triage = await _load_current_triage(job, subject)
    focus = job.options(JudgeSettings).focus
    async with job.conversation() as agent:
        answer = await agent.read(
            "Rule", "judge/decide", Assessment, diff=diff, triage=triage, focus=focus
        )
    reasons = map(format_reason, select_valid_reasons(answer.reasons, tree_paths))
    assessment = JudgeAssessment(
        subject=subject,
        at=now(),
        shadow=job.writer.shadow,
        admit=answer.verdict == "admit",
        category=answer.category,
        summary=job.sanitize_markdown(truncate_line(answer.summary), MAX_SUMMARY_BYTES),
        reasons=tuple(job.sanitize_markdown(reason, MAX_REASON_BYTES) for reason in reasons),
    )
    await job.records.put(assessment, subject.number)
    decision = "Admitted" if assessment.admit else "Declined"
    return Outcome(verdict=Verdict.DONE, headline=f"{decision}. {assessment.summary}")


async def _load_current_triage(job: GitHubJob, subject: Subject) -> TriageAssessment | None:
    """Return triage's assessment of this revision. A live job ignores one made in shadow mode."""
    triage = await job.records.get(TriageAssessment, subject.number)
    if triage is None or get_subject_revision(triage.subject) != get_subject_revision(subject):
        return None
    return None if triage.shadow and not job.writer.shadow else triage
