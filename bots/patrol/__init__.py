"""Maintains the repository inventory and, with `auto`, repairs failing CI on the target branch."""

from app.core.bot import Bot, BotSettings, Command, Deferred
from app.domain.commands import INVENTORY_COMMAND

PATROL_COMMAND = "patrol"

BOT = Bot(
    key="patrol",
    title="Patrol",
    hint="CI repair",
    illustration="branch-map",
    settings=BotSettings,
    commands=(
        Command(
            name=INVENTORY_COMMAND,
            summary="Counts what is open and unreleased, and checks the branch's CI status.",
            hidden=True,
            subscribes_to=frozenset({"sweep"}),
            handler=Deferred("bots.shared.inventory:handle_sweep"),
        ),
        Command(
            name=PATROL_COMMAND,
            summary=(
                "Re-runs a failing branch's failed jobs, and then repairs "
                "it through a pull request."
            ),
            hidden=True,
            subscribes_to=frozenset({"checks", "push", "pull", "job", "sweep"}),
            opens_pulls=True,
            handler=Deferred("bots.patrol.handlers:handle_event"),
            run=Deferred("bots.patrol.repair:repair_branch"),
        ),
    ),
)
