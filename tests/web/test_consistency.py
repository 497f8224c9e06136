"""Plays a seeded random history on a real service, and compares every view after each step.

Set `HISTORY_SEEDS` to play more histories.
"""

import json
import os
import re
from collections import Counter
from dataclasses import dataclass
from random import Random

import httpx
import pytest

from app.demo.model import ReturnHttpStatus
from tests.support.scenario import start_harness
from tests.support.scripts.refactor import FILES
from tests.support.scripts.triage import TRIAGE_HEADING

SEEDS = range(int(os.environ.get("HISTORY_SEEDS", "1")))
SETTINGS = "test: ''\ntriage: {auto: true}"
BADGES = {
    "needs_person": "needs you",
    "working": "at work",
    "paused": "paused",
    "snoozed": "snoozed",
    "queued": "queued",
}
# Each history is a shuffle of these, so that it contains every kind of step.
STEPS = [
    *["open_as_outsider", "open_as_writer", "admit", "decline", "snooze", "toggle_pause"] * 2,
    *["wake", "toggle_closed", "toggle_dropped", "toggle_operator_pause"] * 2,
    *["fail_case_job", "fail_other_job", "dismiss"],
]


@dataclass
class ExpectedIssue:
    """What the history implies for an outsider's issue, independently of the service's rules."""

    decision: str = ""
    is_snoozed: bool = False
    has_failed_job: bool = False


class RandomActionRunner:
    def __init__(self, scenario, client, random):
        self.scenario = scenario
        self.client = client
        self.random = random
        self.repository = scenario.repo.full_name
        self.issues = []
        self.expected_issues = {}
        self.enabled_toggles = set()

    async def read(self, path, **parameters):
        response = await self.client.get(path, params=parameters)
        assert response.status_code == 200, response.text
        return response.json() if path.startswith("/api/") else response.text

    async def send_control(self, command, issue=None, **fields):
        """Return whether the service accepted the control."""
        if issue:
            page = await self.read(f"/api/cases/{self.repository}/{issue.number}")
            fields |= {"number": issue.number, "seen": page["seen"]}
        form = {"repo": self.repository, "command": command, **fields}
        response = await self.client.post("/api/control", data=form)
        assert response.status_code in (202, 409), response.text
        return response.status_code == 202

    def toggle(self, name):
        """Flip the toggle `name`, and return whether it is now enabled."""
        self.enabled_toggles ^= {name}
        return name in self.enabled_toggles

    def choose_issue(self):
        issue = self.random.choice(self.issues)
        return issue, self.expected_issues.get(issue.number, ExpectedIssue())

    async def open_as_outsider(self):
        self.issues.append(await self.scenario.outsider.open_issue("From an outsider"))
        self.expected_issues[self.issues[-1].number] = ExpectedIssue()

    async def open_as_writer(self):
        self.issues.append(await self.scenario.maintainer.open_issue("From a writer"))

    async def admit(self):
        await self._decide("admit")

    async def decline(self):
        await self._decide("decline")

    async def _decide(self, command):
        issue, _ = self.choose_issue()
        if await self.send_control(command, issue) and issue.number in self.expected_issues:
            # Whether a decision in the same second answers a failure depends on the clock.
            if self.expected_issues[issue.number].has_failed_job:
                del self.expected_issues[issue.number]
            else:
                self.expected_issues[issue.number] = ExpectedIssue(decision=command)

    async def snooze(self):
        issue, expected = self.choose_issue()
        expected.is_snoozed |= await self.send_control("snooze", issue, text="1 day")

    async def wake(self):
        issue, expected = self.choose_issue()
        if await self.send_control("snooze", issue, text="off"):
            expected.is_snoozed = False

    async def toggle_closed(self):
        issue, _ = self.choose_issue()
        maintainer = self.scenario.maintainer
        await (maintainer.close(issue) if issue.state == "open" else maintainer.reopen(issue))

    async def toggle_pause(self):
        await self.send_control("pause" if self.toggle("pause") else "resume")

    async def toggle_operator_pause(self):
        action = "pause" if self.toggle("operator pause") else "start"
        await self.client.post("/api/settings", data={action: "all"})

    async def toggle_dropped(self):
        await self.client.post("/api/settings", data={"drop": self.repository})
        await self.scenario.wait_until_idle()
        assert not await assert_views_agree(self)
        await self.client.post("/api/settings", data={"add": self.repository})

    async def fail_case_job(self):
        await self.open_as_outsider()
        await self.scenario.post_command("/janitor refactor", on=self.issues[-1])
        expected = ExpectedIssue(decision="admit", has_failed_job=True)
        self.expected_issues[self.issues[-1].number] = expected

    async def fail_other_job(self):
        await self.scenario.post_command("/janitor disclose nothing", on=self.choose_issue()[0])

    async def dismiss(self):
        for item in (await self.read("/api/needs"))["needs"]:
            if item["key"]:
                await self.send_control("attended", text=item["key"])

    def assert_expected_issues_listed(self, listed_numbers):
        for issue in self.issues:
            if expected := self.expected_issues.get(issue.number):
                is_waiting = expected.has_failed_job or not expected.decision
                needs_person = is_waiting and issue.state == "open" and not expected.is_snoozed
                assert (issue.number in listed_numbers) == needs_person, (issue.number, expected)


def find_badge(html):
    labels = re.findall(r'<span class="badge[^"]*">([^<]*)</span>', html)
    return next((label for label in labels if label in BADGES.values()), None)


async def assert_views_agree(history):
    """Return the numbers of the cases that need a person."""
    needs = await history.read("/api/needs")
    overview = await history.read("/api/precinct")
    columns = (await history.read("/api/board"))["columns"]
    open_cases = (await history.read("/api/compact"))["cases"]
    finished_cases = (await history.read("/api/archive"))["cases"]
    cases = {case["number"]: case for case in open_cases + finished_cases}

    # Every total is the sum of its rows.
    stage_counts = Counter(case["stage"] for case in cases.values())
    owner_counts = Counter(case["owner"] for case in open_cases)
    assert needs["total"] == len(needs["needs"])
    assert all(column["total"] == stage_counts[column["stage"]] for column in columns)
    assert all(room["holding"] == owner_counts[room["key"]] for room in overview["rooms"])
    assert sum(room["holding"] for room in overview["rooms"]) == len(open_cases)
    assert all(overview[stage]["total"] == stage_counts[stage] for stage in ("declined", "done"))

    # Every view has the same summary of a case, and the same items that need a person.
    listed_cases = [item["case"] for item in needs["needs"] if item["case"]]
    listed_numbers = {case["number"] for case in listed_cases}
    summaries = [case for group in overview["rooms"] + columns for case in group["cases"]]
    assert all(case == cases[case["number"]] for case in summaries + listed_cases)
    assert listed_numbers == {number for number, case in cases.items() if case["needs_person"]}
    assert overview["needs"]["cases"] == len(listed_numbers)
    assert overview["needs"]["cases"] + overview["needs"]["alerts"] == needs["total"]
    assert f"janitor_needs {needs['total']}.0" in await history.read("/metrics")
    if overview["rooms"] and any(case["paused"] for case in open_cases):
        assert overview["paused_repositories"] == [history.repository]
    assert not any(case["working"] for case in open_cases)  # The service is idle.

    await assert_pages_match_api(history, needs, cases)
    return listed_numbers


async def assert_pages_match_api(history, needs, cases):
    case_count = len([item for item in needs["needs"] if item["case"]])
    overview_page = await history.read("/")
    alerts_page = await history.read("/needs")
    assert (f"<b>{case_count} case" in overview_page) == (case_count > 0)
    assert ("Nothing needs you" in overview_page) == (needs["total"] == 0)
    assert ("Nothing needs you" in alerts_page) == (needs["total"] == 0)
    assert alerts_page.count('<article id="alert-') == needs["total"]
    assert alerts_page.count(">Wake</button>") == needs["snoozed"]["total"]

    board_page = await history.read("/board")
    for number, card in re.findall(r'(?s)<a id="case-[^"]*-(\d+)"(.*?)</a>', board_page):
        assert find_badge(card) == BADGES.get(cases[int(number)]["activity"])
    for number, case in cases.items():
        path = f"/cases/{history.repository}/{number}"
        assert (await history.read(f"/api{path}"))["case"] == case
        status = re.search(r'(?s)<section id="status".*?</section>', await history.read(path))[0]
        assert find_badge(status) == BADGES.get(case["activity"])


@pytest.mark.parametrize("seed", SEEDS)
async def test_views_agree_at_each_step_of_random_history(tmp_path, seed):
    hook_log_path = tmp_path / "hook.log"
    hook_log_path.touch()
    config = {"attention_hook": f"tee -a {hook_log_path}"}
    async with (
        start_harness(tmp_path, config, forked=True) as harness,
        harness.start_scenario() as scenario,
        httpx.AsyncClient(
            base_url=harness.service.url,
            headers={"Authorization": f"Bearer {harness.service.key}"},
            timeout=60,
            trust_env=False,
        ) as client,
    ):
        await scenario.create_repository(FILES, settings=SETTINGS)
        for heading in (TRIAGE_HEADING, "# Plan"):
            scenario.model.respond_always(heading, ReturnHttpStatus(401))
        history = RandomActionRunner(scenario, client, Random(seed))
        listed_numbers = set()
        for step in ["open_as_outsider", *history.random.sample(STEPS, len(STEPS))]:
            print(step)
            await getattr(history, step)()
            await scenario.wait_until_idle()
            listed_numbers = await assert_views_agree(history)
            history.assert_expected_issues_listed(listed_numbers)

        # The hook has been told of every case that is listed.
        await scenario.github.wait_until(
            lambda: not scenario.query("SELECT 1 FROM need WHERE call_at IS NOT NULL")
        )
        payloads = map(json.loads, hook_log_path.read_text().splitlines())
        assert listed_numbers <= {payload["number"] for payload in payloads}
        scenario.take_new_writes()
