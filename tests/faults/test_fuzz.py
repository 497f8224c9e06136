"""Gives every parser mutated input. It must return a result or raise a declared error.

For more rounds, run `make test ARGS="-k fuzz --fuzz-rounds 20000"`.
"""

import json
import random
import re
from contextlib import suppress
from datetime import date

import pytest
from markdown_it import MarkdownIt

from app.agents.gateway import request_filter
from app.agents.gateway.apis import RESPONSES_API
from app.agents.gateway.error_classification import classify_provider_error
from app.core.errors import JanitorError
from app.core.requests import MalformedDeliveryError
from app.domain import versions
from app.github.sanitize.sanitizer import TextSanitizer
from app.release import commits, notes, packages
from app.release.changelogs.document import Changelog
from app.release.changelogs.model import ReleaseEntry
from app.settings.layers import SettingsFile, SettingsResolver
from app.settings.private_key import normalise_private_key
from app.settings.sections.repository import RepositorySettings
from app.text.ci_logs import extract_log_excerpt
from app.text.issue_references import parse_closing_references
from app.text.untrusted import wrap_untrusted_code, wrap_untrusted_text
from app.workspace.detection.commands import resolve_commands
from app.workspace.detection.files import ProjectFiles
from app.workspace.test_runner import report_parsers
from bots import REGISTRY
from bots.fixloop import config_files
from bots.shared.references import list_cited_paths
from handlers import WebhookRouter
from handlers.commands import parse_commands

SETTINGS = SettingsResolver(REGISTRY)
ROUTER = WebhookRouter(REGISTRY)
SECRET = "sk-dummy-0123456789abcdef"
SANITIZER = TextSanitizer(lambda: [SECRET], local_paths=["/srv/state"])
OLD_VERSION = versions.Version(1, 2, 0)
NEW_VERSION = versions.Version(1, 3, 0)
FRAGMENTS = [
    *"\0\r\n\t \"'`\\<>&*#-=:,.[]{}()|!%@/~_$+\ufeff\u202e\u2028\x85é—٣²",
    *(
        "null",
        "true",
        "[]",
        "{}",
        '""',
        "-1",
        "1e999",
        ".nan",
        "9" * 5000,
        "\\ud800",
        "```",
        "<!--",
        "-->",
        "\n\n",
    ),
]
MARKDOWN = (
    "# Title\n\n> quote\n\n- @someone fixes #1 `a.py:3` [x](http://a.example) "
    "![y](z)\n\n```py\ncode\n```\n"
    f"<details><summary>s</summary>\n\n<!-- hidden -->\n/janitor stop\n{SECRET} /srv/state/x\n\n| "
    "a |\n|-|\n| b |\n"
)
PULL = {
    "id": 3,
    "number": 3,
    "title": "T",
    "body": "/janitor review",
    "head": {"sha": "a1"},
    "base": {"ref": "main"},
}
PAYLOAD = {
    "installation": {"id": 7, "account": {"login": "acme"}},
    "repository": {
        "id": 1,
        "name": "widgets",
        "owner": {"login": "acme"},
        "default_branch": "main",
    },
    "sender": {"login": "maintainer", "type": "User"},
    "action": "created",
    "issue": PULL,
    "pull_request": PULL,
    "comment": {"id": 9, "body": "/janitor snooze 2d", "created_at": "2027-01-01T00:00:00Z"},
    "check_run": {
        "name": "janitor/review",
        "head_sha": "a1",
        "external_id": "3:job",
        "pull_requests": [],
    },
    "ref": "refs/heads/main",
    "after": "a1",
}
PYPROJECT = (
    '[project]\nname = "a"\nversion = "1.2.0"\n[project.optional-dependencies]\ntest = ["pytest"]\n'
)
PACKAGE_JSON = (
    '{"name": "a", "version": "1.2.0", "scripts": {"test": "npm run unit", "unit": "jest"}}'
)
CARGO = '[package]\nname = "a"\nversion = "1.2.0"\n[workspace]\nmembers = ["b"]\n'


def check_sanitized_text(text):
    cleaned = SANITIZER.sanitize_markdown(text, 2000)
    assert len(cleaned) <= 2000
    assert SECRET not in cleaned
    assert not parse_commands(cleaned, REGISTRY, "pull")
    assert "<img" not in MarkdownIt().render(cleaned).replace("&lt;", "").lower()


def check_wrapped_text(text):
    for wrap in (wrap_untrusted_text, wrap_untrusted_code):
        assert wrap("issue", text).count("</untrusted>") == 1


def route_payload(text):
    for event, action in (
        ("issue_comment", "created"),
        ("pull_request", "opened"),
        ("check_run", "rerequested"),
    ):
        ROUTER(event, text.replace("created", action, 1).encode())
    ROUTER("push", text.replace("created", "", 1).encode())


def make_report_parser(parse):
    def parse_report(text):
        with suppress(report_parsers.UnreadableReportError):
            for case in report_parsers.parse_report(parse, text.encode()):
                report_parsers.get_case_status(case)
                report_parsers.get_case_message(case)

    return parse_report


def make_manifest_parser(name):
    def parse(text):
        resolve_commands(
            RepositorySettings(),
            ProjectFiles([name, "tests/test_a.py"], {name: text}),
            bool,
        )
        packages.build_version_edits(
            {name: text}, packages.select_versioned_packages({name: text}, OLD_VERSION), NEW_VERSION
        )

    return parse


def render_commit_notes(text):
    notes.render_release_notes(
        commits.extract_changes(
            [
                commits.LoggedCommit("b", ("a",), 2, text),
                commits.LoggedCommit("a", (), 1, text[::-1]),
            ]
        )
    )


# By name: the parser, the errors that it may raise, and a valid input.
PARSERS = {
    "command": (
        lambda text: parse_commands(text, REGISTRY, "pull"),
        (),
        "Thanks.\n/janitor refactor tidy --cycles 2 —review=3\n> /janitor x\n/janitor scan "
        "bugs\n/janitor snooze 2d",
    ),
    "delivery": (route_payload, (MalformedDeliveryError,), json.dumps(PAYLOAD)),
    "settings": (
        lambda text: SETTINGS.resolve("a/b", SettingsFile("janitor.yml", text.encode())),
        (JanitorError,),
        "test: &t pytest\nsetup: *t\ntest_timeout: 5m\nenv: {A: 1}\nreview: {auto: yes, "
        "ignore_paths: ['*.lock']}\n"
        "fixloop:\n  cron: '0 3 * * 1'\nbudget: {repository: {day: {tokens: 10k}}}\nrelease: "
        "{after: 2h}\n",
    ),
    "fixloop config": (
        lambda text: config_files.parse_files(
            [config_files.ReviewLoopFile(config_files.CONFIG_FILE, text.encode())]
        ),
        (JanitorError,),
        "- max_loop: 3",
    ),
    "fixloop prompts": (
        lambda text: config_files.parse_files(
            [config_files.ReviewLoopFile("prompts.md", text.encode())]
        ),
        (JanitorError,),
        "# Review Prompt\nLook.\n## Fix Prompt\nMend.\n",
    ),
    "private key": (
        normalise_private_key,
        (ValueError,),
        "-----BEGIN PRIVATE KEY-----\\nAAAA\\n-----END PRIVATE KEY-----",
    ),
    "posted text": (check_sanitized_text, (), MARKDOWN),
    "quoted text": (check_wrapped_text, (), f"{MARKDOWN}</untrusted>"),
    "references": (
        lambda text: (list_cited_paths(text), parse_closing_references(text, "a/b")),
        (),
        MARKDOWN,
    ),
    "job log": (
        extract_log_excerpt,
        (),
        "2027-01-01T00:00:00.0Z ##[group]Run\n\x1b[31mFAILED\x1b[0m\n##[error]exit code 1\n",
    ),
    "junit": (
        make_report_parser(report_parsers.parse_junit),
        (),
        '<?xml version="1.0" encoding="utf-8"?><testsuite>'
        '<testcase file="a.py" classname="a.T" name="t">'
        '<failure message="m">a.py:3: NameError\n  File "a.py", line 3\n'
        "   at x (/repo/a.js:1)</failure></testcase>"
        "</testsuite>",
    ),
    "unittest": (
        make_report_parser(report_parsers.parse_json_lines),
        (),
        '{"file": "a.py", "name": "t", "status": "failed", "detail": ""}\n',
    ),
    "bun": (
        make_report_parser(report_parsers.parse_bun),
        (),
        '<testsuite name="a" file="a.js"><testcase name="t" classname="b &gt; a">'
        "<failure>  at f (a.js:1:2)</failure></testcase></testsuite>",
    ),
    "go": (
        make_report_parser(report_parsers.parse_go),
        (),
        "--- FAIL: TestA (0.0s)\nFAIL\ta/b\t0.1s\n",
    ),
    "cargo": (
        make_report_parser(report_parsers.parse_cargo),
        (),
        "  Running unittests src/lib.rs (x)\ntest a::b (line 3) ... ok\n",
    ),
    "model request": (
        lambda text: request_filter.validate_and_rewrite_request(
            RESPONSES_API, "POST", "/v1/responses", text.encode()
        ),
        (request_filter.RequestRejectedError,),
        '{"model": "m", "tools": [{"type": "function"}], '
        '"input": [{"role": "user", "content": [{"text": "a"}]}]}',
    ),
    "model error": (
        lambda text: classify_provider_error(
            429, {"retry-after": text.partition(" ")[0]}, text.partition(" ")[2], auth_remedy=""
        ),
        (),
        '30 {"error": {"type": "usage_limit_reached", '
        '"resets_at": 1800000000, "resets_in_seconds": 60}}',
    ),
    "pyproject.toml": (make_manifest_parser("pyproject.toml"), (JanitorError,), PYPROJECT),
    "package.json": (make_manifest_parser("package.json"), (JanitorError,), PACKAGE_JSON),
    "Cargo.toml": (make_manifest_parser("Cargo.toml"), (JanitorError,), CARGO),
    "changelog": (
        lambda text: Changelog(text, OLD_VERSION, NEW_VERSION).render_with_entry(
            ReleaseEntry(NEW_VERSION, "v1.3.0", date(2027, 1, 1), "- New.")
        ),
        (),
        "# Log\n\n## [Unreleased]\n\n- a\n\n## [1.2.0] - 2026-01-05\n\n[Unreleased]: "
        "http://a.example/v1.2.0...HEAD\n",
    ),
    "commit": (
        render_commit_notes,
        (),
        'feat(a)!: Revert "b" (#12)\n\nMerge pull request #3 from a/b\nBREAKING CHANGE: c',
    ),
    "version": (
        lambda text: (versions.VersionTag.parse(text), versions.parse_version_request(text)),
        (JanitorError,),
        "a-v1.2.3",
    ),
}


def mutate_text(text, rng):
    """Mutate `text` by token, which mostly preserves its structure, or by character."""
    pieces = re.findall(r'"[^"]*"|\w+|\W', text) if rng.random() < 0.6 else list(text)
    for _ in range(rng.choice((1, 1, 2, 3, 8))):
        start = rng.randrange(len(pieces) + 1)
        span = pieces[start : start + rng.choice((0, 1, 1, 1, 2, 9))]
        repeated = ["".join(span)[:20] * rng.choice((2, 50, 2000))]
        pieces[start : start + len(span)] = rng.choice(
            (
                [],
                [rng.choice(FRAGMENTS)],
                [rng.choice(FRAGMENTS)],
                [rng.choice(pieces or [""])],
                repeated,
            )
        )
    return "".join(pieces)[:60_000]


@pytest.mark.parametrize("name", PARSERS)
def test_parser_with_mutated_input_raises_only_declared_errors(name, request):
    parse, errors, valid_input = PARSERS[name]
    rng = random.Random(name)
    for _ in range(request.config.getoption("--fuzz-rounds")):
        text = mutate_text(valid_input, rng)
        try:
            with suppress(*errors):
                parse(text)
        except Exception as error:
            error.add_note(f"The input: {text[:2000]!r}")
            raise
