"""Finds and fixes P0 and P1 defects, and proves each fix with a test."""

from app.core.bot import Bot, Command, Deferred
from bots.fixloop.settings import (
    CommentOptions,
    FixloopSettings,
    LocalOptions,
    LoopOptions,
    list_stages,
)

ROUND_COMMAND = "fixloop-round"

BOT = Bot(
    key="fixloop",
    title="Night Watch",
    hint="fix loop",
    illustration="night-window",
    settings=FixloopSettings,
    commands=(
        Command(
            name="fixloop",
            summary="Finds and fixes P0 and P1 defects, proves each fix, and opens a pull request.",
            local_summary=(
                "Finds and fixes P0 and P1 defects, proves each fix, and leaves them on a branch."
            ),
            text="focus",
            options=CommentOptions,
            handler=Deferred("bots.fixloop.schedule:handle_command"),
            run=Deferred("bots.fixloop.github_commands:run_fixloop"),
            run_locally=Deferred("bots.fixloop.local:run_fixloop"),
            local_options=LocalOptions,
            list_stages=list_stages,
        ),
        Command(
            name=ROUND_COMMAND,
            summary="One scheduled round of the fix loop.",
            hidden=True,
            options=LoopOptions,
            opens_pulls=True,
            get_cron=lambda settings: settings.cron,
            handler=Deferred("bots.fixloop.schedule:handle_tick"),
            run=Deferred("bots.fixloop.schedule:run_round"),
        ),
        Command(
            name="disclose",
            summary="Opens a pull request with a security fix that was passed to the operator.",
            text="key",
            text_required=True,
            subject_kinds=("issue",),
            needs_agent=False,
            run=Deferred("bots.fixloop.github_commands:disclose_fix"),
        ),
    ),
)
