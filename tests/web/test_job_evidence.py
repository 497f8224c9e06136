import pytest

from app.domain.coverage import ChangeCoverage
from app.domain.evidence import VerificationReport
from app.domain.test_results import FixProof, SuiteReport
from app.web.views.job_evidence import parse_stage_report, select_evidence

HOLDS = SuiteReport(verdict="holds", summary="Pass.", coverage=ChangeCoverage(line_count=1))
BROKEN = SuiteReport(verdict="broken", summary="Fail.", coverage=ChangeCoverage(line_count=2))


@pytest.mark.parametrize(
    "report",
    [
        HOLDS,
        VerificationReport.from_suite(HOLDS),
        FixProof(verdict="refuted", reason="It fails.", suite=HOLDS),
    ],
)
def test_parse_stage_report_restores_stored_type(report):
    assert parse_stage_report(report.model_dump(mode="json")) == report


@pytest.mark.parametrize(
    ("diff_head", "expected"),
    [
        ("first", ("passed", False, HOLDS.coverage)),  # The second change was reverted.
        ("second", ("failed", False, BROKEN.coverage)),
        ("third", ("failed", True, None)),
        ("", ("failed", False, None)),
    ],
)
def test_select_evidence_uses_coverage_only_for_verified_commit(diff_head, expected):
    evidence = select_evidence(
        {"test 1": HOLDS, "test 2": BROKEN}, {"test 1": "first", "test 2": "second"}, diff_head
    )
    assert (evidence.verdict, evidence.is_outdated, evidence.coverage) == expected
