"""Has the agent address a pull request's concerns, and verifies its change."""

from collections.abc import Sequence
from functools import partial

from app.core.proposal import Step
from app.domain.changes.diff import Diff
from app.domain.test_results import FixProof, ReproductionResult
from app.git import history
from app.jobs.job import Job
from app.jobs.stages.checkpointed_session import CheckpointedSession
from app.verification.proof import prove_fix, reproduce_finding
from app.workspace.path_patterns import is_test_side
from bots.checking import check_and_repair
from bots.implement.repair.answers import ConcernAnswer, ConcernFixes
from bots.implement.repair.concerns import RepairConcern
from bots.implement.repair.evaluation import RepairResult, find_rejection_reason, judge_concern


async def fix_concerns(
    job: Job,
    agent: CheckpointedSession,
    concerns: Sequence[RepairConcern],
    guidance: str,
    pull_diff: Diff,
    summary: str,
) -> RepairResult:
    """`summary` is the part of the description that the agent may correct, or empty."""
    base = job.head
    conventions = await history.detect_commit_conventions(job.git, job.start.target_commit)
    concerns_by_id = {f"C{number}": concern for number, concern in enumerate(concerns, 1)}
    edit = await agent.edit(
        "fix",
        "implement/fix",
        ConcernFixes,
        concerns=concerns_by_id,
        guidance=guidance,
        pull_diff=pull_diff,
        summary=summary,
        conventions=conventions,
    )
    suite = await check_and_repair(job, agent, "test", since=base) if edit.changed else None
    diff = await job.git.diff(base, job.head)
    workspace = await job.get_workspace()
    is_testable = bool(diff and suite and suite.after and suite.verdict != "broken")

    answers_by_id = {answer.id.strip().upper(): answer for answer in edit.answer.answers}
    results = []
    reruns = {}
    for concern_id, concern in concerns_by_id.items():
        if is_testable and concern.reproduction:
            run_reproduction = partial(
                reproduce_finding,
                workspace,
                faulty_commit=base,
                good_commits=[job.head],
                test_files=concern.reproduction,
            )
            reruns[concern.key] = await job.stage(
                f"reproduce {concern.key}", ReproductionResult, run_reproduction
            )
        answer = answers_by_id.get(concern_id)
        if _is_conversation_without_request(concern, answer) and len(concerns) > 1:
            continue
        results.append(judge_concern(concern, answer, diff.paths, reruns.get(concern.key)))
    if not (diff and suite):
        return RepairResult(results)

    proof = None
    if is_testable and any(map(is_test_side, diff.paths)):
        proof = await job.stage("prove", FixProof, partial(prove_fix, workspace, base, job.head))
    subject = conventions.format_subject(edit.answer.title or "Repair the pull request", kind="fix")
    step = Step(content=job.head, message=f"{subject}\n\n{edit.answer.commit_body}")
    repair = RepairResult(results, step, suite, proof, reruns, summary=edit.answer.summary)

    addressed_concerns = [result.concern for result in results if result.state != "open"]
    # A test may be removed because a writer asked for other behaviour, or because it expected the
    # bug. It may not be removed to make a check pass.
    removable_tests: tuple[str, ...] | None = proof.tests if proof else ()
    if guidance or any(concern.is_from_writer for concern in addressed_concerns):
        removable_tests = None
    rejection_reason = find_rejection_reason(suite, removable_tests=removable_tests)
    if rejection_reason or not addressed_concerns:
        job.head = base
        return repair.as_rejected(rejection_reason or "", diff.text)
    return repair


def _is_conversation_without_request(concern: RepairConcern, answer: ConcernAnswer | None) -> bool:
    """Most comments ask for nothing, so there is then nothing to report as still open."""
    return concern.kind == "conversation" and (answer is None or answer.outcome == "declined")
