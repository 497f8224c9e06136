"""Mentions of Janitor in any form, with the real commands."""

import pytest

from bots import REGISTRY
from handlers.commands import ParsedCommand, parse_commands, parse_unaddressed_reply

APP_SLUG = "acme-helper"
EMAIL_TRAILER = (
    "\r\n\r\nOn Mon, 5 Jan 2026 at 10:00, Ada ***@***.***> wrote:\r\n\r\n"
    "> Thanks! @janitor merge\r\n> Reply to this email directly\r\n\r\n"
    "-- \r\nBob. @janitor review fan"
)


def parse(body, subject_kind="pull"):
    return parse_commands(body, REGISTRY, subject_kind, APP_SLUG)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("@janitor review", [("review", "")]),
        ("\ufeff@JANITOR: Review\r\n", [("review", "")]),
        ("@Acme-Helper review locking", [("review", "locking")]),
        ("@acme-helper[bot], fix it", [("fix", "it")]),
        ("Thanks! /janitor fix", [("fix", "")]),
        ("please /janitor refactor", [("refactor", "")]),
        ("CI is red so @janitor fix", [("fix", "")]),
        ("LGTM, @janitor merge", [("merge", "")]),
        ("Ship it 🚀 /janitor merge", [("merge", "")]),
        ("@janitor release 1.2.0", [("release", "1.2.0")]),
        ("@janitor waive It is urgent. OK?", [("waive", "It is urgent. OK?")]),
        ("@janitor retry please", [("retry", "")]),
        ("@janitor merge please", [("merge", "")]),
        ("@janitor stop working on this", [("stop", "")]),
        ("@janitor fix. @janitor review", [("fix", ""), ("review", "")]),
        ("/janitor ask Why? /janitor merge failed", [("ask", "Why? /janitor merge failed")]),
        ("@janitor ask is @janitor on?", [("ask", "is @janitor on?")]),
        ("@janitor status\n@janitor why?", [("status", ""), ("respond", "why?")]),
        ("@janitor", [("help", "")]),
        (f"Fine. @janitor fix{EMAIL_TRAILER}", [("fix", "")]),
        (f"@janitor why?{EMAIL_TRAILER}", [("respond", "@janitor why?")]),
    ],
)
def test_parse_finds_commands_in_mentions(body, expected):
    assert parse(body) == [ParsedCommand(*command) for command in expected]


@pytest.mark.parametrize(
    "body",
    [
        "See src/janitor review.py",
        "It is mounted at /janitor in the image.",
        "Write to me@janitor.dev",
        "@janitor.dev review",
        "@janitor-team review",
        "@janitor/core review",
        "@janitors review",
        "@janitor's review was right",
        "https://example.com/@janitor review",
        "Use `@janitor review`",
        "```\nok @janitor review\n```",
        "    @janitor review",
        "> Thanks! @janitor review",
        "x <!-- @janitor review -->",
        'He wrote "ok. /janitor merge now"',
        "He wrote “ok, @janitor merge”",
        "~~ok. @janitor merge~~",
        "@janitor thanks!",
        "Thank you, @janitor 🎉",
        f"Fine.{EMAIL_TRAILER}",
    ],
)
def test_parse_ignores_text_that_requests_nothing(body):
    assert parse(body) == []


@pytest.mark.parametrize(
    "body",
    [
        "/janitor please address my review",
        "/janitor rebase",
        "/janitor help me read this",
        "@janitor can you look?",
        "@janitor please merge",
        "@janitor stop suggesting type hints",
        "@janitor reviews are slow",
        "@janitor build is failing, why?",
        "@janitor admit that it is wrong",
        "@janitor implement what I asked for",
        "@janitor\nWhy is this slow?",
        "Why is this slow, @janitor?",
        "@janitor discuss",
        "@janitor merge?",
        "@janitor release 1.2?",
        "@janitor dismiss this? Not sure.",
        "If Bob agrees, @janitor merge",
        "Once the docs are ready, @janitor release.",
        "Right. /janitor waive would skip the review",
        "@janitor merge main into this branch",
        "@janitor release the lock before returning",
    ],
)
def test_parse_plain_language_returns_respond_with_full_body(body):
    assert parse(body) == [ParsedCommand("respond", body)]


@pytest.mark.parametrize(
    "body",
    [
        "Do not /janitor merge",
        "On Friday we will /janitor release",
        "To publish, /janitor release",
        "- [ ] /janitor release minor",
        "1. @janitor merge",
        "You can use /janitor fix for that.",
        "I wonder what @janitor thinks",
    ],
)
def test_parse_command_name_in_prose_returns_implicit_respond(body):
    assert parse(body) == [ParsedCommand("respond", body, is_implicit=True)]


@pytest.mark.parametrize(
    ("body", "expected_command"),
    [
        ("@janitor reveiw", "review"),
        ("Thanks! /janitor fxi the loop", "fix"),
        ("/janitor refactr the parser", "refactor"),
        ("@janitor halp", "help"),
        ("@janitor mrege", "merge"),
    ],
)
def test_parse_suggests_command_for_typo(body, expected_command):
    [parsed] = parse(body)
    assert f"Did you mean `/janitor {expected_command}`?" in parsed.problem


@pytest.mark.parametrize(
    "body",
    [
        "Thanks",
        "thank you so much!\r\n",
        "👍",
        ":+1: good catch, fixed in 0a1b2c3",
        "You're right, will fix.",
        "> Is this wrong?\n\nDone",
        "@ada what do you think?",
        f"Thanks!{EMAIL_TRAILER}",
    ],
)
def test_reply_that_asks_janitor_nothing_is_dropped(body):
    assert parse_unaddressed_reply(body, APP_SLUG) == ""


@pytest.mark.parametrize(
    "body", ["Thanks, but it is a header.", "Fixed?", "?", "No", "This is right.", "```\nf(0)\n```"]
)
def test_reply_with_content_is_kept(body):
    assert parse_unaddressed_reply(body, APP_SLUG) == body
