"""The entry points of `/janitor fixloop`, and of `/janitor disclose` for its private fixes."""

from app.core.errors import JanitorError
from app.core.outcome import Outcome, Verdict
from app.domain.test_results import FixProof
from app.jobs.alerts.private_findings import PATCH_FILE_NAME
from app.jobs.delivery.github_job import GitHubJob
from bots.fixloop import config_files, report
from bots.fixloop.delivery import deliver_fixes
from bots.fixloop.fixing import RESULT_BY_VERDICT
from bots.fixloop.history import HistoryEntry, LoopResult, RoundResult, RunHistory, StopReason
from bots.fixloop.loop import FixLoop
from bots.fixloop.parameters import RunParameters, create_parameters
from bots.proving import ProofSummary, format_and_prove_head


async def run_fixloop(job: GitHubJob) -> Outcome:
    await job.begin()
    history = get_run_history(job)
    parameters = await load_parameters(job, history)
    loop = FixLoop(job, parameters, history.save_run, job.context.private_findings)
    loop_result = await loop.run_rounds(range(1, parameters.max_rounds + 1))
    delivered, run = await deliver_fixes(job, parameters, loop_result)
    await history.save_run(run)
    return await report.create_loop_outcome(job, parameters, loop_result, delivered)


async def disclose_fix(job: GitHubJob) -> Outcome:
    """Publish a private fix. This needs a writer's command and the key from the operator."""
    job.is_confidential = True  # `deliver_fixes` resets it.
    key = job.request.text.strip("`'\". \n").lower()
    history = RunHistory(job.records)
    private_entry = await job.run_checkpointed(
        "finding", HistoryEntry, lambda: _get_private_fix(job, key)
    )
    await job.begin()
    parameters = await job.run_checkpointed(
        "brief", RunParameters, lambda: create_parameters(job, history, {})
    )
    proof = await job.stage("proof", FixProof, lambda: _apply_and_prove(job, key))
    public_entry = private_entry.replace(
        disclosure_key="",
        round=1,
        description="",  # The original also describes the other fixes of its run.
        proof=ProofSummary.from_proof(proof),
        result=RESULT_BY_VERDICT[proof.verdict],
        content=job.head,
    )
    loop_result = LoopResult(entries=(public_entry,), stop_reason=StopReason.BATCH)
    delivered, run = await deliver_fixes(job, parameters, loop_result)
    assert delivered
    if not job.writer.shadow:
        await history.replace_private_entry(key, run.entries[0])
    decision = report.decide_draft_state(job, [public_entry], None)
    is_success = public_entry.result == RoundResult.PROVEN and decision.is_ready
    return Outcome(
        verdict=Verdict.DONE if is_success else Verdict.ATTENTION,
        headline=delivered.headline,
        next_step=delivered.next_step,
        checks=(proof.summary,),
    )


def get_run_history(job: GitHubJob) -> RunHistory:
    return RunHistory(job.records, shadow=job.writer.shadow)


async def load_parameters(job: GitHubJob, history: RunHistory) -> RunParameters:
    """Return the run's parameters. In a public repository, also make `job` confidential."""

    async def read_parameters() -> RunParameters:
        files = await _read_review_loop_files(job)
        # The repository may have been made public while the job was queued.
        await job.context.github.refresh_repository()
        is_public = not job.context.github.repository.private
        file_values = config_files.parse_files(files)
        return await create_parameters(job, history, file_values, is_public=is_public)

    parameters = await job.run_checkpointed("brief", RunParameters, read_parameters)
    job.is_confidential = parameters.public
    return parameters


async def _read_review_loop_files(job: GitHubJob) -> list[config_files.ReviewLoopFile]:
    """Read the files from the target branch, never from a pull request."""
    files = []
    for name in (config_files.CONFIG_FILE, config_files.PROMPTS_FILE):
        path = f"{config_files.CONFIG_DIRECTORY}/{name}"
        if content := await job.git.read_file(job.start.target_commit, path):
            files.append(config_files.ReviewLoopFile(path, content))
    return files


async def _get_private_fix(job: GitHubJob, key: str) -> HistoryEntry:
    entries = await RunHistory(job.records, shadow=True).list_entries()
    fixes = [entry for entry in entries if entry.disclosure_key == key and entry.result.is_fix]
    if not fixes or not job.context.private_findings.has_patch(key):
        raise JanitorError(
            "No private fix has that key.", "The key is in the operator's report, and works once."
        )
    return fixes[0]


async def _apply_and_prove(job: GitHubJob, key: str) -> FixProof:
    store = job.context.private_findings
    patched_commit = await store.apply_patch(key, job.git, job.start.commit)
    if not patched_commit:
        raise JanitorError(
            "The patch does not apply to the target branch.",
            "Merge the fixes that were made before it, "
            f"or have the operator update `{PATCH_FILE_NAME}`.",
        )
    job.head = patched_commit
    proof = await format_and_prove_head(job, job.start.commit, whole_suite=True)
    if proof.verdict == "refuted":
        store.log_private_text(proof.summary)
        raise JanitorError(
            "The patch now fails its tests, so it stays private.", "The operator's log says why."
        )
    return proof
