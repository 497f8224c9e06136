"""Oversized input and output hit a limit and are reported, without affecting another job."""

import itertools
from contextlib import suppress

import pytest

from app.demo.model import Hang, RunShell, SendMessage, WriteFiles
from tests.support.scenario import start_harness
from tests.support.scripts.refactor import (
    DONE,
    FILES,
    NO_CHANGE_PLAN,
    REFACTORED_PRICE,
    SINGLE_SESSION_SETTINGS,
    script_refactor,
)

LIMITS = {"memory_mb": 600, "processes": 60, "output_mb": 2, "disk_mb": 300}
REPOSITORY_NUMBERS = itertools.count()
YAML_BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join([f'*{before}'] * 9)}]\n"
    for before, name in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.fixture(scope="module")
async def limited_scenario(tmp_path_factory):
    """A service with low limits, and an unrelated job that stays in one turn during all tests."""
    async with (
        start_harness(
            tmp_path_factory.mktemp("excess"), {"sandbox": LIMITS}, forked=True
        ) as harness,
        harness.start_scenario() as scenario,
    ):
        await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS, name="unrelated")
        scenario.model.respond_once("# Plan", plan_turn := Hang(), NO_CHANGE_PLAN)
        issue = await scenario.post_command("/janitor refactor")
        await plan_turn.reached.wait()
        yield scenario
        plan_turn.release()
        await assert_comment_appears(scenario, issue, "✅")
        await scenario.wait_until_idle()
        scenario.take_new_writes()


@pytest.fixture
def scenario(limited_scenario):
    yield limited_scenario
    assert limited_scenario.query(
        f"SELECT state FROM job WHERE repository_id = {limited_scenario.repo.id}"
    ) == [("running",)]


async def assert_comment_appears(scenario, issue, expected_text):
    def join_comments():
        return "\n".join(comment.body for comment in issue.app_comments)

    with suppress(TimeoutError):
        await scenario.github.wait_until(lambda: expected_text in join_comments(), 90)
    assert expected_text in join_comments()


async def start_refactor(scenario, *implement_steps, settings=SINGLE_SESSION_SETTINGS):
    name = f"{scenario.owner}/oversized-{next(REPOSITORY_NUMBERS)}"
    repo = await scenario.github.create_repository(name, FILES | {".github/janitor.yml": settings})
    script_refactor(scenario.model, *implement_steps, done=DONE)
    scenario.model.respond_always("# Repair the tests", {"summary": "No idea."})
    maintainer = repo.add_user("maintainer", role="write")
    issue = await maintainer.open_issue("Tidy up")
    await maintainer.comment(issue, "/janitor refactor")
    return issue


async def test_settings_yaml_bomb_is_rejected(scenario):
    issue = await start_refactor(scenario, settings=YAML_BOMB)

    await assert_comment_appears(scenario, issue, "too many values")


async def test_command_of_ten_megabytes_is_rejected(scenario):
    issue = await scenario.maintainer.open_issue("Tidy up")
    # The payload is edited in transit, because GitHub would reject such a comment.
    async with scenario.github.webhooks.hold_deliveries() as deliveries:
        await scenario.maintainer.comment(issue, "/janitor build ")
        deliveries[-1].payload["comment"]["body"] += "x" * 10_000_000

    assert scenario.github.webhooks.log[-1].status_code == 202
    await assert_comment_appears(scenario, issue, "over 262,144 characters")


async def test_agent_with_endless_output_stops_at_limit(scenario):
    def emit_forever(_):
        return [SendMessage("word " * 100_000), RunShell("true"), emit_forever]

    await assert_comment_appears(
        scenario, await start_refactor(scenario, emit_forever), "output limit of 2 MB"
    )


async def test_patch_over_size_limit_is_rejected(scenario):
    await assert_comment_appears(
        scenario, await start_refactor(scenario, RunShell("truncate --size 101M huge")), "100 MB"
    )


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        (
            "head -c 700M /dev/zero | sort --buffer-size 800M | sleep 600",
            "stopped at the memory limit",
        ),
        ("for n in $(seq 70); do sleep 600 & done; wait", "stopped at the processes limit"),
    ],
)
async def test_test_command_over_resource_limit_gives_draft(scenario, command, expected_message):
    issue = await start_refactor(
        scenario, WriteFiles({"price.sh": f"{REFACTORED_PRICE}{command}; sleep 600\n"})
    )

    await assert_comment_appears(scenario, issue, expected_message)
    assert [pull.draft for pull in issue.repository.pulls] == [True]
