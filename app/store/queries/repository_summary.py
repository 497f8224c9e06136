"""A summary of one repository's inventory, cases, jobs, alerts and spending, for a prompt."""

from datetime import timedelta

from sqlmodel import Session, col, func, select

from app.core.clock import now
from app.domain.cases import CaseStage
from app.store.queries.dashboard.alerts import AlertQuery
from app.store.queries.statistics import sum_spending
from app.store.tables.cases import CaseRow
from app.store.tables.deferred import AlertRow
from app.store.tables.jobs import JobRow
from app.store.tables.records import RecordRow

INVENTORY_RECORD_KIND = "inventory"  # The kind of `RepositoryInventory`.
MAX_OPEN_CASES = 60
MAX_LIST_ITEMS = 20
MAX_TEXT_CHARACTERS = 300  # For a title or a reason.


def summarize_repository(repository_id: int, db: Session) -> dict[str, object]:
    scope = {"repository_id": repository_id}
    by_stage = select(CaseRow.stage, func.count()).filter_by(**scope).group_by(CaseRow.stage)
    by_state = select(col(JobRow.state), func.count()).filter_by(**scope).group_by(JobRow.state)
    is_finished = col(CaseRow.stage).in_([stage for stage in CaseStage if stage.is_finished])
    cases = (
        select(CaseRow)
        .filter_by(**scope)
        .order_by(col(CaseRow.needs_person).desc(), col(CaseRow.since).desc())
    )
    jobs = (
        select(JobRow)
        .filter_by(**scope)
        .order_by(col(JobRow.state) == "ended", col(JobRow.id).desc())
    )
    alerts = AlertQuery(db, repository_id=repository_id).list_rows(1, MAX_LIST_ITEMS)
    start_day = now().date() - timedelta(days=30)
    inventory = db.get(RecordRow, (repository_id, INVENTORY_RECORD_KIND, ""))
    summary: dict[str, object] = {
        "inventory": inventory.value if inventory else None,
        "cases_by_stage": dict(db.exec(by_stage).all()),
        "open_cases": [
            _summarize_case(row) for row in db.exec(cases.where(~is_finished).limit(MAX_OPEN_CASES))
        ],
        "lately_finished_cases": [
            _summarize_case(row) for row in db.exec(cases.where(is_finished).limit(MAX_LIST_ITEMS))
        ],
        "jobs_by_state": dict(db.exec(by_state).all()),
        "latest_jobs": [_summarize_job(row) for row in db.exec(jobs.limit(MAX_LIST_ITEMS))],
        "needs_a_person": [_summarize_alert(row) for row in alerts],
    }
    for column in ("day", "bot"):
        spending = sum_spending(db, column, start_day, scope)
        summary[f"spending_in_30_days_by_{column}"] = {
            str(name): totals.model_dump() for name, totals in spending.items()
        }
    return summary


def _summarize_alert(row: AlertRow | CaseRow) -> dict[str, object]:
    if isinstance(row, CaseRow):
        return _summarize_case(row)
    return {
        "number": row.number,
        "bot": row.bot,
        "since": row.created_at,
        "reason": row.reason[:MAX_TEXT_CHARACTERS],
    }


def _summarize_case(row: CaseRow) -> dict[str, object]:
    fields = row.value.model_dump(include={"number", "kind", "stage", "owner", "linked"})
    return fields | {
        "since": row.since,
        "title": row.value.title[:MAX_TEXT_CHARACTERS],
        "reason": row.value.reason[:MAX_TEXT_CHARACTERS],
    }


def _summarize_job(row: JobRow) -> dict[str, object]:
    status_text = row.outcome.headline if row.outcome else row.progress.current
    return {
        "command": row.request.command,
        "number": row.request.number,
        "created_at": row.created_at,
        "state": row.outcome.verdict if row.outcome else row.state,
        "says": status_text[:MAX_TEXT_CHARACTERS],
        "spent": str(row.cost),
    }
