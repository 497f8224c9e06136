import itertools
import random
from datetime import timedelta

import httpx
import pytest

from app.core.clock import now
from app.demo.github import WriteLimit
from app.github import rate_limits
from app.github.errors import GitHubRateLimitedError
from app.github.writes.rate_limit import MAX_AUTOMATIC_WRITES_PER_HOUR, WriteRateLimit

REQUEST = httpx.Request("POST", "http://github.test/repos/acme/widgets/issues")


def get_send_times(request_times):
    """Return the send time of each request that is not postponed."""
    state = WriteRateLimit()
    send_times = []
    for request_time in request_times:
        try:
            state = state.with_reservation(request_time)
        except GitHubRateLimitedError:
            continue
        assert state.send_times[-1] >= request_time
        send_times.append(state.send_times[-1])
    return send_times


def test_rate_limit_below_maximum_adds_no_delay():
    request_times = list(range(0, 10_000, 10))

    assert get_send_times(request_times) == request_times


@pytest.mark.parametrize(("max_count", "window_seconds"), [(80, 60), (500, 3600)])
def test_rate_limit_under_bursts_keeps_every_window_within_maximum(max_count, window_seconds):
    intervals = random.Random(1).choices((0, 1, 200), (90, 9, 1), k=6000)

    send_times = get_send_times(itertools.accumulate(intervals))

    durations = [
        later - earlier for earlier, later in zip(send_times, send_times[max_count:], strict=False)
    ]
    assert min(durations) >= window_seconds


def test_rate_limit_reached_by_automatic_writes_still_admits_commands():
    state = WriteRateLimit(send_times=range(1, MAX_AUTOMATIC_WRITES_PER_HOUR + 1))

    with pytest.raises(GitHubRateLimitedError) as raised:
        state.with_reservation(1000, MAX_AUTOMATIC_WRITES_PER_HOUR)

    assert raised.value.until.timestamp() == 3601
    assert state.with_reservation(1000).send_times[-1] == 1000


async def test_write_limit_blocks_writes_but_not_reads(github, api, disruptions):
    github.behaviors.write_limits = (WriteLimit(1, 3600),)
    path = api.get_api_path("/issues")
    await api.write_client.post(path, data={"title": "First"})

    for _ in range(2):
        with pytest.raises(GitHubRateLimitedError):
            await api.write_client.post(path, data={"title": "Second"})

    assert (await api.fetch_issue(1)).title == "First"
    assert [call.status for call in github.calls if call.operation == "issues/create"] == [201, 403]
    [disruption] = disruptions.values()
    assert disruption.kind == "write_limit"
    assert disruption.until > now() + timedelta(minutes=50)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (403, {"message": "You have exceeded a secondary rate limit."}),
        (422, {"message": "Validation Failed", "errors": ["was submitted too quickly"]}),
        (200, {"errors": [{"type": "UNPROCESSABLE", "message": "was submitted too quickly"}]}),
    ],
)
async def test_rejections_without_retry_time_double_the_wait(status, body, monkeypatch):
    state = rate_limits.RateLimitState()
    response = httpx.Response(status, json=body, request=REQUEST)
    current_time = now()
    monkeypatch.setattr(rate_limits, "now", lambda: current_time)
    waits = []

    for _ in range(3):
        with pytest.raises(GitHubRateLimitedError) as raised:
            await state.check_response(response, is_write=True, is_graphql=status == 200)
        waits.append(raised.value.until - current_time)
        current_time = raised.value.until

    assert waits == [timedelta(minutes=minutes) for minutes in (1, 2, 4)]
