"""The newest command sets a state, whatever the order of arrival."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest

from app.core.requests import CommandLocation, Subject
from app.jobs.queue.command_order import CommandOrder, OutdatedCommandError, StopCommand
from app.store.queries.records import RecordStore
from tests.support import rows

NOON = datetime(2027, 1, 5, 12, tzinfo=UTC)


def make_request(seconds=0, post=None, sequence=0, **fields):
    return rows.make_request().replace(
        at=NOON + timedelta(seconds=seconds),
        post=post and CommandLocation(kind=post[0], id=post[1]),
        sequence=sequence,
        subject=Subject(kind="issue", number=7),
        **fields,
    )


OLDER_AND_NEWER = {
    "time": (make_request(0, ("comment", 9), 2), make_request(1, ("comment", 8), 1)),
    "comment id": (make_request(0, ("comment", 8), 2), make_request(0, ("comment", 9), 1)),
    "position in one comment": (
        make_request(0, ("comment", 8), 1),
        make_request(0, ("comment", 8), 2),
    ),
    "description": (make_request(0, ("body", 99), 2), make_request(0, ("comment", 8), 1)),
    "ids of two kinds": (make_request(0, ("review", 99), 1), make_request(0, ("comment", 8), 2)),
    "dashboard": (make_request(0, ("comment", 8), 1), make_request(0, None, 2, origin="dashboard")),
    "fraction of a second": (
        make_request(0.9, None, 1, origin="button"),
        make_request(0, ("comment", 8), 2),
    ),
}


@pytest.mark.parametrize(("older", "newer"), OLDER_AND_NEWER.values(), ids=OLDER_AND_NEWER)
def test_stamp_orders_commands(older, newer):
    assert newer.stamp.is_after(older.stamp)
    assert not older.stamp.is_after(newer.stamp)


def test_stop_stored_without_sequence_covers_earlier_comment():
    stop = StopCommand.model_validate(
        {"at": NOON.isoformat(), "post": {"kind": "comment", "id": 9}}
    )

    assert stop.is_after_request(make_request(0, ("comment", 8), 5))
    assert not stop.is_after_request(make_request(0, ("comment", 10), 5))


async def test_claim_in_any_arrival_order_ends_with_newest(database):
    records = RecordStore(database, 1)
    for arrival in itertools.permutations(range(3)):
        accepted = []
        for sequence, comment_id in enumerate(arrival, 1):
            order = CommandOrder(records, make_request(0, ("comment", comment_id), sequence))
            if await order.record_command(f"state {arrival}") is None:
                accepted.append(comment_id)

        assert accepted[-1] == 2


async def test_claim_repeated_after_crash_succeeds(database):
    order = CommandOrder(RecordStore(database, 1), make_request(sequence=1))
    await order.record_as_newest("state")

    assert await order.record_command("state") is None


async def test_claim_by_older_command_names_newer(database):
    records = RecordStore(database, 1)
    await CommandOrder(records, make_request(1, command="pause")).record_as_newest("state")

    with pytest.raises(
        OutdatedCommandError,
        match="A newer `pause` by `maintainer` takes precedence, so this `resume`",
    ):
        await CommandOrder(records, make_request(0, command="resume")).record_as_newest("state")


async def test_record_stop_older_stop_keeps_newer(database):
    records = RecordStore(database, 1)
    for seconds in (2, 0):
        await CommandOrder(records, make_request(seconds, command="stop")).record_stop()

    assert await CommandOrder(records, make_request(1)).find_newer_stop()
