"""Runs the whole suite on the target branch, with no agent. The platform stores the result."""

from app.core.outcome import Outcome, Verdict
from app.jobs.delivery.github_job import GitHubJob
from app.jobs.stages.repository_survey import iter_command_problems, iter_test_run_problems
from app.verification.report_format import format_test_run


async def run_baseline(job: GitHubJob) -> Outcome:
    start = await job.begin_on_target_branch(needs_setup=False)
    workspace = await job.get_workspace()
    run = await workspace.run_tests(start.commit, rerun=True)
    if run is None:
        gap = next(iter_command_problems(workspace.commands, job.settings))
        return Outcome(verdict=Verdict.ATTENTION, headline=gap.problem, next_step=gap.fix)
    return Outcome(
        verdict=Verdict.DONE if run.passed else Verdict.ATTENTION,
        headline=f"The baseline on {start.commit[:7]}: {run.summary}.",
        details=format_test_run("Output", run),
        next_step=" ".join(f"{gap.problem} {gap.fix}" for gap in iter_test_run_problems(run)),
    )
