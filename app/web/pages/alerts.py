"""The "Needs you" page: everything that waits for a person in any repository, oldest first."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from app.core.model import Model
from app.core.outcome import Outcome, Verdict
from app.domain.cases import CaseStage
from app.domain.records.hook_status import HookStatus
from app.domain.records.repository_state import SubjectSnapshot
from app.jobs.limits.throttle import FLOOD_ALERT_PREFIX
from app.store.queries.dashboard.alerts import AlertQuery
from app.store.queries.dashboard.jobs import find_job, get_latest_outcomes
from app.store.queries.records import RecordStore
from app.store.tables.cases import CaseRow
from app.store.tables.deferred import FAILED_ALERT_PREFIX, HELD_ALERT_PREFIX, AlertRow
from app.web.views.case_summary import CaseSummary, summarize_cases
from app.web.views.pagination import PageNumber, PageParameters
from app.web.views.view import View, ViewContext

PAGE_SIZE = 20
# For a longer description, the decision is made on the case page, which shows the full text.
MAX_DESCRIPTION_CHARACTERS = 2000

AlertItemKind = Literal["ruling", "stuck", "held", "failed", "flood", "notice"]
KINDS_BY_KEY_PREFIX: dict[str, AlertItemKind] = {
    HELD_ALERT_PREFIX: "held",
    FAILED_ALERT_PREFIX: "failed",
    FLOOD_ALERT_PREFIX: "flood",
}


class AlertItem(Model):
    kind: AlertItemKind
    repository: str
    number: int | None
    since: datetime
    reason: str
    case: CaseSummary | None = None
    description: str = ""
    seen: str = ""  # The digest that a decision must send back. Empty if the text is truncated.
    key: str = ""
    bot: str = ""
    job: int | None = None
    url: str = ""  # A case's page on GitHub.
    can_retry: bool = False  # Whether a case's latest job did not succeed.
    pending: Sequence[str] = ()  # The commands of its controls that have not run yet.


class AlertsParameters(PageParameters):
    snoozed_page: PageNumber = 1


class SnoozedCases(Model):
    total: int
    cases: list[CaseSummary]
    page: int
    more: bool


class AlertsPage(Model):
    total: int  # Snoozed cases do not count.
    needs: list[AlertItem]
    page: int
    more: bool
    snoozed: SnoozedCases
    hook: HookStatus | None  # The latest call to the attention hook.


def create_alert_query(context: ViewContext, repository_id: int | None = None) -> AlertQuery:
    states = context.all_repositories.values()
    return AlertQuery.for_served_repositories(context.db, states, repository_id)


def count_alerts(context: ViewContext) -> int:
    return create_alert_query(context).count_rows()


def read_alerts_page(context: ViewContext) -> AlertsPage:
    parameters = context.parse_parameters(AlertsParameters)
    page = parameters.page
    query = create_alert_query(context)
    items = _build_items(context, query.list_rows(page, PAGE_SIZE))
    total = query.count_rows()
    return AlertsPage(
        total=total,
        needs=items,
        page=page,
        more=total > page * PAGE_SIZE,
        snoozed=_read_snoozed_cases(context, query, parameters.snoozed_page),
        hook=context.get_record(HookStatus, RecordStore.SERVICE_ID),
    )


def _read_snoozed_cases(context: ViewContext, query: AlertQuery, page: int) -> SnoozedCases:
    total = query.count_snoozed_cases()
    cases = summarize_cases(context, query.list_snoozed_cases(page, PAGE_SIZE))
    return SnoozedCases(total=total, cases=cases, page=page, more=total > page * PAGE_SIZE)


def _build_items(context: ViewContext, rows: Sequence[AlertRow | CaseRow]) -> list[AlertItem]:
    case_rows = [row for row in rows if isinstance(row, CaseRow)]
    topics = [row.topic for row in case_rows]
    cases = dict(zip(topics, summarize_cases(context, case_rows), strict=True))
    outcomes = get_latest_outcomes(context.db, topics)
    return [
        _build_case_item(context, row, cases[row.topic], outcomes.get(row.topic))
        if isinstance(row, CaseRow)
        else build_alert_item(context, row)
        for row in rows
    ]


def _build_case_item(
    context: ViewContext, row: CaseRow, case: CaseSummary, latest_outcome: Outcome | None
) -> AlertItem:
    is_undecided = case.stage in (CaseStage.INTAKE, CaseStage.TRIAGE, CaseStage.DECISION)
    snapshot = context.get_record(SubjectSnapshot, row.repository_id, row.number)
    body = snapshot.subject.body if snapshot else ""
    kind: AlertItemKind = "ruling" if is_undecided else "stuck"
    return AlertItem(
        kind="failed" if case.failed_job else kind,
        job=case.failed_job,
        repository=case.repository,
        number=case.number,
        since=row.since,
        reason=case.reason,
        case=case,
        url=f"{context.all_repositories[row.repository_id].url}/issues/{row.number}",
        can_retry=latest_outcome is not None and latest_outcome.verdict != Verdict.DONE,
        pending=context.list_pending_commands(row.repository_id, row.number),
        description=body[:MAX_DESCRIPTION_CHARACTERS] if is_undecided else "",
        seen=snapshot.digest if snapshot and len(body) <= MAX_DESCRIPTION_CHARACTERS else "",
    )


def build_alert_item(context: ViewContext, row: AlertRow) -> AlertItem:
    kind = KINDS_BY_KEY_PREFIX.get(row.key.partition("/")[0], "notice")
    job = None
    if kind in ("held", "failed"):
        job = find_job(context.db, int(row.key.rpartition("/")[2]))
    return AlertItem(
        kind=kind,
        repository=context.get_repository_name(row.repository_id),
        number=row.number,
        since=row.created_at,
        reason=row.reason,
        key=row.key,
        bot=row.bot,
        job=job.id if job else None,
    )


VIEW = View("/needs", "alerts.html", read_alerts_page)
