"""Extracts what the service itself observed from the results of a job's stages."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Literal

from pydantic import JsonValue, ValidationError

from app.core.model import Model
from app.domain.changes.exclusions import Exclusion
from app.domain.coverage import ChangeCoverage
from app.domain.evidence import ProbeResult, VerificationReport
from app.domain.run_summary import RunSummary, summarize_run
from app.domain.test_results import FixProof, ReproductionResult, SuiteReport, TestRun
from app.verification.report_format import WARNING_ICON, list_report_lines

type StageReport = VerificationReport | FixProof | SuiteReport | ReproductionResult


class JobVerificationRun(RunSummary):
    side: str


class JobVerification(Model):
    """The results of tests that the service ran itself."""

    stage: str
    verdict: str
    summary: str
    runs: list[JobVerificationRun]


class JobEvidence(Model):
    """The verification of the job's diff."""

    stage: str
    verdict: Literal["passed", "failed", "untested"]
    is_outdated: bool  # The change was edited after this verification.
    has_caveats: bool  # Something qualifies a pass, such as changed lines that did not run.
    lines: list[str]  # Markdown: each result, and everything that qualifies a pass.
    suite_runs: list[JobVerificationRun]
    proof_runs: list[JobVerificationRun]  # The change's own tests, without and with the change.
    probes: tuple[ProbeResult, ...]
    coverage: ChangeCoverage | None  # None if it was not measured on the diff's content.


class _OmittedFiles(Model):
    """The fields of an editing turn's result that list the files which it did not keep."""

    withheld: tuple[Exclusion, ...]
    exclusions: tuple[Exclusion, ...] = ()


def parse_stage_report(result: JsonValue) -> StageReport | None:
    # A FixProof also has the one required field of a VerificationReport, so it is tried first.
    for report_class in (FixProof, VerificationReport, SuiteReport, ReproductionResult):
        with suppress(ValidationError):
            return report_class.model_validate(result)
    return None


def summarize_stage_report(stage: str, report: StageReport) -> JobVerification:
    if isinstance(report, ReproductionResult):
        return JobVerification(
            stage=stage,
            verdict="reproduced" if report.reproduced else "unproven",
            summary=report.reason,
            runs=_summarize_runs(broken=report.failing, sound=report.passing),
        )
    if isinstance(report, VerificationReport):
        report = report.suite
    runs = _summarize_runs(before=report.before, after=report.after)
    return JobVerification(stage=stage, verdict=report.verdict, summary=report.summary, runs=runs)


def select_evidence(
    reports: Mapping[str, StageReport], heads: Mapping[str, str | None], diff_head: str
) -> JobEvidence | None:
    """Return the last verification of the commit `diff_head`, or else the last one of all.

    `reports` and `heads` are keyed by stage. `diff_head` is empty if it is unknown.
    """
    verifications = {
        stage: _convert_to_verification(report)
        for stage, report in reports.items()
        if not isinstance(report, ReproductionResult)
    }
    if not verifications:
        return None
    current_stages = [stage for stage in verifications if heads[stage] == diff_head]
    stage = (current_stages or list(verifications))[-1]
    report = verifications[stage]
    proof = report.proof
    lines = list_report_lines(report)
    return JobEvidence(
        stage=stage,
        verdict=report.verdict,
        is_outdated=bool(diff_head) and not current_stages,
        has_caveats=_has_caveats(report.suite, lines),
        lines=lines,
        suite_runs=_summarize_runs(before=report.suite.before, after=report.suite.after),
        proof_runs=_summarize_runs(before=proof.before, after=proof.after) if proof else [],
        probes=report.probes,
        coverage=report.coverage if current_stages else None,
    )


def list_excluded_files(results: Iterable[JsonValue]) -> list[Exclusion]:
    """Return the files that an agent wrote in any turn, and that the service did not commit."""
    files_by_path: dict[str, Exclusion] = {}
    for result in results:
        with suppress(ValidationError):
            omitted = _OmittedFiles.model_validate(result)
            files_by_path |= {file.path: file for file in (*omitted.exclusions, *omitted.withheld)}
    return list(files_by_path.values())


def _has_caveats(suite: SuiteReport, report_lines: Iterable[str]) -> bool:
    has_warning = any(line.startswith(WARNING_ICON) for line in report_lines)
    has_unknown_check = any(check.state == "unknown" for check in suite.checks)
    return has_warning or has_unknown_check or bool(suite.already_failing or suite.weakened)


def _convert_to_verification(
    report: VerificationReport | FixProof | SuiteReport,
) -> VerificationReport:
    if isinstance(report, FixProof):
        return VerificationReport.from_suite(report.suite).replace(proof=report)
    if isinstance(report, SuiteReport):
        return VerificationReport.from_suite(report)
    return report


def _summarize_runs(**runs_by_side: TestRun | None) -> list[JobVerificationRun]:
    return [
        JobVerificationRun(side=side, **dict(summarize_run(run)))
        for side, run in runs_by_side.items()
        if run
    ]
