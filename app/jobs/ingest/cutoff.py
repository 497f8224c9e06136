"""The boundary between a repository's backlog and its new events."""

from datetime import datetime

from app.core.errors import JanitorError
from app.core.model import Model
from app.github.reads.repository import RepositoryApi

NEWEST_ISSUE_PATH = "/issues?state=all&sort=created&direction=desc&per_page=1"


class BacklogCutoff(Model):
    """When Janitor was installed, or a bot was enabled."""

    at: datetime
    # The newest issue or pull request when the cutoff was recorded; None if that is unknown.
    last_number: int | None = None

    def is_after(self, event_at: datetime, number: int, *, within_second: bool = True) -> bool:
        """Whether an event on `number` is backlog. `within_second` is the result for a tie."""
        if self.last_number is not None and number > self.last_number:
            return False
        event_second = event_at.replace(microsecond=0)
        cutoff_second = self.at.replace(microsecond=0)
        return within_second if event_second == cutoff_second else event_second < cutoff_second


async def read_cutoff(github: RepositoryApi, at: datetime) -> BacklogCutoff:
    try:
        newest = await github.read_client.getitem(github.get_api_path(NEWEST_ISSUE_PATH))
    except JanitorError:  # Without `last_number`, more events count as backlog.
        return BacklogCutoff(at=at)
    return BacklogCutoff(at=at, last_number=newest[0]["number"] if newest else 0)
