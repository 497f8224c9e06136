"""The verification pipeline: the suite, the proof, coverage and probes, for any change."""

import asyncio
from collections.abc import Sequence

from app.domain.evidence import Probe, VerificationReport
from app.domain.test_results import FixProof, SuiteReport
from app.verification.changed_lines import (
    compute_change_coverage,
    list_source_files,
    load_changed_sources,
    may_cover_changed_lines,
)
from app.verification.checks.comparison import run_and_compare_checks
from app.verification.probes import compare_probe
from app.verification.proof import prove_fix
from app.verification.suite_comparison import compare_suites
from app.verification.test_changes import ChangeAnalysis
from app.workspace.clean_workspace import CleanWorkspace
from app.workspace.coverage.recording import CoverageRecording


async def verify_change(
    workspace: CleanWorkspace,
    base: str,
    head: str,
    *,
    probes: Sequence[Probe] = (),
    with_proof: bool = True,
) -> VerificationReport:
    """Report everything that the service can observe about the change from `base` to `head`.

    `with_proof=False` saves the proof's test runs, for a change that is not meant to fix anything.
    """
    change = await ChangeAnalysis.from_commits(workspace, base, head)
    files = list_source_files(change.diff)
    paths = [file.path for file in files]
    recording = await workspace.start_coverage_recording(head, paths)
    needs_proof = with_proof and bool(change.changed_test_and_support_files or change.inline_tests)
    # The sources are parsed while the tests run.
    analysis = asyncio.create_task(load_changed_sources(workspace.commit_index, base, head, files))
    try:
        suite, proof = await _run_tests(workspace, change, needs_proof=needs_proof)
        if _may_be_disturbed(suite, recording):
            await workspace.run_tests(head, rerun=True, projects=change.projects)
            suite, proof = await _run_tests(workspace, change, needs_proof=needs_proof)
        sources = await analysis
    finally:
        analysis.cancel()
    suite = suite.replace(coverage=compute_change_coverage(sources, [recording]))

    recordings = [recording]
    results = []
    for probe in probes:
        result, probe_recording = await compare_probe(workspace, base, head, probe, paths)
        if probe_recording:
            recordings.append(probe_recording)
            if not may_cover_changed_lines(sources, probe_recording):
                result = result.replace(observation_count=0)
        results.append(result)
    coverage = compute_change_coverage(sources, recordings, recordings[1:])
    return VerificationReport(suite=suite, proof=proof, coverage=coverage, probes=tuple(results))


async def _run_tests(
    workspace: CleanWorkspace, change: ChangeAnalysis, *, needs_proof: bool
) -> tuple[SuiteReport, FixProof | None]:
    proof = await prove_fix(workspace, change.base, change.head) if needs_proof else None
    suite = proof.suite if proof else await compare_suites(workspace, change)
    return await run_and_compare_checks(
        workspace, change.base, change.head, suite, change.projects
    ), proof


def _may_be_disturbed(suite: SuiteReport, recording: CoverageRecording) -> bool:
    """Return whether measuring may have cost the verdict, as with a timeout or a skipped test.

    A failing test needs no check: the suite's comparison repeats it without measuring.
    """
    run = suite.after
    if run is None or not recording.has_hooks or run not in recording.runs.values():
        return False
    has_new_skips = not set(suite.lost).isdisjoint(run.get_test_names("skipped"))
    return has_new_skips or (run.limit is not None and not run.setup_failed)
