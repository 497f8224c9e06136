"""Forwards release commands and events to the state machine.

They arrive on many subjects. The forwarded requests have no subject, so they run one at a time.
"""

from app.domain.commands import ADVANCE_RELEASE_COMMAND
from app.domain.records.release import ActiveRelease, get_release_record_key
from app.domain.versions import parse_version_request
from app.jobs.execution.invocation import Invocation
from bots.release import STEP_COMMANDS
from bots.shared.release_control import CANCEL_ARGUMENT, RELEASE_ORDER_KEY, get_release_settings


async def handle_release_command(invocation: Invocation) -> None:
    context = invocation.context
    if context.settings_error:
        raise context.settings_error
    text = invocation.request.text
    if text.strip().lower() == CANCEL_ARGUMENT:
        argument = CANCEL_ARGUMENT
    else:
        argument = str(parse_version_request(text) or "")
    async with invocation.command_order.lock():
        await invocation.command_order.require_not_stopped()
        await invocation.command_order.record_as_newest(RELEASE_ORDER_KEY)
        key = f"release/{context.writer.scope}"
        options = {"asker": invocation.subject.number}
        await context.enqueue_command(key, ADVANCE_RELEASE_COMMAND, None, argument, options=options)


async def handle_release_event(invocation: Invocation) -> None:
    if await _is_event_relevant(invocation):
        key = f"release/{invocation.context.writer.scope}"
        await invocation.context.enqueue_command(
            key, ADVANCE_RELEASE_COMMAND, None, user_initiated=False
        )


async def _is_event_relevant(invocation: Invocation) -> bool:
    request = invocation.request
    is_automatic = get_release_settings(invocation).auto
    event, _, action = request.event_type.partition(".")
    if event == "job" and action not in STEP_COMMANDS:
        return False
    key = get_release_record_key(shadow=invocation.context.writer.shadow)
    release = await invocation.context.records.get(ActiveRelease, key)
    if event in ("job", "release"):
        return is_automatic or release is not None
    if event == "push":
        return (is_automatic or release is not None) and request.branch == invocation.target_branch
    if release is None:
        return False
    if event == "sweep":
        return True
    is_preparation_pull = bool(release.pull) and request.number == release.pull
    return is_preparation_pull or request.sha == release.commit
