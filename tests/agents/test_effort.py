import pytest

from app.agents.programs.effort import apply_default_effort
from app.settings.sections.agents import AgentProfile


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "high"),
        ({"model": "gpt-6.2-sol"}, "high"),
        ({"program": "claude", "model": "sonnet"}, "high"),
        ({"effort": "low"}, "low"),
        ({"model": "gpt-4.1"}, None),
        ({"model": "gpt-5-chat-latest"}, None),
        ({"model": "qwen3-coder"}, None),
        ({"program": "claude", "model": "qwen3-coder"}, None),
        ({"command": ["agent"], "api": "chat"}, None),
    ],
)
def test_apply_default_effort_fills_in_only_for_known_model(fields, expected):
    assert apply_default_effort(AgentProfile(**fields), "high").effort == expected
