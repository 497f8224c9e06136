"""Resolves the effective settings from layers.

From lowest to highest precedence: built-in defaults, the operator's defaults, the operator's
settings for the repository, the repository's file, and a command's options.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field, create_model

from app.core.bot import BotRegistry
from app.core.errors import JanitorError
from app.settings.document import read_document
from app.settings.errors import (
    KeyPath,
    SettingsError,
    SettingsProblem,
    ValidationIssue,
    format_key_path,
)
from app.settings.repository_limits import (
    FlatSettings,
    explain_operator_keys,
    find_exceeded_limits,
    find_forbidden_settings,
    find_unknown_profiles,
    remove_pause_settings,
)
from app.settings.sections.repository import RepositorySettings
from app.settings.sections.service import ServiceSettings
from app.settings.validation import validate_leniently

__all__ = [
    "SettingsError",
    "SettingsFile",
    "SettingsProblem",
    "SettingsResolver",
    "load_service_settings",
]

MAX_FILE_BYTES = 64 * 1024
MAX_CONFIG_BYTES = 1024 * 1024
PROTECTED_PATHS_KEY: KeyPath = ("protected_paths",)

LayerName = Literal["built-in", "service", "operator", "file", "command"]
Layers = dict[LayerName, FlatSettings]  # Lowest precedence first.


class SettingsFile(NamedTuple):
    path: str
    content: bytes


class SettingsResolver:
    """The resolver for the whole service. Its operator settings can be replaced at run time."""

    def __init__(self, registry: BotRegistry, service: ServiceSettings | None = None) -> None:
        self._registry = registry
        self._model: type[RepositorySettings] = _create_repository_model(registry)
        self._built_in = _flatten(self._model().model_dump(by_alias=True))
        self.replace_service_settings(service or ServiceSettings())

    def replace_service_settings(self, service: ServiceSettings) -> None:
        operator_layers, issues = _build_operator_layers(self._model, service)
        if issues:
            raise SettingsError(
                "the operator's configuration", (issue.to_problem(None) for issue in issues)
            )
        self.service = service
        self._operator_layers = operator_layers
        # Parsing YAML takes milliseconds and every command needs it, so errors are cached too.
        self._load_layers_cached = lru_cache(maxsize=256)(self._load_layers)

    def find_configured_name(self, names: Sequence[str]) -> str:
        """Return the first of `names` (newest first) with operator settings, or else the newest."""
        return next((name for name in names if name in self._operator_layers), names[0])

    def resolve(
        self,
        repository: str,
        file: SettingsFile | None = None,
        *,
        command: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> RepositorySettings:
        """Return the effective settings. Raise SettingsError if they are invalid."""
        layers, settings = self._get_cached_layers(repository, file)
        if command_layer := self._build_command_layer(command, options):
            return self._build_settings(layers | {"command": command_layer}, "the command")
        return settings

    def check_file(self, repository: str, file: SettingsFile | None) -> RepositorySettings:
        """Like `resolve`, but also raise SettingsError for a value above the operator's limit."""
        result = self._load_layers(self._get_layer_name(repository), file, is_strict=True)
        if isinstance(result, SettingsError):
            raise result
        return result[1]

    def list_overridden_keys(self, repository: str, file: SettingsFile | None) -> list[str]:
        """Return the keys of a valid `file` for which the operator's stricter value applies."""
        try:
            self.check_file(repository, file)
        except SettingsError as error:
            return [problem.key for problem in error.problems]
        return []

    def get_sources(
        self,
        repository: str,
        file: SettingsFile | None = None,
        *,
        command: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> dict[str, LayerName]:
        """Return the layer that supplied each value of `resolve`, by dotted key."""
        layers: Layers = {
            **self._get_cached_layers(repository, file)[0],
            "command": self._build_command_layer(command, options),
        }
        sources = {
            format_key_path(key): source for source, values in layers.items() for key in values
        }
        return sources | dict.fromkeys(self._list_service_wide_flags(), "service")

    def resolve_options(
        self, command: str, settings: RepositorySettings, given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Resolve each option: from `given`, else the setting of that name, else its default."""
        model = self._registry.commands[command].options
        bot = self._registry.get_bot_for_command(command)
        section = settings.get_section(bot.key).model_dump(mode="json")
        defaults = model().model_dump(mode="json")
        return {
            name: given.get(name, section.get(name, default)) for name, default in defaults.items()
        }

    def build_json_schema(self) -> dict[str, Any]:
        return {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            **self._model.model_json_schema(),
        }

    def _get_cached_layers(
        self, repository: str, file: SettingsFile | None
    ) -> tuple[Layers, RepositorySettings]:
        result = self._load_layers_cached(self._get_layer_name(repository), file)
        if isinstance(result, SettingsError):
            # Raise a new instance. The cached one's traceback would grow with every raise.
            raise SettingsError(result.source, result.problems)
        return result

    def _get_layer_name(self, repository: str) -> str:
        name = repository.lower()
        return name if name in self._operator_layers else ""

    def _load_layers(
        self, repository: str, file: SettingsFile | None, *, is_strict: bool = False
    ) -> tuple[Layers, RepositorySettings] | SettingsError:
        layers: Layers = {"built-in": self._built_in, "service": self._operator_layers[""]}
        if repository:
            layers["operator"] = self._operator_layers[repository]
        if file:
            document = read_document(file.content, MAX_FILE_BYTES)
            values, issues = _validate_layer(self._model, document.data, (), self.service)
            issues = [*explain_operator_keys(issues), *find_forbidden_settings(values)]
            exceeded_limits = list(find_exceeded_limits(values, self._merge_layers(layers)))
            if is_strict:
                issues += exceeded_limits
            if problems := [*document.problems, *map(document.locate_issue, issues)]:
                return SettingsError(file.path, problems)
            exceeded_keys = {issue.key for issue in exceeded_limits}
            layers["file"] = {
                key: value
                for key, value in remove_pause_settings(values).items()
                if key not in exceeded_keys
            }
        source = file.path if file else "the operator's configuration"
        return layers, self._build_settings(layers, source)

    def _build_command_layer(
        self, command: str | None, options: Mapping[str, Any] | None
    ) -> FlatSettings:
        if not command or not options:
            return {}
        section = self._registry.get_bot_for_command(command).key
        return {
            (section, name): value
            for name, value in options.items()
            if (section, name) in self._built_in
        }

    def _merge_layers(self, layers: Layers) -> FlatSettings:
        merged = {key: value for values in layers.values() for key, value in values.items()}
        merged[PROTECTED_PATHS_KEY] = tuple(
            pattern for values in layers.values() for pattern in values.get(PROTECTED_PATHS_KEY, ())
        )
        return merged | {(name,): True for name in self._list_service_wide_flags()}

    def _list_service_wide_flags(self) -> list[str]:
        """Return the flags that are enabled for the whole service. They override every layer."""
        return [name for name in ("shadow", "paused") if getattr(self.service, name)]

    def _build_settings(self, layers: Layers, source: str) -> RepositorySettings:
        settings, issues = validate_leniently(self._model, _unflatten(self._merge_layers(layers)))
        if issues:
            raise SettingsError(source, (issue.to_problem(None) for issue in issues))
        return settings


def load_service_settings(path: Path, registry: BotRegistry) -> ServiceSettings:
    """Read the `--config` file, in YAML or JSON. Raise SettingsError with all its problems."""
    document = read_document(read_file_prefix(path, MAX_CONFIG_BYTES), MAX_CONFIG_BYTES)
    service, issues = check_service_settings(document.data, registry)
    if problems := [*document.problems, *map(document.locate_issue, issues)]:
        raise SettingsError(str(path), problems)
    return service


def check_service_settings(
    data: Any, registry: BotRegistry
) -> tuple[ServiceSettings, list[ValidationIssue]]:
    """Return the valid part of the operator's settings in `data`, and the issues in the rest."""
    model = _create_repository_model(registry)
    service, issues = validate_leniently(ServiceSettings, data)
    repository_only_keys = {
        (name,) for name in model.model_fields.keys() - ServiceSettings.model_fields.keys()
    }
    message = (
        "is a repository's setting. Put it under `defaults`, or under a name in `repositories`."
    )
    issues = [
        ValidationIssue(issue.key, message) if issue.key in repository_only_keys else issue
        for issue in issues
    ]
    layers, layer_issues = _build_operator_layers(model, service)
    data_by_name = {name: _unflatten(values) for name, values in layers.items()}
    defaults = data_by_name.pop("")
    return service.replace(defaults=defaults, repositories=data_by_name), issues + layer_issues


def read_file_prefix(path: Path, limit: int) -> bytes:
    """Read up to `limit` + 1 bytes, so that the caller can detect an oversized file."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise JanitorError(
            f"{path} cannot be read ({error.strerror}).", "Check the path."
        ) from None


@lru_cache(maxsize=1)
def _create_repository_model(registry: BotRegistry) -> type[RepositorySettings]:
    sections: dict[str, Any] = {
        bot.key: (
            bot.settings,
            Field(default_factory=bot.settings, description=f"Settings of the {bot.key} bot."),
        )
        for bot in registry.bots
        if bot.settings
    }
    return create_model(
        "JanitorSettings",
        __base__=RepositorySettings,
        __doc__="A repository's settings.",
        **sections,
    )


def _build_operator_layers(
    model: type[RepositorySettings], service: ServiceSettings
) -> tuple[dict[str, FlatSettings], list[ValidationIssue]]:
    """Return layers by lowercase repository name. The key "" has the defaults for all."""
    defaults, issues = _validate_layer(model, service.defaults, ("defaults",), service)
    layers = {"": defaults}
    for name, data in service.repositories.items():
        if name.lower() in layers:
            issues.append(
                ValidationIssue(
                    ("repositories", name), "is given twice, in different letter case. Keep one."
                )
            )
        layers[name.lower()], layer_issues = _validate_layer(
            model, data, ("repositories", name), service
        )
        issues += layer_issues
    return layers, issues


def _validate_layer(
    model: type[RepositorySettings], data: Any, key_prefix: KeyPath, service: ServiceSettings
) -> tuple[FlatSettings, list[ValidationIssue]]:
    settings, issues = validate_leniently(model, data, key_prefix)
    values = _flatten(settings.model_dump(mode="json", by_alias=True, exclude_unset=True))
    profile_issues = find_unknown_profiles(values, service.profile_names)
    return values, issues + [
        ValidationIssue((*key_prefix, *key), message) for key, message in profile_issues
    ]


def _flatten(data: Mapping[str, Any]) -> FlatSettings:
    def iter_leaves(value: Any, key: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
        if isinstance(value, Mapping):
            for name, item in value.items():
                yield from iter_leaves(item, (*key, name))
        else:
            yield key, value

    return dict(iter_leaves(data, ()))


def _unflatten(values: FlatSettings) -> dict[Any, Any]:
    data: dict[Any, Any] = {}
    for (*section_names, name), value in values.items():
        section = data
        for section_name in section_names:
            section = section.setdefault(section_name, {})
        section[name] = value
    return data
