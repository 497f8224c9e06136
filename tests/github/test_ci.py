"""Selecting a commit's checks when a workflow has several runs, or a run has no check yet."""

import pytest

from app.domain.ci.status import compute_ci_status
from app.github.reads.ci import fetch_test_checks
from tests.support.scripts.merges import require_checks

TESTS = {"workflow": "Tests"}
LINT = {"workflow": "Lint"}
LABELLED = (LINT, {"label": "success"})


@pytest.mark.parametrize(
    ("workflows", "colour", "names"),
    [
        ([(TESTS, {"test": "cancelled"}), (TESTS, {"test": "success"})], "green", ["test"]),
        ([(TESTS, {"test": "failure"}), (TESTS, {"test": "success"})], "green", ["test"]),
        (
            [(TESTS, {"test (matrix)": "cancelled"}), (TESTS, {"test (linux)": "success"})],
            "green",
            ["test (linux)"],
        ),
        ([(TESTS, {"test": "cancelled"}), (TESTS, {})], "pending", ["Tests"]),
        ([(TESTS, {"test": "success"}), (TESTS, {"test": "failure"})], "red", ["test"]),
        (
            [(TESTS, {"test": "failure"}), (TESTS, {"test": "skipped", "label": "success"})],
            "red",
            ["test"],
        ),
        ([(TESTS, {"test": "failure"}), (LINT, {"test": "success"})], "red", ["test"]),
        (
            [
                (TESTS, {"test": "failure"}),
                (TESTS | {"event": "pull_request"}, {"test": "success"}),
            ],
            "red",
            ["test"],
        ),
        ([LABELLED, (TESTS, {})], "pending", ["Tests"]),
        (
            [LABELLED, (TESTS | {"halt": "action_required"}, {})],
            "pending",
            ["Tests (awaits approval to run)"],
        ),
        (
            [(TESTS | {"halt": "action_required"}, {}), (TESTS, {"test": "success"})],
            "green",
            ["test"],
        ),
        ([LABELLED, (TESTS | {"halt": "startup_failure"}, {})], "red", ["Tests (did not start)"]),
        ([LABELLED, (TESTS | {"halt": "failure"}, {})], "red", ["Tests (did not start)"]),
        ([LABELLED, (TESTS | {"halt": "skipped"}, {})], "green", ["label"]),
        ([(TESTS | {"halt": "cancelled"}, {}), (TESTS, {"test": "success"})], "green", ["test"]),
    ],
)
async def test_fetch_test_checks_counts_latest_and_queued_workflow_runs(
    repo, api, workflows, colour, names
):
    ci = repo.get_or_create_ci()
    sha = repo.branches["main"]
    for workflow, jobs in workflows:
        ci.start_workflow(sha, **workflow)
        for name, conclusion in jobs.items():
            await ci.report_check(sha, name, conclusion)

    result = compute_ci_status(await fetch_test_checks(api, sha))

    assert (result.colour, list(result.names)) == (colour, names)


async def report_run(repo, job, conclusion, **run_options):
    sha = repo.branches["main"]
    repo.get_or_create_ci().start_workflow(sha, f"Workflow {len(repo.check_suites)}", **run_options)
    await repo.get_or_create_ci().report_check(sha, job, conclusion)


async def get_ci_state(repo, api):
    return compute_ci_status(await fetch_test_checks(api, repo.branches["main"])).colour


OTHER_EVENTS = [
    "schedule",
    "workflow_dispatch",
    "dynamic",
    "workflow_run",
    "release",
    "issue_comment",
    "deployment",
]


@pytest.mark.parametrize("conclusion", ["failure", None])
async def test_fetch_test_checks_with_unsuccessful_runs_of_other_events_is_green(
    repo, api, conclusion
):
    await report_run(repo, "test", "success")
    for event in OTHER_EVENTS:
        await report_run(repo, "other", conclusion, event=event)
    repo.get_or_create_ci().start_workflow(repo.branches["main"], "Queued", event="schedule")
    repo.get_or_create_ci().start_workflow(
        repo.branches["main"], "Invalid", event="schedule", halt="startup_failure"
    )

    assert await get_ci_state(repo, api) == "green"


async def test_fetch_test_checks_with_only_passing_runs_of_other_events_is_empty(repo, api):
    for event in OTHER_EVENTS:
        await report_run(repo, "test", "success", event=event)

    assert await fetch_test_checks(api, repo.branches["main"]) == []


@pytest.mark.parametrize("event", ["push", "pull_request", "pull_request_target", "merge_group"])
async def test_fetch_test_checks_with_failed_test_event_reports_rerunnable_failure(
    repo, api, event
):
    await report_run(repo, "test", "failure", event=event)

    [check] = await fetch_test_checks(api, repo.branches["main"])

    assert check.has_failed
    assert check.is_rerunnable


async def test_fetch_test_checks_with_failed_tag_run_is_green(repo, api):
    await repo.add_user("maintainer").tag("v1.0.0")
    await report_run(repo, "test", "success")
    await report_run(repo, "publish", "failure", ref="v1.0.0")

    assert await get_ci_state(repo, api) == "green"


async def test_fetch_test_checks_with_push_to_another_branch_counts_without_rerun(repo, api):
    await report_run(repo, "deploy", "failure", ref="production")

    [check] = await fetch_test_checks(api, repo.branches["main"])

    assert check.has_failed
    assert not check.is_rerunnable


async def test_fetch_test_checks_with_required_manual_job_counts_without_rerun(repo, api):
    require_checks(repo, "acceptance")
    await report_run(repo, "acceptance", "failure", event="workflow_dispatch")

    [check] = await fetch_test_checks(api, repo.branches["main"])

    assert check.has_failed
    assert not check.is_rerunnable


async def test_fetch_test_checks_with_required_job_in_push_and_schedule_uses_push(repo, api):
    require_checks(repo, "test")
    await report_run(repo, "test", "success")
    await report_run(repo, "test", "failure", event="schedule")

    assert await get_ci_state(repo, api) == "green"


async def test_fetch_test_checks_with_run_started_between_requests_is_not_green(github, repo, api):
    github.faults.intercept(
        "checks/list-for-ref", lambda: report_run(repo, "test", "success", event="schedule")
    )

    assert await get_ci_state(repo, api) == "pending"


async def test_fetch_test_checks_without_actions_permission_counts_every_job(repo, api):
    repo.installation.permissions = {
        name: "read" for name in repo.installation.permissions if name != "actions"
    }
    await report_run(repo, "test", "failure")

    [check] = await fetch_test_checks(api, repo.branches["main"])

    assert check.has_failed
    assert not check.is_rerunnable


async def test_fetch_test_checks_with_cached_runs_makes_three_requests(github, repo, api):
    await report_run(repo, "test", "success")
    await get_ci_state(repo, api)
    request_count = len(github.exchanges)

    assert await get_ci_state(repo, api) == "green"
    assert len(github.exchanges) - request_count == 3
