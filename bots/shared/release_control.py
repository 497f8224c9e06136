"""Lets `/janitor stop` cancel the active release."""

from app.domain.commands import ADVANCE_RELEASE_COMMAND
from app.domain.records.release import ActiveRelease, ReleaseCancellation, get_release_record_key
from app.jobs.execution.invocation import Invocation
from bots.shared.release_settings import ReleaseSettings

CANCEL_ARGUMENT = "cancel"
RELEASE_ORDER_KEY = "release"


async def stop_release(invocation: Invocation) -> bool:
    """Cancel a release that was requested or prepared on the subject. Return whether one is."""
    if await invocation.command_order.find_newer_command(RELEASE_ORDER_KEY):
        return False
    context = invocation.context
    number = invocation.subject.number
    shadow = context.settings.shadow or get_release_settings(invocation).shadow
    release = await context.records.get(ActiveRelease, get_release_record_key(shadow=shadow))
    if release and release.is_linked_to(number):
        await context.records.put(ReleaseCancellation(release=release.id, attempt=release.attempt))
    # Always queue this: an earlier `/janitor release` may not have reached the state machine yet.
    key = f"release/{context.writer.scope}"
    await context.enqueue_command(
        key, ADVANCE_RELEASE_COMMAND, None, CANCEL_ARGUMENT, options={"stopper": number}
    )
    return release is not None and release.is_linked_to(number)


def get_release_settings(invocation: Invocation) -> ReleaseSettings:
    return invocation.context.settings.get_section_as("release", ReleaseSettings)
