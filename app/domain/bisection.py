"""The result of searching a branch's history for the commit that changed a test's result."""

from typing import Literal

from app.core.model import Model

DEFAULT_MAX_RUNS = 80
DEFAULT_MAX_MINUTES = 30

# "unknown": the commit could not be built, or the test was flaky, hit a limit or did not run.
CommitState = Literal["passed", "failed", "unknown"]
# "found": one commit changed the result. "range": one of several did. "same": no tested commit has
# a different result from the head. "unknown": the head, or every older commit, gave no result.
BisectionVerdict = Literal["found", "range", "same", "unknown"]


class CommitResult(Model):
    commit: str
    state: CommitState
    cause: str = ""  # Why the state is "unknown", as a clause.
    has_not_started: bool = False  # Setup failed, the runner is missing, or no selected test ran.


class CommitSummary(Model):
    sha: str
    subject: str


class CommitRange(Model):
    """The commits of `git log after..until`."""

    after: str
    until: str
    commit_count: int


class Bisection(Model):
    verdict: BisectionVerdict
    head: CommitResult  # If it passed, the search was for the commit that fixed the test.
    base: CommitResult | None = None
    commit: CommitSummary | None = None  # Set if the verdict is "found".
    searched: CommitRange | None = None  # Set if the verdict is "found" or "range".
    remaining: CommitRange | None = None  # Set if the verdict is "range".
    reason: str = ""  # Why the verdict is not "found", as a sentence.
    tests: tuple[str, ...] = ()  # Empty if the runner gives only an exit code.
    failure_output: str = ""
    results: tuple[CommitResult, ...] = ()  # In the order of testing.
    run_count: int = 0
    seconds: float = 0
