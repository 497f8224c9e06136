"""The "Evidence locker" page: stored artifacts, largest first, and their removal by ID."""

from datetime import datetime
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from app.core.model import Model
from app.jobs.retention.artifact_collector import GIGABYTE, ArtifactCollector, ArtifactInUseError
from app.settings.layers import SettingsResolver
from app.store.queries.dashboard.artifacts import (
    list_largest_artifacts,
    sum_artifact_bytes,
    sum_artifacts_by_kind,
)
from app.store.tables.artifacts import ArtifactKind, ArtifactRow
from app.text.formatting import format_bytes
from app.web.dispatcher import ViewDispatcher
from app.web.views.forms import create_json_or_redirect_response
from app.web.views.pagination import PageParameters
from app.web.views.view import PageNotFoundError, RequestConflictError, View, ViewContext

PAGE_SIZE = 50


class ArtifactFilter(PageParameters):
    kind: ArtifactKind | None = None


class ArtifactSummary(Model):
    id: str
    kind: ArtifactKind
    repository: str
    job: int | None
    number: int | None
    command: str
    size: int
    used_at: datetime
    why: str
    in_use: bool
    expires_at: datetime | None


class ArtifactTotals(Model):
    count: int
    size: int


class ArtifactsPage(ArtifactFilter):
    size: int  # The total for all repositories, because the cap applies to that.
    cap: int
    kinds: dict[ArtifactKind, ArtifactTotals]
    exhibits: list[ArtifactSummary]
    more: bool


def read_artifacts_page(settings: SettingsResolver, context: ViewContext) -> ArtifactsPage:
    parameters = context.parse_parameters(ArtifactFilter)
    rows = list_largest_artifacts(
        context.db, context.scope, parameters.kind, parameters.page, PAGE_SIZE
    )
    totals_by_kind = {
        kind: ArtifactTotals(count=count, size=size)
        for kind, count, size in sum_artifacts_by_kind(context.db, context.scope)
    }
    return ArtifactsPage(
        page=parameters.page,
        kind=parameters.kind,
        size=sum_artifact_bytes(context.db),
        cap=round(settings.service.disk_cap_gb * GIGABYTE),
        kinds=totals_by_kind,
        exhibits=[_summarize_artifact(context, row) for row in rows[:PAGE_SIZE]],
        more=len(rows) > PAGE_SIZE,
    )


def _summarize_artifact(context: ViewContext, row: ArtifactRow) -> ArtifactSummary:
    repository_name = context.get_repository_name(row.repository_id or 0)
    return ArtifactSummary(repository=repository_name, job=row.job_id, **row.model_dump())


def create_view(settings: SettingsResolver) -> View:
    return View("/locker", "artifacts.html", partial(read_artifacts_page, settings))


async def handle_removal(
    dispatcher: ViewDispatcher, collector: ArtifactCollector, request: Request
) -> Response:
    try:
        removed_rows = await collector.remove_artifact(request.path_params["id"])
    except ArtifactInUseError as error:
        return await dispatcher.render_error(
            request, RequestConflictError(error.cause, error.next_step)
        )
    if not removed_rows:
        return await dispatcher.render_error(
            request,
            PageNotFoundError("There is no artifact with that ID.", "It may already be deleted."),
        )
    return create_json_or_redirect_response(
        request, f"Removed {format_bytes(sum(row.size for row in removed_rows))}.", 200
    )
