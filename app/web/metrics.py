"""`GET /metrics`. Values come from the database on each request, so all processes agree."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from importlib.metadata import version
from typing import Any, get_args

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.responses import Response

from app.core.bot import BotRegistry
from app.core.clock import now
from app.core.errors import Dependency
from app.core.outcome import Verdict
from app.service.service import Service
from app.store.database import DatabaseUnavailableError
from app.store.queries.metrics import ACTIVE_JOB_STATES, OPEN_STAGES, MetricsSnapshot
from app.system import disk_space

READ_TIMEOUT_SECONDS = 5  # Prometheus's default scrape timeout is 10 seconds.
DEPENDENCIES: tuple[str, ...] = get_args(Dependency)


@dataclass
class _StaticCollector:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


async def render_metrics(
    registry: BotRegistry, service: Service, rejection_counts: Mapping[int, int]
) -> Response:
    """Render all metrics. If the database is unavailable, omit those that depend on it."""
    problems, snapshot = await asyncio.gather(service.check_health(), _read_snapshot(service))
    families = [
        _create_gauge(
            "info", "The version of this process.", {version("janitor-github-app"): 1}, "version"
        ),
        _create_gauge("healthy", "Whether /healthz answers 200.", not problems),
        _create_gauge("database_up", "Whether the database could be read.", snapshot is not None),
        _create_gauge(
            "disk_free_bytes",
            "Free space in this process's state directory.",
            disk_space.get_free_bytes(service.environment.state_dir),
        ),
        _create_counter(
            "webhook_refusals", "Deliveries that this process refused.", rejection_counts, "status"
        ),
        *ProcessCollector(registry=None).collect(),
        *(_iter_service_metrics(registry, service, snapshot) if snapshot else ()),
    ]
    return Response(
        generate_latest(_StaticCollector(families)), media_type=CONTENT_TYPE_PLAIN_0_0_4
    )


async def _read_snapshot(service: Service) -> MetricsSnapshot | None:
    read_operation = service.reader.run(
        partial(MetricsSnapshot.read, service.database.dialect.SIZE_QUERY)
    )
    try:
        return await asyncio.wait_for(read_operation, READ_TIMEOUT_SECONDS)
    except DatabaseUnavailableError, TimeoutError:
        return None


def _iter_service_metrics(
    registry: BotRegistry, service: Service, snapshot: MetricsSnapshot
) -> Iterator[Metric]:
    """Export each series at 0 before its first event, which `increase` would otherwise miss."""
    yield _create_gauge("database_bytes", "The size of the database.", snapshot.database_bytes)
    yield _create_gauge("workers", "Processes that hold a lease.", snapshot.worker_count)
    yield _create_gauge(
        "max_workers", "Agent jobs that may run at once.", service.settings.service.max_workers
    )
    yield _create_counter("requests", "Requests that entered the inbox.", snapshot.request_count)
    yield _create_gauge(
        "inbox_backlog", "Stored requests that are not dispatched yet.", snapshot.backlog_count
    )
    yield _create_gauge(
        "inbox_wait_seconds",
        "How long the oldest of them has waited.",
        _get_age_seconds(snapshot.backlog_since),
    )
    yield _create_gauge(
        "jobs",
        "Jobs that have not ended.",
        _create_zero_series(ACTIVE_JOB_STATES) | snapshot.jobs_by_state,
        "state",
    )

    commands = [name for name, command in registry.commands.items() if command.run]
    ended_counts = (
        _create_zero_series((command, verdict.value) for command in commands for verdict in Verdict)
        | snapshot.ended_counts
    )
    yield _create_counter("jobs_ended", "Jobs that have ended.", ended_counts, "command", "verdict")
    yield _create_gauge(
        "jobs_hindered",
        "Jobs that are delayed by an outage.",
        _create_zero_series(DEPENDENCIES) | snapshot.jobs_by_outage,
        "outage",
    )
    outage_seconds = {
        dependency: _get_age_seconds(snapshot.outage_start_times.get(dependency))
        for dependency in DEPENDENCIES
    }
    yield _create_gauge(
        "outage_seconds", "The longest that one of them has been delayed.", outage_seconds, "outage"
    )
    postponed = (
        _create_zero_series((dependency,) for dependency in DEPENDENCIES)
        | snapshot.postponed_counts
    )
    yield _create_counter(
        "postponements", "Times that an outage postponed a request or a job.", postponed, "outage"
    )

    yield _create_gauge(
        "cases", "Open cases.", _create_zero_series(OPEN_STAGES) | snapshot.cases_by_stage, "stage"
    )
    yield _create_gauge("needs", "Alerts and cases that need attention.", snapshot.open_alert_count)
    zero_by_bot = _create_zero_series(
        registry.get_bot_for_command(command).key for command in commands
    )
    for column, name in enumerate(("sessions", "agent_seconds", "tokens"), 1):
        usage_by_bot = zero_by_bot | {row[0]: row[column] for row in snapshot.spending_today}
        yield _create_gauge(
            f"today_{name}", "Spent since midnight, UTC, as budgets count it.", usage_by_bot, "bot"
        )


def _create_zero_series(series: Iterable[Any]) -> dict[Any, float]:
    return dict.fromkeys(series, 0)


def _get_age_seconds(since: datetime | None) -> float:
    return max((now() - since).total_seconds(), 0) if since else 0


def _create_family(
    family_class: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    help_text: str,
    values: float | Mapping[Any, float],
    *labels: str,
) -> Metric:
    """Create a metric family. With several `labels`, the keys of `values` are tuples."""
    family = family_class(f"janitor_{name}", help_text, labels=labels)
    series = values.items() if isinstance(values, Mapping) else [((), values)]
    for key, value in series:
        family.add_metric(key if isinstance(key, tuple) else [str(key)], value)
    return family


_create_gauge = partial(_create_family, GaugeMetricFamily)
_create_counter = partial(_create_family, CounterMetricFamily)
