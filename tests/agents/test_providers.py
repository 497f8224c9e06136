import datetime
import json

import pytest
from pydantic import ValidationError

from app.agents.gateway.apis import ANTHROPIC_API, CHAT_API, GEMINI_API, RESPONSES_API
from app.agents.gateway.upstream import Upstream
from app.agents.login import ChatGptLogin
from app.agents.providers import resolve_upstream
from app.agents.session import ModelAuthError
from app.settings.environment import Environment
from app.settings.sections.agents import AgentProfile

OPENAI = "https://api.openai.com"
PROXY = "https://proxy.example"
LOCAL = "http://localhost:11434/v1"
JANITOR_VARIABLES = {"JANITOR_MODEL": "m", "JANITOR_MODEL_URL": PROXY, "JANITOR_MODEL_KEY": "own"}


@pytest.mark.parametrize(
    ("profile", "variables", "expected"),
    [
        ({}, {"OPENAI_API_KEY": "usual"}, (OPENAI, "usual", None)),
        ({}, JANITOR_VARIABLES | {"OPENAI_API_KEY": "usual"}, (PROXY, "own", "m")),
        ({}, {"JANITOR_MODEL_URL": LOCAL}, (LOCAL, None, None)),
        ({"model": "other"}, JANITOR_VARIABLES, (PROXY, "own", "other")),
        ({"url": PROXY + "/"}, JANITOR_VARIABLES, (PROXY + "/", "own", "m")),
        ({"url": LOCAL}, JANITOR_VARIABLES | {"OPENAI_API_KEY": "usual"}, (LOCAL, None, "m")),
        ({"url": LOCAL, "key_variable": "MINE"}, {"MINE": "mine"}, (LOCAL, "mine", None)),
        ({"program": "claude"}, JANITOR_VARIABLES, (PROXY, "own", "m")),
        (
            {"program": "claude"},
            JANITOR_VARIABLES | {"ANTHROPIC_API_KEY": "usual"},
            (ANTHROPIC_API.url, "usual", None),
        ),
        ({"program": "gemini"}, {"GEMINI_API_KEY": "usual"}, (GEMINI_API.url, "usual", None)),
    ],
)
def test_resolve_upstream_selects_url_key_and_model(profile, variables, expected):
    upstream = resolve_upstream(AgentProfile(**profile), Environment.load(variables), [])
    assert (upstream.url, upstream.credential.value, upstream.model) == expected


@pytest.mark.parametrize(
    ("profile", "expected_remedy"),
    [
        ({}, "janitor auth login"),
        ({"program": "claude"}, "ANTHROPIC_API_KEY"),
        ({"key_variable": "MINE"}, "Set MINE"),
    ],
)
def test_resolve_upstream_without_key_names_remedy(profile, expected_remedy):
    with pytest.raises(ModelAuthError, match=expected_remedy):
        resolve_upstream(
            AgentProfile(**profile), Environment.load({"GEMINI_API_KEY": "for another"}), []
        )


@pytest.mark.parametrize(
    ("api", "url", "expected"),
    [
        (RESPONSES_API, "http://host", "http://host/v1/route?a=b"),
        (RESPONSES_API, "http://host/v1/", "http://host/v1/route?a=b"),
        (
            CHAT_API,
            "http://host/openai?api-version=1",
            "http://host/openai/route?api-version=1&a=b",
        ),
        (ANTHROPIC_API, "http://host/anthropic", "http://host/anthropic/v1/route?a=b"),
        (ANTHROPIC_API, "http://host/v1", "http://host/v1/route?a=b"),
        (GEMINI_API, "http://host/", "http://host/v1beta/route?a=b"),
    ],
)
def test_build_url_adds_version_only_if_missing(api, url, expected):
    assert Upstream(api, url, None, None).build_url("/route?a=b") == expected


@pytest.mark.parametrize(
    "fields", [{"command": ["agent"]}, {"api": "chat"}, {"url": "localhost"}, {"program": "x"}]
)
def test_agent_profile_rejects_invalid_fields(fields):
    with pytest.raises(ValidationError):
        AgentProfile(**fields)


def test_resolve_upstream_adds_configured_headers_and_query():
    profile = AgentProfile(
        url=f"{PROXY}/openai?region=eu",
        headers={"X-Title": "Janitor"},
        header_variables={"api-key": "AZURE_KEY"},
        query={"api-version": datetime.date(2025, 4, 1)},
    )

    upstream = resolve_upstream(profile, Environment.load({"AZURE_KEY": "dummy"}), [])

    assert upstream.extra_headers == {"x-title": "Janitor", "api-key": "dummy"}
    assert upstream.build_url("/responses").endswith("/responses?region=eu&api-version=2025-04-01")
    assert "dummy" not in repr(upstream)


def test_resolve_upstream_with_unset_header_variable_names_it():
    profile = AgentProfile(url=PROXY, header_variables={"api-key": "AZURE_KEY"})
    with pytest.raises(ModelAuthError, match="Set AZURE_KEY"):
        resolve_upstream(profile, Environment.load({}), [])


@pytest.mark.parametrize(
    "fields",
    [
        {"header_variables": {"api-key": "KEY"}},
        {"headers": {"a": "b\nc"}},
        {"headers": {"a b": "c"}},
    ],
)
def test_profile_with_invalid_headers_is_rejected(fields):
    with pytest.raises(ValidationError):
        AgentProfile(**fields)


@pytest.mark.parametrize(
    ("config", "expected_url"), [("", OPENAI), (f'openai_base_url = "{PROXY}"', PROXY)]
)
def test_resolve_upstream_uses_api_key_of_codex_login(tmp_path, config, expected_url):
    (tmp_path / "auth.json").write_text(json.dumps({"OPENAI_API_KEY": "saved", "tokens": None}))
    (tmp_path / "config.toml").write_text(config)
    login = ChatGptLogin(tmp_path, {})

    upstream = resolve_upstream(AgentProfile(), Environment.load({}), [login], tmp_path)

    assert (upstream.url, upstream.credential.value) == (expected_url, "saved")
    assert login.list_secrets() == ["saved"]
