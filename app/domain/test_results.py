"""The results of tests that the service ran itself."""

from typing import ClassVar, Literal

from pydantic import Field

from app.core.model import Model
from app.domain.coverage import ChangeCoverage

# "failed": the test ran and detected wrong behaviour. "error": it stopped earlier, such as on a
# missing import or name.
TestStatus = Literal["passed", "failed", "error", "skipped"]
ResourceLimit = Literal["time", "memory", "processes", "output", "disk"]
# "tests_failed": its report explains its exit code. "failed": no report does.
StepState = Literal["passed", "tests_failed", "failed", "incomplete", "unreadable", "not_run"]


class CommandStep(Model):
    """One program that a test command ran, or should have run."""

    command: str
    directory: str = ""  # Relative to the repository's root.
    language: str = ""  # Of the runner or package manager, where known.
    state: StepState
    exit_code: int | None = None
    failing: tuple[str, ...] = ()
    passed_count: int = 0
    detail: str = ""  # Why its report is unreadable.
    is_setup: bool = False  # It installs a project, and its failure kept the tests from running.

    @property
    def name(self) -> str:
        return f"cd {self.directory} && {self.command}" if self.directory else self.command

    @property
    def is_conclusive(self) -> bool:
        return self.state in ("passed", "tests_failed")


class TestRun(Model):
    __test__: ClassVar[bool] = False  # Stops pytest from collecting this class.

    command: str
    exit_code: int | None  # None if the run was killed.
    output: str = ""  # Long output is truncated in the middle.
    seconds: float = 0
    limit: ResourceLimit | None = None
    cases: dict[str, TestStatus] | None = None  # None if the runner gave only an exit code.
    setup_failed: bool = False  # If True, `command` and `output` are from setup, and no test ran.
    steps: tuple[CommandStep, ...] = ()
    # By test name: why the test failed or was skipped.
    messages: dict[str, str] = Field(default_factory=dict)

    def get_test_names(self, *statuses: TestStatus) -> tuple[str, ...]:
        return tuple(name for name, status in (self.cases or {}).items() if status in statuses)

    @property
    def failing(self) -> tuple[str, ...]:
        return self.get_test_names("failed", "error")

    @property
    def passed(self) -> bool:
        """Whether the run finished with no failure and, if cases are known, one passed."""
        if (
            self.exit_code != 0
            or self.failing
            or not all(step.is_conclusive for step in self.steps)
        ):
            return False
        return self.cases is None or bool(self.get_test_names("passed"))

    @property
    def summary(self) -> str:
        if self.limit:
            return f"{'setup ' if self.setup_failed else ''}stopped at the {self.limit} limit"
        if self.setup_failed:
            return f"setup failed with exit code {self.exit_code}"
        if self.cases is None:
            return f"exit code {self.exit_code}"
        names_by_status = {
            "failed": self.failing,
            "passed": self.get_test_names("passed"),
            "skipped": self.get_test_names("skipped"),
        }
        parts = [f"{len(names):,} {status}" for status, names in names_by_status.items() if names]
        summary = ", ".join(parts) or "no test ran"
        if self.exit_code and not self.failing:
            summary += f", exit code {self.exit_code}"
        return summary


class CheckResult(Model):
    """How a change affects one linter or type checker."""

    command: str
    # "no_worse": it fails before and after, with no new diagnostic. "unknown": it gave no result.
    # "loosened": it has new diagnostics with the base's configuration, but not with the change's.
    state: Literal["passed", "no_worse", "broken", "loosened", "unknown"]
    output: str = ""  # The new diagnostics. If "unknown", the cause.
    limit: ResourceLimit | None = None  # The limit that stopped it on the head.


class SuiteReport(Model):
    """Whether a change causes a regression in the tests or checks."""

    verdict: Literal["holds", "broken", "untested"]
    summary: str  # One line.
    before: TestRun | None = None
    after: TestRun | None = None
    broken: tuple[str, ...] = ()
    already_failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    # One line for each removed, skipped or changed test, and each old test that now fails.
    weakened: tuple[str, ...] = ()
    # Tests that are removed or skipped, or whose old version now detects different behaviour.
    lost: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()  # One clause for each step or suite that gave no usable result.
    checks: tuple[CheckResult, ...] = ()  # The command of a broken one is also in `broken`.
    coverage: ChangeCoverage | None = None  # Of the head's run. None if it was not requested.


class FixProof(Model):
    """Whether a change's tests fail without it and pass with it."""

    verdict: Literal["proven", "weak", "unproven", "refuted"]
    reason: str
    tests: tuple[str, ...] = ()  # The tests that the verdict is based on.
    before: TestRun | None = None
    after: TestRun | None = None
    suite: SuiteReport

    @property
    def summary(self) -> str:
        labels = {
            "proven": "Proven",
            "weak": "Weak evidence",
            "unproven": "Not proven",
            "refuted": "Refuted",
        }
        return f"{labels[self.verdict]}. {self.reason}"


class ReproductionResult(Model):
    reproduced: bool
    reason: str
    # The new tests that ran and failed twice, whether or not correct code passes them.
    tests: tuple[str, ...] = ()
    failing: TestRun | None = None
    passing: TestRun | None = None
