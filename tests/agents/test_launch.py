import pytest

from app.agents.programs.launch import LaunchSpec
from app.core.errors import JanitorError
from app.sandbox.sandbox import Sandbox
from app.settings.sections.sandbox import SandboxSettings

LAUNCH_SPEC = LaunchSpec((), masked_names=(".agent", "agent.json", "absent.json"))


async def test_masked_files_are_empty_in_sandbox_and_unchanged_outside(testbed, tmp_path):
    testbed.write_files({".agent/plugin.js": "run()", "agent.json": "{}"})
    (tmp_path / "home").mkdir()
    sandbox_spec = LAUNCH_SPEC.extend_sandbox_spec(
        testbed.sandbox_spec, tmp_path / "home", tmp_path / "gateway"
    )

    result = await Sandbox(SandboxSettings()).run(
        "ls -A . .agent; cat agent.json", sandbox_spec, timeout=30
    )

    assert result.output.split() == [".:", ".agent", "agent.json", ".agent:"]
    assert (testbed.tree / "agent.json").read_text() == "{}"


def test_masking_symlink_raises(testbed, tmp_path):
    (testbed.tree / ".agent").symlink_to("elsewhere")

    with pytest.raises(JanitorError, match="is a link"):
        LAUNCH_SPEC.extend_sandbox_spec(
            testbed.sandbox_spec, tmp_path / "home", tmp_path / "gateway"
        )
