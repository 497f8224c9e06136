"""Combining rulesets and classic branch protection."""

import pytest

from app.github.reads.branch_rules import BranchRules


def create_rule(rule_type, **parameters):
    return {"type": rule_type, **({"parameters": parameters} if parameters else {})}


@pytest.mark.parametrize(
    ("rules", "protection", "expected"),
    [
        (
            [create_rule("deletion"), create_rule("non_fast_forward")],
            {"lock_branch": {"enabled": False}},
            {},
        ),
        (
            [
                create_rule("required_status_checks", required_status_checks=[{"context": name}])
                for name in "ab"
            ],
            {"required_status_checks": {"contexts": ["c"]}},
            {"checks": {"a", "b", "c"}},
        ),
        (
            [
                create_rule(
                    "pull_request",
                    required_approving_review_count=1,
                    required_review_thread_resolution=True,
                )
            ],
            {"required_pull_request_reviews": {"required_approving_review_count": 2}},
            {"approvals": 2, "resolved_threads": True},
        ),
        (
            [
                create_rule("pull_request", allowed_merge_methods=["merge", other])
                for other in ("squash", "rebase")
            ],
            {},
            {"methods": ("merge",)},
        ),
        ([create_rule("required_linear_history")], {}, {"methods": ("squash", "rebase")}),
        (
            [],
            {"required_signatures": {"enabled": True}},
            {"signatures": True, "methods": ("squash", "merge")},
        ),
        (
            [create_rule("merge_queue")],
            {"lock_branch": {"enabled": True}},
            {"queue": True, "locked": True},
        ),
        (
            [create_rule("code_scanning"), create_rule("new_rule")],
            {},
            {"judged_by_github": ("code_scanning",), "unknown": ("new_rule",)},
        ),
    ],
)
def test_branch_rules_from_both_sources_use_stricter_rule(rules, protection, expected):
    assert BranchRules.from_responses(rules, protection) == BranchRules(**expected)
