"""Decides whose issues and pull requests start automatic work, and enforces the daily cap."""

from datetime import date
from typing import ClassVar

from app.core.clock import now
from app.core.record import Record
from app.core.requests import Actor
from app.github.reads.repository import RepositoryApi
from app.jobs.execution.invocation import Invocation
from app.jobs.limits.request_filter import is_allowed_bot
from app.text.markdown import format_code


class OutsiderDailyQuota(Record):
    """An outsider's automatic jobs on one day. Keyed by the outsider's login."""

    KIND: ClassVar[str] = "intake allowance"

    day: date = date.min
    jobs: tuple[str, ...] = ()

    def with_job(self, job: str, today: date, cap: int) -> OutsiderDailyQuota:
        """Return the quota with `job` counted once, unless `cap` is already reached."""
        jobs = self.jobs if self.day == today else ()
        if job not in jobs and len(jobs) < cap:
            jobs = (*jobs, job)
        return OutsiderDailyQuota(day=today, jobs=jobs)


async def check_intake_and_consume_quota(
    invocation: Invocation, author: Actor, job: str
) -> str | None:
    """Return why `author` starts no automatic work, or else count `job` against the daily cap."""
    github = invocation.context.github
    intake = invocation.context.settings.intake
    name = format_code(author.login)
    if author.login == github.app.login:
        return None
    if author.is_bot:
        if not is_allowed_bot(author.login, invocation.context.settings):
            return f"{name} is a bot that `intake.bots` does not list."
    elif await github.can_write(author.login):
        return None
    elif intake.senders == "writers":
        return f"{name} has no write access, and `intake.from` is `writers`."
    elif intake.senders == "contributors" and not await _has_merged_pull(github, author.login):
        return f"{name} has no merged pull request here, and `intake.from` is `contributors`."
    quota = await invocation.context.records.update(
        OutsiderDailyQuota,
        author.login.lower(),
        lambda quota: quota.with_job(job, now().date(), intake.daily_cap),
    )
    return (
        None
        if job in quota.jobs
        else f"{name} has reached `intake.daily_cap`, which is {intake.daily_cap}."
    )


async def _has_merged_pull(github: RepositoryApi, login: str) -> bool:
    closed_issues = github.read_client.getiter(
        github.get_api_path("/issues?state=closed&per_page=100{&creator}"), {"creator": login}
    )
    async for issue in closed_issues:
        if issue.get("pull_request", {}).get("merged_at"):
            return True
    return False
