"""How a release treats CI: skip markers, unrelated runs, and the runs that its tag starts."""

import sqlite3
from contextlib import closing

import pytest

from app.demo.github import SimulatedWorkflow
from tests.support.scripts.releases import (
    DRAFT_OPERATION,
    PACKAGE,
    PUBLISH_OPERATION,
    TAG_OPERATIONS,
    create_released_repository,
    format_release_settings,
    push_to_main,
    wait_for_status,
)

COMMAND_WRITES = ("eyes", "comment")
PREPARATION_WRITES = ("push", "pull", "check")
RELEASE_WRITES = (*TAG_OPERATIONS, DRAFT_OPERATION, PUBLISH_OPERATION)

TAG_WORKFLOW = {".github/workflows/build.yml": "name: Build\non: {push: {tags: ['v*']}}\n"}
CHAINED_WORKFLOW = {".github/workflows/upload.yml": "on: {workflow_run: {workflows: [Build]}}\n"}
RELEASE_WORKFLOW = {
    ".github/workflows/upload.yml": (
        "on: {release: {types: [published]}}\npermissions: {contents: write}\n"
    )
}


async def request_release(scenario, files, workflow, config=None):
    """Ask for v1.2.1 in a repository with `workflow`. Return the issue and the green head."""
    repo = await create_released_repository(scenario, files, config)
    repo.workflows.append(workflow)
    head = await push_to_main(scenario, "fix: round half up")
    return await scenario.post_command("/janitor release"), head


async def wait_for_run(scenario, workflow_name):
    await scenario.github.wait_until(
        lambda: any(suite.workflow == workflow_name for suite in scenario.repo.check_suites)
    )


async def test_release_with_only_scheduled_pass_waits_and_ignores_manual_failure(scenario):
    repo = await create_released_repository(scenario)
    head = await push_to_main(scenario, "fix: round half up", checks=None)
    for event, conclusion in (("schedule", "success"), ("workflow_dispatch", "failure")):
        repo.get_or_create_ci().start_workflow(head, event, event=event)
        await repo.get_or_create_ci().report_check(head, "test", conclusion)
    issue = await scenario.post_command("/janitor release")
    await wait_for_status(scenario, issue, "No check has passed")
    await scenario.assert_writes(*COMMAND_WRITES)

    repo.get_or_create_ci().start_workflow(head)
    await repo.get_or_create_ci().report_check(head, "test", "success")

    await wait_for_status(scenario, issue, "✅")
    await scenario.assert_writes(*RELEASE_WRITES)


async def test_release_with_skipped_head_and_no_edits_tags_a_tested_empty_commit(scenario):
    repo = await create_released_repository(
        scenario, config=format_release_settings() + "merge: {policy: bot}\n"
    )
    repo.squash_message = "PR_BODY"
    skipped_head = await push_to_main(scenario, "fix: round half up [no ci]")
    issue = await scenario.post_command("/janitor release")
    assert "`[no ci]`" in await wait_for_status(scenario, issue, "prepares it")
    [pull] = repo.pulls

    assert await repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.github.wait_until(lambda: pull.merged)
    assert await repo.get_or_create_ci().report_check(pull.merge_commit, "test", "success")

    await wait_for_status(scenario, issue, "✅")
    assert scenario.take_new_writes().count("pull") == 1
    assert repo.tags["v1.2.1"] == pull.merge_commit != skipped_head


async def test_release_with_skipped_commit_after_merge_tags_the_preparation(scenario):
    changelog = PACKAGE["CHANGELOG.md"].replace(
        "## 1.2.0", "## Unreleased\n\n- Honour [skip ci].\n\n## 1.2.0"
    )
    repo = await create_released_repository(scenario, PACKAGE | {"CHANGELOG.md": changelog})
    repo.squash_message = "PR_BODY"
    await push_to_main(scenario, "fix: round half up\n\n\nskip-checks: true")
    issue = await scenario.post_command("/janitor release")
    await scenario.assert_writes(*COMMAND_WRITES, *PREPARATION_WRITES)

    async with scenario.github.webhooks.hold_deliveries():
        merged = await scenario.maintainer.merge(repo.pulls[0], "squash")
        await scenario.maintainer.push(
            "main", {"badge.svg": ""}, "chore: update the badge [ci skip]"
        )
    await wait_for_status(scenario, issue, f"No check has passed on {merged}")
    assert await repo.get_or_create_ci().report_check(merged, "test", "success")

    await wait_for_status(scenario, issue, "✅")
    await scenario.assert_writes(*RELEASE_WRITES)
    assert repo.tags["v1.2.1"] == merged


async def test_release_with_empty_preparation_dropped_by_rebase_names_the_cause(scenario):
    repo = await create_released_repository(scenario)
    await push_to_main(scenario, "fix: round half up [skip ci]")
    issue = await scenario.post_command("/janitor release")
    await scenario.assert_writes(*COMMAND_WRITES, *PREPARATION_WRITES)

    await scenario.maintainer.merge(repo.pulls[0], "rebase")

    assert "A rebase merge drops an empty commit" in await wait_for_status(scenario, issue, "❌")


async def test_release_with_late_tag_run_publishes_after_its_upload(scenario):
    issue, head = await request_release(
        scenario, TAG_WORKFLOW, SimulatedWorkflow("Build", delay_seconds=1)
    )
    repo = scenario.repo
    repo.immutable_releases = True
    await wait_for_run(scenario, "Build")
    await repo.get_or_create_ci().report_check(
        head, "sdist", "success", workflow="Build", has_pending_jobs=True
    )
    await wait_for_status(scenario, issue, "still running")
    await scenario.assert_writes(*COMMAND_WRITES, *TAG_OPERATIONS, DRAFT_OPERATION)

    await repo.get_or_create_ci().upload_asset(repo.releases[-1], "widgets.whl")
    await repo.get_or_create_ci().report_check(head, "wheel", "success", workflow="Build")

    assert "with 1 asset and verified" in await wait_for_status(scenario, issue, "✅")
    await scenario.assert_writes(PUBLISH_OPERATION)
    assert (repo.releases[-1].tag, repo.releases[-1].draft) == ("v1.2.1", False)


async def test_release_with_workflow_that_never_starts_publishes_after_timeout_and_names_it(
    scenario,
):
    issue, head = await request_release(
        scenario, TAG_WORKFLOW, SimulatedWorkflow("Build", tags="disabled")
    )
    await wait_for_status(scenario, issue, "build.yml` to start")
    await scenario.assert_writes(*COMMAND_WRITES, *TAG_OPERATIONS, DRAFT_OPERATION)

    earlier = "strftime('%Y-%m-%dT%H:%M:%SZ', 'now', '-11 minutes')"
    with (
        closing(sqlite3.connect(scenario.service.state / "janitor.db", timeout=30)) as database,
        database,
    ):
        database.execute(
            f"UPDATE record SET value = json_set(value, '$.since', {earlier}, '$.idle_since', "
            f"{earlier})"
            " WHERE kind = 'release under way' AND repository_id = ?",
            (scenario.repo.id,),
        )
    await scenario.repo.get_or_create_ci().report_check(head, "lint", "success")

    assert "Not verified: `.github/workflows/build.yml`" in await wait_for_status(
        scenario, issue, "✅"
    )
    await scenario.assert_writes(PUBLISH_OPERATION)


async def test_release_with_failed_tag_run_stays_a_draft_and_patrol_ignores_it(scenario):
    issue, head = await request_release(
        scenario,
        TAG_WORKFLOW,
        SimulatedWorkflow("Build"),
        format_release_settings() + "patrol: {auto: true}\n",
    )
    await wait_for_run(scenario, "Build")

    await scenario.repo.get_or_create_ci().report_check(head, "wheel", "failure", workflow="Build")
    await scenario.repo.get_or_create_ci().report_check(head, "lint", "success", workflow="CI")

    assert "`Build / wheel`" in await wait_for_status(scenario, issue, "stays a draft")
    await scenario.assert_writes(*COMMAND_WRITES, *TAG_OPERATIONS, DRAFT_OPERATION)


async def test_release_with_chained_workflow_waits_for_it_on_a_later_head(scenario):
    issue, head = await request_release(
        scenario, TAG_WORKFLOW | CHAINED_WORKFLOW, SimulatedWorkflow("Build")
    )
    ci = scenario.repo.get_or_create_ci()
    await wait_for_run(scenario, "Build")
    later_head = await push_to_main(scenario, "docs: explain rounding")
    await ci.report_check(head, "wheel", "success", workflow="Build")
    await wait_for_status(scenario, issue, "upload.yml` to start")

    ci.start_workflow(later_head, "Upload", event="workflow_run")
    await scenario.post_command("/janitor release", issue)
    await wait_for_status(scenario, issue, "`Upload`")
    await scenario.assert_writes(*COMMAND_WRITES, "eyes", *TAG_OPERATIONS, DRAFT_OPERATION)

    await ci.report_check(later_head, "upload", "success")
    await scenario.post_command("/janitor release", issue)
    await wait_for_status(scenario, issue, "✅")
    await scenario.assert_writes("eyes", PUBLISH_OPERATION)


async def test_release_published_by_its_workflow_is_verified_and_the_draft_deleted(scenario):
    issue, head = await request_release(scenario, TAG_WORKFLOW, SimulatedWorkflow("Build"))
    repo = scenario.repo
    await wait_for_status(scenario, issue, "`Build`")

    published = await repo.add_user("github-actions[bot]").release("v1.2.1")
    await repo.get_or_create_ci().report_check(head, "release", "success", workflow="Build")

    await wait_for_status(scenario, issue, "✅")
    await scenario.assert_writes(
        *COMMAND_WRITES, *TAG_OPERATIONS, DRAFT_OPERATION, "repos/delete-release"
    )
    assert repo.releases[1:] == [published]


async def test_release_with_assets_from_release_event_publishes_then_verifies_them(scenario):
    workflow = SimulatedWorkflow("Upload", "release")
    issue, head = await request_release(
        scenario, RELEASE_WORKFLOW, workflow, format_release_settings("assets: ['*.whl']")
    )
    await wait_for_run(scenario, "Upload")
    await wait_for_status(scenario, issue, "lacks `*.whl`")

    await scenario.repo.get_or_create_ci().upload_asset(scenario.repo.releases[-1], "widgets.whl")
    await scenario.repo.get_or_create_ci().report_check(
        head, "upload", "success", workflow="Upload"
    )

    await wait_for_status(scenario, issue, "✅")
    await scenario.assert_writes(*COMMAND_WRITES, *RELEASE_WRITES)


async def test_release_of_existing_tag_with_stale_version_file_is_refused(scenario):
    repo = await create_released_repository(scenario, PACKAGE)
    await push_to_main(scenario, "fix: round half up")
    await scenario.maintainer.tag("v1.2.1")

    comment = await wait_for_status(scenario, await scenario.post_command("/janitor release"), "❌")

    assert "`pyproject.toml`" in comment
    assert "1.2.0" in comment
    await scenario.assert_writes(*COMMAND_WRITES)
    assert [release.tag for release in repo.releases] == ["v1.2.0"]


@pytest.mark.parametrize(("version", "is_prerelease"), [("1.3.0-rc.1", True), ("1.3.0", False)])
async def test_release_by_version_sets_prerelease_flag(scenario, version, is_prerelease):
    repo = await create_released_repository(scenario)
    await push_to_main(scenario, "fix: round half up")

    await wait_for_status(
        scenario, await scenario.post_command(f"/janitor release {version}"), "✅"
    )

    await scenario.assert_writes(*COMMAND_WRITES, *RELEASE_WRITES)
    assert repo.releases[-1].prerelease == is_prerelease


async def test_release_final_without_new_commits_promotes_the_prerelease(scenario):
    repo = await create_released_repository(scenario)
    head = await push_to_main(scenario, "fix: round half up")
    await scenario.maintainer.release("v1.3.0-rc.1")

    await wait_for_status(scenario, await scenario.post_command("/janitor release final"), "✅")

    await scenario.assert_writes(*COMMAND_WRITES, *RELEASE_WRITES)
    assert repo.tags["v1.3.0"] == head


async def test_release_with_force_push_during_preparation_plans_again(scenario):
    repo = await create_released_repository(scenario, PACKAGE)
    await push_to_main(scenario, "feat: sell gadgets")

    async def rewrite_main():
        await scenario.maintainer.push(
            "main", {"a.py": ""}, "fix: round up", start="v1.2.0", force=True
        )

    scenario.github.faults.intercept("repos/get-branch-rules", rewrite_main)
    await scenario.post_command("/janitor release")
    await scenario.wait_until_idle()

    scenario.take_new_writes()
    [pull] = repo.open_pulls
    assert b'version = "1.2.1"' in await repo.read_file(pull.head, "pyproject.toml")


async def test_release_with_previous_tag_on_another_branch_lists_only_later_changes(scenario):
    repo = await scenario.create_repository({"widgets.py": ""}, settings=format_release_settings())
    await push_to_main(scenario, "feat: sell gadgets")
    tagged = await scenario.maintainer.push(
        "stable", {"NOTES": "1.2.0\n"}, "Prepare the stable branch"
    )
    await scenario.maintainer.tag("v1.2.0", tagged, annotated=True)
    await push_to_main(scenario, "fix: round half up")

    await wait_for_status(scenario, await scenario.post_command("/janitor release"), "✅")

    await scenario.assert_writes(*COMMAND_WRITES, *RELEASE_WRITES)
    assert repo.releases[-1].tag == "v1.2.1"
    assert "sell gadgets" not in repo.releases[-1].body
