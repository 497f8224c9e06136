"""Factories for historical rows, which tests insert directly into a service's database."""

from contextlib import closing
from datetime import timedelta

from app.core.clock import now
from app.core.outcome import Outcome, Verdict
from app.core.requests import Actor, JobRequest, Repository, Subject
from app.domain.cases import Case, CaseStage
from app.domain.records.digest import DailyDigest, DigestEntry
from app.domain.records.pulls.outcome import PullOutcome
from app.domain.records.pulls.review import ReviewFinding, ReviewRecord
from app.store.database import Database
from app.store.tables.cases import CaseRow
from app.store.tables.jobs import JobRow
from app.store.tables.outbox import OutboxRow
from app.store.tables.records import RecordRow
from app.store.tables.spending import SpendingRow

SHA = "5" * 40


def get_past_time(days):
    return now() - timedelta(days=days)


def make_repository(repository_id, owner="acme", name="widgets"):
    return Repository(
        id=repository_id, owner=owner, name=name, default_branch="main", private=False
    )


def make_case_row(
    repository_id, number, title="Tidy up", stage=CaseStage.DONE, *, days_ago=0, **fields
):
    fields = {"kind": "pull", "author": "maintainer", "reason": "Merged.", "owner": ""} | fields
    return CaseRow.from_case(
        repository_id,
        Case(number=number, title=title, stage=stage, **fields),
        get_past_time(days_ago),
    )


def make_job_row(
    repository_id, job_id, number=None, title="Tidy up", *, days_ago=0, ended=True, command="review"
):
    request = JobRequest(
        command=command,
        origin="command",
        installation_id=1,
        repository=make_repository(repository_id),
        sender=Actor(login="maintainer"),
        at=get_past_time(days_ago),
        subject=number and Subject(kind="pull", number=number, title=title),
    )
    end_fields = {
        "state": "ended",
        "ended_at": request.at,
        "outcome": Outcome(verdict=Verdict.DONE, headline="Clean."),
    }
    identity_fields = {
        "id": job_id,
        "key": f"past {job_id}",
        "work": f"work{job_id}",
        "topic": request.topic,
    }
    time_fields = {"created_at": request.at, "started_at": request.at}
    return JobRow(
        repository_id=repository_id,
        request=request,
        **identity_fields,
        **time_fields,
        **(end_fields if ended else {}),
    )


def make_spending_row(repository_id, job_id, *, days_ago=0, bot="review", **amounts):
    identity_fields = {
        "job_id": job_id,
        "session": 1,
        "repository_id": repository_id,
        "bot": bot,
        "profile": "default",
    }
    return SpendingRow(
        day=get_past_time(days_ago).date(), sessions=1, seconds=90, **identity_fields, **amounts
    )


def make_record_row(repository_id, value, key="", *, days_ago=0):
    identity_fields = {"repository_id": repository_id, "kind": value.KIND, "key": str(key)}
    return RecordRow(
        value=value.model_dump(mode="json"), updated_at=get_past_time(days_ago), **identity_fields
    )


def make_reviews_row(repository_id, key, *states, days_ago=0):
    text = {
        "title": "The first price is left out",
        "body": "The loop starts at the second item. " * 12,
    }
    location_fields = {"path": "cart.py", "line": 4, "end_line": 4, "commit": SHA}
    findings = [
        ReviewFinding(id=f"F{index}", severity="P1", state=state, **text, **location_fields)
        for index, state in enumerate(states, 1)
    ]
    return make_record_row(repository_id, ReviewRecord(findings=findings), key, days_ago=days_ago)


def make_opened_pull_rows(job, number, state):
    """Return the rows of a pull request that `job` opened. If `state` is None, it is unknown."""
    repository_id = job.repository_id
    write = OutboxRow(
        key=f"{repository_id}/{job.work}/pull request",
        repository_id=repository_id,
        kind="PullRequest",
        receipt={"number": number},
        created_at=job.created_at,
    )
    if state is None:
        return [write]
    record = make_record_row(repository_id, PullOutcome(number=number, state=state), number)
    return [write, record.sqlmodel_update({"updated_at": job.created_at})]


def make_digest_row(repository_id, entries, *, days_ago=1):
    """`entries` maps each text to its pull requests."""
    since = get_past_time(days_ago)
    pulls = sorted({pull for entry_pulls in entries.values() for pull in entry_pulls})
    digest_entries = [DigestEntry(text=text, pulls=pulls) for text, pulls in entries.items()]
    day = DailyDigest(
        since=since, until=since + timedelta(days=1), pulls=pulls, entries=digest_entries
    )
    return make_record_row(repository_id, day, since.date(), days_ago=days_ago)


async def insert_rows(service, *rows):
    """Insert `rows` without notifying the service, so open the page afterwards."""
    with closing(Database.from_url_or_default(None, service.state)) as database:
        await database.run(lambda db: db.add_all(rows))
