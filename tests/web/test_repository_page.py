"""The repository page, in Chromium."""

import pytest

from app.core.clock import now
from app.domain.records.learned_rules import LearnedRules
from app.domain.test_results import TestRun
from app.jobs.stages.repository_survey import iter_test_run_problems
from tests.support.browser import expect
from tests.support.dashboard import history
from tests.support.dashboard.client import call_api, open_page
from tests.support.dashboard.layouts import assert_usable_in_each_layout
from tests.support.dashboard.sample_data import MARKUP

CART_TESTS = """import unittest


class CartTest(unittest.TestCase):
    def test_first(self):
        pass

    def test_second(self):
        pass

    def test_broken(self):
        self.fail("<img src=x>")

    @unittest.skip("slow")
    def test_slow(self):
        pass
"""


async def create_repository_with_rules(scenario, *texts):
    repo = await scenario.create_repository()
    rules = LearnedRules()
    for text in texts:
        rules = rules.with_rule(
            text, author="maintainer", source_url="javascript:alert(1)", created_at=now()
        )
    await history.insert_rows(scenario.service, history.make_record_row(repo.id, rules))


async def list_rules(scenario):
    return (await call_api(scenario, "/repository")).json()["repository"]["rules"]


async def test_baseline_button_shows_results_commands_and_gaps_without_agent(scenario, tab):
    await scenario.create_repository(
        {"tests/test_cart.py": CART_TESTS},
        settings="test: python3 -m unittest discover -s tests\nreview: {auto: true}\n",
    )
    await open_page(tab, scenario, "/repository")
    await expect(tab.locator("#first-steps")).to_contain_text("/janitor review")
    await expect(tab.locator("#bot-review")).to_have_text("Forensics · review automatic")
    await expect(tab.locator("#bot-triage")).to_contain_text("on command only")

    await tab.get_by_role("button", name="Run the baseline").dblclick()

    await expect(tab.locator("#baseline dd")).to_contain_text(["2", "1", "1", " s"])
    await expect(tab.locator("#projects")).to_contain_text("discover -s tests from settings")
    await expect(tab.locator("#toolchains")).to_contain_text("python")
    await expect(tab.locator("#missing")).to_contain_text("1 test already fails")
    await assert_usable_in_each_layout(tab)
    await scenario.assert_writes()
    assert scenario.model.turns == []
    jobs = scenario.query(f"SELECT command FROM job WHERE repository_id = {scenario.repo.id}")
    assert jobs == [("baseline",)]


async def test_baseline_without_test_command_names_fix(scenario):
    await scenario.create_repository({"README.md": "Nothing to test."})
    assert (await call_api(scenario, "/repository/baseline", "POST")).status_code == 202
    await scenario.assert_writes()
    profile = (await call_api(scenario, "/repository")).json()["repository"]
    assert profile["survey"]["baseline"] is None
    assert "`/janitor init`" in profile["missing"][0]["fix"]


async def test_learned_rules_can_be_edited_and_removed(scenario, tab):
    await create_repository_with_rules(scenario, "Use tabs.", MARKUP)
    await open_page(tab, scenario, "/repository")
    first_rule = tab.locator("#rule-1")
    await expect(tab.locator("#rule-2")).to_contain_text(MARKUP)

    await first_rule.get_by_text("Edit or remove").click()
    await first_rule.get_by_label("Text").fill("Use spaces.")
    await first_rule.get_by_label("Path").fill("../src")
    tab.expected_errors.append("400")
    await first_rule.get_by_role("button", name="Save").click()
    await expect(tab.locator("body")).to_contain_text("is not inside the repository")
    await expect(first_rule.get_by_label("Text")).to_have_value("Use spaces.")
    await assert_usable_in_each_layout(tab)

    await first_rule.get_by_label("Path").fill("./src/")
    await first_rule.get_by_role("button", name="Save").click()
    await expect(first_rule).to_contain_text("Rule 1, for src")
    await tab.locator("#rule-2 summary").click()
    await tab.locator("#rule-2").get_by_role("button", name="Remove").click()
    await expect(tab.locator("#rule-2")).to_have_count(0)
    assert [(rule["text"], rule["path"]) for rule in await list_rules(scenario)] == [
        ("Use spaces.", "src")
    ]


async def test_rule_form_from_stale_tab_is_refused_unless_already_applied(scenario):
    await create_repository_with_rules(scenario, "Use tabs.")
    [rule] = await list_rules(scenario)
    statuses = []
    for operation, text in [("edit", "New."), ("edit", "New."), ("edit", "Other."), ("remove", "")]:
        form = {"operation": operation, "id": 1, "seen": rule["seen"], "text": text}
        statuses.append((await call_api(scenario, "/repository/rules", "POST", **form)).status_code)
    assert statuses == [200, 200, 409, 409]
    assert [rule["text"] for rule in await list_rules(scenario)] == ["New."]


@pytest.mark.parametrize(
    ("fields", "expected_problems"),
    [
        ({"cases": {"a": "passed"}}, []),
        ({}, ["only an exit code"]),
        ({"exit_code": 2}, ["no complete result"]),
        ({"exit_code": None, "limit": "time"}, ["time limit"]),
        ({"exit_code": 1, "setup_failed": True, "output": "x: command not found"}, ["is missing"]),
        ({"cases": {"a": "passed"} | dict.fromkeys("bcd", "skipped")}, ["75% of the tests"]),
    ],
)
def test_iter_run_gaps_names_each_problem(fields, expected_problems):
    gaps = iter_test_run_problems(TestRun(**{"command": "test", "exit_code": 0} | fields))
    for gap, expected_problem in zip(gaps, expected_problems, strict=True):
        assert expected_problem in gap.problem
