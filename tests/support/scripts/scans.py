"""Model scripts for the scans, on the buggy project of `tests.support.scripts.reviews`.

model.on("# Scan for bugs", build_scan_answer(BUG))
model.on("# Compare", build_comparison())  # Every candidate is new.
model.on("# Compare", build_comparison({1: build_duplicate_decision(7)}))  # Except the first.
"""

import re
from datetime import timedelta

from app.demo.github.state.records import SimulatedIssue
from tests.support.scripts.reviews import BUGGY_CART, PROJECT, REPRODUCTION

FILES = PROJECT | {"cart.py": BUGGY_CART}
SETTINGS = "test: python3 -m unittest\ntest_files: python3 -m unittest {files}\n"

BUG = {
    "title": "The total leaves out the first price",
    "files": ["cart.py"],
    "severity": "P1",
    "expected": "`total([2, 3])` is 5, the sum that its docstring promises.",
    "actual": "It is 3.",
    "root_cause": "The loop starts at the second price.",
    "reproduction": REPRODUCTION,
    "patch": [{"path": "cart.py", "old": "prices[1:]", "new": "prices"}],
}
FEATURE = {
    "title": "Apply a discount to the total",
    "files": ["cart.py"],
    "problem": "A shop that runs a sale must rewrite every price before it asks for the total.",
    "scope": "`total` takes a percentage to deduct.",
    "non_goals": ["Coupon codes"],
    "acceptance": ["`total([50, 50], discount=10)` is 90", "A discount over 100 is refused"],
}
REMOVAL = {
    "title": "Remove the hand-written sum",
    "files": ["cart.py"],
    "what": "`total`, which repeats the built-in `sum`.",
    "cost": "Six lines, and a test.",
    "evidence": "Nothing but its test calls it.",
    "risk": "None; it is not published.",
    "acceptance": ["`cart.total` is gone"],
}


def build_scan_answer(*candidates, examined=("cart.py",)):
    candidates = [{"security": False} | candidate for candidate in candidates]
    return {"candidates": candidates, "examined": list(examined)}


def build_duplicate_decision(number):
    return {"verdict": "duplicate", "issues": [number]}


def build_comparison(by_number=None):
    """Classify every candidate as new. `by_number` overrides fields of a decision."""

    def build_answer(turn):
        numbers = map(int, re.findall(r"^## Candidate (\d+)$", turn.prompt, re.MULTILINE))
        new = {"verdict": "new", "reason": "Compared."}
        return {
            "rulings": [
                new | {"candidate": number} | (by_number or {}).get(number, {})
                for number in numbers
            ]
        }

    return build_answer


def extract_shortlists(prompt):
    return [
        list(map(int, re.findall(r"\d+", line)))
        for line in re.findall(r"^Shortlist: .*", prompt, re.MULTILINE)
    ]


def list_filed_issues(repo):
    return [issue for issue in repo.issues if issue.author.login.endswith("[bot]")]


def add_backlog(person, reports):
    """Add `reports`, pairs of title and body, as issues that predate the App, an hour apart."""
    repo = person.repository
    for age, (title, body) in zip(range(len(reports), 0, -1), reports, strict=True):
        issue = SimulatedIssue(
            repository=repo, number=repo.next_number, author=person.account, title=title, body=body
        )
        issue.created_at = issue.updated_at = issue.created_at - timedelta(hours=age)
        repo.issues_by_number[issue.number] = issue
