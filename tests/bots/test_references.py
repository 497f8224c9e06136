import pytest

from bots.shared.references import link_references

LINE_COUNTS = {"a.py": 10, "src/a b#.py": 3}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("`a.py`", "[`a.py`](URL/a.py)"),
        ("`./a.py:10`", "[`./a.py:10`](URL/a.py?plain=1#L10)"),
        ("`src/a b#.py:1-3`", "[`src/a b#.py:1-3`](URL/src/a%20b%23.py?plain=1#L1-L3)"),
        ("`a.py:0` `a.py:9-11`", "`a.py:0` (no such line) `a.py:9-11` (no such line)"),
        ("`b.py:1`", "`b.py:1` (no such file)"),
        ("`x: int`a.py`y: int`", None),
        ("`total` on `localhost:8080` or `example.org:443`", None),
        ("```\n`a.py:1`\n```", None),
        ("[`a.py:1`](elsewhere)", None),
    ],
)
def test_link_references_by_reference_links_or_marks_it(answer, expected):
    assert link_references(answer, LINE_COUNTS, set(LINE_COUNTS), "URL") == (expected or answer)
