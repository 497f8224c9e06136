"""Fetches the webhook deliveries that never arrived. GitHub does not redeliver by itself."""

from datetime import datetime, timedelta
from typing import ClassVar

import structlog

from app.core.app_definition import AppDefinition
from app.core.clock import now
from app.core.record import Record
from app.core.requests import InstallationChange, MalformedDeliveryError
from app.github.app import GitHubApp
from app.github.errors import GitHubNotFoundError
from app.github.models import LoggedDelivery
from app.jobs.queue.inbox import Inbox
from app.store.queries.records import RecordStore

MAX_DELIVERY_LOG_LAG = timedelta(minutes=5)  # A delivery can appear in the log late.

log = structlog.get_logger()


class DeliveryLogCursor(Record):
    KIND: ClassVar[str] = "delivery log"

    since: datetime


async def recover_missed_deliveries(
    app: GitHubApp, product: AppDefinition, inbox: Inbox, records: RecordStore
) -> None:
    started_at = now()
    cursor = await records.get(DeliveryLogCursor)
    if cursor is None:  # Deliveries from before the first start are ignored.
        await records.put(DeliveryLogCursor(since=started_at.replace(microsecond=0)))
        return
    identity = await app.get_identity()
    for delivery in await _list_missed_deliveries(app, cursor.since):
        try:
            routing = product.route_event(
                delivery.event, await app.fetch_delivery_payload(delivery), identity.slug
            )
        except (
            MalformedDeliveryError,
            GitHubNotFoundError,
        ) as error:  # An unreadable delivery must not block the others forever.
            log.warning(
                "a missed delivery could not be read", delivery=delivery.guid, cause=str(error)
            )
            continue
        if routing.requests:
            log.info("recovered a missed delivery", delivery=delivery.guid)
            await inbox.add_delivery(delivery.guid, routing.requests)
    await records.put(DeliveryLogCursor(since=max(cursor.since, started_at - MAX_DELIVERY_LOG_LAG)))


async def enqueue_installation_checks(app: GitHubApp, inbox: Inbox) -> None:
    changes = [
        InstallationChange(installation_id=installation.id, owner=installation.account.login)
        for installation in await app.list_installations()
    ]
    if changes:
        await inbox.add_requests(f"installations {now().isoformat()}", changes)


async def _list_missed_deliveries(app: GitHubApp, since: datetime) -> list[LoggedDelivery]:
    """List them oldest first. The whole log is read, because its failure filter omits timeouts."""
    attempts = []
    async for delivery in app.iter_deliveries():
        if delivery.delivered_at < since:
            break
        attempts.append(delivery)
    successful_guids = {attempt.guid for attempt in attempts if attempt.is_successful}
    return list(
        {
            attempt.guid: attempt
            for attempt in reversed(attempts)
            if attempt.guid not in successful_guids
        }.values()
    )
