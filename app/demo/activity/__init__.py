"""The interactive demo: simulated users generate work, and the user can post commands."""

import asyncio
import os
import sys
import webbrowser
from collections.abc import Awaitable, Callable

from app.core.errors import JanitorError
from app.demo.activity import simulated_users
from app.demo.activity.model_answers import register_default_responses
from app.demo.activity.pages import IssuePages
from app.demo.scenarios.console import DemoConsole
from app.demo.service_process import ServiceProcess

# The demo does a day's work in an hour, which would exhaust the default budgets.
INTERACTIVE_CONFIG = {
    "service_budget": {"day": {"sessions": 5000}},
    "defaults": {"budget": {"repository": {"day": {"sessions": 1000}}}},
}
SIMULATION_NOTICE = (
    "The service, git, the sandbox and Codex are real. "
    "GitHub is simulated and the model is scripted."
)
PROBLEM_POLL_SECONDS = 2


async def run_interactive_demo(
    service: ServiceProcess,
    console: DemoConsole,
    run_scenarios: Callable[[ServiceProcess], Awaitable[None]],
) -> None:
    """Run the scenarios, then simulate user activity until the task is cancelled."""
    pages = IssuePages(service.github.site, service.url)
    service.github.add_pages(pages.build_routes())
    _print_urls(service)
    console.print_note(SIMULATION_NOTICE)
    await _open_browser(service.dashboard_url)

    # Simulator problems must not end an interactive demo, so they are printed instead of raised.
    service.github.problems = []
    service.model.raises_problems = False
    report_task = asyncio.create_task(_report_problems(service, console))
    try:
        register_default_responses(service.model)
        try:
            await run_scenarios(service)
        except JanitorError as error:
            # The user can disrupt a scenario with the dashboard's controls.
            console.print_note(f"A scenario did not finish as scripted. {error}")
        # Register them again, to take precedence over the scenarios' responses.
        register_default_responses(service.model)

        repositories = await simulated_users.create_repositories(service.github)
        pages.accepts_comments = True
        repository_names = ", ".join(repo.full_name for repo in repositories)
        console.print_heading("Your turn")
        console.print_note(
            f"The bots are enabled in {repository_names}. File a report on the dashboard, or "
            "type a /janitor command on the simulated GitHub. "
            f"The service logs to {service.log}. Ctrl+C ends it.\n"
        )
        _print_urls(service)
        await simulated_users.simulate_user_activity(repositories)
        console.print_note("The simulated users have finished. Janitor still responds to commands.")
        await report_task
    finally:
        report_task.cancel()


def _print_urls(service: ServiceProcess) -> None:
    """Print the URLs without `DemoConsole`, which would wrap them."""
    print(
        (
            f"Dashboard:         {service.dashboard_url}\n"
            f"Simulated GitHub:  {service.github.site.url}/"
        ),
        flush=True,
    )


async def _open_browser(url: str) -> None:
    if sys.stdout.isatty() and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        await asyncio.to_thread(webbrowser.open, url)


async def _report_problems(service: ServiceProcess, console: DemoConsole) -> None:
    while True:
        await asyncio.sleep(PROBLEM_POLL_SECONDS)
        for problems in (service.model.problems, service.github.site.background.problems):
            while problems:
                console.print_note(f"The demo cannot simulate that: {problems.pop(0)}")
