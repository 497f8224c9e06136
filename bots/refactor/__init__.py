"""Plan, improve, implement, review: `refactor` chooses its own goal, and `build` is given one."""

from app.core.bot import Bot, Command, Deferred
from bots.refactor.settings import CycleLimits, RefactorSettings

RUN_REFACTOR = Deferred("bots.refactor.run:run_refactor")
RUN_BUILD = Deferred("bots.refactor.run:run_build")

BOT = Bot(
    key="refactor",
    title="Janitor",
    hint="refactor",
    illustration="supply-shelf",
    first_step="Comment `/janitor refactor` on any issue, to get one small cleanup.",
    settings=RefactorSettings,
    autonomous=False,
    commands=(
        Command(
            name="refactor",
            summary=(
                "Finds the refactor that removes the most complexity, and opens a pull request."
            ),
            local_summary=(
                "Finds the refactor that removes the most complexity, and leaves it on a branch."
            ),
            text="guidance",
            options=CycleLimits,
            list_stages=CycleLimits.list_stages,
            run=RUN_REFACTOR,
            run_locally=RUN_REFACTOR,
        ),
        Command(
            name="build",
            summary=(
                "Builds what the prompt asks for (by default, the issue), and opens a pull request."
            ),
            local_summary="Builds what the prompt asks for, and leaves it on a branch.",
            text="prompt",
            options=CycleLimits,
            list_stages=CycleLimits.list_stages,
            run=RUN_BUILD,
            run_locally=RUN_BUILD,
        ),
    ),
)
