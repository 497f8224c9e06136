import pytest

from app.settings.sections.repository import RepositorySettings

AGENT_FILES = """
    AGENTS.override.md CLAUDE.md .claude/settings.json GEMINI.md .gemini/settings.json
    .github/copilot-instructions.md .github/instructions/python.instructions.md .cursor/rules/a.mdc
    .cursorrules .windsurf/rules/a.md .windsurfrules .clinerules .clinerules/a.md .roo/mcp.json
    .roomodes .aider.conf.yml opencode.json .continue/rules/a.md .junie/guidelines.md
    .kiro/steering/a.md .amazonq/rules/a.md .rules .zed/settings.json .mcp.json .vscode/mcp.json
"""


@pytest.mark.parametrize("path", AGENT_FILES.split())
def test_is_protected_agent_file_at_any_depth_and_case(path):
    settings = RepositorySettings()

    assert all(map(settings.is_protected, (path, f"packages/web/{path}", path.swapcase())))


@pytest.mark.parametrize(
    "path", ["src/agents/claude.py", "docs/cursor.md", "udev/99-usb.rules", "prompts/a.md"]
)
def test_is_protected_similar_name_is_not_protected(path):
    assert not RepositorySettings().is_protected(path)
