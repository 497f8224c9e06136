"""Reads every input of the merge rules into one immutable snapshot."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from app.core.clock import now
from app.core.errors import JanitorError
from app.domain.cases import Case
from app.domain.changes.symlinks import TreeWithSymlinks, find_protected_paths
from app.domain.ci.status import CiCheck
from app.domain.commands import REVIEW_LABEL
from app.domain.records.implement import RepairHandover
from app.domain.records.pulls.bot_pull_request import BotPullRequest
from app.domain.records.pulls.ci_hold import CiHold
from app.domain.records.pulls.divergence import Divergence
from app.domain.records.pulls.merge import MergeState
from app.domain.records.pulls.review import MergeBaseState, PullRevision, ReviewResult
from app.github.models import PullReview
from app.github.reads.branch_rules import BranchRules, MergeMethod
from app.github.reads.ci import fetch_test_checks
from app.github.reads.commits import fetch_base_commit
from app.github.reads.linked_tree import fetch_tree_with_symlinks
from app.github.reads.merging import (
    PullDetails,
    RepositoryMergeOptions,
    fetch_merge_queue_status,
    fetch_pull_details,
)
from app.github.reads.repository import RepositoryApi
from app.github.reads.threads import list_review_threads
from app.jobs.execution.invocation import Invocation
from bots.merge.labels import LabelEdit, fetch_label_history
from bots.merge.settings import MergeSettings
from bots.shared.case_decisions import get_current_case
from bots.shared.merge_base import refresh_merge_base_state
from bots.shared.review_state import get_blocking_severity, get_effective_review_key

MAX_LISTED_FILES = 3000  # GitHub's limit for the files of one pull request.


class PullChangedError(JanitorError):
    """The pull request changed while its snapshot was being read."""


@dataclass(frozen=True, kw_only=True)
class MergeSnapshot:
    """The defaults describe a writer's pull request that `/janitor merge` may merge."""

    head: str = ""
    base: str = "main"
    target_branch: str = "main"
    is_automatic: bool = False  # The policy requests the merge, not a command.
    is_bot_authored: bool = False
    draft: bool = False
    labels: tuple[str, ...] = ()
    untrusted_label_edits: tuple[LabelEdit, ...] = ()
    ci_hold: CiHold | None = None  # Set only while the hold is active.
    archived: bool = False
    settings_error: str = ""

    review: ReviewResult = "passed"
    unread_paths: tuple[str, ...] = ()  # Covered by the certificate, but not shown to the reviewer.
    divergence: Divergence | None = None
    approvable_from: datetime | None = None  # An earlier approval applies to another diff.
    removed_commit: str = ""  # See `MergeBaseState`.
    is_review_expected: bool = False  # A review will start automatically.
    is_repair_expected: bool = False  # A repair will start automatically.
    ready_when_green: bool = False  # Janitor's own draft, with `verify: ci`.
    active_commands: tuple[str, ...] = ()  # The commands of the pull request's active jobs.
    case: Case | None = None
    is_case_expected: bool = False

    is_from_outsider: bool = False  # The author or the fork's owner lacks write access.
    is_approved_by_writer: bool = False  # For exactly this diff.
    approval_count: int = 0
    changes_requested_by: tuple[str, ...] = ()
    review_decision: str | None = None  # GitHub's `reviewDecision`.
    open_thread_count: int = 0  # Counted only if the branch requires resolved threads.
    protected_paths: tuple[str, ...] = ()  # Listed only for an automatic merge.
    unlisted_file_count: int = 0
    has_unknown_symlinks: bool = False

    checks: Sequence[CiCheck] = ()
    expected_checks: frozenset[str] = frozenset()  # Not required, but seen on this pull request.
    is_in_grace_period: bool = False  # The head is newer than `wait_for_checks`.

    rules: BranchRules = BranchRules()  # noqa: RUF009 - it is frozen
    left_to_github: tuple[str, ...] = ()
    methods: tuple[MergeMethod, ...] = ("squash",)  # The allowed methods, the preferred one first.
    mergeable: bool | None = True
    mergeable_state: str = "clean"
    has_queue: bool = False
    is_queued: bool = False
    was_enqueued: bool = False  # By Janitor.


def get_merge_settings(invocation: Invocation) -> MergeSettings:
    return invocation.context.settings.get_section_as("merge", MergeSettings)


def get_remaining_grace_seconds(invocation: Invocation, state: MergeState) -> float:
    """Return how much longer the head's checks may take to start."""
    age_seconds = (now() - state.since).total_seconds()
    return max(get_merge_settings(invocation).wait_for_checks - age_seconds, 0)


async def refresh_base_and_fetch_snapshot(
    invocation: Invocation, initial_pull: PullDetails, state: MergeState
) -> MergeSnapshot:
    """Return the current snapshot of `initial_pull`.

    Raises GitHubRefusedError if an input is unreadable, and PullChangedError if the pull request
    no longer matches `initial_pull`.
    """
    context = invocation.context
    github = context.github
    number = initial_pull.number
    settings = get_merge_settings(invocation)
    is_automatic = state.command is None
    is_bot_authored = initial_pull.user.login == github.app.login

    label_history, trees = await asyncio.gather(
        fetch_label_history(github, number, settings),
        _fetch_trees(github, initial_pull, is_needed=is_automatic),
    )
    (
        checks,
        (rules, open_thread_count),
        (reviews, writers),
        queue_status,
        merge_options,
        paths,
    ) = await asyncio.gather(
        fetch_test_checks(github, initial_pull.head.sha, initial_pull.base.ref),
        _fetch_rules_and_thread_count(github, initial_pull),
        _fetch_reviews_and_writers(github, initial_pull),
        fetch_merge_queue_status(github, number),
        github.fetch_model(RepositoryMergeOptions, ""),
        _fetch_changed_paths(github, number, is_needed=is_automatic),
    )
    # Read the most volatile inputs last: the labels, the description and `mergeable`.
    pull, (review_record, base_state), case, jobs, bot_pull, ci_hold = await asyncio.gather(
        fetch_pull_details(github, number),
        refresh_merge_base_state(
            invocation, initial_pull, get_effective_review_key(invocation, number)
        ),
        get_current_case(invocation, initial_pull),
        invocation.list_active_jobs(),
        context.records.get(BotPullRequest, initial_pull.head.ref),
        context.records.get(CiHold, number),
    )
    if _get_identity(pull) != _get_identity(initial_pull):
        raise PullChangedError(f"The state, head or base branch of #{number} has just changed.")
    if state.command and base_state.has_changed_since(state.command.request.at):
        raise PullChangedError(f"The merge base of #{number} has changed since the command.")

    revision = PullRevision.from_subject(pull.to_subject())
    get_section = context.settings.get_section
    approvals = [
        review for review in reviews if review.state == "APPROVED" and review.user.login in writers
    ]
    authors = {pull.user.login, pull.head_owner} if pull.is_fork else {pull.user.login}
    is_in_grace_period = get_remaining_grace_seconds(invocation, state) > 0
    handover = await context.records.get(RepairHandover, number)
    is_handed_over = handover is not None and handover.head == pull.head.sha
    if is_automatic and (content := review_record.get_content(revision)):
        paths |= set(content.paths)  # GitHub's list does not follow a change of the merge base.
    is_protected = context.settings.is_protected
    if trees:
        protected_paths = find_protected_paths(paths, is_protected, *trees)
    else:
        protected_paths = set(filter(is_protected, paths))
    is_review_expected = (
        get_section("review").auto
        or review_record.has_stale_result(revision)
        or REVIEW_LABEL.name in pull.labels
        or bool(state.earlier_heads and review_record.last_review)
    )
    awaits_checks = (
        bot_pull is not None and bot_pull.awaits_checks and not bot_pull.is_draft_state_manual
    )
    return MergeSnapshot(
        head=pull.head.sha,
        base=pull.base.ref,
        target_branch=invocation.target_branch,
        is_automatic=is_automatic,
        is_bot_authored=is_bot_authored,
        draft=pull.draft,
        labels=pull.labels,
        untrusted_label_edits=tuple(
            label_history.find_untrusted_edits(pull.labels, settings, state.command)
        ),
        ci_hold=ci_hold if ci_hold and ci_hold.is_active else None,
        archived=merge_options.archived,
        settings_error=context.settings_error.source if context.settings_error else "",
        review=review_record.get_result(revision, get_blocking_severity(context.settings)),
        unread_paths=review_record.get_unread_paths(revision),
        divergence=base_state.divergence,
        approvable_from=_get_approvable_from(state, base_state),
        removed_commit=base_state.removed_commit,
        is_review_expected=is_review_expected,
        is_repair_expected=is_bot_authored and get_section("implement").auto and not is_handed_over,
        ready_when_green=is_bot_authored and awaits_checks,
        active_commands=tuple(job.request.command for job in jobs),
        case=case,
        is_case_expected=get_section("triage").auto or get_section("judge").auto,
        is_from_outsider=not is_bot_authored and not authors <= writers,
        is_approved_by_writer=any(
            _is_approval_current(approval, state, base_state, ci_hold) for approval in approvals
        ),
        approval_count=len(approvals),
        changes_requested_by=_list_change_requesters(reviews, writers),
        review_decision=queue_status.decision,
        open_thread_count=open_thread_count,
        protected_paths=tuple(sorted(protected_paths)),
        has_unknown_symlinks=is_automatic and trees is None,
        unlisted_file_count=max(pull.changed_files - MAX_LISTED_FILES, 0),
        checks=checks,
        expected_checks=state.checks | state.earlier_checks if is_in_grace_period else state.checks,
        is_in_grace_period=is_in_grace_period,
        rules=rules,
        left_to_github=settings.left_to_github,
        methods=_rank_methods(pull, rules, merge_options, settings.method),
        mergeable=pull.mergeable,
        mergeable_state=pull.mergeable_state,
        has_queue=rules.queue or queue_status.has_queue,
        is_queued=queue_status.queued,
        was_enqueued=state.was_enqueued,
    )


def _get_identity(pull: PullDetails) -> tuple[str, str, str]:
    return pull.state, pull.head.sha, pull.base.ref


def _rank_methods(
    pull: PullDetails, rules: BranchRules, options: RepositoryMergeOptions, preferred: MergeMethod
) -> tuple[MergeMethod, ...]:
    methods = [
        method
        for method in rules.methods
        if options.is_method_allowed(method) and (method != "rebase" or pull.can_be_rebased)
    ]
    methods.sort(key=lambda method: method != preferred)
    if pull.changed_files == 0:
        methods.sort(key=lambda method: method == "rebase")  # GitHub's rebase drops empty commits.
    return tuple(methods)


async def _fetch_rules_and_thread_count(
    github: RepositoryApi, pull: PullDetails
) -> tuple[BranchRules, int]:
    rules = await github.fetch_branch_rules(pull.base.ref)
    threads = await list_review_threads(github, pull.number) if rules.resolved_threads else []
    return rules, sum(1 for thread in threads if not thread.resolved)


async def _fetch_reviews_and_writers(
    github: RepositoryApi, pull: PullDetails
) -> tuple[list[PullReview], set[str]]:
    reviews = await github.list_effective_reviews(pull.number)
    actors = [pull.user.to_actor(), *(review.user.to_actor() for review in reviews)]
    return reviews, await github.filter_writers(actors)


async def _fetch_changed_paths(github: RepositoryApi, number: int, *, is_needed: bool) -> set[str]:
    return await github.list_changed_paths(number) if is_needed else set()


async def _fetch_trees(
    github: RepositoryApi, pull: PullDetails, *, is_needed: bool
) -> tuple[TreeWithSymlinks, TreeWithSymlinks] | None:
    """Return the trees of the base branch and the head, or None if either is too large to list."""
    if not is_needed:
        return None
    base_commit = await fetch_base_commit(github, pull)
    base, head = await asyncio.gather(
        fetch_tree_with_symlinks(github, base_commit),
        fetch_tree_with_symlinks(github, pull.head.sha),
    )
    return (base, head) if base and head else None


def _list_change_requesters(reviews: Sequence[PullReview], writers: set[str]) -> tuple[str, ...]:
    """Count writers and Apps. An App can review only where an administrator has installed it."""
    users = [review.user for review in reviews if review.state == "CHANGES_REQUESTED"]
    return tuple(user.login for user in users if user.login in writers or user.to_actor().is_bot)


def _get_approvable_from(state: MergeState, base_state: MergeBaseState) -> datetime | None:
    return max(filter(None, (state.approvable_from, base_state.changed_at)), default=None)


def _is_approval_current(
    approval: PullReview, state: MergeState, base_state: MergeBaseState, ci_hold: CiHold | None
) -> bool:
    """Return whether `approval` was given for the diff that would be merged now."""
    heads = (state.head, *state.earlier_heads)
    if approval.commit_id in heads:
        earliest = _get_approvable_from(state, base_state)
    elif ci_hold and any(
        approval.commit_id in ci_hold.get_equivalent_hold_commits(head) for head in heads
    ):
        # This approval released the hold, so it predates the head.
        earliest = base_state.changed_at
    else:
        return False
    if earliest is None:
        return True
    return approval.submitted_at is not None and approval.submitted_at >= earliest
