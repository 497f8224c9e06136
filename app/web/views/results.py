"""Sets what each bot and each model spent against what became of its work."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

from app.domain.commands import REVIEW_COMMAND
from app.store.queries.dashboard.results import (
    get_main_models_by_topic,
    get_main_models_by_work,
    list_pull_results,
)
from app.store.queries.statistics import FindingOutcome, SpendingTotals, sum_spending
from app.web.views.view import ViewContext

UNKNOWN_NAME = "unknown"
FINDING_FIELDS_BY_STATE = {
    "resolved": "findings_fixed",
    "dismissed": "findings_dismissed",
    "open": "findings_open",
}


class ResultTotals(SpendingTotals):
    name: str
    findings_fixed: int = 0
    findings_dismissed: int = 0
    findings_open: int = 0
    pulls_merged: int = 0  # And not reverted.
    pulls_reverted: int = 0
    pulls_closed: int = 0
    pulls_open: int = 0
    pulls_unknown: int = 0
    # None if the cost or the divisor is unknown, or the divisor is 0.
    cost_per_merged_pull: float | None = None
    cost_per_fixed_finding: float | None = None


class ResultTables(NamedTuple):
    total: ResultTotals
    bots: list[ResultTotals]
    models: list[ResultTotals]


def read_result_tables(
    context: ViewContext,
    since: date,
    total_spending: SpendingTotals,
    spending_by_bot: Mapping[str, SpendingTotals],
    findings: Sequence[FindingOutcome],
) -> ResultTables:
    """The key of an unknown bot or model is the empty string."""
    counts_by_bot: dict[str, Counter[str]] = defaultdict(Counter)
    counts_by_model: dict[str, Counter[str]] = defaultdict(Counter)

    review_bot = context.get_bot_key(REVIEW_COMMAND)
    topics = [finding.topic for finding in findings]
    models_by_topic = get_main_models_by_topic(context.db, topics, review_bot)
    for finding in findings:
        field = FINDING_FIELDS_BY_STATE[finding.state]
        counts_by_bot[review_bot][field] += 1
        counts_by_model[models_by_topic.get(finding.topic, "")][field] += 1

    pulls = list_pull_results(context.db, since, context.scope)
    models_by_work = get_main_models_by_work(context.db, [pull.work for pull in pulls])
    for pull in pulls:
        field = f"pulls_{pull.state}"
        counts_by_bot[context.get_bot_key(pull.command)][field] += 1
        counts_by_model[models_by_work.get(pull.work, "")][field] += 1

    spending_by_model = {
        model or "": spending
        for model, spending in sum_spending(context.db, "model", since, context.scope).items()
    }
    return ResultTables(
        total=_build_row("total", total_spending, sum(counts_by_bot.values(), Counter())),
        bots=_build_rows(spending_by_bot, counts_by_bot),
        models=_build_rows(spending_by_model, counts_by_model),
    )


def _build_rows(
    spending: Mapping[str, SpendingTotals], counts: Mapping[str, Counter[str]]
) -> list[ResultTotals]:
    return [
        _build_row(
            name or UNKNOWN_NAME, spending.get(name, SpendingTotals()), counts.get(name, Counter())
        )
        for name in dict.fromkeys([*spending, *counts])
    ]


def _build_row(name: str, spending: SpendingTotals, counts: Counter[str]) -> ResultTotals:
    amounts = {field: getattr(spending, field) for field in SpendingTotals.model_fields}
    row = ResultTotals.model_validate({"name": name, **amounts, **counts})
    # Without a session, the work was paid for before the period, or needed no model.
    if row.cost is None or not row.sessions:
        return row
    if row.pulls_merged and not row.pulls_unknown:
        row = row.replace(cost_per_merged_pull=round(row.known_cost / row.pulls_merged, 6))
    if row.findings_fixed:
        row = row.replace(cost_per_fixed_finding=round(row.known_cost / row.findings_fixed, 6))
    return row
