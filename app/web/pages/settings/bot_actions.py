"""Translates Start, Pause and Stop into edits of the operator's settings."""

from typing import Any

from app.settings.edits import StoredSettings, get_value_at
from app.settings.errors import KeyPath

SERVICE_PAUSE_KEY = ("paused",)

SettingsEdits = dict[KeyPath, Any]  # A value of None removes the edit.


def build_action_edits(
    stored: StoredSettings, action: str, key_prefix: KeyPath, bot_key: str | None
) -> SettingsEdits:
    """Return the edits for `action` on one bot, or on all bots if `bot_key` is None.

    `key_prefix` is that of one repository's settings, or of the defaults for all repositories.
    "stop" also pauses, because a repository's file, a schedule or a policy can override `auto`.
    """
    is_everywhere = key_prefix == ("defaults",)
    if bot_key is None and is_everywhere:
        if action != "start":
            return {SERVICE_PAUSE_KEY: True}
        return _set_flag(stored, SERVICE_PAUSE_KEY, False) | _set_everywhere(
            stored, ("paused",), False
        )
    if bot_key is None and action == "start":
        return _start_all_in_repository(stored, key_prefix)

    section = (bot_key,) if bot_key else ()
    values = {(*section, "paused"): action != "start"}
    if bot_key and action != "pause":
        values[bot_key, "auto"] = action == "start"
    edits: SettingsEdits = {}
    for key, value in values.items():
        if is_everywhere:
            edits |= _set_everywhere(stored, key, value)
        else:
            edits |= _set_flag(stored, (*key_prefix, *key), value)
    return edits


def _start_all_in_repository(stored: StoredSettings, key_prefix: KeyPath) -> SettingsEdits:
    """A service-wide pause has no exceptions, so it becomes the default of the others."""
    paused_key = (*key_prefix, "paused")
    if not get_value_at(stored.combined, SERVICE_PAUSE_KEY):
        return _set_flag(stored, paused_key, False)
    edits = _set_flag(stored, SERVICE_PAUSE_KEY, False) | _set_everywhere(stored, ("paused",), True)
    return edits | {paused_key: False}


def _set_everywhere(stored: StoredSettings, key: KeyPath, value: bool) -> SettingsEdits:
    """Set the default of the flag `key`.

    A value that stops work also overrides each repository's own. A value that starts work undoes
    only that, so a repository that was stopped separately stays stopped.
    """
    edits = _set_flag(stored, ("defaults", *key), value)
    stops_work = value == (key[-1] == "paused")
    for name in stored.combined.get("repositories", {}):
        repository_key = ("repositories", name, *key)
        seed_value = get_value_at(stored.seed, repository_key)
        if stops_work and get_value_at(stored.combined, repository_key) == (not value):
            edits[repository_key] = value if seed_value == (not value) else None
        elif not stops_work and seed_value == value:
            edits[repository_key] = None
    return edits


def _set_flag(stored: StoredSettings, key: KeyPath, value: bool) -> SettingsEdits:
    """Ending a pause removes the edit, unless `key` would then inherit a pause."""
    if value or key[-1] != "paused" or get_value_at(stored.seed, key):
        return {key: value}
    if key[0] == "repositories" and get_value_at(stored.combined, ("defaults", *key[2:])):
        return {key: False}
    return {key: None}
