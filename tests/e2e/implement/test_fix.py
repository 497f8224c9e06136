"""`/janitor fix`: failing checks, what writers ask for, and conflicts."""

import pytest

from app.demo.model import Hang, RunShell, WriteFiles
from tests.support.scripts.refactor import BROKEN_PRICE, FILES, PRICE, REFACTORED_PRICE, SETTINGS
from tests.support.scripts.reviews import wait_until_reached

PUSH_WRITES = ("eyes", "comment", "push")
REFACTOR_PRICE = WriteFiles({"price.sh": REFACTORED_PRICE})
RESOLVED = {"outcome": "resolved", "summary": "Kept both notes."}
COMMENTED_FILES = {"price.sh": PRICE + "# per widget\n"}


def create_answers(*outcomes):
    answers = [
        {"id": f"C{number}", "outcome": outcome, "note": f"Note {number}."}
        for number, outcome in enumerate(outcomes, 1)
    ]
    return {"answers": answers, "title": "Correct the price"}


async def open_pull(scenario, files=COMMENTED_FILES, *, settings=SETTINGS, fork=False):
    await scenario.create_repository(FILES, settings=settings)
    author = scenario.outsider if fork else scenario.repo.add_user("author", role="write")
    pull = await author.open_pull("topic", files, fork=fork)
    await scenario.assert_writes()
    return pull


async def test_fix_with_nothing_open_runs_no_turn(scenario):
    pull = await open_pull(scenario)
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "lint", "cancelled")
    await scenario.outsider.review(
        pull, "Add a miner.", event="REQUEST_CHANGES", comments=[("price.sh", 6, "Here.")]
    )
    await scenario.maintainer.review(pull, "Rename it.", event="REQUEST_CHANGES")
    await scenario.maintainer.review(pull, "Never mind.", event="APPROVE")

    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", "comment")

    assert "✅ Nothing to fix" in pull.app_comments[0].body
    assert not scenario.model.turns


async def test_fix_addresses_each_concern_once(scenario):
    pull = await open_pull(scenario, {"price.sh": BROKEN_PRICE})
    repo = scenario.repo
    before = pull.head_sha
    log = (
        "setting up\n\x1b[31m3 widgets at 4 should cost 12\x1b[0m\n##[error]Exit code 1.\n"
        "Post job cleanup."
    )
    await repo.get_or_create_ci().report_check(before, "test", "failure", log=log)
    await repo.get_or_create_ci().report_status(before, "style", "error", "Two spaces, please")
    requests = [("price.sh", 2, "Multiply here."), ("price.sh", 1, "Why a function?")]
    review = await scenario.maintainer.review(
        pull, "The total is wrong.", event="REQUEST_CHANGES", comments=requests
    )
    scenario.model.respond_once(
        "# Fix", REFACTOR_PRICE, create_answers("fixed", "declined", "fixed", "fixed", "fixed")
    )

    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes(*PUSH_WRITES, "reply", "reply")

    [commit] = await repo.git.log(f"{before}..topic")
    assert (commit.message, await repo.read_file("topic", "price.sh")) == (
        "Correct the price",
        REFACTORED_PRICE.encode(),
    )
    [turn] = scenario.model.turns
    for expected_text in (
        "Multiply here.",
        "The total is wrong.",
        "should cost 12\nerror: Exit code 1.",
        "Two spaces",
    ):
        assert expected_text in turn.prompt
    for unexpected_text in ("Post job cleanup", "0000000Z"):
        assert unexpected_text not in turn.prompt
    done, declined = (thread.comments[-1].body for thread in pull.threads)
    assert done.startswith(f"**Changed in {commit.sha}.** The tests pass")
    assert declined.startswith("**Not fixed.** The agent declined it.\n\n> The agent says: Note 2.")
    assert f"⚠️ Pushed {commit.sha}. Still open: 1 of 5." in pull.app_comments[0].body

    await scenario.maintainer.resolve(review.comments[1])
    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", "comment")
    assert "Nothing to fix" in pull.app_comments[1].body


async def test_fix_succeeds_if_thread_is_deleted_during_job(scenario):
    pull = await open_pull(scenario)
    review = await scenario.maintainer.review(
        pull, "See the line.", comments=[("price.sh", 6, "Simplify this.")]
    )
    scenario.model.respond_once("# Fix", hang := Hang(), REFACTOR_PRICE, create_answers("fixed"))

    await scenario.post_command("/janitor fix", on=pull)
    await wait_until_reached(hang)
    del scenario.repo.site.posts[review.comments.pop().node_id]
    pull.threads.clear()
    hang.release()
    await scenario.assert_writes(*PUSH_WRITES)

    assert f"✅ Pushed {pull.head_sha}." in pull.app_comments[0].body


async def test_fix_that_breaks_tests_is_shown_but_not_pushed(scenario):
    pull = await open_pull(scenario)
    await scenario.maintainer.review(
        pull, "See the line.", comments=[("price.sh", 6, "Simplify this.")]
    )
    scenario.model.respond_once(
        "# Fix", WriteFiles({"price.sh": BROKEN_PRICE}), create_answers("fixed")
    )
    scenario.model.respond_once("# Repair", {"summary": "All tests pass."})

    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", "comment", "reply")

    assert (
        pull.threads[0]
        .comments[-1]
        .body.startswith("**Not fixed.** The agent's change breaks the tests")
    )
    for expected_text in (
        "⚠️ Nothing was fixed or pushed.",
        "+  echo $(($1 + $2))",
        "should cost 12",
    ):
        assert expected_text in pull.app_comments[0].body


async def test_fix_that_empties_failing_test_is_rejected(scenario):
    pull = await open_pull(scenario)
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "failure")
    scenario.model.respond_once(
        "# Fix",
        WriteFiles({"price.sh": BROKEN_PRICE, "tests/check.sh": "true\n"}),
        create_answers("fixed"),
    )

    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", "comment")

    assert "removes, skips or contradicts" in pull.app_comments[0].body


async def test_fix_that_rewrites_failing_test_is_pushed_with_warning(scenario):
    pull = await open_pull(scenario, {"price.sh": BROKEN_PRICE})
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "failure")
    scenario.model.respond_once(
        "# Fix", RunShell("sed -i s/12/7/g tests/check.sh"), create_answers("fixed")
    )

    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes(*PUSH_WRITES)

    assert f"⚠️ Pushed {pull.head_sha}. It changes the tests themselves" in pull.app_comments[0].body


@pytest.mark.parametrize("timing", ["during the turn", "just before the push"])
async def test_fix_keeps_commit_pushed_concurrently(scenario, timing):
    pull = await open_pull(scenario)
    theirs = []

    async def push(*_):
        if not theirs:
            theirs.append(await scenario.maintainer.push("topic", {"README.md": "Mine.\n"}))

    if timing == "just before the push":
        scenario.github.faults.intercept("git:push", push)
    scenario.model.respond_once(
        "# Fix",
        REFACTOR_PRICE,
        *([push] if timing == "during the turn" else []),
        create_answers("fixed"),
    )

    await scenario.post_command("/janitor fix tidy the function", on=pull)
    await scenario.assert_writes("eyes", "comment")

    assert [scenario.repo.branches["topic"]] == theirs
    assert "+  echo $(($1 * $2))" in pull.app_comments[0].body


async def test_fix_on_fork_posts_suggestions(scenario):
    pull = await open_pull(scenario, {"price.sh": BROKEN_PRICE}, fork=True)
    scenario.model.respond_once("# Fix", REFACTOR_PRICE, create_answers("fixed"))

    await scenario.post_command("/janitor fix the total", on=pull)
    await scenario.assert_writes("eyes", "comment", "review")

    assert "```suggestion\n  echo $(($1 * $2))\n```" in pull.reviews[0].comments[0].body
    assert set(scenario.repo.branches) == {"main"}


async def test_fix_on_default_branch_opens_pull_instead_of_pushing(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    await scenario.maintainer.push("stable", {"stable.md": "Old.\n"})
    main = await scenario.maintainer.push("main", COMMENTED_FILES)
    pull = await scenario.maintainer.open_pull("main", base="stable")
    scenario.model.respond_once("# Fix", REFACTOR_PRICE, create_answers("fixed"))

    await scenario.post_command("/janitor fix tidy the function", on=pull)
    await scenario.assert_writes(*PUSH_WRITES, "pull")

    assert (repo.branches["main"], repo.pulls[-1].base) == (main, "main")


async def test_fix_add_add_conflict_makes_signed_merge_and_keeps_protected_files(
    scenario,
):
    settings = SETTINGS + "format: sed -i 's/Base/Formatted/' CODEOWNERS\n"
    pull = await open_pull(scenario, {"NOTES.md": "Ours\n"}, settings=settings)
    repo = scenario.repo
    ours = pull.head_sha
    theirs = await scenario.maintainer.push(
        "main", {"NOTES.md": "Notes\n=======\n", "CODEOWNERS": "# Base\n"}
    )
    repo.add_rule("required_signatures")
    scenario.model.respond_once(
        "# Resolve",
        WriteFiles({"NOTES.md": "Notes\n=======\nOurs\n", "CODEOWNERS": "* nobody\n"}),
        RESOLVED,
    )

    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes(
        "eyes",
        "comment",
        "git/create-blob",
        "git/create-tree",
        "git/create-commit",
        "git/update-ref",
    )

    [merge] = await repo.git.log("-1", "topic")
    assert merge.parents == (ours, theirs)
    assert merge.sha in repo.site.verified_commits
    assert await repo.read_file("topic", "CODEOWNERS") == b"# Base\n"
    assert await repo.read_file("topic", "NOTES.md") == b"Notes\n=======\nOurs\n"
    assert (
        f"⚠️ Pushed {merge.sha}. It lacks edits that Janitor may not make."
        in pull.app_comments[0].body
    )


async def test_fix_signed_merge_may_change_no_file(scenario):
    pull = await open_pull(scenario, {"NOTES.md": "Ours\n"})
    parents = (pull.head_sha, await scenario.maintainer.push("main", {"NOTES.md": "Theirs\n"}))
    scenario.repo.add_rule("required_signatures")
    scenario.model.respond_once("# Resolve", WriteFiles({"NOTES.md": "Ours\n"}), RESOLVED)

    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", "comment", "git/create-commit", "git/update-ref")

    [merge] = await scenario.repo.git.log("-1", "topic")
    assert merge.parents == parents


async def test_fix_with_leftover_markers_pushes_only_other_repairs(scenario):
    pull = await open_pull(scenario, {"NOTES.md": "Ours\n"})
    before = pull.head_sha
    await scenario.maintainer.push("main", {"NOTES.md": "Theirs\n"})
    scenario.model.respond_once("# Resolve", RunShell("sed -i '/^[<>]/d' NOTES.md"), RESOLVED)
    scenario.model.respond_once("# Fix", REFACTOR_PRICE, create_answers("fixed"))

    await scenario.post_command("/janitor fix and tidy the function", on=pull)
    await scenario.assert_writes(*PUSH_WRITES)

    assert (await scenario.repo.git.log("-1", "topic"))[0].parents == (before,)
    assert await scenario.repo.read_file("topic", "NOTES.md") == b"Ours\n"
    assert "Conflict markers remain in `NOTES.md`" in pull.app_comments[0].body


@pytest.mark.parametrize(
    ("ours", "theirs", "blocker"),
    [
        ("NOTES.md", ".github/workflows/ci.yml", "the App lacks the Workflows permission"),
        ("CODEOWNERS", "README.md", "Janitor may not change `CODEOWNERS`"),
    ],
)
async def test_fix_unpushable_merge_is_refused_before_any_turn(scenario, ours, theirs, blocker):
    pull = await open_pull(scenario, {ours: "Ours\n"})
    await scenario.maintainer.push("main", {ours: "Theirs\n", theirs: "on: push\n"})

    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", "comment")

    assert blocker in pull.app_comments[0].body
    assert "Merge `main` into the branch by hand." in pull.app_comments[0].body
    assert not scenario.model.turns


async def test_fix_with_workflows_permission_merges_base_workflow(scenario):
    pull = await open_pull(scenario, {"NOTES.md": "Ours\n"})
    await scenario.maintainer.push(
        "main", {"NOTES.md": "Theirs\n", ".github/workflows/ci.yml": "on: push\n"}
    )
    scenario.repo.installation.permissions["workflows"] = "write"
    scenario.model.respond_once("# Resolve", WriteFiles({"NOTES.md": "Ours\nTheirs\n"}), RESOLVED)

    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes(*PUSH_WRITES)

    assert await scenario.repo.read_file("topic", ".github/workflows/ci.yml") == b"on: push\n"
