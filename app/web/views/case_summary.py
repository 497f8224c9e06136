"""The summary of a case that lists show, and the case search."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from pydantic import Field

from app.core.model import Model
from app.core.requests import SubjectKind
from app.domain.cases import CaseStage
from app.domain.states.case_activity import (
    ActiveJob,
    CaseActivity,
    get_case_activity,
    has_running_job,
)
from app.store.queries.dashboard.cases import list_recent_cases, search_case_rows
from app.store.queries.dashboard.jobs import list_active_jobs
from app.store.tables.cases import CaseRow
from app.web.views.pagination import PageParameters
from app.web.views.view import ViewContext

PAGE_SIZE = 50
MAX_REASON_CHARACTERS = 600
NUMBER_TERM = re.compile(r"#?([0-9]{1,9})")

OPEN_CASE_STAGES = tuple(stage for stage in CaseStage if not stage.is_finished)


class CaseSummary(Model):
    repository: str
    number: int
    kind: SubjectKind
    title: str
    author: str
    stage: CaseStage
    owner: str  # A bot's key, "people", or empty for a finished case.
    owner_title: str
    reason: str
    activity: CaseActivity
    needs_person: bool
    working: bool  # Whether a job is running. A queued or waiting job does not count.
    paused: bool
    snoozed: bool
    snoozed_until: datetime | None
    failed_job: int | None  # Set if dismissing that job's failure ends `needs_person`.
    since: datetime


class CaseSearch(PageParameters):
    q: Annotated[str, Field(max_length=200)] = ""
    stage: CaseStage | None = None
    owner: str = ""


class CaseSearchPage(Model):
    search: CaseSearch
    cases: list[CaseSummary]
    more: bool  # Whether a next page exists.


def summarize_cases(context: ViewContext, rows: Sequence[CaseRow]) -> list[CaseSummary]:
    topics = context.active_topics.intersection(row.topic for row in rows)
    jobs_by_topic = defaultdict(list)
    for job in list_active_jobs(context.db, topics) if topics else ():
        active_job = ActiveJob(
            bot=context.get_bot_key(job.command),
            is_running=job.state == "running",
            is_automatic=not job.request.is_user_initiated,
        )
        jobs_by_topic[job.topic].append(active_job)
    return [_build_summary(context, row, jobs_by_topic[row.topic]) for row in rows]


def summarize_case(context: ViewContext, row: CaseRow) -> CaseSummary:
    return summarize_cases(context, [row])[0]


def _build_summary(context: ViewContext, row: CaseRow, jobs: Sequence[ActiveJob]) -> CaseSummary:
    case = row.value
    activity = get_case_activity(case, jobs, context.get_repository_bots(row.repository_id))
    return CaseSummary(
        repository=context.get_repository_name(row.repository_id),
        owner_title=context.get_bot_title(case.owner),
        reason=case.reason[:MAX_REASON_CHARACTERS],
        activity=activity,
        working=has_running_job(jobs),
        needs_person=activity == "needs_person",
        paused=activity == "paused",
        snoozed=case.effective_snooze_end is not None,
        snoozed_until=case.effective_snooze_end,
        since=row.since,
        **case.model_dump(
            include={"number", "kind", "title", "author", "stage", "owner", "failed_job"}
        ),
    )


def list_case_summaries(
    context: ViewContext, limit: int, **filters: str | bool
) -> list[CaseSummary]:
    """Summarize the cases whose columns equal `filters`, most recently moved first."""
    return summarize_cases(context, list_recent_cases(context.db, context.scope, limit, **filters))


def search_cases(context: ViewContext, stages: tuple[CaseStage, ...]) -> CaseSearchPage:
    """Find the cases with each word of `q` in the title, author, `#number` or repository name."""
    search = context.parse_parameters(CaseSearch)
    terms = search.q.casefold().replace("#", " #").split()
    rows = search_case_rows(
        context.db,
        context.scope,
        stages=[stage for stage in stages if search.stage in (None, stage)],
        owner=search.owner,
        repository_ids_by_term={term: _find_repository_ids(context, term) for term in terms},
        exact_numbers=[int(match[1]) for term in terms if (match := NUMBER_TERM.fullmatch(term))],
        page=search.page,
        page_size=PAGE_SIZE,
    )
    cases = summarize_cases(context, rows[:PAGE_SIZE])
    return CaseSearchPage(search=search, cases=cases, more=len(rows) > PAGE_SIZE)


def _find_repository_ids(context: ViewContext, term: str) -> list[int]:
    return [
        repository_id
        for repository_id in context.repositories
        if term in context.get_repository_name(repository_id).casefold()
    ]
