"""Stores the operator's settings in the database, with a history of every change."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, ClassVar, Self
from uuid import uuid4

import structlog
from sqlalchemy.exc import SQLAlchemyError

from app.core.bot import BotRegistry
from app.core.clock import now
from app.core.model import Model
from app.core.record import Record
from app.settings.edits import StoredSettings, get_value_at
from app.settings.errors import KeyPath, SettingsError, ValidationIssue, format_key_path
from app.settings.form_fields import format_for_display
from app.settings.layers import SettingsResolver, check_service_settings
from app.settings.sections.service import ServiceSettings
from app.store.database import Database, DatabaseUnavailableError
from app.store.queries.records import RecordStore

SETTINGS_TOPIC = "settings"  # The name of both a signal and a lock.

log = structlog.get_logger()


class ChangedSetting(Model):
    key: str
    before: str | None  # None means that there was no edit, so the value was inherited.
    after: str | None


class SettingsChange(Record):
    KIND: ClassVar[str] = "settings change"

    at: datetime
    what: str
    lines: tuple[ChangedSetting, ...] = ()


class InvalidSettingsError(Exception):
    def __init__(self, issues: Sequence[ValidationIssue]) -> None:
        super().__init__()
        self.issues = issues


class OperatorSettingsStore:
    def __init__(
        self,
        registry: BotRegistry,
        database: Database,
        stored: StoredSettings,
        service: ServiceSettings,
    ) -> None:
        self.settings = SettingsResolver(registry, service)
        self.stored = stored
        # Each listener is called with the settings that were in effect before the change.
        self.change_listeners: list[Callable[[ServiceSettings], Awaitable[None]]] = []
        self._registry = registry
        self._records = RecordStore(database, RecordStore.SERVICE_ID)
        self._database = database

    @classmethod
    async def load(
        cls, registry: BotRegistry, database: Database, seed: ServiceSettings | None
    ) -> Self:
        """Load the stored settings. If `seed` is None, the last stored seed stays in effect."""
        persisted = (
            await RecordStore(database, RecordStore.SERVICE_ID).get(StoredSettings)
            or StoredSettings()
        )
        seeded = _with_seed(persisted, seed)
        stored, removed_keys = _remove_invalid_edits(seeded, registry)
        store = cls(registry, database, stored, _validate_stored(stored, registry))
        if seeded.seed != persisted.seed:
            await store._save(seeded, "Read `--config`", ())
        if removed_keys:
            log.warning(
                "removed settings edits that are no longer valid",
                keys=[format_key_path(key) for key in removed_keys],
            )
            await store._save(
                stored,
                "Removed edits that are no longer valid",
                _diff_edits(seeded, stored, removed_keys),
            )
        return store

    async def apply_changes(self, description: str, changes: Mapping[KeyPath, Any]) -> None:
        """Apply `changes` atomically. They are in effect when this returns.

        A value of None removes that edit. Raise InvalidSettingsError if the result is invalid.
        """
        async with self._database.locks.hold(SETTINGS_TOPIC):
            await self.refresh(self._database)
            service, issues = check_service_settings(
                self.stored.with_edits(changes).combined, self._registry
            )
            if issues:
                raise InvalidSettingsError(issues)
            # Store the validated values, so that the input "5" is stored as 5.
            validated_data = _dump_explicit_settings(service)
            coerced_changes = {
                key: get_value_at(validated_data, key)
                for key, value in changes.items()
                if isinstance(value, str | list)
            }
            stored = self.stored.with_edits({**changes, **coerced_changes})
            if not (lines := _diff_edits(self.stored, stored, list(changes))):
                return
            before = self.settings.service
            await self._save(stored, description, lines)
            self.stored = stored
            self.settings.replace_service_settings(service)
            log.info("settings changed", keys=[line.key for line in lines])
            for listener in self.change_listeners:
                await listener(before)

    async def refresh(self, database: Database) -> None:
        """Load another process's changes. Only the process that made them calls its listeners."""
        if not database.is_shared:
            return
        persisted = await RecordStore(database, RecordStore.SERVICE_ID).get(StoredSettings)
        if persisted and persisted != self.stored:
            valid, _ = _remove_invalid_edits(persisted, self._registry)
            self.settings.replace_service_settings(_validate_stored(valid, self._registry))
            self.stored = persisted

    async def watch_remote_changes(self) -> None:
        """Call `refresh` whenever another process changes the settings, until cancelled."""
        async for _ in self._database.signals.watch(SETTINGS_TOPIC):
            with suppress(DatabaseUnavailableError):
                await self.refresh(self._database)

    async def record_external_change(self, description: str) -> None:
        """Add a history entry for something stored elsewhere, such as a credential."""
        log.info("settings changed", what=description)
        await self._records.put(SettingsChange(at=now(), what=description), uuid4().hex)

    async def _save(
        self, stored: StoredSettings, description: str, lines: Sequence[ChangedSetting]
    ) -> None:
        change = SettingsChange(at=now(), what=description, lines=tuple(lines))
        await self._records.put_many({"": stored, uuid4().hex: change})
        self._database.signals.send(SETTINGS_TOPIC)


async def preview_service_settings(
    registry: BotRegistry, database: Database, seed: ServiceSettings | None
) -> ServiceSettings:
    """Return the settings that the next start would use, without writing to the database.

    A running service may be using the database. If it is unreadable, only `seed` applies.
    """
    persisted = None
    if database.exists:
        with suppress(SQLAlchemyError, DatabaseUnavailableError):
            persisted = await RecordStore(database, RecordStore.SERVICE_ID).get(StoredSettings)
    seeded = _with_seed(persisted or StoredSettings(), seed)
    valid, _ = _remove_invalid_edits(seeded, registry)
    return _validate_stored(valid, registry)


def _with_seed(stored: StoredSettings, seed: ServiceSettings | None) -> StoredSettings:
    return stored.replace(seed=_dump_explicit_settings(seed)) if seed else stored


def _validate_stored(stored: StoredSettings, registry: BotRegistry) -> ServiceSettings:
    """Raise SettingsError if invalid, which only a seed stored by an older release can be."""
    service, issues = check_service_settings(stored.combined, registry)
    if issues:
        raise SettingsError(
            "the last --config that was given", (issue.to_problem(None) for issue in issues)
        )
    return service


def _remove_invalid_edits(
    stored: StoredSettings, registry: BotRegistry
) -> tuple[StoredSettings, list[KeyPath]]:
    """Remove edits that a new seed or release made invalid, and return their keys.

    They must not prevent start-up, because only the running service's Settings page can fix them.
    """
    removed_keys: list[KeyPath] = []
    while True:
        _, issues = check_service_settings(stored.combined, registry)
        issue_keys = [_strip_list_indexes(issue.key) for issue in issues]
        invalid_keys = [key for key in issue_keys if get_value_at(stored.edits, key) is not None]
        if not invalid_keys:
            return stored, removed_keys
        stored = stored.with_edits(dict.fromkeys(invalid_keys))
        removed_keys += invalid_keys


def _strip_list_indexes(key: KeyPath) -> KeyPath:
    return tuple(part for part in key if isinstance(part, str))


def _dump_explicit_settings(service: ServiceSettings) -> dict[str, Any]:
    return service.model_dump(mode="json", by_alias=True, exclude_unset=True)


def _diff_edits(
    before: StoredSettings, after: StoredSettings, keys: Sequence[KeyPath]
) -> list[ChangedSetting]:
    def format_value(key: KeyPath, value: Any) -> str | None:
        if key[:-1] == ("agents",) and value is not None:
            return "a profile"
        return None if value is None else format_for_display(key, value)

    pairs = {key: (get_value_at(before.edits, key), get_value_at(after.edits, key)) for key in keys}
    return [
        ChangedSetting(
            key=format_key_path(key), before=format_value(key, old), after=format_value(key, new)
        )
        for key, (old, new) in pairs.items()
        if old != new
    ]
