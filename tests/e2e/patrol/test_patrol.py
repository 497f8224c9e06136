import json

from app.demo.model import Hang, ReturnHttpStatus, RunShell, WriteFiles
from tests.support.scripts import patrol, refactor

RERUN = "actions/re-run-workflow-failed-jobs"
BREAK = {"price.sh": refactor.BROKEN_PRICE}


async def push_breaking_commit(scenario, files=BREAK, settings=patrol.SETTINGS):
    await scenario.create_repository(refactor.FILES, settings=settings)
    return await scenario.maintainer.push("main", files, "Simplify the price")


async def fail_check_and_rerun(scenario, **options):
    sha = await push_breaking_commit(scenario, **options)
    await patrol.fail_check(scenario, sha)
    await scenario.assert_writes(RERUN)
    await patrol.fail_check(scenario, sha)
    return sha


def list_alerts(scenario):
    return [
        reason
        for (reason,) in scenario.query(
            f"SELECT reason FROM need WHERE repository_id = {scenario.repo.id} AND bot = 'patrol'"
        )
    ]


def list_repair_outcomes(scenario):
    rows = scenario.query(
        f"SELECT outcome FROM job WHERE repository_id = {scenario.repo.id} ORDER BY id"
    )
    return [json.loads(outcome) for (outcome,) in rows]


async def get_status_comment(scenario):
    issue = await scenario.post_command("/janitor status")
    await scenario.assert_writes("eyes", "comment")
    return issue.app_comments[-1].body


async def test_inventory_from_installation_is_reused_between_events(scenario):
    repo = await scenario.github.create_repository(
        f"{scenario.owner}/widgets", refactor.FILES, installed=False
    )
    scenario.repo = repo
    scenario.maintainer = repo.add_user("maintainer", role="write")
    await scenario.maintainer.open_issue("Slow")
    await scenario.maintainer.open_pull("topic", {"a": "1"})
    await patrol.fail_check(scenario, repo.branches["main"])
    await scenario.github.install(repo)
    await scenario.assert_writes()

    before = len(scenario.github.calls)
    await patrol.fail_check(scenario, repo.branches["main"], "lint")
    await scenario.assert_writes()
    assert {
        call.operation for call in scenario.github.calls[before:] if scenario.owner in call.path
    } == {"repos/get-content"}
    line = (
        f"`main` at {repo.branches['main'][:7]} is red (`test`) · 1 open issue · 1 open pull "
        "request · no release yet"
    )
    assert line in await get_status_comment(scenario)


async def test_inventory_counts_commits_since_latest_release(scenario):
    repo = await scenario.github.create_repository(
        f"{scenario.owner}/widgets", refactor.FILES, installed=False
    )
    scenario.repo = repo
    scenario.maintainer = repo.add_user("maintainer", role="write")
    await scenario.maintainer.release("v1.0.0")
    await scenario.maintainer.push("main", BREAK)
    await scenario.maintainer.release("v1.1.0", draft=True)
    await scenario.github.install(repo)
    assert "released `v1.0.0`, 1 commit since" in await get_status_comment(scenario)


async def test_inventory_of_empty_repository_reports_no_commits(scenario):
    await scenario.create_repository()
    assert "`main` has no commits" in await get_status_comment(scenario)


async def test_patrol_flaky_check_costs_one_rerun_and_no_session(scenario):
    sha = await push_breaking_commit(scenario, {"README.md": "# Gadgets\n"})
    await scenario.repo.get_or_create_ci().report_check(sha, "lint", None)
    await patrol.fail_check(scenario, sha)
    await scenario.assert_writes()
    await scenario.repo.get_or_create_ci().report_check(sha, "lint", "success")
    await scenario.assert_writes(RERUN)
    await scenario.repo.get_or_create_ci().report_check(sha, "test", "success")
    await scenario.assert_writes()
    assert list_repair_outcomes(scenario) == []


async def test_patrol_opens_one_repair_and_closes_it_when_branch_passes(scenario):
    patrol.script_repair(scenario.model)
    breaking_commit = await fail_check_and_rerun(scenario)
    await scenario.assert_writes("push", "pull")
    [pull] = scenario.repo.open_pulls
    assert f"Broken by {breaking_commit[:10]} `Simplify the price`." in pull.body
    assert (pull.draft, pull.base) == (False, "main")
    assert "Reproduced: `sh tests/check.sh` failed twice" in pull.body
    assert "3 widgets at 4 should cost 12\nerror: " in scenario.model.turns[0].prompt

    await patrol.fail_check(
        scenario, await scenario.maintainer.push("main", {"README.md": "# Gadgets\n"})
    )
    await scenario.assert_writes()
    assert f"The repair is in #{pull.number}." in await get_status_comment(scenario)

    fixed_commit = await scenario.maintainer.push("main", {"price.sh": refactor.PRICE})
    await scenario.repo.get_or_create_ci().report_check(fixed_commit, "test", "success")
    await scenario.assert_writes("comment", "pulls/update")
    assert pull.state == "closed"


async def test_patrol_with_three_rejected_repairs_sends_alert(scenario):
    patrol.script_repair(scenario.model, {"tests/check.sh": "true\n"})
    await fail_check_and_rerun(scenario)
    await scenario.assert_writes()
    assert [outcome["headline"] for outcome in list_repair_outcomes(scenario)] == [
        "No repair was opened."
    ] * 3
    assert "Why earlier attempts came to nothing" in scenario.model.turns[-1].prompt

    await patrol.fail_check(
        scenario, await scenario.maintainer.push("main", {"README.md": "# Gadgets\n"})
    )
    await scenario.assert_writes()
    assert list_alerts(scenario) == [
        "`main` is red: `test`. Patrol has made 3 attempts, and leaves it to a person."
    ]


async def test_patrol_unreproducible_failure_raises_alert(scenario):
    scenario.model.respond_always("# Repair the red branch", patrol.NOT_REPRODUCED)
    sha = await push_breaking_commit(scenario, {"README.md": "# Gadgets\n"})
    # Janitor cannot re-run a commit status.
    await scenario.repo.get_or_create_ci("other-ci").report_status(sha, "build", "failure")
    await scenario.assert_writes()
    [alert] = list_alerts(scenario)
    assert (
        "could not be reproduced: `sh tests/check.sh` passes here. The agent says: The runner lost"
        in alert
    )
    assert len(list_repair_outcomes(scenario)) == 1


async def test_patrol_after_refused_rerun_opens_unproven_repair_as_draft(scenario):
    patrol.script_repair(scenario.model)
    sha = await push_breaking_commit(scenario, {"README.md": "# Gadgets\n"})
    scenario.github.faults.fail(RERUN, 403)
    await patrol.fail_check(scenario, sha)
    await scenario.assert_writes("push", "pull")
    [pull] = scenario.repo.open_pulls
    assert pull.draft
    assert "The failure was not reproduced" in pull.body

    await scenario.maintainer.close(pull)
    await scenario.assert_writes()
    assert list_alerts(scenario) == [
        f"`main` is red: `test`. The repair in #{pull.number} was closed."
    ]


async def test_patrol_repair_is_superseded_by_new_push(scenario):
    hang = Hang()
    scenario.model.respond_always(
        "# Repair the red branch", WriteFiles({"price.sh": refactor.REFACTORED_PRICE}), hang
    )
    await fail_check_and_rerun(scenario)
    await scenario.github.wait_until(hang.reached.is_set)
    await scenario.maintainer.push("main", {"price.sh": refactor.PRICE})
    await scenario.assert_writes()
    assert [outcome["verdict"] for outcome in list_repair_outcomes(scenario)] == ["superseded"]


async def test_patrol_login_failure_counts_as_attempt_only_if_tokens_were_spent(scenario):
    def count_attempts():
        streak = (
            f"SELECT value FROM record WHERE repository_id = {scenario.repo.id} AND kind = "
            "'red streak'"
        )
        return len(json.loads(scenario.query(streak)[0][0])["attempts"])

    scenario.model.respond_always("# Repair the red branch", ReturnHttpStatus(401))
    sha = await push_breaking_commit(scenario)
    await scenario.repo.get_or_create_ci("other-ci").report_status(sha, "build", "failure")
    await scenario.assert_writes()
    assert (len(list_repair_outcomes(scenario)), count_attempts()) == (1, 0)

    scenario.model.respond_always("# Repair the red branch", RunShell("ls"), ReturnHttpStatus(401))
    await scenario.repo.get_or_create_ci("other-ci").report_status(
        await scenario.maintainer.push("main", {"a": "1"}), "build", "failure"
    )
    await scenario.assert_writes()
    assert [outcome["costs_attempt"] for outcome in list_repair_outcomes(scenario)] == [
        False,
        False,
    ]
    assert count_attempts() == 1


async def test_patrol_with_failed_manual_and_scheduled_runs_reruns_only_the_push_run(scenario):
    sha = await push_breaking_commit(scenario, {"README.md": "# Gadgets\n"})
    ci = scenario.repo.get_or_create_ci()
    await ci.report_check(sha, "test", "success")
    for event in ("workflow_dispatch", "schedule", "dynamic"):
        ci.start_workflow(sha, event, event=event)
        await patrol.fail_check(scenario, sha, "deploy")
    await scenario.assert_writes()

    await ci.report_check(sha, "test", "failure", workflow="CI")
    await scenario.assert_writes(RERUN)

    assert [
        (run.name, run.suite.event) for run in scenario.repo.check_runs if not run.conclusion
    ] == [("test", "push")]
