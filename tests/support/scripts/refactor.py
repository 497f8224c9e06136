"""A tiny project whose tests need nothing but a shell, and scripts for refactoring it."""

from app.demo.model import WriteFiles

PRICE = 'price() {\n  total=$(($1 * $2))\n  total=$((total + 0))\n  echo "$total"\n}\n'
REFACTORED_PRICE = "price() {\n  echo $(($1 * $2))\n}\n"
BROKEN_PRICE = "price() {\n  echo $(($1 + $2))\n}\n"

FILES = {
    "price.sh": PRICE,
    "README.md": "# Widgets\n",
    "tests/check.sh": (
        '. ./price.sh\n[ "$(price 3 4)" = 12 ] || { echo "3 widgets at 4 should cost 12"; '
        "exit 1; }\n"
    ),
}
SETTINGS = "test: sh tests/check.sh\n"
# With these settings, one session plans and implements a refactor.
SINGLE_SESSION_SETTINGS = SETTINGS + "refactor: {improvements: 0, review: 0}\n"
# With these, a second session reviews it.
REVIEWED_SETTINGS = SETTINGS + "refactor: {improvements: 0}\n"

PLAN = {
    "decision": "change",
    "purpose": "The total is computed in two steps where one will do.",
    "candidates": [{"name": "Do nothing", "judgement": "Keeps a step that does nothing."}],
    "steps": ["Compute the total in one expression in price.sh."],
}
NO_CHANGE_PLAN = {"decision": "nothing", "purpose": "The code is as simple as it can be."}
UNCHANGED_PLAN = {"material": False, "plan": None}
DONE = {
    "outcome": "done",
    "title": "Compute the price in one step",
    "description": "One expression, not three lines.",
}
CLEAN_REVIEW = {"summary": "Nothing found.", "material": False, "concerns": []}


def script_refactor(model, *implement, done=DONE):
    """Script the shortest successful cycle. `implement` holds the actions of the editing turn."""
    model.respond_always("# Plan", PLAN)
    model.respond_always("# Improve", UNCHANGED_PLAN)
    model.respond_always(
        "# Implement", *(implement or [WriteFiles({"price.sh": REFACTORED_PRICE})]), done
    )
    model.respond_always("# Review the change", CLEAN_REVIEW)
