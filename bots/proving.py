"""Proves a bug fix by running its tests, and formats the proof. All bug-fixing bots use this."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from app.core.model import Model
from app.domain.changes.diff import FileDiff
from app.domain.test_results import CheckResult, FixProof, SuiteReport
from app.jobs.job import Job
from app.text.formatting import format_code_list
from app.text.markdown import format_code_block, format_details
from app.text.output_excerpts import extract_failures
from app.verification.checks.comparison import format_checks, run_and_compare_checks
from app.verification.pipeline import verify_change
from app.verification.proof import check_for_regressions, prove_fix
from app.verification.test_changes import ChangeAnalysis
from app.workspace.clean_workspace import CleanWorkspace
from app.workspace.path_patterns import is_test, is_test_configuration, is_test_side
from bots.checking import build_static_suite_report

MAX_OUTPUT_CHARACTERS = 3000
MAX_TEST_NAMES = 40


class ProofRun(Model):
    label: str
    command: str
    summary: str
    output: str


class ProofSummary(Model):
    """The part of a FixProof that is displayed. A full one lists every test several times."""

    summary: str
    tests: tuple[str, ...]
    runs: tuple[ProofRun, ...]
    weakened: tuple[str, ...]
    lost: tuple[str, ...]
    already_failing: tuple[str, ...]
    checks: tuple[CheckResult, ...] = ()

    @classmethod
    def from_proof(cls, proof: FixProof) -> ProofSummary:
        runs_by_label = {"Without the fix": proof.before, "With the fix": proof.after}
        runs = tuple(
            ProofRun(
                label=label,
                command=run.command,
                summary=run.summary,
                output=extract_failures(run.output, MAX_OUTPUT_CHARACTERS),
            )
            for label, run in runs_by_label.items()
            if run
        )
        return cls(
            summary=proof.summary,
            tests=proof.tests[:MAX_TEST_NAMES],
            runs=runs,
            weakened=proof.suite.weakened[:MAX_TEST_NAMES],
            lost=proof.suite.lost[:MAX_TEST_NAMES],
            already_failing=proof.suite.already_failing[:MAX_TEST_NAMES],
            checks=proof.suite.checks,
        )


async def format_and_prove_head(job: Job, base: str, *, whole_suite: bool) -> FixProof:
    """Format the job's head, and run its new and changed tests there and on `base`."""
    workspace = await job.get_workspace()
    job.head = await workspace.run_formatter(base, job.head)
    if job.settings.verify == "ci":
        suite = await build_static_suite_report(job, base, "With `verify: ci`, no test runs here.")
        return FixProof(verdict="unproven", reason=suite.summary, suite=suite)
    diff = await job.git.diff(base, job.head)
    whole_suite = whole_suite or any(map(_requires_whole_suite, diff.files))
    if whole_suite:
        report = await verify_change(workspace, base, job.head)
        proof = report.proof or await prove_fix(workspace, base, job.head)  # It says "no test".
        return _replace_suite(proof, report.suite)
    proof = await prove_fix(workspace, base, job.head, whole_suite=False)
    related_tests = find_related_tests(diff.paths, await job.git.list_files(job.head))
    if proof.verdict != "refuted" and related_tests:
        suite = await check_for_regressions(workspace, base, job.head, related_tests)
        if suite.verdict == "broken":
            return FixProof(verdict="refuted", reason=suite.summary, after=suite.after, suite=suite)
    return await _add_checks(workspace, base, job.head, proof)


async def _add_checks(workspace: CleanWorkspace, base: str, head: str, proof: FixProof) -> FixProof:
    if not workspace.commands.checks:
        return proof
    change = await ChangeAnalysis.from_commits(workspace, base, head)
    suite = await run_and_compare_checks(workspace, base, head, proof.suite, change.projects)
    return _replace_suite(proof, suite)


def _replace_suite(proof: FixProof, suite: SuiteReport) -> FixProof:
    """A bot's fix is proven only if it also leaves the project's checks no worse."""
    if suite.verdict == proof.suite.verdict:
        return proof.replace(suite=suite)
    verdict = "refuted" if suite.verdict == "broken" else "unproven"
    return proof.replace(verdict=verdict, reason=suite.summary, suite=suite)


def _requires_whole_suite(file: FileDiff) -> bool:
    """Any test may depend on a helper or the configuration. Only a full run shows a lost test."""
    if is_test_configuration(file.path):
        return True
    if not is_test_side(file.old_path):
        return False
    return file.status in ("deleted", "renamed") or not is_test(file.path)


def find_related_tests(changed_paths: Sequence[str], all_paths: Iterable[str]) -> list[str]:
    """Return the unchanged tests named after a changed source: `test_price.py` for `price.py`."""
    module_names = {_get_module_name(path) for path in changed_paths if not is_test_side(path)}
    module_names.discard("")
    if not module_names:
        return []
    alternatives = "|".join(map(re.escape, module_names))
    pattern = re.compile(rf"(?<![^\W_])(?:{alternatives})(?![^\W_])", re.IGNORECASE)
    return [
        path
        for path in all_paths
        if is_test(path) and path not in changed_paths and pattern.search(path)
    ]


def _get_module_name(source_path: str) -> str:
    path = PurePosixPath(source_path)
    return path.parent.name if path.stem in ("__init__", "index", "mod") else path.stem


def is_retryable(proof: FixProof) -> bool:
    """Return whether another agent turn could change the verdict.

    It cannot if the tests do not run, or report only an exit code.
    """
    if proof.verdict == "refuted":
        return True
    return proof.verdict != "proven" and bool(proof.after and proof.after.cases)


def format_proof(job: Job, proof: ProofSummary, icon: str, max_bytes: int) -> str:
    """Return Markdown with the verdict, its caveats and both runs, each within `max_bytes`."""
    parts = [job.sanitize_markdown(f"{icon} {proof.summary}", max_bytes)]
    if proof.weakened:
        lines = "\n".join(f"- {line}" for line in proof.weakened)
        warning = f"**The tests themselves changed:**\n\n{lines}"
        parts.append(job.sanitize_markdown(warning, max_bytes))
    if proof.already_failing:
        parts.append(f"Failing before this fix: {format_code_list(proof.already_failing, 3)}.")
    parts += format_checks(proof.checks)
    parts += [_format_run(run, max_bytes) for run in proof.runs]
    return "\n\n".join(parts)


def _format_run(run: ProofRun, max_bytes: int) -> str:
    output = extract_failures(run.output, max_bytes).encode(errors="replace")[:max_bytes]
    code_block = format_code_block(f"$ {run.command}\n{output.decode(errors='ignore')}")
    return format_details(f"{run.label}: {run.summary}", code_block)
