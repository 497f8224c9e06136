"""A small Python project with an injectable bug, and model scripts for the reviewer and verifier.

script_review(model, BUG)  # Every investigation reports BUG, and the verifier confirms it.
script_review(model)  # No findings, and every earlier concern is resolved.
model.on("# Investigate", build_investigation(BUG, earlier="open"))
model.on("# Verify", build_verification())
"""

import asyncio
import json
import re

CLEAN_RESULT = ("success", "Clean.")
UNTESTED_RESULT = ("success", "Clean (not tested).")
BLOCKED_RESULT = ("failure", "1 blocking finding.")

CART = '''def total(prices):
    """The sum of the prices."""
    result = 0
    for price in prices:
        result += price
    return result
'''
BUGGY_CART = CART.replace("in prices:", "in prices[1:]:")
FIXED_CART = CART.replace("in prices:", "in list(prices):")


def render_unit_test(module, check):
    case = f"class Test(unittest.TestCase):\n    def test_it(self):\n        {check}\n"
    return f"import unittest\n\nimport {module}\n\n\n{case}"


PROJECT = {
    "cart.py": CART,
    "tests/__init__.py": "",
    "tests/test_cart.py": render_unit_test("cart", "self.assertEqual(cart.total([]), 0)"),
}
BUG = {
    "severity": "P1",
    "title": "The first price is left out of the total",
    "body": "The loop starts at the second item, so `total([2, 3])` is 3.",
    "path": "cart.py",
    "line": 4,
    "suggestion": "    for price in prices:",
}
REPRODUCTION = [
    {
        "path": "tests/test_first.py",
        "content": render_unit_test("cart", "self.assertEqual(cart.total([2, 3]), 5)"),
    },
]


def build_finding(title, path, line, severity="P1", **extra_fields):
    return {
        "severity": severity,
        "title": title,
        "body": f"About {title}.",
        "path": path,
        "line": line,
        **extra_fields,
    }


def extract_blocks(prompt, label):
    """Return the text of each data block in `prompt` that has `label`."""
    return re.findall(rf'<untrusted label="{label}">\n(.*?)\n</untrusted>', prompt, re.DOTALL)


def extract_file_paths(prompt):
    return [path for path in extract_blocks(prompt, "files")[-1].split("\n") if path]


def extract_concern_ids(prompt):
    return re.findall(r"^### ([FCR]\d+)$", prompt, re.MULTILINE)


def build_investigation(*findings, earlier="resolved"):
    """`earlier` is the state of all concerns, or a dict by id ("open" if absent)."""

    def build_answer(turn):
        states = (
            earlier
            if isinstance(earlier, dict)
            else dict.fromkeys(extract_concern_ids(turn.prompt), earlier)
        )
        decisions = [
            {"id": name, "state": states.get(name, "open"), "reason": "As the code shows."}
            for name in extract_concern_ids(turn.prompt)
        ]
        return {
            "files": extract_file_paths(turn.prompt),
            "findings": list(findings),
            "earlier": decisions,
        }

    return build_answer


def build_verification(by_title=None):
    """Confirm every finding, suggestion and reproduction. `by_title` overrides fields."""

    def build_answer(turn):
        confirmed = {
            "verdict": "confirmed",
            "reason": "Traced.",
            "suggestion_is_right": True,
            "reproduction_is_right": True,
        }
        titles = [json.loads(claim)["title"] for claim in extract_blocks(turn.prompt, "claim")]
        judgements = [
            confirmed | {"number": n} | (by_title or {}).get(title, {})
            for n, title in enumerate(titles, 1)
        ]
        return {"judgements": judgements}

    return build_answer


def script_review(model, *findings, earlier="resolved", verdicts=None):
    model.respond_always("# Investigate", build_investigation(*findings, earlier=earlier))
    model.respond_always("# Verify", build_verification(verdicts))


def list_review_checks(pull, sha=None):
    """Return the review's check runs on `sha`, by default the head, oldest first."""
    runs = pull.repository.check_runs
    return [
        run for run in runs if (run.name, run.head_sha) == ("janitor/review", sha or pull.head_sha)
    ]


def get_review_result(pull, sha=None):
    run = list_review_checks(pull, sha)[-1]
    return run.conclusion, run.title


def render_numbered_lines(count, **changes):
    """Return `count` distinct lines. A keyword such as `line_5="five"` replaces one."""
    return "".join(
        changes.get(f"line_{number}", f"value_{number} = {number}") + "\n"
        for number in range(1, count + 1)
    )


async def open_labelled_pull(
    scenario, files=None, *, base=PROJECT, review="", settings="", by="maintainer", **options
):
    """Create a repository and a labelled pull request. `review` has extra review settings."""
    await scenario.create_repository(
        base, settings=f"review: {{debounce: 0, {review}}}\n{settings}"
    )
    pull = await getattr(scenario, by).open_pull(
        options.pop("branch", "topic"), files or {"cart.py": BUGGY_CART}, **options
    )
    await scenario.wait_until_idle()
    await scenario.maintainer.label(pull, "janitor:review")
    return pull


async def wait_until_reached(hang):
    await asyncio.wait_for(hang.reached.wait(), 60)
