"""The merge rules. Each is a pure function that yields the blockers of a `MergeSnapshot`."""

from collections.abc import Callable, Iterable, Iterator

from app.domain.ci.status import CiCheck, compute_ci_status
from app.domain.commands import HOLD_LABEL, REVIEW_CHECK_NAME
from app.domain.records.pulls.merge import BlockerWaitReason, MergeBlocker
from app.text.formatting import format_code_list, format_count
from app.text.markdown import format_code
from bots.merge.snapshot import MergeSnapshot

Blockers = Iterator[MergeBlocker]

RETRY_HINT = "say `/janitor merge`"
REPAIR_HINT = "Push a fix, or say `/janitor fix`."
WAIT_HINT = "Janitor waits for that."
# `unstable` refers to checks, which `check_ci` evaluates.
MERGEABLE_STATES = ("clean", "unstable", "has_hooks")
QUEUED_BLOCKER = MergeBlocker(
    rule="queue",
    cause="It is in the merge queue.",
    next_step="The queue merges it.",
    awaits="event",
)
# A blocker of one of these rules removes the pull request from the merge queue.
DEQUEUE_RULES = (
    "hold",
    "review",
    "changes",
    "case",
    "outsider",
    "protected",
    "unread",
    "rewound",
    "ci-hold",
)
MAX_LISTED_PATHS = 20


def find_blockers(snapshot: MergeSnapshot) -> list[MergeBlocker]:
    """Return the blockers, those that need a person first. An empty list permits the merge."""
    blockers = [blocker for rule in RULES for blocker in rule(snapshot)]
    if not blockers:
        blockers = list(check_mergeable_state(snapshot))
    return sorted(blockers, key=lambda blocker: not blocker.needs_person)


def check_repository(pull: MergeSnapshot) -> Blockers:
    if pull.archived:
        yield _create_blocker(
            "repository", "The repository is archived.", f"Unarchive it, then {RETRY_HINT}."
        )
    if pull.settings_error:
        cause = f"{format_code(pull.settings_error)} is not valid."
        yield _create_blocker("settings", cause, "Correct it, and merge that by hand.")
    if pull.base != pull.target_branch:
        cause = (
            f"It targets {format_code(pull.base)}, "
            f"and Janitor merges only into {format_code(pull.target_branch)}."
        )
        yield _create_blocker("branch", cause, "Change its base, or merge it by hand.")


def check_holds(pull: MergeSnapshot) -> Blockers:
    if pull.ci_hold:
        cause = "Its CI is held until a writer has read the diff."
        yield _create_blocker("ci-hold", cause, pull.ci_hold.next_step)
    elif pull.draft and pull.ready_when_green:
        yield _create_blocker("draft", "It is a draft until its checks pass.", WAIT_HINT, "event")
    elif pull.draft:
        yield _create_blocker("draft", "It is a draft.", "Mark it ready for review.")
    if HOLD_LABEL.name in pull.labels:
        cause = f"It has the label {format_code(HOLD_LABEL.name)}."
        yield _create_blocker("hold", cause, "Remove the label.")


def check_label_edits(pull: MergeSnapshot) -> Blockers:
    for edit in pull.untrusted_label_edits:
        action = "added" if edit.was_added else "removed"
        label = format_code(edit.label)
        if edit.login is None:
            cause = f"GitHub does not show yet who {action} the label {label}."
            yield _create_blocker("labels", cause, f"If that lasts, {RETRY_HINT}.", "github")
        else:
            login = format_code(edit.login)
            cause = f"The label {label} was {action} by {login}, who lacks write access."
            steps = "remove it and add it again" if edit.was_added else "add it and remove it again"
            yield _create_blocker("labels", cause, f"A writer can {steps}, or {RETRY_HINT}.")


def check_case(pull: MergeSnapshot) -> Blockers:
    case = pull.case
    awaits_admission = not (case.is_admitted or case.is_own) if case else pull.is_case_expected
    if case and case.is_declined:
        yield _create_blocker("case", "It was declined.", "`/janitor admit` overrides that.")
    elif case and case.is_snoozed:
        yield _create_blocker(
            "case", "It is snoozed.", "Janitor waits until the snooze ends.", "event"
        )
    elif pull.is_automatic and awaits_admission:
        remedy = "Wait for the decision, or say `/janitor admit`."
        yield _create_blocker("case", "It is not admitted yet.", remedy, "event")


def check_review(pull: MergeSnapshot) -> Blockers:
    if pull.active_commands:
        yield create_active_job_blocker(pull.active_commands)
    if pull.review == "blocked":
        remedy = f"{REPAIR_HINT} `/janitor dismiss` dismisses a finding."
        yield _create_repairable_blocker(pull, "review", "The review blocks it.", remedy)
    elif pull.review == "none":
        cause = "This revision has no certificate or waiver."
        # A failed review check means that the review did not finish or did not start.
        has_review_failed = any(
            check.has_failed for check in pull.checks if _is_review_check(check)
        )
        if "review" in pull.active_commands or (pull.is_review_expected and not has_review_failed):
            yield _create_blocker("review", cause, "Janitor waits for the review.", "event")
        else:
            yield _create_blocker(
                "review", cause, "Say `/janitor review`, or `/janitor waive REASON`."
            )


def create_active_job_blocker(commands: Iterable[str]) -> MergeBlocker:
    cause = f"Janitor's {_format_names(commands)} is in progress."
    return _create_blocker("working", cause, WAIT_HINT, "event")


def check_approvals(pull: MergeSnapshot) -> Blockers:
    if pull.changes_requested_by or pull.review_decision == "CHANGES_REQUESTED":
        reviewers = _format_names(pull.changes_requested_by) or "a reviewer"
        cause = f"Changes are requested by {reviewers}."
        yield _create_blocker("changes", cause, "Have them approve it, or dismiss that review.")
    if pull.approval_count < pull.rules.approvals:
        required = format_count(pull.rules.approvals, "approval")
        cause = f"It has {pull.approval_count} of the {required} that the branch requires."
        yield _create_blocker("approvals", cause, "Have someone with write access approve it.")
    elif pull.review_decision == "REVIEW_REQUIRED":
        cause = (
            "The branch requires a further approval, "
            "such as a code owner's or one of the latest push."
        )
        yield _create_blocker("approvals", cause, "GitHub's merge box says whose.")
    if pull.rules.resolved_threads and pull.open_thread_count:
        threads = format_count(pull.open_thread_count, "unresolved thread")
        cause = f"It has {threads}, and the branch allows none."
        yield _create_blocker("threads", cause, "Resolve each.")


def check_automatic_merge(pull: MergeSnapshot) -> Blockers:
    """Apply the rules that a writer's command skips, because the command approves the revision."""
    if not pull.is_automatic:
        return
    command_hint = f"say `/janitor merge {pull.head}`"
    is_from_outsider_issue = (
        pull.is_bot_authored and pull.case is not None and pull.case.needs_writer_approval
    )
    if (pull.is_from_outsider or is_from_outsider_issue) and not pull.is_approved_by_writer:
        if pull.is_from_outsider:
            cause = "It is an outsider's code."
        else:
            cause = "It originates from an outsider's issue that no writer admitted."
        remedy = f"A writer must approve this revision, or {command_hint}."
        yield _create_blocker("outsider", cause, remedy)
    if pull.unread_paths and not pull.is_approved_by_writer:
        cause = f"The review did not read {format_code_list(pull.unread_paths, MAX_LISTED_PATHS)}."
        remedy = f"A writer must check that and approve this revision, or {command_hint}."
        yield _create_blocker("unread", cause, remedy)
    if pull.removed_commit:
        # An approval is not enough: GitHub's diff may still omit these commits.
        base = format_code(pull.base)
        cause = f"It would restore {pull.removed_commit}, which was force-pushed off {base}."
        yield _create_blocker(
            "rewound", cause, f"Rebase it without that commit, or {command_hint}."
        )
    if pull.protected_paths:
        cause = f"It changes the protected {_format_names(pull.protected_paths)}."
        yield _create_blocker("protected", cause, f"Read that, then {command_hint}.")
    elif pull.unlisted_file_count:
        files = format_count(pull.unlisted_file_count, "file")
        cause = f"GitHub leaves {files} out of its list, so a protected one may be changed."
        yield _create_blocker("protected", cause, f"Read it, then {command_hint}.")
    elif pull.has_unknown_symlinks:
        cause = (
            "The repository is too large to list its symlinks, "
            "so the target of a protected one may be changed."
        )
        yield _create_blocker("protected", cause, f"Read it, then {command_hint}.")


def check_ci(pull: MergeSnapshot) -> Blockers:
    checks = pull.checks
    awaited_names = pull.rules.checks | pull.expected_checks
    if pull.review != "passed":  # `check_review` reports that, so skip the review's own check.
        checks = [check for check in checks if not _is_review_check(check)]
        awaited_names = awaited_names - {REVIEW_CHECK_NAME}
    status = compute_ci_status(checks, awaited_names)
    names = _format_names(status.names)

    if status.colour == "red":
        if any(check.is_code_failure or (check.is_own and check.has_failed) for check in checks):
            remedy = f"{REPAIR_HINT} If it is flaky, run it again."
            yield _create_repairable_blocker(pull, "checks", f"Failed: {names}.", remedy)
        else:
            yield _create_blocker(
                "checks", f"Did not pass: {names}.", "See why on GitHub, then run it again."
            )
    elif status.colour == "pending":
        has_only_own_checks = all(check.is_own for check in checks)
        if status.names:
            remedy = "Janitor waits. If one never starts, run it by hand."
            yield _create_blocker("pending", f"No result yet from {names}.", remedy, "event")
        elif pull.is_in_grace_period and (pull.is_automatic or has_only_own_checks):
            cause = "Its checks may not have started."
            yield _create_blocker("pending", cause, "Janitor waits for them to start.", "event")
        elif pull.is_automatic:
            cause = "No check but Janitor's own has passed, and an automatic merge needs one."
            yield _create_blocker("evidence", cause, f"Add a check, or {RETRY_HINT}.")


def check_branch_rules(pull: MergeSnapshot) -> Blockers:
    if pull.rules.locked:
        cause = f"{format_code(pull.base)} is locked."
        yield _create_blocker("rules", cause, f"Unlock it, then {RETRY_HINT}.")
    unknown_rules = [rule for rule in pull.rules.unknown if rule not in pull.left_to_github]
    if unknown_rules:
        cause = f"Janitor does not know the branch's rule {_format_names(unknown_rules)}."
        remedy = "Merge it by hand, or list the rule in `merge.left_to_github`."
        yield _create_blocker("rules", cause, remedy)
    if not (pull.methods or pull.has_queue):
        cause = (
            "No merge method suits the repository, the branch's rules and these commits at once."
        )
        yield _create_blocker("rules", cause, f"Allow one, then {RETRY_HINT}.")


def check_conflicts(pull: MergeSnapshot) -> Blockers:
    if pull.mergeable is False:
        cause = f"It conflicts with {format_code(pull.base)}."
        yield _create_repairable_blocker(pull, "conflict", cause, REPAIR_HINT)


def check_queue_removal(pull: MergeSnapshot) -> Blockers:
    if pull.was_enqueued and not pull.is_queued:
        remedy = f"Its timeline says why. Push a fix, or {RETRY_HINT} to have it join again."
        yield _create_blocker("queue", "It was removed from the merge queue.", remedy)


def check_mergeable_state(pull: MergeSnapshot) -> Blockers:
    """Apply GitHub's own verdict. It gives no reason, so it is used only if no other rule blocks.

    The gate must check it, because GitHub lets an App on a bypass list merge regardless. A merge
    queue enforces the rules for everyone.
    """
    if pull.is_queued:
        yield QUEUED_BLOCKER
    elif pull.mergeable is None or pull.mergeable_state == "unknown":
        cause = "GitHub has not computed whether it can be merged."
        yield _create_blocker("github", cause, f"If that lasts, {RETRY_HINT}.", "github")
    elif pull.mergeable_state not in (*MERGEABLE_STATES, "behind") and not pull.has_queue:
        rule_types = [*pull.rules.judged_by_github, *pull.rules.unknown]
        if pull.rules.signatures:
            rule_types.append("required_signatures")
        suffix = f", perhaps for the rule {_format_names(rule_types)}" if rule_types else ""
        cause = f"GitHub reports it as {format_code(pull.mergeable_state)}{suffix}."
        remedy = f"Meet the requirements in its merge box, then {RETRY_HINT}."
        yield _create_blocker("github", cause, remedy, "github")


RULES: tuple[Callable[[MergeSnapshot], Blockers], ...] = (
    check_repository,
    check_holds,
    check_label_edits,
    check_case,
    check_review,
    check_approvals,
    check_automatic_merge,
    check_ci,
    check_branch_rules,
    check_conflicts,
    check_queue_removal,
)


def _create_blocker(
    rule: str, cause: str, next_step: str, awaits: BlockerWaitReason = "person"
) -> MergeBlocker:
    return MergeBlocker(rule=rule, cause=cause, next_step=next_step, awaits=awaits)


def _create_repairable_blocker(
    pull: MergeSnapshot, rule: str, cause: str, manual_remedy: str
) -> MergeBlocker:
    if pull.is_repair_expected or not {"fix", "repair"}.isdisjoint(pull.active_commands):
        return _create_blocker(rule, cause, "Janitor tries to repair it.", "event")
    return _create_blocker(rule, cause, manual_remedy)


def _is_review_check(check: CiCheck) -> bool:
    return check.is_own and check.name == REVIEW_CHECK_NAME


def _format_names(names: Iterable[str]) -> str:
    return format_code_list(dict.fromkeys(names))
