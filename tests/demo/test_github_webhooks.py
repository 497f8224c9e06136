"""The simulator's webhooks, and injected delivery faults."""

import pytest
from gidgethub.sansio import Event
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from app.demo.server import serve_on_loopback
from tests.support.github_client import edit_lines, start_simulator


@pytest.fixture
async def api():
    """A client whose `received_events` lists the webhooks that passed signature verification."""

    async def receive(request):
        api.received_events.append(
            Event.from_http(
                request.headers, await request.body(), secret=api.github.webhooks.secret
            )
        )
        return Response(status_code=202)

    async with (
        serve_on_loopback(Starlette(routes=[Route("/", receive, methods=["POST"])])) as url,
        start_simulator() as api,
    ):
        api.received_events = []
        api.github.webhooks.url = url
        yield api


def take_event_names(api):
    """Return the events since the last call, sorted because concurrent deliveries race."""
    event_names = sorted(
        f"{event.event}.{event.data.get('action', '')}".rstrip(".") for event in api.received_events
    )
    api.received_events.clear()
    return event_names


@pytest.mark.parametrize("form_encoded", [False, True])
async def test_delivery_in_either_encoding_has_valid_signature(api, form_encoded):
    api.github.webhooks.form_encoded = form_encoded
    await api.maintainer.open_issue("Café & more", "100% + 1")
    [event] = api.received_events
    assert event.data["issue"]["title"] == "Café & more"
    assert event.data["issue"]["body"] == "100% + 1"
    assert event.data["sender"]["login"] == "maintainer"
    assert event.data["installation"]["id"] == api.repo.installation.id


async def test_pull_lifecycle_sends_event_for_each_step(api):
    maintainer = api.maintainer
    pull = await maintainer.open_pull("topic", edit_lines(line_5="five\n"))
    assert take_event_names(api) == ["check_suite.requested", "pull_request.opened", "push"]
    await maintainer.push("topic", {"new.txt": "new", "docs/guide.md": None}, force=True)
    [push] = [event.data for event in api.received_events if event.event == "push"]
    assert push["forced"] is True
    assert push["head_commit"]["added"] == ["new.txt"]
    assert push["head_commit"]["removed"] == ["docs/guide.md"]
    assert take_event_names(api) == ["check_suite.requested", "pull_request.synchronize", "push"]
    await maintainer.label(pull, "bug")
    await maintainer.unlabel(pull, "bug")
    assert take_event_names(api) == ["pull_request.labeled", "pull_request.unlabeled"]
    review = await maintainer.review(pull, "Review", comments=[("new.txt", 1, "Here")])
    await maintainer.resolve(review.comments[0])
    assert take_event_names(api) == [
        "pull_request_review.submitted",
        "pull_request_review_comment.created",
        "pull_request_review_thread.resolved",
    ]
    await maintainer.push("next", {"next.txt": "next"})
    await maintainer.retarget(pull, "next")
    assert api.received_events[-1].data["changes"]["base"]["ref"] == {"from": "main"}
    group = await maintainer.enqueue(pull)
    assert [
        event.data["merge_group"]["head_sha"]
        for event in api.received_events
        if event.event == "merge_group"
    ] == [group]
    await maintainer.close(pull)
    await maintainer.reopen(pull)
    take_event_names(api)
    await maintainer.delete_branch("topic")
    assert take_event_names(api) == ["pull_request.closed", "push"]


async def test_app_comment_sends_create_edit_and_delete_events(api):
    issue = await api.maintainer.open_issue("Broken")
    await api.request_json("POST issues/1/comments", {"body": "Working"})
    await api.github.webhooks.wait_until_delivered()
    assert api.received_events[-1].data["sender"]["login"] == "janitor[bot]"
    await api.maintainer.edit(issue.comments[0], "Tampered")
    assert api.received_events[-1].data["changes"] == {"body": {"from": "Working"}}
    await api.maintainer.delete(issue.comments[0])
    assert (api.received_events[-1].data["action"], issue.comments) == ("deleted", [])


async def test_check_run_buttons_send_their_events(api):
    fix = {"label": "Fix", "description": "Fix the findings", "identifier": "fix"}
    body = {
        "name": "review",
        "head_sha": api.repo.branches["main"],
        "conclusion": "failure",
        "actions": [fix],
    }
    await api.request_json("POST check-runs", body)
    await api.github.webhooks.wait_until_delivered()
    assert take_event_names(api) == [
        "check_run.completed",
        "check_run.created",
        "check_suite.completed",
    ]
    for button in ("Fix", "Re-run", "Re-run all checks"):
        await api.maintainer.click_button(api.repo.check_runs[0], button)
    assert api.received_events[0].data["requested_action"] == {"identifier": "fix"}
    assert take_event_names(api) == [
        "check_run.requested_action",
        "check_run.rerequested",
        "check_suite.rerequested",
    ]


async def test_inactive_installation_gets_only_installation_events(api):
    await api.github.suspend("acme")
    await api.maintainer.open_issue("While suspended")
    await api.github.unsuspend("acme")
    await api.github.remove_from_installation(api.repo)
    await api.maintainer.open_issue("While deselected")
    assert take_event_names(api) == [
        "installation.suspend",
        "installation.unsuspend",
        "installation_repositories.removed",
    ]


async def test_drop_next_deliveries_drops_one_event(api):
    api.github.webhooks.drop_next_deliveries("issues.opened")
    await api.maintainer.open_issue("Lost")
    await api.maintainer.open_issue("Delivered")
    assert [event.data["issue"]["title"] for event in api.received_events] == ["Delivered"]


async def test_duplicate_next_deliveries_repeats_delivery_id(api):
    api.github.webhooks.duplicate_next_deliveries("issues")
    await api.maintainer.open_issue("Twice")
    first_event, second_event = api.received_events
    assert first_event.delivery_id == second_event.delivery_id


async def test_hold_deliveries_reverses_order(api):
    async with api.github.webhooks.hold_deliveries(reverse=True):
        await api.maintainer.open_issue("First")
        await api.maintainer.open_issue("Second")
    assert [event.data["issue"]["title"] for event in api.received_events] == ["Second", "First"]


async def test_dropped_delivery_is_logged_and_can_be_redelivered(api):
    api.github.webhooks.drop_next_deliveries()
    for title in ("Lost", "Second", "Third"):
        await api.maintainer.open_issue(title)
    jwt = api.create_jwt()
    newest = await api.call("GET /app/hook/deliveries?per_page=2", token=jwt)
    [lost] = await api.request_json(f"GET {newest.links['next']['url']}", token=jwt)
    assert [item["status_code"] for item in [*newest.json(), lost]] == [202, 202, 0]
    assert await api.request_json("GET /app/hook/deliveries?status=failure", token=jwt) == []
    details = await api.request_json(f"GET /app/hook/deliveries/{lost['id']}", token=jwt)
    assert details["request"]["payload"]["issue"]["title"] == "Lost"
    await api.request_json(f"POST /app/hook/deliveries/{lost['id']}/attempts", token=jwt)
    await api.github.wait_until(lambda: api.received_events[-1].delivery_id == lost["guid"])
