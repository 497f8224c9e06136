from datetime import UTC, datetime, timedelta

import pytest

from app.domain.limits.throttling import ALL_BOTS, AutomaticPulls, BotPauses

BOTS = ["bugs", "review"]
NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("steps", "paused"),
    [
        ("+bugs", ["bugs"]),
        ("+*", BOTS),
        ("+bugs -review", ["bugs"]),
        ("+bugs +review -*", []),
        ("+* -bugs", ["review"]),
        ("+bugs +* -bugs -review", []),
    ],
)
def test_pauses_track_pause_and_resume_steps(steps, paused):
    pauses = BotPauses()
    for step in steps.split():
        if step.startswith("+"):
            pauses = pauses.with_paused(step[1:], "A reason.")
        else:
            pauses = pauses.with_resumed(step[1:], BOTS)
    assert [bot for bot in BOTS if pauses.get_reason(bot)] == paused


def record_openings(minutes, pauses=None, write_key=None):
    pauses = pauses or BotPauses()
    for number, minute in enumerate(minutes):
        pauses = pauses.with_creation_and_flood_check(
            "bugs", write_key or f"{minute} {number}", NOON + timedelta(minutes=minute)
        )
    return pauses


@pytest.mark.parametrize(
    ("minutes", "is_flood"),
    [([0] * 9, False), ([0] * 10, True), ([0] * 9 + [19.9], True), ([0] * 9 + [20] * 9, False)],
)
def test_ten_openings_in_twenty_minutes_pause_bot(minutes, is_flood):
    pauses = record_openings(minutes)
    assert bool(pauses.get_reason("bugs")) == is_flood
    assert pauses.get_reason("review") is None


def test_retried_opening_counts_once():
    assert not record_openings([0] * 20, write_key="the same").get_reason("bugs")


def test_resume_of_paused_bot_resets_opening_count():
    resumed = record_openings([0] * 10).with_resumed("bugs", BOTS)

    assert not record_openings([1] * 9, resumed).get_reason("bugs")


def test_resume_of_unpaused_bot_keeps_opening_count():
    resumed = record_openings([0] * 9).with_resumed(ALL_BOTS, BOTS)

    assert record_openings([1], resumed).get_reason("bugs")


@pytest.mark.parametrize(
    ("openers", "active_openers", "limit", "expected"),
    [
        ("ab", "", 3, True),
        ("abc", "", 3, False),
        ("ab", "c", 3, False),
        ("ab", "b", 3, True),
        ("abx", "", 3, True),
        ("", "", 0, False),
    ],
)
def test_has_capacity_counts_open_pulls_and_active_openers(
    openers, active_openers, limit, expected
):
    pulls = AutomaticPulls(numbers={opener: number for number, opener in enumerate(openers)})
    assert pulls.has_capacity("x", set(active_openers), limit) == expected
