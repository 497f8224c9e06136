"""Today's service starts on the state that the released version wrote, and finishes its work.

The tests of one database share a service. Each acts on a repository of its own.
"""

import re
from collections import Counter
from types import SimpleNamespace

import httpx
import pytest

from app.demo.github import SimulatedGitHub
from app.demo.model import ScriptedModel
from app.demo.service_process import ServiceProcess
from tests.compat.released_state import restore_released_state
from tests.support.openapi import find_openapi_violations
from tests.support.preloaded import enable_forking
from tests.support.scenario import Scenario
from tests.support.scripts import fixloop, refactor, reviews

OWNER = "acme0"
FINDING_TITLE = "Anyone can zero a levy"


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
async def upgraded(request, tmp_path_factory):
    """The service, once it has finished the work that was in flight."""
    postgres_url = (
        request.getfixturevalue("postgres").create_database()
        if request.param == "postgres"
        else None
    )
    directory = tmp_path_factory.mktemp("upgraded")
    async with (
        SimulatedGitHub(observer=find_openapi_violations) as github,
        ScriptedModel() as model,
    ):
        service = ServiceProcess(
            github,
            model,
            directory,
            variables={"JANITOR_ALLOWED_OWNERS": OWNER},
            database_url=postgres_url,
        )
        enable_forking(service)
        repositories = await restore_released_state(github, service.state, postgres_url)
        model.respond_once("# Review the change", refactor.CLEAN_REVIEW)
        async with (
            service.running(),
            httpx.AsyncClient(base_url=service.url, trust_env=False) as client,
        ):
            client.headers["Authorization"] = f"Bearer {service.key}"
            scenario = Scenario(service, OWNER)
            await scenario.wait_until_idle()
            yield SimpleNamespace(
                scenario=scenario,
                client=client,
                startup_writes=scenario.take_new_writes(),
                startup_turns=[turn.heading for turn in model.turns],
                **repositories,
            )
            await scenario.wait_until_idle()
        assert "Traceback" not in service.log.read_text()


async def get_json(upgraded, path):
    response = await upgraded.client.get(path)
    return response.raise_for_status().json()


async def comment_as_maintainer(upgraded, issue, body):
    await issue.repository.add_user("maintainer", role="write").comment(issue, body)
    await upgraded.scenario.wait_until_idle()


def test_startup_writes_only_the_interrupted_jobs_pull_request(upgraded):
    assert sorted(upgraded.startup_writes) == ["pull", "push"]


async def test_interrupted_job_resumes_without_repeating_finished_turns(upgraded):
    [pull] = upgraded.widgets.pulls
    [status_comment] = upgraded.widgets.issues[0].app_comments

    assert upgraded.startup_turns == ["# Review the change"]
    assert (
        await upgraded.widgets.read_file(pull.head_sha, "price.sh")
        == refactor.REFACTORED_PRICE.encode()
    )
    assert "✅" in status_comment.body


def test_unconfirmed_write_is_confirmed_without_second_comment(upgraded):
    [reply] = upgraded.widgets.issues[1].app_comments

    receipts = upgraded.scenario.query(
        "SELECT receipt FROM outbox "
        f"WHERE repository_id = {upgraded.widgets.id} AND key LIKE '%/reply'"
    )

    assert [str(reply.id) in receipt for (receipt,) in receipts] == [True]


async def test_finished_cases_are_in_archive(upgraded):
    archive = await get_json(upgraded, f"/api/archive?repo={OWNER}/cart")

    assert {(case["number"], case["stage"]) for case in archive["cases"]} == {
        (1, "done"),
        (2, "declined"),
    }
    assert "Out of scope." in str(archive)


async def test_every_stored_job_and_case_has_page(upgraded):
    paths = [f"/jobs/{job_id}" for (job_id,) in upgraded.scenario.query("SELECT id FROM job")]
    paths += [f"/cases/{OWNER}/cart/{number}" for number in upgraded.cart.issues_by_number]
    paths += ["/", "/needs", "/board", "/radio", "/figures"]

    status_codes = {path: (await upgraded.client.get(path)).status_code for path in paths}

    assert status_codes == dict.fromkeys(paths, 200)
    commands = Counter(command for (command,) in upgraded.scenario.query("SELECT command FROM job"))
    assert commands >= Counter(review=2, fixloop=1, refactor=1)


async def test_schedule_has_timer(upgraded):
    def list_timers():
        return upgraded.scenario.query(
            "SELECT schedule_name, schedule FROM workflow_schedules", "janitor.queues.db"
        )

    assert await upgraded.scenario.github.wait_until(list_timers) == [
        (f"{upgraded.widgets.id}/fixloop-round", "0 0 1 1 *")
    ]


async def test_certified_pull_request_merges_without_new_review(upgraded):
    [pull] = upgraded.cart.open_pulls
    assert reviews.get_review_result(pull) == reviews.CLEAN_RESULT

    await comment_as_maintainer(upgraded, pull, f"/janitor merge {pull.head_sha[:7]}")

    await upgraded.scenario.github.wait_until(lambda: pull.merged)
    assert not upgraded.scenario.model.list_turns("# Investigate")


async def test_security_finding_stays_private_until_disclosed(upgraded):
    scenario = upgraded.scenario
    [issue] = upgraded.shop.issues
    [report] = scenario.service.state.glob("security/*/report.md")
    assert FINDING_TITLE in report.read_text()
    assert "security finding" in str(await get_json(upgraded, "/api/needs"))

    # A later run reads the ledger, and finds the same defect without calling it a security problem.
    scenario.model.respond_once(
        fixloop.REVIEW_HEADING,
        fixloop.create_review_answer(fixloop.create_finding("tax", title="A levy is wrong")),
    )
    await comment_as_maintainer(upgraded, issue, "/janitor fixloop --max-rounds 1")
    assert not scenario.model.unused_patterns
    assert not upgraded.shop.pulls
    assert not re.search(
        r"(?i)levy|\btax", "\n".join(str(write.request) for write in scenario.github.writes)
    )

    await comment_as_maintainer(
        upgraded, issue, re.search(r"/janitor disclose \w+", report.read_text())[0]
    )
    [pull] = upgraded.shop.pulls
    assert FINDING_TITLE in pull.body
    assert await upgraded.shop.read_file(pull.head_sha, "tax.py") == fixloop.CORRECT_SOURCE.encode()


async def test_release_in_progress_is_published_once(upgraded):
    repository = upgraded.package
    [pull] = repository.pulls
    [issue] = repository.issues

    merge_commit = await repository.add_user("maintainer", role="write").merge(pull, "squash")
    await repository.get_or_create_ci().report_check(merge_commit, "test", "success")
    await upgraded.scenario.github.wait_until(
        lambda: "✅" in issue.app_comments[0].body, timeout=90
    )

    assert [(release.tag, release.draft) for release in repository.releases] == [
        ("v1.2.0", False),
        ("v1.2.1", False),
    ]
    assert repository.tags["v1.2.1"] == merge_commit
    assert "round half up" in repository.releases[-1].body
    assert len(issue.app_comments) == 1
    assert repository.pulls == [pull]
