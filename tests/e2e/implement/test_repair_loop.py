"""Reviews and repair rounds alternate until a stop condition applies."""

import itertools

from app.demo.model import Hang, RunShell, WriteFiles
from tests.support.scripts.refactor import FILES, PRICE, REFACTORED_PRICE, SETTINGS, script_refactor

ROUND_WRITES = ("comment", "push", "reply", "check")
RESOLUTION_WRITES = ("reply", "mutation")
FIXED = {"answers": [{"id": "C1", "outcome": "fixed", "note": "Corrected."}], "title": "Correct it"}
CONFIRMED = {
    "judgements": [
        {"number": 1, "verdict": "confirmed", "reason": "Seen.", "reproduction_is_right": True}
    ]
}
DEFECTS = (
    "Zero is mishandled",
    "Negative counts pass",
    "Large totals overflow",
    "Spaces split a name",
)
TEST = (
    "import unittest\nfrom half import half\n\nclass T(unittest.TestCase):\n"
    "    def test_it(self):\n        {}\n"
)


def create_investigation(path, title=None, *, line=1, earlier=(), **finding):
    findings = [
        {"severity": "P1", "title": title, "body": "It is.", "path": path, "line": line, **finding}
    ]
    earlier_states = [
        {"id": name, "state": state, "reason": "Read."} for name, state in dict(earlier).items()
    ]
    return {"files": [path], "findings": findings if title else [], "earlier": earlier_states}


def script_endless_defects(model):
    """Each review resolves the previous defect, and finds a new one on the repair's line."""
    rounds = itertools.count()

    def investigate(_):
        index = next(rounds)
        return create_investigation(
            "price.sh",
            DEFECTS[index],
            line=6 + index,
            earlier={f"F{index}": "resolved"} if index else {},
        )

    model.respond_always("# Investigate", investigate)
    model.respond_always("# Verify", CONFIRMED)
    model.respond_always("# Fix", RunShell('echo "# line $(wc -l < price.sh)" >> price.sh'), FIXED)


async def create_reviewed_pull(scenario, settings=SETTINGS):
    await scenario.create_repository(FILES, settings=settings)
    pull = await scenario.maintainer.open_pull("topic", {"price.sh": PRICE + "# per widget\n"})
    await scenario.post_command("/janitor review", on=pull)
    await scenario.assert_writes("eyes", "check", "review")
    return pull


async def test_repair_loop_at_round_limit_waits_for_fix_command(
    scenario,
):
    script_endless_defects(scenario.model)
    pull = await create_reviewed_pull(scenario)

    await scenario.maintainer.click_button(scenario.repo.check_runs[-1], "Fix")
    await scenario.assert_writes(*(*ROUND_WRITES, "review", *RESOLUTION_WRITES) * 2, "comment")

    first, second, handover = (comment.body for comment in pull.app_comments)
    assert first.startswith("**fix** · ✅ Pushed")
    assert second.startswith("**repair** · ✅ Pushed")
    assert (
        "Repair stops after 2 rounds. Still open:\n\n"
        "- F3 · P1 · Large totals overflow (`price.sh:8`)\n\n"
    ) in handover

    scenario.model.respond_always(
        "# Investigate", create_investigation("price.sh", earlier={"F3": "open"})
    )
    await scenario.post_command("/janitor fix try harder", on=pull)
    await scenario.assert_writes("eyes", *ROUND_WRITES, "comment")

    assert "The last round fixed nothing." in pull.app_comments[-1].body
    assert len(scenario.model.list_turns("# Fix")) == 3


async def test_repair_loop_ends_on_stop(scenario):
    script_endless_defects(scenario.model)
    pull = await create_reviewed_pull(scenario)
    scenario.model.respond_once("# Investigate", hang := Hang())

    await scenario.post_command("/janitor fix", on=pull)
    await hang.reached.wait()
    await scenario.post_command("/janitor stop", on=pull)
    await scenario.assert_writes("eyes", *ROUND_WRITES, "eyes", "comment")
    await scenario.post_command("/janitor retry", on=pull)
    await scenario.assert_writes("eyes", "check", "review", *RESOLUTION_WRITES)

    assert len(scenario.model.list_turns("# Fix")) == 1


async def test_repair_loop_ends_when_person_pushes(scenario):
    script_endless_defects(scenario.model)
    pull = await create_reviewed_pull(scenario)
    scenario.model.respond_once("# Investigate", hang := Hang())

    await scenario.post_command("/janitor fix", on=pull)
    await hang.reached.wait()
    await scenario.maintainer.push("topic", {"price.sh": REFACTORED_PRICE})
    await scenario.wait_until_idle()

    assert sorted(set(scenario.take_new_writes())) == sorted({"eyes", *ROUND_WRITES})
    assert len(scenario.model.list_turns("# Fix")) == 1


async def test_repair_state_follows_reproduction_of_finding(scenario):
    source_template = "def half(n):\n    return {}\n"
    files = {"half.py": source_template.format("n / 2"), "tests/__init__.py": ""}
    files["tests/test_even.py"] = TEST.format("self.assertEqual(half(4), 2)")
    await scenario.create_repository(files)
    pull = await scenario.maintainer.open_pull(
        "topic", {"half.py": source_template.format("n // 2")}
    )
    reproduction = [
        {"path": "tests/test_odd.py", "content": TEST.format("self.assertEqual(half(3), 1.5)")}
    ]
    scenario.model.respond_once(
        "# Investigate",
        create_investigation(
            "half.py", "Odd numbers round down", line=2, reproduction=reproduction
        ),
    )
    scenario.model.respond_once("# Verify", CONFIRMED)
    await scenario.post_command("/janitor review", on=pull)
    await scenario.assert_writes("eyes", "check", "review")

    scenario.model.respond_once(
        "# Fix", WriteFiles({"half.py": source_template.format("n >> 1")}), FIXED
    )
    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", "comment", "reply")
    assert (
        "**Not fixed.** The agent reported a fix, but the reproduction still fails."
        in pull.threads[0].comments[1].body
    )
    assert "+    return n >> 1" in pull.app_comments[0].body

    scenario.model.respond_once(
        "# Fix",
        WriteFiles(
            {
                "half.py": source_template.format("n * 0.5"),
                reproduction[0]["path"]: reproduction[0]["content"],
            }
        ),
        FIXED,
    )
    clean_review = create_investigation("half.py", earlier={"F1": "resolved"}) | {
        "files": ["half.py", reproduction[0]["path"]]
    }
    scenario.model.respond_once("# Investigate", clean_review)
    await scenario.post_command("/janitor fix", on=pull)
    await scenario.assert_writes("eyes", *ROUND_WRITES, *RESOLUTION_WRITES)
    assert (
        f"**Fixed in {pull.head_sha}.** Its reproduction failed before"
        in pull.threads[0].comments[2].body
    )
    assert "Proven." in pull.app_comments[1].body
    assert scenario.repo.check_runs[-1].conclusion == "success"


async def test_concurrent_bots_on_one_pull_keep_separate_reports(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    pull = await scenario.maintainer.open_pull("topic", {"price.sh": PRICE + "# per widget\n"})
    script_refactor(scenario.model)
    scenario.model.respond_once("# Investigate", hang := Hang(), create_investigation("price.sh"))
    scenario.model.respond_once(
        "# Fix", {"answers": [{"id": "C1", "outcome": "declined", "note": "It is right already."}]}
    )

    await scenario.post_command("/janitor review", on=pull)
    await hang.reached.wait()
    await scenario.post_command("/janitor refactor --improvements 0 --review 0", on=pull)
    await scenario.post_command("/janitor fix the total", on=pull)
    await scenario.model.wait_for_turn("# Fix")
    hang.release()
    await scenario.assert_writes(*["eyes"] * 3, "check", "comment", "comment", "push", "pull")

    refactor, fix = pull.app_comments
    assert all(
        body.startswith("**refactor**") for body in (*refactor.earlier_bodies, refactor.body)
    )
    assert all(body.startswith("**fix**") for body in (*fix.earlier_bodies, fix.body))
    assert ("Opened #" in refactor.body, "It is right already." in fix.body) == (True, True)
    assert [run.conclusion for run in repo.check_runs] == ["success"]


async def test_shadow_fix_addresses_findings_of_real_review(scenario):
    script_endless_defects(scenario.model)
    pull = await create_reviewed_pull(scenario, SETTINGS + "\nimplement: {shadow: true}\n")

    await scenario.maintainer.comment(pull, "/janitor fix")
    await scenario.assert_writes()

    assert "Would have pushed a repair." in scenario.log


async def test_repair_with_auto_review_is_reviewed_once(scenario):
    script_endless_defects(scenario.model)
    await scenario.create_repository(FILES, settings=SETTINGS + "review: {auto: true, debounce: 0}")
    pull = await scenario.maintainer.open_pull("topic", {"price.sh": PRICE + "# per widget\n"})
    await scenario.assert_writes("check", "review")
    scenario.model.respond_always(
        "# Investigate", create_investigation("price.sh", earlier={"F1": "resolved"})
    )

    await scenario.post_command("/janitor fix", on=pull)

    await scenario.assert_writes("eyes", *ROUND_WRITES, *RESOLUTION_WRITES)
