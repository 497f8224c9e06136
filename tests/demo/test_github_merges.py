"""The simulator enforces branch rules on merges, independently of the product's merge gate."""

import pytest

from app.demo.github.state.records import SimulatedProtection
from tests.support.github_client import start_simulator
from tests.support.scripts.merges import require_checks, require_queue, require_reviews


@pytest.mark.parametrize(
    ("add_restriction", "state", "expected_message"),
    [
        (lambda repo: require_checks(repo, "deploy"), "blocked", 'Required status check "deploy"'),
        (lambda repo: require_checks(repo, "test", strict=True), "behind", "not up to date"),
        (lambda repo: require_reviews(repo, 1), "blocked", "approving review"),
        (
            lambda repo: repo.protections.update(main=SimulatedProtection(resolved_threads=True)),
            "blocked",
            "conversation",
        ),
        (lambda repo: repo.merge_methods.remove("merge"), "clean", "not allowed"),
        (require_queue, "clean", "through the merge queue"),
    ],
)
async def test_merge_violating_branch_rule_returns_405(add_restriction, state, expected_message):
    async with start_simulator() as api:
        pull = await api.maintainer.open_pull("topic", {"new.txt": "new\n"})
        await api.maintainer.push("main", {"other.txt": "other\n"})
        await api.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
        await api.repo.add_user("outsider").review(
            pull, event="APPROVE", comments=[("new.txt", 1, "Why?")]
        )
        add_restriction(api.repo)
        await api.request_json("GET pulls/1")
        await api.github.wait_until(lambda: pull.merges_cleanly[pull.base_and_head_shas])

        assert (await api.request_json("GET pulls/1"))["mergeable_state"] == state
        response = await api.call("PUT pulls/1/merge", {"sha": pull.head_sha})
        assert response.status_code == 405
        assert expected_message in response.json()["message"]
