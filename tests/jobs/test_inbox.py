import pytest

from app.jobs.queue.inbox import EVENT_BATCH_PAGE_SIZE, Inbox
from tests.support import rows


@pytest.mark.parametrize(
    "size", [1, EVENT_BATCH_PAGE_SIZE, EVENT_BATCH_PAGE_SIZE + 1, EVENT_BATCH_PAGE_SIZE * 2 + 3]
)
async def test_event_batch_groups_subscribers_of_one_event_and_topic(database, size):
    inbox = Inbox(database)
    event_request = rows.make_request().replace(event_type="push")
    other_topic_request = rows.make_request(2).replace(event_type="push")
    await inbox.add_requests(
        "first", [rows.make_request(), *[event_request] * size, other_topic_request, event_request]
    )
    await inbox.add_requests("second", [event_request])

    batches = [
        [row.id for row in await inbox.get_event_batch(first_id)]
        for first_id in (1, 2, size + 2, size + 3)
    ]

    assert batches == [[1], list(range(2, size + 2)), [size + 2], [size + 3]]
