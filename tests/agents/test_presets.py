import pytest
from pydantic import BaseModel

from app.agents.providers import resolve_upstream
from app.agents.session import ModelAuthError
from app.demo.server import serve_on_loopback
from app.local.environment import CliOverrides
from app.settings.environment import Environment
from app.settings.sections.agents import AgentProfile
from app.settings.sections.service import ServiceSettings

AZURE = "https://acme.openai.azure.com"
KEYS = {
    "AZURE_OPENAI_API_KEY": "azure-key",
    "OPENROUTER_API_KEY": "openrouter-key",
    "LITELLM_API_KEY": "litellm-key",
    "OLLAMA_API_KEY": "hosted-ollama-key",
    "VLLM_API_KEY": "vllm-key",
    "LLAMA_API_KEY": "llama-key",
}
OTHER_PROVIDER = {
    "OPENAI_API_KEY": "openai-key",
    "JANITOR_MODEL": "other",
    "JANITOR_MODEL_URL": "https://proxy.example",
    "JANITOR_MODEL_KEY": "proxy-key",
}


class Answer(BaseModel):
    text: str


def resolve(variables, **fields):
    profile = AgentProfile(**{"model": "coder"} | fields)
    return resolve_upstream(profile, Environment.load(OTHER_PROVIDER | variables), [])


@pytest.mark.parametrize(
    ("provider", "expected_url", "expected_key"),
    [
        ("azure", f"{AZURE}/openai/v1/responses", "azure-key"),
        ("openrouter", "https://openrouter.ai/api/v1/responses", "openrouter-key"),
        ("litellm", "http://localhost:4000/v1/responses", "litellm-key"),
        ("ollama", "http://localhost:11434/v1/responses", None),
        ("vllm", "http://localhost:8000/v1/responses", "vllm-key"),
        ("llama.cpp", "http://localhost:8080/v1/responses", "llama-key"),
    ],
)
def test_preset_uses_own_url_and_key(provider, expected_url, expected_key):
    upstream = resolve(KEYS | {"AZURE_OPENAI_ENDPOINT": f"{AZURE}/"}, provider=provider)

    assert upstream.build_url("/responses") == expected_url
    assert upstream.credential.value == expected_key


@pytest.mark.parametrize("provider", ["litellm", "ollama", "vllm", "llama.cpp"])
def test_preset_without_own_key_sends_no_other_key(provider):
    assert resolve({}, provider=provider, url="https://proxy.example").credential.value is None


@pytest.mark.parametrize(
    ("url", "expected_url"),
    [
        (f"{AZURE}/openai/v1/", f"{AZURE}/openai/v1"),
        (f"{AZURE}/openai/responses?api-version=2025-04-01-preview", f"{AZURE}/openai/v1"),
        (f"{AZURE}/openai/deployments/coder/chat/completions", f"{AZURE}/openai/v1"),
        ("https://gateway.example/team/openai/v1", "https://gateway.example/team/openai/v1"),
    ],
)
def test_azure_preset_normalizes_portal_urls(url, expected_url):
    assert resolve(KEYS, provider="azure", url=url).url == expected_url


@pytest.mark.parametrize(
    ("fields", "variables", "expected_message"),
    [
        ({"provider": "azure"}, KEYS, "AZURE_OPENAI_ENDPOINT is not set"),
        ({"provider": "azure"}, KEYS | {"AZURE_OPENAI_ENDPOINT": "acme"}, "is not a URL"),
        ({"provider": "azure", "model": None}, KEYS, "name of your deployment"),
        ({"provider": "openrouter"}, {}, "OPENROUTER_API_KEY, which is not set"),
        ({"provider": "ollama", "key_variable": "MINE"}, {}, "MINE, which is not set"),
        ({"provider": "vllm", "program": "gemini"}, {}, "uses OpenAI's APIs"),
    ],
)
def test_preset_with_incomplete_profile_names_the_cause(fields, variables, expected_message):
    with pytest.raises(ModelAuthError, match=expected_message):
        resolve(variables, **fields)


def test_self_hosted_preset_defaults_context_window():
    service = ServiceSettings(
        agents={
            "default": {"provider": "ollama"},
            "large": {"provider": "ollama", "context_window": 64_000},
        }
    )

    assert service.get_profile("default").context_window == 32_768
    assert service.get_profile("large").context_window == 64_000


def test_agent_flag_accepts_provider_name():
    overrides = CliOverrides(agent="llama.cpp", model="coder")

    profile = overrides.resolve_profile(ServiceSettings(), "default")

    assert profile == AgentProfile(provider="llama.cpp", model="coder", context_window=32_768)


async def test_azure_preset_sends_turn_to_versionless_api(testbed, model):
    targets = []

    async def serve_under_prefix(scope, receive, send):
        targets.append((scope["path"], scope["query_string"]))
        await model.serve(scope | {"path": scope["path"].removeprefix("/openai")}, receive, send)

    model.respond_once("Greet", {"text": "hello"})
    testbed.variables = OTHER_PROVIDER | {"AZURE_OPENAI_API_KEY": model.key}
    async with (
        serve_on_loopback(serve_under_prefix) as url,
        testbed.open_session(provider="azure", url=url, model="deployment") as session,
    ):
        answer = await session.run_turn("Greet", Answer)

    assert answer.text == "hello"
    assert targets == [("/openai/v1/responses", b"")]
