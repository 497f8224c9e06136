"""Creates the requests for a polled event, without those that are repeated or may be forged."""

import json
from datetime import datetime

from app.core.app_definition import AppDefinition
from app.core.clock import now
from app.core.requests import USER_ORIGINS, JobRequest
from app.github.reads.posts import fetch_last_edit_time, has_eyes_reaction
from app.github.reads.repository import RepositoryApi
from app.jobs.ingest.deduplication import was_delivered
from app.jobs.ingest.polling.cursor import PollCursor
from app.jobs.ingest.polling.repository_scan import RepositoryScan
from app.jobs.ingest.polling.synthetic_events import SyntheticEvent
from app.jobs.ingest.unrecorded_posts import has_unrecorded_answer
from app.jobs.queue.inbox import Inbox
from app.store.database import Database

HELP_COMMAND = "help"
SUBJECT_CHANGED_MESSAGE = (
    "This changed at about the time that you asked, so Janitor cannot tell which version "
    "you meant, and did nothing. Check it, and repeat the command."
)
COMMAND_EDITED_MESSAGE = (
    "This command was edited before Janitor read it, so Janitor did nothing. "
    "Repeat it in a new comment."
)


class PolledEventRouter:
    def __init__(self, app_definition: AppDefinition, inbox: Inbox, database: Database) -> None:
        self._app_definition = app_definition
        self._inbox = inbox
        self._database = database
        self._started_at = now().replace(microsecond=0)  # GitHub's timestamps have whole seconds.

    async def build_requests(
        self, github: RepositoryApi, scan: RepositoryScan, event: SyntheticEvent, cursor: PollCursor
    ) -> list[JobRequest]:
        """`cursor` is the state from before `scan`."""
        since = cursor.get_scan_start(now())
        requests = await self._build_verified_requests(github, scan, event, since=since)
        return await self._filter_answered(github, _filter_backlog(requests, event, cursor))

    async def _build_verified_requests(
        self, github: RepositoryApi, scan: RepositoryScan, event: SyntheticEvent, *, since: datetime
    ) -> list[JobRequest]:
        """Route `event`, and drop the commands that are duplicates or may have been edited.

        A delivery shows the state at the time of the event, but a listing shows the current state.
        """
        requests = [
            request
            for request in self._route_event(github, event)
            if not await was_delivered(self._inbox, request)
        ]
        if requests and event.key.startswith("edited") and event.event == "issues":
            edited_at = await fetch_last_edit_time(github, event.subject["node_id"])
            return requests if edited_at and edited_at >= since else []
        commands = [request for request in requests if request.origin in USER_ORIGINS]
        if not commands or commands[0].sender.login == github.app.login:
            return requests
        command = commands[0]
        other_requests = [request for request in requests if request not in commands]
        if command.post and await has_eyes_reaction(github, command.post.node_id):
            # The command has run, but a database restored from a backup has no record of it.
            return other_requests
        if command.post and await fetch_last_edit_time(github, command.post.node_id):
            # Anyone with write access may have edited it, so its author may never have given it.
            if self._is_public_command(command):
                return [_build_error_reply(command, COMMAND_EDITED_MESSAGE), *other_requests]
            return other_requests
        if all(map(self._is_control_command, commands)):
            return requests
        if await _was_changed_by_outsider(github, scan, event, command):
            if command.is_implicit:
                return other_requests
            return [_build_error_reply(command, SUBJECT_CHANGED_MESSAGE), *other_requests]
        return requests

    async def _filter_answered(
        self, github: RepositoryApi, requests: list[JobRequest]
    ) -> list[JobRequest]:
        """Drop the label commands and automatic requests that ran before a restore."""
        old_requests = [
            request
            for request in requests
            if request.origin in ("label", "auto") and request.at < self._started_at
        ]
        if old_requests and await has_unrecorded_answer(github, self._database, old_requests[0]):
            return [request for request in requests if request not in old_requests]
        return requests

    def _route_event(self, github: RepositoryApi, event: SyntheticEvent) -> list[JobRequest]:
        repository = github.repository
        envelope = {
            "installation": {"id": github.installation_id},
            "repository": repository.model_dump() | {"owner": {"login": repository.owner}},
        }
        routing = self._app_definition.route_event(
            event.event, json.dumps(event.payload | envelope).encode(), github.app.slug
        )
        return [
            request.replace(occurred_at=event.at)
            for request in routing.requests
            if isinstance(request, JobRequest)
        ]

    def _is_public_command(self, request: JobRequest) -> bool:
        public_commands = self._app_definition.registry.public_commands
        return any(command.name == request.command for command in public_commands)

    def _is_control_command(self, request: JobRequest) -> bool:
        registry = self._app_definition.registry
        controls_bot = registry.get_bot_for_command(HELP_COMMAND)
        return registry.get_bot_for_command(request.command) is controls_bot


def _build_error_reply(command: JobRequest, message: str) -> JobRequest:
    return command.replace(command=HELP_COMMAND, options={}, parse_error=message)


def _filter_backlog(
    requests: list[JobRequest], event: SyntheticEvent, cursor: PollCursor
) -> list[JobRequest]:
    """Drop the requests of an event from before the installation."""
    if not (
        event.at and cursor.cutoff and cursor.cutoff.is_after(event.at, event.subject["number"])
    ):
        return requests
    # If the installation time is only an estimate, users' commands are kept.
    return [
        request for request in requests if cursor.is_estimate and request.origin in USER_ORIGINS
    ]


async def _was_changed_by_outsider(
    github: RepositoryApi, scan: RepositoryScan, event: SyntheticEvent, request: JobRequest
) -> bool:
    """Return whether an outsider may have changed the text or a labelled head since `request`."""
    author = request.subject and request.subject.author
    if not author or author.login in (request.sender.login, github.app.login):
        return False
    is_pushed = (
        request.origin == "label"
        and "head" in event.subject
        and scan.has_head_changed(event.subject)
    )
    edited_at = await fetch_last_edit_time(github, event.subject["node_id"])
    is_edited = edited_at is not None and edited_at >= request.at
    return (is_pushed or is_edited) and not await github.can_write(author.login)
