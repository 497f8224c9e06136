import pytest

from app.domain.limits.throttling import ALL_BOTS, BotPauses
from app.domain.records.repository_state import RepositoryState
from app.domain.states.bots import RepositoryBotStates, get_bot_activity
from tests.support.dashboard.history import make_repository


def make_bots(reasons=(), **fields):
    state = RepositoryState(repository=make_repository(1), installation_id=1, url="", **fields)
    return RepositoryBotStates(state, BotPauses(reasons=dict(reasons)))


DISABLED = make_bots()
ENABLED = make_bots(automatic=("review",))
PAUSED_BY_OPERATOR = make_bots(automatic=("review",), paused=("review",))
PAUSED_BY_WRITER = make_bots({ALL_BOTS: "Paused."}, automatic=("review",))


@pytest.mark.parametrize(
    ("repositories", "expected"),
    [
        ([], "off"),
        ([DISABLED], "off"),
        ([DISABLED, ENABLED], "idle"),
        ([PAUSED_BY_OPERATOR, PAUSED_BY_WRITER, DISABLED], "paused"),
        ([PAUSED_BY_WRITER, ENABLED], "idle"),
        ([make_bots({"merge": "Paused."}, automatic=("review",))], "idle"),
        ([make_bots(automatic=("review",), dropped=True)], "off"),
        ([make_bots(automatic=("review",), reachable=False)], "off"),
    ],
)
def test_bot_activity_without_running_job_follows_repositories(repositories, expected):
    assert get_bot_activity("review", repositories) == expected


def test_bot_activity_with_running_job_is_working():
    assert get_bot_activity("review", [PAUSED_BY_WRITER], running_job_count=1) == "working"
