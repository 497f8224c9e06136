"""Checks that a profile's agent program starts, without using tokens."""

import tempfile
from contextlib import aclosing
from pathlib import Path

from app.agents.launcher import AgentLauncher
from app.core.errors import BudgetExceededError, JanitorError
from app.diagnostics.check_result import DiagnosticResult
from app.domain.usage import JobCost
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.settings.environment import Environment
from app.settings.sections.agents import AgentProfile


class ZeroBudgetMeter:
    def check_budget_remaining(self) -> None:
        raise BudgetExceededError("`janitor doctor` uses no tokens.")

    async def add_response_cost(self, cost: JobCost) -> None:
        self.check_budget_remaining()


async def check_agent_program(
    name: str, profile: AgentProfile, environment: Environment, sandbox: Sandbox, *, local: bool
) -> DiagnosticResult:
    """Start the agent in the sandbox, without sending a prompt."""
    # A profile with its own URL needs no key, which is checked separately. The URL is never used.
    profile_overrides: dict[str, object] = {
        "url": "http://unused.invalid",
        "provider": None,
        "key_variable": None,
        "header_variables": {},
        "model": profile.model or environment.model,
    }
    with tempfile.TemporaryDirectory() as empty_directory:
        try:
            async with (
                aclosing(
                    AgentLauncher(sandbox, environment.state_dir, environment, local=local)
                ) as agents,
                agents.open_session(
                    profile.model_copy(update=profile_overrides),
                    SandboxSpec(Path(empty_directory), Path(empty_directory)),
                    meter=ZeroBudgetMeter(),
                    observe=lambda _: None,
                ),
            ):
                return DiagnosticResult.create_passed(
                    name, f"{profile.command[0] if profile.command else profile.program} is ready."
                )
        except JanitorError as error:
            return DiagnosticResult.from_error(name, error)
