"""GitHub's current outages and rate limits, for the banner on every page."""

from datetime import datetime

from app.core.model import Model
from app.domain.records.github_disruption import DisruptionKind, GitHubDisruption
from app.store.queries.execution.github_disruptions import list_github_disruptions
from app.web.views.view import ViewContext


class GitHubNotice(Model):
    kind: DisruptionKind
    cause: str
    owner: str  # The affected account, or empty if the whole App is affected.
    since: datetime
    until: datetime | None  # The end of an outage is unknown.


def list_github_notices(context: ViewContext) -> list[GitHubNotice]:
    """Return one notice for each kind and account that affects the selected repositories."""
    owners = {
        state.installation_id: state.repository.owner for state in context.visible_repositories
    }
    disruptions = list_github_disruptions(context.db)
    has_app_outage = any(map(_is_app_outage, disruptions))
    notices = []
    for disruption in disruptions:
        installation_id = disruption.installation_id
        if installation_id is not None and (has_app_outage or installation_id not in owners):
            continue
        notice = GitHubNotice(
            kind=disruption.kind,
            cause=disruption.cause,
            owner="" if installation_id is None else owners[installation_id],
            since=disruption.since,
            until=None if disruption.kind == "outage" else disruption.until,
        )
        notices.append(notice)
    return notices


def _is_app_outage(disruption: GitHubDisruption) -> bool:
    return disruption.kind == "outage" and disruption.installation_id is None
