"""Admits cases that are real, in scope and safe for an agent, and writes the daily digest."""

from app.core.bot import Bot, Command, Deferred
from bots.judge.settings import JudgeSettings

BOT = Bot(
    key="judge",
    title="Judge",
    hint="admit or decline",
    illustration="courtroom",
    settings=JudgeSettings,
    commands=(
        Command(
            name="judge",
            summary="Admits or declines a case.",
            hidden=True,
            silent=True,
            run=Deferred("bots.judge.run:judge_case"),
        ),
        Command(
            name="digest",
            summary="Summarizes a day's merges for users.",
            hidden=True,
            is_scan=True,
            handler=Deferred("bots.judge.digest:handle_digest_timer"),
            run=Deferred("bots.judge.digest:write_digest"),
        ),
    ),
)
