"""Rejects requests by the settings alone, before GitHub is asked for the sender's permission."""

from app.core.bot import Bot
from app.core.requests import JobRequest
from app.settings.sections.repository import RepositorySettings


def get_rejection_reason(
    request: JobRequest, bot: Bot, settings: RepositorySettings, *, is_own_event: bool = False
) -> str | None:
    """Return why `request` is rejected, or None. `is_own_event` means that the App caused it."""
    if request.origin in ("service", "terminal"):
        return None
    sender = request.sender
    if sender.is_bot and not is_own_event and not is_allowed_bot(sender.login, settings):
        return f"{sender.login} is a bot that `intake.bots` does not list."
    if sender.is_bot and any(
        command.requires_human for command in bot.commands if command.name == request.command
    ):
        return f"{sender.login} is a bot, and `{request.command}` requires a human sender."
    if sender.is_bot and request.parse_error:
        return f"{sender.login} is a bot, and answering its mistakes could start a loop."
    if request.origin == "auto" and not settings.get_section(bot.key).auto:
        return f"`{bot.key}.auto` is off."
    return None


def is_allowed_bot(login: str, settings: RepositorySettings) -> bool:
    return normalize_login(login) in map(normalize_login, settings.intake.bots)


def normalize_login(login: str) -> str:
    return login.lower().removeprefix("@").removesuffix("[bot]")
