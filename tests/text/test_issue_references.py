import pytest

from app.text.issue_references import parse_references


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("See #1, (#2) and GH-3. Again #1.", ["#1", "#2", "#3"]),
        ("Acme/Widgets#1 and other/lib.js#2", ["#1", "other/lib.js#2"]),
        ("[#7](https://github.com/other/lib/pull/8/files)", ["other/lib#8"]),
        ("https://www.github.com/acme/widgets/issues/4#issuecomment-5", ["#4"]),
        ("https://example.com/acme/widgets/issues/4 https://example.com/a/b#5", []),
        ("`#1`\n\n> #2\n\n<!-- #3 -->\n\n    #4", []),
        ("&#39; C#7 #0 #12ab #12345678901", []),
    ],
)
def test_parse_references_returns_only_links_to_issues(text, expected):
    references = parse_references(text, "https://github.com/acme/widgets")

    assert [reference.format_relative_to("acme/widgets") for reference in references] == expected
