"""The dashboard's controls, in Chromium, against a running service."""

import pytest

from app.demo.model import Hang, RunShell, SendMessage, WriteFiles
from tests.support.browser import assert_accessible, expect, open_monitored_tab
from tests.support.dashboard.client import call_api
from tests.support.scenario import start_harness
from tests.support.scripts import patrol, scans
from tests.support.scripts.refactor import FILES, PLAN, SINGLE_SESSION_SETTINGS, script_refactor
from tests.support.scripts.reviews import BUG, open_labelled_pull, script_review, wait_until_reached
from tests.support.scripts.triage import ADMIT_ANSWER, TRIAGE_HEADING, load_case

TRIAGE_ONLY_SETTINGS = "triage: {auto: true}"  # With the judge disabled, a person decides.


@pytest.fixture(scope="module")
async def alerts_harness(tmp_path_factory):
    async with start_harness(tmp_path_factory.mktemp("alerts"), forked=True) as harness:
        yield harness


@pytest.fixture
async def alerts_scenario(alerts_harness):
    """A scenario on a separate service, since `/needs` lists all repositories.

    Each test that uses it must leave no open alert.
    """
    async with alerts_harness.start_scenario() as scenario:
        yield scenario


async def open_path(tab, scenario, path):
    await tab.goto(
        f"{scenario.service.url}{path}{'&' if '?' in path else '?'}key={scenario.service.key}"
    )


async def open_undecided_issue(scenario, body=""):
    await scenario.create_repository(FILES, settings=TRIAGE_ONLY_SETTINGS)
    scenario.model.respond_always(TRIAGE_HEADING, ADMIT_ANSWER)
    issue = await scenario.maintainer.open_issue("The price is wrong", body)
    await scenario.assert_writes("comment")
    return issue


async def test_admit_control_applies_to_displayed_text_without_reload(alerts_scenario, tab):
    scenario = alerts_scenario
    issue = await open_undecided_issue(
        scenario, f"It fails with the key {scenario.github.webhooks.secret}."
    )
    await open_path(tab, scenario, "/needs")
    await expect(tab.locator("blockquote")).to_have_text("It fails with the key [redacted].")

    reason = tab.get_by_label("Reason for declining #1")
    await reason.fill("Half a thought")
    other_issue = await scenario.maintainer.open_issue("Another one")
    await expect(tab.locator("article")).to_have_count(2)
    await expect(reason).to_be_focused()
    await expect(reason).to_have_value("Half a thought")

    await scenario.maintainer.edit(issue, "Three at four cost seven.")
    await scenario.assert_writes("comment")
    await (
        tab.locator("article", has_text="Three at four cost seven.")
        .get_by_role("button", name="Admit")
        .click()
    )
    await expect(tab.locator("#toast")).to_contain_text("Sent")
    await scenario.assert_writes()
    await expect(tab.locator("article h2")).to_have_text(["Another one"])
    decision = load_case(scenario, issue).ruling
    assert (decision["by"], decision["admitted"], decision["text"]["body"]) == (
        "operator",
        True,
        "Three at four cost seven.",
    )
    await scenario.maintainer.close(other_issue)
    await expect(tab.locator("article h2", has_text="Another one")).to_have_count(0)

    await open_path(tab, scenario, f"/cases/{scenario.repo.full_name}/{issue.number}")
    await expect(tab.locator("#timeline")).to_contain_text("operator commanded")
    await tab.get_by_role("button", name="Snooze").click()
    await expect(tab.locator("#status")).to_contain_text("Snoozed until")
    await tab.get_by_role("button", name="Wake").click()
    await expect(tab.locator("#timeline")).to_contain_text("It is no longer snoozed.")


async def test_alerts_page_after_uninstall_omits_repository(alerts_scenario):
    await open_undecided_issue(alerts_scenario)
    assert (await call_api(alerts_scenario, "/needs")).json()["total"] == 1

    await alerts_scenario.uninstall_app()

    assert (await call_api(alerts_scenario, "/needs")).json()["total"] == 0


async def test_decline_control_without_javascript_moves_case_marker(scenario, browser, tab):
    issue = await open_undecided_issue(scenario)
    await open_path(tab, scenario, f"/?repo={scenario.repo.full_name}")
    await expect(tab.locator("#bot-people .case-marker")).to_have_count(1)
    await expect(tab.locator("#bot-triage")).to_contain_text("Idle")
    await tab.get_by_label("Motion").check()
    await tab.evaluate("""addEventListener('patched', () => setTimeout(() => {
        const marker = document.querySelector('#declined-cases .case-marker');
        window.hasAnimated ||= marker?.getAnimations().length > 0 }), true)""")

    async with open_monitored_tab(browser, java_script_enabled=False) as scriptless_tab:
        await open_path(
            scriptless_tab, scenario, f"/cases/{scenario.repo.full_name}/{issue.number}"
        )
        await scriptless_tab.get_by_label("Reason for declining").fill("Not ours")
        async with scriptless_tab.expect_navigation():
            await scriptless_tab.keyboard.press("Enter")
        await expect(scriptless_tab.get_by_role("heading", level=1)).to_have_text(
            "The price is wrong"
        )

    await expect(tab.locator("#declined-cases .case-marker")).to_have_count(1)
    assert await tab.evaluate("new Promise(done => setTimeout(() => done(window.hasAnimated)))")
    assert load_case(scenario, issue).reason == "Declined by `operator`: Not ours"


async def test_job_page_follows_job_through_its_lifecycle(scenario, tab):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    leaking_message = SendMessage(f"I found {scenario.github.webhooks.secret} <b>here</b>.")
    scenario.model.respond_once(
        "# Implement",
        first_hang := Hang(),
        leaking_message,
        RunShell("ls tests"),
        WriteFiles({"half.md": "x"}),
        second_hang := Hang(),
    )
    await scenario.post_command("/janitor refactor")
    await wait_until_reached(first_hang)
    await open_path(tab, scenario, f"/?repo={scenario.repo.full_name}")
    await tab.locator("#bot-refactor").get_by_role("link", name="At work on #1 Tidy up").click()
    await expect(tab.locator("#plan")).to_contain_text(PLAN["purpose"])

    first_hang.released.set()
    await expect(tab.get_by_role("log")).to_contain_text("I found [redacted] <b>here</b>.")
    await expect(tab.get_by_role("log")).to_contain_text("ls tests")
    assert scenario.github.webhooks.secret not in str(scenario.query("SELECT text FROM transcript"))

    await wait_until_reached(second_hang)
    await tab.get_by_role("button", name="Stop").click()
    await expect(tab.locator("#status")).to_contain_text("Stopped by operator.")
    await scenario.assert_writes("eyes", "comment")

    await tab.get_by_role("button", name="Retry").click()
    await tab.get_by_role("link", name="Go to the next attempt").click()
    await expect(tab.locator("#status")).to_contain_text("Opened #2.")
    await expect(tab.locator("#diff ins").last).to_contain_text("echo $(($1 * $2))")
    await expect(tab.locator("#proofs")).to_contain_text("holds")
    await expect(tab.locator("#timeline")).to_contain_text("Janitor · refactor finished")
    await scenario.assert_writes("comment", "push", "pull")
    assert len(scenario.model.list_turns("# Plan")) == 1
    await assert_accessible(tab)


async def test_event_log_in_shadow_mode_shows_findings_and_suppressed_writes(scenario, tab):
    script_review(scenario.model, BUG)
    pull = await open_labelled_pull(scenario, settings="shadow: true")
    await scenario.assert_writes()

    await open_path(tab, scenario, f"/radio?repo={scenario.repo.full_name}")
    shadow_write = tab.locator("li", has=tab.locator("summary", has_text="Review"))
    await expect(shadow_write).to_contain_text(BUG["title"])
    await shadow_write.get_by_role("link", name="job").click()
    await expect(tab.locator("#timeline")).to_contain_text("Forensics · review would write")
    await expect(tab.locator("#findings")).to_contain_text(BUG["title"])
    await tab.get_by_role("link", name=f"#{pull.number}", exact=False).first.click()
    await tab.locator("#findings summary").click()
    await expect(tab.get_by_text("cart.py:4", exact=False).first).to_be_visible()
    await assert_accessible(tab)


async def test_live_updates_after_reconnection_refresh_page(scenario, tab):
    await scenario.create_repository(FILES, settings=TRIAGE_ONLY_SETTINGS)
    scenario.model.respond_always(TRIAGE_HEADING, ADMIT_ANSWER)
    await open_path(tab, scenario, f"/board?repo={scenario.repo.full_name}")
    await expect(tab.locator("#signal")).to_have_text("Live")
    await expect(tab.get_by_text("No cases on the board")).to_be_visible()

    tab.expected_errors.append("ERR_INTERNET_DISCONNECTED")
    await tab.context.set_offline(True)
    await scenario.maintainer.open_issue("Filed in the dark")
    await scenario.assert_writes("comment")
    await expect(tab.locator("#signal")).to_have_text("Reconnecting…")
    await expect(tab.get_by_text("Filed in the dark")).to_have_count(0)

    await tab.context.set_offline(False)
    await expect(tab.locator("#stage-ruling")).to_contain_text("Filed in the dark")
    await expect(tab.locator("#signal")).to_have_text("Live")


async def test_alerts_page_resumes_flood_pause_and_dismisses_notice(alerts_scenario, tab):
    scenario = alerts_scenario
    repo = await scenario.create_repository(
        scans.FILES, settings=scans.SETTINGS + "features: {limit: 5}"
    )
    scenario.model.respond_always("# Compare", scans.build_comparison())
    for batch in "AB":
        features = [scans.FEATURE | {"title": f"Idea {batch}{number}"} for number in range(5)]
        scenario.model.respond_once("# Scan for features", scans.build_scan_answer(*features))
        await scenario.post_command("/janitor scan features")
        await scenario.assert_writes("eyes", "comment", *["issues/create"] * 5)
    scenario.model.respond_once("# Repair the red branch", patrol.NOT_REPRODUCED)
    sha = await scenario.maintainer.push(
        "main", {".github/janitor.yml": scans.SETTINGS + "patrol: {auto: true}"}
    )
    await repo.get_or_create_ci("other-ci").report_status(sha, "build", "failure")
    await scenario.assert_writes()
    await open_path(tab, scenario, "/needs")
    await expect(tab.locator("article")).to_contain_text(["features is paused", "main is red"])

    await tab.get_by_role("button", name="Resume").click()
    await expect(tab.locator("article")).to_have_count(1)
    await tab.get_by_role("button", name="Dismiss").click()
    await expect(tab.get_by_text("Nothing needs you")).to_be_visible()

    issue = await scenario.post_command("/janitor status")
    await scenario.assert_writes("eyes", "comment")
    assert "paused" not in issue.app_comments[0].body
