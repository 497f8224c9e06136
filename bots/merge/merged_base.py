"""Checks, after a merge, that the base branch was not rewritten just before it.

GitHub's merge API takes an expected head but no expected base, so this cannot be prevented.
"""

from app.domain.records.pulls.merge import MergeState
from app.github.reads.commits import fetch_commit, is_ancestor
from app.jobs.execution.invocation import Invocation
from app.text.markdown import format_code


async def alert_on_rewritten_base(
    invocation: Invocation, state: MergeState, merge_commit: str
) -> str:
    """Alert the operator if the merge restored removed commits. Return that warning, or ""."""
    if state.divergence is None or not state.divergence.merge_base:
        return ""
    github = invocation.context.github
    merge_base = state.divergence.merge_base
    # For a rebase merge this is a rebased commit, which contains the same base.
    base_commit = (await fetch_commit(github, merge_commit)).parents[0].sha
    if base_commit == merge_base or await is_ancestor(
        github, ancestor=merge_base, descendant=base_commit
    ):
        return ""
    warning = (
        f"{format_code(state.base)} was force-pushed just before this merge, and no longer "
        f"contained {merge_base}. So {merge_commit} may have restored removed commits, which no "
        "review covered. Check it, and revert it if so."
    )
    await invocation.context.alert_sender(f"rewritten base/{merge_commit}", warning)
    return warning
