"""The Figures page: spending, throughput and results over a period, and their CSV export."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from app.core.clock import now
from app.core.model import Model
from app.jobs.retention.policy import HISTORY_RETENTION
from app.store.queries.dashboard.jobs import get_requests_by_job_id
from app.store.queries.statistics import (
    FindingOutcome,
    SpendingTotals,
    count_finished_cases,
    list_finding_outcomes,
    sum_spending,
)
from app.web.dispatcher import ViewDispatcher
from app.web.views.results import ResultTotals, read_result_tables
from app.web.views.view import BadRequestError, View, ViewContext, parse_fields

MAX_COSTLIEST_JOBS = 10
# Some spreadsheets also treat the full-width characters as the start of a formula.
FORMULA_PREFIXES = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


class StatisticsPeriod(Model):
    days: Annotated[int, Field(ge=1, le=HISTORY_RETENTION.days)] = 30


class PeriodTotals(SpendingTotals):
    done: int
    declined: int
    closed: int
    findings_fixed: int
    findings_dismissed: int
    findings_open: int


class DailyTotals(PeriodTotals):
    day: date


class NamedSpendingTotals(SpendingTotals):
    name: str


class CostlyJob(SpendingTotals):
    job: int
    repository: str
    number: int | None
    command: str
    title: str


class StatisticsPage(Model):
    total: PeriodTotals
    days: list[DailyTotals]  # Oldest first, ending today.
    bots: list[NamedSpendingTotals]
    repositories: list[NamedSpendingTotals]
    jobs: list[CostlyJob]
    total_results: ResultTotals
    bot_results: list[ResultTotals]
    model_results: list[ResultTotals]


def read_statistics_page(context: ViewContext) -> StatisticsPage:
    day_count = context.parse_parameters(StatisticsPeriod).days
    since = now().date() - timedelta(days=day_count - 1)
    findings = list_finding_outcomes(context.db, since, context.scope)
    days = _read_daily_totals(context, since, day_count, findings)
    totals = {
        name: _sum_if_known([getattr(day, name) for day in days])
        for name in PeriodTotals.model_fields
    }

    spending_by_bot = sum_spending(context.db, "bot", since, context.scope)
    spending_by_repository = sum_spending(context.db, "repository_id", since, context.scope)
    repositories = []
    for repository_id, spending in spending_by_repository.items():
        name = context.get_repository_name(repository_id) or f"repository {repository_id}"
        repositories.append(NamedSpendingTotals(name=name, **dict(spending)))
    total = PeriodTotals.model_validate(totals)
    results = read_result_tables(context, since, total, spending_by_bot, findings)
    return StatisticsPage(
        total=total,
        days=days,
        bots=[
            NamedSpendingTotals(name=bot, **dict(spending))
            for bot, spending in spending_by_bot.items()
        ],
        repositories=repositories,
        jobs=_list_costliest_jobs(context, since),
        total_results=results.total,
        bot_results=results.bots,
        model_results=results.models,
    )


def _read_daily_totals(
    context: ViewContext, since: date, day_count: int, findings: Sequence[FindingOutcome]
) -> list[DailyTotals]:
    spending_by_day = sum_spending(context.db, "day", since, context.scope)
    case_counts = count_finished_cases(context.db, since, context.scope)
    finding_counts = Counter((finding.day, finding.state) for finding in findings)
    days = [since + timedelta(days=offset) for offset in range(day_count)]
    return [
        DailyTotals(
            day=day,
            **dict(spending_by_day.get(day, SpendingTotals())),
            done=case_counts[day, "done"],
            declined=case_counts[day, "declined"],
            closed=case_counts[day, "closed"],
            findings_fixed=finding_counts[day, "resolved"],
            findings_dismissed=finding_counts[day, "dismissed"],
            findings_open=finding_counts[day, "open"],
        )
        for day in days
    ]


def _sum_if_known(amounts: Sequence[float | None]) -> float | None:
    """Return the sum of `amounts`, or None if any amount is None."""
    known_amounts = [amount for amount in amounts if amount is not None]
    return round(sum(known_amounts), 6) if len(known_amounts) == len(amounts) else None


def _list_costliest_jobs(context: ViewContext, since: date) -> list[CostlyJob]:
    spending_by_job = sum_spending(context.db, "job_id", since, context.scope, MAX_COSTLIEST_JOBS)
    requests = get_requests_by_job_id(context.db, list(spending_by_job))
    return [
        CostlyJob(
            job=job_id,
            repository=context.get_repository_name(request.repository.id),
            number=request.number,
            command=request.command,
            title=request.subject.title if request.subject else "",
            **dict(spending),
        )
        for job_id, spending in spending_by_job.items()
        if (request := requests.get(job_id))
    ]


VIEW = View("/figures", "statistics.html", read_statistics_page)

ROW_CLASSES: dict[str, type[SpendingTotals]] = {
    "days": DailyTotals,
    "bots": NamedSpendingTotals,
    "repositories": NamedSpendingTotals,
    "jobs": CostlyJob,
    "bot_results": ResultTotals,
    "model_results": ResultTotals,
}


class ExportParameters(Model):
    table: Literal["days", "bots", "repositories", "jobs", "bot_results", "model_results"] = "days"


async def export_csv(dispatcher: ViewDispatcher, request: Request) -> Response:
    try:
        table = parse_fields(ExportParameters, request.query_params).table
        rows = getattr(await dispatcher.read_model(VIEW, request), table)
    except BadRequestError as error:
        return await dispatcher.render_error(request, error)
    headers = {"Content-Disposition": f'attachment; filename="janitor-{table}-{now().date()}.csv"'}
    return Response(format_csv(ROW_CLASSES[table], rows), media_type="text/csv", headers=headers)


def format_csv(row_class: type[SpendingTotals], rows: Sequence[BaseModel]) -> bytes:
    inherited_fields = row_class.__mro__[1].model_fields  # type: ignore[attr-defined]
    # The fields that `row_class` declares itself identify the row, so they come first.
    columns = sorted(row_class.model_fields, key=lambda name: name in inherited_fields)
    buffer = io.StringIO()
    # Quote all text. Otherwise a `;` in a title could start a new cell.
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    for row in rows:
        writer.writerow([_format_cell(column, getattr(row, column)) for column in columns])
    # Without the byte order mark, Excel guesses another encoding.
    return buffer.getvalue().encode("utf-8-sig")


def _format_cell(column: str, value: object) -> object:
    if value is None:
        return "unknown" if column in SpendingTotals.model_fields else ""
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip().startswith(FORMULA_PREFIXES)
        else value
    )
