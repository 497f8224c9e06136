"""Decides from the service's own test runs whether an agent's test reproduces an issue."""

from dataclasses import dataclass, replace
from typing import Literal

from app.core.model import Model
from app.core.paths import encode_path
from app.domain.bisection import Bisection
from app.domain.records.reproduction import IssueReproduction, ReproductionFile
from app.git.objects import REGULAR_MODES
from app.jobs.job import Job
from app.text.formatting import format_code_list
from app.text.markdown import format_code
from app.verification.bisection.runner import BisectionTest
from app.verification.bisection.search import bisect_test
from app.verification.proof import reproduce_finding
from app.workspace.clean_workspace import CleanWorkspace
from app.workspace.path_patterns import is_test, is_test_configuration, is_test_side

MAX_TEST_BYTES = 1_000_000
NEVER_PASSES_REASON = (
    "The test fails, but it passed on no version of the code, so it may fail for another reason."
)


class LastRelease(Model):
    tag: str = ""  # Empty if there is no release.
    commit: str | None = None


class ReproductionEvidence(Model):
    # "unconfirmed": the test fails, and nothing shows yet that it can pass. "invalid": it is no
    # usable test. "not_reproduced": it passes, or the service cannot tell.
    verdict: Literal["reproduced", "already_fixed", "unconfirmed", "invalid", "not_reproduced"]
    reason: str = ""  # Why it is neither reproduced nor fixed.
    test: IssueReproduction | None = None
    bisection: Bisection | None = None

    @property
    def is_retryable(self) -> bool:
        return self.verdict in ("unconfirmed", "invalid")


class InvalidTestError(Exception):
    """The agent's change holds no usable test. The message is a sentence."""


@dataclass(frozen=True)
class AgentChange:
    """The agent's edits, as two scratch commits on the target branch."""

    test: IssueReproduction
    test_commit: str
    trial_fix_commit: str | None  # The edits outside the tests, which are never delivered.


async def evaluate_change(
    job: Job, release: LastRelease, previous: ReproductionEvidence | None
) -> ReproductionEvidence:
    """Judge the test in `job.head`. The bisection in `previous` is reused if its test is equal."""
    workspace = await job.get_workspace()
    try:
        change = await _split_change(job)
        previous_files = previous.test.files if previous and previous.test else ()
        if previous and previous.bisection and previous_files == change.test.files:
            bisection = previous.bisection
        else:
            test = await _select_new_tests(workspace, job.start.commit, change)
            bisection = await bisect_test(
                workspace, test, job.start.commit, release.commit, may_pass_base=True
            )
    except InvalidTestError as error:
        return ReproductionEvidence(verdict="invalid", reason=str(error))

    test_record = change.test.replace(tests=bisection.tests)
    evidence = _judge_bisection(bisection).replace(test=test_record, bisection=bisection)
    if evidence.verdict != "unconfirmed" or change.trial_fix_commit is None:
        return evidence
    result = await reproduce_finding(
        workspace,
        faulty_commit=job.start.commit,
        good_commits=[change.trial_fix_commit],
        test_files={file.path: file.content for file in change.test.files},
    )
    if not result.reproduced:
        reason = f"{NEVER_PASSES_REASON} With the agent's trial fix: {result.reason}"
        return evidence.replace(reason=reason)
    return evidence.replace(
        verdict="reproduced", reason="", test=test_record.replace(tests=result.tests)
    )


def _judge_bisection(bisection: Bisection) -> ReproductionEvidence:
    head = bisection.head
    if head.state == "unknown":
        return ReproductionEvidence(verdict="invalid", reason=bisection.reason)
    if head.state == "passed":
        if bisection.base and bisection.base.state == "failed":
            return ReproductionEvidence(verdict="already_fixed")
        return ReproductionEvidence(verdict="not_reproduced")
    if any(result.state == "passed" for result in bisection.results):
        return ReproductionEvidence(verdict="reproduced")
    return ReproductionEvidence(verdict="unconfirmed", reason=NEVER_PASSES_REASON)


async def _split_change(job: Job) -> AgentChange:
    """Separate the tests from the other edits. Edits to the test configuration are dropped."""
    git = job.git
    base = job.start.commit
    diff = await git.diff(base, job.head)
    changed_paths = {path for file in diff.files for path in (file.path, file.old_path)}
    paths = sorted(path for path in changed_paths if not is_test_configuration(path))
    old_entries = await git.list_entries(base)
    new_entries = await git.list_entries(job.head)
    test_entries = {
        path: entry
        for path in filter(is_test_side, paths)
        if (entry := new_entries.get(encode_path(path))) and entry.mode in REGULAR_MODES
    }
    if not test_entries:
        edits = f" It edits only {format_code_list(sorted(changed_paths))}." if diff.files else ""
        raise InvalidTestError(f"The agent's change has no test.{edits}")
    if sum(entry.size for entry in test_entries.values()) > MAX_TEST_BYTES:
        raise InvalidTestError(f"The test's files exceed {MAX_TEST_BYTES:,} bytes.")

    files = []
    for path, entry in test_entries.items():
        old_entry = old_entries.get(encode_path(path))
        content = _decode_text(path, await git.read_blob(entry.sha))
        replaced_blob = old_entry.sha if old_entry else None
        files.append(ReproductionFile(path=path, content=content, replaced_blob=replaced_blob))
    test_commit = await git.overlay_paths(base, job.head, test_entries)
    patch = (await git.diff(base, test_commit)).text
    product_paths = [path for path in paths if not is_test_side(path)]
    trial_fix_commit = await git.overlay_paths(base, job.head, product_paths)
    return AgentChange(
        test=IssueReproduction(files=tuple(files), patch=patch),
        test_commit=test_commit,
        trial_fix_commit=trial_fix_commit if product_paths else None,
    )


def _decode_text(path: str, content: bytes) -> str:
    text = content.decode(errors="replace")
    if "\0" in text or text.encode() != content:
        raise InvalidTestError(
            f"{format_code(path)} is not UTF-8 text. The test must generate binary data itself."
        )
    return text


async def _select_new_tests(
    workspace: CleanWorkspace, base: str, change: AgentChange
) -> BisectionTest:
    """Return the tests that `change` adds to `base`, or whose result it changes there."""
    paths = tuple(file.path for file in change.test.files)
    files = tuple(filter(is_test, paths))
    test = BisectionTest(
        files=files, overlay_paths=paths, source=change.test_commit, accepts_errors=False
    )
    existing_files = [
        file.path for file in change.test.files if file.replaced_blob and file.path in files
    ]
    # Go's runner takes whole packages, and some commands can only run every test.
    can_select_files = "{files}" in (workspace.commands.test_files or "")
    if files and can_select_files and not existing_files:
        return test
    old_run = await workspace.run_tests(base, existing_files)
    new_run = await workspace.run_tests(change.test_commit, files)
    assert old_run
    assert new_run
    if new_run.limit or new_run.setup_failed:
        raise InvalidTestError(f"The test did not finish: {new_run.summary}.")
    if new_run.cases is None:
        if not old_run.passed:
            raise InvalidTestError(
                f"{format_code(old_run.command)} fails without the new test too, and gives only "
                "an exit code."
            )
        return test
    old_cases = old_run.cases or {}
    names = tuple(name for name, status in new_run.cases.items() if old_cases.get(name) != status)
    if not names:
        raise InvalidTestError(f"No new test ran ({new_run.summary}).")
    return replace(test, selectors=names)
