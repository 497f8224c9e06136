"""Handles the quick queue: authorizes each request against GitHub, and calls its handler."""

import asyncio
from contextlib import suppress
from datetime import timedelta

import structlog

from app.core.bot import BotRegistry
from app.core.clock import now
from app.core.deferral import JobDeferredError, get_retry_delay
from app.core.errors import JanitorError
from app.core.requests import (
    USER_ORIGINS,
    Actor,
    InstallationChange,
    JobRequest,
    Request,
)
from app.domain.commands import REFRESH_COMMAND
from app.github.app import GitHubApp
from app.github.errors import (
    AccessLostError,
    GitHubRateLimitedError,
    GitHubRefusedError,
    GitHubUnavailableError,
)
from app.jobs.context.request_context import RequestContext, RequestContextFactory
from app.jobs.execution.backlog import BacklogFilter
from app.jobs.execution.installation_sync import InstallationSync
from app.jobs.execution.invocation import Invocation, PullRequestCache
from app.jobs.execution.job_controller import JobController
from app.jobs.execution.priority_commands import PriorityCommandRunner
from app.jobs.execution.request_lookups import (
    complete_subject,
    fetch_pull_if_incomplete,
    get_earliest_settings_read_time,
    has_permission,
)
from app.jobs.ingest.deduplication import is_duplicate_request
from app.jobs.limits.request_filter import get_rejection_reason
from app.jobs.queue.inbox import Inbox
from app.jobs.queue.recovery import mark_request_handled
from app.store.database import Database
from app.store.queries.cases import TimelineEvent
from app.store.tables.inbox import InboxRow
from app.system.logging import get_log_context
from app.text.markdown import format_code

HELP_COMMAND = "help"
INTERNAL_ERROR_MESSAGE = "Janitor had an internal error. The operator can find it in the log."
ANY_SETTINGS_AGE = 1.0  # An `as_of` so early that any cached settings file is accepted.
MAX_RETRY_PERIOD = timedelta(days=7)  # How long a request waits for a GitHub outage to end.
# A sender that exceeds this rate on one subject is assumed to be a program in a reply loop.
MAX_COMMANDS_PER_WINDOW = 10
COMMAND_RATE_WINDOW = timedelta(minutes=5)
BOT_COMMAND_RATE_WINDOW = timedelta(days=1)  # A loop with another bot can be as slow as a job.

log = structlog.get_logger()


class RequestProcessor:
    def __init__(
        self,
        app: GitHubApp,
        registry: BotRegistry,
        database: Database,
        inbox: Inbox,
        context_factory: RequestContextFactory,
        job_controller: JobController,
        allowed_owners: tuple[str, ...],
    ) -> None:
        self._app = app
        self._registry = registry
        self._database = database
        self._inbox = inbox
        self._context_factory = context_factory
        self._job_controller = job_controller
        self._allowed_owners = allowed_owners
        self._installation_sync = InstallationSync(app, database, context_factory, job_controller)

    async def process_request(self, entry_id: int) -> float | None:
        """Process an inbox row and its event batch. Returns the seconds until a retry, if any.

        It is safe to repeat after a crash, because every write and job is keyed by its inbox row.
        """
        pull_cache = PullRequestCache()
        for entry in await self._inbox.get_event_batch(entry_id):
            if self._is_priority_command(entry.request):
                retry_delay = await self._process_entry_once(entry, pull_cache)
            else:
                retry_delay = await self._process_entry(entry, pull_cache)
            if retry_delay is not None:
                return retry_delay
        return None

    async def run_priority_commands(self) -> None:
        """Process the commands that bypass the queue, until cancelled."""
        commands = [
            command.name for command in self._registry.commands.values() if command.bypasses_backlog
        ]
        await PriorityCommandRunner(self._inbox, self, commands).run_forever()

    async def process_immediately(self, entry: InboxRow) -> None:
        # The retry delay is ignored: after an outage, the row's queue item retries it.
        await self._process_entry_once(entry, PullRequestCache())

    async def is_authorized(self, entry: InboxRow, request: JobRequest) -> bool:
        if not await self.is_allowed_owner(request.repository.owner):
            return False
        if await self._context_factory.is_repository_dropped(request.repository):
            return False
        if request.sender.is_bot:
            context = await self._context_factory.create_context(
                request, entry.key, as_of=entry.received_at.timestamp()
            )
            return get_rejection_reason(request, context.bot, context.settings) is None
        github = await self._app.create_repository_api(request.installation_id, request.repository)
        return await has_permission(github, request)

    async def is_allowed_owner(self, owner: str) -> bool:
        if self._allowed_owners:
            return owner.lower() in self._allowed_owners
        identity = await self._app.get_identity()
        return owner.lower() == identity.owner.login.lower()

    def _is_priority_command(self, request: Request) -> bool:
        if not isinstance(request, JobRequest):
            return False
        command = self._registry.commands.get(request.command)
        return command is not None and command.bypasses_backlog

    def _create_invocation(
        self, context: RequestContext, entry: InboxRow, pull_cache: PullRequestCache
    ) -> Invocation:
        return Invocation(context, entry, pull_cache, self._context_factory, self._job_controller)

    async def _process_entry_once(
        self, entry: InboxRow, pull_cache: PullRequestCache
    ) -> float | None:
        """Process a row that both the queue and PriorityCommandRunner submit."""
        async with self._inbox.lock_request(entry.id) as is_handled:
            if is_handled:
                return None
            retry_delay = await self._process_entry(entry, pull_cache)
            if retry_delay is None:
                await mark_request_handled(self._database, entry.id)
            return retry_delay

    async def _process_entry(self, entry: InboxRow, pull_cache: PullRequestCache) -> float | None:
        """Return the seconds until a retry, if any. No error reaches the batch's other rows."""
        request = entry.request
        with structlog.contextvars.bound_contextvars(**get_log_context(entry.key, request)):
            try:
                await self._dispatch_entry(entry, pull_cache)
            except GitHubUnavailableError as outage:
                age = now() - entry.received_at
                if age < MAX_RETRY_PERIOD:
                    log.warning("postponed", cause=outage.cause)
                    await self._context_factory.record_outage(request, entry.key, outage)
                    return _get_retry_seconds(outage, age)
                log.error("request abandoned after the retry period", cause=outage.cause)
                await self._context_factory.alert_unanswered_command(request, entry.key, outage)
            except AccessLostError as error:
                log.warning("request failed", cause=str(error))
            except JanitorError as error:  # The reply with the error has failed too.
                log.warning("request failed", cause=str(error))
                await self._context_factory.alert_unanswered_command(request, entry.key, error)
        return None

    async def _dispatch_entry(self, entry: InboxRow, pull_cache: PullRequestCache) -> None:
        request = entry.request
        try:
            owner = request.repository.owner if isinstance(request, JobRequest) else request.owner
            if not await self.is_allowed_owner(owner):
                log.info("ignored", reason=f"{owner} is not in JANITOR_ALLOWED_OWNERS.")
            elif isinstance(request, JobRequest):
                await self._process_job_request(entry, request, pull_cache)
            else:
                await self._process_installation_change(entry, request)
        except GitHubUnavailableError, AccessLostError:
            raise
        except JanitorError as error:
            log.warning("request failed", cause=str(error))
            await self._reply_with_error(entry, str(error))
        except Exception:
            log.exception("request processing crashed")
            await self._reply_with_error(entry, INTERNAL_ERROR_MESSAGE)

    async def _reply_with_error(self, entry: InboxRow, message: str) -> None:
        """Tell a person that their command failed. A reply to a bot could start a loop."""
        request = entry.request
        if (
            not isinstance(request, JobRequest)
            or request.origin not in USER_ORIGINS
            or request.sender.is_bot
            or request.is_implicit
        ):
            return
        if request.post:
            command_count = await self._inbox.count_preceding_commands(entry, COMMAND_RATE_WINDOW)
            if command_count >= MAX_COMMANDS_PER_WINDOW:
                return
        try:
            # The context is for `help`, because the command's name or options may be what failed.
            help_request = request.replace(command=HELP_COMMAND, options={})
            context = await self._context_factory.create_context(
                help_request, entry.key, as_of=ANY_SETTINGS_AGE
            )
            invocation = self._create_invocation(context, entry, PullRequestCache())
            await invocation.reply(
                f"{format_code(request.command)} could not be completed. {message}"
            )
        except JanitorError:
            raise
        except Exception:
            log.exception("could not post the error reply")

    async def _process_job_request(
        self, entry: InboxRow, request: JobRequest, pull_cache: PullRequestCache
    ) -> None:
        if await self._context_factory.is_repository_dropped(request.repository):
            log.info("ignored", reason=f"The operator has dropped {request.repository.full_name}.")
            return
        github = await self._app.create_request_api(request)
        is_own_event = request.sender.login == github.app.login
        if is_own_event and request.origin in USER_ORIGINS:
            return
        if await is_duplicate_request(self._inbox, entry, request):
            return
        as_of = get_earliest_settings_read_time(entry, request, is_own_event=is_own_event)
        context, is_permitted, pull = await asyncio.gather(
            self._context_factory.create_context(request, entry.key, as_of=as_of),
            has_permission(github, request),
            fetch_pull_if_incomplete(github, request, pull_cache),
        )
        # A label authorizes a writer's pushes. Anyone else's push is an automatic event.
        is_untrusted_push = request.origin == "push" and not is_permitted
        origin = "auto" if is_untrusted_push else request.origin
        request = request.replace(
            subject=complete_subject(request.subject, pull), origin=origin, sequence=entry.id
        )
        refusal = get_rejection_reason(
            request, context.bot, context.settings, is_own_event=is_own_event
        )
        request = request.replace(refusal=refusal, is_untrusted_push=is_untrusted_push)

        backlog = BacklogFilter(context.with_request(request))
        if request.command == REFRESH_COMMAND:  # The repository or its settings may be new.
            await backlog.sync_with_settings()
        if origin == "auto" and not refusal and await backlog.is_backlog_event([context.bot.key]):
            refusal = f"It is from before `{context.bot.key}.auto` was enabled."
            if request.occurred_at:
                log.debug("ignored", reason=refusal)
                return
            request = request.replace(refusal=refusal)
        invocation = self._create_invocation(context.with_request(request), entry, pull_cache)

        # Someone may be waiting for a check run, so its handler also receives a rejected revision.
        if refusal and (
            origin in USER_ORIGINS or not self._registry.commands[request.command].check_name
        ):
            log.debug("ignored", reason=refusal)
        elif request.is_implicit and not is_permitted:
            log.debug("ignored", reason=f"{request.sender.login} has no write access.")
        elif origin in USER_ORIGINS and not is_permitted:
            login = request.sender.login
            await invocation.reply(
                f"Commands need write access to this repository, which `{login}` lacks.",
                deduplication_key=login,
            )
        elif await self._is_rate_limited(entry, request):
            if request.sender.is_bot:
                log.warning("ignored", reason=f"{request.sender.login} gave too many commands.")
                return
            await invocation.reply(
                "That is too many commands at once. Try again in five minutes.",
                deduplication_key="loop",
            )
        else:
            await asyncio.gather(_acknowledge_command(invocation), self._call_handler(invocation))

    async def _is_rate_limited(self, entry: InboxRow, request: JobRequest) -> bool:
        if not request.is_explicit_command:
            return False
        if request.command == "stop" and await self._job_controller.job_store.list_active(
            topic=request.topic
        ):
            return False
        # Each priority command is counted separately, so a burst of others cannot block it.
        command = request.command if self._is_priority_command(request) else None
        window = BOT_COMMAND_RATE_WINDOW if request.sender.is_bot else COMMAND_RATE_WINDOW
        command_count = await self._inbox.count_preceding_commands(entry, window, command=command)
        return command_count >= MAX_COMMANDS_PER_WINDOW

    async def _call_handler(self, invocation: Invocation) -> None:
        request = invocation.request
        handler = self._registry.commands[request.command].handler or Invocation.enqueue_job
        if request.origin == "dashboard":
            command_line = format_code(f"{request.command} {request.text}".strip())
            event = TimelineEvent(who=request.sender.login, what="commanded", why=command_line)
            await invocation.context.timeline.log_event("given", event)
        try:
            await handler(invocation)
        except GitHubUnavailableError, AccessLostError:
            raise
        except JobDeferredError:
            await invocation.defer_request()
        except JanitorError as error:
            if request.origin not in USER_ORIGINS:
                raise
            await invocation.reply(str(error))
        except Exception:
            log.exception("a command handler crashed")
            if request.origin in USER_ORIGINS:
                await invocation.reply(INTERNAL_ERROR_MESSAGE)

    async def _process_installation_change(
        self, entry: InboxRow, change: InstallationChange
    ) -> None:
        repositories = await self._installation_sync.sync_repositories(entry, change)
        # Serially, so that setting up a large organization does not delay users' commands.
        for repository in await self._context_factory.list_repositories_to_refresh(repositories):
            request = JobRequest(
                command=REFRESH_COMMAND,
                origin="service",
                installation_id=change.installation_id,
                repository=repository,
                sender=Actor(login=change.owner),
                at=entry.received_at,
            )
            try:
                with suppress(GitHubRefusedError, AccessLostError):
                    await self._process_job_request(entry, request, PullRequestCache())
            except GitHubUnavailableError:
                raise
            except Exception:  # The installation's other repositories are still set up.
                log.exception("could not initialize a repository", repository=repository.full_name)


def _get_retry_seconds(outage: GitHubUnavailableError, age: timedelta) -> float:
    delay = get_retry_delay(age)
    if isinstance(outage, GitHubRateLimitedError):
        delay = max(delay, outage.until - now())
    return delay.total_seconds()


async def _acknowledge_command(invocation: Invocation) -> None:
    if not invocation.request.is_explicit_command:
        return
    try:
        await invocation.acknowledge_post()
    except JanitorError:
        raise
    except Exception:  # The command is running, and posts its own reply.
        log.exception("could not add the reaction to a command")
