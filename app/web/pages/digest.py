"""The Digest page: the judge's summary of each day's merges, newest first."""

from datetime import date

from app.core.model import Model
from app.domain.records.digest import DailyDigest, DigestEntry
from app.store.queries.dashboard.records import list_record_page
from app.store.tables.records import RecordRow
from app.web.views.pagination import PageParameters
from app.web.views.view import View, ViewContext

PAGE_SIZE = 20


class DigestSummary(Model):
    repository: str
    day: date
    pulls: tuple[int, ...]  # All pull requests merged on that day.
    entries: tuple[DigestEntry, ...]


class DigestPage(PageParameters):
    digests: list[DigestSummary]
    more: bool


def read_digest_page(context: ViewContext) -> DigestPage:
    page = context.parse_parameters(PageParameters).page
    rows = list_record_page(context.db, context.scope, DailyDigest.KIND, page, PAGE_SIZE)
    digests = [_summarize_digest(context, row) for row in rows[:PAGE_SIZE]]
    return DigestPage(page=page, digests=digests, more=len(rows) > PAGE_SIZE)


def _summarize_digest(context: ViewContext, row: RecordRow) -> DigestSummary:
    digest = DailyDigest.model_validate(row.value)
    return DigestSummary(
        repository=context.get_repository_name(row.repository_id),
        day=digest.since.date(),
        pulls=digest.pulls,
        entries=digest.entries,
    )


VIEW = View("/digest", "digest.html", read_digest_page)
