"""The Settings page changes what the running service does."""

import json
import re

import httpx
import pytest
from starlette.responses import Response

from app.demo.model import Hang
from app.demo.server import serve_on_loopback
from tests.support.browser import assert_accessible, expect
from tests.support.scripts.refactor import FILES, NO_CHANGE_PLAN, SETTINGS
from tests.support.scripts.reviews import (
    BUG,
    BUGGY_CART,
    PROJECT,
    get_review_result,
    list_review_checks,
    script_review,
    wait_until_reached,
)


class SettingsApiClient:
    """Submits the Settings page's forms through the JSON API."""

    def __init__(self, scenario):
        self._service = scenario.service

    async def send(self, method, path, parameters, **options):
        headers = {"authorization": f"Bearer {self._service.key}"} | options.pop("headers", {})
        # The server is plain HTTP on loopback, so no certificates need to be loaded.
        async with httpx.AsyncClient(verify=False, trust_env=False, timeout=60) as client:
            return await client.request(
                method, self._service.url + path, params=parameters, headers=headers, **options
            )

    async def post(self, fields, status=200, **parameters):
        response = await self.send("POST", "/api/settings", parameters, data=fields)
        assert response.status_code == status, response.text
        return response.json()

    async def read(self, **parameters):
        return (await self.send("GET", "/api/settings", parameters)).json()

    async def get_values(self, **parameters):
        groups = (await self.read(**parameters))["groups"]
        return {
            setting["name"]: (setting["value"], setting["source"])
            for group in groups
            for setting in group["settings"]
        }


async def test_settings_page_starts_and_configures_bot(scenario, tab):
    await scenario.create_repository(PROJECT, settings="review: {debounce: 0}")
    script_review(scenario.model, BUG)
    await tab.goto(
        f"{scenario.service.url}/settings?repo={scenario.repo.full_name}&key={scenario.service.key}"
    )
    await assert_accessible(tab)

    await tab.get_by_role("button", name="Start Forensics").click()
    await expect(tab.locator("#bot-review")).to_contain_text("automatic")
    await tab.get_by_role("link", name="Forensics").click()
    await expect(tab.locator(".setting", has_text="debounce")).to_contain_text("janitor.yml")
    await tab.get_by_label("block_at").select_option("P0")
    await tab.get_by_label("instructions").fill("Mind the <b>cart</b>.\nAlways.")
    findings = tab.get_by_role("textbox", name="max_findings")
    await findings.fill("many")
    await findings.press("Enter")

    await expect(findings).to_have_accessible_description(re.compile("must be a whole number"))
    await expect(tab.get_by_label("block_at")).to_have_value("P0")
    await assert_accessible(tab)
    tab.expected_errors.append("422")
    await findings.fill("3")
    await findings.press("Enter")
    await expect(tab.get_by_text("Saved.", exact=True)).to_be_visible()

    pull = await scenario.maintainer.open_pull("topic", {"cart.py": BUGGY_CART})
    await scenario.assert_writes("check", "review")
    assert get_review_result(pull)[0] == "success"  # A P1 finding no longer blocks.
    assert "Mind the <b>cart</b>.\nAlways." in scenario.model.turns[0].prompt

    await tab.get_by_role("button", name="Reset review.block_at").click()
    await expect(
        tab.locator(".setting", has=tab.locator("#field-review\\.block_at"))
    ).to_contain_text("built-in")
    await expect(findings).to_have_value("3")
    await tab.get_by_role("link", name="History").click()
    await expect(tab.locator(".change").first).to_contain_text("review.block_at P0 → inherited")
    await scenario.assert_writes("check")
    assert get_review_result(pull)[0] == "failure"  # The P1 finding blocks again.


async def test_settings_actions_control_running_work(scenario):
    await scenario.create_repository(PROJECT, settings="review: {auto: true, debounce: 0}")
    client = SettingsApiClient(scenario)
    name = scenario.repo.full_name
    scenario.model.respond_once("# Investigate", hang := Hang())

    await client.post({"pause": "review"}, repo=name)
    pull = await scenario.maintainer.open_pull("topic", {"cart.py": BUGGY_CART})
    await scenario.wait_until_idle()
    assert not scenario.model.turns

    await client.post({"start": "review"}, repo=name)
    await wait_until_reached(hang)
    await client.post({"stop": "review"}, repo=name)
    await scenario.assert_writes("check")
    assert "Stopped by the operator" in list_review_checks(pull)[-1].title
    assert {bot["key"]: bot["state"] for bot in (await client.read(repo=name))["bots"]}[
        "review"
    ] != "on"

    await client.post({"drop": name})
    await scenario.post_command("/janitor help", on=pull)
    await scenario.assert_writes()
    await client.post({"add": name})
    await scenario.post_command("/janitor help", on=pull)
    await scenario.assert_writes("eyes", "comment")


async def test_max_workers_and_hook_changes_apply_without_restart(start_isolated_scenario):
    scenario = await start_isolated_scenario({"max_workers": 1})
    await scenario.create_repository(FILES, settings=SETTINGS)
    client = SettingsApiClient(scenario)
    received_alerts = []
    scenario.model.respond_once("# Plan", hang := Hang(), NO_CHANGE_PLAN)
    scenario.model.respond_once("# Plan", NO_CHANGE_PLAN)
    await scenario.post_command("/janitor refactor")
    await wait_until_reached(hang)
    queued = await scenario.post_command("/janitor refactor")
    await scenario.github.wait_until(lambda: queued.app_comments)

    await client.post({"max_workers": "2"}, tab="service")

    await scenario.github.wait_until(lambda: len(scenario.model.turns) == 2)
    hang.release()
    await scenario.assert_writes("eyes", "comment", "eyes", "comment")

    async def receive_alert(scope, receive, send):
        received_alerts.append(json.loads((await receive())["body"]))
        await Response()(scope, receive, send)

    async with serve_on_loopback(receive_alert) as url:
        await client.post({"attention_hook": url}, tab="service")
        await client.post({"verify": "ci"}, tab="general")
        # No tests can run with `verify: ci`, so the first scan raises an alert.
        await client.post({"start": "bugs"})
        await scenario.github.wait_until(lambda: received_alerts)
    assert "scan bugs" in received_alerts[0]["reason"]


async def test_edits_override_seed_survive_restart_and_hide_secrets(start_isolated_scenario):
    agents = {"deep": {"env": {"TOKEN": "hunter1"}, "url": "https://me:hunter2@model.example"}}
    scenario = await start_isolated_scenario(
        {"attention_hook": "notify hunter3", "agents": agents, "defaults": {"max_open_prs": 7}}
    )
    await scenario.create_repository(FILES, settings=SETTINGS)
    client = SettingsApiClient(scenario)
    name = scenario.repo.full_name
    await client.post(
        {"test_timeout": "10m", "env": "A=hunter4\r\n", "agent": "deep"}, tab="general"
    )
    await client.post({"test": "outranked", "format": "fmt"}, tab="general", repo=name)
    await client.post({"attention_hook": "notify hunter5", "max_workers": "1,000"}, tab="service")

    values = await client.get_values(tab="general", repo=name)
    assert [values[key] for key in ("test", "format", "test_timeout", "env", "verify")] == [
        ("sh tests/check.sh", "file"),
        ("fmt", "dashboard"),
        ("600", "all repositories"),
        ("A (hidden)", "all repositories"),
        ("local", "built-in"),
    ]
    assert (await client.get_values(tab="general"))["max_open_prs"] == ("7", "config")
    invalid_form = {"attention_hook": "notify hunter6", "max_workers": "0"}
    pages = [
        await client.send(
            "POST",
            "/settings",
            {"tab": "service"},
            data=invalid_form,
            headers={"accept": "text/html"},
        )
    ]
    for tab in (
        "bots",
        "general",
        "budgets",
        "service",
        "agents",
        "repositories",
        "diagnostics",
        "history",
    ):
        pages += [
            await client.send("GET", path, {"tab": tab, "profile": "deep"})
            for path in ("/settings", "/api/settings")
        ]
    assert [page.status_code for page in pages] == [422] + [200] * 16
    assert not [page.url for page in pages if "hunter" in page.text]
    assert "hunter" not in scenario.log

    await scenario.service.stop()
    scenario.service.config = {"defaults": {"max_open_prs": 9}}
    await scenario.service.start()

    values = await client.get_values(tab="general")
    assert [values[key][0] for key in ("max_open_prs", "test_timeout", "agent")] == [
        "9",
        "600",
        "default",
    ]
    assert (await client.read(tab="history"))["history"][0]["lines"] == [
        {"key": "defaults.agent", "before": "deep", "after": None}
    ]


@pytest.mark.parametrize(
    ("parameters", "fields", "field_name", "expected_message"),
    [
        (
            {"tab": "service"},
            {"quiet_hours.timezone": "Europe/Berlni"},
            "quiet_hours.timezone",
            "Europe/Berlin",
        ),
        (
            {"tab": "service"},
            {"quiet_hours.windows": "22:00-07:00\nsoon"},
            "quiet_hours.windows",
            "soon",
        ),
        ({"tab": "budgets"}, {"budget.job.tokens": "1,5"}, "budget.job.tokens", "whole number"),
        ({"tab": "general"}, {"env": "no sign"}, "env", "NAME=value"),
        ({"tab": "general"}, {"agent": "nobody"}, "agent", "agent profiles"),
        ({"tab": "agents"}, {"api": "chat"}, "api", "go together"),
        ({"tab": "agents"}, {"prices.input": "2"}, "prices.input", "needs `output`"),
        ({"tab": "agents"}, {"add_profile": "a/b"}, "add_profile", "new name"),
    ],
)
async def test_invalid_setting_is_rejected_with_field_error(
    harness, parameters, fields, field_name, expected_message
):
    client = SettingsApiClient(harness)
    before = await client.get_values(**parameters)

    error_body = await client.post(fields, 422, **parameters)

    assert expected_message in error_body["fields"][field_name]
    assert await client.get_values(**parameters) == before
