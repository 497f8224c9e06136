"""Finds which job opened each of Janitor's pull requests, from the outbox."""

from dataclasses import dataclass

from pydantic import JsonValue
from sqlmodel import Session, col, select

from app.core.requests import JobRequest
from app.store.tables.jobs import JobRow
from app.store.tables.outbox import OutboxRow

PULL_REQUEST_WRITE_KIND = "PullRequest"


@dataclass(frozen=True)
class OpenedPull:
    request: JobRequest  # Of the job that opened it.
    number: int | None  # None while GitHub has not confirmed the write.
    branch: str | None  # Known only while `number` is None.


def get_receipt_number(receipt: JsonValue) -> int | None:
    """Return None if the write is unconfirmed, or was suppressed by shadow mode."""
    number = receipt.get("number") if isinstance(receipt, dict) else None
    return number if isinstance(number, int) and number else None


def get_work_id(outbox_key: str) -> str:
    return outbox_key.split("/")[1]  # A job's keys are REPOSITORY/WORK/NAME.


def list_opened_pulls(repository_id: int, db: Session) -> list[OpenedPull]:
    """The intent is stored before the write, so this includes a job that was stopped during it."""
    writes = select(col(OutboxRow.key), col(OutboxRow.receipt)).filter_by(
        repository_id=repository_id, kind=PULL_REQUEST_WRITE_KIND
    )
    receipts = dict(db.exec(writes).all())
    works = {key: get_work_id(key) for key in receipts}
    jobs = select(col(JobRow.work), col(JobRow.request)).where(
        col(JobRow.work).in_(set(works.values()))
    )
    requests = dict(db.exec(jobs).all())

    pulls = []
    for key, receipt in receipts.items():
        request = requests.get(works[key])
        if request is None:
            continue
        if isinstance(receipt, dict):
            if number := get_receipt_number(receipt):
                pulls.append(OpenedPull(request, number, None))
        elif isinstance(content := db.get_one(OutboxRow, key).content, dict):
            pulls.append(OpenedPull(request, None, str(content["head"])))
    return pulls
