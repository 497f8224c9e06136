"""`janitor explain`: computes offline which jobs a webhook delivery would start."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.options import JsonOption
from app.core.app_definition import AppDefinition
from app.core.errors import JanitorError
from app.core.requests import JobRequest, MalformedDeliveryError
lazy from app.jobs.limits.request_filter import get_rejection_reason
lazy from app.settings.layers import SettingsResolver, read_file_prefix

MAX_PAYLOAD_BYTES = 25 * 2**20

# Fields that GitHub always sends, but that an example or a handwritten payload may lack.
REQUIRED_OBJECT_DEFAULTS = {
    "installation": {"id": 1, "account": {"login": "owner"}},
    "repository": {
        "id": 1,
        "name": "repository",
        "owner": {"login": "owner"},
        "default_branch": "main",
    },
}
OPTIONAL_OBJECT_DEFAULTS: dict[str, Any] = {
    "issue": {"number": 1},
    "pull_request": {"number": 1, "head": {}},
    "comment": {"id": 1},
    "review": {"id": 1},
    "check_run": {"head_sha": "0" * 40},
    "check_suite": {"head_sha": "0" * 40},
}


def register(cli: typer.Typer, app_definition: AppDefinition) -> None:
    @cli.command()
    def explain(
        event: Annotated[
            str, typer.Argument(help="As in the X-GitHub-Event header, such as issue_comment.")
        ],
        payload: Annotated[Path, typer.Argument(help="The delivery's JSON body.")],
        as_json: JsonOption = False,
    ) -> None:
        """Show which jobs a delivery would start, or why it starts none.

        It assumes default settings and skips the permission check.
        """
        try:
            explanation = _explain_delivery(
                app_definition, event.strip().lower(), _read_payload(payload)
            )
        except MalformedDeliveryError as error:
            remedy = "Give the event's name, and the JSON body that GitHub sent for it."
            raise JanitorError(
                f"{payload} is not a payload of `{event}`: {error}.", remedy
            ) from None
        typer.echo(
            json.dumps(explanation, indent=2)
            if as_json
            else "\n".join(_iter_explanation_lines(explanation))
        )


def _read_payload(path: Path) -> bytes:
    content = read_file_prefix(path, MAX_PAYLOAD_BYTES)
    if len(content) > MAX_PAYLOAD_BYTES:
        raise MalformedDeliveryError("it is over GitHub's limit of 25 MB")
    try:
        payload = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise MalformedDeliveryError(f"it is not JSON ({error})") from None
    if not isinstance(payload, dict):
        raise MalformedDeliveryError("it is not a JSON object")
    optional_defaults = {
        name: defaults for name, defaults in OPTIONAL_OBJECT_DEFAULTS.items() if name in payload
    }
    return json.dumps(
        _fill_defaults(payload, REQUIRED_OBJECT_DEFAULTS | optional_defaults)
    ).encode()


def _fill_defaults(value: Any, defaults: Any) -> Any:
    if isinstance(value, dict) and isinstance(defaults, dict):
        return value | {
            name: _fill_defaults(value.get(name), default) for name, default in defaults.items()
        }
    return defaults if value is None else value


def _explain_delivery(app_definition: AppDefinition, event: str, body: bytes) -> dict[str, Any]:
    routing = app_definition.route_event(event, body)
    resolver = SettingsResolver(app_definition.registry)
    jobs = []
    replies = []
    housekeeping = []
    reasons = [routing.reason]
    for request in routing.requests:
        if not isinstance(request, JobRequest):
            housekeeping.append("read-installation")
            continue
        bot = app_definition.registry.get_bot_for_command(request.command)
        settings = resolver.resolve(request.repository.full_name)
        if rejection_reason := get_rejection_reason(request, bot, settings):
            reasons.append(rejection_reason)
        elif request.parse_error:
            replies.append(request.parse_error)
            reasons.append("The command was not understood.")
        elif request.origin == "service":
            housekeeping.append(request.command)
        else:
            options = resolver.resolve_options(request.command, settings, request.options)
            if text_name := app_definition.registry.commands[request.command].text:
                options[text_name] = request.text
            jobs.append({"bot": bot.key, "command": request.command, "options": options})
    explanation: dict[str, Any] = {"jobs": jobs, "replies": replies, "housekeeping": housekeeping}
    if not jobs:
        unique_reasons = [reason for reason in dict.fromkeys(reasons) if reason]
        explanation["reason"] = (
            " ".join(unique_reasons) or "The delivery triggers only internal maintenance."
        )
    return explanation


def _iter_explanation_lines(explanation: dict[str, Any]) -> Iterator[str]:
    for job in explanation["jobs"]:
        yield f"Starts {job['command']} (bot: {job['bot']}), if the sender has permission."
        yield from (
            f"  {name}: {json.dumps(value, ensure_ascii=False)}"
            for name, value in job["options"].items()
        )
    if "reason" in explanation:
        yield f"Starts no job. {explanation['reason']}"
    yield from (f"Replies: {reply}" for reply in explanation["replies"])
    if explanation["housekeeping"]:
        yield f"Housekeeping: {', '.join(explanation['housekeeping'])}."
