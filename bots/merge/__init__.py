"""The merge gate: merges reviewed pull requests whose checks pass. It starts no agent."""

from app.core.bot import Bot, Command, Deferred
from app.domain.commands import HOLD_LABEL, MERGE_GATE_COMMAND
from bots.merge.settings import MergeSettings

BOT = Bot(
    key="merge",
    title="Gate",
    hint="merge",
    illustration="barrier",
    settings=MergeSettings,
    labels=(HOLD_LABEL,),
    commands=(
        Command(
            name="merge",
            summary="Merges this revision once all merge requirements are met.",
            text="sha",
            subject_kinds=("pull",),
            requires_human=True,
            handler=Deferred("bots.merge.handlers:handle_merge_command"),
        ),
        Command(
            name=MERGE_GATE_COMMAND,
            summary="Re-evaluates a pull request that is waiting to be merged.",
            hidden=True,
            subscribes_to=frozenset({"pull", "checks", "job", "push", "sweep"}),
            handler=Deferred("bots.merge.handlers:handle_gate_event"),
        ),
    ),
)
