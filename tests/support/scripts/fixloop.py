"""A tiny Python project with a defect in each module, and scripts for finding and fixing them."""

from app.demo.model import WriteFiles

MODULE_NAMES = (
    "price",
    "tax",
    "stock",
    "basket",
    "coupon",
    "refund",
    "invoice",
    "postage",
    "rebate",
    "tariff",
    "wrap",
    "toll",
)
FOCUSED_SETTINGS = "test_files: python -m unittest {files}\n"
BUGGY_SOURCE = "def total(each, number):\n    return each + number\n"
CORRECT_SOURCE = "def total(each, number):\n    return each * number\n"
WRONG_SOURCE = "def total(each, number):\n    return each - number\n"


def create_test_source(name, *lines, imports="total"):
    body = "\n".join(f"        {line}" for line in lines)
    head = f"import unittest\n\nfrom {name} import {imports}\n\n\n"
    return f"{head}class Test(unittest.TestCase):\n    def test_total(self):\n{body}\n"


def create_project_files(count=3):
    """Each module adds instead of multiplying. Its test misses that, since 2 + 2 == 2 * 2."""
    files = {"README.md": "# Shop\n", "tests/__init__.py": ""}
    for name in MODULE_NAMES[:count]:
        files[f"{name}.py"] = BUGGY_SOURCE
        files[f"tests/test_{name}.py"] = create_test_source(
            name, "self.assertEqual(total(2, 2), 4)"
        )
    return files


def create_finding(name="price", **changes):
    return {
        "severity": "P1",
        "kind": "correctness",
        "title": f"The {name} is added to the number",
        "path": f"{name}.py",
        "line": 2,
        "code_path": f"Checkout calls {name}.total.",
        "trigger": "Three at 4 each.",
        "impact": "The customer is charged 7, not 12.",
        "why_tests_missed_it": "They only try 2 and 2.",
    } | changes


def create_review_answer(*findings):
    return {"findings": list(findings)}


def create_fix_answer(name="price", **changes):
    return {
        "outcome": "fixed",
        "title": f"Multiply the {name}",
        "explanation": "It added where it should multiply.",
    } | changes


def create_regression_test(name, *lines):
    return {
        f"tests/test_{name}_of_many.py": create_test_source(
            name, *(lines or ["self.assertEqual(total(4, 3), 12)"])
        )
    }


def create_valid_fix(name="price"):
    return {f"{name}.py": CORRECT_SOURCE, **create_regression_test(name)}


CLEAN_REVIEW = create_review_answer()
REVIEW_HEADING = "# Find serious defects"
FIX_HEADING = "# Fix a serious defect"
RETRY_HEADING = "# Make the fix provable"


def script_round(model, name="price", files=None, **changes):
    """Script a review that finds the defect in module `name`, and by default a valid fix."""
    model.respond_once(REVIEW_HEADING, create_review_answer(create_finding(name, **changes)))
    model.respond_once(
        FIX_HEADING, WriteFiles(files or create_valid_fix(name)), create_fix_answer(name)
    )
