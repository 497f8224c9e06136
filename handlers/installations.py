"""Handles changes to an installation or its repositories. Each one reloads the installation."""

from msgspec import Struct

from app.core.requests import InstallationChange, RoutingResult
from handlers.payloads import InstallationPayload, RepositoryEvent, WebhookDelivery, WebhookHandler


class AccountPayload(Struct):
    login: str = ""
    slug: str = ""  # An enterprise has this instead of `login`.


class OwnedInstallation(InstallationPayload):
    account: AccountPayload | None


class InstallationEvent(Struct):
    installation: OwnedInstallation


def handle_installation_change(delivery: WebhookDelivery) -> RoutingResult:
    installation = delivery.decode_body(InstallationEvent).installation
    account = installation.account or AccountPayload()
    return RoutingResult(
        requests=(
            InstallationChange(
                installation_id=installation.id, owner=account.login or account.slug
            ),
        )
    )


def handle_repository_change(delivery: WebhookDelivery) -> RoutingResult:
    event = delivery.decode_body(RepositoryEvent)
    change = InstallationChange(
        installation_id=event.installation.id, owner=event.repository.owner.login
    )
    return RoutingResult(requests=(change,))


HANDLERS: dict[str, dict[str, WebhookHandler]] = {
    "installation": dict.fromkeys(
        ("created", "deleted", "suspend", "unsuspend", "new_permissions_accepted"),
        handle_installation_change,
    ),
    "installation_repositories": dict.fromkeys(("added", "removed"), handle_installation_change),
    "repository": dict.fromkeys(
        (
            "renamed",
            "transferred",
            "archived",
            "unarchived",
            "deleted",
            "privatized",
            "publicized",
            "edited",
        ),
        handle_repository_change,
    ),
}
