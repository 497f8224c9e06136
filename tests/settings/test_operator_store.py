"""The stored seed and edits, across restarts."""

from app.settings.operator_store import OperatorSettingsStore
from app.settings.sections.service import ServiceSettings
from bots import REGISTRY


async def test_stored_seed_applies_until_replaced(database):
    async def restart(seed):
        service = (await OperatorSettingsStore.load(REGISTRY, database, seed)).settings.service
        return service.max_workers, service.shadow, service.paused

    store = await OperatorSettingsStore.load(
        REGISTRY, database, ServiceSettings(max_workers=2, shadow=True)
    )
    await store.apply_changes("Edited", {("paused",): "on", ("max_workers",): "7"})

    assert await restart(None) == (7, True, True)
    assert await restart(ServiceSettings()) == (7, False, True)


async def test_removing_edits_keeps_only_agent_profiles(database):
    store = await OperatorSettingsStore.load(REGISTRY, database, None)
    keys = [("agents", "deep", "model"), ("repositories", "acme/widgets", "review", "focus")]

    await store.apply_changes("Edited", dict.fromkeys(keys, "text"))
    await store.apply_changes("Edited", dict.fromkeys(keys))

    assert store.stored.edits == {"agents": {"deep": {}}}
