"""Runs the reviewer's probes, and sends each difference back to it as a counterexample."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from app.domain.evidence import VerificationReport
from app.jobs.job import Job
from app.jobs.stages.checkpointed_session import CheckpointedSession, EditResult
from app.verification.pipeline import verify_change
from bots.checking import MAX_REPAIR_TURNS, RetryStages, verify_with_retries
from bots.refactor.answers import CounterexampleAnswer, ProbeScript

MAX_PROBES = 8  # Each costs four runs.


class ProbingResult(NamedTuple):
    report: VerificationReport
    probes: list[ProbeScript]  # Those that `report` is based on.
    corrections: list[str]  # The agent's summary of each edit.


async def remove_probe_files(job: Job, probes: Sequence[ProbeScript], old_head: str) -> None:
    """Remove from the job's head any copy of `probes` that the agent added since `old_head`."""
    if not probes or job.head == old_head:
        return
    paths = {probe.path for probe in probes}
    contents = {probe.content.strip().encode(errors="replace") for probe in probes}
    diff = await job.git.diff(old_head, job.head)
    copies = [
        file.path
        for file in diff.files
        if file.status == "added"
        and (file.path in paths or (await job.git.read_blob(file.blob)).strip() in contents)
    ]
    if len(copies) == len(diff.files):
        job.head = old_head
    elif copies:
        job.head = await job.git.overlay_paths(job.head, old_head, copies)


def merge_probes(
    old_probes: Collection[ProbeScript], new_probes: Collection[ProbeScript]
) -> list[ProbeScript]:
    return list(dict.fromkeys([*old_probes, *new_probes]))[:MAX_PROBES]


async def probe_and_repair(
    job: Job, reviewer: CheckpointedSession, stage: str, probes: Sequence[ProbeScript]
) -> ProbingResult:
    """Run `probes` on the job's start and head, with up to MAX_REPAIR_TURNS for `reviewer`."""
    base = job.start.commit
    formatted_head = job.head
    current_probes = list(probes)

    async def run_probes() -> VerificationReport:
        workspace = await job.get_workspace()
        if job.head != formatted_head:
            job.head = await workspace.run_formatter(base, job.head)
        return await verify_change(
            workspace,
            base,
            job.head,
            probes=[probe.to_probe() for probe in current_probes],
            with_proof=False,
        )

    async def request_repair(
        repair_stage: str, report: VerificationReport
    ) -> EditResult[CounterexampleAnswer]:
        nonlocal current_probes
        old_head = job.head
        edit = await reviewer.edit(
            repair_stage,
            "refactor/counterexample",
            CounterexampleAnswer,
            report=report,
            probes=current_probes,
            diff=await job.git.diff(base, old_head),
        )
        await remove_probe_files(job, [*current_probes, *edit.answer.probes], old_head)
        if edit.answer.probes:
            # A probe that is valid on `base` is kept, so that no difference can be hidden.
            results = zip(current_probes, report.probes, strict=True)
            kept_probes = [probe for probe, result in results if result.is_valid_on_base]
            current_probes = merge_probes(kept_probes, edit.answer.probes)
        return edit.replace(changed=job.head != old_head)

    report, edits = await verify_with_retries(
        job,
        VerificationReport,
        run_probes,
        stage=stage,
        retries=[
            RetryStages(edit=f"{stage}: repair {number}", verify=f"{stage}: rerun {number}")
            for number in range(1, MAX_REPAIR_TURNS + 1)
        ],
        should_retry=_needs_repair,
        request_edit=request_repair,
        should_verify=lambda edit: edit.changed or bool(edit.answer.probes),
    )
    corrections = [edit.answer.summary for edit in edits if edit.changed]
    return ProbingResult(report, current_probes, corrections)


def _needs_repair(report: VerificationReport) -> bool:
    """Return whether the code differs, or the probes leave something that they could show."""
    if report.verdict == "failed":
        return True
    if report.has_probe_unstable_on_head:
        return True
    return report.suite.verdict == "holds" and bool(report.coverage and report.coverage.has_gaps)
