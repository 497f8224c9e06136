"""The write that re-runs the failed jobs of a workflow run."""

from typing import ClassVar

from app.github.reads.ci import fetch_test_checks
from app.github.writes.base import GitHubWrite, WriteContext, WriteResult


class RerunFailedJobs(GitHubWrite):
    KIND: ClassVar[str] = "Rerun"

    run: int  # The workflow run's ID.
    sha: str
    job: int  # The ID of one failed job.

    async def send(self, context: WriteContext) -> WriteResult:
        github = context.github
        await github.write_client.post(
            github.get_api_path(f"/actions/runs/{self.run}/rerun-failed-jobs"), data={}
        )
        return WriteResult(id=self.run)

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        """Detect an earlier re-run: it replaces the failed job with one that has a new ID."""
        checks = await fetch_test_checks(context.github, self.sha)
        is_replaced = all(check.job != self.job for check in checks)
        return WriteResult(id=self.run) if is_replaced else None
