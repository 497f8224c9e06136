"""Which files reach a branch, and how the commits are made."""

from app.demo.model import RunShell, WriteFiles
from tests.support.scripts.refactor import (
    FILES,
    REFACTORED_PRICE,
    REVIEWED_SETTINGS,
    SINGLE_SESSION_SETTINGS,
    script_refactor,
)

PULL_OPENED_WRITES = ("eyes", "comment", "push", "pull")
WORKFLOW = {".github/workflows/ci.yml": "on: push\n"}


async def run_git(repo, *arguments):
    return (await repo.git.run(*arguments)).decode()


async def test_workflow_edit_is_withheld_and_shown_as_patch(scenario):
    repo = await scenario.create_repository(FILES | WORKFLOW, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(
        scenario.model,
        WriteFiles(
            {"price.sh": REFACTORED_PRICE, ".github/workflows/ci.yml": "on: pull_request\n"}
        ),
    )

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert await repo.read_file(repo.pulls[0].head, ".github/workflows/ci.yml") == b"on: push\n"
    for body in (issue.app_comments[0].body, repo.pulls[0].body):
        assert "`.github/workflows/ci.yml` (a protected path)" in body
        assert "+on: pull_request" in body


async def test_change_to_only_protected_paths_opens_no_pull(scenario):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(
        scenario.model,
        WriteFiles({".github/janitor.yml": "test: 'true'\n", "CODEOWNERS": "* nobody\n"}),
    )

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")

    assert "+test: 'true'" in issue.app_comments[0].body


async def test_test_run_output_is_not_committed(scenario):
    check = (
        "mkdir -p out __pycache__; date > out/report.txt; date > run.log; date > "
        "__pycache__/x.pyc\n"
    )
    repo = await scenario.create_repository(
        FILES | {"tests/check.sh": check + FILES["tests/check.sh"]}, settings=REVIEWED_SETTINGS
    )
    script_refactor(
        scenario.model, WriteFiles({"price.sh": REFACTORED_PRICE}), RunShell("sh tests/check.sh")
    )

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert repo.pulls[0].changed_files == 1


async def test_commits_follow_repository_conventions(scenario):
    template = {".github/pull_request_template.md": "## Why this matters\n"}
    repo = await scenario.create_repository(
        FILES | template, settings=SINGLE_SESSION_SETTINGS + "format: sed -i 's/^  /    /' *.sh\n"
    )
    for number in range(3):
        message = f"docs: note {number}\n\nSigned-off-by: maintainer <maintainer@example.com>"
        await scenario.maintainer.push("main", {"README.md": f"{number}\n"}, message)
    script_refactor(scenario.model)

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    [pull] = repo.pulls
    message = await run_git(repo, "log", "-1", "--format=%an%n%B", pull.head_sha)
    assert message.startswith("janitor[bot]\nrefactor: compute the price in one step\n")
    assert "\nSigned-off-by: janitor[bot] <" in message
    assert pull.title == "refactor: compute the price in one step"
    assert b"\n    echo" in await repo.read_file(pull.head, "price.sh")
    assert "## Why this matters" in scenario.model.list_turns("# Implement")[0].prompt


async def test_signed_commit_keeps_file_modes(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    repo.add_rule("required_signatures", "*")
    script_refactor(
        scenario.model,
        WriteFiles({"price.sh": REFACTORED_PRICE}),
        RunShell("chmod +x price.sh; mv README.md 'read me.md'"),
    )

    await scenario.post_command("/janitor refactor")
    await scenario.wait_until_idle()

    assert "push" not in scenario.take_new_writes()
    [pull] = repo.pulls
    assert pull.head_sha in scenario.github.site.verified_commits
    assert (await run_git(repo, "ls-tree", pull.head_sha, "price.sh")).startswith("100755")
    assert await repo.read_file(pull.head, "README.md") is None
    assert await repo.read_file(pull.head, "read me.md") == b"# Widgets\n"


async def test_rejected_push_shows_patch_and_retry_delivers_without_new_turn(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    repo.add_rule("creation", "janitor/*")
    script_refactor(scenario.model)

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")
    assert "refused the push" in issue.app_comments[0].body
    assert "+  echo $(($1 * $2))" in issue.app_comments[0].body

    repo.rules.clear()
    await scenario.post_command("/janitor retry", on=issue)
    await scenario.assert_writes(*PULL_OPENED_WRITES)
    assert len(scenario.model.turns) == 2
