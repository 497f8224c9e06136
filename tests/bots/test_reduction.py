import pytest

from bots.refactor.reduction import CodeSize, format_reduction


@pytest.mark.parametrize(
    ("path", "old_text", "new_text", "expected"),
    [
        (
            "a.py",
            "class A:\n    def b(self):\n        return 1 if self else 2\n    def _c(self): ...\n",
            "class A:\n    # if\n    _d = 'if'\n",
            "Removes 2 lines of code, 1 branch, 1 public name (`A.b`).",
        ),
        (
            "a.js",
            "export const a = b && c;\n",
            "const B = 1;\nexport function d() {}\n",
            "Removes 1 branch, 1 public name (`a`). Adds 1 line of code, 1 public name (`d`).",
        ),
        ("a.go", "func A() {}\n", "func a() {}\n", "Removes 1 public name (`A`)."),
        ("a.py", "a = 1\n", "a = 2\n", ""),
    ],
)
def test_format_reduction_gives_net_change(path, old_text, new_text, expected):
    before = CodeSize()
    before.add_file(path, old_text)
    after = CodeSize()
    after.add_file(path, new_text)

    assert format_reduction(before, after) == expected
