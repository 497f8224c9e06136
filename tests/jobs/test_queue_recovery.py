from datetime import timedelta

import pytest

from app.core.clock import now
from app.core.requests import Actor, JobRequest, Repository
from app.jobs.queue.inbox import Inbox
from app.jobs.queue.job_scheduler import JobScheduler
from app.jobs.queue.recovery import mark_job_reported, mark_request_handled, requeue_unfinished_work
from app.store.tables.inbox import InboxRow
from app.store.tables.jobs import JobRow
from bots import REGISTRY

REQUEST = JobRequest(
    command="review",
    origin="command",
    installation_id=1,
    repository=Repository(id=1, owner="acme", name="widgets", default_branch="main", private=True),
    sender=Actor(login="maintainer"),
    at=now(),
)


class RecordingQueue:
    def __init__(self):
        self.delays = {}

    async def enqueue(self, queue_name, row_id, key, *, cause="", delay=None):
        self.delays[row_id] = delay


def create_scheduler(database, queue):
    return JobScheduler(REGISTRY, queue, database, Inbox(database))


async def add_job(database, job_id, **fields):
    job = JobRow(
        id=job_id,
        key=str(job_id),
        work=str(job_id),
        repository_id=1,
        topic="",
        request=REQUEST,
        **fields,
    )
    await database.run(lambda db: db.add(job))
    return job


async def test_requeue_enqueues_only_jobs_that_nothing_else_resumes(database):
    await add_job(database, 1, state="running")
    await add_job(database, 2, state="queued")
    await add_job(database, 3, state="ended")
    await add_job(database, 4, state="waiting")
    await add_job(database, 5, state="ended", wake_at=now() + timedelta(minutes=1))
    await add_job(database, 6, state="ended")
    for job_id in (1, 6):
        await mark_job_reported(database, job_id)
    queue = RecordingQueue()

    await requeue_unfinished_work(database, create_scheduler(database, queue))

    assert list(queue.delays) == [1, 2, 3]


async def test_requeue_keeps_delay_of_debounced_job(database):
    job = await add_job(database, 1)
    await create_scheduler(database, RecordingQueue()).enqueue_job(job, delay=3600)
    queue = RecordingQueue()

    await requeue_unfinished_work(database, create_scheduler(database, queue))

    assert queue.delays[1] == pytest.approx(3600, abs=300)


async def test_requeue_dispatches_exactly_unhandled_requests(database):
    rows = [
        InboxRow(id=row_id, key=str(row_id), topic="", sender="", request=REQUEST)
        for row_id in (1, 2)
    ]
    await database.run(lambda db: db.add_all(rows))
    await database.run(lambda db: db.get_one(InboxRow, 1).sqlmodel_update({"dispatched": True}))
    await mark_request_handled(database, 2)  # It finished before the dispatcher marked it.

    await requeue_unfinished_work(database, create_scheduler(database, RecordingQueue()))

    dispatch_flags = await database.run(
        lambda db: [db.get_one(InboxRow, row_id).dispatched for row_id in (1, 2)]
    )
    assert dispatch_flags == [False, True]
