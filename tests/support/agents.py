"""Runs real agent programs against the scripted model."""

import fcntl
import os
from pathlib import Path

from app.agents.programs.installer import AgentInstaller
from app.core.errors import BudgetExceededError
from app.domain.usage import JobCost
from app.settings.sections.agents import AgentProfile

TOOLS_DIRECTORY = Path(__file__).parents[2] / ".tools"

# Codex gives an unknown model the tool `exec_command`, and its default model the tool `exec`.
PLAIN_MODEL = "scripted"
ACP_AGENTS = ("claude", "codex-acp")


def get_model_variables(model):
    """Return the environment variables that point any profile at the ScriptedModel `model`."""
    return {
        "JANITOR_MODEL": PLAIN_MODEL,
        "JANITOR_MODEL_URL": model.url,
        "JANITOR_MODEL_KEY": model.key,
    }


def install_acp_agent(name, state_dir, **fields):
    """Link the ACP agent `name` into `state_dir`, and return a profile for it.

    The first use on a machine installs it into `.tools/`.
    """
    cache = AgentInstaller(TOOLS_DIRECTORY)
    TOOLS_DIRECTORY.mkdir(exist_ok=True)
    with (TOOLS_DIRECTORY / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        cache.install(
            name, {**os.environ, "PATH": f"{TOOLS_DIRECTORY}/node/bin:{os.environ['PATH']}"}
        )
    link = AgentInstaller(state_dir).get_install_directory(name)
    if not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(cache.get_install_directory(name))
    return AgentProfile(program=name, **fields)


class FakeUsageMeter:
    """A `UsageMeter` with a limit of `limit` tokens."""

    def __init__(self, limit=10**9):
        self.limit = limit
        self.cost = JobCost()

    @property
    def spent(self):
        return self.cost.usage

    def check_budget_remaining(self):
        if self.spent.tokens >= self.limit:
            raise BudgetExceededError("The token budget is spent.")

    async def add_response_cost(self, cost):
        self.cost += cost
