"""Evaluates a pull request against its base branch's rulesets and classic protection."""

from typing import Any

from app.demo.github.state.records import SimulatedProtection, SimulatedPull, SimulatedReview

_PASSING_CONCLUSIONS = ("success", "neutral", "skipped")
_WRITE_ROLES = ("write", "maintain", "admin")
# The simulator cannot satisfy these rules, so they block every merge.
_UNSATISFIABLE_RULES = ("update", "required_deployments", "code_scanning", "workflows")


def has_merge_queue(pull: SimulatedPull) -> bool:
    return bool(_list_rule_parameters(pull, "merge_queue")) or _get_protection(pull).queue


def is_method_allowed(pull: SimulatedPull, method: str) -> bool:
    requires_linear_history = (
        bool(_list_rule_parameters(pull, "required_linear_history")) or _get_protection(pull).linear
    )
    is_allowed_by_rules = all(
        method in rule.get("allowed_merge_methods", [method])
        for rule in _list_rule_parameters(pull, "pull_request")
    )
    is_forbidden = (method == "merge" and requires_linear_history) or (
        method == "rebase" and _needs_signatures(pull)
    )
    return method in pull.repository.merge_methods and is_allowed_by_rules and not is_forbidden


def get_review_decision(pull: SimulatedPull) -> str | None:
    """Return GraphQL's `reviewDecision`, or None if the branch requires no approval."""
    rules = _list_rule_parameters(pull, "pull_request")
    required_count = max(
        [
            _get_protection(pull).approvals or 0,
            *(rule["required_approving_review_count"] for rule in rules),
        ]
    )
    if not required_count:
        return None
    reviews = _list_effective_reviews(pull)
    if any(review.state == "CHANGES_REQUESTED" for review in reviews):
        return "CHANGES_REQUESTED"
    if any(
        rule["dismiss_stale_reviews_on_push"] or rule["require_last_push_approval"]
        for rule in rules
    ):
        reviews = [review for review in reviews if review.commit_id == pull.head_sha]
    return "APPROVED" if len(reviews) >= required_count else "REVIEW_REQUIRED"


def list_violations(pull: SimulatedPull) -> list[str]:
    """Return a message for each unmet rule.

    An outdated branch, the merge method and the merge queue are checked separately.
    """
    violations = []
    if get_review_decision(pull) not in (None, "APPROVED"):
        violations.append("An approving review is required by reviewers with write access.")
    requires_resolved_threads = _get_protection(pull).resolved_threads or any(
        rule["required_review_thread_resolution"]
        for rule in _list_rule_parameters(pull, "pull_request")
    )
    if requires_resolved_threads and not all(thread.resolved for thread in pull.threads):
        violations.append("A conversation must be resolved before this pull request can be merged.")
    has_unsigned_commits = not pull.repository.site.verified_commits.issuperset(pull.commits)
    if _needs_signatures(pull) and has_unsigned_commits:
        violations.append("Commits must have verified signatures.")
    violations.extend(
        f"The rule {rule_type} is not met."
        for rule_type in _UNSATISFIABLE_RULES
        if _list_rule_parameters(pull, rule_type)
    )
    return violations + list_unmet_checks(pull, pull.head_sha)


def list_unmet_checks(pull: SimulatedPull, sha: str) -> list[str]:
    rules = _list_rule_parameters(pull, "required_status_checks")
    required = [
        *_get_protection(pull).checks,
        *(check["context"] for rule in rules for check in rule["required_status_checks"]),
    ]
    results = _list_check_results(pull, sha)
    passed_names = {name for name, _ in results} - {name for name, passed in results if not passed}
    return [
        f'Required status check "{name}" is expected.'
        for name in required
        if name not in passed_names
    ]


def needs_branch_update(pull: SimulatedPull) -> bool:
    rules = _list_rule_parameters(pull, "required_status_checks")
    protection = _get_protection(pull)
    strict = any(
        rule["strict_required_status_checks_policy"] and rule["required_status_checks"]
        for rule in rules
    )
    requires_up_to_date = strict or (protection.strict and bool(protection.checks))
    return requires_up_to_date and pull.base_and_head_shas in pull.behind_at


def get_mergeable_state(pull: SimulatedPull, mergeable: bool | None) -> str:
    states = {
        "unknown": mergeable is None,
        "dirty": not mergeable,
        "draft": pull.draft,
        "behind": needs_branch_update(pull) and not has_merge_queue(pull),
        "blocked": bool(list_violations(pull)),
        "unstable": not all(passed for _, passed in _list_check_results(pull, pull.head_sha)),
    }
    return next((state for state, applies in states.items() if applies), "clean")


def _list_check_results(pull: SimulatedPull, sha: str) -> list[tuple[str, bool]]:
    """Return the name and success of the latest result of each check run and status on `sha`."""
    repo = pull.repository
    runs = {
        run.name: run.conclusion in _PASSING_CONCLUSIONS
        for run in repo.check_runs
        if run.head_sha == sha
    }
    statuses = {
        status.context: status.state == "success" for status in repo.statuses if status.sha == sha
    }
    return [*runs.items(), *statuses.items()]


def _list_effective_reviews(pull: SimulatedPull) -> list[SimulatedReview]:
    latest = {review.author: review for review in pull.reviews if review.state != "COMMENTED"}
    roles = pull.repository.roles
    return [
        review
        for author, review in latest.items()
        if roles.get(author, "").rpartition(":")[2] in _WRITE_ROLES
    ]


def _needs_signatures(pull: SimulatedPull) -> bool:
    return (
        bool(_list_rule_parameters(pull, "required_signatures")) or _get_protection(pull).signatures
    )


def _list_rule_parameters(pull: SimulatedPull, rule_type: str) -> list[dict[str, Any]]:
    return [
        rule.parameters for rule in pull.repository.list_rules(pull.base) if rule.type == rule_type
    ]


def _get_protection(pull: SimulatedPull) -> SimulatedProtection:
    return pull.repository.protections.get(pull.base, SimulatedProtection())
