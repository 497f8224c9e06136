"""Makes one fix: a new agent session writes it, and the service tries to prove it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from app.domain.test_results import FixProof, SuiteReport
from app.jobs.job import Job
from app.jobs.stages.checkpointed_session import EditResult
from app.workspace.path_patterns import is_test
from bots.checking import RetryStages, verify_with_retries
from bots.fixloop.answers import FixAnswer
from bots.fixloop.history import AnchoredFinding, HistoryEntry, RoundResult
from bots.fixloop.parameters import RunParameters
from bots.proving import ProofSummary, format_and_prove_head, is_retryable

RESULT_BY_VERDICT = {
    "proven": RoundResult.PROVEN,
    "weak": RoundResult.UNPROVEN,
    "unproven": RoundResult.UNPROVEN,
    "refuted": RoundResult.DROPPED,
}


class FixAttempt(NamedTuple):
    entry: HistoryEntry
    is_security_fix: bool  # According to the agent that wrote the fix.
    broke_tests: bool


async def attempt_fix(
    job: Job,
    parameters: RunParameters,
    round_number: int,
    findings: Sequence[AnchoredFinding],
    earlier_fixes: Sequence[HistoryEntry],
) -> FixAttempt:
    """Fix `findings`. The fix is in the returned entry, and the job's head does not move.

    `earlier_fixes` go into the same pull request.
    """
    base = job.head
    variables: dict[str, object] = {
        "parameters": parameters,
        "findings": [anchored.finding for anchored in findings],
        "earlier_fixes": earlier_fixes,
    }
    whole_suite = parameters.settings.test_profile == "full"
    try:
        edits, proof = await _edit_and_prove(
            job, f"round {round_number}", variables, whole_suite=whole_suite
        )
        content = job.head
    finally:
        job.head = base

    answer = edits[-1].answer
    paths = (await job.git.diff(base, content)).paths
    if answer.outcome != "fixed":
        proof = None
    result, reason = _judge_fix(answer, proof, paths)
    title = answer.title.strip() or findings[0].finding.title
    withheld_paths = {withheld.path for edit in edits for withheld in edit.withheld}
    exclusions = {exclusion.path: exclusion for edit in edits for exclusion in edit.exclusions}
    entry = HistoryEntry(
        round=round_number,
        result=result,
        findings=tuple(findings),
        reason=reason,
        subject=parameters.conventions.format_subject(title, kind="fix"),
        description=answer.description if parameters.conventions.pull_template else "",
        proof=ProofSummary.from_proof(proof) if proof else None,
        paths=tuple(paths),
        withheld_paths=tuple(sorted(withheld_paths)),
        exclusions=tuple(exclusions.values()),
        content=content,
    )
    return FixAttempt(
        entry,
        is_security_fix=any(edit.answer.security for edit in edits),
        broke_tests=proof is not None and has_broken_existing_tests(proof.suite),
    )


async def _edit_and_prove(
    job: Job, stage_prefix: str, variables: dict[str, object], *, whole_suite: bool
) -> tuple[list[EditResult[FixAnswer]], FixProof | None]:
    """Return the results of all turns, and the last proof. An unproven fix gets one retry."""
    base = job.head
    async with job.conversation() as agent:
        edit = await agent.edit(f"{stage_prefix}: fix", "fixloop/fix", FixAnswer, **variables)
        if not _has_fix(edit):
            return [edit], None
        proof, retry_edits = await verify_with_retries(
            job,
            FixProof,
            partial(format_and_prove_head, job, base, whole_suite=whole_suite),
            stage=f"{stage_prefix}: proof",
            retries=[RetryStages(f"{stage_prefix}: second try", f"{stage_prefix}: second proof")],
            should_retry=is_retryable,
            request_edit=lambda stage, proof: agent.edit(
                stage, "fixloop/retry-proof", FixAnswer, proof=proof, **variables
            ),
            should_verify=_has_fix,
        )
        return [edit, *retry_edits], proof


def _has_fix(edit: EditResult[FixAnswer]) -> bool:
    return edit.changed and edit.answer.outcome == "fixed"


def has_broken_existing_tests(suite: SuiteReport) -> bool:
    """Return False for a fix that fails only its own new tests."""
    if suite.verdict != "broken" or suite.before is None:
        return False
    if not (suite.before.cases and suite.broken):
        return True  # Without test names, any test may be the broken one.
    if suite.after and any(step.name in suite.broken for step in suite.after.steps):
        return True  # A whole step broke, such as a linter that runs after the tests.
    return not set(suite.before.get_test_names("passed")).isdisjoint(suite.broken)


def _judge_fix(
    answer: FixAnswer, proof: FixProof | None, paths: Sequence[str]
) -> tuple[RoundResult, str]:
    """Return the round's result and its reason."""
    if answer.outcome == "blocked":
        return RoundResult.BLOCKED, answer.explanation
    if answer.outcome != "fixed":
        return RoundResult.REJECTED, answer.explanation
    if proof is None or not paths:
        return RoundResult.DROPPED, "The agent reported a fix, but left none."
    if proof.verdict == "refuted":
        return RoundResult.DROPPED, proof.summary
    if all(map(is_test, paths)):
        return RoundResult.DROPPED, "The agent changed only tests, which fixes nothing."
    return RESULT_BY_VERDICT[proof.verdict], answer.explanation
