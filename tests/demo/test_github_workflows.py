"""Workflow runs, skip markers and releases in the simulator."""

import pytest

from app.demo.github import ApiResponseError, SimulatedWorkflow


async def list_runs(api):
    runs = (await api.request_json("GET actions/runs"))["workflow_runs"]
    return [(run["name"], run["event"], run["head_branch"]) for run in runs]


@pytest.mark.parametrize(
    "marker",
    [
        "[skip ci]",
        "[ci skip]",
        "[no ci]",
        "[skip actions]",
        "[actions skip]",
        "\n\n\nskip-checks: true",
    ],
)
async def test_skip_marker_on_head_suppresses_push_and_pull_request_runs(api, marker):
    api.repo.workflows.append(SimulatedWorkflow("Build"))
    pushed = await api.maintainer.push("main", {"a": ""}, f"Add a {marker}")
    await api.maintainer.tag("v1")
    await api.maintainer.push("topic", {"b": ""}, f"Add b {marker}")
    pull = await api.maintainer.open_pull("topic")

    await api.repo.get_or_create_ci().report_check(pushed, "test", "success")
    await api.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")

    assert await list_runs(api) == []


@pytest.mark.parametrize("event", ["schedule", "pull_request_target"])
async def test_skip_marker_on_head_allows_other_events(api, event):
    sha = await api.maintainer.push("main", {"a": ""}, "Add a [skip ci]")
    api.repo.get_or_create_ci().start_workflow(sha, event=event)

    assert await api.repo.get_or_create_ci().report_check(sha, "test", "success")


@pytest.mark.parametrize(
    ("setting", "is_inherited"), [("COMMIT_MESSAGES", True), ("PR_BODY", False)]
)
async def test_squash_merge_by_setting_inherits_commit_messages(api, setting, is_inherited):
    api.repo.squash_message = setting
    await api.maintainer.push("topic", {"a": ""}, "Add a [skip ci]")
    pull = await api.maintainer.open_pull("topic", {"b": ""})

    squashed = await api.repo.git.get_commit(await api.maintainer.merge(pull, "squash"))

    assert ("[skip ci]" in squashed.message) == is_inherited


async def test_tag_and_publication_with_workflows_start_runs_on_the_tag(api):
    api.repo.workflows += [
        SimulatedWorkflow("Build", delay_seconds=0.01),
        SimulatedWorkflow("Nightly", tags="nightly-*"),
    ]
    api.repo.workflows.append(SimulatedWorkflow("Announce", "release"))

    await api.maintainer.release("v1")
    await api.github.wait_until(
        lambda: any(suite.workflow == "Build" for suite in api.repo.check_suites)
    )

    assert sorted(await list_runs(api)) == [("Announce", "release", "v1"), ("Build", "push", "v1")]


async def test_draft_update_without_tag_name_detaches_the_tag(api):
    draft = await api.maintainer.release("v1", draft=True)

    updated = await api.request_json(f"PATCH releases/{draft.id}", {"body": "Notes"})

    assert updated["tag_name"].startswith("untagged-")


async def test_asset_upload_to_immutable_release_is_refused(api):
    api.repo.immutable_releases = True
    release = await api.maintainer.release("v1")

    with pytest.raises(ApiResponseError, match="immutable"):
        await api.repo.get_or_create_ci().upload_asset(release, "widgets.whl")
