"""Validates a repository's settings file offline, and reports the effective settings."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from app.core.bot import BotRegistry
from app.core.model import Model
from app.settings.document import read_document
from app.settings.errors import SettingsError, SettingsProblem, quote_input
from app.settings.layers import (
    MAX_FILE_BYTES,
    SettingsFile,
    SettingsResolver,
    load_service_settings,
    read_file_prefix,
)
from app.settings.sections.agents import AgentProfile
from app.settings.sections.service import DEFAULT_PROFILE, ServiceSettings


class SettingsCheckReport(Model):
    valid: bool
    problems: tuple[SettingsProblem, ...]
    notes: tuple[str, ...]  # What could not be checked.
    settings: dict[str, Any] | None
    sources: dict[str, str] | None

    def format_text(self, path: Path) -> str:
        """List the problems or, for a valid file, the effective settings as valid YAML."""
        if self.settings is None:
            problems = (
                f"{path}:{problem.line or 1}: {problem.message}" for problem in self.problems
            )
            return "\n".join([*problems, *self.notes])
        heading = (
            f"# {line}" for line in (f"{path} is valid.", *self.notes, "The settings in effect:")
        )
        return "\n".join([*heading, *self._iter_yaml_lines(self.settings, ())])

    def _iter_yaml_lines(
        self, section: dict[str, Any], parent_key: tuple[str, ...]
    ) -> Iterator[str]:
        for name, value in section.items():
            line = f"{'  ' * len(parent_key)}{name}:"
            if value and isinstance(value, dict):
                yield line
                yield from self._iter_yaml_lines(value, (*parent_key, name))
            else:
                source = (self.sources or {}).get(".".join((*parent_key, name)), "built-in")
                comment = "" if source == "built-in" else f"  # {source}"
                yield f"{line} {json.dumps(value, ensure_ascii=False)}{comment}"


def check_settings_file(
    path: Path, registry: BotRegistry, operator: Path | None, repository: str
) -> SettingsCheckReport:
    """Validate `path`. Without `operator`, assume the built-in budgets and any agent profile."""
    file = SettingsFile(str(path), read_file_prefix(path, MAX_FILE_BYTES))
    assumed_profiles = [] if operator else _list_referenced_profiles(file, registry)
    service = (
        load_service_settings(operator, registry)
        if operator
        else ServiceSettings(agents=dict.fromkeys(assumed_profiles, AgentProfile()))
    )
    notes = [
        f"The operator must have an agent profile {quote_input(name)}; --config checks that."
        for name in assumed_profiles
    ]
    settings = SettingsResolver(registry, service)
    try:
        effective_settings = settings.check_file(repository, file).model_dump(
            mode="json", by_alias=True
        )
    except SettingsError as error:
        if not operator and any(problem.key.startswith("budget.") for problem in error.problems):
            notes.append(
                "Budgets were compared with the built-in ones. "
                "If the operator allows more, give --config."
            )
        return SettingsCheckReport(
            valid=False, problems=error.problems, notes=tuple(notes), settings=None, sources=None
        )
    sources = dict[str, str](settings.get_sources(repository, file))
    return SettingsCheckReport(
        valid=True, problems=(), notes=tuple(notes), settings=effective_settings, sources=sources
    )


def _list_referenced_profiles(file: SettingsFile, registry: BotRegistry) -> list[str]:
    data = read_document(file.content, MAX_FILE_BYTES).data
    sections = (
        [data, *(data.get(bot.key) for bot in registry.bots)] if isinstance(data, dict) else []
    )
    names = (section.get("agent") for section in sections if isinstance(section, dict))
    return sorted({name for name in names if isinstance(name, str)} - {DEFAULT_PROFILE})
