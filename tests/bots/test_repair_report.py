from types import SimpleNamespace

from app.domain.test_results import FixProof, ReproductionResult, SuiteReport, TestRun
from bots.description import DeliveryContents
from bots.implement.repair import report
from bots.implement.repair.evaluation import RepairResult


def create_test_runs(name):
    return [
        TestRun(command=f"pytest {name}", exit_code=code, output=f"{name} gave {code}")
        for code in (1, 0)
    ]


def test_round_outcome_shows_command_and_both_outputs_of_proof_and_reproduction():
    (before, after) = create_test_runs("proof")
    (failing, passing) = create_test_runs("reproduction")
    suite = SuiteReport(verdict="holds", summary="The tests pass.")
    proof = FixProof(verdict="proven", reason="", before=before, after=after, suite=suite)
    rerun = ReproductionResult(reproduced=True, reason="", failing=failing, passing=passing)
    repair = RepairResult(suite=suite, proof=proof, reruns={"F1": rerun})

    outcome = report.create_round_outcome(
        SimpleNamespace(),
        [repair],
        DeliveryContents(),
        report.RepairDelivery(),
        (),
        is_review_queued=False,
    )

    for run in (before, after, failing, passing):
        assert f"$ {run.command}\n{run.output}" in outcome.details
    assert "The reproduction of F1, without the fix" in outcome.details
