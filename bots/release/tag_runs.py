"""Reads the checks that a release depends on: the commit's tests and the tag's workflow runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.domain.ci.status import CiCheck
from app.domain.records.release import ActiveRelease
from app.github.reads.ci import fetch_commit_ci_results, select_test_checks
from app.github.reads.repository import RepositoryApi, format_timestamp
from app.github.reads.workflow_runs import WorkflowRun


@dataclass(frozen=True)
class ReleaseChecks:
    checks: Sequence[CiCheck]
    started_paths: frozenset[str]  # of the workflows that have a run for this release


async def fetch_release_checks(
    github: RepositoryApi, release: ActiveRelease, branch: str
) -> ReleaseChecks:
    reports = await fetch_commit_ci_results(github, release.commit)
    checks = await select_test_checks(github, reports, branch, known_tag=release.tag)
    tag_runs = []
    for run, run_checks in reports.workflow_checks:
        if run.is_started_by_tag(release.tag):
            tag_runs.append(run)
            checks += [_qualify_name(check, run) for check in run_checks]
    chained_runs = await _fetch_chained_runs(github, release, tag_runs)
    for run in chained_runs:
        conclusion = run.conclusion if run.status == "completed" else None
        checks.append(CiCheck(name=run.name, conclusion=conclusion))
    return ReleaseChecks(checks, frozenset(run.path for run in (*tag_runs, *chained_runs)))


async def _fetch_chained_runs(
    github: RepositoryApi, release: ActiveRelease, tag_runs: Sequence[WorkflowRun]
) -> list[WorkflowRun]:
    """Return the `workflow_run` runs that follow `tag_runs`: unfinished ones, and each latest one.

    They attach to the default branch's head, which need not be the tagged commit, and do not name
    the run that started them. So they are selected by workflow and time.
    """
    paths = release.expected_workflows.after_tag_runs
    if not paths or not tag_runs:
        return []
    created = f">={format_timestamp(min(run.created_at for run in tag_runs))}"
    listed = await github.list_models(
        WorkflowRun, "/actions/runs", "workflow_runs", event="workflow_run", created=created
    )
    runs = [run for run in listed if run.path in paths]
    return [
        run
        for run in runs
        if run.status != "completed" or not any(other.supersedes(run) for other in runs)
    ]


def _qualify_name(check: CiCheck, run: WorkflowRun) -> CiCheck:
    """A tag's workflow often has jobs of the same names as the branch's."""
    return check if check.is_suite else check.replace(name=f"{run.name} / {check.name}")
