"""Parsing and validation of the operator's `--config` file."""

import pytest

from app.settings.layers import SettingsError, SettingsFile, SettingsResolver, load_service_settings
from app.settings.sections.repository import RepositorySettings
from app.settings.sections.service import ServiceSettings
from bots import REGISTRY


@pytest.fixture
def load_config(tmp_path):
    def load_config(text):
        (tmp_path / "config.yml").write_text(text, encoding="utf-8")
        return load_service_settings(tmp_path / "config.yml", REGISTRY)

    return load_config


def test_agent_profile_values_are_stripped_and_effort_lowercased(load_config):
    profile = load_config(
        "agents: {a: {effort: ' High', model: 'Big-1 ', url: ' https://model.example'}}"
    ).get_profile("a")

    assert (profile.effort, profile.model, profile.url) == (
        "high",
        "Big-1",
        "https://model.example",
    )


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (
            "agents: {a: {effort: high.}}",
            "`agents.a.effort` must be one word, such as `low` or `high`.",
        ),
        ("agents: {a: {effort: \uff48\uff49\uff47\uff48}}", "must be one word"),
        ("agents: {a: {model: ''}}", "must be some text, not empty."),
        ("agents: {a: {url: hunter2.example}}", "must be a URL that starts with https://"),
        ("agents: {a: {key_variable: sk-hunter2}}", "must be a variable's name"),
        ("agents: {a: {silence: inf}}", "must be at most 1,000,000, not `inf`."),
        ("poll_seconds: 1e30", "must be at most 1,000,000"),
        ("sandbox: {setup_timeout: inf}", "must be at most 1,000,000"),
        ("quiet_hours: {timezone: berlin}", "Did you mean `Europe/Berlin`? Correct"),
    ],
)
def test_invalid_config_error_explains_problem_and_omits_secret(
    load_config, text, expected_message
):
    with pytest.raises(SettingsError) as caught:
        load_config(text)

    assert expected_message in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "key", sorted(ServiceSettings.model_fields.keys() - RepositorySettings.model_fields.keys())
)
def test_operator_key_in_repository_file_is_reported_as_operator_only(key):
    with pytest.raises(SettingsError, match="only by the operator"):
        SettingsResolver(REGISTRY).resolve(
            "acme/widgets", SettingsFile("janitor.yml", f"{key}: 1".encode())
        )
