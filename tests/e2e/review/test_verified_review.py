"""The service's own test runs during a review."""

import json

from app.demo.model import Hang
from tests.support.scripts.merges import list_gate_comments
from tests.support.scripts.reviews import (
    BLOCKED_RESULT,
    BUG,
    BUGGY_CART,
    CART,
    CLEAN_RESULT,
    FIXED_CART,
    PROJECT,
    UNTESTED_RESULT,
    build_finding,
    build_investigation,
    extract_blocks,
    extract_concern_ids,
    get_review_result,
    list_review_checks,
    open_labelled_pull,
    render_unit_test,
    script_review,
    wait_until_reached,
)

SUM_TEST = render_unit_test("cart", "self.assertEqual(cart.total([2, 3]), 5)")
TESTED_PROJECT = PROJECT | {"tests/test_cart.py": SUM_TEST}
HANGING_CART = f"import time\n\ntime.sleep(3600)\n{CART}"


def get_summary(pull):
    return list_review_checks(pull)[-1].summary


def render_npm_lock(version):
    return json.dumps({"packages": {"node_modules/left-pad": {"version": version}}})


async def test_review_clean_answer_cannot_certify_broken_test(scenario):
    script_review(scenario.model, earlier="dismissed")
    pull = await open_labelled_pull(scenario, base=TESTED_PROJECT, review="block_at: P0")
    await scenario.assert_writes("check", "review")
    assert get_review_result(pull) == BLOCKED_RESULT
    visible, _, folded = pull.reviews[0].body.partition("<details>")
    assert "**F1 · P1 · reproduced** The change breaks `tests/test_cart.py::" in visible
    assert "3 != 5" in folded

    await scenario.maintainer.push("topic", {"README.md": "Still broken.\n"})
    await scenario.assert_writes("check")
    assert get_review_result(pull) == BLOCKED_RESULT
    assert extract_concern_ids(scenario.model.turns[-1].prompt) == []

    await scenario.maintainer.push("topic", {"cart.py": FIXED_CART})
    await scenario.assert_writes("check")
    assert get_review_result(pull) == CLEAN_RESULT
    assert "The change no longer breaks it." in get_summary(pull)


async def test_review_with_verify_off_says_not_tested(scenario):
    script_review(scenario.model)
    pull = await open_labelled_pull(scenario, base=TESTED_PROJECT, review="verify: false")
    await scenario.assert_writes("check")

    assert get_review_result(pull) == UNTESTED_RESULT
    assert "Not tested: `review.verify` is off." in get_summary(pull)


async def test_review_hanging_test_says_not_tested(scenario):
    script_review(scenario.model)
    pull = await open_labelled_pull(scenario, {"cart.py": HANGING_CART}, settings="test_timeout: 2")
    await scenario.assert_writes("check")

    assert get_review_result(pull) == UNTESTED_RESULT
    assert "stopped at the time limit" in get_summary(pull)


async def test_review_posts_findings_while_tests_run_and_certifies_nothing(scenario):
    script_review(scenario.model, build_finding("Sleeps on import", "cart.py", 3, "P3"))
    pull = await open_labelled_pull(scenario, {"cart.py": HANGING_CART})

    await scenario.github.wait_until(
        lambda: pull.reviews and get_review_result(pull) == (None, "In progress: Test"), timeout=120
    )
    await scenario.post_command("/janitor stop", on=pull)
    await scenario.wait_until_idle()
    await scenario.post_command(f"/janitor merge {pull.head_sha[:7]}", on=pull)
    await scenario.wait_until_idle()
    scenario.take_new_writes()

    assert "Sleeps on import" in pull.review_comments[0].body
    assert get_review_result(pull)[0] == "cancelled"
    assert "review" in list_gate_comments(pull)[-1].lower()


async def test_review_reports_proof_and_annotates_uncovered_lines(scenario):
    script_review(scenario.model)
    files = {"cart.py": f"{CART}\n\ndef empty():\n    return []\n", "tests/test_sum.py": SUM_TEST}
    pull = await open_labelled_pull(scenario, files, base=PROJECT | {"cart.py": BUGGY_CART})
    await scenario.assert_writes("check")

    [annotation] = list_review_checks(pull)[-1].annotations
    assert get_review_result(pull) == CLEAN_RESULT
    assert "failed twice without the fix" in get_summary(pull)
    assert (annotation["path"], annotation["start_line"]) == ("cart.py", 10)
    assert annotation["annotation_level"] == "notice"


async def test_review_existing_test_reproduces_and_breaking_suggestion_is_dropped(scenario):
    breaking = build_finding("Starts at zero", "cart.py", 3, suggestion="    result = 1")
    script_review(scenario.model, BUG | {"existing_test": "tests/test_sum.py::test_it"}, breaking)
    pull = await open_labelled_pull(scenario, base=PROJECT | {"tests/test_sum.py": SUM_TEST})
    await scenario.assert_writes("check", "review", "review")

    reproduced, confirmed = (comment.body for comment in pull.review_comments)
    assert reproduced.startswith("**F1 · P1 · reproduced**")
    assert "```suggestion" in reproduced
    assert "result = 1" not in confirmed


async def test_review_rebase_without_permission_carries_over_as_not_tested(scenario):
    script_review(scenario.model)
    await scenario.create_repository(
        PROJECT, settings="review: {auto: true, exclude_authors: [maintainer]}"
    )
    change = {"cart.py": FIXED_CART}
    pull = await scenario.maintainer.open_pull("topic", change)
    await scenario.assert_writes("check")
    await scenario.post_command("/janitor review", on=pull)
    await scenario.assert_writes("eyes", "check")
    assert get_review_result(pull) == CLEAN_RESULT

    await scenario.maintainer.push("main", {"NEWS": "More.\n"})
    await scenario.maintainer.push("topic", change, force=True)
    await scenario.assert_writes("check")

    assert get_review_result(pull) == UNTESTED_RESULT
    assert "no test ran on this one" in get_summary(pull)


async def test_review_prompt_has_ci_results_and_check_shows_stage(scenario):
    await scenario.create_repository({"a.txt": "one\n"})
    pull = await scenario.maintainer.open_pull("topic", {"a.txt": "two\n"})
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "lint", "failure")
    scenario.model.respond_once("# Investigate", hang := Hang(), build_investigation())

    await scenario.post_command("/janitor review", on=pull)
    await wait_until_reached(hang)
    await scenario.github.wait_until(
        lambda: get_review_result(pull) == (None, "In progress: Investigate"), timeout=60
    )
    hang.release()
    await scenario.assert_writes("eyes", "check")

    [results] = extract_blocks(scenario.model.turns[0].prompt, "CI results")
    assert results.startswith("lint: failure")
    assert "janitor/review" not in results


async def test_review_dependency_update_is_installed_and_tested_without_session(scenario):
    manifest = '{\n"dependencies": {"left-pad": "^%s"}\n}\n'
    check = "self.assertNotIn('2.0.0', pathlib.Path('installed.lock').read_text())"
    base = PROJECT | {
        ".gitignore": "installed.lock\n",
        "package.json": manifest % "1.0.0",
        "package-lock.json": render_npm_lock("1.0.0"),
        "tests/test_cart.py": render_unit_test("pathlib", check),
    }
    settings = (
        "setup: cp package-lock.json installed.lock\ntest: python3 -m unittest\n"
        "merge: {policy: all, wait_for_checks: 0}"
    )
    files = {"package.json": manifest % "1.3.0", "package-lock.json": render_npm_lock("1.3.0")}
    pull = await open_labelled_pull(scenario, files, base=base, settings=settings)
    await scenario.wait_until_idle()
    await scenario.repo.get_or_create_ci().report_check(pull.head_sha, "test", "success")
    await scenario.wait_until_idle()
    assert get_review_result(pull) == ("success", "The dependency update breaks no test.")
    assert "- `left-pad`: `1.0.0` → `1.3.0`" in get_summary(pull)
    assert "did not read `package-lock.json`, `package.json`" in list_gate_comments(pull)[-1]

    await scenario.maintainer.push("topic", {"package-lock.json": render_npm_lock("2.0.0")})
    await scenario.wait_until_idle()
    scenario.take_new_writes()
    assert (get_review_result(pull), scenario.model.turns) == (BLOCKED_RESULT, [])
    assert not pull.merged
