from app.demo.model import WriteFiles
from tests.support.scripts.refactor import CLEAN_REVIEW, script_refactor

CART = (
    "def total(cents):\n    return cents\n\n\n"
    "def shipping(cents):\n    if cents >= 5000:\n        return 0\n    return 495\n\n\n"
    "def unused():\n    if total(1):\n        return 1\n"
)
REFACTORED_CART = (
    "def total(cents):\n    return cents\n\n\n"
    "def shipping(cents):\n    return 0 if cents >= 5000 else 495\n"
)
WRONG_CART = REFACTORED_CART.replace(">=", ">")
FILES = {"cart.py": CART}
SETTINGS = (
    "setup: ''\ntest: python3 -c 'import cart; assert cart.total(1)'\nrefactor: {improvements: 0}\n"
)
PROBE = {
    "path": "check_shipping.py",
    "content": "import cart\nfor cents in (4999, 5000, 5001): print(cents, cart.shipping(cents))\n",
    "command": "python3 check_shipping.py",
}


async def run_refactor(scenario):
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment", "push", "pull")
    return repo.pulls[0]


async def test_refactor_of_lines_that_nothing_ran_is_draft(scenario):
    script_refactor(scenario.model, WriteFiles({"cart.py": REFACTORED_CART}))

    pull = await run_refactor(scenario)

    assert pull.draft
    assert pull.title.endswith("(not verified)")
    assert "Nothing ran the changed logic at `cart.py:6`." in pull.body
    assert "cart.py:6" in scenario.model.list_turns("# Review the change")[0].prompt


async def test_refactor_corrected_after_counterexample_is_ready_without_probe_file(scenario):
    model = scenario.model
    script_refactor(model, WriteFiles({"cart.py": WRONG_CART}))
    model.respond_once(
        "# Review the change",
        WriteFiles({PROBE["path"]: PROBE["content"]}),
        CLEAN_REVIEW | {"probes": [PROBE]},
    )
    model.respond_once(
        "# Answer the probes", WriteFiles({"cart.py": REFACTORED_CART}), {"summary": "Corrected."}
    )

    pull = await run_refactor(scenario)

    assert (pull.draft, pull.changed_files) == (False, 1)
    assert await scenario.repo.read_file(pull.head, "cart.py") == REFACTORED_CART.encode()
    assert "Behaviour identical on 3 observations; 1 of 1 changed line ran." in pull.body
    assert "Removes 5 lines of code, 1 branch, 1 public name (`unused`)." in pull.body
    _, _, review, answer = model.turns
    assert answer.session == review.session
    assert "- 5000 0\n+ 5000 495" in answer.prompt


async def test_refactor_whose_agent_replaces_failing_probe_is_draft(scenario):
    model = scenario.model
    weaker_probe = PROBE | {"content": "import cart\nprint(cart.shipping(1))\n"}
    script_refactor(model, WriteFiles({"cart.py": WRONG_CART}))
    model.respond_once("# Review the change", CLEAN_REVIEW | {"probes": [PROBE]})
    model.respond_once("# Answer the probes", {"summary": "Use this.", "probes": [weaker_probe]})
    model.respond_once("# Answer the probes", {"summary": "Nothing more to do."})

    pull = await run_refactor(scenario)

    assert pull.draft
    assert pull.title.endswith("(behaviour differs)")
    assert "- 5000 0\n+ 5000 495" in pull.body
    assert "identical" not in pull.body
