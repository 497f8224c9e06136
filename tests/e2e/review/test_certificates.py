"""A certificate, a waiver, an approval and a merge command each cover exact content."""

import json

import pytest

from app.demo.github import FileWithMode
from app.demo.github.state.records import SimulatedProtection
from app.demo.model import Hang
from tests.support.oracles.review_oracle import approve_pull, find_unread_merged_content
from tests.support.repositories.repeated_source import render_handlers
from tests.support.scripts import releases
from tests.support.scripts.merges import (
    MANUAL_MERGE_SETTINGS,
    PLAIN_FILES,
    list_gate_comments,
    request_merge,
    wait_for_next_second,
    waive_reviews,
)
from tests.support.scripts.reviews import (
    UNTESTED_RESULT,
    build_investigation,
    extract_file_paths,
    get_review_result,
    list_review_checks,
    open_labelled_pull,
    script_review,
    wait_until_reached,
)

MERGE_ALL = "merge: {policy: all, wait_for_checks: 0}\n"
AUTO_REVIEW_AND_MERGE = MERGE_ALL + "review: {auto: true, debounce: 0}\n"
CHANGE = {"b.txt": "two\n"}
EXPIRED_RESULT = "does not cover the diff from the current merge base"


async def wait_and_accept_writes(scenario):
    """Wait until the service is idle, and accept all its writes without checking them."""
    await scenario.wait_until_idle()
    scenario.take_new_writes()


async def wait_until(scenario, condition):
    await scenario.github.wait_until(condition)
    await wait_and_accept_writes(scenario)


async def pass_ci(scenario, pull):
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await wait_and_accept_writes(scenario)


async def open_pull_on_extra_commit(scenario, settings, extra_files=None, files=CHANGE, **options):
    """Return a pull request with pending CI, and a coroutine function that rewinds its base."""
    script_review(scenario.model)
    repo = await scenario.create_repository(PLAIN_FILES, settings=settings)
    first_commit = repo.branches["main"]
    await scenario.maintainer.push("main", extra_files or {"secret.txt": "password\n"})
    pull = await scenario.maintainer.open_pull("topic", files, **options)
    await repo.get_or_create_ci().report_check(pull.head_sha, "test", None)
    await wait_and_accept_writes(scenario)

    async def rewind_base():
        await scenario.maintainer.push(
            "main", {"NEWS": "Rewritten.\n"}, start=first_commit, force=True
        )

    return pull, rewind_base


@pytest.mark.parametrize(
    "files",
    [
        {"api.py": render_handlers("list_items"), "uv.lock": "two\n"},
        {"api.py": render_handlers("delete_item")},
    ],
    ids=["lock file", "moved hunk"],
)
async def test_certificate_outsider_force_push_with_the_same_patch_text_lapses(scenario, files):
    script_review(scenario.model)
    change = {"api.py": render_handlers("list_items")}
    pull = await open_labelled_pull(
        scenario, change, base={"api.py": render_handlers()}, by="outsider", fork=True
    )
    await scenario.assert_writes("check")

    await scenario.outsider.push("topic", files, fork=True, force=True)
    await scenario.assert_writes("check")

    assert get_review_result(pull)[0] == "action_required"


async def test_certificate_rewound_base_turns_the_check_red_without_a_session(scenario):
    pull, rewind_base = await open_pull_on_extra_commit(scenario, "", body="/janitor review")
    assert get_review_result(pull) == UNTESTED_RESULT

    await rewind_base()
    await wait_and_accept_writes(scenario)

    assert get_review_result(pull)[0] == "action_required"
    assert EXPIRED_RESULT in get_review_result(pull)[1]
    assert len(scenario.model.turns) == 1


async def test_certificate_ordinary_push_to_the_base_writes_nothing(scenario):
    pull, _ = await open_pull_on_extra_commit(scenario, AUTO_REVIEW_AND_MERGE)

    await scenario.maintainer.push("main", {"NEWS": "More.\n"})
    await scenario.assert_writes()

    assert get_review_result(pull) == UNTESTED_RESULT


async def test_certificate_base_gaining_part_of_the_change_carries_over_without_a_session(scenario):
    script_review(scenario.model)
    await scenario.create_repository(PLAIN_FILES)
    lower = await scenario.maintainer.open_pull("lower", {"c.txt": "three\n"})
    await scenario.maintainer.push("topic", CHANGE, start="lower")
    pull = await scenario.maintainer.open_pull("topic", body="/janitor review")
    await wait_and_accept_writes(scenario)

    await scenario.maintainer.merge(lower)
    await scenario.assert_writes("check", "check")

    assert (get_review_result(pull), len(scenario.model.turns)) == (UNTESTED_RESULT, 1)


async def test_gate_base_rewound_during_its_own_update_ends_the_command(scenario):
    pull, rewind_base = await open_pull_on_extra_commit(
        scenario, MANUAL_MERGE_SETTINGS, body="/janitor review"
    )
    scenario.repo.protections["main"] = SimulatedProtection(checks=("test",), strict=True)
    await scenario.maintainer.push("main", {"a.txt": "moved\n"})
    await pass_ci(scenario, pull)
    scenario.github.faults.intercept("pulls/update-branch", rewind_base)

    await request_merge(scenario, pull)
    await wait_until(scenario, lambda: any("⏹️" in body for body in list_gate_comments(pull)))
    await pass_ci(scenario, pull)

    assert await scenario.repo.read_file("topic", "NEWS") is not None
    assert not pull.merged


async def test_review_base_rewound_during_the_turn_reads_the_restored_file(scenario):
    pull, rewind_base = await open_pull_on_extra_commit(scenario, "review: {debounce: 0}\n")
    hang = Hang()
    scenario.model.respond_once("# Investigate", hang, build_investigation())
    await scenario.maintainer.label(pull, "janitor:review")
    await wait_until_reached(hang)

    await rewind_base()
    hang.release()
    await wait_and_accept_writes(scenario)

    assert [extract_file_paths(turn.prompt) for turn in scenario.model.turns] == [
        ["b.txt"],
        ["secret.txt"],
    ]
    assert get_review_result(pull) == UNTESTED_RESULT


async def test_gate_commit_removed_from_the_base_needs_a_command_even_after_a_push(scenario):
    pull, rewind_base = await open_pull_on_extra_commit(scenario, AUTO_REVIEW_AND_MERGE)
    removed_commit = scenario.repo.branches["main"]
    await rewind_base()
    await wait_and_accept_writes(scenario)
    await scenario.maintainer.push("topic", {"c.txt": "three\n"})
    await pass_ci(scenario, pull)

    assert not pull.merged
    assert f"It would restore {removed_commit}" in list_gate_comments(pull)[-1]

    await scenario.maintainer.push("topic", CHANGE, force=True)
    await pass_ci(scenario, pull)
    await wait_until(scenario, lambda: pull.merged)
    assert await scenario.repo.read_file("main", "secret.txt") is None


async def test_gate_rewind_without_a_webhook_ends_the_command(scenario):
    pull, rewind_base = await open_pull_on_extra_commit(
        scenario, MANUAL_MERGE_SETTINGS, body="/janitor review"
    )
    await request_merge(scenario, pull)

    async with scenario.github.webhooks.hold_deliveries() as deliveries:
        await rewind_base()
        deliveries.clear()
    await pass_ci(scenario, pull)

    assert not pull.merged
    assert "The merge base of" in list_gate_comments(pull)[-1]


async def test_waiver_rewound_base_lapses_until_it_is_given_again(scenario):
    pull, rewind_base = await open_pull_on_extra_commit(scenario, MANUAL_MERGE_SETTINGS)
    await waive_reviews(scenario, pull)

    await rewind_base()
    await wait_and_accept_writes(scenario)
    assert EXPIRED_RESULT in get_review_result(pull)[1]

    await waive_reviews(scenario, pull)
    assert get_review_result(pull) == ("success", "Waived by maintainer, not certified.")


async def test_merge_group_rewind_without_a_webhook_fails(scenario):
    pull, rewind_base = await open_pull_on_extra_commit(scenario, "review: {debounce: 0}\n")
    await waive_reviews(scenario, pull)
    scenario.repo.protections["main"] = SimulatedProtection(checks=("janitor/review",))
    async with scenario.github.webhooks.hold_deliveries() as deliveries:
        await rewind_base()
        deliveries.clear()

    group_head = await scenario.maintainer.enqueue(pull)
    await wait_and_accept_writes(scenario)

    assert get_review_result(pull, group_head)[0] == "action_required"


async def test_gate_unread_content_is_named_and_merges_after_an_approval(scenario):
    files = CHANGE | {
        "uv.lock": "two\n",
        "logo.png": b"\0",
        "core": FileWithMode("b" * 40, "160000"),
    }
    pull, _ = await open_pull_on_extra_commit(scenario, AUTO_REVIEW_AND_MERGE, files=files)
    await pass_ci(scenario, pull)
    assert not pull.merged
    assert "The review did not read `core`, `logo.png`, `uv.lock`." in list_gate_comments(pull)[-1]

    await approve_pull(scenario.repo.add_user("colleague", role="write"), pull)
    await wait_until(scenario, lambda: pull.merged)

    assert find_unread_merged_content(pull, scenario.model.turns) == []


async def test_gate_approval_before_a_retarget_does_not_cover_what_the_new_base_adds(scenario):
    script_review(scenario.model)
    await scenario.create_repository(PLAIN_FILES, settings=AUTO_REVIEW_AND_MERGE)
    await scenario.maintainer.push("lower", {"uv.lock": "two\n"})
    pull = await scenario.maintainer.open_pull("topic", CHANGE, base="lower")
    await approve_pull(scenario.repo.add_user("colleague", role="write"), pull)
    await pass_ci(scenario, pull)
    await wait_for_next_second()

    await scenario.maintainer.retarget(pull, "main")
    await wait_and_accept_writes(scenario)

    assert not pull.merged
    assert "The review did not read `uv.lock`." in list_gate_comments(pull)[-1]


@pytest.mark.parametrize(("rounds", "expected_turn_count"), [(1, 1), (2, 2)])
async def test_gate_certificate_stored_without_content_is_checked_again(
    scenario, rounds, expected_turn_count
):
    pull, _ = await open_pull_on_extra_commit(
        scenario, AUTO_REVIEW_AND_MERGE, files=CHANGE | {"logo.png": b"\0"}
    )
    condition = f"repository_id = {scenario.repo.id} AND kind = 'reviews'"
    [(stored,)] = scenario.query(f"SELECT value FROM record WHERE {condition}")
    record = json.loads(stored)
    del record["base_state"], record["reading"]["content"]
    record["reading"]["rounds"] = rounds
    with scenario._connect("janitor.db") as database:
        database.execute(f"UPDATE record SET value = '{json.dumps(record)}' WHERE {condition}")
        database.commit()

    await pass_ci(scenario, pull)

    assert (get_review_result(pull), len(scenario.model.turns)) == (
        UNTESTED_RESULT,
        expected_turn_count,
    )
    assert "The review did not read `logo.png`." in list_gate_comments(pull)[-1]


async def test_check_head_shared_with_an_uncertified_pull_request_does_not_pass(scenario):
    script_review(scenario.model)
    repo = await scenario.create_repository(PLAIN_FILES)
    repo.protections["main"] = SimulatedProtection(checks=("janitor/review",))
    await scenario.maintainer.push("lower", {"unread.py": "x = 1\n"})
    small = await scenario.maintainer.open_pull("topic", CHANGE, base="lower")
    large = await scenario.maintainer.open_pull("topic")
    await wait_and_accept_writes(scenario)

    await scenario.post_command("/janitor review", on=small)
    await wait_and_accept_writes(scenario)
    assert list_review_checks(large)[-1].conclusion == "action_required"
    assert f"also the head of #{large.number}" in list_review_checks(large)[-1].title

    await scenario.post_command("/janitor review", on=large)
    await wait_and_accept_writes(scenario)
    assert get_review_result(large) == UNTESTED_RESULT


async def test_gate_hold_removed_by_the_triage_role_still_blocks(scenario):
    pull, _ = await open_pull_on_extra_commit(scenario, AUTO_REVIEW_AND_MERGE)
    await scenario.maintainer.label(pull, "janitor:hold")
    await pass_ci(scenario, pull)

    await scenario.repo.add_user("triager", role="triage").unlabel(pull, "janitor:hold")
    await wait_and_accept_writes(scenario)

    assert not pull.merged
    assert "`janitor:hold` was removed by `triager`" in list_gate_comments(pull)[-1]


async def test_gate_target_of_a_protected_symlink_needs_a_command(scenario):
    linked = {
        "AGENTS.md": FileWithMode("docs/rules.md", "120000"),
        "docs/rules.md": "Be careful.\n",
    }
    pull, _ = await open_pull_on_extra_commit(
        scenario, AUTO_REVIEW_AND_MERGE, linked, {"docs/rules.md": "Be quick.\n"}
    )

    await pass_ci(scenario, pull)

    assert not pull.merged
    assert "It changes the protected `docs/rules.md`." in list_gate_comments(pull)[-1]


async def test_gate_release_preparation_with_a_lock_file_merges_without_an_approval(scenario):
    lock_file = (
        'version = 1\n\n[[package]]\nname = "widgets"\nversion = "1.2.0"\n'
        'source = { editable = "." }\n'
    )
    config = (
        releases.format_release_settings()
        + "merge: {policy: bot, wait_for_checks: 0}\nreview: {auto: true}\n"
    )
    repo = await releases.create_released_repository(
        scenario, releases.PACKAGE | {"uv.lock": lock_file}, config
    )
    await releases.push_to_main(scenario, "fix: round half up")
    await scenario.post_command("/janitor release")
    await wait_and_accept_writes(scenario)
    [pull] = repo.pulls

    await pass_ci(scenario, pull)
    await wait_until(scenario, lambda: pull.merged)

    assert b'version = "1.2.1"' in await repo.read_file("main", "uv.lock")
