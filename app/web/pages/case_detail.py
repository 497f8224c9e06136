"""The page of one case: its state, jobs, findings and timeline."""

from app.core.model import Model
from app.domain.cases import AdmissionDecision
from app.domain.records.repository_state import SubjectSnapshot
from app.store.queries.dashboard.cases import find_case_row
from app.store.queries.dashboard.jobs import list_recent_jobs, sum_topic_tokens
from app.web.pages.alerts import AlertItem, build_alert_item, create_alert_query
from app.web.pages.event_log import EventLogPage, read_event_log
from app.web.views.case_summary import CaseSummary, summarize_case
from app.web.views.findings import FindingSummary, list_findings
from app.web.views.job_summary import JobSummary, summarize_job
from app.web.views.view import DatabaseId, PageNotFoundError, View, ViewContext

MAX_JOBS = 30


class CaseParameters(Model):
    number: DatabaseId


class CasePage(Model):
    repository: str
    number: int
    title: str
    url: str  # The URL on GitHub.
    case: CaseSummary | None  # None if commands were run but no case was opened.
    alerts: list[AlertItem]  # What "Needs you" lists for it, apart from the case itself.
    pending: list[str]  # The commands of its controls that have not run yet.
    description: str
    seen: str  # The digest that a decision must send back.
    ruling: AdmissionDecision | None
    linked: int | None
    tokens: int
    jobs: list[JobSummary]  # The most recent jobs.
    findings: list[FindingSummary]
    timeline: EventLogPage


def read_case_page(context: ViewContext) -> CasePage:
    assert context.selected_repository
    repository = context.selected_repository.repository
    number = context.parse_parameters(CaseParameters).number
    topic = f"{repository.id}#{number}"
    row = find_case_row(context.db, repository.id, number)
    snapshot = context.get_record(SubjectSnapshot, repository.id, number)
    jobs = [summarize_job(context, job) for job in list_recent_jobs(context.db, topic, MAX_JOBS)]
    timeline = read_event_log(context, repository_id=repository.id, number=number)
    if not (row or jobs or timeline.events):
        raise PageNotFoundError(f"Janitor has no record of `{repository.full_name}#{number}`.")

    alert_rows = create_alert_query(context, repository.id).list_subject_alerts(number)
    title = ""
    if row:
        title = row.value.title
    elif jobs:
        title = jobs[0].title
    return CasePage(
        repository=repository.full_name,
        number=number,
        title=title,
        url=f"{context.selected_repository.url}/issues/{number}",
        case=summarize_case(context, row) if row else None,
        alerts=[build_alert_item(context, alert) for alert in alert_rows],
        pending=context.list_pending_commands(repository.id, number),
        description=snapshot.subject.body if snapshot else "",
        seen=snapshot.digest if snapshot else "",
        ruling=row.value.decision if row else None,
        linked=row.linked if row else None,
        tokens=sum_topic_tokens(context.db, topic),
        jobs=jobs,
        findings=list_findings(context, repository.id, number),
        timeline=timeline,
    )


VIEW = View("/cases/{owner}/{name}/{number}", "case_detail.html", read_case_page)
