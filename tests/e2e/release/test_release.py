"""From `/janitor release` or a trigger to a verified release."""

import json

import pytest

from app.demo.model import ReturnHttpStatus
from tests.support.scripts.releases import (
    DRAFT_OPERATION,
    PACKAGE,
    PUBLISH_OPERATION,
    SIZE_HEADING,
    TAG_OPERATIONS,
    build_bump_answer,
    create_released_repository,
    format_release_settings,
    push_to_main,
    wait_for_status,
)

COMMAND_WRITES = ("eyes", "comment")
PREPARATION_WRITES = ("push", "pull", "check")
RELEASE_WRITES = (*TAG_OPERATIONS, DRAFT_OPERATION, PUBLISH_OPERATION)


def load_published_release(scenario):
    rows = scenario.query(
        "SELECT value FROM record WHERE kind = 'shipped release' AND repository_id = "
        f"{scenario.repo.id}"
    )
    return json.loads(rows[-1][0]) if rows else None


def list_alerts(scenario):
    return [
        reason
        for (reason,) in scenario.query(
            f"SELECT reason FROM need WHERE repository_id = {scenario.repo.id}"
        )
    ]


async def test_release_preparation_merged_manually_is_published(scenario):
    repo = await create_released_repository(
        scenario, PACKAGE, format_release_settings("assets: ['widgets-{version}*.whl']")
    )
    ci = repo.get_or_create_ci()
    await push_to_main(scenario, "fix: round half up (#7)")
    issue = await scenario.post_command("/janitor release")
    await scenario.assert_writes(*COMMAND_WRITES, *PREPARATION_WRITES)
    [pull] = repo.pulls
    assert pull.title == "Release v1.2.1"
    assert f"#{pull.number} prepares it." in await wait_for_status(scenario, issue, "⏳")

    await push_to_main(scenario, "feat: sell gadgets to @everyone")
    await scenario.assert_writes("push", "pulls/update", "check")
    assert pull.title == "chore: release v1.3.0"
    assert b'version = "1.3.0"' in await repo.read_file(pull.head, "pyproject.toml")
    assert (await repo.read_file(pull.head, "CHANGELOG.md")).count(b"\n## ") == 2

    merged = await scenario.maintainer.merge(pull, "squash")
    await ci.report_check(merged, "test", None)
    await scenario.assert_writes()
    assert "still running" in await wait_for_status(scenario, issue, "⏳")
    await ci.report_check(merged, "test", "success")
    await scenario.assert_writes(*TAG_OPERATIONS, DRAFT_OPERATION)
    release = repo.releases[-1]
    assert (repo.tags["v1.3.0"], release.draft) == (merged, True)

    await ci.upload_asset(release, "widgets-1.3.0-py3.whl", state="open")
    await ci.report_check(merged, "build", "success")
    await scenario.assert_writes()
    assert "lacks `widgets-1.3.0*.whl`" in await wait_for_status(scenario, issue, "⏳")
    assert load_published_release(scenario) is None
    await ci.upload_asset(release, "widgets-1.3.0-py3.whl")
    await ci.report_check(merged, "build", "success")
    await wait_for_status(scenario, issue, "✅")
    await scenario.assert_writes(PUBLISH_OPERATION)
    assert "- sell gadgets to <code>&#64;everyone</code>" in release.body
    assert "- round half up (#7)" in release.body
    assert load_published_release(scenario)["pulls"] == sorted([7, pull.number])

    again = await scenario.post_command("/janitor release")
    await scenario.assert_writes(*COMMAND_WRITES)
    assert "There are no commits since `v1.3.0`." in again.app_comments[0].body


async def test_release_urgent_fix_is_merged_by_gate_without_session(scenario):
    repo = await create_released_repository(
        scenario,
        PACKAGE,
        format_release_settings("auto: true") + "merge: {policy: bot}\nreview: {auto: true}\n",
    )
    await push_to_main(scenario, "docs: explain rounding")
    await push_to_main(scenario, "fix: round half up")
    await scenario.assert_writes()
    await push_to_main(scenario, "fix(security): stop leaking prices")
    await scenario.wait_until_idle()
    [pull] = repo.pulls
    await repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.github.wait_until(lambda: pull.state == "closed")
    await repo.get_or_create_ci().report_check(repo.branches["main"], "test", "success")
    await scenario.github.wait_until(lambda: load_published_release(scenario))
    await scenario.wait_until_idle()
    assert scenario.take_new_writes().count(PUBLISH_OPERATION) == 1
    assert repo.tags["v1.2.1"] == repo.branches["main"]
    assert any("An urgent fix" in comment.body for comment in pull.app_comments)
    assert not scenario.model.turns


async def test_release_after_max_wait_starts_automatically(scenario):
    repo = await create_released_repository(
        scenario, config=format_release_settings("auto: true", "after: 1s", "require_checks: false")
    )
    head = await push_to_main(scenario, "fix: round half up", checks=None)
    await scenario.github.wait_until(lambda: load_published_release(scenario))
    await scenario.assert_writes(*RELEASE_WRITES)
    assert repo.tags["v1.2.1"] == head


async def test_release_preparation_closed_cancels_without_reopening(scenario):
    repo = await create_released_repository(
        scenario, PACKAGE, format_release_settings("auto: true")
    )
    await push_to_main(scenario, "hotfix: stop leaking prices")
    await scenario.assert_writes(*PREPARATION_WRITES, "comment")
    [pull] = repo.pulls
    await scenario.maintainer.close(pull)
    await push_to_main(scenario, "fix: round half up")
    await scenario.assert_writes()
    assert "Cancelled" in pull.app_comments[0].body

    issue = await scenario.post_command("/janitor release 2.0.0")
    await scenario.assert_writes(*COMMAND_WRITES, *PREPARATION_WRITES)
    await scenario.post_command("/janitor release cancel", issue)
    await scenario.assert_writes("eyes", "pulls/update")
    assert not repo.open_pulls


async def test_release_preparation_edited_by_person_is_kept_uncertified(scenario):
    repo = await create_released_repository(scenario, PACKAGE)
    await push_to_main(scenario, "fix: round half up")
    issue = await scenario.post_command("/janitor release")
    await scenario.assert_writes(*COMMAND_WRITES, *PREPARATION_WRITES)
    [pull] = repo.pulls
    await scenario.maintainer.push(
        pull.head, {"CHANGELOG.md": "# Changelog\n\n## 1.2.1\n\nPrices are right now.\n"}
    )
    await push_to_main(scenario, "fix: round negatives too")
    await scenario.wait_until_idle()
    assert set(scenario.take_new_writes()) <= {"check"}
    assert not [
        run
        for run in repo.check_runs
        if run.suite.head_sha == pull.head_sha and run.conclusion == "success"
    ]
    await repo.get_or_create_ci().report_check(
        await scenario.maintainer.merge(pull), "test", "success"
    )
    await wait_for_status(scenario, issue, "✅")
    await scenario.assert_writes(*RELEASE_WRITES)
    assert repo.releases[-1].body.startswith("Prices are right now.\n\n## Also in this release")
    assert "round negatives too" in repo.releases[-1].body


@pytest.mark.parametrize(
    ("answer", "tag"), [(build_bump_answer("minor"), "v1.3.0"), (ReturnHttpStatus(400), "v1.2.1")]
)
async def test_release_untyped_commits_uses_agent_bump_or_patch(scenario, answer, tag):
    repo = await create_released_repository(scenario)
    scenario.model.respond_once(SIZE_HEADING, answer)
    head = await push_to_main(scenario, "Round prices")
    await wait_for_status(scenario, await scenario.post_command("/janitor release"), "✅")
    await scenario.assert_writes(*COMMAND_WRITES, *RELEASE_WRITES)
    assert repo.tags[tag] == head


async def test_release_failing_or_rewritten_commit_is_not_tagged(scenario):
    repo = await create_released_repository(scenario)
    await push_to_main(scenario, "fix: round half up", checks="failure")
    issue = await scenario.post_command("/janitor release")
    assert "`test`" in await wait_for_status(scenario, issue, "have failed")
    dropped = await push_to_main(scenario, "fix: round half even", checks=None)
    await wait_for_status(scenario, issue, f"No check has passed on {dropped}")
    async with scenario.github.webhooks.hold_deliveries():
        rewrite = scenario.maintainer.push(
            "main", {"a.py": ""}, "fix: round up", start="v1.2.0", force=True
        )
        head = await rewrite
        await repo.get_or_create_ci().report_check(dropped, "test", "success")
    await scenario.assert_writes(*COMMAND_WRITES)
    await repo.get_or_create_ci().report_check(head, "test", "success")
    await wait_for_status(scenario, issue, "✅")
    await scenario.assert_writes(*RELEASE_WRITES)
    assert repo.tags["v1.2.1"] == head


async def test_release_502_after_each_write_publishes_once(scenario):
    repo = await create_released_repository(scenario)
    await push_to_main(scenario, "fix: round half up")
    for call in ("git/create-ref", DRAFT_OPERATION, PUBLISH_OPERATION):
        scenario.github.faults.fail(call, after=True)
    await wait_for_status(scenario, await scenario.post_command("/janitor release"), "✅")
    await scenario.assert_writes(*COMMAND_WRITES, *RELEASE_WRITES)
    assert [(release.tag, release.draft) for release in repo.releases] == [
        ("v1.2.0", False),
        ("v1.2.1", False),
    ]


async def test_release_existing_draft_is_reused_with_truncated_notes(scenario):
    repo = await create_released_repository(
        scenario, {"CHANGELOG.md": "## 1.2.1\n\n" + "- A line of the notes.\n" * 6000}
    )
    await push_to_main(scenario, "fix: round half up")
    draft = await scenario.maintainer.release("v1.2.1", draft=True)
    await wait_for_status(scenario, await scenario.post_command("/janitor release"), "✅")
    await scenario.assert_writes(*COMMAND_WRITES, *TAG_OPERATIONS, PUBLISH_OPERATION)
    assert repo.releases[1:] == [draft]
    assert draft.body.endswith("*(cut to fit)*")


async def test_release_existing_unpublished_tag_is_published(scenario):
    repo = await create_released_repository(scenario)
    await push_to_main(scenario, "fix: round half up")
    await scenario.maintainer.tag("v1.2.1")
    await wait_for_status(scenario, await scenario.post_command("/janitor release"), "✅")
    await scenario.assert_writes(*COMMAND_WRITES, DRAFT_OPERATION, PUBLISH_OPERATION)
    assert "round half up" in repo.releases[-1].body


async def test_release_concurrently_created_tag_is_not_moved(scenario):
    repo = await create_released_repository(scenario)
    await push_to_main(scenario, "fix: round half up")
    scenario.github.faults.intercept(
        "git/create-ref", lambda: scenario.maintainer.tag("v1.2.1", repo.tags["v1.2.0"])
    )
    await wait_for_status(
        scenario, await scenario.post_command("/janitor release"), "a tag is never moved"
    )
    await scenario.assert_writes(*COMMAND_WRITES, "git/create-tag")


async def test_release_published_by_ci_alerts_once_after_wait_limit(scenario):
    repo = await create_released_repository(
        scenario, config=format_release_settings("publisher: ci", "wait_limit: 1s")
    )
    head = await push_to_main(scenario, "fix: round half up")
    issue = await scenario.post_command("/janitor release")
    await wait_for_status(scenario, issue, "needs a person. The repository's CI has not published")
    await repo.get_or_create_ci().report_check(head, "publish", "failure")
    await repo.add_user("github-actions[bot]").release("v1.2.1")
    await scenario.assert_writes(*COMMAND_WRITES, *TAG_OPERATIONS)
    assert load_published_release(scenario) is None
    assert len([alert for alert in list_alerts(scenario) if "has not published" in alert]) == 1
    await repo.get_or_create_ci().report_check(head, "publish", "success")
    await wait_for_status(scenario, issue, "✅")


async def test_release_tag_refused_by_rule_is_tried_once_per_command(scenario):
    repo = await create_released_repository(scenario)
    repo.restricted_tags.append("v*")
    head = await push_to_main(scenario, "fix: round half up")
    issue = await scenario.post_command("/janitor release")
    assert "bypass list" in await wait_for_status(scenario, issue, "❌")
    await repo.get_or_create_ci().report_check(head, "lint", "success")
    await scenario.assert_writes(*COMMAND_WRITES, "git/create-tag")
    assert len(list_alerts(scenario)) == 1
    repo.restricted_tags.clear()
    await scenario.post_command("/janitor release", issue)
    await wait_for_status(scenario, issue, "✅")
    await scenario.assert_writes("eyes", *RELEASE_WRITES)


async def test_release_missing_permission_is_reported(scenario):
    repo = await create_released_repository(scenario)
    await push_to_main(scenario, "fix: round half up")
    repo.installation.permissions = {**repo.installation.permissions, "contents": "read"}
    scenario.github.expire_tokens()
    assert "`contents=write`" in await wait_for_status(
        scenario, await scenario.post_command("/janitor release"), "❌"
    )
    await scenario.assert_writes(*COMMAND_WRITES)


async def test_release_archived_repository_alerts_once(scenario):
    repo = await create_released_repository(scenario, config=format_release_settings("auto: true"))
    head = await push_to_main(scenario, "hotfix: stop leaking prices", checks=None)
    await scenario.wait_until_idle()
    await repo.archive()
    for name in ("test", "lint"):
        await repo.get_or_create_ci().report_check(head, name, "success")
    await scenario.assert_writes()
    [alert] = list_alerts(scenario)
    assert "archived" in alert


@pytest.mark.parametrize(
    ("files", "text", "expected_text"),
    [
        (None, "", "has no commits"),
        ({"a.py": ""}, "huge", "`huge` is neither a release type"),
        ({"a.py": ""}, "cancel", "No release is in progress."),
        ({"README.md": ""}, "", "`/janitor release patch` releases it anyway."),
        (
            {f"{name}/package.json": '{"name": "x", "version": "1.0.0"}' for name in "ab"},
            "",
            "several packages",
        ),
    ],
)
async def test_release_invalid_request_gets_one_reply(scenario, files, text, expected_text):
    await scenario.create_repository(files)
    issue = await scenario.post_command(f"/janitor release {text}")
    await scenario.assert_writes(*COMMAND_WRITES)
    assert expected_text in issue.app_comments[0].body


async def test_release_in_shadow_mode_writes_nothing(scenario):
    await create_released_repository(
        scenario, config=format_release_settings("auto: true", "shadow: true")
    )
    await push_to_main(scenario, "hotfix: stop leaking prices")
    await scenario.assert_writes()
    assert "NewTag" in scenario.log
    assert load_published_release(scenario) is None
