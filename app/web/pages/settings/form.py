"""Resolves the settings that a URL selects: their fields, effective values and sources."""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

from app.core.model import Model
from app.jobs.context.settings_loader import SettingsFileSnapshot
from app.settings.edits import get_value_at
from app.settings.errors import KeyPath, format_key_path
from app.settings.form_fields import (
    FieldKind,
    FormField,
    format_as_input,
    format_for_display,
    is_secret,
    iter_form_fields,
)
from app.settings.layers import SettingsError
from app.settings.operator_store import OperatorSettingsStore
from app.settings.sections.agents import AgentProfile
from app.settings.sections.service import DEFAULT_PROFILE, ServiceSettings
from app.store.queries.repositories import list_repository_names
from app.web.views.view import PageNotFoundError, ViewContext

SettingsTab = Literal[
    "bots", "general", "budgets", "service", "agents", "repositories", "diagnostics", "history"
]
SettingSource = Literal["built-in", "config", "dashboard", "all repositories", "service", "file"]

# Each of these has its own tab, except `sandbox`. The sandbox is built at start-up, so only
# `--config` sets it.
SERVICE_TAB_EXCLUDED_KEYS = (
    "service_budget",
    "agents",
    "dropped",
    "defaults",
    "repositories",
    "sandbox",
)


class SettingsParameters(Model):
    tab: SettingsTab = "bots"
    bot: str = ""
    profile: str = DEFAULT_PROFILE
    saved: bool = False


class SettingRow(Model):
    name: str  # The name of the form field.
    kind: FieldKind
    description: str
    options: tuple[str, ...]
    value: str  # The effective value, formatted for display.
    source: SettingSource
    edited: bool  # Whether the dashboard has an edit at this level.
    secret: bool  # A secret can be set, but is never displayed.
    edit: str  # The edited value, formatted as form input.


class SettingGroup(Model):
    key: str
    settings: list[SettingRow]


class SettingsForm:
    """The form of one tab of the Settings page, for one repository or for all."""

    def __init__(self, store: OperatorSettingsStore, context: ViewContext) -> None:
        self.parameters = context.parse_parameters(SettingsParameters)
        self.selected_repository = context.selected_repository
        self.bots = [bot for bot in context.registry.bots if bot.settings]
        self.service = store.settings.service
        self.stored = store.stored
        self._validate_parameters()

        self.repository_names = []
        file = None
        if context.selected_repository:
            repository_id = context.selected_repository.repository.id
            self.repository_names = list_repository_names(context.db, repository_id)
            snapshot = context.get_record(SettingsFileSnapshot, repository_id)
            file = (snapshot or SettingsFileSnapshot()).file
        name = ""
        if self.repository_names:
            name = store.settings.find_configured_name(self.repository_names)
        # The key under which this form's repository settings are stored.
        self.key_prefix: KeyPath = ("repositories", name) if name else ("defaults",)
        self.file_path = file.path if file else ""
        self.file_error = ""
        try:
            self.effective_settings = store.settings.resolve(name, file)
        except SettingsError as error:
            file = None
            self.file_error = str(error)
            self.effective_settings = store.settings.resolve(name)
        self.overridden_keys = store.settings.list_overridden_keys(name, file)
        self._layers_by_name = store.settings.get_sources(name, file)

    @cached_property
    def fields(self) -> dict[str, FormField]:
        """The fields by form name. Their keys start at the root of the operator's settings."""
        return {self._get_field_name(field.key): field for field in self._iter_fields()}

    def build_groups(self) -> list[SettingGroup]:
        """Group the fields by section, with top-level fields before nested ones."""
        bot_prefix = f"{self.parameters.bot}."
        names = sorted(self.fields, key=lambda name: "." in name.removeprefix(bot_prefix))
        return [
            SettingGroup(key=section, settings=[self.build_row(name) for name in section_names])
            for section, section_names in groupby(names, lambda name: name.rpartition(".")[0])
        ]

    def get_source(self, key: KeyPath) -> SettingSource:
        """Return where the effective value of `key` is configured."""
        layer = self._find_highest_layer(key)
        if layer == "file":
            return "file"
        is_service_wide_flag = key[:-1] == self.key_prefix and key[-1] in ("shadow", "paused")
        if is_service_wide_flag and getattr(self.service, str(key[-1])):
            return "service"
        if get_value_at(self.stored.edits, key) is not None:
            return "dashboard"
        if get_value_at(self.stored.seed, key) is not None:
            return "config"
        return "all repositories" if layer == "service" else "built-in"

    def _validate_parameters(self) -> None:
        bot_key = self.parameters.bot
        if bot_key not in ("", *(bot.key for bot in self.bots)):
            raise PageNotFoundError(f"There is no bot `{bot_key}`.", "Choose one in Settings.")
        profile = self.parameters.profile
        if profile not in self.service.profile_names:
            raise PageNotFoundError(
                f"There is no agent profile `{profile}`.", "Choose one in Settings."
            )

    def _iter_fields(self) -> Iterator[FormField]:
        bot_keys = [bot.key for bot in self.bots]
        repository_fields = iter_form_fields(type(self.effective_settings), self.key_prefix)
        service_fields = iter_form_fields(ServiceSettings)
        depth = len(self.key_prefix)
        match self.parameters.tab:
            case "bots":
                yield from (
                    field for field in repository_fields if field.key[depth] == self.parameters.bot
                )
            case "general":
                other_tabs = (*bot_keys, "budget")
                yield from (
                    field for field in repository_fields if field.key[depth] not in other_tabs
                )
            case "budgets":
                yield from (field for field in repository_fields if field.key[depth] == "budget")
                if not self.selected_repository:
                    yield from (
                        field for field in service_fields if field.key[0] == "service_budget"
                    )
            case "service":
                yield from (
                    field
                    for field in service_fields
                    if field.key[0] not in SERVICE_TAB_EXCLUDED_KEYS
                )
            case "agents":
                yield from iter_form_fields(AgentProfile, ("agents", self.parameters.profile))

    def build_row(self, name: str) -> SettingRow:
        field = self.fields[name]
        effective_value = get_value_at(self._effective_values, field.key)
        edited_value = get_value_at(self.stored.edits, field.key)
        is_hidden = is_secret(field.key, edited_value)
        options = field.options
        if field.key[-1] == "agent":
            options = self.service.profile_names
        elif field.kind == "switch":
            options = ("on", "off")
        return SettingRow(
            name=name,
            kind=field.kind,
            description=field.description,
            options=tuple(options),
            value=format_for_display(field.key, effective_value),
            source=self.get_source(field.key),
            edited=edited_value is not None,
            secret=is_hidden,
            edit="" if is_hidden else format_as_input(edited_value),
        )

    @cached_property
    def _effective_values(self) -> dict[str, Any]:
        """All effective values, nested under the keys of `fields`."""
        repository_values = self.effective_settings.model_dump(mode="json", by_alias=True)
        profile = self.service.get_profile(self.parameters.profile)
        return self.service.model_dump(mode="json", exclude={"repositories"}) | {
            "agents": {self.parameters.profile: profile.model_dump(mode="json")},
            "defaults": repository_values,
            "repositories": {self.key_prefix[-1]: repository_values},
        }

    def _find_highest_layer(self, key: KeyPath) -> str | None:
        """Return the highest layer that sets `key` or a key under it, such as one in `env`."""
        if key[: len(self.key_prefix)] != self.key_prefix:
            return None
        name = self._get_field_name(key)
        layers = {
            layer
            for other_name, layer in self._layers_by_name.items()
            if other_name == name or other_name.startswith(f"{name}.")
        }
        return next((layer for layer in ("file", "operator", "service") if layer in layers), None)

    def _get_field_name(self, key: KeyPath) -> str:
        for prefix in (self.key_prefix, ("agents", self.parameters.profile)):
            if key[: len(prefix)] == prefix:
                return format_key_path(key[len(prefix) :])
        return format_key_path(key)
