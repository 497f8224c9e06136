"""Creates labels when they are first needed. Doing so at installation would use up writes."""

from collections.abc import Iterable
from contextlib import suppress

from app.core.bot import LabelDefinition
from app.github.errors import GitHubRefusedError
from app.github.writes.outbox import OutboxWriter
from app.github.writes.posts import CreateLabel


async def create_missing_labels(writer: OutboxWriter, labels: Iterable[LabelDefinition]) -> None:
    """Create each of `labels` once per repository. Labels work even if users create them."""
    for label in labels:
        with suppress(GitHubRefusedError):
            await writer.with_scope("labels").send(label.name, CreateLabel(label=label))
