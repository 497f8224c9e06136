"""Bisects the tests that fail on a branch with failing CI. It uses no agent."""

from app.core.model import Model
from app.github.reads.ci import fetch_test_checks
from app.jobs.delivery.github_job import GitHubJob
from app.verification.bisection.report_format import format_bisection
from app.verification.bisection.runner import BisectionLimits, BisectionTest
from app.verification.bisection.search import bisect_test
from app.workspace.path_patterns import is_test
from app.workspace.test_runner.identities import get_file
from bots.patrol.evaluation import FailureBaseline
from bots.shared import branch_health

LIMITS = BisectionLimits(max_runs=30, max_seconds=5 * 60)  # The repair waits for the result.


class BreakingCommit(Model):
    description: str = ""  # One line of Markdown. Empty if neither a commit nor a range is known.


async def find_breaking_commit(job: GitHubJob, baseline: FailureBaseline) -> BreakingCommit:
    """Each commit runs its own tests, since a new or edited test can be what broke the branch."""
    workspace = await job.get_workspace()
    failing_tests = tuple(sorted(baseline.failing_tests))
    files = tuple(dict.fromkeys(map(get_file, failing_tests)))
    test = BisectionTest(files=files if all(map(is_test, files)) else (), selectors=failing_tests)
    bisection = await bisect_test(workspace, test, job.start.commit, limits=LIMITS)
    if bisection.head.state != "failed":
        return BreakingCommit()
    if bisection.commit:
        failing_commit = bisection.commit.sha
    elif bisection.remaining:
        failing_commit = bisection.remaining.until
    else:
        return BreakingCommit()
    if failing_commit != job.start.commit:
        checks = await fetch_test_checks(job.context.github, failing_commit, job.start.branch)
        # Then the test fails only in the sandbox, for example because it needs a network.
        if branch_health.get_health(checks) == "green":
            return BreakingCommit()
    return BreakingCommit(description=format_bisection(bisection))
