"""Turns issues into pull requests, and repairs pull requests on request or automatically."""

from app.core.bot import Bot, Command, Deferred, LabelDefinition
from app.domain.commands import FIX_COMMAND, TAKE_UP_CHANGES_COMMAND
from bots.implement.settings import ImplementSettings

RUN_REPAIR_ROUND = Deferred("bots.implement.repair.run:run_repair_round")

BOT = Bot(
    key="implement",
    title="Caseworker",
    hint="implement",
    illustration="workstation",
    first_step="Comment `/janitor implement` on an issue, to get a tested pull request.",
    settings=ImplementSettings,
    commands=(
        Command(
            name="implement",
            summary="Turns the issue into a pull request that closes it.",
            text="guidance",
            subject_kinds=("issue",),
            label=LabelDefinition(
                name="janitor:implement", description="Janitor turns this issue into a pull request"
            ),
            opens_pulls=True,
            run=Deferred("bots.implement.issue.run:implement_issue"),
        ),
        Command(
            name=FIX_COMMAND,
            summary=(
                "Repairs open findings, requested changes, failing checks and "
                "conflicts, on this branch."
            ),
            text="guidance",
            subject_kinds=("pull",),
            handler=Deferred("bots.implement.repair.change_requests:handle_fix"),
            shows_review_state=True,
            run=RUN_REPAIR_ROUND,
        ),
        Command(
            name=TAKE_UP_CHANGES_COMMAND,
            summary="Starts a `fix` when a writer requests changes to Janitor's pull request.",
            subject_kinds=("pull",),
            hidden=True,
            requires_human=True,
            handler=Deferred("bots.implement.repair.change_requests:handle_change_request"),
        ),
        Command(
            name="repair",
            summary="Starts a round of `fix` if one is needed, or escalates to a person.",
            subject_kinds=("pull",),
            hidden=True,
            subscribes_to=frozenset({"pull", "checks", "job", "push"}),
            handler=Deferred("bots.implement.repair.auto_repair:handle_event"),
            shows_review_state=True,
            run=RUN_REPAIR_ROUND,
        ),
    ),
)
