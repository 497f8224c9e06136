"""Starts GitHub Actions workflow runs. Each run is a check suite."""

import asyncio
import re
from fnmatch import fnmatchcase

from app.demo.github.state.accounts import SimulatedApp
from app.demo.github.state.records import SimulatedCheckSuite, SimulatedWorkflow
from app.demo.github.state.repository import SimulatedRepository

ACTIONS_SLUG = "github-actions"

_SKIPPABLE_EVENTS = ("push", "pull_request")
_SKIP_MARKERS = ("[skip ci]", "[ci skip]", "[no ci]", "[skip actions]", "[actions skip]")
_SKIP_TRAILER = re.compile(r"\n\n\n(?:.+\n)*skip-checks: ?true\s*\Z")


def get_or_create_ci_app(repo: SimulatedRepository, slug: str) -> SimulatedApp:
    return repo.site.get_or_create_app(slug, "ci", {"checks": "write"}, ())


def infer_event(repo: SimulatedRepository, sha: str) -> str:
    """Return the event for which a typical CI workflow runs on `sha`."""
    for pull in repo.open_pulls:
        if pull.merge_group_ref and repo.git.refs.get(pull.merge_group_ref) == sha:
            return "merge_group"
        if pull.head_sha == sha:
            return "pull_request"
    return "push"


async def is_skipped(repo: SimulatedRepository, sha: str, event: str) -> bool:
    """Return whether the message of the head commit `sha` suppresses workflows for `event`."""
    if event not in _SKIPPABLE_EVENTS:
        return False
    message = (await repo.git.get_commit(sha)).message
    return any(marker in message for marker in _SKIP_MARKERS) or bool(_SKIP_TRAILER.search(message))


def create_suite(
    repo: SimulatedRepository,
    app: SimulatedApp,
    sha: str,
    workflow: str,
    event: str,
    ref: str | None = None,
    halt: str | None = None,
) -> SimulatedCheckSuite:
    suite = SimulatedCheckSuite(
        repo.site.next_id(), repo, app, sha, workflow=workflow, event=event, ref=ref, halt=halt
    )
    repo.check_suites.append(suite)
    repo.site.background.notify()
    return suite


async def trigger_workflows(repo: SimulatedRepository, event: str, tag: str) -> None:
    """Queue a run of each of `repo.workflows` that handles `event` for `tag`."""
    sha = repo.tags[tag]
    workflows = [
        workflow
        for workflow in repo.workflows
        if workflow.event == event and fnmatchcase(tag, workflow.tags)
    ]
    if not workflows or await is_skipped(repo, sha, event):
        return
    for workflow in workflows:
        if workflow.delay_seconds:
            repo.site.background.start(_queue_run_later(repo, workflow, sha, tag))
        else:
            create_suite(
                repo, get_or_create_ci_app(repo, ACTIONS_SLUG), sha, workflow.name, event, tag
            )


async def _queue_run_later(
    repo: SimulatedRepository, workflow: SimulatedWorkflow, sha: str, tag: str
) -> None:
    await asyncio.sleep(workflow.delay_seconds)
    create_suite(
        repo, get_or_create_ci_app(repo, ACTIONS_SLUG), sha, workflow.name, workflow.event, tag
    )
