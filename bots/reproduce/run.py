"""Has an agent write a test for an issue, then runs and bisects that test without the agent."""

import hashlib
from functools import partial

from app.core.errors import JanitorError
from app.core.outcome import Outcome
from app.core.record import format_record_key
from app.domain.records.reproduction import IssueReproduction
from app.jobs.delivery.github_job import GitHubJob
from app.release.unreleased_commits import read_unreleased_history
from bots.reproduce import report
from bots.reproduce.answers import ReproductionAnswer
from bots.reproduce.evaluation import LastRelease, ReproductionEvidence, evaluate_change

# The names of each turn and of the test runs after it. A turn may correct the test, and another may
# add a trial fix.
STAGES = (
    ("write a test", "test and bisect"),
    ("second try", "test again"),
    ("third try", "test a third time"),
)


async def reproduce_issue(job: GitHubJob) -> Outcome:
    if job.settings.verify != "local":
        raise JanitorError(
            f"With `verify: {job.settings.verify}`, Janitor runs no tests, so it cannot reproduce "
            "a bug.",
            "Set `verify: local`.",
        )
    job.is_confidential = not job.context.github.repository.private
    await job.begin()
    if not (await job.get_workspace()).commands.test:
        raise JanitorError(
            "This repository has no test command.", "Set `test`, or comment `/janitor init`."
        )
    release = await job.run_checkpointed("last release", LastRelease, lambda: _find_release(job))
    evidence, answer = await _write_and_evaluate_test(job, release)

    outcome = report.create_outcome(job, evidence, answer, release)
    if answer.is_security and job.is_confidential:
        key = hashlib.sha256(job.writer.scope.encode()).hexdigest()[:16]
        private_report = report.format_private_report(job, outcome)
        await job.context.private_findings.save_finding_and_alert(key, private_report, None, None)
        await _store_test(job, None)
        return report.PRIVATE_OUTCOME
    await _store_test(job, evidence)
    return outcome


async def _write_and_evaluate_test(
    job: GitHubJob, release: LastRelease
) -> tuple[ReproductionEvidence, ReproductionAnswer]:
    """Return the last evidence and answer. `is_security` is set if any answer set it."""
    evidence: ReproductionEvidence | None = None
    is_security = False
    async with job.conversation() as agent:
        for turn_name, test_name in STAGES:
            template = "reproduce/retry" if evidence else "reproduce/write"
            edit = await agent.edit(
                turn_name, template, ReproductionAnswer, release=release, evidence=evidence
            )
            answer = edit.answer
            is_security |= answer.is_security
            if answer.outcome == "not_reproduced" or (evidence and not edit.changed):
                break
            evaluate = partial(evaluate_change, job, release, evidence)
            evidence = await job.stage(test_name, ReproductionEvidence, evaluate)
            if not evidence.is_retryable:
                break
    if evidence is None:
        evidence = ReproductionEvidence(verdict="not_reproduced", reason="The agent wrote no test.")
    return evidence, answer.replace(is_security=is_security)


async def _find_release(job: GitHubJob) -> LastRelease:
    tags = await job.list_remote_tags()
    history = await read_unreleased_history(
        job.git.run,
        job.start.commit,
        tags,
        branch=job.start.branch,
        default_branch=job.context.github.repository.default_branch,
    )
    if history.previous is None:
        return LastRelease()
    commit = tags[history.previous.name]
    await job.fetch_refs(commit)
    return LastRelease(tag=history.previous.name, commit=commit)


async def _store_test(job: GitHubJob, evidence: ReproductionEvidence | None) -> None:
    """Keep the test for `implement` if it reproduces the issue, and otherwise drop an older one."""
    assert job.request.number
    key = format_record_key(job.request.number, shadow=job.writer.shadow)
    if not (evidence and evidence.verdict == "reproduced"):
        await job.records.remove(IssueReproduction, key)
        return
    assert evidence.test
    assert evidence.bisection
    commit = evidence.bisection.commit
    await job.records.put(
        evidence.test.replace(breaking_commit=commit.sha if commit else None), key
    )
