"""A CI hold: an empty `[skip ci]` commit on top of code that an outsider's text may have affected.

It is the only commit with a skip marker. Releasing the hold removes it from the branch.
"""

from typing import ClassVar

from app.core.record import Record

RUN_CI_COMMAND = "run-ci"
FOLLOW_CI_HOLD_COMMAND = "follow-ci-hold"

HOLD_COMMIT_SUBJECT = "Hold CI until a writer has read the diff [skip ci]"
HOLD_COMMIT_MESSAGE = (
    f"{HOLD_COMMIT_SUBJECT}\n\nJanitor removes this empty commit when a writer approves it."
)


class CiHold(Record):
    """Keyed by pull request number. It persists after release, so later pushes are held too."""

    KIND: ClassVar[str] = "ci hold"

    number: int = 0
    # The commit to approve: the hold commit, unless someone has pushed on top of it.
    head: str = ""
    parent: str = ""  # Has the same tree, and becomes the head when the hold is released.
    is_active: bool = False
    stays_draft: bool = False  # The draft state after the hold is released.

    def get_equivalent_hold_commits(self, head: str) -> tuple[str, ...]:
        """Return the removed hold commit, if an approval of it is an approval of `head`."""
        return (self.head,) if not self.is_active and head == self.parent else ()

    @property
    def next_step(self) -> str:
        return f"Read the diff, then approve it or say `/janitor {RUN_CI_COMMAND} {self.head}`."

    @property
    def notice(self) -> str:
        """The description may become a squash commit's message, so this quotes no skip marker."""
        return (
            "> [!IMPORTANT]\n"
            "> CI is held, because the agent read text by someone without write access. "
            f"{self.next_step} Janitor then removes the empty commit that holds CI. "
            "Until then this is a draft. Any push to it, including “Update branch”, runs CI."
        )


def is_hold_message(message: str) -> bool:
    """Return whether `message` is a hold commit's. Markers are removed from agents' messages."""
    return message.partition("\n")[0] == HOLD_COMMIT_SUBJECT
