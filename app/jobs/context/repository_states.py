"""Derives from the settings what `RepositoryState` stores about each bot."""

from functools import partial

from app.core.bot import BotRegistry
from app.domain.records.repository_state import RepositoryState
from app.domain.states.bots import is_bot_enabled
from app.settings.layers import SettingsResolver
from app.settings.sections.repository import RepositorySettings
from app.store.database import Database
from app.store.queries.records import RecordStore
from app.store.queries.repositories import get_repository_names, list_repository_states


def list_enabled_bots(registry: BotRegistry, settings: RepositorySettings) -> tuple[str, ...]:
    return tuple(
        bot.key for bot in registry.bots if is_bot_enabled(bot, settings.get_section(bot.key))
    )


def list_operator_paused_bots(
    registry: BotRegistry, settings: RepositorySettings
) -> tuple[str, ...]:
    return tuple(
        bot.key for bot in registry.bots if bot.settings and settings.is_operator_paused(bot.key)
    )


async def refresh_repository_states(
    registry: BotRegistry, resolver: SettingsResolver, database: Database
) -> None:
    """Store the operator's pauses and dropped repositories, which needs no call to GitHub."""
    names_by_id = await database.run(get_repository_names)

    def apply_settings(names: list[str], state: RepositoryState) -> RepositoryState:
        settings = resolver.resolve(resolver.find_configured_name(names))
        return state.replace(
            paused=list_operator_paused_bots(registry, settings),
            dropped=resolver.service.is_repository_dropped(names),
        )

    for state in await database.run(list_repository_states):
        names = names_by_id.get(state.repository.id, [state.repository.full_name.lower()])
        if apply_settings(names, state) != state:
            records = RecordStore(database, state.repository.id)
            await records.update(RepositoryState, "", partial(apply_settings, names))
