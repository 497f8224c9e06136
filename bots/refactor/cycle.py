"""One cycle: plan a change, improve the plan, implement it, and review it in a new session."""

from dataclasses import dataclass, field

from app.domain.evidence import VerificationReport
from app.git.history import CommitConventions, Hotspots
from app.jobs.job import Job
from app.jobs.stages.checkpointed_session import CheckpointedSession
from bots.checking import check_and_repair
from bots.refactor.answers import (
    ChangePlan,
    ImplementationAnswer,
    PlanRevision,
    ProbeScript,
    ReviewAnswer,
)
from bots.refactor.probing import merge_probes, probe_and_repair, remove_probe_files
from bots.refactor.settings import CycleLimits


@dataclass(frozen=True)
class CycleParameters:
    kind: str  # "refactor" or "build". It also selects the planning prompt.
    task: str
    limits: CycleLimits
    conventions: CommitConventions
    scope: tuple[str, ...] = ()  # The files of the pull request, if the command was given on one.
    hotspots: Hotspots | None = None


@dataclass
class CycleChange:
    """The result of a cycle that changed the code."""

    plan: ChangePlan
    implementation: ImplementationAnswer
    report: VerificationReport  # From the job's start, so it includes the earlier cycles.
    head: str
    probes: list[ProbeScript] = field(default_factory=list)
    corrections: list[str] = field(default_factory=list)
    concerns: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class NoChangeResult:
    reason: str
    is_unnecessary: bool  # True if no change was needed, False if the cycle failed.


async def run_cycle(
    job: Job, parameters: CycleParameters, earlier_changes: list[CycleChange]
) -> CycleChange | NoChangeResult:
    prefix = parameters.limits.get_stage_prefix(len(earlier_changes) + 1)
    base = job.head

    async with job.conversation() as author:
        plan = await author.read(
            f"{prefix}plan",
            f"refactor/plan-{parameters.kind}",
            ChangePlan,
            parameters=parameters,
            earlier_changes=earlier_changes,
        )
        plan = await _improve_plan(author, parameters, plan, prefix)
        if plan.decision != "change":
            return NoChangeResult(plan.purpose, is_unnecessary=plan.decision == "nothing")
        edit = await author.edit(
            f"{prefix}implement",
            "refactor/implement",
            ImplementationAnswer,
            parameters=parameters,
            plan=plan,
        )
        is_blocked = edit.answer.outcome == "blocked"
        if not edit.changed:
            reason = "The agent reported a change, but left none to deliver."
            return NoChangeResult(
                edit.answer.description if is_blocked else reason, is_unnecessary=False
            )
        suite = await check_and_repair(job, author, f"{prefix}test")

    probes = earlier_changes[-1].probes if earlier_changes else []
    change = CycleChange(plan, edit.answer, VerificationReport.from_suite(suite), job.head, probes)
    if is_blocked:
        change.concerns.append("The agent could not finish the plan.")
    elif suite.verdict != "broken":
        await _review_change(job, parameters, change, base, prefix)
    if not await job.git.diff(base, job.head):
        reason = "The change did not pass its tests and its review."
        return NoChangeResult(reason, is_unnecessary=False)
    return change


async def _improve_plan(
    author: CheckpointedSession, parameters: CycleParameters, plan: ChangePlan, prefix: str
) -> ChangePlan:
    for number in range(1, parameters.limits.improvements + 1):
        if plan.decision != "change":
            break
        revision = await author.read(
            f"{prefix}improve {number}",
            "refactor/improve",
            PlanRevision,
            parameters=parameters,
            plan=plan,
        )
        previous_plan = plan
        plan = revision.plan or plan
        if plan == previous_plan or not revision.material:
            break
    return plan


async def _review_change(
    job: Job, parameters: CycleParameters, change: CycleChange, base: str, prefix: str
) -> None:
    """Let a new session correct the diff from `base`, and update `change` in place."""
    uses_probes = parameters.kind == "refactor" and job.settings.verify == "local"
    async with job.conversation() as reviewer:
        for number in range(1, parameters.limits.review + 1):
            old_head = job.head
            review = await reviewer.edit(
                f"{prefix}review {number}",
                "refactor/review",
                ReviewAnswer,
                parameters=parameters,
                change=change,
                diff=await job.git.diff(base, job.head),
                uses_probes=uses_probes,
            )
            await remove_probe_files(job, [*change.probes, *review.answer.probes], old_head)
            change.probes = merge_probes(change.probes, review.answer.probes)
            has_changed = job.head != old_head
            change.concerns = review.answer.concerns
            if has_changed:
                change.corrections.append(review.answer.summary)
            if not (has_changed and review.answer.material):
                break
        if change.corrections:
            suite = await check_and_repair(job, reviewer, f"{prefix}test after review")
            change.report = VerificationReport.from_suite(suite)
        if uses_probes and change.probes and change.report.verdict != "failed":
            result = await probe_and_repair(job, reviewer, f"{prefix}probe", change.probes)
            change.report = result.report
            change.probes = result.probes
            change.corrections += result.corrections
        change.head = job.head
