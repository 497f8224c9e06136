"""An API key is sent only to the endpoint that it was configured for."""

import pytest

from app.agents.providers import resolve_upstream
from app.agents.session import ModelAuthError
from app.settings.credentials import MODEL_VARIABLES, CredentialStore, load_environment
from app.settings.environment import Environment
from app.settings.sections.agents import AgentProfile

PROXY = "https://proxy.example/v1"
OTHER = "https://other.example/v1"
OPENAI_KEY = "sk-proj-dummy"
CLAUDE = {"program": "claude"}
PROVIDER_CONFIG = f'model_provider = "proxy"\n[model_providers.proxy]\nbase_url = "{PROXY}"\n'


@pytest.fixture
def resolve(tmp_path):
    def resolve_url_and_key(profile, variables, codex_config=""):
        (tmp_path / "config.toml").write_text(codex_config)
        upstream = resolve_upstream(
            AgentProfile(**profile), Environment.load(variables), [], tmp_path
        )
        return upstream.url, upstream.credential.value

    return resolve_url_and_key


@pytest.mark.parametrize(
    ("profile", "variables", "expected"),
    [
        ({}, {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": PROXY}, (PROXY, "key")),
        ({}, {"OPENAI_API_KEY": "key", "OPENAI_API_BASE": PROXY}, (PROXY, "key")),
        ({}, {"OPENAI_BASE_URL": PROXY}, (PROXY, None)),
        (
            {"key_variable": "OPENAI_API_KEY"},
            {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": PROXY},
            (PROXY, "key"),
        ),
        (CLAUDE, {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": PROXY}, (PROXY, "key")),
        (
            {"program": "gemini"},
            {"GEMINI_API_KEY": "key", "GOOGLE_GEMINI_BASE_URL": PROXY},
            (PROXY, "key"),
        ),
        (
            CLAUDE,
            {"JANITOR_MODEL_KEY": "sk-ant-dummy"},
            ("https://api.anthropic.com", "sk-ant-dummy"),
        ),
        ({}, {"OPENAI_API_KEY": "key", "JANITOR_MODEL_URL": PROXY}, (PROXY, "key")),
        (
            {},
            {"JANITOR_MODEL_KEY": OPENAI_KEY, "JANITOR_MODEL_URL": PROXY, "OPENAI_BASE_URL": OTHER},
            (PROXY, OPENAI_KEY),
        ),
        (
            {},
            {"JANITOR_MODEL_KEY": "key", "OPENAI_BASE_URL": "https://api.openai.com/v1"},
            ("https://api.openai.com", "key"),
        ),
    ],
)
def test_resolve_upstream_sends_key_to_its_own_endpoint(resolve, profile, variables, expected):
    assert resolve(profile, variables) == expected


@pytest.mark.parametrize(
    ("profile", "variables", "expected_names"),
    [
        (CLAUDE, {"JANITOR_MODEL_KEY": OPENAI_KEY}, "JANITOR_MODEL_KEY.*ANTHROPIC_API_KEY"),
        (CLAUDE, {"JANITOR_MODEL_KEY": "unrecognised"}, "JANITOR_MODEL_KEY.*ANTHROPIC_API_KEY"),
        ({}, {"JANITOR_MODEL_KEY": "sk-ant-dummy"}, "JANITOR_MODEL_KEY.*OPENAI_API_KEY"),
        ({}, {"OPENAI_API_KEY": "sk-or-dummy"}, "OPENAI_API_KEY.*JANITOR_MODEL_URL"),
        (
            {},
            {"JANITOR_MODEL_KEY": "dummy", "OPENAI_BASE_URL": PROXY},
            "JANITOR_MODEL_KEY.*OPENAI_BASE_URL",
        ),
        (
            {},
            {"OPENAI_API_KEY": OPENAI_KEY, "JANITOR_MODEL_URL": PROXY},
            "OPENAI_API_KEY.*JANITOR_MODEL_URL",
        ),
        (
            {},
            {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": OTHER, "JANITOR_MODEL_URL": PROXY},
            "OPENAI_API_KEY.*OPENAI_BASE_URL.*JANITOR_MODEL_URL",
        ),
        (
            CLAUDE | {"key_variable": "OWN_KEY"},
            {"OWN_KEY": "sk-ant-dummy", "JANITOR_MODEL_URL": PROXY},
            "OWN_KEY.*JANITOR_MODEL_URL",
        ),
        (
            {},
            {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": "dummy.example"},
            "OPENAI_BASE_URL is not a URL",
        ),
    ],
)
def test_resolve_upstream_with_ambiguous_variables_names_them(
    resolve, profile, variables, expected_names
):
    with pytest.raises(ModelAuthError, match=expected_names) as raised:
        resolve(profile, variables)
    assert "dummy" not in str(raised.value)


@pytest.mark.parametrize(
    ("codex_config", "expected"),
    [
        (PROVIDER_CONFIG + 'env_key = "PROXY_KEY"', (PROXY, "proxy-key")),
        (PROVIDER_CONFIG, (PROXY, None)),
        (PROVIDER_CONFIG + 'experimental_bearer_token = "token"', (PROXY, "token")),
        (PROVIDER_CONFIG + "requires_openai_auth = true", (PROXY, OPENAI_KEY)),
        (PROVIDER_CONFIG + 'query_params = {api-version = "1"}', (f"{PROXY}?api-version=1", None)),
        (f'profile = "work"\n[profiles.work]\n{PROVIDER_CONFIG}', (PROXY, None)),
        (f'openai_base_url = "{PROXY}"', (PROXY, OPENAI_KEY)),
    ],
)
def test_resolve_upstream_follows_codex_provider(resolve, codex_config, expected):
    assert (
        resolve({}, {"OPENAI_API_KEY": OPENAI_KEY, "PROXY_KEY": "proxy-key"}, codex_config)
        == expected
    )


def test_resolve_upstream_with_undefined_codex_provider_fails(resolve):
    with pytest.raises(ModelAuthError, match='model_provider = "ollama"'):
        resolve({}, {"OPENAI_API_KEY": OPENAI_KEY}, 'model_provider = "ollama"')


@pytest.mark.parametrize("variable", ["OPENAI_API_KEY", "JANITOR_MODEL_KEY"])
def test_resolve_upstream_with_key_overriding_stored_url_fails(tmp_path, variable):
    CredentialStore(load_environment(tmp_path, {}), {}).replace_variable_group(
        MODEL_VARIABLES, {"JANITOR_MODEL_URL": PROXY}
    )

    with pytest.raises(ModelAuthError, match=f"{variable}.*/setup"):
        resolve_upstream(AgentProfile(), load_environment(tmp_path, {variable: "key"}), [])
