"""`/janitor stop` cancels a release, although the release is not a job on its issue."""

from tests.support.scripts.releases import create_released_repository, push_to_main


async def test_stop_cancels_release_only_on_requesting_issue(scenario):
    repo = await create_released_repository(scenario)
    sha = await push_to_main(scenario, "fix: round prices", checks=None)
    issue = await scenario.post_command("/janitor release")
    await scenario.assert_writes("eyes", "comment")

    other_issue = await scenario.post_command("/janitor stop")
    await scenario.assert_writes("eyes", "comment")
    assert other_issue.app_comments[0].body.startswith("Nothing is running here.")
    assert "⏳" in issue.app_comments[0].body

    await scenario.post_command("/janitor stop", on=issue)
    await scenario.assert_writes("eyes", "comment")
    assert "⏹️ Cancelled." in issue.app_comments[0].body
    assert issue.app_comments[1].body.startswith("Cancelled the release.")

    await repo.get_or_create_ci().report_check(sha, "test", "success")
    await scenario.assert_writes()
