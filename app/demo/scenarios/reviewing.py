"""A review scenario with one valid finding and one false positive."""

from app.demo.model import RunShell
from app.demo.scenarios.console import DemoConsole, wait_for_step
from app.demo.scenarios.sample_project import CART_SOURCE, build_test_file, create_sample_repository
from app.demo.service_process import ServiceProcess

DEFECTIVE_LINE = "    return total(items) * percent // 100"
CART_WITH_COUPONS = (
    f"{CART_SOURCE}\n\ndef with_coupon(items, percent):\n"
    f'    """The total with `percent` off."""\n{DEFECTIVE_LINE}\n'
)
DEFECT_LINE_NUMBER = CART_WITH_COUPONS.splitlines().index(DEFECTIVE_LINE) + 1

VALID_FINDING = {
    "severity": "P1",
    "title": "A coupon charges its percentage instead of taking it off",
    "body": "With a 10% coupon, an order of 50.00 costs 5.00 instead of 45.00.",
    "path": "cart.py",
    "line": DEFECT_LINE_NUMBER,
    "suggestion": "    return total(items) * (100 - percent) // 100",
    "reproduction": [
        {
            "path": "tests/test_coupon.py",
            "content": build_test_file(
                test_ten_percent_off="self.assertEqual(cart.with_coupon([(5000, 1)], 10), 4500)"
            ),
        }
    ],
}
FALSE_FINDING = {
    "severity": "P1",
    "title": "Division by zero",
    "body": "A coupon of 0% divides by zero.",
    "path": "cart.py",
    "line": DEFECT_LINE_NUMBER,
}
JUDGEMENTS = [
    {"number": 1, "verdict": "confirmed", "reason": "The docstring promises a discount."}
    | {"suggestion_is_right": True, "reproduction_is_right": True},
    {"number": 2, "verdict": "rejected", "reason": "The divisor is the constant 100."}
    | {"suggestion_is_right": False, "reproduction_is_right": False},
]


async def run_labeled_review(service: ServiceProcess, console: DemoConsole) -> None:
    console.print_heading("A label gets a review")
    repo, maintainer = await create_sample_repository(service, "checkout")
    findings = {"files": ["cart.py"], "findings": [VALID_FINDING, FALSE_FINDING], "earlier": []}
    service.model.respond_once(
        "# Investigate", RunShell("cat cart.py"), findings, containing="coupon"
    )
    service.model.respond_once("# Verify", {"judgements": JUDGEMENTS}, containing="coupon")

    pull = await repo.add_user("outsider").open_pull(
        "coupons", {"cart.py": CART_WITH_COUPONS}, title="Add coupons", fork=True
    )
    console.print_action("outsider", f"opens #{pull.number}, “{pull.title}”, from a fork.")
    await maintainer.label(pull, "janitor:review")
    console.print_action("maintainer", "labels it janitor:review.")
    await wait_for_step(
        service,
        "a second opinion",
        lambda: any("coupon" in turn.prompt for turn in service.model.list_turns("# Verify")),
    )
    console.print_action("agent", "reports two bugs. A fresh session rejects one.")

    [check] = await wait_for_step(
        service,
        "a failed check",
        lambda: [run for run in repo.check_runs if run.conclusion == "failure"],
    )
    [comment] = pull.review_comments
    await wait_for_step(
        service,
        "the bug on its line",
        lambda: comment.line == DEFECT_LINE_NUMBER and "reproduced" in comment.body,
    )
    console.print_action(
        "janitor",
        "runs the other's test, sees it fail, then pass with the fix, and posts only that one.",
    )
    console.print_post(f"{comment.path}, line {comment.line}", comment.body)
    console.print_action("janitor", f"fails the check {check.name}: {check.title}")
