"""The same loop through Codex and two ACP agents, from a comment and from the command line."""

import pytest

from tests.support.agents import ACP_AGENTS, install_acp_agent
from tests.support.scripts.fixloop import (
    CLEAN_REVIEW,
    CORRECT_SOURCE,
    REVIEW_HEADING,
    create_project_files,
    script_round,
)

pytest_plugins = ["tests.support.terminal"]

# Each profile has a model of its own name, which shows the scripted model who is asking.
PROFILES = {name: {"program": name, "model": f"for-{name}"} for name in ACP_AGENTS}
SETTINGS_BY_MODEL = {
    "scripted": "",
    "for-claude": "agent: claude",
    "for-codex-acp": "agent: claude\nfixloop: {agent: codex-acp}",
}


def install_agents(state):
    for name in ACP_AGENTS:
        install_acp_agent(name, state)


def script_fix_and_clean_review(model):
    script_round(model)
    model.respond_once(REVIEW_HEADING, CLEAN_REVIEW)


async def test_fixloop_from_comment_works_with_every_agent(start_isolated_scenario, tmp_path):
    install_agents(tmp_path / "state")
    scenario = await start_isolated_scenario({"agents": PROFILES})
    for model_name, settings in SETTINGS_BY_MODEL.items():
        repo = await scenario.create_repository(
            create_project_files(1), settings=settings, name=model_name
        )
        script_fix_and_clean_review(scenario.model)

        issue = await scenario.post_command("/janitor fixloop")
        await scenario.assert_writes("eyes", "comment", "push", "pull")

        assert (
            "✅ CLEAN: the last review found no P0 or P1. 1 fix, 1 proven."
            in issue.app_comments[0].body
        )
        assert await repo.read_file(repo.pulls[0].head_sha, "price.py") == CORRECT_SOURCE.encode()
        assert [turn.model for turn in scenario.model.turns[-3:]] == [model_name] * 3


@pytest.mark.parametrize("model_name", SETTINGS_BY_MODEL)
async def test_fixloop_from_command_line_works_with_every_agent(shell, model_name):
    install_agents(shell.state)
    repo = shell.create_checkout(
        create_project_files(1) | {".github/janitor.yml": SETTINGS_BY_MODEL[model_name]}
    )
    script_fix_and_clean_review(shell.model)

    result = await shell.run("fixloop", "--state-dir", "repo", *shell.write_config(agents=PROFILES))

    assert result.code == 0, result
    assert "1 fix, 1 proven." in result.out
    assert repo.git("show", f"{result.branch}:price.py").strip() == CORRECT_SOURCE.strip()
    assert [turn.model for turn in shell.model.turns] == [model_name] * 3
