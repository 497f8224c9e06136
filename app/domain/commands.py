"""Commands, labels and checks that one bot declares and other code refers to."""

from app.core.bot import LabelDefinition

MERGE_GATE_COMMAND = "merge-gate"  # With no subject, it evaluates every waiting pull request.
HOLD_LABEL = LabelDefinition(
    name="janitor:hold", description="Janitor does not merge this pull request", color="d93f0b"
)

REVIEW_CHECK_NAME = "janitor/review"
RECONSIDER_REVIEW_COMMAND = "reconsider-review"
RECHECK_REVIEW_COMMAND = "recheck-review"
REVIEW_LABEL = LabelDefinition(
    name="janitor:review",
    description="Janitor reviews this pull request, and each push by a writer",
)

RESPOND_COMMAND = "respond"  # Plain language that mentions Janitor.
DISCUSS_COMMAND = "discuss"  # A reply in a review thread.
TAKE_UP_CHANGES_COMMAND = "take-up-changes"  # A request for changes on Janitor's pull request.
FIX_COMMAND = "fix"

INVENTORY_COMMAND = "take-inventory"

# When a writer gives one of these commands, the case is admitted.
ADMITTING_COMMANDS = ("implement", "refactor", "build", "fixloop", "review", "fix")

CASE_WORK_COMMANDS = (*ADMITTING_COMMANDS, "repair", "triage", "judge")

ADVANCE_RELEASE_COMMAND = "steer-release"
REFRESH_COMMAND = "refresh"
REVIEW_COMMAND = "review"
