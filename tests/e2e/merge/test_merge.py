"""The gate, against a GitHub that enforces its own rules."""

import asyncio
import math

import pytest

from app.demo.github.state.records import SimulatedProtection
from tests.support.scripts.merges import (
    MANUAL_MERGE_SETTINGS,
    PLAIN_FILES,
    list_gate_comments,
    open_mergeable_pull,
    request_merge,
    require_checks,
    require_queue,
    require_reviews,
    wait_for_next_second,
    waive_reviews,
)
from tests.support.scripts.reviews import (
    build_finding,
    get_review_result,
    script_review,
)

MERGE_ALL_SETTINGS = "merge: {policy: all, wait_for_checks: 0}\n"
MERGE_OPERATION = "pulls/merge"
UPDATE_BRANCH_OPERATION = "pulls/update-branch"


async def wait_until(scenario, condition):
    """Wait for `condition`, which may depend on a gate timer that the scenario does not await."""
    await scenario.github.wait_until(condition)
    await scenario.wait_until_idle()


async def has_gate_comment(scenario, pull, expected_text):
    await wait_until(
        scenario, lambda: any(expected_text in body for body in list_gate_comments(pull)[-1:])
    )


def count_calls(scenario, operation):
    own_pull = f"/repos/{scenario.repo.full_name}/"
    return [
        entry
        for entry in scenario.github.exchanges
        if entry.operation == operation and own_pull in entry.path
    ]


async def test_merge_command_with_blockers_waits_and_updates_one_comment(scenario):
    pull = await open_mergeable_pull(scenario, green=False)
    require_checks(scenario.repo, "deploy")
    require_reviews(scenario.repo, 1, threads=True)
    colleague = scenario.repo.add_user("colleague", role="write")
    minor_finding = await scenario.outsider.review(
        pull, "No.", event="REQUEST_CHANGES", comments=[("b.txt", 1, "Why?")]
    )
    await scenario.maintainer.label(pull, "janitor:hold")
    await wait_for_next_second()
    await scenario.post_command("/janitor merge", on=pull)
    await scenario.assert_writes("eyes", "comment")

    assert "janitor:hold" in scenario.repo.labels
    assert list_gate_comments(pull)[0].split("\n\n")[1].splitlines() == [
        "- ❌ It has the label `janitor:hold`. Remove the label.",
        "- ❌ It has 0 of the 1 approval that the branch requires. "
        "Have someone with write access approve it.",
        "- ❌ It has 1 unresolved thread, and the branch allows none. Resolve each.",
        "- ⏳ No result yet from `deploy`, `test`. Janitor waits. If one never starts, "
        "run it by hand.",
    ]

    await scenario.maintainer.unlabel(pull, "janitor:hold")
    await colleague.review(pull, event="APPROVE")
    await colleague.resolve(minor_finding.comments[0])
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.assert_writes()
    await scenario.repo.get_or_create_ci("deployer").report_status(
        pull.head_sha, "deploy", "success"
    )
    await has_gate_comment(scenario, pull, "Merged")
    await scenario.assert_writes(MERGE_OPERATION)

    assert [call.request for call in count_calls(scenario, MERGE_OPERATION)] == [
        {"sha": pull.head_sha, "merge_method": "squash"}
    ]
    assert list_gate_comments(pull) == [
        f"**merge** · ✅ Merged {pull.head_sha} into `main` (squash)."
    ]
    assert "topic" in scenario.repo.branches
    assert not scenario.model.turns


async def test_merge_command_for_other_revision_does_not_merge(scenario):
    pull = await open_mergeable_pull(scenario)
    old = pull.head_sha
    async with scenario.github.webhooks.hold_deliveries(reverse=True):
        await scenario.maintainer.comment(pull, "/janitor merge")
        await scenario.maintainer.push("topic", {"b.txt": "three\n"})
    await scenario.assert_writes("eyes", "comment")
    assert "may be newer than your comment" in pull.app_comments[-1].body

    for text, answer in [
        (old, "is not the head"),
        ("after Friday", "takes a commit's SHA or nothing"),
    ]:
        await scenario.post_command(f"/janitor merge {text}", on=pull)
        await scenario.assert_writes("eyes", "comment")
        assert answer in pull.app_comments[-1].body
        assert f"`/janitor merge {pull.head_sha}`" in pull.app_comments[-1].body


async def test_merge_command_concurrent_push_expires_without_merging(scenario):
    pull = await open_mergeable_pull(scenario)
    scenario.github.faults.intercept(
        MERGE_OPERATION, lambda: scenario.maintainer.push("topic", {"b.txt": "unread\n"})
    )
    await request_merge(scenario, pull)
    await has_gate_comment(scenario, pull, "has changed. Say")
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await waive_reviews(scenario, pull)

    assert [call.status for call in count_calls(scenario, MERGE_OPERATION)] == [409]
    assert await scenario.repo.read_file("topic", "b.txt") == b"unread\n"


async def test_merge_command_after_stop_is_cancelled(scenario):
    pull = await open_mergeable_pull(scenario, green=False)
    await request_merge(scenario, pull)
    await scenario.post_command("/janitor stop", on=pull)
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.assert_writes(*("eyes", "comment") * 2)

    assert "has withdrawn this command" in list_gate_comments(pull)[0]


async def test_merge_applied_despite_502_is_not_repeated(scenario):
    pull = await open_mergeable_pull(scenario)
    # On the free plan, rulesets and protection return 403, which means that there are none.
    scenario.repo.free_plan = True
    scenario.github.faults.fail(MERGE_OPERATION, after=True)
    await request_merge(scenario, pull)
    await has_gate_comment(scenario, pull, "✅ Merged")
    scenario.take_new_writes()

    assert pull.merged
    assert len(count_calls(scenario, MERGE_OPERATION)) == len(list_gate_comments(pull)) == 1


@pytest.mark.parametrize("status", [403, 404])
async def test_gate_unreadable_branch_protection_blocks(scenario, status):
    pull = await open_mergeable_pull(scenario)
    scenario.github.faults.fail("repos/get-branch-protection", status, times=math.inf)
    await request_merge(scenario, pull)
    await scenario.assert_writes("eyes", "comment")

    assert "cannot read all that a merge depends on" in list_gate_comments(pull)[0]


async def test_gate_single_allowed_method_is_used(scenario):
    repo = await scenario.create_repository(
        PLAIN_FILES, settings="merge: {method: rebase, wait_for_checks: 0}\n"
    )
    pulls = [
        await scenario.maintainer.open_pull(name, {name: "new\n"})
        for name in ("first", "second", "third")
    ]
    await waive_reviews(scenario, *pulls)
    for pull, restrict in zip(
        pulls,
        [
            lambda: None,
            lambda: (
                repo.merge_methods.remove("rebase"),
                repo.protections.update(main=SimulatedProtection(linear=True)),
            ),
            lambda: (
                repo.protections.clear(),
                require_reviews(repo, allowed_merge_methods=["merge", "rebase"]),
            ),
        ],
        strict=True,
    ):
        restrict()
        await request_merge(scenario, pull)
        await has_gate_comment(scenario, pull, "Merged")
        await scenario.assert_writes("eyes", "comment", MERGE_OPERATION)

    assert [call.request["merge_method"] for call in count_calls(scenario, MERGE_OPERATION)] == [
        "rebase",
        "squash",
        "merge",
    ]
    assert [await repo.read_file("main", name) for name in ("first", "second", "third")] == [
        b"new\n"
    ] * 3


async def test_gate_check_missing_during_rerun_waits(scenario):
    pull = await open_mergeable_pull(scenario, MERGE_ALL_SETTINGS, green=False)
    ci = scenario.repo.get_or_create_ci()
    failed = await ci.report_check(pull.head_sha, "test", "failure")
    await ci.report_check(pull.head_sha, "docs", "skipped")
    await scenario.assert_writes()

    scenario.repo.check_runs.remove(failed)
    failed.suite.runs.remove(failed)
    await ci.report_check(pull.head_sha, "lint", "success")
    await scenario.assert_writes()

    await ci.report_check(pull.head_sha, "test", "success")
    await wait_until(scenario, lambda: pull.merged)
    await scenario.assert_writes(MERGE_OPERATION)


async def test_gate_outsider_pull_requires_writer_approval_of_head(scenario):
    await scenario.create_repository(PLAIN_FILES, settings=MERGE_ALL_SETTINGS)
    pull = await scenario.outsider.open_pull("topic", {"b.txt": "two\n"}, fork=True)
    await scenario.maintainer.comment(pull, "/janitor admit")
    await scenario.maintainer.review(pull, event="APPROVE")
    await scenario.wait_until_idle()
    await wait_for_next_second()
    await scenario.outsider.push("topic", {"b.txt": "unread\n"}, fork=True)
    pull.reviews[0].commit_id = pull.head_sha  # as GitHub may show it
    await scenario.repo.add_user("accomplice", role="read").review(pull, event="APPROVE")
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await waive_reviews(scenario, pull)
    assert not pull.merged
    assert "It is an outsider's code." in list_gate_comments(pull)[-1]

    await scenario.maintainer.review(pull, event="APPROVE")
    await wait_until(scenario, lambda: pull.merged)
    await scenario.assert_writes(MERGE_OPERATION)


async def test_gate_renamed_protected_path_requires_command(scenario):
    await scenario.create_repository(
        PLAIN_FILES | {"AGENTS.md": "Be careful.\n"}, settings=MERGE_ALL_SETTINGS
    )
    pull = await scenario.maintainer.open_pull(
        "topic", {"AGENTS.md": None, "notes.md": "Be careful.\n"}
    )
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await waive_reviews(scenario, pull)
    assert not pull.merged
    assert "It changes the protected `AGENTS.md`." in list_gate_comments(pull)[-1]

    await request_merge(scenario, pull)
    await wait_until(scenario, lambda: pull.merged)
    await scenario.assert_writes("eyes", "comment", MERGE_OPERATION)


async def test_merge_queue_dequeues_on_hold_and_does_not_rejoin_after_removal(
    scenario,
):
    pull = await open_mergeable_pull(scenario)
    require_checks(scenario.repo, "test")
    require_queue(scenario.repo)
    await request_merge(scenario, pull)
    await has_gate_comment(scenario, pull, "It is in the merge queue.")
    await scenario.assert_writes("eyes", "comment", "mutation")

    await scenario.maintainer.label(pull, "janitor:hold")
    await scenario.assert_writes("mutation")
    assert pull.merge_group_ref is None
    await scenario.maintainer.unlabel(pull, "janitor:hold")
    await scenario.assert_writes("mutation")

    await scenario.maintainer.process_merge_group(pull)
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "lint", "success")
    await scenario.assert_writes()
    assert "It was removed from the merge queue." in list_gate_comments(pull)[0]

    await request_merge(scenario, pull)
    await scenario.repo.get_or_create_ci().report_check(
        scenario.repo.git.refs[pull.merge_group_ref], "test", "success"
    )
    await scenario.maintainer.process_merge_group(pull)
    await scenario.assert_writes("eyes", "comment", "mutation")
    assert "✅ Merged" in list_gate_comments(pull)[1]
    assert not count_calls(scenario, MERGE_OPERATION)


async def test_gate_branch_update_keeps_command_and_certificate(
    scenario,
):
    repo = await scenario.create_repository(PLAIN_FILES, settings=MANUAL_MERGE_SETTINGS)
    repo.protections["main"] = SimulatedProtection(checks=("test",), strict=True)
    script_review(scenario.model)
    pull = await scenario.maintainer.open_pull("topic", {"b.py": "two = 2\n"})
    reviewed = pull.head_sha
    await repo.get_or_create_ci().report_check(reviewed, "test", "success")
    await scenario.post_command("/janitor review", on=pull)
    await scenario.maintainer.push("main", {"a.txt": "moved\n"})
    await scenario.assert_writes("eyes", "check")

    await request_merge(scenario, pull)
    await has_gate_comment(scenario, pull, "No result yet from `test`")
    assert get_review_result(pull)[0] == "success"
    await repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await has_gate_comment(scenario, pull, "Merged")
    await scenario.assert_writes(
        "eyes", "comment", UPDATE_BRANCH_OPERATION, "check", MERGE_OPERATION
    )

    assert pull.head_sha != reviewed
    assert len(scenario.model.turns) == 1


async def test_gate_merges_bottom_of_stack_asynchronously(scenario):
    pull = await open_mergeable_pull(scenario)
    pull.stack = [pull]
    await request_merge(scenario, pull)
    await has_gate_comment(scenario, pull, "Merged")
    await scenario.assert_writes("eyes", "comment", "pulls/merge-async")

    assert pull.merged


async def test_gate_push_during_branch_update_expires_command(scenario):
    pull = await open_mergeable_pull(scenario)
    require_checks(scenario.repo, "test", strict=True)
    await scenario.maintainer.push("main", {"a.txt": "moved\n"})
    scenario.github.faults.intercept(
        UPDATE_BRANCH_OPERATION, lambda: scenario.maintainer.push("topic", {"b.txt": "unread\n"})
    )
    scenario.github.faults.fail(
        UPDATE_BRANCH_OPERATION, 504
    )  # so Janitor sees only that the head has moved
    await request_merge(scenario, pull)
    await has_gate_comment(scenario, pull, "has changed. Say")
    await scenario.assert_writes("eyes", "comment")


async def test_gate_update_without_workflows_permission_is_tried_once(scenario):
    pull = await open_mergeable_pull(scenario)
    require_checks(scenario.repo, "test", strict=True)
    await scenario.maintainer.push("main", {".github/workflows/ci.yml": "on: push\n"})
    await request_merge(scenario, pull)
    await has_gate_comment(scenario, pull, "give the App the Workflows permission")
    await asyncio.gather(
        *(
            scenario.repo.get_or_create_ci().report_check(pull.head_sha, name, "success")
            for name in ("lint", "docs")
        )
    )
    await scenario.assert_writes("eyes", "comment")

    assert [call.status for call in count_calls(scenario, UPDATE_BRANCH_OPERATION)] == [403]


@pytest.mark.parametrize(
    "settings",
    [
        MANUAL_MERGE_SETTINGS,
        "merge: {policy: bot}\n",
        MERGE_ALL_SETTINGS.replace("}", ", shadow: true}"),
    ],
)
async def test_gate_pull_outside_policy_is_ignored(scenario, settings):
    pull = await open_mergeable_pull(scenario, settings, green=False)
    read = len(count_calls(scenario, "checks/list-suites-for-ref"))
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.assert_writes()

    assert not pull.merged
    assert "shadow" in settings or len(count_calls(scenario, "checks/list-suites-for-ref")) == read


async def test_gate_changed_block_at_applies_to_earlier_reviews(scenario):
    def format_settings(block_at):
        return f"{MERGE_ALL_SETTINGS}review: {{auto: true, debounce: 0, block_at: {block_at}}}"

    script_review(scenario.model, build_finding("It says two", "b.txt", 1, "P2"))
    await scenario.create_repository(PLAIN_FILES, settings=format_settings("P1"))
    pull = await scenario.maintainer.open_pull("topic", {"b.txt": "two\n"})
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", None)
    await scenario.assert_writes("check", "review")
    assert get_review_result(pull)[0] == "success"

    await scenario.maintainer.push("main", {".github/janitor.yml": format_settings("P2")})
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await wait_until(scenario, lambda: list_gate_comments(pull))
    await scenario.assert_writes("check", "comment")
    assert get_review_result(pull) == ("failure", "1 blocking finding (not tested).")
    assert not pull.merged

    await scenario.maintainer.push("main", {".github/janitor.yml": format_settings("P1")})
    await wait_until(scenario, lambda: pull.merged)
    await scenario.assert_writes("check", MERGE_OPERATION)
    assert len(scenario.model.turns) == 2


async def test_gate_workflow_startup_failure_blocks(scenario):
    pull = await open_mergeable_pull(scenario)
    scenario.repo.get_or_create_ci().start_workflow(pull.head_sha, "Tests", halt="startup_failure")

    await request_merge(scenario, pull)

    await has_gate_comment(scenario, pull, "Did not pass: `Tests (did not start)`.")
    await scenario.assert_writes("eyes", "comment")
