"""How findings and the certificate change as a pull request is updated."""

import asyncio

from app.demo.model import Hang
from tests.support.scripts.reviews import (
    BLOCKED_RESULT,
    BUG,
    BUGGY_CART,
    CLEAN_RESULT,
    FIXED_CART,
    PROJECT,
    REPRODUCTION,
    build_finding,
    build_investigation,
    extract_blocks,
    extract_concern_ids,
    extract_file_paths,
    get_review_result,
    list_review_checks,
    open_labelled_pull,
    render_numbered_lines,
    script_review,
    wait_until_reached,
)


async def test_finding_is_tracked_across_pushes_until_test_passes(
    scenario,
):
    script_review(scenario.model, BUG | {"reproduction": REPRODUCTION})
    pull = await open_labelled_pull(scenario, {"cart.py": BUGGY_CART, "other.py": "x = 1\n"})
    await scenario.assert_writes("check", "review")

    script_review(scenario.model, BUG | {"line": 5, "title": "Skips an item"}, earlier="open")
    await scenario.maintainer.push("topic", {"cart.py": "\n" + BUGGY_CART})
    await scenario.assert_writes("check")
    again = scenario.model.turns[-1]
    assert (extract_file_paths(again.prompt), extract_concern_ids(again.prompt)) == (
        ["cart.py"],
        ["F1"],
    )
    assert "prices[1:]" not in extract_blocks(again.prompt, "diff")[0]
    assert get_review_result(pull) == BLOCKED_RESULT
    assert list_review_checks(pull)[0].annotations[0]["start_line"] == 5

    script_review(scenario.model, earlier="resolved")
    await scenario.maintainer.push("topic", {"cart.py": BUGGY_CART.replace("[1:]", "[1::]")})
    await scenario.assert_writes("check")
    assert get_review_result(pull) == BLOCKED_RESULT
    assert "Its reproduction still fails." in list_review_checks(pull)[0].summary

    await scenario.maintainer.push("topic", {"cart.py": FIXED_CART})
    await scenario.assert_writes("check", "reply", "mutation")
    assert get_review_result(pull) == CLEAN_RESULT
    assert pull.threads[0].resolved
    reason = f"**Resolved in {pull.head_sha}.** As the code shows."
    assert pull.threads[0].comments[-1].body.startswith(reason)


async def test_review_result_is_reused_only_for_identical_patch(
    scenario,
):
    guarded = {"a.py": "if ready:\n    prepare()\n    launch()\n"}
    script_review(scenario.model)
    pull = await open_labelled_pull(scenario, guarded)
    await scenario.assert_writes("check")

    async def rebase(files, note):
        await scenario.maintainer.push("main", {"NEWS": note})
        await scenario.maintainer.push("topic", files, force=True)

    await rebase(guarded, "one")
    await scenario.assert_writes("check")
    assert (get_review_result(pull), len(scenario.model.turns)) == (CLEAN_RESULT, 1)

    unguarded = {"a.py": guarded["a.py"].replace("    launch", "launch")}
    script_review(scenario.model, build_finding("Launches when not ready", "a.py", 3))
    await rebase(unguarded, "two")
    await scenario.assert_writes("check", "review")
    assert extract_file_paths(scenario.model.turns[1].prompt) == ["a.py"]

    await rebase(unguarded, "three")
    await scenario.assert_writes("check")
    assert (get_review_result(pull), len(scenario.model.turns)) == (BLOCKED_RESULT, 3)


async def test_threshold_rises_on_reviewed_lines_unless_full(scenario):
    def build_minor_findings(round_number, old, new):
        locations = {"old": old, "new": new}
        return [
            build_finding(f"{round_number}{age}{severity}", "a.py", line + offset, severity)
            for age, line in locations.items()
            for offset, severity in enumerate(("P3", "P2", "P1"))
        ]

    def list_posted_findings():
        return {
            comment.body.partition("\n")[0].split()[-1] for comment in pull.reviews[-1].comments
        }

    script_review(scenario.model, build_finding("Untidy", "a.py", 1, "P3"))
    pull = await open_labelled_pull(scenario, {"a.py": render_numbered_lines(30)})
    await scenario.assert_writes("check", "review")
    assert get_review_result(pull) == ("success", "Nothing blocks, with 1 minor finding.")

    script_review(scenario.model, *build_minor_findings(2, 5, 31), earlier="open")
    await scenario.maintainer.push("topic", {"a.py": render_numbered_lines(33)})
    await scenario.assert_writes("check", "review")
    assert list_posted_findings() == {"2oldP2", "2oldP1", "2newP2", "2newP1"}

    script_review(scenario.model, *build_minor_findings(3, 10, 34), earlier="open")
    await scenario.maintainer.push("topic", {"a.py": render_numbered_lines(36)})
    await scenario.assert_writes("check", "review")
    assert list_posted_findings() == {"3oldP1", "3newP2", "3newP1"}

    await scenario.post_command("/janitor review --full", on=pull)
    await scenario.assert_writes("eyes", "check", "review")
    assert list_posted_findings() == {"3oldP2"}


async def test_dismiss_updates_check_and_applies_to_later_reviews(scenario):
    script_review(scenario.model, BUG, earlier="open")
    pull = await open_labelled_pull(scenario)
    await scenario.assert_writes("check", "review")
    [comment] = pull.review_comments

    await scenario.outsider.reply(comment, "/janitor dismiss")
    await scenario.assert_writes("reply")
    await scenario.post_command("/janitor dismiss", on=pull)
    await scenario.assert_writes("eyes", "comment")
    assert "not the thread of a finding" in pull.app_comments[-1].body
    assert get_review_result(pull) == BLOCKED_RESULT

    await scenario.maintainer.reply(comment, "/janitor dismiss The first entry is a header.")
    await scenario.assert_writes("eyes", "mutation", "check")
    assert (get_review_result(pull), len(scenario.model.turns), comment.thread.resolved) == (
        CLEAN_RESULT,
        2,
        True,
    )

    other = await scenario.maintainer.open_pull(
        "other", {"cart.py": BUGGY_CART}, body="/janitor review"
    )
    await scenario.assert_writes("eyes", "check")
    assert (
        "The first entry is a header."
        in extract_blocks(scenario.model.turns[-1].prompt, "dismissed findings")[0]
    )
    assert get_review_result(other) == CLEAN_RESULT


async def test_reviewer_can_dismiss_finding_only_after_reply(scenario):
    script_review(scenario.model, BUG)
    pull = await open_labelled_pull(scenario)
    await scenario.assert_writes("check", "review")

    script_review(scenario.model, earlier="dismissed")
    await scenario.post_command("/janitor review --full", on=pull)
    await scenario.assert_writes("eyes", "check")
    assert get_review_result(pull) == BLOCKED_RESULT

    await scenario.outsider.reply(pull.review_comments[0], "Callers always pass a header first.")
    await scenario.assert_writes()
    await scenario.maintainer.click_button(list_review_checks(pull)[-1])
    await scenario.assert_writes("check", "reply", "mutation")
    label = "reply by outsider, who is not a maintainer"
    assert extract_blocks(scenario.model.turns[-1].prompt, label) == [
        "Callers always pass a header first."
    ]
    assert get_review_result(pull) == CLEAN_RESULT


async def test_concern_by_writer_expires_certificate_until_decided(scenario):
    script_review(scenario.model)
    pull = await open_labelled_pull(scenario, {"cart.py": FIXED_CART})
    await scenario.assert_writes("check")

    await scenario.outsider.review(
        pull, "No.", event="REQUEST_CHANGES", comments=[("cart.py", 4, "Ugly.")]
    )
    await scenario.repo.add_user("approver", role="write").review(pull, event="APPROVE")
    await scenario.maintainer.comment(pull, "Thanks!")
    await scenario.assert_writes()

    colleague = scenario.repo.add_user("colleague", role="write")
    objection = await colleague.review(
        pull, "Why?", event="REQUEST_CHANGES", comments=[("cart.py", 4, "It copies.")]
    )
    await scenario.assert_writes("check")
    assert (get_review_result(pull), len(scenario.model.turns)) == (
        ("failure", "2 open concerns."),
        1,
    )

    thread = f"C{objection.comments[0].id}"
    request = f"R{objection.id}"
    await scenario.outsider.resolve(objection.comments[0])
    scenario.model.respond_once("# Investigate", {"files": []})
    decisions = [
        {"id": name, "state": "dismissed", "reason": "Taste."} for name in (thread, request)
    ]
    scenario.model.respond_once("# Complete your answer", {"files": [], "earlier": decisions})
    await scenario.maintainer.click_button(list_review_checks(pull)[-1])
    await scenario.assert_writes("check")
    assert extract_concern_ids(scenario.model.turns[1].prompt) == [thread, request]
    assert get_review_result(pull) == ("failure", "1 open concern."), (
        "a request for changes is not the reviewer's to dismiss"
    )

    await colleague.review(pull, event="APPROVE")
    await scenario.maintainer.click_button(list_review_checks(pull)[-1])
    await scenario.assert_writes("check")
    assert (get_review_result(pull), len(scenario.model.turns)) == (CLEAN_RESULT, 3)


async def test_review_keeps_concurrent_writer_overrides(scenario):
    script_review(scenario.model, BUG)
    pull = await open_labelled_pull(scenario)
    await scenario.assert_writes("check", "review")
    scenario.model.respond_once(
        "# Investigate", hang := Hang(), build_investigation(earlier="open")
    )
    await scenario.maintainer.push("topic", {"more.py": "x = 1\n"})
    await wait_until_reached(hang)

    await scenario.maintainer.review(pull, "One thing.", comments=[("more.py", 1, "Unused.")])
    await scenario.maintainer.reply(pull.review_comments[0], "/janitor dismiss")
    await scenario.github.wait_until(lambda: pull.threads[0].resolved)
    hang.release()
    await scenario.assert_writes("check", "eyes", "mutation", "mutation")

    assert get_review_result(pull) == ("failure", "1 open concern.")


async def test_review_edit_or_retarget_replaces_passing_check(scenario):
    await scenario.create_repository(PROJECT, settings="review: {debounce: 0}")
    script_review(scenario.model)
    pull = await scenario.maintainer.open_pull(
        "topic", {"cart.py": FIXED_CART}, body="Copies the list."
    )
    await scenario.post_command("/janitor review", on=pull)
    await scenario.assert_writes("eyes", "check")

    await scenario.maintainer.edit(pull, "Copies  the list.\r\n")
    await scenario.assert_writes()
    await scenario.maintainer.edit(pull, "Also adds tax.")
    await scenario.assert_writes("check")
    assert get_review_result(pull) == (
        "action_required",
        "Not reviewed. No review was requested for this revision.",
    )
    await scenario.maintainer.edit(pull, "Copies the list.")
    await scenario.assert_writes("check")
    assert (get_review_result(pull), len(scenario.model.turns)) == (CLEAN_RESULT, 1)

    await scenario.maintainer.label(pull, "janitor:review")
    await scenario.assert_writes("check")
    await scenario.maintainer.push("next", {"next.txt": "x\n"})
    await scenario.maintainer.retarget(pull, "next")
    await scenario.assert_writes("check")
    assert "base branch has changed" in scenario.model.turns[1].prompt


async def test_review_description_edited_midway_keeps_findings_uncertified(
    scenario,
):
    await scenario.create_repository(PROJECT)
    script_review(scenario.model)
    scenario.model.respond_once(
        "# Investigate", hang := Hang(), build_investigation(BUG | {"severity": "P3"})
    )
    pull = await scenario.maintainer.open_pull(
        "topic", {"cart.py": BUGGY_CART}, body="/janitor review"
    )
    await wait_until_reached(hang)

    async with scenario.github.webhooks.hold_deliveries():
        await scenario.maintainer.edit(pull, "Something else.")
        hang.release()
        await scenario.assert_writes("eyes", "check", "review")
        assert get_review_result(pull) == (
            "action_required",
            "Not reviewed. The description changed during the review.",
        )
    await scenario.assert_writes("check")
    assert get_review_result(pull)[0] == "action_required"


async def test_waive_applies_only_to_intended_revision(scenario):
    script_review(scenario.model, BUG, earlier="open")
    pull = await open_labelled_pull(scenario)
    await scenario.assert_writes("check", "review")
    await scenario.maintainer.unlabel(pull, "janitor:review")

    async with scenario.github.webhooks.hold_deliveries():
        await scenario.maintainer.comment(pull, "/janitor waive Looks harmless.")
        await scenario.maintainer.push("topic", {"sneaked.py": "x = 1\n"})
    await scenario.assert_writes("eyes", "comment")
    assert f"The head is now {pull.head_sha[:7]}" in pull.app_comments[0].body
    assert not list_review_checks(pull)

    await asyncio.sleep(1)  # GitHub's times are whole seconds
    await scenario.maintainer.comment(pull, "/janitor waive The release cannot wait.")
    await scenario.assert_writes("eyes", "check")
    assert get_review_result(pull) == ("success", "Waived by maintainer, not certified.")
    assert "The release cannot wait." in list_review_checks(pull)[0].summary

    await scenario.maintainer.push("topic", {"later.py": "x = 1\n"})
    await scenario.post_command("/janitor review", on=pull)
    await scenario.assert_writes("eyes", "check")
    assert get_review_result(pull) == BLOCKED_RESULT


async def test_review_burst_of_pushes_supersedes_and_runs_once(scenario):
    await scenario.create_repository(PROJECT, settings="review: {debounce: 600}")
    script_review(scenario.model)
    scenario.model.respond_once("# Investigate", hang := Hang(), build_investigation(BUG))
    pull = await scenario.maintainer.open_pull("topic", {"cart.py": BUGGY_CART})
    await scenario.maintainer.label(pull, "janitor:review")
    await wait_until_reached(hang)

    heads = [pull.head_sha]
    for number in range(3):
        heads.append(
            await scenario.maintainer.push(
                "topic", {"cart.py": FIXED_CART, "n.py": f"n = {number}\n"}
            )
        )
        await scenario.wait_until_idle()
    assert [get_review_result(pull, sha)[0] for sha in heads] == ["cancelled"] * 3 + [None]
    assert len(scenario.model.turns) == 1

    await scenario.post_command("/janitor review", on=pull)  # a person does not wait
    await scenario.assert_writes("eyes", *["check"] * 5)
    assert (get_review_result(pull), len(scenario.model.turns)) == (CLEAN_RESULT, 2)


async def test_review_reordered_deliveries_keep_newest_head(scenario):
    script_review(scenario.model)
    pull = await open_labelled_pull(scenario, {"cart.py": FIXED_CART})
    await scenario.assert_writes("check")
    [first] = list_review_checks(pull)
    await scenario.maintainer.push("main", {".github/janitor.yml": "review: {debounce: 0.2}"})

    async with scenario.github.webhooks.hold_deliveries(reverse=True):
        old = await scenario.maintainer.push("topic", {"n.py": "n = 1\n"})
        await scenario.maintainer.push("topic", {"n.py": "n = 2\n"})
    await scenario.github.wait_until(
        lambda: list_review_checks(pull) and get_review_result(pull) == CLEAN_RESULT
    )
    await scenario.assert_writes("check")

    await scenario.maintainer.click_button(first)
    await scenario.assert_writes("comment")
    assert "no longer the head" in pull.app_comments[0].body
    assert not list_review_checks(pull, old)
