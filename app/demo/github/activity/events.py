"""Sends webhooks for the events that the App is subscribed to."""

from typing import Any

from app.demo.github.payloads import accounts
from app.demo.github.state.accounts import (
    SimulatedAccount,
    SimulatedInstallation,
    format_node_id,
    has_permission,
)
from app.demo.github.state.repository import SimulatedRepository
from app.demo.github.state.server_state import ServerState

EVENT_PERMISSIONS = {
    "check_run": "checks",
    "check_suite": "checks",
    "issue_comment": "issues",
    "issues": "issues",
    "merge_group": "merge_queues",
    "pull_request": "pull_requests",
    "pull_request_review": "pull_requests",
    "pull_request_review_comment": "pull_requests",
    "pull_request_review_thread": "pull_requests",
    "push": "contents",
    "release": "contents",
    "repository": "metadata",
    "status": "statuses",
}


def is_subscribed(repo: SimulatedRepository, event: str) -> bool:
    installation = repo.installation
    if repo.site.webhooks.url is None or installation is None or installation.suspended_at:
        return False
    if EVENT_PERMISSIONS[event] == "checks" and has_permission(
        installation.permissions, "checks=write"
    ):
        return True
    return event in repo.site.app.events and has_permission(
        installation.permissions, f"{EVENT_PERMISSIONS[event]}=read"
    )


def emit_event(
    repo: SimulatedRepository, name: str, sender: SimulatedAccount, /, **details: Any
) -> None:
    """Send the webhook `name`: an event with an optional action, such as `issues.opened`."""
    site = repo.site
    installation = repo.installation
    event, _, action = name.partition(".")
    site.background.notify()
    if installation is None or not is_subscribed(repo, event):
        return
    payload = {
        **({"action": action} if action else {}),
        "repository": accounts.render_repository(repo),
        **details,
        "sender": accounts.render_user(site, sender),
        "installation": {"id": installation.id, "node_id": format_node_id("MDIz", installation.id)},
    }
    if repo.owner.type == "Organization":
        payload["organization"] = accounts.render_user(site, repo.owner)
    site.webhooks.send(event, payload)


def emit_installation_event(
    site: ServerState, installation: SimulatedInstallation, name: str, /, **details: Any
) -> None:
    """Send an installation event. Every App receives these, regardless of its subscriptions."""
    event, _, action = name.partition(".")
    sender = accounts.render_user(site, site.get_or_create_admin(installation.account))
    site.webhooks.send(
        event,
        {
            "action": action,
            "installation": accounts.render_installation(site, installation),
            **details,
            "sender": sender,
        },
    )
