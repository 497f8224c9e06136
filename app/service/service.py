"""Builds the running service from its parts."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from dataclasses import dataclass, field

import structlog

from app.agents.launcher import AgentLauncher
from app.core.app_definition import AppDefinition
from app.diagnostics.health import HealthProbe
from app.git.command import require_git
from app.github.app import GitHubApp
from app.github.client import create_http_client
from app.github.errors import GitHubUnavailableError
from app.jobs.context.repository_states import refresh_repository_states
from app.jobs.queue.inbox import Inbox
from app.jobs.retention.artifact_collector import ArtifactCollector
from app.jobs.shared_files import SharedFileSync
from app.jobs.stages.resources import JobResourceFactory
from app.sandbox.sandbox import Sandbox
from app.service.background_tasks import BackgroundTask, TaskSupervisor
from app.service.settings_reload import SettingsChangeHandler
from app.settings.credentials import CredentialStore
from app.settings.environment import Environment
from app.settings.layers import SettingsResolver
from app.settings.operator_store import OperatorSettingsStore
from app.settings.sections.service import ServiceSettings
from app.store.database import Database
from app.store.queries.records import RecordStore
from app.store.reader import DatabaseReader
from app.system.logging import set_secrets_provider
lazy from app.service.worker import Worker  # Slow to import, and `--no-worker` does not need it.
lazy from app.store.postgres_notify import PostgresSignalRelay  # Its driver is optional.

log = structlog.get_logger()


@dataclass
class Service:
    inbox: Inbox
    database: Database
    environment: Environment
    operator: OperatorSettingsStore
    settings_reloader: SettingsChangeHandler
    reader: DatabaseReader
    list_secrets: Callable[[], list[str]]
    artifact_collector: ArtifactCollector
    health: HealthProbe
    supervisor: TaskSupervisor = field(default_factory=TaskSupervisor)
    # Signs in to GitHub and starts the worker. It needs the App's credentials in `environment`.
    connect: Callable[[], Awaitable[None]] = field(init=False)
    app: GitHubApp | None = None
    worker: Worker | None = None

    @property
    def settings(self) -> SettingsResolver:
        return self.operator.settings

    def list_process_problems(self) -> list[str]:
        """Return a sentence for each failing background task, and for a lost lease."""
        problems = [
            f"The {name} has failed. See the log." for name in sorted(self.supervisor.failing_names)
        ]
        if self.worker and not self.worker.lease.is_valid:
            problems.append("The worker has lost its lease.")
        return problems

    async def check_health(self) -> list[str]:
        """Return the problems of the database, the dispatcher and this process."""
        return [*await self.health.list_problems(), *self.list_process_problems()]


@asynccontextmanager
async def run_service(
    app_definition: AppDefinition,
    environment: Environment,
    seed: ServiceSettings | None,
    *,
    with_worker: bool = True,
) -> AsyncIterator[Service]:
    """Run the service during the block. A failed start-up check raises JanitorError.

    If `with_worker` is False, the process only stores requests and serves the dashboard.
    """
    state_dir = environment.state_dir
    app_definition.registry.load_entry_points()
    # Import the webhook handlers now, so that the first delivery is not delayed.
    app_definition.route_event("ping", b"{}")
    async with AsyncExitStack() as stack:
        database = Database.from_url_or_default(environment.database_url, state_dir)
        stack.callback(database.close)
        database.schema.verify()
        database.schema.migrate()
        operator = await OperatorSettingsStore.load(app_definition.registry, database, seed)
        settings = operator.settings
        inbox = Inbox(database)
        files = SharedFileSync(state_dir, database)

        hidden_paths = [state_dir, database.file or state_dir, *environment.list_secret_files()]
        sandbox = Sandbox(settings.service.sandbox, hidden=hidden_paths)
        if with_worker:
            await require_git()
            await sandbox.probe()
        agents = await stack.enter_async_context(
            aclosing(AgentLauncher(sandbox, state_dir, environment))
        )
        resources = JobResourceFactory(environment, database, sandbox, agents)
        set_secrets_provider(resources.list_secrets)
        reader = stack.enter_context(closing(DatabaseReader(database)))
        collector_reader = stack.enter_context(closing(DatabaseReader(database)))
        artifact_collector = ArtifactCollector(
            state_dir, database, collector_reader, settings, resources.cache
        )
        settings_reloader = SettingsChangeHandler(
            app_definition.registry, settings, database, inbox
        )
        operator.change_listeners.append(settings_reloader.apply_change)
        await refresh_repository_states(app_definition.registry, settings, database)
        service = Service(
            inbox,
            database,
            environment,
            operator,
            settings_reloader,
            reader,
            resources.list_secrets,
            artifact_collector,
            HealthProbe(database),
        )

        async def connect() -> None:
            assert environment.app_id
            assert environment.private_key
            http = await stack.enter_async_context(create_http_client())
            private_key = environment.private_key.get_secret_value()
            records = RecordStore(database, RecordStore.SERVICE_ID)
            app = GitHubApp(
                http,
                environment.github_api_url,
                environment.app_id,
                private_key,
                on_disruption=lambda disruption: records.put(disruption, disruption.key),
            )
            await _verify_app_key(app)
            if with_worker:
                worker = Worker(
                    app_definition,
                    environment,
                    database,
                    operator,
                    app,
                    resources,
                    files,
                    service.supervisor,
                )
                await stack.enter_async_context(worker.run())
                await stack.enter_async_context(
                    service.supervisor.supervise(
                        {"evidence locker": artifact_collector.run_forever}
                    )
                )
                service.worker = worker
            service.app = app

        service.connect = connect
        if database.is_shared:
            agents.login.hold_cluster_lock = files.lock_login_refresh
            files.listeners.append(CredentialStore(environment).reload)
            await files.sync_files(database)
            await stack.enter_async_context(
                service.supervisor.supervise(_create_cluster_tasks(database, operator, files))
            )
        if environment.app_id:
            await connect()
        yield service


def _create_cluster_tasks(
    database: Database, operator: OperatorSettingsStore, files: SharedFileSync
) -> dict[str, BackgroundTask]:
    """Return the tasks that synchronize signals, settings and files between processes."""
    relay = PostgresSignalRelay(database.engine, database.signals)
    return {
        "relay": relay.run_forever,
        "settings watch": operator.watch_remote_changes,
        "file exchange": files.run_forever,
    }


async def _verify_app_key(app: GitHubApp) -> None:
    """Detect an invalid App key at start-up. An outage is tolerated, so deliveries are stored."""
    try:
        identity = await app.get_identity()
    except GitHubUnavailableError as outage:
        log.warning("the App's key could not be checked", cause=outage.cause)
    else:
        log.info("signed in", app=identity.slug, owner=identity.owner.login)
