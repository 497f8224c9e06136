"""Formats the merge gate's comment, and decides whether to post one."""

from app.domain.records.pulls.merge import MergeBlocker, MergeState
from app.github.errors import GitHubRefusedError
from app.text.formatting import collapse_whitespace
from app.text.markdown import format_code

# A person chose these blockers, or the pull request already shows them, so they need no comment.
NO_COMMENT_RULES = {"hold", "draft", "case", "ci-hold"}
# GitHub shows these blockers to the author, who has to resolve them.
AUTHOR_VISIBLE_RULES = {"checks", "conflict", "changes", "threads"}

REPLACED_MESSAGE = "**merge** · ⏹️ A later `/janitor merge` supersedes this one."
CLOSED_MESSAGE = "**merge** · ⏹️ It was closed without being merged."
STOPPED_MESSAGE = "**merge** · ⏹️ `/janitor stop` has withdrawn this command."
OUTSIDE_POLICY_MESSAGE = "**merge** · ⏹️ The merge policy no longer covers it."
UPDATING_BLOCKER = MergeBlocker(
    rule="behind",
    cause="It must not be behind its base, so Janitor has asked GitHub to update it.",
    next_step="If no commit follows, update it by hand.",
    awaits="github",
)


def should_comment(state: MergeState, *, is_bot_authored: bool) -> bool:
    """Return whether to post the blockers of `state`.

    An automatic merge comments only if every blocker needs a person who would not otherwise know.
    """
    if state.command or state.comment_id:
        return True
    if not (state.needs_person and all(blocker.needs_person for blocker in state.blockers)):
        return False
    rules = {blocker.rule for blocker in state.blockers}
    if not rules.isdisjoint(NO_COMMENT_RULES):
        return False
    return is_bot_authored or rules.isdisjoint(AUTHOR_VISIBLE_RULES)


def format_waiting(state: MergeState) -> str:
    icon = "⚠️" if state.needs_person else "⏳"
    headline = f"**merge** · {icon} {state.head} will be merged once this is resolved."
    if state.command:
        headline += " A push cancels this command."
    lines = [f"- {'❌' if blocker.needs_person else '⏳'} {blocker}" for blocker in state.blockers]
    return "\n".join([headline, "", *lines])


def format_merged(head: str, base: str, method: str = "") -> str:
    suffix = f" ({method})" if method else ""
    return f"**merge** · ✅ Merged {head} into {format_code(base)}{suffix}."


def format_warning(warning: str) -> str:
    return f"**merge** · ⚠️ {warning}"


def format_expired_command(state: MergeState) -> str:
    return (
        f"**merge** · ⏹️ This command was for {state.head} into {format_code(state.base)}, and the "
        "pull request has changed. Say `/janitor merge` again for the new revision."
    )


def format_base_change(state: MergeState) -> str:
    return (
        f"**merge** · ⏹️ The merge base of {state.head} and {format_code(state.base)} has changed, "
        "and with it what would be merged. Check the new diff, then say `/janitor merge` again."
    )


def create_access_blocker(error: GitHubRefusedError) -> MergeBlocker:
    cause = f"Janitor cannot read all that a merge depends on. {error.cause}"
    next_step = f"{error.next_step} Then say `/janitor merge`.".strip()
    return MergeBlocker(rule="access", cause=cause, next_step=next_step)


def create_refusal_blocker(error: GitHubRefusedError, *, updating: bool) -> MergeBlocker:
    """Return the blocker for a refused merge, or for a refused branch update if `updating`.

    A missing permission is permanent. Any other refusal may be a race with a push to the base.
    """
    cause = collapse_whitespace(error.cause)
    manual_step = "Update the branch by hand" if updating else "Merge it by hand"
    if updating:
        cause = f"It must not be behind its base, and could not be updated. {cause}"
    if "`workflows` permission" in error.cause:
        remedy = (
            f"{manual_step}, or give the App the Workflows permission and say `/janitor merge`."
        )
        return MergeBlocker(rule="refused", cause=cause, next_step=remedy)
    remedy = error.next_step or f"{manual_step}, or fix the cause and say `/janitor merge`."
    return MergeBlocker(
        rule="refused",
        cause=cause,
        next_step=remedy,
        awaits="person" if error.status == 403 else "github",
    )
