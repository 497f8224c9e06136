"""Runs a bot on the user's checkout, with the same job resources as the service but no queue."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Mapping
from contextlib import ExitStack, aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from app.agents.launcher import AgentLauncher
from app.core.bot import BotRegistry, BotSettings, Command
from app.core.clock import now
from app.core.errors import JanitorError
from app.core.outcome import Outcome, Verdict
from app.core.requests import Actor, JobRequest, Repository
from app.domain.usage import JobCost, TokenUsage
from app.jobs.job import create_failure_outcome
from app.jobs.stages.progress_tracker import ProgressTracker
from app.jobs.stages.resources import JobResourceFactory
from app.local.environment import (
    CliOverrides,
    LocalEnvironment,
    create_local_sandbox,
    create_state_directory,
    generate_work_id,
    load_operator_settings,
)
from app.local.job import LocalJob
from app.local.run_log import RunDisplay, RunLog, create_log_file
from app.local.run_store import LocalRunSpec, LocalRunStore
from app.settings.errors import format_key_path
from app.settings.flags import format_flag
from app.settings.validation import validate_leniently
from app.store.queries.jobs import JobStore
from app.store.tables.jobs import JobRow
from app.system.tasks import wait_until_any_done
from app.text.redaction import Redactor

MAX_SUMMED_ATTEMPTS = 1000  # The number of earlier attempts whose token usage is added up.


@dataclass(frozen=True)
class LocalRunArguments:
    """The parsed command line."""

    command: Command
    repo: Path
    text: str
    options: Mapping[str, Any]  # Only those that the user gave, not yet validated.
    overrides: CliOverrides
    resume: bool


@dataclass(frozen=True)
class LocalRunResult:
    outcome: Outcome
    cost: JobCost
    earlier_usage: TokenUsage  # Of the attempts before a `--resume`.
    seconds: float
    log_path: Path
    is_resumable: bool


class LocalRun:
    def __init__(
        self,
        registry: BotRegistry,
        local: LocalEnvironment,
        run_store: LocalRunStore,
        spec: LocalRunSpec,
        *,
        is_resumed: bool,
    ) -> None:
        self._local = local
        self._run_store = run_store
        self._spec = spec
        self._is_resumed = is_resumed
        request = spec.request
        self._command = registry.commands[request.command]
        resolver = load_operator_settings(registry, spec.overrides.config)
        resolved_settings = resolver.resolve(
            local.full_name, spec.settings_file, command=request.command, options=request.options
        )
        self._service_settings = resolver.service
        self._settings = spec.overrides.with_command_overrides(resolved_settings)
        bot = registry.get_bot_for_command(request.command)
        self._default_effort = bot.effort
        self._bot_settings: BotSettings = self._settings.get_section(bot.key)
        default_agent = self._bot_settings.agent or self._settings.agent
        self._profile = spec.overrides.resolve_profile(self._service_settings, default_agent)
        configured_options = resolver.resolve_options(
            request.command, self._settings, request.options
        )
        self._options = configured_options | request.options

    @classmethod
    async def prepare(
        cls, registry: BotRegistry, arguments: LocalRunArguments, exit_stack: ExitStack
    ) -> Self:
        """Validate `arguments` and load the settings, without writing anything.

        `exit_stack` owns the run's locks and its database connection.
        """
        options = _validate_options(arguments)
        local = await LocalEnvironment.from_path(arguments.repo)
        run_store = LocalRunStore(local, exit_stack)
        if arguments.resume:
            spec = run_store.claim_unfinished_run(arguments.command.name)
            has_same_text = arguments.text in ("", spec.request.text)
            if not (has_same_text and options.items() <= spec.request.options.items()):
                raise JanitorError(
                    "`--resume` uses the prompt and the options that the run began with.",
                    "Omit them, or omit `--resume` to start a new run.",
                )
            spec = spec.replace(overrides=arguments.overrides.merge_over(spec.overrides))
        else:
            spec = LocalRunSpec(
                work_id=generate_work_id(),
                request=_create_request(local, arguments, options),
                overrides=arguments.overrides,
                settings_file=local.read_settings_file(),
            )
        return cls(registry, local, run_store, spec, is_resumed=arguments.resume)

    @property
    def heading(self) -> list[str]:
        request = self._spec.request
        profile = self._profile
        program = profile.command[0] if profile.command else profile.program
        lines = [
            " ".join(["janitor", request.command, *_format_flags(self._options)]),
            f"Checkout: {self._local.checkout.root}",
            f"Agent: {', '.join(filter(None, (program, profile.model, profile.effort)))}",
        ]
        if request.text:
            lines.append(f"{(self._command.text or '').capitalize()}: {request.text}")
        if self._is_resumed:
            lines.append(f"Resuming the run of {request.at.astimezone():%Y-%m-%d %H:%M}.")
        return lines

    @property
    def stages(self) -> list[str]:
        """The longest sequence of stages that the run can go through."""
        command = self._command
        options_type = command.local_options or command.options
        names = options_type.model_fields.keys() & self._options
        options = options_type.model_validate({name: self._options[name] for name in names})
        return list(command.list_stages(options)) if command.list_stages else [command.name]

    async def run(self, display: RunDisplay, stop: asyncio.Event) -> LocalRunResult:
        """Run the bot until it ends or `stop` is set. No subprocess outlives this call.

        Raises JanitorError if a new run fails before it has used any model tokens.
        """
        started_at = time.monotonic()
        spec = self._spec
        environment = self._local.environment
        create_state_directory(environment)
        sandbox = await create_local_sandbox(self._service_settings, environment)
        agents = AgentLauncher(sandbox, environment.state_dir, environment, local=True)
        async with aclosing(agents):
            if not self._command.is_agent_optional:
                agents.validate_profile(self._profile)
            database = self._run_store.open_database()
            job_store = JobStore(database)
            factory = JobResourceFactory(
                environment, database, sandbox, agents, self._local.directory
            )
            earlier_attempts = await job_store.list_latest(spec.work_id, MAX_SUMMED_ATTEMPTS)
            self._run_store.save_spec(spec)
            job = await job_store.insert_job(self._create_job_row())
            log_path = create_log_file(environment.state_dir, spec.request.repository.name)
            with log_path.open("a", encoding="utf-8") as log_file:
                redactor = Redactor(factory.list_secrets, local_paths=())
                run_log = RunLog(job, self.heading, display, log_file, redactor)
                sandbox.observer = run_log
                limits = self._settings.budget.job
                tracker = ProgressTracker(job_store, job, limits, run_log.on_progress)
                bot_run = self._run_bot(factory, tracker, run_log, log_path)
                outcome = run_log.record_outcome(await _run_until_stopped(stop, bot_run))

        has_spent_tokens = self._is_resumed or job.cost.usage.tokens
        is_startup_failure = outcome.verdict is Verdict.FAILED and not has_spent_tokens
        is_resumable = outcome.verdict.is_resumable and not is_startup_failure
        if not is_resumable:
            await self._run_store.remove_run(spec.work_id, job_store)
        await self._run_store.remove_expired(job_store)
        if is_startup_failure:
            remedy = outcome.next_step
            if run_log.is_display_open:
                remedy += f" The log is {log_path}"
            else:
                log_path.unlink()
            raise JanitorError(" ".join(outcome.headline.split()), " ".join(remedy.split()))
        earlier_usage = sum((attempt.cost.usage for attempt in earlier_attempts), TokenUsage())
        seconds = time.monotonic() - started_at
        return LocalRunResult(outcome, job.cost, earlier_usage, seconds, log_path, is_resumable)

    def _create_job_row(self) -> JobRow:
        """Each attempt is a separate job with a new budget. All attempts share the work ID."""
        work_id = self._spec.work_id
        return JobRow(
            id=time.time_ns(),
            key=work_id,
            work=work_id,
            topic=work_id,
            repository_id=self._local.repository_id,
            request=self._spec.request,
        )

    async def _run_bot(
        self, factory: JobResourceFactory, tracker: ProgressTracker, run_log: RunLog, log_path: Path
    ) -> Outcome:
        run_locally = self._command.run_locally
        assert run_locally, f"command {self._command.name!r} has no `run_locally`"
        try:
            async with factory.open_resources(
                tracker,
                self._settings,
                self._bot_settings,
                self._profile,
                run_log.observe,
                default_effort=self._default_effort,
                is_agent_optional=self._command.is_agent_optional,
            ) as resources:
                job = LocalJob(resources, self._local.checkout, log_path)
                return await job.run_bot(run_locally)
        except JanitorError as error:
            return create_failure_outcome(error)
        except Exception:  # noqa: BLE001
            # An uncaught exception would exit with 1, which means "findings", and lose the work.
            run_log.on_progress()
            run_log.write_entry("Janitor had an internal error", traceback.format_exc())
            internal_error = JanitorError(
                "Janitor had an internal error.",
                "Please report it, with the traceback in the log.",
            )
            return create_failure_outcome(internal_error)


async def _run_until_stopped(stop: asyncio.Event, bot_run: Awaitable[Outcome]) -> Outcome:
    """Await `bot_run`. If `stop` is set, cancel it exactly once, so that its cleanup finishes."""
    task = asyncio.ensure_future(bot_run)
    stop_task = asyncio.create_task(stop.wait())
    await wait_until_any_done(task, stop_task)
    stop_task.cancel()
    task.cancel()
    await asyncio.wait([task])
    if task.cancelled():
        return Outcome(verdict=Verdict.STOPPED, headline="Stopped.")
    return task.result()


def _format_flags(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for name, value in options.items():
        if value is True:
            flags.append(format_flag(name))
        elif value is not None and value is not False and value != "":
            flags.append(f"{format_flag(name)} {value}")
    return flags


def _validate_options(arguments: LocalRunArguments) -> dict[str, Any]:
    command = arguments.command
    if command.text_required and not (arguments.text or arguments.resume):
        raise JanitorError(
            f"`{command.name}` needs its {command.text}.", "Give it with `--prompt`."
        )
    options, issues = validate_leniently(
        command.local_options or command.options, dict(arguments.options)
    )
    if issues:
        messages = []
        for key, message in issues:
            name = format_flag(format_key_path(key)) if key else command.name
            messages.append(f"`{name}` {message}")
        raise JanitorError(" ".join(messages))
    return options.model_dump(mode="json", exclude_unset=True)


def _create_request(
    local: LocalEnvironment, arguments: LocalRunArguments, options: dict[str, Any]
) -> JobRequest:
    owner, _, name = local.full_name.partition("/")
    repository = Repository(
        id=local.repository_id, owner=owner, name=name, default_branch="", private=True
    )
    return JobRequest(
        command=arguments.command.name,
        text=arguments.text,
        options=options,
        origin="terminal",
        installation_id=0,
        repository=repository,
        sender=Actor(login=""),
        at=now(),
    )
