"""Resolves the endpoint and key of a profile that names a `provider`."""

from app.agents.endpoints import create_endpoint, read_key
from app.agents.gateway.apis import CHAT_API, RESPONSES_API, ModelApi
from app.agents.gateway.upstream import ApiKey, Upstream
from app.agents.session import ModelAuthError
from app.settings.environment import Environment
from app.settings.sections.agents import AgentProfile
from app.settings.sections.provider_presets import (
    PROVIDER_PRESETS,
    ProviderPreset,
    normalize_provider_url,
)


def resolve_preset(profile: AgentProfile, api: ModelApi, environment: Environment) -> Upstream:
    """Ignore the `JANITOR_MODEL*` and vendor variables, which describe another provider."""
    assert profile.provider
    preset = PROVIDER_PRESETS[profile.provider]
    if api not in (RESPONSES_API, CHAT_API):
        raise ModelAuthError(
            f"`provider: {profile.provider}` uses OpenAI's APIs, but the agent uses `{api.name}`.",
            "Use the program `codex` or `opencode`, or set `url` instead of `provider`.",
        )
    if not profile.model:
        raise ModelAuthError(
            f"The profile for {preset.title} has no `model`.",
            f"Set `model`, or `--model`, to {preset.model_hint}.",
        )
    key = _read_preset_key(profile, preset, api, environment)
    url = profile.url or preset.default_url or _read_url_variable(preset, key, environment)
    return Upstream(api, normalize_provider_url(profile.provider, url), key, profile.model)


def _read_preset_key(
    profile: AgentProfile, preset: ProviderPreset, api: ModelApi, environment: Environment
) -> ApiKey:
    variable = profile.key_variable or preset.key_variable
    if not variable:
        return ApiKey(api, "the variable that the profile's `key_variable` names", None)
    key = read_key(api, environment, variable)
    is_required = profile.key_variable or (preset.requires_key and not profile.header_variables)
    if is_required and not key.value:
        raise ModelAuthError(
            f"The profile for {preset.title} takes its key from {variable}, which is not set.",
            key.remedy,
        )
    return key


def _read_url_variable(preset: ProviderPreset, key: ApiKey, environment: Environment) -> str:
    assert preset.url_variable
    url = environment.get_variable(preset.url_variable)
    if not url:
        raise ModelAuthError(
            f"The profile for {preset.title} has no `url`, and {preset.url_variable} is not set.",
            "Set either to your resource's endpoint.",
        )
    return create_endpoint(preset.url_variable, url, key).url
