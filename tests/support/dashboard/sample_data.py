"""Sample data for the dashboard, with cases and jobs for every bot and of every kind."""

from contextlib import closing
from datetime import timedelta

from app.core.clock import now
from app.core.outcome import JobProgress, Outcome
from app.core.requests import Actor, JobRequest, Repository, Subject
from app.domain.cases import Case
from app.domain.limits.throttling import BotPauses, format_flood_reason
from app.domain.records.repository_state import RepositoryState, SubjectSnapshot
from app.store.database import Database
from app.store.tables.cases import CaseRow, TimelineEventRow
from app.store.tables.deferred import AlertRow
from app.store.tables.jobs import JobRow
from app.store.tables.records import RecordRow
from app.store.tables.repositories import RepositoryRow
from app.store.tables.transcripts import PatchRow, TranscriptRow

SHOP, DOCS = (
    Repository(id=number, owner="acme", name=name, default_branch="main", private=False)
    for number, name in ((9001, "shop"), (9002, "docs"))
)
ENABLED_BOTS = (
    "bugs",
    "features",
    "fixloop",
    "triage",
    "judge",
    "implement",
    "review",
    "patrol",
    "merge",
    "release",
)
AWAITING_DECISION_REASON = (
    "`judge.auto` is off. A writer can say `/janitor admit` or `/janitor decline`."
)
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"

CASES = [
    (
        SHOP,
        61,
        "issue",
        "Totals are a cent off with coupons",
        "triage",
        "triage",
        "It is being triaged.",
    ),
    (
        SHOP,
        62,
        "issue",
        "Remember the basket between visits",
        "triage",
        "triage",
        "It is being triaged.",
    ),
    (
        SHOP,
        58,
        "issue",
        "Export orders as CSV",
        "ruling",
        "judge",
        "It is waiting for the judge's decision.",
    ),
    (DOCS, 17, "issue", "Add a page on refunds", "ruling", "people", AWAITING_DECISION_REASON),
    (
        SHOP,
        49,
        "pull",
        "Retry a failed payment once",
        "repair",
        "people",
        "Two rounds of repair fixed nothing.",
    ),
    (
        SHOP,
        54,
        "issue",
        "Search ignores accents",
        "implement",
        "implement",
        "It is being worked on.",
    ),
    (SHOP, 55, "issue", "Stock goes below zero", "implement", "implement", "It is queued."),
    (
        SHOP,
        57,
        "issue",
        "Receipts show the wrong date",
        "implement",
        "implement",
        "It is queued.",
    ),
    (
        SHOP,
        59,
        "issue",
        "Sort by price is unstable",
        "implement",
        "implement",
        "It is queued.",
    ),
    (SHOP, 60, "pull", "Cache the tax table", "review", "review", "It is being reviewed."),
    (DOCS, 18, "pull", "Explain gift cards", "review", "review", "It is being reviewed."),
    (
        SHOP,
        53,
        "pull",
        "Round once, at the end",
        "merge",
        "merge",
        "The check `tests` is still running.",
    ),
    (
        SHOP,
        51,
        "pull",
        "Drop the unused cart adapter",
        "release",
        "release",
        "Merged; not released yet.",
    ),
    (SHOP, 52, "pull", "Validate postcodes", "release", "release", "Merged; not released yet."),
    (SHOP, 44, "pull", "Fix the empty basket page", "done", "", "Released."),
    (SHOP, 46, "pull", "Speed up the catalogue", "done", "", "Released."),
    (DOCS, 12, "pull", "Mend broken links", "done", "", "Merged."),
    (SHOP, 47, "issue", "Rewrite it all in a new language", "declined", "", "Nobody would use it."),
    (DOCS, 13, "issue", MARKUP, "declined", "", MARKUP),
]
RUNNING_JOBS = [
    ("judge", 58, "ruling"),
    ("implement", 54, "implement"),
    ("review", 60, "verify"),
    ("scan bugs", 0, "scan"),
]
FAILED_JOB_ID = 900_000


async def populate_database(file):
    with closing(Database.from_file(file)) as database:
        await database.run(
            lambda db: db.add_all([*_iter_repository_rows(), *_iter_case_rows(), *_iter_job_rows()])
        )


def _make_record_row(repository, record, key=""):
    return RecordRow(
        repository_id=repository.id,
        kind=record.KIND,
        key=str(key),
        value=record.model_dump(mode="json"),
    )


def _iter_repository_rows():
    for repository in (SHOP, DOCS):
        yield RepositoryRow(id=repository.id, names=[repository.full_name], shadowed=[])
        url = f"https://github.example/{repository.full_name}"
        yield _make_record_row(
            repository,
            RepositoryState(
                repository=repository,
                installation_id=1,
                url=url,
                automatic=ENABLED_BOTS if repository is SHOP else (),
            ),
        )
    reason = format_flood_reason("features")
    yield _make_record_row(SHOP, BotPauses(reasons={"features": reason}))
    location_fields = {
        "repository_id": SHOP.id,
        "repository": SHOP.full_name,
        "number": None,
        "url": "",
    }
    yield AlertRow(
        key="flood/features/1", bot="features", reason=reason, call_at=None, **location_fields
    )


def _iter_case_rows():
    for index, row in reversed(list(enumerate(CASES))):
        repository, number, kind, title, stage, owner, reason = row
        since = now() - timedelta(minutes=7 * index)
        alert_key = f"case {number}" if owner == "people" else ""
        fields = {"number": number, "kind": kind, "title": title}
        case = Case(
            author="outsider",
            stage=stage,
            owner=owner,
            reason=reason,
            alert_key=alert_key,
            **fields,
        )
        body = MARKUP if title == MARKUP else "Customers ask about this every week."
        yield CaseRow.from_case(repository.id, case, since)
        yield _make_record_row(
            repository, SubjectSnapshot(subject=Subject(body=body, **fields)), number
        )
        yield TimelineEventRow(
            at=since,
            repository_id=repository.id,
            number=number,
            who=owner or "cases",
            what=stage,
            why=reason,
        )


def _make_job_row(job_id, repository, command, number, **state):
    subjects = [
        Subject(number=number, kind=kind, title=title)
        for _, case_number, kind, title, *_ in CASES
        if case_number == number
    ]
    request = JobRequest(
        command=command,
        origin="command",
        installation_id=1,
        repository=repository,
        sender=Actor(login="maintainer"),
        at=now(),
        subject=next(iter(subjects), None),
    )
    identity_fields = {"key": f"key {job_id}", "work": f"work {job_id}", "topic": request.topic}
    return JobRow(
        id=job_id,
        repository_id=repository.id,
        request=request,
        started_at=now(),
        **identity_fields,
        **state,
    )


def _iter_job_rows():
    for job_id, (command, number, stage) in enumerate(RUNNING_JOBS, FAILED_JOB_ID + 1):
        yield _make_job_row(
            job_id, SHOP, command, number, state="running", progress=JobProgress(current=stage)
        )
    details = f"{MARKUP}\n\n[link](javascript:alert(3)) ![picture](https://github.example/x.png)"
    outcome = Outcome(verdict="failed", headline=MARKUP, details=details)
    yield _make_job_row(
        FAILED_JOB_ID, DOCS, "refactor", 13, state="ended", outcome=outcome, ended_at=now()
    )
    yield TranscriptRow(job_id=FAILED_JOB_ID, at=now(), stage="plan", kind="message", text=MARKUP)
    yield PatchRow(job_id=FAILED_JOB_ID, added=1, removed=0, text=f"+{MARKUP}\n")
