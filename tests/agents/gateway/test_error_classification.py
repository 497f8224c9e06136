import json
from datetime import UTC, datetime, timedelta

import pytest

from app.agents.gateway.error_classification import classify_provider_error
from app.agents.gateway.reset_times import get_next_gemini_reset
from app.agents.session import FailureKind, ModelUnavailableError, UsageLimitError

RESET_TIME = datetime(2033, 5, 18, tzinfo=UTC)
HOUR = timedelta(hours=1)
GEMINI_DAILY_QUOTA = {
    "message": "You exceeded your current quota, please check your plan and billing details.",
    "details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}, {"retryDelay": "8s"}],
}
WEB_PAGE = "<!DOCTYPE html><html><head><title>Attention Required!</title></head>policy</html>"

# For each kind: part of its next step, and the status and error of each example.
FAILURES = {
    FailureKind.KEY_REJECTED: (
        "Log in",
        (401, {}),
        (400, {"details": [{"reason": "API_KEY_INVALID"}]}),
        (200, {"type": "authentication_error"}),
    ),
    FailureKind.OUT_OF_CREDIT: (
        "Add credit",
        (402, {}),
        (429, {"code": "credit_balance_exhausted"}),
        (200, {"code": "credit_balance_exhausted"}),
        (200, {"code": "insufficient_quota"}),
        (400, {"message": "Your credit balance is too low to access the API."}),
    ),
    FailureKind.USAGE_LIMIT: (
        "Wait",
        (429, {"code": "organization_usage_limit_exceeded"}),
        (200, {"code": "organization_usage_limit_exceeded"}),
        (429, GEMINI_DAILY_QUOTA),
        (403, {"message": "Key limit exceeded"}),
        (200, {"code": "rate_limit_exceeded", "message": "Please try again in 1h2m3s."}),
    ),
    FailureKind.RATE_LIMITED: (
        "max_workers",
        (429, {}),
        (429, {"message": "Limit 30000, Used 29000, Requested 2000."}),
        (429, {"message": "Please check your plan and billing details."}),
        (200, {"message": "Too Many Requests"}),
        (200, {"code": "rate_limit_exceeded", "type": "invalid_request_error"}),
    ),
    FailureKind.OVERLOADED: (
        "status page",
        (529, {"type": "overloaded_error"}),
        (503, WEB_PAGE),
        (200, {"code": "policy_capacity_unavailable"}),
        (200, {"code": 502, "message": "Provider returned error"}),
        (200, {"type": "timeout_error"}),
        (200, {"code": "something_new"}),
    ),
    FailureKind.REQUEST_TOO_LARGE: (
        "tokens per minute",
        (429, {"message": "Request too large on tokens per min: Limit 30000, Requested 45000."}),
        (200, {"code": "rate_limit_exceeded", "message": "Limit 30000, Requested 45000."}),
        (413, WEB_PAGE),
    ),
    FailureKind.CONTEXT_OVERFLOW: (
        "`context_window`",
        (200, {"code": "context_length_exceeded"}),
        (400, {"type": "exceed_context_size_error"}),
        (400, {"message": "prompt is too long: 250000 tokens > 200000 maximum"}),
    ),
    FailureKind.UNKNOWN_MODEL: (
        "Set `model`",
        (404, {"message": "The model `gpt-9` does not exist."}),
        (404, {"type": "not_found_error", "message": "model: claude-9"}),
        (404, {"message": "models/gemini-9 is not found for API version v1beta"}),
        (404, {"message": 'model "qwen9" not found, try pulling it first'}),
        (404, {"code": "DeploymentNotFound"}),
        (400, {"message": "vendor/nine is not a valid model ID"}),
        (400, {"message": "Invalid model name passed in model=nine"}),
        (400, {"message": "The 'gpt-9' model is not supported when using Codex."}),
        (403, {"message": "Project `p` does not have access to model `gpt-9`"}),
    ),
    FailureKind.POLICY: (
        "Reword",
        (200, {"code": "cyber_policy"}),
        (400, {"code": "invalid_prompt"}),
        (403, {"message": "Your chosen model requires moderation and your input was flagged"}),
    ),
    FailureKind.ACCESS_DENIED: (
        "permissions and region",
        (403, {}),
        (403, {"code": "unsupported_country_region_territory"}),
    ),
    FailureKind.BLOCKED: ("HTTPS_PROXY", (403, WEB_PAGE), (407, {})),
    FailureKind.WRONG_URL: ("`url`", (404, {"message": "Not Found"}), (302, {}), (200, WEB_PAGE)),
    FailureKind.INVALID_REQUEST: (
        "`effort`",
        (400, {"message": "Unsupported value: 'high' is not supported with this model."}),
        (200, {"type": "invalid_request_error"}),
    ),
}


def classify_error(status, error, headers=None):
    body = error if error is WEB_PAGE else json.dumps({"error": error})
    return classify_provider_error(status, headers or {}, body, auth_remedy="Log in.")


@pytest.mark.parametrize(
    ("kind", "next_step", "status", "error"),
    [
        (kind, next_step, *example)
        for kind, (next_step, *examples) in FAILURES.items()
        for example in examples
    ],
)
def test_classify_provider_error_names_kind_and_next_step(kind, next_step, status, error):
    failure = classify_error(status, error)

    assert failure.kind is kind
    assert next_step in failure.next_step
    assert failure.costs_attempt == (kind is FailureKind.POLICY)
    assert isinstance(failure, ModelUnavailableError) == (kind in ("rate_limited", "overloaded"))
    assert isinstance(failure, UsageLimitError) == (kind in ("out_of_credit", "usage_limit"))


def test_classify_provider_error_quotes_only_title_of_web_page():
    assert classify_error(403, WEB_PAGE).cause.endswith("(HTTP 403: Attention Required!).")


def test_classify_provider_error_with_daily_quota_ignores_short_retry_delay():
    earliest = get_next_gemini_reset(datetime.now(UTC))
    resets_at = classify_error(429, GEMINI_DAILY_QUOTA).resets_at
    assert resets_at in (earliest, get_next_gemini_reset(datetime.now(UTC)))


@pytest.mark.parametrize(
    ("now", "expected"),
    [("2033-01-18T07:59Z", "2033-01-18T08:00Z"), ("2033-07-18T07:01Z", "2033-07-19T07:00Z")],
)
def test_get_next_gemini_reset_returns_pacific_midnight(now, expected):
    assert get_next_gemini_reset(datetime.fromisoformat(now)) == datetime.fromisoformat(expected)


@pytest.mark.parametrize(
    ("message", "seconds"),
    [
        ("Please try again in 45s.", 45),
        ("Please try again in 20ms.", 0.02),
        ("Try again in 1m30.5s", 90.5),
        ("Please retry after 12 seconds.", 12),
        ("Try again in a moment.", 0),
    ],
)
def test_classify_provider_error_uses_wait_stated_in_stream(message, seconds):
    assert classify_error(200, {"message": message}).retry_after == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("status", "error", "headers", "expected"),
    [
        (
            429,
            {"type": "usage_limit_reached", "resets_at": int(RESET_TIME.timestamp())},
            {},
            RESET_TIME,
        ),
        (429, {"type": "usage_limit_reached", "resets_in_seconds": 3600}, {}, HOUR),
        (429, {"details": [{"retryDelay": "3600s"}]}, {}, HOUR),
        (429, {}, {"retry-after": "3600"}, HOUR),
        (429, {}, {"retry-after": "Wed, 18 May 2033 00:00:00 GMT"}, RESET_TIME),
        (
            400,
            "You have reached your specified API usage limits; "
            "regain access on 2033-05-18 at 00:00 UTC.",
            {},
            RESET_TIME,
        ),
    ],
)
def test_classify_provider_error_parses_reset_time(status, error, headers, expected):
    expected = datetime.now(UTC) + expected if expected is HOUR else expected
    assert abs(classify_error(status, error, headers).resets_at - expected) < timedelta(minutes=1)


@pytest.mark.parametrize(("header", "seconds"), [("20", 20), ("soon", 0), ("1e999", 0), ("", 0)])
def test_classify_provider_error_with_short_delay_sets_retry_after(header, seconds):
    assert classify_error(429, {}, {"retry-after": header}).retry_after == seconds
