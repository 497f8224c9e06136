"""The model's responses for the pipeline scenarios."""

from app.demo.model import RunShell, ScriptedModel, WriteFiles
from app.demo.scenarios.sample_project import CART_SOURCE, build_test_file

ORIGINAL_LINE = "    return 0 if result >= 5000 else 495"
FLAWED_LINE = "    return 0 if result == 0 or result >= 5000 else 495"
FIXED_LINE = "    return 0 if not items or result >= 5000 else 495"
FLAWED_CART = CART_SOURCE.replace(ORIGINAL_LINE, FLAWED_LINE)
FIXED_CART = CART_SOURCE.replace(ORIGINAL_LINE, FIXED_LINE)
CART_WITH_CONSTANT = "FREE_FROM = 5000\n\n\n" + CART_SOURCE.replace("5000", "FREE_FROM")
CART_WITH_TYPO = CART_WITH_CONSTANT.replace("5000", "50000")

EMPTY_CART_TEST = {
    "tests/test_empty.py": build_test_file(
        test_an_empty_cart_is_free="self.assertEqual(cart.total([]), 0)"
    )
}
FREE_SAMPLE_TEST = {
    "tests/test_sample.py": build_test_file(
        test_a_sample_is_shipped="self.assertEqual(cart.total([(0, 1)]), 495)"
    )
}
CLEAN_REVIEW = {"files": ["cart.py"], "findings": [], "earlier": []}


def register_bug_fix_responses(model: ScriptedModel) -> None:
    bug_title = "An empty cart costs 4.95"
    bug = {
        "title": bug_title,
        "files": ["cart.py"],
        "severity": "P2",
        "expected": "`total([])` is 0.",
        "actual": "It is 495.",
        "root_cause": "`shipping` charges for anything under 50.00, even nothing.",
        "reproduction": _to_file_list(EMPTY_CART_TEST),
    }
    model.respond_always(
        "# Scan for bugs", RunShell("cat cart.py"), {"candidates": [bug], "examined": ["cart.py"]}
    )
    model.respond_always(
        "# Compare",
        {"rulings": [{"candidate": 1, "verdict": "new", "reason": "There is no other issue."}]},
    )
    _register_triage_responses(
        model,
        "admit",
        "bug",
        "Customers see a charge for nothing.",
        "It is real, small and testable.",
        containing=bug_title,
    )

    solution = {
        "outcome": "done",
        "fixes_a_bug": True,
        "title": "fix: charge no shipping for an empty cart",
    }
    description = "`shipping` is now 0 when there is nothing to pay for."
    model.respond_always(
        "# Resolve the issue",
        WriteFiles({"cart.py": FLAWED_CART, **EMPTY_CART_TEST}),
        solution | {"description": description},
    )

    defect = {
        "severity": "P1",
        "title": "A free sample now ships for nothing",
        "body": (
            "A cart that costs 0 need not be empty. "
            "One with a free sample paid 4.95 before this change."
        ),
        "path": "cart.py",
        "line": FLAWED_CART.splitlines().index(FLAWED_LINE) + 1,
        "suggestion": FIXED_LINE,
        "reproduction": _to_file_list(FREE_SAMPLE_TEST),
    }
    confirmed = {
        "number": 1,
        "verdict": "confirmed",
        "reason": "The issue is about empty carts only.",
    }
    model.respond_always(
        "# Investigate",
        {"files": ["cart.py", *EMPTY_CART_TEST], "findings": [defect], "earlier": []},
        containing=FLAWED_LINE,
    )
    confirmed |= {"suggestion_is_right": True, "reproduction_is_right": True}
    model.respond_always("# Verify", {"judgements": [confirmed]}, containing="free sample")

    fixed = {
        "id": "C1",
        "outcome": "fixed",
        "note": "It now asks whether there are items, not what they cost.",
    }
    repair = {"answers": [fixed], "title": "fix: charge shipping for free samples"}
    model.respond_always(
        "# Fix the pull request", WriteFiles({"cart.py": FIXED_CART, **FREE_SAMPLE_TEST}), repair
    )
    resolved = {"id": "F1", "state": "resolved", "reason": "A sample pays shipping again."}
    model.respond_always(
        "# Investigate",
        CLEAN_REVIEW
        | {"files": ["cart.py", *EMPTY_CART_TEST, *FREE_SAMPLE_TEST], "earlier": [resolved]},
        containing="### F1",
    )


def register_decline_responses(model: ScriptedModel, title: str) -> None:
    _register_triage_responses(
        model,
        "decline",
        "feature",
        "A plugin system would be larger than the shop.",
        "Nobody needs a second rule.",
        containing=title,
    )


def register_branch_repair_responses(model: ScriptedModel) -> None:
    diagnosis = {
        "outcome": "repaired",
        "cause": "The last commit gave `FREE_FROM` one zero too many.",
        "title": "fix: ship free from 50.00 again",
        "description": "The docstring and the test both say 50.00, so the constant changes.",
    }
    model.respond_always(
        "# Repair the red branch", WriteFiles({"cart.py": CART_WITH_CONSTANT}), diagnosis
    )
    model.respond_always("# Investigate", CLEAN_REVIEW, containing="FREE_FROM")


def _register_triage_responses(
    model: ScriptedModel,
    verdict: str,
    category: str,
    triage_summary: str,
    judge_summary: str,
    *,
    containing: str,
) -> None:
    reasons = [{"text": "`shipping` has one rule, with one threshold.", "paths": ["cart.py"]}]
    model.respond_always(
        "# Triage",
        {"verdict": verdict, "category": category, "summary": triage_summary, "reasons": reasons},
        containing=containing,
    )
    model.respond_always(
        "# Rule on the case",
        {"verdict": verdict, "category": category, "summary": judge_summary},
        containing=containing,
    )


def _to_file_list(files: dict[str, str]) -> list[dict[str, str]]:
    return [{"path": path, "content": content} for path, content in files.items()]
