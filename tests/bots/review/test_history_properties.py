"""For generated histories, every merged line was reviewed or approved. Git is the oracle."""

from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import HealthCheck, Phase, example, given, settings, strategies

from app.demo.github.activity.pulls import start_test_merge
from tests.support.oracles.review_oracle import (
    approve_pull,
    find_unread_changes,
    find_unread_merged_content,
    parse_prompt_diff,
    waive_pull,
)
from tests.support.repositories.pull_histories import (
    BASE_PUSHES,
    FIRST_EDITS,
    ROOT_FILES,
    STEPS,
    PullHistoryGenerator,
)
from tests.support.repositories.topic_branch import TopicBranch
from tests.support.scripts.merges import list_gate_comments, request_merge, wait_for_next_second
from tests.support.scripts.reviews import script_review

HYPOTHESIS_SETTINGS = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
MERGE_ALL = "merge: {policy: all, wait_for_checks: 0}\nreview: {debounce: 0}\n"
WRITER_STEPS = {"approve": approve_pull, "waive": waive_pull}


@settings(HYPOTHESIS_SETTINGS, max_examples=30)
@given(
    BASE_PUSHES,
    FIRST_EDITS,
    strategies.lists(strategies.lists(STEPS, min_size=1, max_size=2), min_size=2, max_size=4),
)
@example("push_base_source", "edit_vendored", [["unvendor"], ["force move_hunk", "edit_source"]])
@example("shift_lines", "edit_binary", [["make_text"], ["rewind_base"]])
async def test_incremental_review_any_history_shows_every_line_not_listed_as_unread(
    base_step, first_edit, rounds
):
    history = PullHistoryGenerator(base_step, first_edit)
    with TemporaryDirectory() as directory:
        branch = TopicBranch(Path(directory), ROOT_FILES)
        repo = branch.repo
        commits = [repo.head]
        seen_changes = []
        last_review = None
        for pushes in (
            history.initial_pushes,
            *([*map(history.apply_step, steps)] for steps in rounds),
        ):
            for push in pushes:
                repo.git(
                    "switch", "--quiet", "--force-create", push.branch, commits[push.parent_index]
                )
                commits.append(repo.commit(push.files))
            repo.switch("topic")

            shown, last_review = await branch.review_since(last_review)

            seen_changes += parse_prompt_diff("".join(file.numbered_text for file in shown.files))
            merged_tree = repo.git("merge-tree", "--write-tree", "main", "topic")
            messages = find_unread_changes(repo.git, f"main..{merged_tree}", seen_changes)
            assert {
                message.partition(":")[0] for message in messages
            } == last_review.content.unread.keys(), messages


# Each example takes seconds, so a failure is reported without shrinking.
@settings(HYPOTHESIS_SETTINGS, max_examples=4, phases=[Phase.explicit, Phase.generate])
@given(
    BASE_PUSHES,
    FIRST_EDITS,
    strategies.lists(STEPS | strategies.sampled_from([*WRITER_STEPS]), min_size=2, max_size=5),
)
@example("push_base_source", "edit_source", ["shift_lines", "force move_hunk"])
@example("push_base_lock", "edit_source", ["approve", "waive", "rewind_base"])
async def test_gate_any_history_merges_only_content_that_was_read(
    harness, base_step, first_edit, steps
):
    history = PullHistoryGenerator(base_step, first_edit)
    async with harness.start_scenario() as scenario:
        script_review(scenario.model)
        repo = await scenario.create_repository(ROOT_FILES, settings=MERGE_ALL)
        writer = repo.add_user("colleague", role="write")
        commits = [repo.branches["main"]]

        async def apply_push(push):
            start = commits[push.parent_index]
            commits.append(
                await scenario.maintainer.push(push.branch, push.files, start=start, force=True)
            )

        for push in history.initial_pushes:
            await apply_push(push)
        pull = await scenario.maintainer.open_pull("topic", body="/janitor review")
        for step in steps:
            await scenario.wait_until_idle()
            if step in WRITER_STEPS:
                await wait_for_next_second()
                await WRITER_STEPS[step](writer, pull)
            else:
                await apply_push(history.apply_step(step))

        await merge_with_minimal_approval(scenario, pull, writer)

        assert find_unread_merged_content(pull, scenario.model.turns) == []
        scenario.take_new_writes()


async def merge_with_minimal_approval(scenario, pull, writer):
    """Do only what the gate asks for. An approval covers everything, so it would hide a gap."""
    start_test_merge(pull)  # Otherwise the gate waits for `mergeable` on a timer.
    await scenario.github.wait_until(
        lambda: pull.merges_cleanly[pull.base_and_head_shas] is not None
    )
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.wait_until_idle()
    if not pull.merged:
        await scenario.post_command("/janitor review", on=pull)
        await scenario.wait_until_idle()
    if not pull.merged and "did not read" in list_gate_comments(pull)[-1]:
        await wait_for_next_second()
        await approve_pull(writer, pull)
        await scenario.wait_until_idle()
    if not pull.merged:
        assert "force-pushed off `main`" in list_gate_comments(pull)[-1]
        await wait_for_next_second()
        await request_merge(scenario, pull)
    assert pull.merged, list_gate_comments(pull)
