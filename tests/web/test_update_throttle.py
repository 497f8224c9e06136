import pytest

from app.web.update_throttle import RenderBudget


@pytest.mark.parametrize(
    ("render_durations", "expected_delays"),
    [
        ([0.03] * 5, [0] * 5),  # One tab renders each commit of one change.
        ([0.05] * 7, [0, 0, 0, 0, 0.1, 0.4, 0.4]),
        ([5, 0, 0], [0.9, 0, 0]),  # The interval never exceeds one second.
    ],
)
def test_render_budget_delays_only_under_sustained_load(render_durations, expected_delays):
    budget = RenderBudget()
    current_time = 1000
    busy_seconds = 0
    delays = []
    for seconds in render_durations:
        busy_seconds += seconds
        delays.append(budget.consume_budget_and_get_delay(current_time, busy_seconds))
        current_time += delays[-1] + 0.1

    assert delays == pytest.approx(expected_delays, abs=1e-6)
