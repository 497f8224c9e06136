"""Reproduces an issue with a failing test, and finds the commit that broke or fixed it."""

from app.core.bot import Bot, BotSettings, Command, Deferred

BOT = Bot(
    key="reproduce",
    title="Reconstruction",
    hint="reproduce",
    settings=BotSettings,
    autonomous=False,
    commands=(
        Command(
            name="reproduce",
            summary="Writes a failing test for the issue, and finds the commit that broke it.",
            text="guidance",
            subject_kinds=("issue",),
            run=Deferred("bots.reproduce.run:reproduce_issue"),
        ),
    ),
)
