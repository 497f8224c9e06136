"""The page of one job: its verdict, evidence, diff, transcript and cost."""

from datetime import datetime

from pydantic import JsonValue

from app.core.model import Model
from app.core.outcome import JobProgress, Outcome
from app.domain.changes.exclusions import Exclusion
from app.domain.commands import REVIEW_COMMAND
from app.domain.usage import JobCost
from app.store.queries.dashboard.cases import find_case_row
from app.store.queries.dashboard.job_details import (
    find_opened_pull_number,
    list_finished_stages,
    list_job_models,
)
from app.store.queries.dashboard.jobs import (
    find_job,
    find_next_attempt_id,
    find_patch,
    list_transcript_rows,
)
from app.store.queries.statistics import SpendingTotals, sum_job_spending
from app.store.tables.jobs import JobRow
from app.web.pages.event_log import EventLogPage, read_event_log
from app.web.views.findings import FindingSummary, list_findings
from app.web.views.job_evidence import (
    JobEvidence,
    JobVerification,
    list_excluded_files,
    parse_stage_report,
    select_evidence,
    summarize_stage_report,
)
from app.web.views.job_summary import JobSummary, summarize_job
from app.web.views.json_outline import OutlineLine, build_outline
from app.web.views.view import DatabaseId, PageNotFoundError, View, ViewContext

MAX_TRANSCRIPT_ITEMS = 100
MAX_PROOFS = 12
MAX_TRANSCRIPT_CHARACTERS = 60_000
MAX_PLAN_CHARACTERS = 20_000
MAX_STAGE_OUTPUT_CHARACTERS = 40_000  # Divided among the stages.
MAX_EXCLUDED_FILES = 100


class JobParameters(Model):
    id: DatabaseId
    until: DatabaseId | None = None  # The ID of the last transcript item to show.


class TranscriptItem(Model):
    id: int
    at: datetime
    stage: str
    kind: str
    text: str


class PatchSummary(Model):
    added: int
    removed: int
    text: str
    is_subject_diff: bool  # The job changed nothing, and this is its pull request's own diff.


class JobLinks(Model):
    issue: int | None
    pull: int | None
    url: str  # On GitHub: the pull request, or else the issue, or else the repository.


class ModelChoice(Model):
    model: str | None  # None if it is unknown.
    effort: str | None  # None if the requests set none.


class StageOutput(Model):
    stage: str
    lines: list[OutlineLine]


class JobPage(Model):
    job: JobSummary
    sender: str
    asked: bool
    text: str
    seconds: float | None  # None until the job has ended.
    progress: JobProgress
    outcome: Outcome | None
    cost: JobCost
    spending: SpendingTotals
    models: list[ModelChoice]
    links: JobLinks
    evidence: JobEvidence | None
    excluded_files: list[Exclusion]
    retried_by: int | None  # The next job with the same topic and command.
    transcript: list[TranscriptItem]  # Oldest first.
    earlier: int | None  # The `until` parameter of the previous transcript page.
    plan: list[OutlineLine]
    patch: PatchSummary | None
    proofs: list[JobVerification]
    answers: list[StageOutput]  # The results of stages that are neither plans nor proofs.
    findings: list[FindingSummary]
    timeline: EventLogPage


def read_job_page(context: ViewContext) -> JobPage:
    parameters = context.parse_parameters(JobParameters)
    job = find_job(context.db, parameters.id)
    if job is None:
        raise PageNotFoundError(f"There is no job {parameters.id}.")
    summary = summarize_job(context, job)
    request = job.request
    transcript, previous_page_id = _read_transcript_page(context, parameters)
    patch = find_patch(context.db, job.id)

    stages = [row for row in list_finished_stages(context.db, job) if row.result]
    reports = {}
    latest_plan: JsonValue = None
    other_results: dict[str, JsonValue] = {}
    for row in stages:
        if report := parse_stage_report(row.result):
            reports[row.name] = report
        elif plan := _extract_plan(row.name, row.result):
            latest_plan = plan
        else:
            other_results[row.name] = row.result
    heads = {row.name: row.head for row in stages}
    stage_outputs = [
        StageOutput(
            stage=stage,
            lines=build_outline(result, MAX_STAGE_OUTPUT_CHARACTERS // len(other_results)),
        )
        for stage, result in other_results.items()
    ]

    findings = []
    if summary.bot == context.get_bot_key(REVIEW_COMMAND) and request.number is not None:
        findings = list_findings(context, job.repository_id, request.number)
    seconds = None
    if job.started_at and job.ended_at:
        seconds = (job.ended_at - job.started_at).total_seconds()
    return JobPage(
        job=summary,
        sender=request.sender.login,
        asked=request.is_user_initiated,
        text=request.text,
        seconds=seconds,
        progress=job.progress,
        outcome=job.outcome,
        cost=job.cost,
        spending=sum_job_spending(context.db, job.id),
        models=[
            ModelChoice(model=model, effort=effort)
            for model, effort in list_job_models(context.db, job.id)
        ],
        links=_read_links(context, job),
        evidence=select_evidence(reports, heads, patch.head if patch else ""),
        excluded_files=list_excluded_files(row.result for row in stages)[:MAX_EXCLUDED_FILES],
        retried_by=find_next_attempt_id(context.db, job),
        transcript=transcript,
        earlier=previous_page_id,
        plan=build_outline(latest_plan, MAX_PLAN_CHARACTERS) if latest_plan else [],
        patch=PatchSummary.model_validate(patch, from_attributes=True) if patch else None,
        proofs=[summarize_stage_report(*item) for item in list(reports.items())[-MAX_PROOFS:]],
        answers=stage_outputs,
        findings=findings,
        timeline=read_event_log(context, cause=job.key),
    )


def _read_links(context: ViewContext, job: JobRow) -> JobLinks:
    numbers: dict[str, int] = {}  # By subject kind.
    if subject := job.request.subject:
        case = find_case_row(context.db, job.repository_id, subject.number)
        numbers[subject.kind] = subject.number
        if case and case.linked:
            numbers["issue" if subject.kind == "pull" else "pull"] = case.linked
    if opened_number := find_opened_pull_number(context.db, job):
        numbers["pull"] = opened_number
    state = context.repositories.get(job.repository_id)
    url = state.url if state else ""
    if url and "pull" in numbers:
        url += f"/pull/{numbers['pull']}"
    elif url and "issue" in numbers:
        url += f"/issues/{numbers['issue']}"
    return JobLinks(issue=numbers.get("issue"), pull=numbers.get("pull"), url=url)


def _read_transcript_page(
    context: ViewContext, parameters: JobParameters
) -> tuple[list[TranscriptItem], int | None]:
    """Return one page of the transcript, and the ID of the last item on the previous page."""
    rows = list_transcript_rows(
        context.db, parameters.id, parameters.until, MAX_TRANSCRIPT_ITEMS + 1
    )
    items: list[TranscriptItem] = []
    character_count = 0
    for row in rows:
        character_count += len(row.text)
        if len(items) == MAX_TRANSCRIPT_ITEMS or character_count > MAX_TRANSCRIPT_CHARACTERS:
            return items, row.id
        items.insert(0, TranscriptItem.model_validate(row, from_attributes=True))
    return items, None


def _extract_plan(stage: str, result: JsonValue) -> JsonValue:
    """Return the result of a planning stage, or the revised plan in a later stage's result."""
    if stage.endswith("plan"):
        return result
    return result.get("plan") if isinstance(result, dict) else None


VIEW = View("/jobs/{id}", "job_detail.html", read_job_page)
