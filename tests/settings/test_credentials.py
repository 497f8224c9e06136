"""Environment variables override stored credentials without mixing two Apps or models."""

import pytest

from app.core.errors import JanitorError
from app.settings.credentials import (
    APP_VARIABLES,
    MODEL_VARIABLES,
    CredentialStore,
    load_environment,
)


@pytest.fixture
def environment(tmp_path):
    environment = load_environment(tmp_path, {})
    credentials = CredentialStore(environment, {})
    credentials.replace_variable_group(
        APP_VARIABLES, {"JANITOR_APP_ID": "1", "JANITOR_WEBHOOK_SECRET": "hook"}
    )
    credentials.replace_variable_group(
        MODEL_VARIABLES,
        {"JANITOR_MODEL_KEY": "stored", "JANITOR_MODEL_URL": "https://stored.example"},
    )
    return environment


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ("1", "hook", "stored", "https://stored.example")),
        (
            {"JANITOR_APP_ID": " ", "JANITOR_MODEL_KEY": ""},
            ("1", "hook", "stored", "https://stored.example"),
        ),
        (
            {"JANITOR_APP_ID": "1", "JANITOR_WEBHOOK_SECRET": "own"},
            ("1", "own", "stored", "https://stored.example"),
        ),
        ({"JANITOR_APP_ID": "2"}, ("2", None, "stored", "https://stored.example")),
        (
            {"JANITOR_MODEL_URL": "https://other.example"},
            ("1", "hook", None, "https://other.example"),
        ),
        ({"JANITOR_MODEL_KEY": "own"}, ("1", "hook", "own", None)),
        ({"OPENAI_API_KEY": "own"}, ("1", "hook", None, None)),
    ],
)
def test_load_environment_variables_override_stored_groups(environment, variables, expected):
    loaded = load_environment(environment.state_dir, variables)

    secrets = (
        secret and secret.get_secret_value() for secret in (loaded.webhook_secret, loaded.model_key)
    )
    assert (loaded.app_id, *secrets, loaded.model_url) == expected


def test_replaced_key_stays_redacted(environment):
    CredentialStore(environment, {}).replace_variable_group(
        MODEL_VARIABLES, {"JANITOR_MODEL_KEY": "newer"}
    )

    assert (environment.model_key.get_secret_value(), environment.model_url) == ("newer", None)
    assert {"stored", "newer", "hook"} <= set(environment.list_secrets())


def test_damaged_credentials_file_error_omits_content(tmp_path):
    (tmp_path / "credentials.json").write_text('{"JANITOR_MODEL_KEY": "hunter2')

    with pytest.raises(JanitorError, match=r"credentials\.json is damaged") as raised:
        load_environment(tmp_path, {})
    assert "hunter2" not in str(raised.value)
