"""The live check of a scratch repository. The oracle is the simulator's state."""

import asyncio
import math

import pytest

from app.demo.github import SimulatedGitHub
from app.demo.github.state.behaviors import WriteLimit
from app.diagnostics.live.options import parse_repository_name
from app.diagnostics.live.repository_check import check_repository
from app.diagnostics.report import DiagnosticReport
from app.github.models import CheckRun
from app.github.reads.repository import RepositoryApi
from app.settings.environment import Environment
from tests.support.openapi import find_openapi_violations
from tests.support.scripts.doctor import build_app_variables


@pytest.fixture
async def github():
    async with SimulatedGitHub(observer=find_openapi_violations) as github:
        yield github


@pytest.fixture
async def repo(github):
    return await github.create_repository("acme/scratch", {"README.md": "Scratch\n"})


async def run_check(github, full_name="acme/scratch", report=None):
    report = report or DiagnosticReport()
    await check_repository(Environment.load(build_app_variables(github)), full_name, report)
    return report


def get_unpassed_statuses(report):
    statuses = {result.name: result.status for result in report.results}
    assert statuses.pop("write limits") == "unknown"
    return {name: status for name, status in statuses.items() if status != "passed"}


def assert_nothing_remains(repo):
    assert list(repo.branches) == ["main"]
    assert (repo.open_pulls, repo.releases, repo.tags) == ([], [], {})


# Each run changes half of the switches, so that a check which reads the wrong one fails.
@pytest.mark.parametrize(
    ("switches", "expected_details"),
    [
        (
            {"token_lag_requests": 2, "signs_commits": False, "fails_on_app_resolver": True},
            {
                "new token": "401 to a new token 2 times",
                "signed commit": "did not sign",
                "resolved by": "partial error",
            },
        ),
        (
            {
                "missing_branch_message": "Not Found",
                "new_pull_lag_requests": 2,
                "accepts_null_origin": False,
                "workflow_check_timeouts": 1,
            },
            {
                "missing branch": '404 "Not Found"',
                "new pull": "404 for the new pull request 2 times",
                "workflow check": "timed out 1 time",
                "manifest form": "422 to `Origin: null`",
            },
        ),
    ],
)
async def test_check_repository_names_differing_behaviors(github, repo, switches, expected_details):
    for name, value in switches.items():
        setattr(github.site.behaviors, name, value)

    report = await run_check(github)

    assert get_unpassed_statuses(report) == dict.fromkeys(expected_details, "differs")
    for name, expected_detail in expected_details.items():
        assert expected_detail in report.get_result(name).detail
    assert_nothing_remains(repo)


async def test_check_repository_names_lower_write_limit(github, repo):
    github.behaviors.write_limits = (WriteLimit(1, 3600),)

    report = await run_check(github)

    assert report.get_status("write limits") == "differs"
    assert report.get_result("branch").remedy.startswith("Check again after")
    assert_nothing_remains(repo)


async def test_check_repository_after_failed_steps_continues_and_cleans_up(
    github, repo, monkeypatch
):
    async def parse_empty_response(*_):  # The simulator sends only valid responses.
        return CheckRun.model_validate({})

    monkeypatch.setattr(RepositoryApi, "fetch_check_run", parse_empty_response)
    github.faults.fail("pulls/create-review", 422)
    github.faults.fail("pulls/merge", 405)

    report = await run_check(github)

    assert get_unpassed_statuses(report) == {
        "check run": "failed",
        "review": "failed",
        "thread": "unknown",
        "resolved by": "unknown",
        "merge": "failed",
    }
    assert "not a valid CheckRun (`id`: Field required)" in report.get_result("check run").detail
    assert_nothing_remains(repo)


async def test_check_repository_lists_what_it_cannot_remove(github, repo):
    repo.add_rule("deletion")
    repo.add_rule("required_signatures")
    github.faults.fail("repos/delete-release", 422, times=math.inf)

    report = await run_check(github)

    assert get_unpassed_statuses(report) == {"workflow check": "unknown", "cleanup": "failed"}
    remaining_names = [*set(repo.branches) - {"main"}, repo.releases[0].tag]
    assert len(remaining_names) == 3
    assert all(f"`{name}`" in report.get_result("cleanup").detail for name in remaining_names)


async def test_check_repository_never_merges_retargeted_pull(github, repo):
    async def retarget_pull():
        repo.pulls[0].base = "main"

    github.faults.intercept("pulls/create-review", retarget_pull, after=True)
    default_head = repo.branches["main"]

    report = await run_check(github)

    assert get_unpassed_statuses(report) == {"merge": "failed"}
    assert repo.branches == {"main": default_head}


async def test_check_repository_cancelled_twice_lists_remaining_objects(github, repo):
    report = DiagnosticReport()
    check = asyncio.create_task(run_check(github, report=report))

    async def cancel_check():
        check.cancel()

    github.faults.intercept("git/create-ref", cancel_check, after=True)
    github.faults.intercept("pulls/list", cancel_check)  # The cleanup's first request.

    with pytest.raises(asyncio.CancelledError):
        await check

    [branch] = set(repo.branches) - {"main"}
    assert f"Not removed: the branch `{branch}`" in report.get_result("cleanup").detail


async def test_check_repository_starts_no_bot_in_running_service(scenario):
    automatic_bots = ("review", "triage", "implement", "judge", "release", "patrol")
    settings = "".join(f"{bot}: {{auto: true}}\n" for bot in automatic_bots)
    repo = await scenario.create_repository(settings=settings + "merge: {policy: bot}\ntest: ''")
    scenario.take_new_writes()
    report = DiagnosticReport()

    await check_repository(Environment.load(scenario.service.variables), repo.full_name, report)

    await scenario.wait_until_idle()
    writes = scenario.take_new_writes()
    assert get_unpassed_statuses(report) == {}
    assert [writes.count(name) for name in ("check", "review", "comment")] == [1, 1, 0]
    assert not scenario.model.turns
    assert_nothing_remains(repo)


@pytest.mark.parametrize(
    ("full_name", "expected_detail"),
    [
        ("acme/empty", "has no commits"),
        ("acme/missing", "does not have the App installed"),
        ("other/scratch", "does not serve the owner"),
    ],
)
async def test_check_repository_with_unusable_repository_writes_nothing(
    github, full_name, expected_detail
):
    await github.create_repository("acme/empty")
    await github.create_repository("other/scratch", {"README.md": "Scratch\n"})

    report = await run_check(github, full_name)

    assert report.get_status("repository") == "failed"
    assert expected_detail in report.get_result("repository").detail
    assert not github.writes


@pytest.mark.parametrize(
    "text", ["acme/my.app", " acme/my.app/ ", "https://github.com/acme/my.app.git"]
)
def test_parse_repository_name_accepts_names_and_urls(text):
    assert parse_repository_name(text) == "acme/my.app"


@pytest.mark.parametrize("text", ["", "scratch", "./checkout", "acme/..", "acme/a/b", "acme/a?b"])
def test_parse_repository_name_rejects_other_text(text):
    with pytest.raises(ValueError, match="OWNER/NAME"):
        parse_repository_name(text)
