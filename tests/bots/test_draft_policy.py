import pytest

from app.domain.coverage import ChangeCoverage, SourceLine, UnmeasuredFile
from app.domain.evidence import ProbeResult, VerificationReport
from app.domain.test_results import SuiteReport
from bots.draft_policy import ChangeEvidence, DraftReason, decide_draft

HOLDS = SuiteReport(verdict="holds", summary="")
BROKEN = SuiteReport(verdict="broken", summary="")
UNTESTED = SuiteReport(verdict="untested", summary="")
WEAKENED = HOLDS.replace(lost=("test_a",))


@pytest.mark.parametrize(
    ("evidence", "expected_suffixes", "expected_suffixes_with_ci"),
    [
        ({"suite": HOLDS}, [], []),
        ({"suite": BROKEN, "fix_count": 1}, ["tests fail"], ["tests fail"]),
        ({"suite": UNTESTED}, ["not tested"], []),
        ({"suite": None}, ["not tested"], []),
        ({"suite": None, "fix_count": 2, "proven_count": 2}, [], []),
        ({"suite": HOLDS, "fix_count": 2, "proven_count": 1}, ["not proven"], []),
        ({"suite": WEAKENED}, ["tests weakened"], ["tests weakened"]),
        ({"suite": WEAKENED, "proof_tests": ["test_a"]}, [], []),
        ({"suite": HOLDS, "lost_tests": ["test_b"]}, ["tests weakened"], ["tests weakened"]),
        ({"suite": HOLDS, "is_unfinished": True}, ["needs work"], ["needs work"]),
        ({"suite": HOLDS, "extra_reasons": [DraftReason("other", "")]}, ["other"], ["other"]),
        (
            {"suite": UNTESTED, "withheld_paths": ["CLAUDE.md"]},
            ["not tested", "incomplete"],
            ["incomplete"],
        ),
    ],
)
def test_decide_draft_lists_every_reason(evidence, expected_suffixes, expected_suffixes_with_ci):
    for uses_ci, suffixes in ((False, expected_suffixes), (True, expected_suffixes_with_ci)):
        decision = decide_draft(ChangeEvidence(**evidence), uses_ci=uses_ci)

        assert [reason.title_suffix for reason in decision.reasons] == suffixes
        assert decision.is_ready == (suffixes == [])


LINE = SourceLine(path="a.py", line=1)
UNMEASURED = UnmeasuredFile(path="a.py", cause="", is_measurable=True)
UNSTABLE = ProbeResult(command="", verdict="unstable")


@pytest.mark.parametrize(
    ("coverage", "probe", "expected_suffixes"),
    [
        ({"line_count": 1}, None, []),
        ({"uncovered": [LINE]}, None, ["not verified"]),
        ({"uncovered_removals": [LINE]}, None, ["not verified"]),
        ({"unknown": [UNMEASURED]}, None, ["not verified"]),
        ({"unknown": [UNMEASURED.replace(is_measurable=False)]}, None, []),
        ({}, UNSTABLE, []),
        ({}, UNSTABLE.replace(is_valid_on_base=True), ["not verified"]),
        ({}, UNSTABLE.replace(verdict="different"), ["behaviour differs"]),
    ],
)
def test_decide_draft_for_refactor_requires_behavior_evidence(coverage, probe, expected_suffixes):
    report = VerificationReport(
        suite=HOLDS, coverage=ChangeCoverage(**coverage), probes=[probe] if probe else []
    )

    decision = decide_draft(ChangeEvidence(suite=HOLDS, behavior=report))

    assert [reason.title_suffix for reason in decision.reasons] == expected_suffixes
