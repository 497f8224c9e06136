"""The order in which work passes through the bots and people."""

from collections.abc import Collection

from app.domain.cases import HUMAN_OWNER

LEADING_OWNERS = (
    "bugs",
    "features",
    "refactor",
    "fixloop",
    HUMAN_OWNER,
    "triage",
    "judge",
    "implement",
    "review",
    "patrol",
)
TRAILING_OWNERS = ("merge", "release")
HUMAN_OWNER_TITLE_BOT = "controls"  # Cases that wait for a person appear under this bot's title.


def sort_in_pipeline_order(owners: Collection[str]) -> list[str]:
    """Sort `owners`. Those in neither tuple keep their order, between the two tuples."""
    other_owners = [owner for owner in owners if owner not in LEADING_OWNERS + TRAILING_OWNERS]
    ordered_owners = (*LEADING_OWNERS, *other_owners, *TRAILING_OWNERS)
    return [owner for owner in ordered_owners if owner in owners]
