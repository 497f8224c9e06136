"""Each command is acted on once, whatever happens between GitHub and the service."""

import math

import pytest

from app.demo.model import Hang, WriteFiles
from tests.support.scripts.refactor import (
    DONE,
    FILES,
    NO_CHANGE_PLAN,
    PLAN,
    REFACTORED_PRICE,
    SETTINGS,
    SINGLE_SESSION_SETTINGS,
    script_refactor,
)

PULL_OPENED_WRITES = ("eyes", "comment", "push", "pull")


def run_during_last_turn(scenario, action):
    """Does `action` during the job's last turn."""

    async def run_action(_):
        await action()

    scenario.model.respond_once(
        "# Implement", WriteFiles({"price.sh": REFACTORED_PRICE}), run_action, DONE
    )


async def test_duplicate_webhook_is_processed_once(scenario):
    await scenario.create_repository(FILES)
    scenario.github.webhooks.duplicate_next_deliveries("issue_comment")

    await scenario.post_command("/janitor help")
    await scenario.assert_writes("eyes", "comment")


async def test_stop_delivered_before_its_command_still_stops_it(scenario):
    await scenario.create_repository(FILES, settings=SETTINGS)
    issue = await scenario.maintainer.open_issue("Tidy up")

    async with scenario.github.webhooks.hold_deliveries(reverse=True):
        await scenario.post_command("/janitor refactor", on=issue)
        await scenario.post_command("/janitor stop", on=issue)
    await scenario.assert_writes(*["eyes", "comment"] * 2)
    assert not scenario.model.turns

    scenario.model.respond_once("# Plan", NO_CHANGE_PLAN)
    await scenario.post_command("/janitor refactor", on=issue)
    await scenario.assert_writes("eyes", "comment")


@pytest.mark.parametrize("after", [True, False])
async def test_write_with_502_response_takes_effect_once(scenario, after):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    for call in ("issues/create-comment", "pulls/create", "repos/get-content", "git:push"):
        scenario.github.faults.fail(call, after=after)

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert f"Opened #{repo.pulls[0].number}" in issue.app_comments[0].body


async def test_pasted_marker_is_not_mistaken_for_app_comment(scenario):
    await scenario.create_repository(FILES)
    issue = await scenario.maintainer.open_issue("Help")

    async def post_copied_marker():
        app_comment = issue.comments.pop()  # as if the write had not taken effect
        await scenario.outsider.comment(
            issue, app_comment.body[app_comment.body.index("<!-- janitor:") :]
        )

    scenario.github.faults.fail("issues/create-comment", after=True)
    scenario.github.faults.intercept("issues/list-comments", post_copied_marker)

    await scenario.post_command("/janitor help", on=issue)
    await scenario.assert_writes("eyes", "comment", "comment")
    assert len(issue.app_comments) == 1


async def test_token_expiring_during_turn_or_push_is_renewed(scenario):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)

    async def expire_tokens():
        scenario.github.expire_tokens()

    run_during_last_turn(scenario, expire_tokens)
    scenario.github.faults.intercept("git:push", expire_tokens, times=2)

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert scenario.github.writes[-1].token.repository_ids == {scenario.repo.id}


@pytest.mark.parametrize(("status", "primary"), [(403, False), (429, False), (403, True)])
async def test_rate_limit_delays_only_its_own_installation(scenario, status, primary):
    await scenario.create_repository(FILES)
    other = await scenario.github.create_repository(f"acme999/other-{scenario.owner}", FILES)
    await scenario.wait_until_idle()
    calls = len(scenario.github.calls)
    scenario.github.faults.rate_limit(scenario.owner, seconds=2, status=status, primary=primary)

    delayed_issue = await scenario.post_command("/janitor help")
    other_issue = await other.add_user("maintainer", role="write").open_issue(
        "Hello", "/janitor help"
    )
    await scenario.assert_writes(*["eyes", "comment"] * 2)

    assert other_issue.app_comments[0].id < delayed_issue.app_comments[0].id
    # Only calls that were already in flight hit the limit.
    assert 1 <= sum(call.status == status for call in scenario.github.calls[calls:]) <= 2


async def test_job_waits_during_github_outage_and_keeps_its_work(scenario):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)

    async def start_outage():
        scenario.github.faults.fail("repos/get", 503, times=math.inf)

    run_during_last_turn(scenario, start_outage)
    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")
    assert "Waiting. GitHub answered 503." in issue.app_comments[0].body

    scenario.github.faults.clear()
    await scenario.maintainer.push("main", {"NEWS.md": "A push wakes waiting jobs.\n"})
    await scenario.assert_writes("push", "pull")
    assert len(scenario.model.turns) == 2


async def test_job_follows_repository_rename(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    run_during_last_turn(scenario, lambda: repo.rename("gadgets"))

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert "✅ Opened" in issue.app_comments[0].body


@pytest.mark.parametrize("method_name", ["suspend", "uninstall"])
async def test_job_stops_cleanly_when_installation_is_lost(scenario, method_name):
    await scenario.create_repository(FILES, settings=SETTINGS)
    scenario.model.respond_once("# Plan", hang := Hang(), PLAN)
    issue = await scenario.post_command("/janitor refactor")
    await hang.reached.wait()
    await scenario.github.wait_until(lambda: issue.app_comments)

    await getattr(scenario.github, method_name)(scenario.owner)
    await scenario.assert_writes("eyes", "comment")

    assert "can no longer write" in scenario.query("SELECT outcome FROM job ORDER BY id DESC")[0][0]


async def test_refactor_works_on_enterprise_server_with_form_encoded_webhooks(
    start_isolated_scenario,
):
    scenario = await start_isolated_scenario(enterprise=True)
    scenario.github.webhooks.form_encoded = True
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    pull = await scenario.maintainer.open_pull("topic", {"price.sh": FILES["price.sh"] + "# é\n"})
    scenario.model.respond_once("# Plan", PLAN)
    scenario.model.respond_once("# Implement", WriteFiles({"price.sh": REFACTORED_PRICE}), DONE)

    review = await scenario.maintainer.review(pull, "/janitor refactor café & more")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert scenario.github.api_url.endswith("/api/v3")
    assert review.emoji == ["eyes"]  # through GraphQL
    assert "café & more" in scenario.model.turns[0].prompt
