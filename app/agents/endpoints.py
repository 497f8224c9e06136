"""Reads the model endpoint that the user has configured for other tools."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

from pydantic import Field, TypeAdapter, ValidationError

from app.agents.gateway.apis import RESPONSES_API, ModelApi
from app.agents.gateway.upstream import ApiKey
from app.agents.programs import codex
from app.agents.session import ModelAuthError
from app.core.model import Model
from app.settings.environment import Environment
from app.settings.sections.agents import HeaderName, HeaderValue, Url

# The variables by which each vendor's own SDK and agent redirect that vendor's key variable.
BASE_URL_VARIABLES = {
    "OPENAI_API_KEY": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "ANTHROPIC_API_KEY": ("ANTHROPIC_BASE_URL",),
    "GEMINI_API_KEY": ("GOOGLE_GEMINI_BASE_URL",),
}


@dataclass(frozen=True)
class ModelEndpoint:
    """A base URL and the key that was configured for it. `source` names the setting, for errors."""

    source: str
    url: str
    key: ApiKey
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


class CodexProvider(Model):
    """One `[model_providers.NAME]` table of Codex's `config.toml`."""

    base_url: Url
    env_key: str | None = None
    experimental_bearer_token: str | None = None
    requires_openai_auth: bool = False
    query_params: dict[str, str] | None = None
    http_headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    env_http_headers: dict[HeaderName, str] = Field(default_factory=dict)


def read_secret_headers(variables: Mapping[str, str], environment: Environment) -> dict[str, str]:
    """Return the value of each header in `variables`, which maps its name to a variable's name."""
    headers = {}
    for name, variable in variables.items():
        value = environment.read_secret(variable)
        if not value:
            raise ModelAuthError(
                f"The header `{name}` takes its value from {variable}, which is not set.",
                f"Set {variable}.",
            )
        headers[name] = value
    return headers


def read_key(api: ModelApi, environment: Environment, variable: str) -> ApiKey:
    return ApiKey(api, variable, environment.read_secret(variable))


def read_login_key(api: ModelApi, codex_home: Path) -> ApiKey:
    return ApiKey(api, "OPENAI_API_KEY in Codex's auth.json", codex.read_api_key(codex_home))


def find_external_endpoint(
    api: ModelApi, environment: Environment, codex_home: Path | None
) -> ModelEndpoint | None:
    """Return the endpoint that replaces the vendor's for `api`, or None if none is configured."""
    if (
        codex_home
        and api.url == RESPONSES_API.url
        and (endpoint := _read_codex_endpoint(api, environment, codex_home))
    ):
        return endpoint
    for variable in BASE_URL_VARIABLES[api.key_variable]:
        if url := environment.get_variable(variable):
            return create_endpoint(variable, url, read_key(api, environment, api.key_variable))
    return None


def _read_codex_endpoint(
    api: ModelApi, environment: Environment, codex_home: Path
) -> ModelEndpoint | None:
    settings = codex.read_effective_settings(codex_home)
    config_path = codex_home / "config.toml"
    provider_name = settings.get("model_provider", "openai")
    if provider_name == "openai":
        if url := settings.get("openai_base_url"):
            key = _read_openai_key(api, environment, codex_home)
            return create_endpoint(f"`openai_base_url` in {config_path}", url, key)
        return None

    source = f'`model_provider = "{provider_name}"` in {config_path}'
    try:
        provider = CodexProvider.model_validate(
            settings.get("model_providers", {}).get(provider_name)
        )
    except ValidationError:  # Its message could quote a token.
        raise ModelAuthError(
            f"{source} has no valid `model_providers` table with a `base_url`.",
            "Set JANITOR_MODEL_URL to that provider's URL, "
            "and JANITOR_MODEL_KEY if it needs a key.",
        ) from None
    query = f"?{urlencode(provider.query_params)}" if provider.query_params else ""
    key = _read_provider_key(api, environment, provider, codex_home)
    # Codex omits a header whose variable is not set.
    variable_headers = {
        name: value
        for name, variable in provider.env_http_headers.items()
        if (value := environment.read_secret(variable))
    }
    headers = provider.http_headers | variable_headers
    return ModelEndpoint(source, provider.base_url + query, key, headers)


def _read_provider_key(
    api: ModelApi, environment: Environment, provider: CodexProvider, codex_home: Path
) -> ApiKey:
    if provider.env_key:
        return read_key(api, environment, provider.env_key)
    if provider.experimental_bearer_token:
        environment.register_secret(provider.experimental_bearer_token)
        return ApiKey(
            api, "the provider's `experimental_bearer_token`", provider.experimental_bearer_token
        )
    if provider.requires_openai_auth:
        return _read_openai_key(api, environment, codex_home)
    return ApiKey(api, "the variable that the provider's `env_key` names", None)


def _read_openai_key(api: ModelApi, environment: Environment, codex_home: Path) -> ApiKey:
    key = read_key(api, environment, api.key_variable)
    login_key = read_login_key(api, codex_home)
    return login_key if login_key.value and not key.value else key


def create_endpoint(source: str, url: str, key: ApiKey) -> ModelEndpoint:
    try:
        return ModelEndpoint(source, TypeAdapter(Url).validate_python(url), key)
    except ValidationError:  # The value is not quoted, since it could be a misplaced key.
        raise ModelAuthError(
            f"{source} is not a URL.", "Start it with https:// or http://, or unset it."
        ) from None
