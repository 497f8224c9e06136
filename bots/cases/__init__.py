"""Moves cases between stages and records writers' decisions. It needs no agent."""

from app.core.bot import Bot, Command, Deferred
from app.domain.cases import ADVANCE_CASE_COMMAND

BOT = Bot(
    key="cases",
    title="Clerk",
    hint="case tracking",
    commands=(
        Command(
            name="admit",
            summary=(
                "Accepts this for work, as it is written now. It overrides any bot's decision."
            ),
            requires_human=True,
            handler=Deferred("bots.cases.decisions:handle_admit"),
        ),
        Command(
            name="decline",
            summary="Stops work on this until a writer admits it.",
            text="reason",
            requires_human=True,
            bypasses_backlog=True,
            handler=Deferred("bots.cases.decisions:handle_decline"),
        ),
        Command(
            name="snooze",
            summary="Pauses automatic work on this for a duration, such as `3d` "
            "or `2 weeks`; `off` ends it.",
            text="duration",
            text_required=True,
            handler=Deferred("bots.cases.decisions:handle_snooze"),
        ),
        Command(
            name=ADVANCE_CASE_COMMAND,
            summary="Updates a case, and starts its next job.",
            hidden=True,
            subscribes_to=frozenset({"issue", "pull", "job", "push", "sweep"}),
            handler=Deferred("bots.cases.advance:handle_advance"),
        ),
    ),
)
