"""The view model of the Settings page."""

import platform
import shutil
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Literal

import psutil

from app.core.bot import Bot
from app.core.model import Model
from app.domain.limits.throttling import ALL_BOTS, BotPauses
from app.domain.records.hook_status import HookStatus
from app.domain.states.bots import RepositoryBotStates, get_pause_reason, is_bot_enabled
from app.jobs.ingest.polling.mode import is_polling
from app.service.service import Service
from app.settings.operator_store import SettingsChange
from app.settings.sections.service import DEFAULT_PROFILE
from app.store.queries.dashboard.records import list_recent_records, measure_database_bytes
from app.store.queries.records import RecordStore
from app.store.queries.repositories import get_repository_names
from app.store.queries.row_counts import count_rows
from app.store.queries.workers import list_live_workers
from app.web.pages.settings.form import (
    SettingGroup,
    SettingsForm,
    SettingSource,
    SettingsParameters,
)
from app.web.views.view import View, ViewContext

MAX_HISTORY_ITEMS = 100

BotState = Literal["on", "off", "paused", "stopped"]


class BotSettingsRow(Model):
    key: str
    title: str
    does: str
    autonomous: bool
    state: BotState
    source: SettingSource
    shadow: bool
    note: str  # Why the bot does not run, other than the operator's settings.
    # Under all repositories: in how many it runs automatically, and in how many it is paused.
    running_in: int
    paused_in: int


class RepositoryListItem(Model):
    name: str
    dropped: bool
    automatic: tuple[str, ...]
    paused: bool


class SettingsPage(Model):
    address: SettingsParameters
    repository: str | None
    file: str  # The path of the repository's settings file, as last read.
    trouble: str
    overridden: list[str]  # The file's keys for which the operator's stricter value applies.
    has_hook: bool
    hook: HookStatus | None
    paused: bool
    dropped: bool
    bots: list[BotSettingsRow]
    groups: list[SettingGroup]
    profiles: list[str]
    removable: bool  # Whether the profile was created in the dashboard.
    repositories: list[RepositoryListItem]
    diagnostics: dict[str, str]
    history: list[SettingsChange]


def create_settings_view(service: Service) -> View:
    return View("/settings", "settings.html", partial(_read_settings_page, service))


def _read_settings_page(service: Service, context: ViewContext) -> SettingsPage:
    form = SettingsForm(service.operator, context)
    tab = form.parameters.tab
    profile = form.parameters.profile
    selected = context.selected_repository
    pauses = BotPauses()
    repositories = []
    if selected:
        pauses = context.get_repository_bots(selected.repository.id).pauses
    elif tab == "bots":
        repositories = list(map(context.get_repository_bots, context.repositories))
    return SettingsPage(
        address=form.parameters,
        repository=selected.repository.full_name if selected else None,
        file=form.file_path,
        trouble=form.file_error,
        overridden=form.overridden_keys,
        has_hook=bool(form.service.attention_hook),
        hook=context.get_record(HookStatus, RecordStore.SERVICE_ID),
        paused=form.effective_settings.paused or ALL_BOTS in pauses.reasons,
        dropped=form.service.is_repository_dropped(form.repository_names),
        bots=[_build_bot_row(form, bot, pauses, repositories) for bot in form.bots]
        if tab == "bots"
        else [],
        groups=form.build_groups(),
        profiles=form.service.profile_names,
        removable=profile not in (DEFAULT_PROFILE, *form.stored.seed.get("agents", {})),
        repositories=_list_repositories(form, context) if tab == "repositories" else [],
        diagnostics=_collect_diagnostics(service, context) if tab == "diagnostics" else {},
        history=_read_history(context) if tab == "history" else [],
    )


def _build_bot_row(
    form: SettingsForm, bot: Bot, pauses: BotPauses, repositories: Sequence[RepositoryBotStates]
) -> BotSettingsRow:
    section = form.effective_settings.get_section(bot.key)
    is_enabled = is_bot_enabled(bot, section)
    is_operator_paused = form.effective_settings.is_operator_paused(bot.key)
    state: BotState = "on" if is_enabled else "off"
    if section.paused and not section.auto:
        state = "stopped"
    elif get_pause_reason(bot.key, pauses, is_operator_paused=is_operator_paused):
        state = "paused"
    enabled = [bots for bots in repositories if bots.is_enabled(bot.key)]
    paused_count = len([bots for bots in enabled if bots.is_paused(bot.key)])
    lacks_schedule = section.auto and any(
        command.get_cron and not command.get_cron(section) for command in bot.commands
    )
    note = pauses.get_reason(bot.key) or ""
    if not note and lacks_schedule:
        note = "It has no schedule yet: set its `cron`."
    return BotSettingsRow(
        key=bot.key,
        title=bot.title,
        does=bot.commands[0].summary,
        autonomous=bot.autonomous,
        state=state,
        source=form.get_source((*form.key_prefix, bot.key, "paused" if section.paused else "auto")),
        shadow=form.effective_settings.shadow or section.shadow,
        note=note,
        running_in=len(enabled) - paused_count,
        paused_in=paused_count,
    )


def _list_repositories(form: SettingsForm, context: ViewContext) -> list[RepositoryListItem]:
    names = get_repository_names(context.db)
    bot_keys = [bot.key for bot in form.bots]
    return [
        RepositoryListItem(
            name=state.repository.full_name,
            dropped=form.service.is_repository_dropped(names[repository_id]),
            automatic=state.automatic,
            paused=context.get_repository_bots(repository_id).has_pause(bot_keys),
        )
        for repository_id, state in context.repositories.items()
    ]


def _collect_diagnostics(service: Service, context: ViewContext) -> dict[str, str]:
    environment = service.environment
    row_counts = count_rows(context.db)
    database_bytes = measure_database_bytes(context.db, service.database.dialect.SIZE_QUERY)
    app = "None yet"
    if environment.app_id:
        app = f"{environment.app_id} at {environment.github_api_url}"
    worker_ids = ", ".join(worker.id for worker in list_live_workers(context.db))
    return {
        "Version": f"{version('janitor-github-app')} on Python {platform.python_version()}",
        "Health": " ".join(service.list_process_problems()) or "All loops are running",
        "App": app,
        "Events": "By polling" if is_polling(context.db) else "By webhook",
        "Workers": worker_ids or "None, so nothing is worked on",
        "Deliveries stored": f"{row_counts.deliveries.stored:,}",
        "Jobs": ", ".join(f"{number:,} {state}" for state, number in row_counts.jobs),
        "State directory": str(environment.state_dir),
        "Database": f"{database_bytes / 1e6:,.1f} MB",
        "Free disk": f"{shutil.disk_usage(environment.state_dir).free / 1e9:,.1f} GB",
        "Memory": f"{psutil.Process().memory_info().rss / 1e6:,.0f} MB",
    }


def _read_history(context: ViewContext) -> list[SettingsChange]:
    scope = {"repository_id": RecordStore.SERVICE_ID}
    rows = list_recent_records(context.db, scope, SettingsChange.KIND, MAX_HISTORY_ITEMS)
    return [SettingsChange.model_validate(row.value) for row in rows]
