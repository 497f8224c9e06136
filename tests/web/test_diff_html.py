import html
import re

import pytest

from app.domain.coverage import ChangeCoverage, SourceLine
from app.web.views.diff_html import MAX_RENDERED_LINES, render_diff
from app.web.views.highlighting import FILE_TYPES_BY_LEXER, highlight_lines

PATCH = """diff --git a/cart.py b/cart.py
--- a/cart.py
+++ b/cart.py
@@ -10,3 +20,4 @@ class Cart:
 def total():
--- a comment in SQL
+    # Sum.
+    price = 1
+    return "<b>"
\\ No newline at end of file
"""


def list_rows(file):
    """Return the tag, line number and text of each numbered row."""
    rows = re.findall(r'<(\w+) data-line="(\d+)">(.*?)</\1>', file.html)
    return [(tag, int(number), strip_tags(content)) for tag, number, content in rows]


def strip_tags(content):
    return html.unescape(re.sub(r"<[^>]*>", "", content.replace("</b>", "|")))


def test_render_diff_marks_only_measured_added_lines():
    coverage = ChangeCoverage(
        covered={"cart.py": (20, 22), "other.py": (21,)},
        uncovered=[SourceLine(path="cart.py", line=23), SourceLine(path="cart.py", line=11)],
    )
    [file] = render_diff(PATCH, coverage).files
    assert list_rows(file) == [
        ("span", 20, "def total():"),
        ("del", 11, "-- a comment in SQL"),
        ("ins", 21, "    # Sum."),
        ("ins", 22, "run|    price = 1"),
        ("ins", 23, 'not run|    return "<b>"'),
    ]


def test_render_diff_without_coverage_marks_no_line():
    assert "<b" not in render_diff(PATCH).files[0].html


@pytest.mark.parametrize(
    ("header", "expected_path"),
    [
        ("diff --git a/a b/c.py b/a b/c.py\n--- a/a b/c.py\t\n+++ b/a b/c.py\t", "a b/c.py"),
        ('diff --git "a/\\"é.py" "b/\\"é.py"\n+++ "b/\\"é.py"', '"é.py'),
        ("diff --git a/x.py b/x.py\ndeleted file mode 100644\n--- a/x.py\n+++ /dev/null", "x.py"),
        ('+++ "b/\\342\\200\\256.py"', "<U+202E>.py"),
        ("diff --git a/x b/y\nrename from x\nrename to y", "y"),
        ("diff --git a/x.png b/x.png\nBinary files a/x.png and b/x.png differ", "x.png"),
    ],
)
def test_render_diff_reads_path_from_header(header, expected_path):
    assert render_diff(f"{header}\n").files[0].path == expected_path


def test_render_diff_shows_invisible_characters_and_drops_crlf():
    [file] = render_diff("+++ b/a.js\n@@ -0,0 +1 @@\n+a\u202eb\r\n").files
    assert list_rows(file) == [("ins", 1, "a<U+202E>b")]


def test_render_diff_over_line_limit_counts_omitted_lines():
    diff = render_diff("+++ b/a.txt\n@@ -0,0 +1 @@\n" + "+a\n" * MAX_RENDERED_LINES)
    assert (diff.files[0].added_count, diff.omitted_line_count) == (MAX_RENDERED_LINES - 2, 2)


@pytest.mark.parametrize("file_types", FILE_TYPES_BY_LEXER.values())
def test_highlight_lines_preserves_text_of_each_line(file_types):
    lines = ["", 'x = """<img', "", "\ty & z", "/* " + "é" * 500, '""" # </i>', "", ""]
    highlighted = highlight_lines(f"a.{file_types.split()[0]}", lines)
    assert list(map(strip_tags, highlighted)) == lines
