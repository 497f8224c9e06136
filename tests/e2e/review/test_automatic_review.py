"""`review.auto`, the standing label, and the review as a required check."""

import asyncio

import pytest

from app.demo.github.state.records import SimulatedProtection
from app.demo.model import Hang
from tests.support.scripts import refactor
from tests.support.scripts.reviews import (
    BLOCKED_RESULT,
    BUGGY_CART,
    CLEAN_RESULT,
    FIXED_CART,
    PROJECT,
    build_finding,
    get_review_result,
    open_labelled_pull,
    script_review,
    wait_until_reached,
)

CHANGE = {"cart.py": FIXED_CART}
REQUIRED = {
    "required_status_checks": [{"context": "janitor/review"}],
    "strict_required_status_checks_policy": False,
}


def get_refusal(pull, sha=None):
    conclusion, title = get_review_result(pull, sha)
    assert conclusion == "action_required"
    return title.removeprefix("Not reviewed. ")


async def test_auto_review_filtered_pull_reports_the_filter(scenario):
    settings = "review: {auto: true, debounce: 0, exclude_labels: [WIP], paths: ['*.py']}"
    await scenario.create_repository(PROJECT, settings=settings)
    script_review(scenario.model)

    pull = await scenario.maintainer.open_pull("topic", {"README.md": "Hello\n"}, draft=True)
    await scenario.maintainer.label(pull, "wip")
    await scenario.assert_writes("check")
    assert get_refusal(pull) == "It is a draft."

    await scenario.maintainer.set_draft(pull, False)
    await scenario.assert_writes("check")
    assert get_refusal(pull) == "Its label `WIP` is in `review.exclude_labels`."

    await scenario.maintainer.unlabel(pull, "wip")
    await scenario.assert_writes("check")
    assert get_refusal(pull) == "It changes nothing under `review.paths`."

    await scenario.maintainer.push("topic", CHANGE)
    await scenario.maintainer.label(pull, "bug")
    await scenario.assert_writes("check")
    assert (get_review_result(pull), len(scenario.model.turns)) == (CLEAN_RESULT, 1)


async def test_review_label_during_auto_job_overrides_filter(scenario):
    await scenario.create_repository(PROJECT, settings="review: {auto: true, paths: [src/]}")
    script_review(scenario.model)

    async with scenario.github.webhooks.hold_deliveries():
        pull = await scenario.maintainer.open_pull("topic", CHANGE)
        await scenario.maintainer.label(pull, "janitor:review")
    await scenario.wait_until_idle()

    # The automatic job has a check of its own only if it had started.
    assert set(scenario.take_new_writes()) == {"check"}
    assert get_review_result(pull) == CLEAN_RESULT


async def test_auto_review_intake_limits_authors_and_daily_count(scenario):
    await scenario.create_repository(PROJECT, settings="review: {auto: true}")
    script_review(scenario.model)

    async def open_pull_as(person, name):
        pull = await person.open_pull(
            name, {f"{name}.py": "x = 1\n"}, fork=person is scenario.outsider
        )
        await scenario.assert_writes("check")
        return pull

    first = await open_pull_as(scenario.outsider, "first")
    assert "`intake.from` is `writers`" in get_refusal(first)
    assert "`intake.bots`" in get_refusal(
        await open_pull_as(scenario.repo.add_user("deps[bot]"), "bump")
    )

    settings = "review: {auto: true}\nintake: {from: contributors, daily_cap: 1}"
    await scenario.maintainer.push("main", {".github/janitor.yml": settings})
    assert "has no merged pull request" in get_refusal(
        await open_pull_as(scenario.outsider, "second")
    )

    await scenario.maintainer.merge(first)
    assert get_review_result(await open_pull_as(scenario.outsider, "third")) == CLEAN_RESULT
    assert "`intake.daily_cap`" in get_refusal(await open_pull_as(scenario.outsider, "fourth"))
    assert len(scenario.model.turns) == 1


@pytest.mark.parametrize(("auto", "reverse"), [(True, False), (True, True), (False, False)])
async def test_review_label_at_opening_reviews_once(scenario, auto, reverse):
    await scenario.create_repository(PROJECT, settings=f"review: {{auto: {auto}}}")
    script_review(scenario.model)

    async with scenario.github.webhooks.hold_deliveries(reverse=reverse):
        pull = await scenario.maintainer.open_pull("topic", CHANGE)
        await scenario.maintainer.label(pull, "janitor:review")
    await scenario.assert_writes("check")

    assert (get_review_result(pull), len(scenario.model.turns)) == (CLEAN_RESULT, 1)


async def test_review_label_outsider_push_is_refused_but_rebase_keeps_certificate(
    scenario,
):
    script_review(scenario.model)
    pull = await open_labelled_pull(scenario, CHANGE, by="outsider", fork=True)
    await scenario.assert_writes("check")

    await scenario.outsider.push("topic", CHANGE, "Reworded", fork=True, force=True)
    await scenario.assert_writes("check")
    assert get_review_result(pull) == CLEAN_RESULT

    await scenario.outsider.push("topic", {"cart.py": BUGGY_CART}, fork=True)
    await scenario.assert_writes("check")
    assert (
        get_refusal(pull)
        == "The label `janitor:review` covers only pushes by people with write access."
    )

    await scenario.maintainer.edit(pull, title="A better title")
    await scenario.assert_writes("check")
    assert "covers only pushes" in get_refusal(pull)
    assert len(scenario.model.turns) == 1


async def test_not_reviewed_check_is_posted_only_when_expected(scenario):
    repo = await scenario.create_repository(PROJECT)
    pull = await scenario.maintainer.open_pull("topic", CHANGE)
    await scenario.maintainer.enqueue(pull)
    await scenario.assert_writes()

    repo.protections["main"] = SimulatedProtection(checks=("janitor/review",))
    await scenario.maintainer.push("topic", {"more.py": "x = 1\n"})
    await scenario.assert_writes("check")
    assert get_refusal(pull) == "No review was requested for this revision."


async def test_merge_group_passes_only_if_all_pulls_are_certified_or_waived(
    scenario,
):
    repo = await scenario.create_repository(PROJECT)
    repo.add_rule("required_status_checks", **REQUIRED)
    script_review(scenario.model)
    waived, unreviewed = [
        await scenario.maintainer.open_pull(name, {name: "x\n"}) for name in ("one", "two")
    ]
    first, last = [
        await scenario.maintainer.open_pull(name, {name: "x\n"}, body="/janitor review")
        for name in "ab"
    ]
    await scenario.wait_until_idle()
    await asyncio.sleep(1)  # GitHub's times are whole seconds
    await scenario.maintainer.comment(waived, "/janitor waive Trivial.")
    await scenario.assert_writes(*["check"] * 5, *["eyes"] * 3)

    async with scenario.github.webhooks.hold_deliveries(reverse=True):
        groups = [
            await scenario.maintainer.enqueue(pull) for pull in (first, waived, unreviewed, last)
        ]
    await scenario.assert_writes(*["check"] * 4)

    assert get_review_result(first, groups[0]) == ("success", "Certified or waived: #3.")
    assert get_review_result(first, groups[1]) == ("success", "Certified or waived: #1, #3.")
    assert [get_refusal(first, sha) for sha in groups[2:]] == [
        "There is no current certificate or waiver for #2."
    ] * 2


async def test_review_own_pull_blocks_by_check_and_files_minor_findings(
    scenario,
):
    repo = await scenario.create_repository(
        refactor.FILES, settings=refactor.SETTINGS + "review: {auto: true}"
    )
    refactor.script_refactor(scenario.model)
    script_review(
        scenario.model,
        build_finding("Overflows", "price.sh", 2, "P0"),
        build_finding("Terse", "price.sh", 1, "P3"),
    )

    await scenario.post_command("/janitor refactor --improvements 0 --review 0")
    await scenario.assert_writes("eyes", "comment", "push", "pull", "check", "review")

    [pull] = repo.pulls
    assert [review.state for review in pull.reviews] == ["COMMENTED"]
    assert get_review_result(pull) == BLOCKED_RESULT

    scenario.github.webhooks.duplicate_next_deliveries("pull_request")
    await scenario.maintainer.merge(pull)
    await scenario.assert_writes("issues/create")
    assert repo.issues[-1].title == "Terse"
    assert f"#{pull.number}" in repo.issues[-1].body


async def test_review_closed_pull_stops_running_job(scenario):
    scenario.model.respond_once("# Investigate", hang := Hang(), {"files": ["cart.py"]})
    pull = await open_labelled_pull(scenario)
    await wait_until_reached(hang)

    await scenario.maintainer.close(pull)
    await scenario.assert_writes("check")

    assert get_review_result(pull)[0] == "cancelled"


@pytest.mark.parametrize("admitted", [False, True])
async def test_auto_review_repeated_description_edits_respect_daily_cap(scenario, admitted):
    await scenario.create_repository(
        PROJECT, settings="review: {auto: true, debounce: 0}\nintake: {from: anyone, daily_cap: 2}"
    )
    script_review(scenario.model)
    pull = await scenario.outsider.open_pull("topic", CHANGE, fork=True, body="One.")
    await scenario.wait_until_idle()
    if admitted:
        await scenario.post_command("/janitor admit", on=pull)

    for body in ("Two.", "Three." if admitted else "One."):
        await scenario.wait_until_idle()
        await scenario.outsider.edit(pull, body=body)
    await scenario.wait_until_idle()

    assert len(scenario.model.turns) == 2
    assert "`intake.daily_cap`" in get_refusal(pull)
    scenario.take_new_writes()
