"""Determines which revision a command refers to, since a comment is not tied to a commit."""

from app.core.errors import JanitorError
from app.domain.records.pulls.review import PullRevision, RevisionObservation
from app.github.models import Pull
from app.jobs.execution.invocation import Invocation
from bots.shared.review_state import load_review_record, update_review_record


async def record_and_require_intended_revision(
    invocation: Invocation, pull: Pull, *, consequence: str, retry_hint: str
) -> PullRevision:
    """Return the current revision of `pull`, if it certainly predates the command.

    Otherwise raise a JanitorError whose message has `consequence` and `retry_hint`.
    """
    revision = PullRevision.from_subject(pull.to_subject())
    observation = (await load_review_record(invocation, pull.number)).observation
    if observation is None or observation.revision != revision:
        observation = RevisionObservation(revision=revision, since=pull.updated_at)
        await update_review_record(
            invocation, lambda record: record.replace(observation=observation)
        )
    # GitHub's timestamps have whole seconds, so equal times are ambiguous.
    if observation.since >= invocation.request.at:
        raise JanitorError(
            f"The head is now {revision.head[:7]}. "
            f"It or the description may be newer than your comment, so {consequence}.",
            f"If this is the revision that you mean, {retry_hint}.",
        )
    return revision
