"""Queries on GitHub's current outages and rate limits."""

from sqlmodel import Session

from app.core.clock import now
from app.domain.records.github_disruption import GitHubDisruption
from app.store.queries.execution.repositories import list_record_rows


def list_github_disruptions(db: Session) -> list[GitHubDisruption]:
    """Return the disruptions that are in effect. The one that ends last is first."""
    rows = list_record_rows(GitHubDisruption.KIND, db)
    disruptions = [GitHubDisruption.model_validate(row.value) for row in rows]
    current = [disruption for disruption in disruptions if disruption.until > now()]
    return sorted(current, key=lambda disruption: disruption.until, reverse=True)
