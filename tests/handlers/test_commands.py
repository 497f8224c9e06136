import pytest

from handlers.commands import ParsedCommand, parse_commands
from tests.support.sample_bots import SAMPLE_REGISTRY


@pytest.mark.parametrize(
    "body",
    [
        "",
        "/janitorial",
        "/janitor/refactor",
        "> /janitor refactor",
        "> quoted\n/janitor refactor",
        "```\n/janitor refactor\n```",
        "~~~~\n~~~\n/janitor refactor",
        "- item\n  ```\n  /janitor refactor\n  ```",
        "    /janitor refactor",
        "`/janitor refactor`",
        "`code\n/janitor refactor\n`",
        "<!--\n\n/janitor refactor\n\n-->",
        "text <!--\n/janitor refactor\n-->",
        "<!-- never closed\n/janitor refactor",
        "<pre>\n/janitor refactor\n</pre>",
        "<blockquote>\n\n/janitor refactor\n\n</blockquote>",
        "[a]: b '\n/janitor refactor\n'",
    ],
)
def test_parse_ignores_text_without_command(body):
    assert parse_commands(body, SAMPLE_REGISTRY, "pull") == []


@pytest.mark.parametrize(
    ("body", "command", "text", "options"),
    [
        ("/janitor", "help", "", {}),
        ("/janitor --help", "help", "", {}),
        ("/Janitor  Refactor\r\nmore\r\n\r\n  text\r\n", "refactor", "more\n\n  text", {}),
        ("\ufeff /janitor\u00a0stop. Thanks!", "stop", "", {}),
        ("> quoted\n\nYes:\n/janitor stop", "stop", "", {}),
        ('<img src="a">\n/janitor stop', "stop", "", {}),
        ("<!-- template -->\n/janitor stop\n---", "stop", "", {}),
        ("a stray ` and <pre>x</pre>\n/janitor stop", "stop", "", {}),
        ("/janitor refactor don't  touch \"x", "refactor", "don't  touch \"x", {}),
        ("/janitor refactor a<!-- --cycles 9 -->b", "refactor", "ab", {}),
        (
            "/janitor refactor --cycles 2 tidy --review=0",
            "refactor",
            "tidy",
            {"cycles": 2, "review": 0},
        ),
        (
            "/janitor refactor tidy —cycles 2 –REVIEW 1.",
            "refactor",
            "tidy",
            {"cycles": 2, "review": 1},
        ),
        (
            "/janitor refactor --runner-mode Batch\n--cycles 2",
            "refactor",
            "--cycles 2",
            {"runner_mode": "batch"},
        ),
        ("/janitor refactor — drop the --json flag", "refactor", "— drop the --json flag", {}),
        ("/janitor refactor rename `--cycles`", "refactor", "rename `--cycles`", {}),
        (
            "/janitor refactor the --review option is odd",
            "refactor",
            "the --review option is odd",
            {},
        ),
        ("/janitor review --full locking", "review", "locking", {"full": True}),
        ("/janitor review locking --no-full", "review", "locking", {"full": False}),
        ("/janitor ask why?\n```\n/janitor stop\n```", "ask", "why?\n```\n/janitor stop\n```", {}),
    ],
)
def test_parse_returns_command_text_and_options(body, command, text, options):
    assert parse_commands(body, SAMPLE_REGISTRY, "pull") == [ParsedCommand(command, text, options)]


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ("/janitor refactr", "Did you mean `/janitor refactor`?"),
        ("/janitor xyzzy", "Try `refactor`, `review`, `help`, `stop` or `ask`."),
        ("/janitor refresh", "no command `refresh`"),
        ("/janitor check-settings", "no command"),
        ("/janitor review", "works on a pull request, and this is an issue"),
        ("/janitor ask <!-- why -->", "needs its question"),
        ("/janitor refactor --cylces 2", "Did you mean `--cycles`?"),
        ("/janitor refactor tidy --cylces 2", "Did you mean `--cycles`?"),
        ("/janitor refactor --bogus", "no option `--bogus`"),
        ("/janitor refactor --cycles", "needs a value"),
        ("/janitor refactor --cycles --review 1", "`--cycles` needs a value"),
        ("/janitor refactor --cycles two", "`--cycles` must be a whole number, not `two`"),
        ("/janitor refactor --cycles -1", "at least 1"),
        ("/janitor refactor --cycles 1 --cycles 2", "twice"),
        ("/janitor refactor --runner-mode bach", "Did you mean `batch`?"),
        ("/janitor stop\n/janitor nope\n/janitor nah", "None of these commands ran."),
        ("/janitor stop\n" * 6, "at most 5"),
    ],
)
def test_parse_returns_one_error_for_invalid_command(body, expected_message):
    [parsed] = parse_commands(body, SAMPLE_REGISTRY, "issue")
    assert parsed.command == "help"
    assert expected_message in parsed.problem


def test_parse_splits_commands_and_drops_duplicates():
    body = "/janitor refactor one\ntwo\n/janitor review\n/janitor review"
    assert parse_commands(body, SAMPLE_REGISTRY, "pull") == [
        ParsedCommand("refactor", "one\ntwo"),
        ParsedCommand("review"),
    ]


@pytest.mark.parametrize(
    "line", ["ask `a` <!-- b --> c", "ask <!-- open", "ask <pre>x", "ask a \\<!-- b -->", "help   "]
)
def test_parse_gives_same_result_for_single_line_and_multiline_body(line):
    assert (
        parse_commands(f"/janitor {line}", SAMPLE_REGISTRY, "issue")
        == parse_commands(f"Hello.\n\n/janitor {line}", SAMPLE_REGISTRY, "issue")
        != []
    )
