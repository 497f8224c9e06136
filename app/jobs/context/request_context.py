"""A request together with its repository's current API client, settings and outbox."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any, ClassVar

from pydantic import JsonValue
from sqlmodel import Session

from app.core.bot import Bot, BotRegistry, BotSettings
from app.core.clock import now
from app.core.errors import JanitorError, OutageError
from app.core.record import Record
from app.core.requests import USER_ORIGINS, EventType, JobRequest, Repository, Request, Subject
from app.domain.cases import ADVANCE_CASE_COMMAND
from app.domain.commands import REFRESH_COMMAND
from app.domain.records.repository_state import RepositoryState
from app.github.app import GitHubApp
from app.github.reads.repository import RepositoryApi
from app.github.writes.outbox import Outbox, OutboxWriter
from app.issue_search.issue_cache import IssueCache, IssueCacheFactory
from app.jobs.alerts.alerts import AlertSender, AlertStore
from app.jobs.alerts.private_findings import PrivateFindingStore
from app.jobs.context.repository_states import list_enabled_bots, list_operator_paused_bots
from app.jobs.context.settings_loader import SettingsFileLoader
from app.jobs.limits.throttle import ThrottlePolicy
from app.jobs.queue.inbox import Inbox
from app.jobs.queue.schedules import CronScheduler, RepositorySchedules, get_configured_schedules
from app.jobs.shared_files import SharedFileSync
from app.settings.layers import SettingsError, SettingsResolver
from app.settings.sections.repository import RepositorySettings
from app.store.database import Database
from app.store.queries.cases import CaseStore, TimelineEvent
from app.store.queries.execution import repositories as repository_queries
from app.store.queries.metrics import POSTPONEMENTS_COUNTER, increment_counter
from app.store.queries.records import RecordStore
from app.store.queries.repositories import list_repository_states
from app.store.queries.timeline import RequestTimeline
from app.store.tables.repositories import RepositoryRow
from app.text.markdown import format_code


class RepositorySetupMarker(Record):
    """The repository has been set up. Its row does not prove that: any event may come first."""

    KIND: ClassVar[str] = "welcome"


@dataclass(frozen=True)
class RequestContext:
    """Everything that a handler or a job uses to act on `request`."""

    request: JobRequest
    bot: Bot
    github: RepositoryApi
    writer: OutboxWriter
    records: RecordStore
    settings: RepositorySettings
    # Set while the repository's file is invalid. `settings` are then the operator's alone, and no
    # agent runs.
    settings_error: SettingsError | None
    operator_name: str  # The repository's name in the operator's settings.
    inbox: Inbox
    schedules: RepositorySchedules
    private_findings: PrivateFindingStore
    registry: BotRegistry
    throttle: ThrottlePolicy
    issues: IssueCache
    cases: CaseStore
    timeline: RequestTimeline

    @property
    def bot_settings(self) -> BotSettings:
        return self.settings.get_section(self.bot.key)

    @property
    def alert_sender(self) -> AlertSender:
        """Sends alerts to the dashboard and the operator's `attention_hook`."""
        return self.throttle.alert_sender

    def with_request(self, request: JobRequest) -> RequestContext:
        throttle = replace(self.throttle, request=request)
        writer = replace(self.writer, throttle=throttle)
        return replace(self, request=request, throttle=throttle, writer=writer)

    async def enqueue_command(
        self,
        key: str,
        command: str,
        subject: Subject | None,
        text: str = "",
        *,
        delay: float | timedelta | None = None,
        options: Mapping[str, JsonValue] | None = None,
        user_initiated: bool | None = None,
    ) -> None:
        """Submit `command` on the service's own authority, once per `key` in this repository.

        A `delay` survives a restart. `user_initiated` defaults to that of the current request.
        """
        if not isinstance(delay, timedelta):
            delay = timedelta(seconds=delay or 0)
        if user_initiated is None:
            user_initiated = self.request.is_user_initiated
        due_at = now() + delay
        request = self._build_service_request(
            command,
            subject,
            at=due_at,
            text=text,
            options=dict(options or {}),
            inherits_user_initiated=user_initiated,
        )
        await self.inbox.add_requests(
            f"{request.repository.id}/{key}", [request], due=due_at, retain_key=True
        )

    async def publish_event(
        self, key: str, event_type: EventType, subject: Subject | None, detail: str = ""
    ) -> None:
        """Submit every command that subscribes to `event_type`, once per `key`.

        Each request's `event_type` is "EVENT_TYPE.DETAIL".
        """
        event_name = f"{event_type}.{detail}".removesuffix(".")
        timestamp = now()
        requests = [
            self._build_service_request(command.name, subject, at=timestamp, event_type=event_name)
            for command in self.registry.list_subscribers(event_type)
        ]
        await self.inbox.add_requests(
            f"{self.request.repository.id}/{key}", requests, retain_key=True
        )

    async def request_case_update(self, key: str) -> None:
        """Update the subject's case after a change that sends no event, such as a deferral."""
        if self.request.subject and ADVANCE_CASE_COMMAND in self.registry.commands:
            await self.enqueue_command(
                f"{key}/case", ADVANCE_CASE_COMMAND, self.request.subject, user_initiated=False
            )

    def _build_service_request(
        self, command: str, subject: Subject | None, **fields: Any
    ) -> JobRequest:
        return JobRequest(
            command=command,
            origin="service",
            subject=subject,
            installation_id=self.request.installation_id,
            repository=self.request.repository,
            sender=self.request.sender,
            **fields,
        )


class RequestContextFactory:
    """Creates request contexts, and keeps each repository's stored state up to date."""

    def __init__(
        self,
        app: GitHubApp,
        registry: BotRegistry,
        settings: SettingsResolver,
        database: Database,
        outbox: Outbox,
        inbox: Inbox,
        scheduler: CronScheduler,
        alert_store: AlertStore,
        shared_files: SharedFileSync,
    ) -> None:
        self.settings_loader = SettingsFileLoader(database)
        self._app = app
        self._registry = registry
        self._settings = settings
        self._database = database
        self._outbox = outbox
        self._inbox = inbox
        self._scheduler = scheduler
        self._shared_files = shared_files
        self._alert_store = alert_store
        self._issue_caches = IssueCacheFactory(database)
        # Copies of the stored values, which are used only if no other process shares the database.
        self._repository_states: dict[int, RepositoryState] = {}
        self._repository_rows: dict[int, RepositoryRow] = {}

    async def create_context(
        self, request: JobRequest, scope: str, *, as_of: float | None = None
    ) -> RequestContext:
        """Return a context whose settings were read at or after `as_of`, which defaults to now.

        `scope` prefixes the keys of the request's writes.
        """
        github = await self._app.create_request_api(request)
        row = await self._get_repository_row(request.repository)
        operator_name = self._settings.find_configured_name(row.names)
        settings, settings_error = await self._load_settings(
            request, github, operator_name, as_of or time.time()
        )
        shadow_bots = self._list_shadow_bots(settings)
        if not settings_error and shadow_bots != row.shadowed:
            row.shadowed = shadow_bots
            await self._database.run(partial(repository_queries.save_repository, row))
        # While the settings file is invalid, the last valid file's shadow mode still applies.
        all_shadow_bots = {*row.shadowed, *shadow_bots}

        bot = self._registry.get_bot_for_command(request.command)
        command = self._registry.commands[request.command]
        records = RecordStore(self._database, row.id)
        alert_sender = AlertSender(self._alert_store, github, bot.key, request.number)
        quiet_hours = self._settings.service.quiet_hours
        throttle = ThrottlePolicy(
            request, bot.key, command, settings, quiet_hours, records, alert_sender
        )
        timeline = RequestTimeline(self._database, request, scope)
        is_shadow = bot.key in all_shadow_bots
        log_shadow_write = partial(timeline.log_shadow_write, bot.key)
        writer = OutboxWriter(
            self._outbox,
            github,
            throttle,
            scope,
            is_shadow,
            request.at,
            log_shadow_write,
            is_automatic=not request.is_user_initiated,
        )
        await self._update_repository_state(
            records, github, settings, all_shadow_bots, settings_error
        )
        return RequestContext(
            request=request,
            bot=bot,
            github=github,
            writer=writer,
            records=records,
            settings=settings,
            settings_error=settings_error,
            operator_name=operator_name,
            inbox=self._inbox,
            schedules=RepositorySchedules(
                self._scheduler, records, request, None if settings_error else settings
            ),
            private_findings=PrivateFindingStore(
                self._shared_files, self._database, request.repository, alert_sender
            ),
            registry=self._registry,
            throttle=throttle,
            issues=self._issue_caches.create_cache(github),
            cases=CaseStore(self._database, row.id),
            timeline=timeline,
        )

    async def validate_proposed_settings(
        self, context: RequestContext, pull: Subject
    ) -> str | None:
        """Return the path of the settings file that `pull` changes. Raises SettingsError."""
        file = await self.settings_loader.load_proposed(
            context.github, pull.number, pull.head_sha or ""
        )
        if file is None:
            return None
        self._settings.check_file(context.operator_name, file)
        return file.path

    async def record_outage(self, request: Request, scope: str, outage: OutageError) -> None:
        """Show on the dashboard why `request` waits, because no reply can be posted on GitHub."""

        def run_transaction(db: Session) -> None:
            increment_counter(db, POSTPONEMENTS_COUNTER, outage.dependency)
            if isinstance(request, JobRequest) and request.is_user_initiated:
                bot = self._registry.get_bot_for_command(request.command)
                reason = (
                    f"{format_code(request.command)}: {outage.cause} It is retried automatically."
                )
                event = TimelineEvent(who=bot.key, what="waits", why=reason)
                RequestTimeline(self._database, request, scope).add_event(db, "waits", event)

        await self._database.run(run_transaction)

    async def alert_unanswered_command(
        self, request: Request, scope: str, error: JanitorError
    ) -> None:
        """Tell the operator about a user's command that failed without a reply on GitHub."""
        if not isinstance(request, JobRequest) or request.origin not in USER_ORIGINS:
            return
        github = await self._app.create_request_api(request)
        # The command's name may be what failed.
        bot = self._registry.get_bot_for_command(REFRESH_COMMAND)
        send_alert = AlertSender(self._alert_store, github, bot.key, request.number)
        await send_alert(
            f"unanswered command/{scope}",
            f"The command {format_code(request.command)} from {format_code(request.sender.login)} "
            f"failed, and no reply could be posted. {error}",
        )

    async def is_repository_dropped(self, repository: Repository) -> bool:
        """Return whether the operator has dropped `repository`, under any name that it has had."""
        service = self._settings.service
        names = [repository.full_name.lower()]
        if service.dropped:
            row = await self._database.run(
                partial(repository_queries.find_repository, repository.id)
            )
            names += row.names if row else []
        return service.is_repository_dropped(names)

    async def list_repositories_to_refresh(
        self, repositories: list[Repository]
    ) -> list[Repository]:
        """Return the `repositories` that are uninitialized, or scheduled by the operator."""
        initialized_ids = await self._database.run(
            partial(repository_queries.list_repository_ids_with_record, RepositorySetupMarker.KIND)
        )
        return [
            repository
            for repository in repositories
            if repository.id not in initialized_ids or self._has_operator_schedule(repository)
        ]

    async def update_reachability(self, installation_id: int, reachable_ids: set[int]) -> None:
        """Record that the installation can access exactly the repositories in `reachable_ids`."""
        for state in await self._database.run(list_repository_states):
            is_reachable = state.repository.id in reachable_ids
            if state.reachable == is_reachable:
                continue
            if is_reachable or state.installation_id == installation_id:
                updated = state.replace(installation_id=installation_id, reachable=is_reachable)
                self._repository_states[state.repository.id] = updated
                await RecordStore(self._database, state.repository.id).put(updated)

    async def _load_settings(
        self, request: JobRequest, github: RepositoryApi, operator_name: str, as_of: float
    ) -> tuple[RepositorySettings, SettingsError | None]:
        """Return the settings or, if the file is invalid, the operator's and the error."""
        resolve = partial(
            self._settings.resolve, operator_name, command=request.command, options=request.options
        )
        try:
            return resolve(await self.settings_loader.load_current(github, as_of)), None
        except SettingsError as error:
            return resolve(None), error

    async def _get_repository_row(self, repository: Repository) -> RepositoryRow:
        row = None if self._database.is_shared else self._repository_rows.get(repository.id)
        if row is None or repository.full_name.lower() not in row.names:
            row = await self._database.run(
                partial(repository_queries.register_repository, repository)
            )
            self._repository_rows[repository.id] = row
        return row

    async def _update_repository_state(
        self,
        records: RecordStore,
        github: RepositoryApi,
        settings: RepositorySettings,
        shadow_bots: set[str],
        settings_error: SettingsError | None,
    ) -> None:
        if self._database.is_shared:
            stored = await records.get(RepositoryState)
        else:
            stored = self._repository_states.get(github.repository.id)
        state = RepositoryState(
            repository=github.repository,
            installation_id=github.token.installation_id,
            url=github.web_url,
            automatic=list_enabled_bots(self._registry, settings),
            shadowed=tuple(
                bot.key for bot in self._registry.bots if bot.settings and bot.key in shadow_bots
            ),
            paused=list_operator_paused_bots(self._registry, settings),
            settings_error=str(settings_error or ""),
            reachable=stored is None or stored.reachable,
            dropped=await self.is_repository_dropped(github.repository),
        )
        if state != stored:
            self._repository_states[github.repository.id] = state
            await records.put(state)

    def _has_operator_schedule(self, repository: Repository) -> bool:
        return bool(
            get_configured_schedules(self._registry, self._settings.resolve(repository.full_name))
        )

    def _list_shadow_bots(self, settings: RepositorySettings) -> list[str]:
        return [
            bot.key
            for bot in self._registry.bots
            if settings.shadow or settings.get_section(bot.key).shadow
        ]
