"""The Precinct page: each bot's status, running jobs and assigned cases."""

from collections import Counter
from collections.abc import Sequence

from app.core.model import Model
from app.domain.cases import HUMAN_OWNER, CaseStage
from app.domain.states.bots import (
    BotActivity,
    RepositoryBotStates,
    get_bot_activity,
    list_enabled_or_all_repositories,
)
from app.domain.states.pipeline_order import HUMAN_OWNER_TITLE_BOT, sort_in_pipeline_order
from app.store.queries.dashboard.cases import count_cases_by_owner, count_cases_in_stage
from app.store.queries.dashboard.jobs import count_pending_jobs_by_command, list_running_jobs
from app.web.pages.alerts import count_alerts, create_alert_query
from app.web.views.case_summary import CaseSummary, list_case_summaries
from app.web.views.github_status import GitHubNotice, list_github_notices
from app.web.views.job_summary import JobSummary, summarize_job
from app.web.views.view import View, ViewContext

MAX_CASES_PER_LIST = 3
MAX_JOBS_PER_BOT = 2
MAX_SETTINGS_ERRORS = 3


class BotStatus(Model):
    key: str
    title: str
    state: BotActivity
    on_in: int  # The number of repositories where the bot is enabled.
    paused_in: int  # How many of those have paused it.
    shadow: bool
    running: int
    queued: int
    jobs: list[JobSummary]  # The first running jobs.
    holding: int  # The number of assigned cases.
    cases: list[CaseSummary]  # The most recent assigned cases.


class FinishedCases(Model):
    total: int
    cases: list[CaseSummary]  # The most recent cases.


class AttentionCounts(Model):
    """The items of "Needs you"."""

    cases: int  # In the selected repositories.
    alerts: int  # In the selected repositories, apart from cases.
    elsewhere: int  # In the other repositories.


class OverviewPage(Model):
    repositories: int
    paused: bool  # Whether a writer or flood protection has paused any bot.
    paused_repositories: list[str]  # Where anyone has paused an enabled bot, or all bots.
    github: list[GitHubNotice]
    needs: AttentionCounts
    rooms: list[BotStatus]
    declined: FinishedCases
    done: FinishedCases
    troubles: dict[str, str]  # Settings errors by repository name.


def read_overview_page(context: ViewContext) -> OverviewPage:
    states = context.visible_repositories
    repositories = [context.get_repository_bots(state.repository.id) for state in states]
    bot_keys = [bot.key for bot in context.registry.bots if bot.settings]
    misconfigured = [state for state in states if state.settings_error]
    return OverviewPage(
        repositories=len(states),
        paused=any(bots.pauses.reasons for bots in repositories),
        paused_repositories=[
            bots.state.repository.full_name for bots in repositories if bots.has_pause(bot_keys)
        ],
        github=list_github_notices(context),
        needs=_count_attention_items(context),
        rooms=_read_bot_statuses(context, repositories),
        declined=_read_finished_cases(context, CaseStage.DECLINED),
        done=_read_finished_cases(context, CaseStage.DONE),
        troubles={
            state.repository.full_name: state.settings_error
            for state in misconfigured[:MAX_SETTINGS_ERRORS]
        },
    )


def _count_attention_items(context: ViewContext) -> AttentionCounts:
    query = create_alert_query(context, context.scope.get("repository_id"))
    total = query.count_rows()
    case_count = query.count_cases()
    elsewhere = count_alerts(context) - total if context.selected_repository else 0
    return AttentionCounts(cases=case_count, alerts=total - case_count, elsewhere=elsewhere)


def _read_bot_statuses(
    context: ViewContext, repositories: Sequence[RepositoryBotStates]
) -> list[BotStatus]:
    titles = _get_displayed_bot_titles(context)

    def get_display_key(bot_key: str) -> str:
        return bot_key if bot_key in titles else HUMAN_OWNER

    running_jobs = [
        summarize_job(context, job) for job in list_running_jobs(context.db, context.scope)
    ]
    pending_counts: Counter[str] = Counter()
    for command, count in count_pending_jobs_by_command(context.db, context.scope).items():
        pending_counts[get_display_key(context.get_bot_key(command))] += count
    case_counts = count_cases_by_owner(context.db, context.scope)

    statuses = []
    for key, title in titles.items():
        jobs = [job for job in running_jobs if get_display_key(job.bot) == key]
        enabled = [bots for bots in repositories if bots.is_enabled(key)]
        relevant = list_enabled_or_all_repositories(key, repositories)
        activity = get_bot_activity(key, repositories, len(jobs))
        if key == HUMAN_OWNER and not jobs:
            activity = "idle"
        status = BotStatus(
            key=key,
            title=title,
            state=activity,
            on_in=len(enabled),
            paused_in=len([bots for bots in enabled if bots.is_paused(key)]),
            shadow=bool(relevant) and all(key in bots.state.shadowed for bots in relevant),
            running=len(jobs),
            queued=pending_counts[key],
            jobs=jobs[:MAX_JOBS_PER_BOT],
            holding=case_counts.get(key, 0),
            cases=_list_assigned_cases(context, key) if key in case_counts else [],
        )
        statuses.append(status)
    return statuses


def _list_assigned_cases(context: ViewContext, owner: str) -> list[CaseSummary]:
    """Return the most recent cases of `owner`, starting with those that need a person."""
    cases = list_case_summaries(context, MAX_CASES_PER_LIST, owner=owner)
    if owner != HUMAN_OWNER:
        return cases
    urgent = list_case_summaries(context, MAX_CASES_PER_LIST, needs_person=True)
    return [*urgent, *(case for case in cases if case not in urgent)][:MAX_CASES_PER_LIST]


def _get_displayed_bot_titles(context: ViewContext) -> dict[str, str]:
    """Return titles by bot key in display order, omitting bots that only answer questions."""
    titles = {
        bot.key: bot.title
        for bot in context.registry.bots
        if bot.settings and not all(command.answers for command in bot.commands)
    }
    titles[HUMAN_OWNER] = context.get_bot_title(HUMAN_OWNER_TITLE_BOT)
    return {key: titles[key] for key in sort_in_pipeline_order(titles)}


def _read_finished_cases(context: ViewContext, stage: CaseStage) -> FinishedCases:
    return FinishedCases(
        total=count_cases_in_stage(context.db, context.scope, stage),
        cases=list_case_summaries(context, MAX_CASES_PER_LIST, stage=stage),
    )


VIEW = View("/", "overview.html", read_overview_page, api_path="/api/precinct")
