"""Turns each provider failure into an error with a `FailureKind`, a cause and a next step."""

import re
import ssl
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

import httpx

from app.agents.gateway.reset_times import get_next_gemini_reset, parse_reset_time
from app.agents.session import (
    AgentError,
    FailureKind,
    ModelAuthError,
    ModelConfigurationError,
    ModelUnavailableError,
    UsageLimitError,
)

# A longer delay would block a worker, so it is reported as a usage limit.
_MAX_RETRY_DELAY = timedelta(minutes=5)
_STREAM_STATUS = 200

_MESSAGE_PATTERN = re.compile(r'"(?:message|detail|error)"\s*:\s*"((?:[^"\\]|\\.){1,300})')
_TITLE_PATTERN = re.compile(r"<title>([^<]{1,200})", re.IGNORECASE)
_WEB_PAGE_PATTERN = re.compile(r"\s*<(!doctype|html|head|body|title|!--)", re.IGNORECASE)
_REQUEST_SIZE_PATTERN = re.compile(r"Limit (\d{1,12}),(?: Used \d+,)? Requested ~?(\d{1,12})")

# An error that matches one of these has that kind at any status below 500. The first match wins.
_PATTERNS_BY_KIND = {
    kind: re.compile(pattern, re.IGNORECASE)
    for kind, pattern in {
        FailureKind.KEY_REJECTED: r"API_KEY_INVALID|invalid_api_key|authentication_error",
        FailureKind.OUT_OF_CREDIT: (
            r"credit_balance_exhausted|insufficient_quota|credit balance is too low"
            r"|insufficient (credits|balance)|billing_(error|not_active)|credits are depleted"
        ),
        FailureKind.USAGE_LIMIT: (
            r"usage_limit_(reached|exceeded)|usage_not_included|spend_limit|billing_hard_limit"
            r"|reached your specified (\w+ )?API usage limits|PerDay|key limit exceeded"
            r"|budget_exceeded"
        ),
        FailureKind.CONTEXT_OVERFLOW: (
            r"context_length_exceeded|exceed_context_size|ContextWindowExceeded|prompt is too long"
            r"|maximum context length|exceeds the (context window|maximum number of tokens)"
        ),
        FailureKind.POLICY: (
            r"(cyber|bio|content|usage)[_ ]polic(y|ies)|policy_violation|invalid_prompt"
            r"|content_filter|moderation|was flagged"
        ),
        FailureKind.UNKNOWN_MODEL: (
            r"model_not_found|DeploymentNotFound|(no such|unknown|invalid|unsupported) model"
            r"|not a valid model|no endpoints found|(not have access|not allowed) to .{0,12}model"
            r'|"message"\s*:\s*"model: |models?[ /:]\S{1,100} (model )?(is )?'
            r"(does not exist|not found|not supported)|model is not supported"
        ),
    }.items()
}
_RATE_LIMIT_PATTERN = re.compile(r"rate.?limit|too.many.requests|RESOURCE_EXHAUSTED", re.IGNORECASE)
_INVALID_REQUEST_PATTERN = re.compile(r"invalid_request|invalid_json_schema|INVALID_ARGUMENT")

# For each kind that a retry cannot fix: the error's class, its cause and its next step.
_PERMANENT_FAILURES: Mapping[FailureKind, tuple[type[AgentError], str, str]] = {
    FailureKind.UNKNOWN_MODEL: (
        ModelConfigurationError,
        "The provider has no such model, or this account may not use it",
        "Set `model` in the agent's profile, or JANITOR_MODEL, to a model that the provider "
        "lists for this account.",
    ),
    FailureKind.WRONG_URL: (
        ModelConfigurationError,
        "The model's URL does not serve the API that this agent uses",
        "Correct `url` in the agent's profile, or JANITOR_MODEL_URL. Codex needs the Responses "
        "API; for a server with only Chat Completions, use `program: opencode`.",
    ),
    FailureKind.BLOCKED: (
        ModelConfigurationError,
        "A firewall, proxy or CDN blocked the request before it reached the model",
        "Allow this machine's address there, or set HTTPS_PROXY to a proxy that may reach it.",
    ),
    FailureKind.ACCESS_DENIED: (
        ModelConfigurationError,
        "The model provider denied access",
        "Check the account's permissions and region in the provider's console.",
    ),
    FailureKind.REQUEST_TOO_LARGE: (
        ModelConfigurationError,
        "One request is larger than the provider's whole limit, so waiting cannot help",
        "Raise the account's limit of tokens per minute or the proxy's request size, "
        "or set a smaller `context_window` in the agent's profile.",
    ),
    FailureKind.INVALID_REQUEST: (
        ModelConfigurationError,
        "The model provider refused the request",
        "Check `model`, `effort` and `url` in the agent's profile.",
    ),
    FailureKind.CONTEXT_OVERFLOW: (
        ModelConfigurationError,
        "The conversation does not fit the model's context window",
        "Set `context_window` in the agent's profile to the model's, or choose a larger model.",
    ),
    FailureKind.POLICY: (
        AgentError,
        "The model or its provider refused this task under its usage policy",
        "Reword the task, or choose another model.",
    ),
}


def classify_provider_error(
    status: int, headers: Mapping[str, str], error: str, *, auth_remedy: str
) -> AgentError:
    """Return the exception for the response body `error`.

    `status` is 200 for an error inside a stream. Providers nest their errors differently, so the
    body is searched as text.
    """
    error = error[:20_000]
    kind = _get_failure_kind(status, error)
    if kind is FailureKind.KEY_REJECTED:
        # The provider's message is omitted, because it often quotes part of the key.
        cause = f"The model provider did not accept the key or login (HTTP {status})."
        return ModelAuthError(cause, auth_remedy)
    detail = _format_detail(status, error)
    if kind in _PERMANENT_FAILURES:
        return create_permanent_error(kind, detail)

    now = datetime.now(UTC)
    # Gemini's daily quota comes with the `retryDelay` of its per-minute one.
    is_gemini_daily_quota = "PerDay" in error
    resets_at = (
        get_next_gemini_reset(now)
        if is_gemini_daily_quota
        else parse_reset_time(headers, error, now)
    )
    retry_delay = resets_at - now if resets_at else timedelta()
    if kind is FailureKind.OUT_OF_CREDIT:
        cause = f"The model provider's account is out of credit ({detail})."
        return UsageLimitError(cause, "Add credit in the provider's console.", resets_at, kind)
    is_long_rate_limit = kind is FailureKind.RATE_LIMITED and retry_delay > _MAX_RETRY_DELAY
    if kind is FailureKind.USAGE_LIMIT or is_long_rate_limit:
        until = f"until {resets_at:%Y-%m-%d %H:%M} UTC" if resets_at else "for it to reset"
        cause = f"The model's usage limit is reached ({detail})."
        return UsageLimitError(cause, f"Wait {until}, or raise it.", resets_at)
    retry_after = max(min(retry_delay, _MAX_RETRY_DELAY).total_seconds(), 0)
    if kind is FailureKind.RATE_LIMITED:
        return ModelUnavailableError(
            f"The model's rate limit is reached ({detail}).",
            retry_after,
            kind=kind,
            next_step="If this repeats, raise the limit or lower `max_workers`.",
        )
    return ModelUnavailableError(f"The model is not available ({detail}).", retry_after)


def classify_connection_error(error: httpx.HTTPError) -> AgentError:
    """Return the exception for a request that got no complete response.

    The message of `error` is never quoted, because it may contain a header or a password.
    """
    for cause in _iter_causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ModelConfigurationError(
                f"The model server's TLS certificate is not trusted ({cause.verify_message}).",
                "Check the host in the model's URL. For a private certificate authority, add it "
                "to the system's trust store, or set SSL_CERT_FILE to a bundle that has it.",
                FailureKind.CERTIFICATE,
            )
        # OpenSSL reports a dropped connection with subclasses.
        if type(cause) is ssl.SSLError and isinstance(error, httpx.ConnectError):
            return ModelConfigurationError(
                f"The TLS handshake with the model server failed ({cause.reason}).",
                "If the server has no TLS, start its URL with http://.",
                FailureKind.WRONG_URL,
            )
    if isinstance(error, httpx.LocalProtocolError):
        return ModelAuthError(
            "The key or a secret header cannot be sent in an HTTP header.",
            "Remove any line break from it.",
        )
    if isinstance(error, httpx.ProxyError) and (match := re.match(r"40[37]", str(error))):
        return ModelConfigurationError(
            f"The proxy refused the connection to the model (HTTP {match[0]}).",
            "Correct the credentials in HTTPS_PROXY, or allow the model's host on the proxy.",
            FailureKind.BLOCKED,
        )
    return ModelUnavailableError(
        f"The connection to the model failed ({type(error).__name__}).",
        kind=FailureKind.UNREACHABLE,
        next_step="Check that the model's server is running, its URL, and the network.",
    )


def create_permanent_error(kind: FailureKind, detail: str) -> AgentError:
    error_class, cause, next_step = _PERMANENT_FAILURES[kind]
    return error_class(f"{cause} ({detail}).", next_step, kind)


def _get_failure_kind(status: int, error: str) -> FailureKind:
    if status == 401:
        return FailureKind.KEY_REJECTED
    if status == 402:
        return FailureKind.OUT_OF_CREDIT
    if status == 408 or status >= 500:
        return FailureKind.OVERLOADED
    if status == 413 or _is_above_whole_limit(error):
        return FailureKind.REQUEST_TOO_LARGE
    if _WEB_PAGE_PATTERN.match(error) and status != 429:
        return FailureKind.BLOCKED if status in (403, 407, 451) else FailureKind.WRONG_URL
    for kind, pattern in _PATTERNS_BY_KIND.items():
        if pattern.search(error):
            return kind
    if status == 429 or _RATE_LIMIT_PATTERN.search(error):
        return FailureKind.RATE_LIMITED
    if status == _STREAM_STATUS and not _INVALID_REQUEST_PATTERN.search(error):
        return FailureKind.OVERLOADED
    if status == 403:
        return FailureKind.ACCESS_DENIED
    if status == 407:
        return FailureKind.BLOCKED
    if status in (404, 405) or 300 <= status < 400:
        return FailureKind.WRONG_URL
    return FailureKind.INVALID_REQUEST


def _is_above_whole_limit(error: str) -> bool:
    match = _REQUEST_SIZE_PATTERN.search(error)
    return bool(match and int(match[2]) > int(match[1]))


def _format_detail(status: int, error: str) -> str:
    if _WEB_PAGE_PATTERN.match(error):
        match = _TITLE_PATTERN.search(error)
        message = match[1] if match else "a web page"
    else:
        match = _MESSAGE_PATTERN.search(error)
        message = match[1] if match else error[:300]
    message = " ".join(message.split()).rstrip(".")
    return f"HTTP {status}: {message}" if message else f"HTTP {status}"


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
