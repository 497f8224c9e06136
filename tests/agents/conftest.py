from contextlib import asynccontextmanager

import pytest

from app.agents.launcher import AgentLauncher
from app.demo.model import ScriptedModel
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.settings.environment import Environment
from app.settings.sections.agents import AgentProfile
from app.settings.sections.sandbox import SandboxSettings
from tests.support.agents import FakeUsageMeter, get_model_variables, install_acp_agent


class AgentTestbed:
    """An empty worktree and a scripted model, for running any agent between them."""

    def __init__(self, root, model):
        self.state = root / ("a-state-directory-too-long-for-a-socket-address" * 3)
        self.tree = root / "tree"
        self.sandbox_spec = SandboxSpec(
            self.tree, root / "env", environment={"PROJECT_TOKEN_KIND": "bearer"}
        )
        self.tree.mkdir()
        self.sandbox_spec.dependencies.mkdir()
        self.variables = get_model_variables(model)
        self.meter = FakeUsageMeter()
        self.activities = []

    def write_files(self, files):
        for name, text in files.items():
            (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
            (self.tree / name).write_text(text)

    def create_launcher(self, **options):
        environment = Environment.load(self.variables)
        return AgentLauncher(
            Sandbox(SandboxSettings()), self.state, environment, variables=self.variables, **options
        )

    @asynccontextmanager
    async def open_session(
        self, program="codex", *, local=False, retries=0, default_effort=None, **fields
    ):
        if program == "codex":
            profile = AgentProfile(retries=retries, **fields)
        else:
            profile = install_acp_agent(program, self.state, retries=retries, **fields)
        launcher = self.create_launcher(local=local)
        try:
            async with launcher.open_session(
                profile,
                self.sandbox_spec,
                meter=self.meter,
                observe=self.activities.append,
                default_effort=default_effort,
            ) as session:
                yield session
        finally:
            await launcher.aclose()

    def get_activity_text(self, kind):
        return "\n".join(activity.text for activity in self.activities if activity.kind == kind)


@pytest.fixture
async def model():
    async with ScriptedModel() as model:
        yield model


@pytest.fixture
def testbed(tmp_path, model):
    return AgentTestbed(tmp_path, model)
