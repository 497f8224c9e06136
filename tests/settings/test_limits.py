"""The operator's limits: defaults, validation, and what a repository's file may change."""

import json
from datetime import UTC, datetime

import pytest

from app.settings.layers import SettingsError, SettingsFile, SettingsResolver, load_service_settings
from app.settings.sections.quiet_hours import QuietHours
from app.settings.sections.service import ServiceSettings
from bots import REGISTRY

WEEKLY_COST_LIMIT = {"defaults": {"budget": {"repository": {"week": {"cost": 20}}}}}


def resolve_text(text, **service):
    return SettingsResolver(REGISTRY, ServiceSettings(**service)).check_file(
        "acme/widgets", SettingsFile("f", text.encode())
    )


def test_limits_without_settings_have_documented_defaults():
    settings = resolve_text("")
    job = settings.budget.job
    day = settings.budget.repository.day
    assert (job.minutes, job.tokens, day.sessions, day.tokens) == (120, 2_000_000, 50, 10_000_000)
    assert (settings.max_open_prs, ServiceSettings().service_budget.day.sessions) == (3, 200)


def test_limit_for_another_period_or_unit_keeps_existing_limits():
    text = (
        "budget: {repository: {day: {tokens: 5, sessions: null}, week: null, month: {cost: 9999}}}"
    )
    budget = resolve_text(text, **WEEKLY_COST_LIMIT).budget.repository
    assert (budget.day.tokens, budget.day.sessions, budget.week.cost, budget.month.cost) == (
        5,
        50,
        20,
        9999,
    )


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("budget: {repository: {day: {sessions: 51}}}", "budget of 50, but not raise it"),
        ("budget: {repository: {week: {cost: 20.5}}}", "budget of 20, but not raise it"),
        ("budget: {repository: {week: {cost: .inf}}}", "a number"),
        ("budget: {repository: {day: {tokens: 0}}}", "more than 0"),
        ("budget: {repository: {weak: {tokens: 1}}}", "Did you mean `week`?"),
        ("max_open_prs: 4", "limit of 3, but not raise it"),
        ("service_budget: {day: {sessions: 1}}", "only by the operator"),
        ("quiet_hours: {windows: sat}", "only by the operator"),
        ("review: {paused: true}", "`/janitor pause`"),
    ],
)
def test_repository_file_exceeding_operator_limit_is_rejected(text, expected_message):
    with pytest.raises(SettingsError) as caught:
        resolve_text(text, **WEEKLY_COST_LIMIT)
    assert expected_message in str(caught.value)


def test_repository_file_above_lowered_limits_gets_operator_values():
    defaults = {"budget": {"job": {"tokens": 10}}, "max_open_prs": 1, "shadow": True}
    resolver = SettingsResolver(REGISTRY, ServiceSettings(defaults=defaults))
    text = "budget: {job: {tokens: 500, minutes: 5}}\nmax_open_prs: 2\nshadow: false"
    file = SettingsFile("f", text.encode())

    settings = resolver.resolve("acme/widgets", file)

    job = settings.budget.job
    assert (job.tokens, job.minutes, settings.max_open_prs, settings.shadow) == (10, 5, 1, True)
    assert resolver.list_overridden_keys("acme/widgets", file) == [
        "budget.job.tokens",
        "max_open_prs",
        "shadow",
    ]


@pytest.mark.parametrize(
    "service",
    [
        {"paused": True, "repositories": {"acme/widgets": {"paused": False}}},
        {"defaults": {"paused": True}},
        {"repositories": {"acme/widgets": {"review": {"paused": True}}}},
    ],
)
def test_repository_file_cannot_undo_operator_pause(service):
    settings = resolve_text("paused: false\nreview: {paused: false}", **service)
    assert settings.paused or settings.review.paused


@pytest.mark.parametrize(
    ("zone", "windows", "current_time", "expected_end"),
    [
        ("UTC", [], "03-01 12:00", None),
        ("UTC", ["12:00-13:00"], "03-01 11:59:59", None),
        ("UTC", ["12:00-13:00"], "03-01 12:00", "03-01 13:00"),
        ("UTC", ["12:00-13:00"], "03-01 13:00", None),
        # 1 March is a Monday. An overnight window belongs to the day on which it starts.
        ("UTC", ["mon-fri 22:00-07:00"], "03-01 06:00", None),
        ("UTC", ["mon-fri 22:00-07:00"], "03-06 06:00", "03-06 07:00"),
        ("UTC", ["sun 22:00-07:00"], "03-01 06:00", "03-01 07:00"),
        ("UTC", ["  Fri \N{EN DASH} MONDAY,  wed 9:00 - 24:00"], "03-01 09:00", "03-02 00:00"),
        ("UTC", ["fri 18:00-00:00", "sat, sun", "mon 00:00-08:00"], "03-05 19:00", "03-08 08:00"),
        ("asia/kathmandu", ["mon 00:00-01:00"], "02-28 18:15", "02-28 19:15"),
        # Berlin skips 02:00-03:00 on 28 March, and has it twice on 31 October.
        ("Europe/Berlin", ["22:00-07:00"], "03-26 21:00", "03-27 06:00"),
        ("Europe/Berlin", ["22:00-07:00"], "03-27 21:00", "03-28 05:00"),
        ("Europe/Berlin", ["22:00-07:00"], "10-30 20:00", "10-31 06:00"),
        ("Europe/Berlin", ["22:00-02:30"], "03-27 21:00", "03-28 01:00"),
        ("Europe/Berlin", ["02:00-03:00"], "03-28 01:00", None),
        ("Europe/Berlin", ["02:00-03:00"], "10-31 00:00", "10-31 02:00"),
    ],
)
def test_quiet_hours_defer_until_window_ends(zone, windows, current_time, expected_end):
    def parse_utc(text):
        return text and datetime.fromisoformat(f"2027-{text}").replace(tzinfo=UTC)

    deferral = QuietHours(timezone=zone, windows=windows).get_deferral(parse_utc(current_time))
    assert (deferral and deferral.until) == parse_utc(expected_end)


@pytest.mark.parametrize(
    ("config", "expected_message"),
    [
        ({"quiet_hours": {"timezone": "Europe/Berln"}}, "Did you mean `Europe/Berlin`?"),
        ({"quiet_hours": {"timezone": "../../etc/passwd"}}, "must be a time zone's name"),
        ({"quiet_hours": {"windows": "10pm-7am"}}, "such as `mon-fri 22:00-07:00`"),
        ({"quiet_hours": {"windows": [" "]}}, "such as `mon-fri 22:00-07:00`"),
        ({"quiet_hours": {"windows": "mon-fry"}}, "not `fry`"),
        ({"quiet_hours": {"windows": "22:00-25:00"}}, "not `25:00`"),
        ({"quiet_hours": {"windows": "22:60-23:00"}}, "not `22:60`"),
        ({"quiet_hours": {"windows": "09:00-09:00"}}, "end at another time"),
        ({"quiet_hours": {"windows": ["mon-fri", "sat-sun"]}}, "set `paused: true`"),
        ({"attention_hook": "ftp://example.test/secret"}, "must be an http(s) URL"),
        ({"attention_hook": "https://example.test:port/secret"}, "must be an http(s) URL"),
        ({"attention_hook": "jq .text | mail secret"}, "For a pipeline"),
        ({"attention_hook": "notify 'secret"}, "a program with its arguments"),
        ({"agents": {"default": {"prices": {"input": 1}}}}, "needs `output`"),
    ],
)
def test_invalid_operator_limit_reports_problem_without_secret(tmp_path, config, expected_message):
    (path := tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(SettingsError) as caught:
        load_service_settings(path, REGISTRY)
    [problem] = caught.value.problems
    assert expected_message in problem.message
    assert "secret" not in problem.message
