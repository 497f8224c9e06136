"""Chooses a profile's model endpoint and credential.

A key is sent only to the endpoint that it was configured for. An ambiguous configuration is an
error that names the variables involved.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from app.agents.endpoints import (
    ModelEndpoint,
    find_external_endpoint,
    read_key,
    read_login_key,
    read_secret_headers,
)
from app.agents.gateway.apis import ANTHROPIC_API, GEMINI_API, MODEL_APIS, RESPONSES_API, ModelApi
from app.agents.gateway.upstream import ApiKey, Upstream
from app.agents.login import ChatGptLogin
from app.agents.presets import resolve_preset
from app.agents.programs.acp_agents import get_api_name
from app.agents.session import ModelAuthError
from app.settings.environment import Environment
from app.settings.sections.agents import AgentProfile

KEY_PATTERNS_BY_HOST = {
    "api.openai.com": re.compile(r"sk-(proj|svcacct|admin)-|sk-.*T3BlbkFJ"),
    "api.anthropic.com": re.compile(r"sk-ant-"),
    "generativelanguage.googleapis.com": re.compile(r"AIza"),
    "openrouter.ai": re.compile(r"sk-or-"),
}
# JANITOR_MODEL_KEY without a URL is an OpenAI key, so these vendors get it only if they issued it.
NON_DEFAULT_APIS = (ANTHROPIC_API, GEMINI_API)


def resolve_upstream(
    profile: AgentProfile,
    environment: Environment,
    logins: Sequence[ChatGptLogin],
    codex_home: Path | None = None,
) -> Upstream:
    """Return where `profile` sends its requests. `codex_home` is set only in a local run."""
    upstream = _resolve_endpoint(profile, environment, logins, codex_home)
    secret_headers = read_secret_headers(profile.header_variables, environment)
    return replace(
        upstream,
        headers={**upstream.headers, **profile.headers},
        secret_headers={**upstream.secret_headers, **secret_headers},
        query=profile.query,
        prices=profile.prices,
        provider=profile.provider,
    )


def _resolve_endpoint(
    profile: AgentProfile,
    environment: Environment,
    logins: Sequence[ChatGptLogin],
    codex_home: Path | None,
) -> Upstream:
    api = MODEL_APIS[get_api_name(profile)]
    if profile.provider:
        return resolve_preset(profile, api, environment)
    vendor_key = read_key(api, environment, api.key_variable)
    # JANITOR_MODEL, its URL and its key describe one provider, which another vendor's key replaces.
    has_own_provider = api in NON_DEFAULT_APIS and bool(vendor_key.value) and not profile.url
    model = profile.model if has_own_provider else profile.model or environment.model
    url = None if has_own_provider else profile.url or environment.model_url

    explicit_key = None
    if profile.key_variable:
        explicit_key = read_key(api, environment, profile.key_variable)
        if not explicit_key.value:
            raise ModelAuthError(
                f"The agent's profile takes its key from {profile.key_variable}, which is not set.",
                explicit_key.remedy,
            )
    elif profile.url and profile.url.rstrip("/") != environment.model_url:
        explicit_key = ApiKey(api, "the variable that the profile's `key_variable` names", None)
    elif environment.model_key and not has_own_provider:
        explicit_key = ApiKey(api, "JANITOR_MODEL_KEY", environment.model_key.get_secret_value())

    if url and explicit_key and (profile.url or not profile.key_variable):  # Configured as a pair.
        return Upstream(api, url, explicit_key, model)

    key = explicit_key or vendor_key
    if url:
        _check_unpaired_key(key, url, environment, codex_home)
        return Upstream(api, url, key, model)
    if environment.overridden_model_url and not has_own_provider:
        raise _create_ambiguity_error(
            key, "the URL saved on /setup", environment.overridden_model_url
        )
    if endpoint := find_external_endpoint(api, environment, codex_home):
        if _is_same_server(endpoint.url, api.url):
            key = explicit_key or endpoint.key
        elif explicit_key and explicit_key.value != endpoint.key.value:
            raise _create_ambiguity_error(explicit_key, endpoint.source, endpoint.url)
        else:
            return Upstream(api, endpoint.url, endpoint.key, model, secret_headers=endpoint.headers)
    if key.value:
        _check_vendor_key(key)
        return Upstream(api, api.url, key, model)
    return _resolve_login(api, logins, model)


def _check_unpaired_key(
    key: ApiKey, url: str, environment: Environment, codex_home: Path | None
) -> None:
    """Raise if `key`, which was not configured together with `url`, belongs to another server."""
    if not key.value:
        return
    owner = _find_external_owner(key, environment, codex_home)
    issuer_host = _find_issuer_host(key.value)
    if owner:
        if _is_same_server(owner.url, url):
            return
        evidence = f"{key.variable} belongs to {_get_host(owner.url)} by {owner.source}"
    elif issuer_host and not _is_within_host(url, issuer_host):
        evidence = f"{key.variable} holds a key issued by {issuer_host}"
    else:
        return
    raise ModelAuthError(
        f"{evidence}, but JANITOR_MODEL_URL is {_get_host(url)}, so the key was not sent.",
        f"Put that server's key in JANITOR_MODEL_KEY, unset {key.variable}, "
        "or set both `url` and `key_variable` in the agent's profile.",
    )


def _find_external_owner(
    key: ApiKey, environment: Environment, codex_home: Path | None
) -> ModelEndpoint | None:
    if key.variable != key.api.key_variable:
        return None
    endpoint = find_external_endpoint(key.api, environment, codex_home)
    return endpoint if endpoint and endpoint.key.value == key.value else None


def _check_vendor_key(key: ApiKey) -> None:
    """Raise unless `key` may be sent to the default endpoint of its API."""
    vendor_host = _get_host(key.api.url)
    issuer_host = _find_issuer_host(key.value or "")
    if issuer_host == vendor_host:
        return
    if issuer_host:
        problem = f"holds a key issued by {issuer_host}"
    elif key.variable == "JANITOR_MODEL_KEY" and key.api in NON_DEFAULT_APIS:
        problem = "has no JANITOR_MODEL_URL, which makes it an OpenAI key"
    else:
        return
    raise ModelAuthError(
        f"{key.variable} {problem}, so it was not sent to {vendor_host}.",
        f"Put a key for {vendor_host} in {key.api.key_variable}, "
        f"or set JANITOR_MODEL_URL to the server that {key.variable} is for.",
    )


def _resolve_login(api: ModelApi, logins: Sequence[ChatGptLogin], model: str | None) -> Upstream:
    remedy = f"Set JANITOR_MODEL_KEY or {api.key_variable}"
    if api is RESPONSES_API:
        remedy += ", or run `janitor auth login`"
        for login in logins:
            if login.read_tokens():
                return Upstream(api, login.url, login, model)
            if (key := read_login_key(api, login.home)).value:
                _check_vendor_key(key)
                return Upstream(api, api.url, key, model)
    raise ModelAuthError("The agent has no API key for its model.", f"{remedy}.")


def _create_ambiguity_error(key: ApiKey, url_source: str, url: str) -> ModelAuthError:
    return ModelAuthError(
        f"{key.variable} could be meant for {_get_host(key.api.url)}, or for {_get_host(url)}, "
        f"which {url_source} names, so nothing was sent.",
        "Set JANITOR_MODEL_URL, or `url` in the agent's profile, "
        "to the server that the key is for.",
    )


def _find_issuer_host(key_value: str) -> str | None:
    return next(
        (host for host, pattern in KEY_PATTERNS_BY_HOST.items() if pattern.match(key_value)), None
    )


def _get_host(url: str) -> str:
    """Return the host and port of `url`, without any password."""
    return urlsplit(url).netloc.rpartition("@")[2].lower()


def _is_same_server(first_url: str, second_url: str) -> bool:
    return _get_host(first_url) == _get_host(second_url)


def _is_within_host(url: str, host: str) -> bool:
    """Regional endpoints, such as `eu.api.openai.com`, are subdomains."""
    return f".{_get_host(url)}".endswith(f".{host}")
