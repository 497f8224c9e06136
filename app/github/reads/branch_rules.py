"""Combines a branch's rulesets and classic branch protection.

Both apply, so the stricter rule wins.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from app.core.model import Model

MergeMethod = Literal["squash", "merge", "rebase"]
MERGE_METHODS: tuple[MergeMethod, ...] = ("squash", "merge", "rebase")

PARSED_RULE_TYPES = {
    "required_status_checks",
    "pull_request",
    "required_linear_history",
    "required_signatures",
    "merge_queue",
}
IRRELEVANT_RULE_TYPES = {
    "creation",
    "deletion",
    "non_fast_forward",
    "tag_name_pattern",
    "copilot_code_review",
}
# Only GitHub can evaluate these rules. It reports a pull request as `blocked` while one is unmet.
GITHUB_EVALUATED_RULE_TYPES = {
    *(
        "update",
        "required_deployments",
        "workflows",
        "code_scanning",
        "code_quality",
        "code_coverage",
    ),
    *(
        "commit_message_pattern",
        "commit_author_email_pattern",
        "committer_email_pattern",
        "branch_name_pattern",
    ),
    *(
        "file_path_restriction",
        "file_extension_restriction",
        "max_file_path_length",
        "max_file_size",
    ),
    "license_compliance_scanning",
}


class BranchRules(Model):
    checks: frozenset[str] = frozenset()
    approvals: int = 0
    resolved_threads: bool = False
    signatures: bool = False
    methods: tuple[MergeMethod, ...] = MERGE_METHODS
    queue: bool = False
    locked: bool = False
    judged_by_github: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()

    @classmethod
    def from_responses(
        cls, rules: Sequence[Mapping[str, Any]], protection: Mapping[str, Any]
    ) -> BranchRules:
        """Combine the responses of the branch rules and branch protection endpoints."""
        rule_types = {rule["type"] for rule in rules}

        def list_parameters(rule_type: str, name: str) -> list[Any]:
            matching_rules = [rule for rule in rules if rule["type"] == rule_type]
            values = [rule.get("parameters", {}).get(name) for rule in matching_rules]
            return [value for value in values if value is not None]

        def get_protection(section: str, key: str = "enabled") -> Any:
            return (protection.get(section) or {}).get(key)

        check_names = set(get_protection("required_status_checks", "contexts") or ())
        for checks in list_parameters("required_status_checks", "required_status_checks"):
            check_names.update(check["context"] for check in checks)

        approval_counts = [
            get_protection("required_pull_request_reviews", "required_approving_review_count") or 0,
            *list_parameters("pull_request", "required_approving_review_count"),
        ]
        thread_resolution_flags = [
            get_protection("required_conversation_resolution"),
            *list_parameters("pull_request", "required_review_thread_resolution"),
        ]
        requires_signatures = "required_signatures" in rule_types or bool(
            get_protection("required_signatures")
        )

        allowed_methods = set(MERGE_METHODS).intersection(
            *list_parameters("pull_request", "allowed_merge_methods")
        )
        if "required_linear_history" in rule_types or get_protection("required_linear_history"):
            allowed_methods.discard("merge")
        if requires_signatures:  # GitHub cannot sign the commits that a rebase merge creates.
            allowed_methods.discard("rebase")

        known_types = PARSED_RULE_TYPES | IRRELEVANT_RULE_TYPES | GITHUB_EVALUATED_RULE_TYPES
        return cls(
            checks=frozenset(check_names),
            approvals=max(approval_counts),
            resolved_threads=any(thread_resolution_flags),
            signatures=requires_signatures,
            methods=tuple(method for method in MERGE_METHODS if method in allowed_methods),
            queue="merge_queue" in rule_types,
            locked=bool(get_protection("lock_branch")),
            judged_by_github=tuple(sorted(rule_types & GITHUB_EVALUATED_RULE_TYPES)),
            unknown=tuple(sorted(rule_types - known_types)),
        )
