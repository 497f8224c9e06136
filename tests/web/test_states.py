"""What the dashboard shows for each state, and for stale or repeated input, in Chromium."""

import asyncio
from datetime import timedelta

import pytest

from app.core.clock import now
from app.demo.model import Hang, ReturnHttpStatus, WriteFiles
from app.domain.records.github_disruption import GitHubDisruption
from tests.support.browser import assert_accessible, expect
from tests.support.dashboard.client import call_api, open_page
from tests.support.dashboard.history import insert_rows, make_record_row
from tests.support.scenario import start_harness
from tests.support.scripts.refactor import (
    FILES,
    REFACTORED_PRICE,
    SINGLE_SESSION_SETTINGS,
    script_refactor,
)
from tests.support.scripts.reviews import wait_until_reached
from tests.support.scripts.triage import ADMIT_ANSWER, TRIAGE_HEADING, load_case

TRIAGE_SETTINGS = "test: ''\ntriage: {auto: true}"


@pytest.fixture(scope="module")
async def isolated_service_harness(tmp_path_factory):
    """These tests change service-wide settings, and read lists of all repositories."""
    async with start_harness(tmp_path_factory.mktemp("states"), forked=True) as harness:
        yield harness


@pytest.fixture
async def scenario(isolated_service_harness):
    async with isolated_service_harness.start_scenario() as scenario:
        yield scenario
        await scenario.wait_until_idle()
        scenario.take_new_writes()


async def open_page_without_repository_filter(tab, scenario, path, query=""):
    await tab.goto(f"{scenario.service.url}{path}?key={scenario.service.key}&{query}")


async def open_case(tab, scenario, item):
    await open_page(tab, scenario, f"/cases/{scenario.repo.full_name}/{item.number}")
    await expect(tab.locator("#signal")).to_have_text("Live")


async def open_outsider_issue(scenario):
    await scenario.create_repository(FILES, settings=TRIAGE_SETTINGS)
    issue = await scenario.outsider.open_issue("Round the total")
    await scenario.wait_until_idle()
    return issue


async def click_button(tab, name):
    await tab.get_by_role("button", name=name, exact=True).click()


async def test_failing_draft_needs_person_until_merged_and_its_issue_does_not(scenario, tab):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model, WriteFiles({"price.sh": "echo 0\n"}))
    scenario.model.respond_always("# Repair", {"summary": "It cannot be repaired."})
    await scenario.post_command("/janitor refactor")
    await scenario.wait_until_idle()
    [pull] = repo.pulls

    await open_page(tab, scenario, "/")
    await tab.get_by_role("link", name="1 case waits for a person").click()
    await expect(tab.locator("article")).to_contain_text(["It is a draft"])
    await assert_accessible(tab)

    await scenario.maintainer.set_draft(pull, False)
    await scenario.maintainer.merge(pull)
    await expect(tab.get_by_text("Nothing needs you")).to_be_visible()


async def test_failed_job_needs_person_until_dismissed(scenario, tab):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    scenario.model.respond_always("# Plan", ReturnHttpStatus(401))
    await scenario.post_command("/janitor refactor")

    await open_page(tab, scenario, "/needs")
    await expect(tab.locator("article")).to_contain_text("refactor did not finish")
    await click_button(tab, "Dismiss")

    await expect(tab.get_by_text("Nothing needs you")).to_be_visible()


async def test_paused_repository_with_queued_case_says_paused(scenario, tab):
    await scenario.create_repository(FILES, settings=TRIAGE_SETTINGS)
    await call_api(scenario, "/control", "POST", command="pause")
    await scenario.wait_until_idle()
    await scenario.maintainer.open_issue("Round the total")
    await scenario.wait_until_idle()

    await open_page_without_repository_filter(tab, scenario, "/")
    await expect(tab.locator("#pauses")).to_contain_text(f"Paused in {scenario.repo.full_name}")
    await expect(tab.locator("#bot-triage")).to_contain_text("Paused")
    await assert_accessible(tab)
    await open_page(tab, scenario, "/board")
    await expect(tab.locator("#stage-triage .badge")).to_have_text("paused")


async def test_snoozed_case_is_listed_then_woken_then_declined_with_reason(scenario, tab):
    await scenario.create_repository(FILES, settings=TRIAGE_SETTINGS)
    scenario.model.respond_always(TRIAGE_HEADING, ADMIT_ANSWER)
    issue = await scenario.maintainer.open_issue("Round the total")
    await open_page(tab, scenario, "/needs")

    await click_button(tab, "Snooze")
    await expect(tab.locator("#snoozed")).to_contain_text("Round the total")
    await assert_accessible(tab)
    await click_button(tab, "Wake")
    await expect(tab.locator("#snoozed")).to_have_count(0)
    await tab.get_by_label("Reason for declining").fill("Not ours")
    await tab.get_by_role("button", name="Decline").dblclick()

    await expect(tab.get_by_text("Nothing needs you")).to_be_visible()
    await scenario.wait_until_idle()
    [comment] = issue.app_comments
    assert comment.body.startswith("**Declined** by `operator`: Not ours")
    assert "advises" not in comment.body


async def test_admit_reopens_declined_issue_of_janitor(scenario, tab):
    repo = await scenario.create_repository(FILES, settings="implement: {auto: true, labels: [go]}")
    await call_api(scenario, "/report", "POST", category="bug", title="Round the total")
    await scenario.wait_until_idle()
    [issue] = repo.issues
    await open_case(tab, scenario, issue)
    await click_button(tab, "Decline")
    await scenario.github.wait_until(lambda: issue.state == "closed")
    await scenario.wait_until_idle()

    await click_button(tab, "Admit")

    await expect(tab.locator("#status [aria-current]")).to_have_text("implement")
    assert issue.state == "open"


async def test_command_on_done_issue_keeps_stage_and_reason(scenario):
    await scenario.create_repository(FILES, settings="implement: {auto: true, labels: [go]}")
    issue = await scenario.maintainer.open_issue("Round the total")
    await scenario.wait_until_idle()
    pull = await scenario.maintainer.open_pull("topic", {"a.md": "a\n"}, body="Fixes #1")
    await scenario.wait_until_idle()
    await scenario.maintainer.merge(pull)
    await scenario.wait_until_idle()
    await asyncio.sleep(1)  # GitHub's timestamps have whole seconds, and the command must be later.

    for command in ("admit", "decline"):
        await scenario.post_command(f"/janitor {command}", on=issue)
        await scenario.wait_until_idle()
        case = load_case(scenario, issue)
        assert (case.stage, case.reason) == ("done", "#2: Merged.")
        assert "This case has already ended." in issue.app_comments[-1].body


async def test_typed_reason_survives_end_of_job_and_retry_reports_total_cost(scenario, tab):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    hang = Hang()
    scenario.model.respond_once("# Implement", WriteFiles({"price.sh": REFACTORED_PRICE}), hang)
    issue = await scenario.post_command("/janitor refactor")
    await wait_until_reached(hang)
    await open_case(tab, scenario, issue)
    await click_button(tab, "Stop")
    await click_button(tab, "Retry")
    reason = tab.get_by_label("Reason for declining")
    await reason.fill("Half a thou")

    await expect(tab.locator("#status")).to_contain_text("Opened #2.")

    await expect(reason).to_have_value("Half a thou")
    await expect(reason).to_be_focused()
    await scenario.wait_until_idle()
    assert f"{len(scenario.model.turns)} turns" in repo.pulls[0].body
    assert "/janitor retry" not in issue.app_comments[0].body


async def test_control_on_ended_case_says_so_and_keeps_typed_reason(scenario, tab):
    issue = await open_outsider_issue(scenario)
    await open_page(tab, scenario, "/needs")
    reason = tab.get_by_label("Reason for declining")
    await reason.fill("Not ours")

    await scenario.outsider.close(issue)
    await expect(tab.locator(".stale-note")).to_be_visible()
    tab.expected_errors.append("409")
    await click_button(tab, "Decline")

    await expect(tab.locator("#toast")).to_contain_text("#1 has already ended. Closed.")
    await expect(reason).to_have_value("Not ours")
    await assert_accessible(tab)


async def test_repeated_control_and_question_run_once_while_github_is_slow(scenario, tab):
    issue = await open_outsider_issue(scenario)
    scenario.model.respond_once("# Answer from the record", {"answer": "One case waits."})
    unblock_event = asyncio.Event()
    scenario.github.faults.intercept("repos/get-content", unblock_event.wait, times=9)
    tab.expected_errors.append("409")
    await open_page(tab, scenario, "/sergeant")
    for expected_toast in ("was submitted", "already submitted"):
        await tab.get_by_label("Your question").fill("What waits?")
        await click_button(tab, "Ask")
        await expect(tab.locator("#toast")).to_contain_text(expected_toast)
    fields = {"command": "snooze", "number": issue.number, "text": "1 day"}
    responses = await asyncio.gather(
        *(call_api(scenario, "/control", "POST", **fields) for _ in range(2))
    )
    messages = sorted(response.json()["message"].partition(":")[0] for response in responses)
    case_page = await call_api(scenario, f"/cases/{scenario.repo.full_name}/{issue.number}")

    unblock_event.set()

    assert (messages, case_page.json()["pending"]) == (["Already sent", "Sent"], ["snooze"])
    await expect(tab.locator(".exchange")).to_have_count(1)
    await expect(tab.locator(".exchange")).to_contain_text("One case waits.")


async def test_rate_limit_shows_banner_with_its_end(scenario, tab):
    await scenario.create_repository(FILES)
    [(installation_id,)] = scenario.query(
        "SELECT value ->> 'installation_id' FROM record "
        f"WHERE kind = 'presence' AND repository_id = {scenario.repo.id}"
    )
    until = now() + timedelta(hours=1)
    disruption = GitHubDisruption(
        kind="rate_limit", installation_id=installation_id, cause="", since=now(), until=until
    )
    await insert_rows(scenario.service, make_record_row(0, disruption, "test"))

    await open_page(tab, scenario, "/board")

    await expect(tab.locator("#github-status")).to_contain_text(
        f"limiting requests for {scenario.owner} until {until:%Y-%m-%d %H:%M} UTC"
    )
    await assert_accessible(tab)


async def test_refused_report_can_be_edited_without_retyping(scenario, tab):
    await scenario.create_repository(FILES, settings="shadow: true")
    await open_page(tab, scenario, "/report")
    await tab.get_by_label("Title").fill("Round the total")
    await tab.get_by_label("Details").fill("It is a cent off.")
    await click_button(tab, "File the report")

    await tab.get_by_role("link", name="Edit and send again").click()

    await expect(tab.get_by_label("Title")).to_have_value("Round the total")
    await expect(tab.get_by_label("Details")).to_have_value("It is a cent off.")


async def test_tab_with_outdated_key_says_signed_out(scenario, tab):
    await scenario.create_repository(FILES)
    await open_page(tab, scenario, "/")
    await expect(tab.locator("#signal")).to_have_text("Live")
    tab.expected_errors.append("401")

    await tab.context.clear_cookies()
    await tab.evaluate("dispatchEvent(new Event('online'))")

    await expect(tab.locator("#signal")).to_contain_text("Signed out")


async def test_lowered_budget_applies_and_reset_saves_no_other_field(scenario, tab):
    await scenario.create_repository(FILES, settings="budget: {job: {tokens: 5000}}")
    await open_page(tab, scenario, "/settings")
    await tab.get_by_role("link", name="Budgets").click()
    tokens = tab.locator("[name='budget.job.tokens']")
    minutes = tab.locator("[name='budget.job.minutes']")
    await tokens.fill("1000")
    await tokens.press("Enter")
    await expect(tab.get_by_text("so your value applies")).to_contain_text("budget.job.tokens")
    await scenario.wait_until_idle()
    assert (await call_api(scenario, "/precinct")).json()["troubles"] == {}

    await minutes.fill("7")
    await click_button(tab, "Reset budget.job.tokens")

    await expect(tab.get_by_text("Your other changes are not saved yet.")).to_be_visible()
    await expect(minutes).to_have_value("7")
    await expect(tab.locator(".setting.edited")).to_have_count(0)


async def test_stale_settings_form_reports_conflict_and_keeps_input(scenario, tab):
    await open_page_without_repository_filter(tab, scenario, "/settings", "tab=service")
    other_tab = await tab.context.new_page()
    await other_tab.goto(tab.url)
    await other_tab.get_by_role("textbox", name="disk_cap_gb").fill("40")
    await click_button(other_tab, "Save")
    await expect(other_tab.get_by_text("Saved.", exact=True)).to_be_visible()
    field = tab.get_by_role("textbox", name="disk_cap_gb")
    tab.expected_errors.append("422")

    await field.fill("60")
    await field.press("Enter")

    await expect(tab.locator(".error")).to_contain_text("after you opened the page")
    await expect(field).to_have_value("60")


async def test_profile_removal_names_repository_that_uses_it(scenario, tab):
    await open_page_without_repository_filter(tab, scenario, "/settings", "tab=agents")
    await tab.get_by_label("A new profile's name").fill("deep")
    await click_button(tab, "Add")
    await expect(tab.get_by_role("button", name="Remove deep")).to_be_visible()
    await scenario.create_repository(FILES, settings="review: {agent: deep}")
    tab.expected_errors.append("422")

    await click_button(tab, "Remove deep")

    await expect(tab.get_by_role("alert")).to_contain_text(
        f"used by {scenario.repo.full_name} (review.agent in .github/janitor.yml)"
    )


async def test_stop_for_all_repositories_overrides_start_in_one(scenario, tab):
    await scenario.create_repository(FILES)
    row = tab.locator("#bot-review")
    await open_page_without_repository_filter(tab, scenario, "/settings")
    await click_button(tab, "Start Forensics")
    await click_button(tab, "Stop Forensics")
    await expect(row).to_contain_text("stopped")
    await open_page(tab, scenario, "/settings")
    await click_button(tab, "Start Forensics")
    await expect(row).to_contain_text("automatic")
    await open_page_without_repository_filter(tab, scenario, "/settings")
    await expect(row).to_contain_text("automatic in 1 repository")

    await click_button(tab, "Stop Forensics")

    await expect(row).not_to_contain_text("automatic")
    await open_page(tab, scenario, "/settings")
    await expect(row).to_contain_text("stopped")


async def test_start_all_in_one_repository_ends_service_pause_only_there(scenario, tab):
    await scenario.create_repository(FILES, settings=TRIAGE_SETTINGS)
    await open_page_without_repository_filter(tab, scenario, "/settings")
    await click_button(tab, "Pause all")
    await expect(tab.get_by_text("Every bot is paused")).to_be_visible()
    await open_page(tab, scenario, "/settings")

    await click_button(tab, "Start all")

    await expect(tab.locator("#bot-triage")).to_contain_text("automatic")
    await open_page_without_repository_filter(tab, scenario, "/settings")
    await expect(tab.get_by_text("Every bot is paused, except")).to_be_visible()
    await click_button(tab, "Start all")
    await expect(tab.get_by_text("Every bot is paused")).to_have_count(0)


async def test_hook_without_scheme_is_refused_and_failing_hook_is_shown(scenario, tab):
    await open_page_without_repository_filter(tab, scenario, "/settings", "tab=service")
    hook = tab.get_by_role("textbox", name="attention_hook")
    tab.expected_errors.append("422")
    await hook.fill("localhost:9/hooks/token")
    await hook.press("Enter")
    await expect(tab.locator(".setting", has=hook)).to_contain_text("Start a URL with https://")
    await hook.fill("false")
    await hook.press("Enter")

    await click_button(tab, "Test the hook")

    await expect(tab.locator("#hook-status")).to_contain_text("exit code 1")
    await assert_accessible(tab)
    await open_page_without_repository_filter(tab, scenario, "/needs")
    await tab.get_by_role("link", name="Fix or test it").click()
    await click_button(tab, "Reset attention_hook")
    await expect(tab.locator("#hook-status")).to_have_count(0)
