"""Records finished queue items in the main database, and rebuilds the queue from that."""

from functools import partial

from app.core.clock import now
from app.jobs.queue.job_scheduler import JobScheduler
from app.store.database import Database
from app.store.queries.queue import inbox as inbox_queries
from app.store.queries.queue import pending_work


async def mark_request_handled(database: Database, row_id: int) -> None:
    await database.run(partial(inbox_queries.mark_handled, row_id))


async def mark_job_reported(database: Database, job_id: int) -> None:
    """Call after a job's handler returns. It has no effect while the report is postponed."""
    await database.run(partial(pending_work.mark_reported, job_id))


async def requeue_unfinished_work(
    database: Database, job_scheduler: JobScheduler
) -> dict[str, int]:
    """Fill an empty queue, and return the counts of requests and jobs.

    JobScheduler and CronScheduler restore waiting jobs and schedules themselves at startup.
    """
    request_count = await database.run(inbox_queries.reset_dispatch_flags)
    jobs = await database.run(pending_work.list_jobs_to_requeue)
    for job in jobs:
        delay = None
        if job.state == "queued" and job.wake_at and job.wake_at > now():
            delay = (job.wake_at - now()).total_seconds()
        await job_scheduler.enqueue_job(job, delay=delay)
    return {"requests": request_count, "jobs": len(jobs)}
