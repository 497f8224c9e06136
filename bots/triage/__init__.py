"""Assesses the value of an issue or pull request against the complexity that it adds."""

from app.core.bot import Bot, Command, Deferred
from bots.shared.scan_commands import SCAN_REMOVALS_COMMAND
from bots.triage.settings import TriageSettings

BOT = Bot(
    key="triage",
    title="Magistrate",
    hint="triage",
    illustration="scales",
    settings=TriageSettings,
    effort="medium",
    commands=(
        Command(
            name="triage",
            summary="Answers admit or decline, with reasons, and points out duplicates.",
            hidden=True,
            silent=True,
            run=Deferred("bots.triage.run:triage_case"),
        ),
        SCAN_REMOVALS_COMMAND,
    ),
)
