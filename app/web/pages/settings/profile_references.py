"""Finds the settings that name an agent profile."""

from collections.abc import Iterator
from typing import Any

from app.jobs.context.settings_loader import SettingsFileSnapshot
from app.settings.document import read_document
from app.settings.edits import StoredSettings
from app.settings.layers import MAX_FILE_BYTES
from app.store.queries.dashboard.records import get_record_values_by_repository
from app.web.views.view import ViewContext


def list_profile_references(
    stored: StoredSettings, profile: str, context: ViewContext
) -> list[str]:
    """Describe each operator setting, and each served repository's file, that names `profile`."""
    settings = stored.combined
    users = [f"all repositories (`{key}`)" for key in _iter_keys(settings.get("defaults"), profile)]
    for name, data in settings.get("repositories", {}).items():
        users += [f"{name} (`{key}`)" for key in _iter_keys(data, profile)]
    snapshots = get_record_values_by_repository(context.db, {}, SettingsFileSnapshot.KIND)
    for repository_id, state in context.repositories.items():
        file = SettingsFileSnapshot.model_validate(snapshots.get(repository_id, {})).file
        if file and state.is_served:
            data = read_document(file.content, MAX_FILE_BYTES).data
            name = state.repository.full_name
            users += [f"{name} (`{key}` in `{file.path}`)" for key in _iter_keys(data, profile)]
    return users


def _iter_keys(data: Any, profile: str) -> Iterator[str]:
    """Yield the keys of a repository's settings `data` whose value is `profile`."""
    if not isinstance(data, dict):
        return
    if data.get("agent") == profile:
        yield "agent"
    for name, section in data.items():
        if name != "env" and isinstance(section, dict) and section.get("agent") == profile:
            yield f"{name}.agent"
