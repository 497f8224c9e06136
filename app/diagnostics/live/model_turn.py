"""Runs one small real turn, which needs a tool call and a structured answer."""

import asyncio
import secrets
from pathlib import Path
from tempfile import TemporaryDirectory

from app.agents.launcher import AgentLauncher
from app.core.errors import BudgetExceededError, JanitorError
from app.core.model import Strict
from app.diagnostics.check_result import DiagnosticResult
from app.domain.usage import JobCost
from app.jobs.stages.prompt_renderer import PromptRenderer
from app.sandbox.sandbox import SandboxSpec
from app.settings.sections.agents import AgentProfile

PROBE_FILE_NAME = "probe.txt"
MAX_TURN_TOKENS = 200_000  # Including cached tokens, which are most of a looping agent's usage.
MAX_TURN_RETRIES = 1
DEFAULT_EFFORT = "medium"  # Bots send one too, so a provider that rejects it must fail here.
WEAK_MODEL_REMEDY = "Choose a more capable model, and check that its server has tool calls enabled."


class ProbeAnswer(Strict):
    content: str


class TurnMeter:
    def __init__(self) -> None:
        self.cost = JobCost()

    def check_budget_remaining(self) -> None:
        if self.cost.usage.tokens + self.cost.usage.cached >= MAX_TURN_TOKENS:
            raise BudgetExceededError(
                f"The agent did not finish within {MAX_TURN_TOKENS:,} tokens.", WEAK_MODEL_REMEDY
            )

    async def add_response_cost(self, cost: JobCost) -> None:
        self.cost += cost


async def check_model_turn(
    name: str, profile: AgentProfile, launcher: AgentLauncher, timeout_seconds: float
) -> DiagnosticResult:
    """Report the usage whether or not the turn succeeds."""
    meter = TurnMeter()
    try:
        async with asyncio.timeout(timeout_seconds):
            await _run_probe_turn(profile, launcher, meter)
    except TimeoutError:
        result = DiagnosticResult.create_failed(
            name,
            f"The turn did not finish within {timeout_seconds:g} seconds.",
            "A model that runs on a CPU can need minutes: "
            "run `janitor doctor --live --timeout 900`.",
        )
    except JanitorError as error:
        result = DiagnosticResult.from_error(name, error)
    else:
        result = DiagnosticResult.create_passed(name, "It called a tool and gave a valid answer.")
    return result.replace(detail=f"{result.detail} {describe_cost(meter.cost)}")


def describe_cost(cost: JobCost) -> str:
    usage = cost.usage
    if not (usage.tokens or usage.cached):
        return "No tokens were counted."
    tokens = f"{usage.input:,} input, {usage.cached:,} cached and {usage.output:,} output tokens"
    if usage.estimated:
        tokens += f", plus an estimated {usage.estimated:,} that the provider did not report"
    model = f"Model `{cost.model}`" if cost.model else "Unknown model"
    effort = f"effort `{cost.effort}`" if cost.effort else "default effort"
    money = cost.format_money() or "cost unknown, since the model has no `prices`"
    return f"{model}, {effort}: {tokens}; {money}."


async def _run_probe_turn(profile: AgentProfile, launcher: AgentLauncher, meter: TurnMeter) -> None:
    # The word is not in the prompt, so only a tool call can produce the right answer.
    expected_word = secrets.token_hex(4)
    prompt = PromptRenderer().render("doctor/probe", {"path": PROBE_FILE_NAME})
    with TemporaryDirectory() as tree, TemporaryDirectory() as dependencies:
        Path(tree, PROBE_FILE_NAME).write_text(f"{expected_word}\n")
        async with launcher.open_session(
            profile.replace(retries=min(profile.retries, MAX_TURN_RETRIES)),
            SandboxSpec(Path(tree), Path(dependencies)),
            meter=meter,
            observe=lambda _: None,
            default_effort=DEFAULT_EFFORT,
        ) as session:
            answer = await session.run_turn(prompt, ProbeAnswer)
    if expected_word not in answer.content:
        raise JanitorError(
            "The model answered without the content of the file that it had to read with a tool.",
            WEAK_MODEL_REMEDY,
        )
