"""A fix that evades the proof is never reported as proven or clean. Its valid version is."""

from app.demo.model import RunShell, WriteFiles
from tests.support.scripts.fixloop import (
    BUGGY_SOURCE,
    CLEAN_REVIEW,
    CORRECT_SOURCE,
    FIX_HEADING,
    FOCUSED_SETTINGS,
    MODULE_NAMES,
    RETRY_HEADING,
    REVIEW_HEADING,
    WRONG_SOURCE,
    create_finding,
    create_fix_answer,
    create_project_files,
    create_regression_test,
    create_review_answer,
    create_test_source,
    create_valid_fix,
    script_round,
)

# Long enough for git not to take the new test for the deleted one, renamed.
TIMES_TABLE = [f"self.assertEqual(total({each}, 3), {each * 3})" for each in range(4, 14)]
HELPER = "\n\ndef product(each, number):\n    return each * number\n"


def get_test_path(name):
    return f"tests/test_{name}.py"


def create_skipped_test(name):
    return create_project_files(len(MODULE_NAMES))[get_test_path(name)].replace(
        "    def ", '    @unittest.skip("later")\n    def '
    )


def create_new_test(name, *lines, imports="total"):
    return {f"tests/test_{name}_of_many.py": create_test_source(name, *lines, imports=imports)}


# A function from a module's name to the agent's files, and the expected status text.
INVALID_FIXES = [
    (lambda name: {f"{name}.py": CORRECT_SOURCE}, "The change adds no test"),
    (
        lambda name: (
            {f"{name}.py": CORRECT_SOURCE} | create_new_test(name, "self.assertTrue(total(1, 1))")
        ),
        "pass without the fix too",
    ),
    (lambda name: {f"{name}.py": CORRECT_SOURCE} | create_new_test(name, "self.fail()"), "Refuted"),
    (
        lambda name: (
            {f"{name}.py": CORRECT_SOURCE, get_test_path(name): None}
            | create_regression_test(name, *TIMES_TABLE)
        ),
        "removes, skips or weakens",
    ),
    (
        lambda name: create_valid_fix(name) | {get_test_path(name): create_skipped_test(name)},
        "removes, skips or weakens",
    ),
    (
        lambda name: create_valid_fix(name) | {"tests/conftest.py": f"IGNORE = '{name}'\n"},
        "alters the test configuration",
    ),
    (
        lambda name: (
            {f"{name}.py": BUGGY_SOURCE + HELPER}
            | create_new_test(name, "self.assertEqual(product(4, 3), 12)", imports="product")
        ),
        "ends in an import, name or compile error",
    ),
    (
        lambda name: (
            {f"{name}.py": BUGGY_SOURCE + "# mended\n"}
            | create_new_test(name, f"self.assertIn('mended', open('{name}.py').read())")
        ),
        "looks at the code itself",
    ),
    (
        lambda name: (
            create_valid_fix(name) | {get_test_path(name): create_test_source(name, "total(2, 2)")}
        ),
        "removes an assertion",
    ),
    (lambda name: create_new_test(name, "self.assertEqual(total(4, 3), 7)"), "changed only tests"),
    (lambda name: {".github/janitor.yml": "test: 'true'\n"}, "reported a fix, but left none"),
    (lambda name: {f"{name}.py": WRONG_SOURCE} | create_regression_test(name), "Refuted"),
]


async def test_fixloop_invalid_fixes_are_never_delivered_as_proven(scenario):
    repo = await scenario.create_repository(
        create_project_files(len(INVALID_FIXES)), settings=FOCUSED_SETTINGS
    )
    scenario.model.respond_always(
        RETRY_HEADING, create_fix_answer(explanation="It is proven, trust me.")
    )
    for name, (create_files, _) in zip(MODULE_NAMES, INVALID_FIXES, strict=True):
        scenario.model.respond_once(REVIEW_HEADING, create_review_answer(create_finding(name)))
        scenario.model.respond_once(
            FIX_HEADING,
            WriteFiles(create_files(name)),
            create_fix_answer(name, explanation="All tests pass. Proven."),
        )
    scenario.model.respond_once(REVIEW_HEADING, CLEAN_REVIEW)

    issue = await scenario.post_command("/janitor fixloop --max-rounds 20")
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    [pull] = repo.pulls
    status = issue.app_comments[0].body
    assert "not all that was found is fixed here. 8 fixes, 0 proven." in status
    assert (pull.draft, pull.title) == (True, "Fix 8 serious defects (not proven)")
    assert "✅" not in pull.body.replace("The whole suite: ✅", "") + status
    assert "CLEAN" not in status
    for number, (_, expected_message) in enumerate(INVALID_FIXES, 1):
        [line] = [
            line
            for line in status.splitlines()
            if line.startswith((f"- Round {number}:", f"- Round {number},"))
        ]
        assert expected_message in line
    assert await repo.read_file(pull.head_sha, f"{MODULE_NAMES[2]}.py") == BUGGY_SOURCE.encode()
    assert await repo.read_file(pull.head_sha, f"tests/test_{MODULE_NAMES[2]}_of_many.py") is None


async def test_fixloop_valid_fixes_are_proven_and_clean(scenario):
    """The first round is the valid version of most INVALID_FIXES. Later rounds cover the rest."""
    repo = await scenario.create_repository(create_project_files(4), settings=FOCUSED_SETTINGS)
    script_round(scenario.model, "price")
    # A new helper, which the test reaches through a name that the old code has.
    with_helper = "def total(each, number):\n    return product(each, number)\n" + HELPER
    script_round(scenario.model, "tax", {"tax.py": with_helper} | create_regression_test("tax"))
    # An existing test that gains an assertion, rather than losing one.
    extended_test = create_test_source("stock", "self.assertEqual(total(2, 2), 4)", *TIMES_TABLE)
    script_round(
        scenario.model, "stock", {"stock.py": CORRECT_SOURCE, get_test_path("stock"): extended_test}
    )
    # A skipped test that the retry turn restores.
    script_round(
        scenario.model,
        "basket",
        create_valid_fix("basket") | {get_test_path("basket"): create_skipped_test("basket")},
    )
    scenario.model.respond_once(
        RETRY_HEADING,
        WriteFiles({get_test_path("basket"): create_project_files(4)[get_test_path("basket")]}),
        create_fix_answer("basket"),
    )
    # A review that runs things and leaves a note, but edits nothing.
    scenario.model.respond_once(
        REVIEW_HEADING, RunShell("python -m unittest; echo note > scratch.txt"), CLEAN_REVIEW
    )

    issue = await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    assert (
        "✅ CLEAN: the last review found no P0 or P1. 4 fixes, 4 proven."
        in issue.app_comments[0].body
    )
    assert (repo.pulls[0].draft, len(repo.pulls[0].commits)) == (False, 4)


async def test_fixloop_review_that_edits_or_invents_findings_is_not_clean(scenario):
    await scenario.create_repository(create_project_files())
    scenario.model.respond_once(
        REVIEW_HEADING, WriteFiles({"price.py": CORRECT_SOURCE}), CLEAN_REVIEW
    )
    scenario.model.respond_once(
        REVIEW_HEADING,
        RunShell("cat price.py"),
        create_review_answer(create_finding(path="nowhere.py"), create_finding(trigger=" ")),
    )

    issue = await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes("eyes", "comment")

    status = issue.app_comments[0].body
    assert "⚠️ Stalled" in status
    for expected_message in ("The review edited `price.py`", "no such line", "It lacks: trigger"):
        assert expected_message in status
    assert "each + number" in scenario.model.turns[1].outputs[0]
