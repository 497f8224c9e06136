"""Runs Setup's live check in the background, so that closing the page does not interrupt it."""

import asyncio

import structlog

from app.core.bot import BotRegistry
from app.core.errors import JanitorError
from app.diagnostics.check_result import DiagnosticResult
from app.diagnostics.doctor import run_service_diagnostics
from app.diagnostics.live.options import LiveOptions
from app.diagnostics.live.scratch_repository import CLEANUP_CHECK
from app.diagnostics.report import DiagnosticReport
from app.diagnostics.unexpected_errors import wrap_unexpected_error
from app.service.service import Service
from app.system.tasks import cancel_and_wait

log = structlog.get_logger()


class SetupLiveCheck:
    def __init__(self, registry: BotRegistry, service: Service) -> None:
        self.report: DiagnosticReport | None = None  # Of the latest run, which may be unfinished.
        self._registry = registry
        self._service = service
        self._task: asyncio.Task[None] | None = None

    @property
    def is_running(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self, options: LiveOptions) -> None:
        if self.is_running:
            raise JanitorError("A live check is already running.", "Wait for its report.")
        self.report = DiagnosticReport()
        self._task = asyncio.create_task(self._run_checks(self.report, options))

    def discard_finished_report(self) -> None:
        if not self.is_running:
            self.report = None

    async def aclose(self) -> None:
        """Stop the check, and wait until it has cleaned up."""
        if self._task:
            await cancel_and_wait(self._task)

    async def _run_checks(self, report: DiagnosticReport, options: LiveOptions) -> None:
        service = self._service
        try:
            await run_service_diagnostics(
                self._registry, service.environment, service.settings, report, options
            )
        except Exception as error:  # A partial report must not count as passed.
            log.exception("the live check failed")
            report.add_result(
                DiagnosticResult.from_error("live check", wrap_unexpected_error(error))
            )
        finally:
            if cleanup := report.get_result(CLEANUP_CHECK):  # A shutdown leaves only the log.
                log.info("live check cleanup", status=cleanup.status, detail=cleanup.detail)
