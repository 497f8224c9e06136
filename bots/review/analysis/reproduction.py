"""Runs a finding's test on the head, on code without the defect, and again after a push."""

from collections.abc import Mapping, Sequence

from app.core.errors import JanitorError, OutageError
from app.domain.records.pulls.review import FindingProof, ReviewFinding
from app.domain.test_results import TestRun
from app.jobs.job import Job
from app.text.output_excerpts import extract_failures
from app.verification.proof import check_for_regressions, reproduce_finding
from app.workspace.path_patterns import is_test
from app.workspace.test_runner.identities import get_file, get_title

MAX_OUTPUT_CHARACTERS = 1500  # The end of the output is kept.


async def attach_proof(job: Job, finding: ReviewFinding, tests: Mapping[str, str]) -> ReviewFinding:
    """Add a proof to `finding` if `tests` fail on the head, and pass on a commit without it.

    That commit is the head with the suggested fix, or the merge base.
    """
    good_commits = await _list_good_commits(job, finding)
    workspace = await job.get_workspace()
    result = await reproduce_finding(
        workspace, faulty_commit=finding.commit, good_commits=good_commits, test_files=tests
    )
    if not (result.reproduced and result.failing and result.passing):
        return finding
    passed_names = result.passing.get_test_names("passed")
    names = [name for name in result.failing.get_test_names("failed") if name in passed_names]
    proof = _create_proof(names, result.failing, result.passing)
    return finding.replace(reproduction=dict(tests), proof=proof)


async def attach_existing_proof(job: Job, finding: ReviewFinding, test_name: str) -> ReviewFinding:
    """Like `attach_proof`, for the head's own test `test_name`, which is `PATH` or `PATH::NAME`."""
    path = get_file(test_name)
    workspace = await job.get_workspace()
    if not is_test(path) or path not in await workspace.commit_index.list_files(finding.commit):
        return finding

    def is_named_test(name: str) -> bool:
        # Some runners name a package or a class in place of the file.
        if is_test(get_file(name)) and get_file(name) != path:
            return False
        return test_name == path or get_title(name) == get_title(test_name)

    for good_commit in await _list_good_commits(job, finding):
        suite = await check_for_regressions(workspace, good_commit, finding.commit, [path])
        if suite.before and suite.after and not suite.after.limit:
            passed_names = suite.before.get_test_names("passed")
            failed_names = set(suite.broken).intersection(suite.after.failing, passed_names)
            if names := sorted(filter(is_named_test, failed_names)):
                proof = _create_proof(names, suite.after, suite.before)
                return finding.replace(proof=proof.replace(existing_path=path))
    return finding


async def _list_good_commits(job: Job, finding: ReviewFinding) -> list[str]:
    fixed_commit = await commit_suggestion(job, finding)
    return [commit for commit in (fixed_commit, job.start.merge_base) if commit]


def _create_proof(names: Sequence[str], failing: TestRun, passing: TestRun) -> FindingProof:
    return FindingProof(
        tests=tuple(names),
        command=failing.command,
        failing=extract_failures(failing.output, MAX_OUTPUT_CHARACTERS),
        passing=extract_failures(passing.output, MAX_OUTPUT_CHARACTERS),
    )


async def is_still_reproducible(job: Job, finding: ReviewFinding) -> bool:
    """Return whether a test in the proof of `finding` fails on the current head."""
    if finding.proof is None:
        return False
    files = {path: text.encode(errors="replace") for path, text in finding.reproduction.items()}
    try:
        commit = await job.git.commit_files(job.start.commit, files)
    except OutageError:
        raise
    except JanitorError:  # The push created a file or directory that conflicts with a test's path.
        return False
    workspace = await job.get_workspace()
    test_paths = list(filter(is_test, [*files, finding.proof.existing_path]))
    run = await workspace.run_tests(commit, test_paths)
    return run is not None and not set(finding.proof.tests).isdisjoint(run.get_test_names("failed"))


async def commit_suggestion(job: Job, finding: ReviewFinding) -> str | None:
    """Return a scratch commit with the suggestion of `finding` applied, if it has one."""
    content = await job.git.read_file(finding.commit, finding.path)
    if finding.suggestion is None or content is None:
        return None
    lines = content.split(b"\n")
    replacement = finding.suggestion.encode(errors="replace").splitlines()
    lines[finding.line - 1 : finding.end_line] = replacement
    return await job.git.commit_files(finding.commit, {finding.path: b"\n".join(lines)})
