"""Answers questions about the code. As a separate bot, it never queues behind a repair."""

from app.core.bot import Bot, BotSettings, Command, Deferred
from app.domain.commands import RESPOND_COMMAND

BOT = Bot(
    key="ask",
    title="Enquiries",
    hint="questions",
    settings=BotSettings,
    autonomous=False,
    effort="medium",
    commands=(
        Command(
            name="ask",
            summary="Answers a question from the code, and changes nothing.",
            text="question",
            text_required=True,
            answers=True,
            run=Deferred("bots.ask.run:answer_question"),
        ),
        Command(
            name=RESPOND_COMMAND,
            summary="Answers plain language, or starts the command that it asks for.",
            text="message",
            hidden=True,
            requires_human=True,
            answers=True,
            handler=Deferred("bots.ask.respond:handle_mention"),
            run=Deferred("bots.ask.respond:respond_to_mention"),
        ),
    ),
)
