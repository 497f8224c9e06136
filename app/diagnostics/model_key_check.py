"""Checks that a profile's provider can be reached and accepts its key, without using tokens."""

import os

import httpx

from app.agents.gateway.error_classification import (
    classify_connection_error,
    classify_provider_error,
)
from app.agents.gateway.upstream import ApiKey, Upstream
from app.agents.login import ChatGptLogin, create_service_login, create_user_login
from app.agents.programs import codex
from app.agents.providers import resolve_upstream
from app.core.errors import JanitorError
from app.diagnostics.check_result import DiagnosticResult
from app.settings.environment import Environment
from app.settings.sections.agents import AgentProfile
from app.system.http_client import create_http_client

REQUEST_TIMEOUT_SECONDS = 10
# Other server errors may only mean that the server cannot list its models.
UNAVAILABLE_STATUSES = (502, 503, 504)


async def check_model_key(
    name: str, profile: AgentProfile, environment: Environment, *, local: bool
) -> DiagnosticResult:
    logins = [create_service_login(environment.state_dir, os.environ)]
    codex_home = None
    if local:
        logins.append(create_user_login(os.environ))
        codex_home = logins[-1].home
    try:
        upstream = resolve_upstream(profile, environment, logins, codex_home)
        if codex_home:
            profile = codex.apply_user_settings(profile, codex_home)
        if isinstance(upstream.credential, ChatGptLogin):
            return _describe_login(name, upstream.credential)
        result = await _check_api_key(name, upstream)
    except JanitorError as error:
        return DiagnosticResult.from_error(name, error)
    # In a local run, the user's Codex settings may have given `profile` a model.
    uses_default_model_on_third_party_host = (
        profile.is_codex and upstream.uses_default_model_on_third_party_host and not profile.model
    )
    if uses_default_model_on_third_party_host and result.status != "failed":
        return DiagnosticResult.create_unknown(
            name,
            f"{result.detail} No model is named, so Codex asks for one of OpenAI's, "
            "which this server may reject.",
            "Set `model` in the agent's profile, or JANITOR_MODEL.",
        )
    return result


def _describe_login(name: str, login: ChatGptLogin) -> DiagnosticResult:
    tokens = login.read_tokens()
    account = f" as {tokens.account_description}" if tokens else ""
    return DiagnosticResult.create_unknown(
        name, f"Logged in to ChatGPT{account}. The login is not verified until a turn runs."
    )


async def _check_api_key(name: str, upstream: Upstream) -> DiagnosticResult:
    assert isinstance(upstream.credential, ApiKey)
    try:
        host = httpx.URL(upstream.url).netloc.decode()
    except httpx.InvalidURL, UnicodeError:  # Its message could quote a password.
        return DiagnosticResult.create_failed(
            name, "The model's URL has an invalid host or port.", "Correct it."
        )
    try:
        return await _probe_key(name, upstream, upstream.credential, host)
    except httpx.HTTPError as error:
        failure = classify_connection_error(error)
        return DiagnosticResult.create_failed(name, f"{host}: {failure.cause}", failure.next_step)
    except UnicodeError:  # Its message could quote the key.
        return DiagnosticResult.create_failed(
            name, "The key has a character that is not ASCII.", upstream.credential.remedy
        )


async def _probe_key(name: str, upstream: Upstream, key: ApiKey, host: str) -> DiagnosticResult:
    """List the models, which is free. This verifies `key` only if the request needs a key."""
    headers = dict(upstream.extra_headers)
    if upstream.api.name == "anthropic":
        headers["anthropic-version"] = "2023-06-01"
    async with create_http_client(timeout=REQUEST_TIMEOUT_SECONDS, headers=headers) as http:
        response = await http.get(
            upstream.build_url("/models"), headers=dict((await key.get_auth()).headers)
        )
        if response.status_code in UNAVAILABLE_STATUSES:
            failure = classify_provider_error(
                response.status_code, response.headers, response.text, auth_remedy=key.remedy
            )
            return DiagnosticResult.create_failed(
                name, f"{host}: {failure.cause}", failure.next_step
            )
        # A key that may run models but not list them gets a 401 about a missing scope.
        is_unauthorized = response.status_code == 401 and "scope" not in response.text
        if is_unauthorized or "API_KEY_INVALID" in response.text:
            problem = (
                f"does not accept the key in {key.variable}" if key.value else "asks for a key"
            )
            return DiagnosticResult.create_failed(name, f"{host} {problem}.", key.remedy)
        if response.is_success and not key.value:
            return DiagnosticResult.create_unknown(
                name, f"No key is set, and {host} answers. Only a run shows if it needs one."
            )
        if response.is_success:
            anonymous_response = await http.get(upstream.build_url("/models"))
            if anonymous_response.status_code in (401, 403):
                detail = f"{host} accepts the key in {key.variable}."
                return DiagnosticResult.create_passed(name, detail)
    key_description = f"The key in {key.variable} is set" if key.value else "No key is set"
    return DiagnosticResult.create_unknown(
        name, f"{key_description}. Only a run shows if {host} accepts that."
    )
