"""Records what became of Janitor's pull requests, for the dashboard's statistics."""

from app.domain.records.pulls.outcome import PullOutcome
from app.jobs.execution.invocation import Invocation

MAX_SEARCHED_PULLS = 2000  # A revert of an older pull request is not noticed.


async def record_pull_state(invocation: Invocation) -> None:
    author = invocation.subject.author
    if author is None or author.login != invocation.context.github.app.login:
        return
    pull = await invocation.get_pull()

    def apply_state(outcome: PullOutcome) -> PullOutcome:
        if outcome.state == "reverted":
            return outcome
        if not pull.merged:
            return PullOutcome(number=pull.number, state=pull.state)
        commits = tuple(filter(None, (pull.head.sha, pull.merge_commit_sha)))
        return PullOutcome(number=pull.number, state="merged", commits=commits)

    await invocation.context.records.update(PullOutcome, pull.number, apply_state)


async def record_revert(invocation: Invocation) -> None:
    if invocation.request.branch != invocation.target_branch:
        return
    records = invocation.context.records
    references = tuple(invocation.request.text.split())
    for outcome in await records.list_latest(PullOutcome, MAX_SEARCHED_PULLS):
        is_referenced = f"#{outcome.number}" in references or any(
            commit.startswith(references) for commit in outcome.commits
        )
        if outcome.state == "merged" and is_referenced:
            await records.put(outcome.replace(state="reverted"), outcome.number)
