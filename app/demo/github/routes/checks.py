"""Check runs, commit statuses, and the logs of GitHub Actions."""

import secrets
import time
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from app.demo.github.activity import checks
from app.demo.github.errors import (
    ApiResponseError,
    create_forbidden_error,
    create_validation_error,
    require_found,
)
from app.demo.github.payloads import Json, accounts, commits
from app.demo.github.routing import REPOSITORY_PATH, ApiCall, RouteTable, StrictRequestBody
from app.demo.github.state.records import SimulatedCheckRun
from app.demo.github.state.server_state import ServerState

routes = RouteTable(REPOSITORY_PATH)

_MAX_TEXT_BYTES = 65_535
_LOG_URL_LIFETIME_SECONDS = 60


class AnnotationBody(StrictRequestBody, omit_defaults=True):
    path: str
    start_line: Annotated[int, Meta(ge=1)]
    end_line: int
    annotation_level: Literal["notice", "warning", "failure"]
    message: Annotated[str, Meta(min_length=1)]
    title: Annotated[str, Meta(max_length=255)] | None = None
    raw_details: str | None = None
    start_column: int | None = None
    end_column: int | None = None


class CheckOutputBody(StrictRequestBody):
    title: str
    summary: str
    text: str | None = None
    annotations: Annotated[list[AnnotationBody], Meta(max_length=50)] = msgspec.field(
        default_factory=list
    )


class CheckActionBody(StrictRequestBody):
    label: Annotated[str, Meta(max_length=20)]
    description: Annotated[str, Meta(max_length=40)]
    identifier: Annotated[str, Meta(max_length=20)]


class UpdateCheckRunBody(StrictRequestBody, kw_only=True):
    name: str | None = None
    details_url: str | None = None
    external_id: str | None = None
    status: Literal["queued", "in_progress", "completed"] | None = None
    conclusion: (
        Literal[
            "success", "failure", "neutral", "cancelled", "skipped", "timed_out", "action_required"
        ]
        | None
    ) = None
    started_at: datetime | None = None
    completed_at: datetime | None = None
    output: CheckOutputBody | None = None
    actions: Annotated[list[CheckActionBody], Meta(max_length=3)] | None = None


class CreateCheckRunBody(UpdateCheckRunBody, kw_only=True):
    name: str
    head_sha: str


@routes.register("POST /check-runs", "checks/create", "checks=write", status=201)
async def create_run(call: ApiCall) -> Json:
    body = call.parse_body(CreateCheckRunBody)
    if await call.repo.git.get_object_type(body.head_sha) != "commit":
        raise ApiResponseError(422, f"No commit found for SHA: {body.head_sha}")
    return commits.render_check_run(
        checks.create_run(
            call.repo, call.site.app, body.head_sha, body.name, **_to_run_fields(body)
        )
    )


@routes.register("PATCH /check-runs/{number:int}", "checks/update", "checks=write")
async def update_run(call: ApiCall, number: int) -> Json:
    run = _require_run(call, number)
    if run.suite.app is not call.site.app:
        raise create_forbidden_error("checks=write")
    checks.update_run(run, **_to_run_fields(call.parse_body(UpdateCheckRunBody)))
    return commits.render_check_run(run)


@routes.register("GET /check-runs/{number:int}", "checks/get", "checks=read")
async def get_run(call: ApiCall, number: int) -> Json:
    return commits.render_check_run(_require_run(call, number))


@routes.register(
    "GET /check-runs/{number:int}/annotations", "checks/list-annotations", "checks=read"
)
async def list_annotations(call: ApiCall, number: int) -> list[Json]:
    run = _require_run(call, number)
    return [
        commits.render_annotation(run, annotation) for annotation in call.paginate(run.annotations)
    ]


@routes.register("GET /commits/{ref:path}/check-runs", "checks/list-for-ref", "checks=read")
async def list_runs(call: ApiCall, ref: str) -> Json:
    sha = await _resolve_commit(call, ref)
    runs = [run for run in call.repo.check_runs if run.head_sha == sha]
    if call.consume_query_parameter("filter", "latest", "all") == "latest":
        runs = list({(run.suite, run.name): run for run in runs}.values())
    name = call.consume_query_parameter("check_name")
    app = call.consume_query_parameter("app_id")
    status = call.consume_query_parameter("status")
    runs = [
        run
        for run in sorted(runs, key=lambda run: -run.id)
        if name in ("", run.name)
        and app in ("", str(run.suite.app.id))
        and status in ("", run.status)
    ]
    return {
        "total_count": len(runs),
        "check_runs": [commits.render_check_run(run) for run in call.paginate(runs)],
    }


@routes.register(
    "GET /commits/{ref:path}/check-suites", "checks/list-suites-for-ref", "checks=read"
)
async def list_suites(call: ApiCall, ref: str) -> Json:
    sha = await _resolve_commit(call, ref)
    suites = [suite for suite in call.repo.check_suites if suite.head_sha == sha]
    head = await call.repo.git.get_commit(sha)
    payloads = [commits.render_listed_suite(suite, head) for suite in call.paginate(suites)]
    return {"total_count": len(suites), "check_suites": payloads}


@routes.register(
    "GET /commits/{ref:path}/status", "repos/get-combined-status-for-ref", "statuses=read"
)
async def get_combined_status(call: ApiCall, ref: str) -> Json:
    repo = call.repo
    sha = await _resolve_commit(call, ref)
    latest_by_context = {
        status.context.lower(): status for status in repo.statuses if status.sha == sha
    }
    statuses = list(latest_by_context.values())
    states = {status.state for status in statuses}
    if states & {"error", "failure"}:
        combined_state = "failure"
    elif states == {"success"}:
        combined_state = "success"
    else:
        combined_state = "pending"
    return {
        "state": combined_state,
        "statuses": [commits.render_status(repo, status) for status in call.paginate(statuses)],
        "sha": sha,
        "total_count": len(statuses),
        "repository": accounts.render_repository(repo),
        "commit_url": f"{repo.url}/commits/{sha}",
        "url": f"{repo.url}/commits/{sha}/status",
    }


@routes.register(
    "GET /actions/jobs/{number:int}", "actions/get-job-for-workflow-run", "actions=read"
)
async def get_job(call: ApiCall, number: int) -> Json:
    run = _require_run(call, number)
    require_found(run.log)
    return commits.render_job(run)


@routes.register(
    "GET /actions/jobs/{number:int}/logs",
    "actions/download-job-logs-for-workflow-run",
    "actions=read",
    status=302,
)
async def redirect_to_log_download(call: ApiCall, number: int) -> None:
    run = _require_run(call, number)
    key = secrets.token_urlsafe()
    timestamp = run.started_at.strftime("%Y-%m-%dT%H:%M:%S.0000000Z")
    text = "\ufeff" + "".join(
        f"{timestamp} {line}\n" for line in require_found(run.log).splitlines()
    )
    call.site.downloads[key] = (time.monotonic() + _LOG_URL_LIFETIME_SECONDS, text)
    call.headers["Location"] = f"{call.site.downloads_url}/{key}"


def create_downloads_application(site: ServerState) -> Starlette:
    """Create the separate host that serves job logs. Sending it a token fails the run."""

    async def download_log(request: Request) -> Response:
        if "Authorization" in request.headers:
            site.background.problems.append(
                "A credential followed a redirect to the host that keeps job logs."
            )
        expires_at, text = site.downloads.get(request.path_params["key"], (0, ""))
        return (
            PlainTextResponse(text) if time.monotonic() < expires_at else Response(status_code=403)
        )

    return Starlette(routes=[Route("/{key}", download_log)])


def _to_run_fields(update: UpdateCheckRunBody) -> dict[str, Any]:
    if (update.status == "completed" or update.completed_at) and not update.conclusion:
        raise create_validation_error("CheckRun", "conclusion", "missing_field")
    fields = msgspec.structs.asdict(update) | {"actions": msgspec.to_builtins(update.actions)}
    if output := fields.pop("output"):
        _validate_output(output)
        fields |= msgspec.to_builtins(output)
    return fields


def _validate_output(output: CheckOutputBody) -> None:
    texts = [("summary", output.summary), ("text", output.text)]
    for annotation in output.annotations:
        texts += [("annotations", annotation.message), ("annotations", annotation.raw_details)]
        has_columns = annotation.start_column is not None or annotation.end_column is not None
        if annotation.end_line < annotation.start_line or (
            has_columns and annotation.end_line != annotation.start_line
        ):
            raise create_validation_error("CheckRun", "annotations")
    for field, text in texts:
        if text and len(text.encode()) > _MAX_TEXT_BYTES:
            raise create_validation_error(
                "CheckRun",
                field,
                "custom",
                f"{field} exceeds a maximum bytesize of {_MAX_TEXT_BYTES}",
            )


def _require_run(call: ApiCall, number: int) -> SimulatedCheckRun:
    return require_found(next((run for run in call.repo.check_runs if run.id == number), None))


async def _resolve_commit(call: ApiCall, ref: str) -> str:
    sha = await call.repo.git.resolve(ref)
    if sha is None:
        raise ApiResponseError(422, f"No commit found for SHA: {ref}")
    return sha
