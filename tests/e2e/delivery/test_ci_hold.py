"""CI does not run code that an outsider's text led to until a writer has read it."""

import pytest

from app.demo.github.activity import merges
from app.demo.github.activity.workflows import is_skipped
from app.demo.model import WriteFiles
from tests.support.scripts.merges import SOLVED_ANSWER, script_implement
from tests.support.scripts.refactor import FILES, REFACTORED_PRICE, SETTINGS

FIXED = {"answers": [{"id": "C1", "outcome": "fixed", "note": "Renamed."}]}


async def wait_and_discard_writes(scenario):
    await scenario.wait_until_idle()
    scenario.take_new_writes()


async def implement_issue(
    scenario, settings=SETTINGS, *, author="outsider", answer=SOLVED_ANSWER, rule=None
):
    repo = await scenario.create_repository(FILES, settings=settings)
    if rule:
        repo.add_rule(rule, "janitor/*")
    script_implement(scenario.model, WriteFiles({"price.sh": REFACTORED_PRICE}), answer=answer)
    issue = await getattr(scenario, author).open_issue("Shorten the price")
    await scenario.post_command("/janitor implement", on=issue)
    await wait_and_discard_writes(scenario)
    return repo.pulls[0]


async def fix_pull(scenario, pull):
    scenario.model.respond_once("# Fix the pull", WriteFiles({"README.md": "# Prices\n"}), FIXED)
    await scenario.post_command("/janitor fix Rename the heading.", on=pull)
    await wait_and_discard_writes(scenario)


async def approve_pull(scenario, pull):
    await scenario.maintainer.review(pull, event="APPROVE")
    await wait_and_discard_writes(scenario)


async def is_held(pull):
    return pull.draft and await is_skipped(pull.repository, pull.head_sha, "pull_request")


async def count_skipped_commits(repo, revision):
    return sum(
        [await is_skipped(repo, commit.sha, "push") for commit in await repo.git.log(revision)]
    )


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
async def test_approval_releases_hold_and_no_marker_reaches_base(scenario, method):
    pull = await implement_issue(
        scenario, answer=SOLVED_ANSWER | {"title": "Shorten the price [skip ci]"}
    )
    assert await is_held(pull)
    assert f"run-ci {pull.head_sha}" in pull.body
    held_tree = (await scenario.repo.git.get_commit(pull.head_sha)).tree

    await approve_pull(scenario, pull)
    assert (await scenario.repo.git.get_commit(pull.head_sha)).tree == held_tree
    assert "CI is held" not in pull.body
    scenario.repo.squash_message = "COMMIT_MESSAGES"
    await scenario.maintainer.merge(pull, method)
    await wait_and_discard_writes(scenario)

    assert await count_skipped_commits(scenario.repo, "main") == 0


@pytest.mark.parametrize(
    ("author", "settings"), [("maintainer", SETTINGS), ("outsider", SETTINGS + "hold_ci: false")]
)
async def test_writers_issue_or_opt_out_is_not_held(scenario, author, settings):
    pull = await implement_issue(scenario, settings, author=author)

    assert not pull.draft
    assert await count_skipped_commits(scenario.repo, pull.head_sha) == 0


async def test_hold_is_released_only_by_writer_approval_of_head(scenario):
    pull = await implement_issue(scenario)
    held_head = pull.head_sha

    await scenario.outsider.review(pull, event="APPROVE")
    await scenario.outsider.comment(pull, f"/janitor run-ci {held_head}")
    await scenario.maintainer.review(pull, "Looking at it.")
    await scenario.maintainer.comment(pull, "/janitor run-ci 1234567")
    await scenario.maintainer.comment(pull, f"/janitor merge {held_head}")
    await scenario.maintainer.set_draft(pull, False)
    await wait_and_discard_writes(scenario)
    assert (pull.head_sha, await is_held(pull)) == (held_head, True)

    await scenario.maintainer.comment(pull, f"/janitor run-ci {held_head[:7]}")
    await wait_and_discard_writes(scenario)
    assert not pull.draft
    assert await count_skipped_commits(scenario.repo, pull.head_sha) == 0


@pytest.mark.parametrize("rule", [None, "required_signatures"])
async def test_repair_of_held_pull_keeps_one_hold_commit(scenario, rule):
    pull = await implement_issue(scenario, rule=rule)
    first_head = pull.head_sha

    await fix_pull(scenario, pull)
    await scenario.maintainer.comment(pull, f"/janitor run-ci {first_head}")
    await wait_and_discard_writes(scenario)
    assert await is_held(pull)
    assert await count_skipped_commits(scenario.repo, pull.head_sha) == 1

    await approve_pull(scenario, pull)
    assert not pull.draft
    assert await scenario.repo.read_file(pull.head, "README.md") == b"# Prices\n"
    assert await count_skipped_commits(scenario.repo, pull.head_sha) == 0


async def test_repair_after_release_is_held_again(scenario):
    pull = await implement_issue(scenario)
    await approve_pull(scenario, pull)

    await fix_pull(scenario, pull)

    assert await is_held(pull)


async def test_approval_during_repair_covers_only_approved_code(scenario):
    pull = await implement_issue(scenario)

    async def approve_and_wait(_):
        await scenario.maintainer.review(pull, event="APPROVE")
        await scenario.github.wait_until(lambda: not pull.draft)

    scenario.model.respond_once(
        "# Fix the pull", WriteFiles({"README.md": "# Prices\n"}), approve_and_wait, FIXED
    )
    await scenario.post_command("/janitor fix Rename the heading.", on=pull)
    await wait_and_discard_writes(scenario)

    assert await scenario.repo.read_file(pull.head, "README.md") == b"# Prices\n"
    assert await is_held(pull)


async def test_fix_in_outsiders_thread_holds_writers_pull(scenario):
    await scenario.create_repository(FILES, settings=SETTINGS)
    pull = await scenario.maintainer.open_pull("topic", {"README.md": "# Things\n"})
    await scenario.outsider.review(
        pull, "One remark.", comments=[("README.md", 1, "Rename the heading.")]
    )
    scenario.model.respond_once("# Fix the pull", WriteFiles({"README.md": "# Prices\n"}), FIXED)

    await scenario.maintainer.reply(pull.review_comments[0], "/janitor fix")
    await wait_and_discard_writes(scenario)
    assert await is_held(pull)

    await scenario.maintainer.comment(pull, f"/janitor run-ci {pull.head_sha}")
    await wait_and_discard_writes(scenario)
    assert not pull.draft
    assert await count_skipped_commits(scenario.repo, pull.head_sha) == 0


async def test_release_after_update_branch_keeps_merge_and_drops_marker(scenario):
    pull = await implement_issue(scenario)
    repo = scenario.repo
    await scenario.maintainer.push("main", {"NEWS": "1\n"})
    await merges.update_branch(
        pull, scenario.maintainer.account, await repo.git.merge_trees(*pull.base_and_head_shas)
    )
    await wait_and_discard_writes(scenario)
    assert pull.draft

    await approve_pull(scenario, pull)

    assert not pull.draft
    assert await repo.git.is_ancestor(repo.branches["main"], pull.head_sha)
    assert await repo.read_file(pull.head, "price.sh") == REFACTORED_PRICE.encode()
    assert await count_skipped_commits(repo, pull.head_sha) == 0


async def test_hold_commit_under_user_commit_needs_manual_removal(scenario):
    pull = await implement_issue(scenario)
    hold_commit = pull.head_sha
    pushed = await scenario.maintainer.push(pull.head, {"NEWS": "1\n"})

    await approve_pull(scenario, pull)

    assert (pull.head_sha, pull.draft) == (pushed, True)
    assert f"git rebase --onto {hold_commit}~ {hold_commit}" in pull.app_comments[-1].body


async def test_hold_with_force_pushes_forbidden_reports_failed_release(scenario):
    pull = await implement_issue(scenario, rule="non_fast_forward")

    await approve_pull(scenario, pull)

    assert await is_held(pull)
    assert "let the App bypass it" in pull.app_comments[-1].body


async def test_verify_ci_ignores_checks_while_held(scenario):
    pull = await implement_issue(scenario, "verify: ci\n")
    await scenario.repo.get_or_create_ci("license-bot").report_check(
        pull.head_sha, "license", "success"
    )
    await wait_and_discard_writes(scenario)
    assert await is_held(pull)

    await approve_pull(scenario, pull)
    assert pull.draft
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await wait_and_discard_writes(scenario)
    assert not pull.draft
