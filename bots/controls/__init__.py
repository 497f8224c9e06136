"""The commands that control Janitor itself, such as `stop`. None needs an agent or a worker."""

from pydantic import Field

from app.core.bot import Bot, Command, CommandOptions, Deferred


class RememberOptions(CommandOptions):
    path: str = Field(default="", description="The file, directory or glob that it applies to.")


BOT = Bot(
    key="controls",
    title="Front desk",
    hint="people",
    illustration="reception",
    commands=(
        Command(
            name="status",
            summary="Shows the latest jobs here, schedules and pauses.",
            handler=Deferred("bots.controls.handlers:handle_status"),
        ),
        Command(
            name="stop",
            summary="Stops what is running, queued or scheduled here.",
            bypasses_backlog=True,
            handler=Deferred("bots.controls.handlers:handle_stop"),
        ),
        Command(
            name="retry",
            summary="Resumes a job that failed or was stopped, or a paused schedule.",
            handler=Deferred("bots.controls.handlers:handle_retry"),
        ),
        Command(
            name="pause",
            summary="Pauses automatic work by the repository's bots, or by one of them.",
            text="bot",
            bypasses_backlog=True,
            handler=Deferred("bots.controls.pausing:handle_pause"),
        ),
        Command(
            name="resume",
            summary="Ends a pause.",
            text="bot",
            requires_human=True,
            handler=Deferred("bots.controls.pausing:handle_resume"),
        ),
        Command(
            name="remember",
            summary="Stores a short rule, which later sessions in this repository follow.",
            text="rule",
            text_required=True,
            options=RememberOptions,
            requires_human=True,
            handler=Deferred("bots.controls.rules:handle_remember"),
        ),
        Command(
            name="forget",
            summary="Removes a stored rule, given its number or some of its words, or lists them.",
            text="rule",
            requires_human=True,
            handler=Deferred("bots.controls.rules:handle_forget"),
        ),
        Command(
            name="make-room",
            summary="Frees a closed pull request's slot under `max_open_prs`.",
            hidden=True,
            subject_kinds=("pull",),
            subscribes_to=frozenset({"pull"}),
            handler=Deferred("bots.controls.pausing:release_pull_slot"),
        ),
        Command(
            name="attended",
            summary="Resolves an alert on the dashboard.",
            hidden=True,
            handler=Deferred("bots.controls.handlers:handle_resolve_alert"),
        ),
        Command(
            name="help",
            summary="Shows this list.",
            handler=Deferred("bots.controls.handlers:handle_help"),
        ),
    ),
)
