"""A change is delivered on the base as it is at delivery, under a name that git can create."""

import signal

import pytest

from app.demo.github.activity import pushes
from app.demo.model import WriteFiles
from tests.support.oracles.delivery_oracle import find_delivery_errors, find_restored_commits
from tests.support.scripts import releases
from tests.support.scripts.refactor import (
    DONE,
    FILES,
    PRICE,
    REFACTORED_PRICE,
    SETTINGS,
    SINGLE_SESSION_SETTINGS,
    script_refactor,
)

PULL_OPENED_WRITES = ("eyes", "comment", "push", "pull")
EDITS = {"price.sh": REFACTORED_PRICE}
LEAK = {"customers.csv": "ada@example.test\n"}
CONFLICTING = {"price.sh": PRICE.replace("total + 0", "total * 1")}


def script_refactor_with_mid_turn_action(scenario, action):
    """Run `action` during the editing turn."""

    async def run_action(_):
        await action()

    script_refactor(scenario.model)
    scenario.model.respond_once("# Implement", WriteFiles(EDITS), run_action, DONE)


async def create_repository_with_removable_commit(scenario, settings=SINGLE_SESSION_SETTINGS):
    """Return the first commit of `main`, and a second one that a test may force-push away."""
    repo = await scenario.create_repository(FILES, settings=settings)
    root = repo.branches["main"]
    return root, await scenario.maintainer.push("main", LEAK)


def assert_exact_delivery(scenario, start, removed_commits=()):
    repo = scenario.repo
    [pull] = repo.pulls
    commits = {"start": start, "base": repo.branches[pull.base], "head": pull.head_sha}
    assert (
        find_delivery_errors(
            repo.git.directory, edits=EDITS, removed_commits=removed_commits, **commits
        )
        == []
    )


async def rename_default_branch(scenario, name):
    repo = scenario.repo
    former_name = repo.default_branch
    await pushes.update_ref(
        repo, scenario.maintainer.account, f"refs/heads/{name}", repo.branches[former_name]
    )
    repo.default_branch = name
    await repo.git.run("symbolic-ref", "HEAD", f"refs/heads/{name}")
    await scenario.maintainer.delete_branch(former_name)


async def test_delivery_after_late_workflow_change_is_replayed_and_tested(scenario):
    workflow_path = ".github/workflows/docs.yml"
    files = FILES | {workflow_path: "on: workflow_dispatch\n"}
    repo = await scenario.create_repository(files, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    scenario.github.faults.intercept(
        "git:push", lambda: scenario.maintainer.push("main", {workflow_path: "on: fork\n"})
    )

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    [pull] = repo.pulls
    assert f"replayed the change on {repo.branches['main']}. Tested there" in pull.body
    assert await repo.read_file(pull.head, workflow_path) == b"on: fork\n"


async def test_delivery_on_rewritten_base_is_replayed_signed_and_tested(scenario):
    root, removed = await create_repository_with_removable_commit(scenario)
    scenario.repo.add_rule("required_signatures", "janitor/*")
    script_refactor_with_mid_turn_action(
        scenario, lambda: scenario.maintainer.push("main", {"NEWS": "1\n"}, start=root, force=True)
    )

    await scenario.post_command("/janitor refactor")
    await scenario.wait_until_idle()
    scenario.take_new_writes()

    assert_exact_delivery(scenario, removed, [removed])
    [pull] = scenario.repo.pulls
    assert pull.head_sha in scenario.repo.site.verified_commits
    assert not pull.draft
    assert (
        f"was rewritten, so Janitor replayed the change on {scenario.repo.branches['main']}"
        in pull.body
    )
    assert len(scenario.model.turns) == 2


async def test_delivery_that_fails_on_new_base_is_draft(scenario):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    needs_variable = {"tests/check.sh": '. ./price.sh\nprice 3 4\n[ "$total" = 12 ]\n'}
    script_refactor_with_mid_turn_action(
        scenario, lambda: scenario.maintainer.push("main", needs_variable)
    )

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    [pull] = scenario.repo.pulls
    assert pull.draft
    assert "[!WARNING]\n> `main` moved" in pull.body
    assert "✅" not in issue.app_comments[0].body.partition("\n")[0]


async def test_conflict_with_rewritten_base_supersedes_job_and_shows_patch(scenario):
    root, _ = await create_repository_with_removable_commit(scenario)
    script_refactor_with_mid_turn_action(
        scenario, lambda: scenario.maintainer.push("main", CONFLICTING, start=root, force=True)
    )

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")

    assert (
        "was rewritten, and the change conflicts with it in `price.sh`"
        in issue.app_comments[0].body
    )
    assert "+  echo $(($1 * $2))" in issue.app_comments[0].body


async def test_replay_into_protected_path_is_refused(scenario):
    root, _ = await create_repository_with_removable_commit(scenario)
    moved = {"price.sh": None, ".github/actions/price.sh": PRICE}
    script_refactor_with_mid_turn_action(
        scenario, lambda: scenario.maintainer.push("main", moved, start=root, force=True)
    )

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")

    assert "`.github/actions/price.sh`" in issue.app_comments[0].body


async def test_change_that_base_already_has_opens_nothing(scenario):
    await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor_with_mid_turn_action(scenario, lambda: scenario.maintainer.push("main", EDITS))

    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")

    assert "has this change already" in issue.app_comments[0].body


@pytest.mark.parametrize("failing_call", ["git:push", "pulls/create"])
async def test_retry_after_rewrite_restores_no_removed_commit(scenario, failing_call):
    root, removed = await create_repository_with_removable_commit(scenario)
    script_refactor(scenario.model)
    scenario.github.faults.fail(failing_call, 422)
    issue = await scenario.post_command("/janitor refactor")
    await scenario.wait_until_idle()
    assert not scenario.repo.pulls

    await scenario.maintainer.push("main", {"NEWS": "1\n"}, start=root, force=True)
    await scenario.post_command("/janitor retry", on=issue)
    await scenario.wait_until_idle()
    scenario.take_new_writes()

    assert_exact_delivery(scenario, removed, [removed])
    assert len(scenario.repo.branches) == 2
    assert len(scenario.model.turns) == 2


async def test_restart_after_replayed_push_repeats_nothing(start_isolated_scenario):
    scenario = await start_isolated_scenario()
    root, removed = await create_repository_with_removable_commit(scenario)
    script_refactor_with_mid_turn_action(
        scenario, lambda: scenario.maintainer.push("main", {"NEWS": "1\n"}, start=root, force=True)
    )
    scenario.github.faults.intercept(
        "pulls/create", lambda: scenario.service.stop(signal.SIGKILL), after=True
    )

    await scenario.post_command("/janitor refactor")
    await scenario.service.process.wait()
    await scenario.maintainer.push("main", {"NEWS": "2\n"})
    await scenario.service.start()
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert_exact_delivery(scenario, removed, [removed])


async def test_fix_merges_current_base_after_rewrite(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    pull = await scenario.maintainer.open_pull("topic", {"README.md": "# Ours\n"})
    retained_commit = await scenario.maintainer.push("main", {"README.md": "# Theirs\n"})
    removed = await scenario.maintainer.push("main", LEAK)
    first_head = pull.head_sha

    async def rewrite_base(_):
        await scenario.maintainer.push("main", {"NEWS": "1\n"}, start=retained_commit, force=True)

    resolved = {"outcome": "resolved", "summary": "Kept both."}
    scenario.model.respond_once(
        "# Resolve", WriteFiles({"README.md": "# Both\n"}), rewrite_base, resolved
    )
    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", "comment", "push")

    assert find_restored_commits(repo.git.directory, pull.head_sha, [removed]) == []
    assert list((await repo.git.get_commit(pull.head_sha)).parents) == [
        first_head,
        repo.branches["main"],
    ]
    contents = [await repo.read_file("topic", path) for path in ("README.md", "NEWS", *LEAK)]
    assert contents == [b"# Both\n", b"1\n", None]


async def test_update_of_own_pull_drops_commit_removed_before_job(scenario):
    root, removed = await create_repository_with_removable_commit(scenario)
    script_refactor(scenario.model)
    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)
    [pull] = scenario.repo.pulls
    await scenario.maintainer.push("main", {"NEWS": "1\n"}, start=root, force=True)

    answer = {"answers": [{"id": "C1", "outcome": "fixed", "note": "Renamed."}]}
    scenario.model.respond_once("# Fix the pull", WriteFiles({"README.md": "# Prices\n"}), answer)
    await scenario.post_command("/janitor fix Rename the heading.", on=pull)
    await scenario.assert_writes("eyes", "comment", "push", "pulls/update")

    repo = scenario.repo
    edits = EDITS | {"README.md": "# Prices\n"}
    commits = {"start": removed, "base": repo.branches["main"], "head": pull.head_sha}
    assert (
        find_delivery_errors(repo.git.directory, edits=edits, removed_commits=[removed], **commits)
        == []
    )
    assert len(await repo.git.log(f"main..{pull.head_sha}")) == 2


async def test_release_preparation_is_rebuilt_after_rewrite(scenario):
    repo = await releases.create_released_repository(scenario, releases.PACKAGE)
    retained_commit = await releases.push_to_main(scenario, "fix: round half up")
    removed = await releases.push_to_main(scenario, "fix: log the customers")
    await scenario.post_command("/janitor release")
    [pull] = await scenario.github.wait_until(lambda: repo.pulls)
    await scenario.wait_until_idle()
    first_head = pull.head_sha

    base = await scenario.maintainer.push(
        "main", {"NEWS": "1\n"}, "fix: add the news", start=retained_commit, force=True
    )
    await repo.get_or_create_ci().report_check(base, "test", "success")
    await scenario.github.wait_until(lambda: pull.head_sha != first_head)
    await scenario.wait_until_idle()
    scenario.take_new_writes()

    assert find_restored_commits(repo.git.directory, pull.head_sha, [removed]) == []
    assert await repo.read_file(pull.head, "widgets.py") == await repo.read_file(
        "main", "widgets.py"
    )
    assert b"customers" not in await repo.read_file(pull.head, "CHANGELOG.md")


async def test_branch_named_janitor_delivers_under_other_prefix_and_follows_checks(scenario):
    repo = await scenario.create_repository(
        FILES, settings=SINGLE_SESSION_SETTINGS + "verify: ci\n"
    )
    await scenario.maintainer.push("janitor", {"NEWS": "1\n"})
    script_refactor(scenario.model)

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)
    [pull] = repo.pulls
    await repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.assert_writes("pulls/update", "mutation")

    assert pull.head.startswith("janitor-2/refactor-")
    assert not pull.draft


async def test_default_branch_renamed_during_turn_is_new_base(scenario):
    repo = await scenario.create_repository(
        FILES, settings=SINGLE_SESSION_SETTINGS, default_branch="master"
    )
    script_refactor_with_mid_turn_action(scenario, lambda: rename_default_branch(scenario, "main"))

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert repo.pulls[0].base == "main"
    assert len(scenario.model.turns) == 2


async def test_reinstall_with_lost_webhooks_delivers_without_retry(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)

    async def reinstall():
        scenario.github.webhooks.drop_next_deliveries("installation")
        await scenario.github.uninstall(scenario.owner)
        await scenario.github.install(repo)

    script_refactor_with_mid_turn_action(scenario, reinstall)
    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert len(scenario.model.turns) == 2


async def test_retry_after_reinstall_and_renames_repeats_no_turn(scenario):
    repo = await scenario.create_repository(FILES, settings=SINGLE_SESSION_SETTINGS)
    script_refactor(scenario.model)
    scenario.github.faults.fail("git:push", 422)
    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")

    await scenario.github.uninstall(scenario.owner)
    await scenario.wait_until_idle()
    await repo.rename("gadgets")
    await rename_default_branch(scenario, "trunk")
    await scenario.github.install(repo)
    await scenario.wait_until_idle()
    await scenario.post_command("/janitor retry", on=issue)
    await scenario.assert_writes(*PULL_OPENED_WRITES)

    assert repo.pulls[0].base == "trunk"
    assert len(scenario.model.turns) == 2
