"""Factories of database rows, for tests that need no service."""

from sqlmodel import select

from app.core.clock import now
from app.core.requests import Actor, JobRequest, Repository
from app.store.tables.deferred import AlertRow
from app.store.tables.jobs import JobRow


def make_request(repository_id=1, origin="command"):
    repository = Repository(
        id=repository_id, owner="acme", name="widgets", default_branch="main", private=False
    )
    sender = Actor(login="maintainer")
    return JobRequest(
        command="ask",
        origin=origin,
        installation_id=1,
        repository=repository,
        sender=sender,
        at=now(),
    )


def make_job_row(number, repository_id=1, origin="command", **fields):
    defaults = {
        "key": str(number),
        "work": str(number),
        "topic": "",
        "repository_id": repository_id,
    }
    return JobRow(id=number, request=make_request(repository_id, origin), **defaults | fields)


def make_alert_row(key="stuck", reason="It is stuck.", **fields):
    location = {
        "repository_id": 1,
        "repository": "acme/widgets",
        "number": 7,
        "url": "https://github.test/7",
    }
    return AlertRow(key=key, bot="bugs", reason=reason, **location, **fields)


async def load_rows(database, table):
    return await database.run(lambda db: db.exec(select(table)).all())
