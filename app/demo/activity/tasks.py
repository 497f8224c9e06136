"""The tasks that the scripted model can implement, by issue title, and a fallback for others."""

import hashlib
from dataclasses import dataclass
from typing import Any

from app.demo.model import RunShell, WriteFiles
from app.demo.scenarios.pipeline_script import EMPTY_CART_TEST

SCRIPTED_MODEL_NOTICE = "The demo's model is a script"

# Each of these currencies has 100 minor units.
CURRENCY_CODES = """EUR USD GBP CHF SEK NOK DKK PLN CZK CAD AUD NZD SGD HKD MXN BRL ZAR INR CNY TRY
RON ILS THB MYR PHP PEN ARS EGP KES NGN MAD AED SAR QAR UAH GEL LKR BDT GHS UYU""".split()  # noqa: SIM905
PADDED_CENTS = "{cents % 100:02}"
UNPADDED_CENTS = "{cents % 100}"


def _build_test_file(name: str, imports: str, assertion: str) -> dict[str, str]:
    case = f"class Test(unittest.TestCase):\n    def test_{name}(self):\n        {assertion}\n"
    return {f"tests/test_{name}.py": f"import unittest\n\n{imports}\n\n\n{case}"}


@dataclass(frozen=True)
class ScriptedTask:
    category: str
    decision_summary: str
    edits: tuple[RunShell, ...] = ()  # A task without edits is declined.
    title: str = ""
    description: str = ""

    @property
    def solution(self) -> dict[str, Any]:
        is_bug = self.category == "bug"
        return {
            "outcome": "done",
            "fixes_a_bug": is_bug,
            "title": self.title,
            "description": self.description,
        }


@dataclass(frozen=True)
class CurrencyFeature:
    """The demo feature that formats prices in the currency `code`.

    Each currency has its own module, so pull requests never conflict in any merge order.
    """

    code: str

    @property
    def path(self) -> str:
        return f"money_{self.code.lower()}.py"

    @property
    def feature_title(self) -> str:
        return f"Show prices in {self.code}"

    @property
    def bug_title(self) -> str:
        return f"4.05 {self.code} is shown as 4.5"

    @property
    def declined_title(self) -> str:
        return f"Forecast next year's {self.code} rate"

    def build_module(self, cents: str = PADDED_CENTS) -> dict[str, str]:
        return {
            self.path: f'def show(cents):\n    return f"{{cents // 100}}.{cents} {self.code}"\n'
        }

    @property
    def test_files(self) -> dict[str, str]:
        name = self.path.removesuffix(".py")
        return _build_test_file(
            name, f"import {name}", f'self.assertEqual({name}.show(405), "4.05 {self.code}")'
        )

    @property
    def tasks(self) -> dict[str, ScriptedTask]:
        edits = (WriteFiles(self.build_module() | self.test_files),)
        added = f"`{self.path}` formats an amount of cents."
        padded = "Cents below ten now keep their zero."
        return {
            self.feature_title: ScriptedTask(
                "feature",
                "It is small and testable.",
                edits,
                f"feat: show prices in {self.code}",
                added,
            ),
            self.bug_title: ScriptedTask(
                "bug", "Customers see a wrong price.", edits, f"fix: pad {self.code} cents", padded
            ),
            self.declined_title: ScriptedTask(
                "feature", "A shopping cart is no place for forecasts."
            ),
        }


EMPTY_CART_TITLE = "An empty cart costs 4.95"
_TASKS_BY_TITLE = {
    title: task for code in CURRENCY_CODES for title, task in CurrencyFeature(code).tasks.items()
} | {
    EMPTY_CART_TITLE: ScriptedTask(
        "bug",
        "Customers see a charge for nothing.",
        (
            RunShell("sed -i 's/return 0 if /return 0 if not items or /' cart.py"),
            WriteFiles(EMPTY_CART_TEST),
        ),
        "fix: charge no shipping for an empty cart",
        "`shipping` is now 0 when there are no items.",
    )
}


def get_task(issue: str) -> ScriptedTask:
    """Return the task for `issue`, a text whose first line is the issue's title."""
    title = issue.partition("\n")[0]
    return _TASKS_BY_TITLE.get(title) or _build_fallback_task(title, issue)


def _build_fallback_task(title: str, issue: str) -> ScriptedTask:
    name = f"report_{hashlib.sha256(issue.encode()).hexdigest()[:8]}"
    # A module, because a data file would count as part of the test, which would then prove nothing.
    report_path = f"{name}.py"
    assertion = f'self.assertIsNotNone(find_spec("{name}"))'
    test_file = _build_test_file(name, "from importlib.util import find_spec", assertion)
    files = {report_path: f"TEXT = {issue[:2000]!r}\n"} | test_file
    return ScriptedTask(
        "other",
        f"{SCRIPTED_MODEL_NOTICE}, and admits whatever it does not know "
        "so that you can watch it move.",
        (WriteFiles(files),),
        f"docs: write down “{title[:45]}”",
        f"{SCRIPTED_MODEL_NOTICE}, so it cannot do what the issue asks. "
        f"It only copies the issue to `{report_path}`, "
        "and its test shows no more than that the file is there.",
    )
