import pytest

from app.domain.changes.diff import Diff
from app.verification.changed_lines import analyze_source
from tests.support.repositories.git import LocalRepo

FUNCTION = "def f(a):\n    if a:\n        a += 1\n        a += 2\n    return a\n"


def analyze_change(tmp_path, path, old_text, text):
    repo = LocalRepo.create(tmp_path / "repo", {path: old_text.encode()})
    repo.commit({path: text.encode()})
    output = repo.git("diff-tree", "-r", "-z", "--raw", "--patch", "HEAD~", "HEAD")
    [file] = Diff.parse(f"{output}\n".encode()).files
    return analyze_source(file, old_text, text)


@pytest.mark.parametrize(
    ("path", "text", "expected_lines"),
    [
        ("a.py", '"""Doc."""\n\n# Note.\nx = [\n    1,\n    # Note.\n]\n', [4, 5]),
        ("a.py", "x = 1\r\n\r\nif x:\r\n    y = 2\r\nelse:\r\n    y = 3\r\n", [1, 3, 4, 6]),
        ("a.py", "if TYPE_CHECKING:\n    import os\nx = 1  # pragma: no cover\n", [3]),
        ("a.js", "\n\n/* a\n b */\nif (x) {\n  f();\n} else {\n  g(); // c\n}\n", [5, 6, 8]),
        ("a.ts", "interface A {\n  b: number;\n}\ntype C = A;\nconst d = 1;\n", [5]),
        ("a.go", "package a\n\nconst B = 1\n", []),
    ],
)
def test_analyze_source_lists_only_executable_lines(tmp_path, path, text, expected_lines):
    assert analyze_change(tmp_path, path, "", text).lines == expected_lines


@pytest.mark.parametrize(
    ("text", "expected_lines"),
    [
        (FUNCTION.replace("        a += 1\n", ""), [3]),
        (FUNCTION.replace("        a += 2\n", ""), [3]),
        (FUNCTION.replace("    return a\n", "    # Nothing.\n"), [2]),
        ("", []),
    ],
)
def test_analyze_source_locates_removed_statement_in_its_block(tmp_path, text, expected_lines):
    assert analyze_change(tmp_path, "a.py", FUNCTION, text).removal_lines == expected_lines


def test_analyze_source_ignores_reformatting(tmp_path):
    source = analyze_change(tmp_path, "a.py", FUNCTION, FUNCTION.replace("if a:", "if (a):  # A."))

    assert not source.lines


def test_analyze_source_with_syntax_error_gives_cause(tmp_path):
    assert "parsed" in analyze_change(tmp_path, "a.py", FUNCTION, "def f(:\n").error


def test_analyze_source_with_removed_else_clause_marks_a_branch_removal(tmp_path):
    text = "def check(value):\n    if value:\n        print(value)\n"
    old_text = f"{text}    else:\n        raise ValueError\n"

    assert analyze_change(tmp_path, "a.py", old_text, text).branch_removal_lines == {3}
