"""The bots. Adding one takes its module, its prompts and a line here."""

from app.core.bot import BotRegistry
from bots import (
    ask,
    assistant,
    cases,
    controls,
    fixloop,
    housekeeping,
    implement,
    init,
    judge,
    merge,
    patrol,
    refactor,
    release,
    reproduce,
    review,
    scan,
    triage,
)
from bots.scan import bugs, features

REGISTRY = BotRegistry(
    [
        refactor.BOT,
        fixloop.BOT,
        review.BOT,
        cases.BOT,  # before the bots that subscribe to the same events and read the case
        triage.BOT,
        judge.BOT,
        reproduce.BOT,
        implement.BOT,
        merge.BOT,
        release.BOT,
        bugs.BOT,
        features.BOT,
        scan.BOT,
        patrol.BOT,
        ask.BOT,
        init.BOT,
        assistant.BOT,
        controls.BOT,
        housekeeping.BOT,
    ]
)
