"""Finds the commands that install and test a repository, and offers them as its settings file."""

from app.core.bot import Bot, Command, Deferred
from app.domain.records.survey import BASELINE_COMMAND

RUN_INIT = Deferred("bots.init.run:run_init")

BOT = Bot(
    key="init",
    title="Induction",
    hint="project setup",
    autonomous=False,
    commands=(
        Command(
            name="init",
            summary="Tries the commands that install and test, and offers them as settings.",
            local_summary="Tries the commands that install and test, and leaves them on a branch.",
            subject_kinds=("issue",),
            requires_human=True,
            is_agent_optional=True,
            run=RUN_INIT,
            run_locally=RUN_INIT,
        ),
        Command(
            name=BASELINE_COMMAND,
            summary="Runs the whole suite on the target branch, for the dashboard.",
            hidden=True,
            needs_agent=False,
            run=Deferred("bots.init.baseline:run_baseline"),
        ),
    ),
)
