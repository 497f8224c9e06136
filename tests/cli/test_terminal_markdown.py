import pytest

from app.cli.output.markdown import render_markdown
from app.text.markdown import format_code, format_code_block, format_details


@pytest.mark.parametrize(
    ("markdown", "expected_text"),
    [
        ("### Found\n\n\n**P1** in `a.py`", "Found\n\nP1 in a.py"),
        (
            "A List<T> and [a link](https://example.com)",
            "A List<T> and [a link](https://example.com)",
        ),
        (f"Run {format_code('echo `date`')}.", "Run echo `date`."),
        ("`a ** b ** c`", "a ** b ** c"),
        (
            format_details("x < y", format_code_block("# kept\n```\n**too**")),
            "x < y\n\n    # kept\n    ```\n    **too**",
        ),
    ],
)
def test_render_markdown_removes_only_markup(markdown, expected_text):
    assert render_markdown(markdown).plain == expected_text
