import pytest

from app.core.requests import Actor, JobRequest
from app.jobs.limits.request_filter import get_rejection_reason
from app.settings.layers import SettingsFile, SettingsResolver
from tests.support.sample_bots import SAMPLE_REGISTRY


@pytest.mark.parametrize(
    ("origin", "login", "parse_error", "file", "expected_reason"),
    [
        ("command", "maintainer", None, "", None),
        ("push", "maintainer", None, "", None),
        ("auto", "maintainer", None, "", "`review.auto` is off."),
        ("auto", "maintainer", None, "review: {auto: true}", None),
        (
            "auto",
            "deps[bot]",
            None,
            "review: {auto: true}",
            "deps[bot] is a bot that `intake.bots` does not list.",
        ),
        ("command", "deps[bot]", None, "intake: {bots: Deps}", None),
        (
            "command",
            "x[bot]",
            "?",
            "intake: {bots: x}",
            "x[bot] is a bot, and answering its mistakes could start a loop.",
        ),
        ("service", "deps[bot]", None, "", None),
    ],
)
def test_get_rejection_reason_applies_settings(origin, login, parse_error, file, expected_reason):
    sender = Actor(login=login, is_bot=login.endswith("[bot]"))
    request = JobRequest.model_construct(
        command="review", origin=origin, sender=sender, parse_error=parse_error
    )
    settings = SettingsResolver(SAMPLE_REGISTRY).resolve(
        "acme/widgets", SettingsFile("janitor.yml", file.encode())
    )
    assert (
        get_rejection_reason(request, SAMPLE_REGISTRY.get_bot_for_command("review"), settings)
        == expected_reason
    )
