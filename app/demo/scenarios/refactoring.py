"""Three refactors: one is correct, one fails the tests, and one fails only a probe."""

from app.demo.github import SimulatedPull
from app.demo.github.state.git import FileChanges
from app.demo.model import RunShell, WriteFiles
from app.demo.scenarios.console import DemoConsole, wait_for_step
from app.demo.scenarios.sample_project import build_test_file, create_sample_repository
from app.demo.service_process import ServiceProcess

REFACTORED_CART = '''def subtotal(items):
    """What the items cost, in cents."""
    return sum(price * quantity for price, quantity in items)


def shipping(items):
    """Free from 50.00 on."""
    return 0 if subtotal(items) >= 5000 else 495


def total(items):
    return subtotal(items) + shipping(items)
'''
PLAN_RESPONSE = {
    "decision": "change",
    "purpose": (
        "`shipping` repeats the loop in `subtotal`, so a change to pricing has to be made twice."
    ),
    "candidates": [
        {
            "name": "Let shipping call subtotal",
            "judgement": "Removes the copy; both tests cover it.",
        },
        {"name": "A Cart class", "judgement": "Adds a concept and removes none."},
        {"name": "Do nothing", "judgement": "The two loops will drift apart."},
    ],
    "steps": ["In cart.py, make `shipping` call `subtotal`."],
}
IMPLEMENT_RESPONSE = {
    "outcome": "done",
    "title": "Price the items in one place",
    "description": "`shipping` had its own copy of the loop in `subtotal`. It now calls it.",
}
SHIPPING_PROBE = {
    "path": "probe_cart.py",
    "content": (
        "import cart\n\n"
        "for cents in range(0, 10_000, 25):\n"
        "    print(f'shipping for {cents} cents:', cart.shipping([(cents, 1)]))\n"
    ),
    "command": "python3 probe_cart.py",
}


async def run_successful_refactor(service: ServiceProcess, console: DemoConsole) -> None:
    console.print_heading("A command gets a pull request")
    service.model.respond_once(
        "# Implement",
        WriteFiles({"cart.py": REFACTORED_CART}),
        RunShell("python3 -m unittest"),
        IMPLEMENT_RESPONSE,
    )
    service.model.respond_once(
        "# Review the change", {"summary": "Nothing found.", "material": False}
    )

    pull, status = await _request_refactor(service, console, "shop")

    await wait_for_step(
        service,
        "a ready pull request with one file",
        lambda: not pull.draft and pull.changed_files == 1,
    )
    console.print_action(
        "janitor", "runs the tests on a clean checkout, commits, and opens a pull request."
    )
    console.print_post(f"#{pull.number} {pull.title}", pull.body)
    console.print_post("the status comment", status)


async def run_failing_refactor(service: ServiceProcess, console: DemoConsole) -> None:
    console.print_heading("The service checks the agent's claim")
    claim = "All tests pass."
    service.model.respond_once(
        "# Implement",
        WriteFiles({"cart.py": REFACTORED_CART.replace(">=", ">")}),
        IMPLEMENT_RESPONSE | {"description": claim},
    )
    service.model.respond_once("# Repair the tests", {"summary": claim})

    pull, status = await _request_refactor(service, console, "storefront")

    await wait_for_step(
        service,
        "a draft that names the test",
        lambda: pull.draft and "test_large_orders" in pull.body,
    )
    console.print_action(
        "agent", f"breaks free shipping and says “{claim}” Shown the failure, it says so again."
    )
    console.print_post("the status comment", status)


async def run_probed_refactor(service: ServiceProcess, console: DemoConsole) -> None:
    console.print_heading("A probe catches what the tests miss")
    model = service.model
    model.respond_once(
        "# Implement",
        WriteFiles({"cart.py": REFACTORED_CART.replace(">=", ">")}),
        IMPLEMENT_RESPONSE,
    )
    model.respond_once(
        "# Review the change",
        {"summary": "Nothing found.", "material": False, "probes": [SHIPPING_PROBE]},
    )
    model.respond_once(
        "# Answer the probes",
        WriteFiles({"cart.py": REFACTORED_CART}),
        {"summary": "Shipping is free again at exactly 50.00."},
    )
    tests = build_test_file(test_free_shipping="self.assertEqual(cart.total([(9000, 1)]), 9000)")

    pull, _ = await _request_refactor(service, console, "market", {"tests/test_cart.py": tests})

    await wait_for_step(
        service,
        "a ready pull request with the probe's evidence",
        lambda: not pull.draft and "identical on 400 observations" in pull.body,
    )
    prompt_lines = model.list_turns("# Answer the probes")[-1].prompt.splitlines()
    before, after = (line[2:] for line in prompt_lines if line[2:].startswith("shipping for"))
    console.print_action(
        "agent", "turns `>=` into `>`. The tests pass, and the reviewer writes a probe."
    )
    console.print_action(
        "janitor", f"runs it on both sides, and sends back “{before}”, which is now “{after}”."
    )
    console.print_action("agent", "corrects the boundary.")
    console.print_post(f"#{pull.number} {pull.title}", pull.body)


async def _request_refactor(
    service: ServiceProcess, console: DemoConsole, name: str, files: FileChanges | None = None
) -> tuple[SimulatedPull, str]:
    repo, maintainer = await create_sample_repository(service, name, files)
    service.model.respond_once("# Plan", RunShell("cat cart.py"), PLAN_RESPONSE)
    service.model.respond_once("# Improve", {"material": False})

    issue = await maintainer.open_issue("Tidy up the cart")
    command = await maintainer.comment(issue, "/janitor refactor")
    console.print_action(
        "maintainer", f"comments “{command.body}” on {repo.full_name}#{issue.number}."
    )
    await wait_for_step(service, "a reaction", lambda: command.emoji == ["eyes"])
    console.print_action("janitor", "👀")
    [status] = await wait_for_step(
        service,
        "a result",
        lambda: [comment.body for comment in issue.app_comments if "Opened" in comment.body],
    )
    return repo.pulls[0], status
