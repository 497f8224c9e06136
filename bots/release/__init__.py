"""Batches merged changes into releases, publishes them, and verifies their checks and assets."""

from app.core.bot import Bot, Command, Deferred
from app.domain.commands import ADVANCE_RELEASE_COMMAND
from bots.shared.release_settings import ReleaseSettings

TRACK_CHANGES_COMMAND = "survey-release"
PROPOSE_BUMP_COMMAND = "size-release"
PREPARE_COMMAND = "prepare-release"
REPLAN_COMMAND = "revise-release"
INSPECT_COMMAND = "inspect-release"
STEP_COMMANDS = (
    ADVANCE_RELEASE_COMMAND,
    TRACK_CHANGES_COMMAND,
    PROPOSE_BUMP_COMMAND,
    PREPARE_COMMAND,
    REPLAN_COMMAND,
    INSPECT_COMMAND,
)

BOT = Bot(
    key="release",
    title="Release",
    illustration="exit-door",
    settings=ReleaseSettings,
    effort="medium",
    commands=(
        Command(
            name="release",
            summary="Releases now. Takes `major`, `minor`, `patch`, `final` or `X.Y.Z`; "
            "`cancel` cancels it.",
            text="version",
            requires_human=True,
            handler=Deferred("bots.release.handlers:handle_release_command"),
        ),
        Command(
            name="hear-release",
            summary="Forwards the events that affect a release.",
            hidden=True,
            subscribes_to=frozenset({"pull", "checks", "push", "release", "job", "sweep"}),
            handler=Deferred("bots.release.handlers:handle_release_event"),
        ),
        Command(
            name=ADVANCE_RELEASE_COMMAND,
            summary="Advances the release until it has to wait.",
            hidden=True,
            handler=Deferred("bots.release.state_machine:advance_release"),
        ),
        Command(
            name=TRACK_CHANGES_COMMAND,
            summary="Records unreleased changes, for the release triggers.",
            hidden=True,
            needs_agent=False,
            run=Deferred("bots.release.preparing:record_unreleased_changes"),
        ),
        Command(
            name=PROPOSE_BUMP_COMMAND,
            summary="Has the agent propose the bump.",
            hidden=True,
            run=Deferred("bots.release.preparing:propose_bump"),
        ),
        Command(
            name=PREPARE_COMMAND,
            summary="Plans a release, and opens its pull request if any file has to change.",
            hidden=True,
            needs_agent=False,
            opens_pulls=True,
            run=Deferred("bots.release.preparing:prepare_release"),
        ),
        Command(
            name=REPLAN_COMMAND,
            summary="Plans a release again, after the branch has moved.",
            hidden=True,
            needs_agent=False,
            run=Deferred("bots.release.preparing:prepare_release"),
        ),
        Command(
            name=INSPECT_COMMAND,
            summary="Reads the version files and the workflows of the commit to be released.",
            hidden=True,
            needs_agent=False,
            run=Deferred("bots.release.inspecting:inspect_commit"),
        ),
    ),
)
