"""`init`, and the proposal of commands in other jobs."""

from ruamel.yaml import YAML

from tests.support.scripts.refactor import FILES, script_refactor

SETTINGS_PATH = ".github/janitor.yml"
PULL_OPENED_WRITES = ("eyes", "comment", "push", "pull")
SETTINGS_OFFERED_WRITES = (*PULL_OPENED_WRITES, "check")  # The check validates the file.
# No command can be derived for a shell project.
SHELL_FILES = FILES | {"tests/test_price.sh": FILES["tests/check.sh"]}
WORKING_PROPOSAL = {
    "setup": "",
    "test": "sh tests/test_price.sh",
    "reason": "It is a shell script.",
}
VACUOUS_PROPOSAL = {"setup": "", "test": "true", "reason": "This passes."}
PYTHON_FILES = {
    "calc.py": "ONE = 1\n",
    "test_calc.py": (
        "import unittest\nimport calc\n\nclass CalcTest(unittest.TestCase):\n"
        "    def test_one(self):\n        self.assertEqual(calc.ONE, 1)\n"
    ),
}
REFACTOR_SETTINGS = "# Our settings\nrefactor: {improvements: 0, review: 0}\n"


async def read_offered_settings(repo):
    [pull] = repo.pulls
    return (await repo.git.run("show", f"{pull.head_sha}:{SETTINGS_PATH}")).decode()


def list_proposal_prompts(model):
    return [turn.prompt for turn in model.turns if turn.prompt.startswith("# Propose commands")]


async def test_init_with_working_derived_commands_offers_them_without_a_session(scenario):
    repo = await scenario.create_repository(PYTHON_FILES, settings=REFACTOR_SETTINGS)

    await scenario.post_command("/janitor init")
    await scenario.assert_writes(*SETTINGS_OFFERED_WRITES)

    text = await read_offered_settings(repo)
    assert text.startswith(REFACTOR_SETTINGS)
    assert "unittest" in YAML().load(text)["test"]
    assert "1 passed" in repo.pulls[0].body
    assert scenario.model.turns == []


async def test_init_with_vacuous_proposal_offers_only_the_next_one(scenario):
    repo = await scenario.create_repository(SHELL_FILES)
    scenario.model.respond_once("# Propose commands", VACUOUS_PROPOSAL)
    scenario.model.respond_once("# Propose commands", WORKING_PROPOSAL)

    await scenario.post_command("/janitor init")
    await scenario.assert_writes(*SETTINGS_OFFERED_WRITES)

    settings = YAML().load(await read_offered_settings(repo))
    assert settings == {"setup": "", "test": WORKING_PROPOSAL["test"]}
    assert "every source file is invalid" in list_proposal_prompts(scenario.model)[1]


async def test_init_without_working_proposal_stops_after_three_turns(scenario):
    await scenario.create_repository(SHELL_FILES)
    scenario.model.respond_always("# Propose commands", WORKING_PROPOSAL | {"test": "exit 3"})

    issue = await scenario.post_command("/janitor init")
    await scenario.assert_writes("eyes", "comment")

    assert len(list_proposal_prompts(scenario.model)) == 3
    assert "found no commands" in issue.comments[-1].body


async def test_refactor_without_derivable_commands_proposes_once_from_target_branch_alone(scenario):
    repo = await scenario.create_repository(SHELL_FILES, settings=REFACTOR_SETTINGS)
    scenario.model.respond_once("# Propose commands", WORKING_PROPOSAL)
    script_refactor(scenario.model)

    for _ in range(2):
        await scenario.post_command("/janitor refactor untrusted-guidance")
        await scenario.assert_writes(*PULL_OPENED_WRITES)

    [prompt] = list_proposal_prompts(scenario.model)
    assert "untrusted-guidance" not in prompt
    assert all("sh tests/test_price.sh" in pull.body for pull in repo.pulls)
    assert [pull.changed_files for pull in repo.pulls] == [1, 1]


async def test_refactor_after_manifest_change_retries_remembered_commands_without_a_turn(scenario):
    repo = await scenario.create_repository(SHELL_FILES, settings=REFACTOR_SETTINGS)
    scenario.model.respond_once("# Propose commands", WORKING_PROPOSAL)
    await scenario.post_command("/janitor init")
    await scenario.assert_writes(*SETTINGS_OFFERED_WRITES)
    await scenario.maintainer.push("main", {"tools.lock": "1\n"})
    script_refactor(scenario.model)

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert len(list_proposal_prompts(scenario.model)) == 1
    assert "sh tests/test_price.sh" in repo.pulls[-1].body
