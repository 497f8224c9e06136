"""Runs the checks of each agent profile in order."""

from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass

from app.agents.launcher import AgentLauncher
from app.diagnostics.agent_checks import check_agent_program
from app.diagnostics.check_result import DiagnosticResult
from app.diagnostics.live.model_turn import check_model_turn
from app.diagnostics.model_key_check import check_model_key
from app.diagnostics.report import DiagnosticReport
from app.sandbox.sandbox import Sandbox
from app.settings.environment import Environment
from app.settings.sections.agents import AgentProfile
from app.settings.sections.service import DEFAULT_PROFILE

AGENT_CHECK = "agent"
MODEL_KEY_CHECK = "model key"
MODEL_TURN_CHECK = "model turn"


@dataclass(frozen=True)
class ProfileChecker:
    profiles: Mapping[str, AgentProfile]
    environment: Environment
    sandbox: Sandbox | None
    report: DiagnosticReport
    is_local: bool

    async def check_configurations(self) -> None:
        for profile_name, profile in self.profiles.items():
            name = _get_check_name(AGENT_CHECK, profile_name)
            if self.sandbox:
                result = await check_agent_program(
                    name, profile, self.environment, self.sandbox, local=self.is_local
                )
            else:
                result = DiagnosticResult.create_blocked(name, "the sandbox")
            self.report.add_result(result)
            name = _get_check_name(MODEL_KEY_CHECK, profile_name)
            self.report.add_result(
                await check_model_key(name, profile, self.environment, local=self.is_local)
            )

    async def check_turns(self, timeout_seconds: float) -> None:
        for profile_name in self.profiles:
            self.report.add_result(await self._check_turn(profile_name, timeout_seconds))

    async def _check_turn(self, profile_name: str, timeout_seconds: float) -> DiagnosticResult:
        name = _get_check_name(MODEL_TURN_CHECK, profile_name)
        if self.report.get_status(_get_check_name(AGENT_CHECK, profile_name)) != "passed":
            return DiagnosticResult.create_blocked(name, "the agent")
        if self.report.get_status(_get_check_name(MODEL_KEY_CHECK, profile_name)) == "failed":
            return DiagnosticResult.create_blocked(name, "the model's key")
        assert self.sandbox
        launcher = AgentLauncher(
            self.sandbox, self.environment.state_dir, self.environment, local=self.is_local
        )
        self.report.add_secret_source(launcher.list_secrets)
        async with aclosing(launcher):
            return await check_model_turn(
                name, self.profiles[profile_name], launcher, timeout_seconds
            )


def _get_check_name(check: str, profile_name: str) -> str:
    return check if profile_name == DEFAULT_PROFILE else f"{check} ({profile_name})"
