"""The dashboard's routes and navigation links."""

from functools import partial

from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from app.core.bot import BotRegistry
from app.service.service import Service
from app.text.redaction import Redactor
from app.web import controls, live_updates
from app.web.dispatcher import ViewDispatcher
from app.web.layout import NavigationLink
from app.web.pages import (
    alerts,
    archive,
    artifacts,
    assistant,
    board,
    case_detail,
    digest,
    event_log,
    issue_report,
    job_detail,
    overview,
    repository,
    statistics,
)
from app.web.pages.settings.update import SettingsUpdateHandler
from app.web.update_throttle import UpdateThrottle

CASE_FILTERS = ("q", "stage", "owner")

NAVIGATION_LINKS = (
    NavigationLink("Precinct", "/", "building", "overview"),
    NavigationLink("Needs you", "/needs", "bell"),
    NavigationLink("Repository", "/repository", "repository"),
    NavigationLink("Board", "/board", "board"),
    NavigationLink("Compact", "/compact", "list", "case list", CASE_FILTERS),
    NavigationLink("Radio", "/radio", "radio", "event log"),
    NavigationLink("Desk Sergeant", "/sergeant", "chat", "ask"),
    NavigationLink("File a report", "/report", "report"),
    NavigationLink("Archive", "/archive", "archive", filters=CASE_FILTERS),
    NavigationLink("Digest", "/digest", "digest", "daily merges"),
    NavigationLink("Evidence locker", "/locker", "lock", "disk", ("kind",)),
    NavigationLink("Figures", "/figures", "chart", "cost", ("days",)),
    NavigationLink("Settings", "/settings", "settings"),
)

VIEWS = [
    overview.VIEW,
    alerts.VIEW,
    repository.VIEW,
    board.BOARD_VIEW,
    board.COMPACT_VIEW,
    event_log.VIEW,
    case_detail.VIEW,
    job_detail.VIEW,
    assistant.VIEW,
    issue_report.VIEW,
    issue_report.STATUS_VIEW,
    archive.VIEW,
    digest.VIEW,
    statistics.VIEW,
]


def create_dashboard_routes(registry: BotRegistry, service: Service) -> list[BaseRoute]:
    commits = service.database.commits
    dispatcher = ViewDispatcher(
        registry,
        service.reader,
        commits,
        NAVIGATION_LINKS,
        Redactor(service.list_secrets, local_paths=()),
    )
    control_endpoint = partial(controls.handle_control, dispatcher, service)
    return [
        *(
            route
            for view in (*VIEWS, artifacts.create_view(service.settings))
            for route in dispatcher.create_routes(view)
        ),
        *SettingsUpdateHandler(dispatcher, service).create_routes(),
        Route(
            "/api/sergeant",
            partial(assistant.handle_question, dispatcher, service),
            methods=["POST"],
        ),
        # The form posts to its own URL, so that an invalid submission can be shown there again.
        *(
            Route(
                path, partial(issue_report.handle_submission, dispatcher, service), methods=["POST"]
            )
            for path in ("/report", "/api/report")
        ),
        Route(
            "/api/locker/{id}/remove",
            partial(artifacts.handle_removal, dispatcher, service.artifact_collector),
            methods=["POST"],
        ),
        *(
            Route(path, partial(handler, dispatcher, service), methods=["POST"])
            for path, handler in (
                ("/api/repository/baseline", repository.handle_baseline),
                ("/api/repository/rules", repository.handle_rule_change),
            )
        ),
        Route("/api/figures.csv", partial(statistics.export_csv, dispatcher)),
        *(Route(path, control_endpoint, methods=["POST"]) for path in ("/control", "/api/control")),
        Route(
            "/live",
            partial(live_updates.stream_database_versions, commits, UpdateThrottle(service.reader)),
        ),
        Mount("/static", StaticFiles(packages=[("app.web", "static")])),
    ]
