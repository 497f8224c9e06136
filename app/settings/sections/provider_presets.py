"""The model providers that a profile can choose by name. All serve OpenAI's APIs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

ProviderName = Literal["azure", "openrouter", "litellm", "ollama", "vllm", "llama.cpp"]

# Codex assumes 272,000 tokens for an unknown model, and Ollama truncates a long prompt silently.
SELF_HOSTED_CONTEXT_WINDOW = 32_768


@dataclass(frozen=True)
class ProviderPreset:
    title: str
    model_hint: str  # What `model` means for this provider.
    default_url: str | None = None
    url_variable: str | None = None
    key_variable: str | None = None  # The variable that the provider's own tools read.
    requires_key: bool = False
    context_window: int | None = None


PROVIDER_PRESETS: Mapping[ProviderName, ProviderPreset] = {
    "azure": ProviderPreset(
        "Azure OpenAI",
        "the name of your deployment",
        url_variable="AZURE_OPENAI_ENDPOINT",
        key_variable="AZURE_OPENAI_API_KEY",
        requires_key=True,
    ),
    "openrouter": ProviderPreset(
        "OpenRouter",
        "a name with its vendor, such as `openai/gpt-5`",
        default_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        requires_key=True,
    ),
    "litellm": ProviderPreset(
        "LiteLLM",
        "a `model_name` of the proxy's `model_list`",
        default_url="http://localhost:4000/v1",
        key_variable="LITELLM_API_KEY",
    ),
    # OLLAMA_API_KEY is the key of ollama.com, so a local server does not get it.
    "ollama": ProviderPreset(
        "Ollama",
        "a name that `ollama list` shows",
        default_url="http://localhost:11434/v1",
        context_window=SELF_HOSTED_CONTEXT_WINDOW,
    ),
    "vllm": ProviderPreset(
        "vLLM",
        "the name that `vllm serve` was given",
        default_url="http://localhost:8000/v1",
        key_variable="VLLM_API_KEY",
        context_window=SELF_HOSTED_CONTEXT_WINDOW,
    ),
    "llama.cpp": ProviderPreset(
        "llama.cpp",
        "the `--alias` of `llama-server`",
        default_url="http://localhost:8080/v1",
        key_variable="LLAMA_API_KEY",
        context_window=SELF_HOSTED_CONTEXT_WINDOW,
    ),
}


def normalize_provider_url(provider: ProviderName, url: str) -> str:
    """Return the API's base URL for `url`, as a user copies it from the provider.

    Azure's portal shows a bare host, or the URL of one operation with an `api-version`.
    """
    parts = urlsplit(url)
    if provider == "azure" and parts.path.strip("/").partition("/")[0] in ("", "openai"):
        return f"{parts.scheme}://{parts.netloc}/openai/v1"
    return url
