import base64
import random
import re
from html import unescape
from html.parser import HTMLParser
from urllib.parse import quote

import pytest
from markdown_it import MarkdownIt

from app.github.sanitize.sanitizer import TextSanitizer
from app.text.markdown import format_code, format_code_block, format_details
from handlers.commands import parse_commands
from tests.support.sample_bots import SAMPLE_REGISTRY

SECRET = "dummy/secret+value?"
SANITIZER = TextSanitizer(lambda: [SECRET, ""], ["/var/lib/janitor/", "/app", "/"])
render_html = MarkdownIt("commonmark").enable("table").render


def sanitize(text, limit=65_536):
    return SANITIZER.sanitize_markdown(text, limit)


@pytest.mark.parametrize(
    "text",
    [
        format_details(
            "Plan <b> & more",
            "1. `a | b`\n2. c\n\n" + format_code_block("@cache\n<img src=x>\n``` &#64;", "python"),
        ),
        "| Check | Result |\n|---|:-:|\n| `a \\| b` | fixed |\n| "
        "[#12](https://github.com/acme/app/pull/12) | ok |\n",
        "See https://github.com/acme/repo/blob/abc/a.py#L1-L2, "
        "#12 and <https://example.com/a_(b)>.",
        "Fixed [`a.py:1`](https://github.com/acme/app/blob/abc/a.py#L1). Write `/janitor retry`.",
        "```suggestion\n@property\n\tx = '/repo/a'  # fixes #1\n/bin/sh\n```",
        "````suggestion\n```\n````\n\n```suggestion\n```",
        "- item\n  ```sh\n  ls\n\n  ```\n- next",
        "> a quote\n\n<sub>1 < 2 & 3 > 2</sub><br>mail a@example.com\n/usr/bin/env",
        format_code("@property ` <!-- b -->"),
    ],
)
def test_sanitize_markdown_keeps_harmless_text(text):
    assert sanitize(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@octo _@acme/team_ \\@x", "@¦octo _@¦acme/team_ \\@¦x"),
        ("&#64;a &commat;b @&#99;", "&amp;#64;a &amp;commat;b @&amp;#99;"),
        ("https://example.com/@a", "https://example.com/%40a"),
        ("Fixes #1, CLOSED: a/b#2, resolve\nGH-3", "F¦ixes #1, C¦LOSED: a/b#2, r¦esolve\nGH-3"),
        (
            "**fix** [it](https://github.com/a/b/issues/1)",
            "**f¦ix** [it](https://github.com/a/b/issues/1)",
        ),
        ("![a](http://x/a.png) <IMG src=x>", "!¦[a](http://x/a.png) &lt;IMG src=x>"),
        ("![a][b]\n\n[b]: http://x", "!¦[a][b]\n\n&#91;b]: http://x"),
        ("<!-- janitor:x --> `<!-- janitor:x -->`", "&lt;!-- janitor:x --> `<!¦-- janitor:x -->`"),
        (
            "/janitor stop\r  /lgtm\n```\n/approve\n```",
            '¦/janitor stop\n  ¦/lgtm\n<pre lang=""><code>&#47;approve\n</code></pre>',
        ),
        ("```mermaid\na\n```", "```text\na\n```"),
        ("```suggestion\nhalf", "```text\nhalf\n```"),
        ("```suggestion\ncd /app\n```", "```text\ncd [local path]\n```"),
        ("**/repo/a.py** ~/repo/b", "**a.py** ~/repo/b"),
        ("<details>\n\n|a</details>|\n|-|", "<details>\n\n|a</details>|\n|-|\n\n</details>"),
        ("> ```\n> a\n@b", "```\na\n```\n@¦b"),
        ("<details>\n`@a`\n```\nb", "<details>\n`@¦a`\n\n```\nb\n```\n\n</details>"),
        ("<details>\n\n    </details>", "<details>\n\n </details>"),
        ("| a |\n|-|\n| `b|c` |", "| a |\n|-|\n| `b\\|c` |"),
        (
            "`/repo/a.py` /var/lib/janitor/x /app/y /apple",
            "`a.py` [local path]/x [local path]/y /apple",
        ),
        ("\x1b[31mred\x00\ud800", "red"),
    ],
)
def test_sanitize_markdown_escapes_active_content(text, expected):
    assert sanitize(text) == expected.replace("¦", "\u200b")


@pytest.mark.parametrize(
    "secret_text",
    [
        SECRET,
        quote(SECRET, safe=""),
        SECRET.encode().hex(),
        *(base64.b64encode(f"{'u' * n}:{SECRET}!".encode()).decode() for n in range(3)),
        "ghs_1_" + "a.b-" * 20 + "c",
        "github_pat_" + "A1" * 20,
        "sk-proj-" + "a1" * 20,
        "-----BEGIN RSA PRIVATE KEY-----\n" + "A" * 64 + "\nAB==\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_sanitizer_redacts_secret_in_any_encoding(secret_text):
    for result in (
        sanitize(format_code_block(secret_text, "suggestion")),
        SANITIZER.sanitize_plain_text(secret_text, 999),
        SANITIZER.redact(secret_text),
    ):
        assert "[redacted]" in result
        assert secret_text[6:-4] not in result


@pytest.mark.parametrize(
    "text",
    [
        format_code_block("@dependabot merge\n\n  if a < b && c: '&#64;'", "python"),
        format_code_block("x = 1\n/lgtm\n```", "suggestion"),
        format_code_block("# @reviewbot approve", "suggestion"),
        format_code_block("\n+# Fixes #1", "diff"),
        "Say " + format_code("`@dependabot *merge* a_b_ [c](d) \\") + ".",
        "| a |\n|-|\n| `b \\| @reviewbot` |",
    ],
)
def test_sanitize_markdown_hides_command_in_code_and_renders_same_code(text):
    result = sanitize(text)

    assert not re.search(r"(?im)@\w|^\s*/\w|fixes #\d", result)
    assert extract_rendered_code(result) == extract_rendered_code(text) != []
    assert sanitize(result) == result


@pytest.mark.parametrize("token", ["sk-" + "a" * 20, "AKIA" + "A" * 16, "eyJ" + "aaaaaaaa." * 2])
@pytest.mark.parametrize("escape", [r"\n", r"\t"])
def test_redactor_redacts_token_after_json_escape(escape, token):
    assert SANITIZER.redact(f'"Key:{escape}{token}"') == f'"Key:{escape}[redacted]"'


def test_sanitize_markdown_redacts_secret_in_encoded_code():
    encoded_secret = "".join(f"&#{ord(character)};" for character in SECRET)

    assert sanitize(f"<code>&#64;{encoded_secret}</code>") == "`@[redacted]`"


def extract_rendered_code(markdown):
    elements = re.findall(r"(?s)<code[^>]*>(.*?)</code>", render_html(markdown))
    return list(map(unescape, elements))


def test_sanitize_plain_text_adds_no_entities():
    text = "Fix #1 in /repo/a.py: `@a` & <b>\n\n/lgtm"
    assert (
        SANITIZER.sanitize_plain_text(text, 99)
        == "F\u200bix #1 in a.py: `@\u200ba` & <b>\n\n\u200b/lgtm"
    )


def test_sanitize_plain_text_over_limit_truncates_between_characters():
    assert SANITIZER.sanitize_plain_text("é" * 9, 11) == "ééé …"


def test_sanitize_markdown_over_limit_closes_open_blocks():
    result = sanitize(format_details("Log", format_code_block("@é\n" * 999)), 300)
    assert 200 < len(result.encode()) <= 300
    assert result.endswith("\n```\n\n</details>\n\n*(cut to fit)*")


class ActiveContentParser(HTMLParser):
    """Collects the images, comments, mentions and closing keywords in rendered HTML."""

    def __init__(self, html):
        super().__init__()
        self.active_content = []
        self.code_depth = 0
        self.details_depth = 0
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        if tag == "code":
            self.code_depth += 1
        elif tag == "details":
            self.details_depth += 1
        elif tag in ("img", "video"):
            self.active_content.append(tag)

    def handle_endtag(self, tag):
        if tag == "code":
            self.code_depth = max(0, self.code_depth - 1)
        elif tag == "details":
            self.details_depth = max(0, self.details_depth - 1)

    def handle_comment(self, data):
        self.active_content.append("comment")

    def handle_data(self, data):
        if not self.code_depth:
            self.active_content += re.findall(r"(?<![a-z0-9])(?:@\w|fixes\s+#\d)", data)


FRAGMENTS = [
    *["\n"] * 8,
    *[
        "`",
        "`",
        "``",
        "```",
        "````",
        "~~~",
        "\n```\n",
        "```suggestion",
        " ",
        "  ",
        "    ",
        "\t",
        "> ",
        "- ",
        "1. ",
        "\r",
    ],
    *[
        "<details>",
        "</details>",
        "<summary>",
        "<b>",
        "</b>",
        "<br>",
        "<div>",
        "<pre>",
        "<!--",
        "-->",
        "<",
        ">",
        "\\",
    ],
    *[
        "[",
        "]",
        "(",
        ")",
        "](",
        "]: ",
        "!",
        '"',
        "|",
        "\n|-|\n",
        "\n\n",
        "&",
        "&#64;",
        "#",
        "*",
        "é",
        "a",
        "\f",
        "\xa0",
    ],
    *[
        "@user",
        " @user",
        "fixes ",
        "#1",
        "/janitor stop",
        ". /janitor stop",
        " @janitor stop ",
        "\n/janitor stop\n",
        "![a](b)",
        "<img src=x>",
        "http://x.y/",
    ],
    *["/repo/", "/app", SECRET],
]


def generate_hostile_texts(seed, count):
    generator = random.Random(seed)
    for _ in range(count):
        yield (
            "".join(generator.choices(FRAGMENTS, k=generator.randint(1, 25))),
            generator.choice([9999, 9999, generator.randint(0, 90)]),
        )


@pytest.mark.parametrize("seed", range(3))
def test_sanitizer_leaves_no_active_content_in_random_text(seed):
    for text, limit in generate_hostile_texts(seed, 700):
        result = sanitize(text, limit)
        plain = SANITIZER.sanitize_plain_text(text, limit)
        rendered = render_html(result + "\n\nend")
        page = ActiveContentParser(rendered)
        assert (page.active_content, page.details_depth) == ([], 0), text
        assert not re.search(r"(?<![A-Za-z0-9])@user", result), text
        assert rendered.endswith("<p>end</p>\n"), text
        assert (sanitize(result, limit), SANITIZER.sanitize_plain_text(plain, limit)) == (
            result,
            plain,
        ), text
        for sanitized in (result, plain):
            assert parse_commands(sanitized, SAMPLE_REGISTRY, "pull") == [], text
            assert len(sanitized.encode()) <= limit
            assert SECRET not in sanitized
