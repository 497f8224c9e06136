"""Credentials that `/setup` stores in a private file. Environment variables override them."""

import os
from collections.abc import Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from app.core.errors import JanitorError
from app.settings.environment import Environment
from app.settings.private_file import write_private_file

CREDENTIALS_FILE = "credentials.json"
# A group is stored and overridden as a unit: one App's secret is invalid for another App, and an
# API key must be sent only to its own provider.
APP_VARIABLES = tuple(
    f"JANITOR_{name}"
    for name in ("APP_ID", "PRIVATE_KEY", "WEBHOOK_SECRET", "GITHUB_API_URL", "PUBLIC_URL")
)
MODEL_VARIABLES = tuple(f"JANITOR_{name}" for name in ("MODEL_KEY", "MODEL_URL", "MODEL"))
MODEL_KEY_VARIABLES = ("JANITOR_MODEL_KEY", "OPENAI_API_KEY")

Variables = Mapping[str, str]


def load_environment(
    state_dir: Path | None = None, variables: Variables = os.environ
) -> Environment:
    """Load `variables` over the stored credentials. `state_dir` overrides JANITOR_STATE_DIR."""
    if state_dir:
        variables = {**variables, "JANITOR_STATE_DIR": str(state_dir)}
    stored = _read_credentials_file(Environment.load(variables).state_dir)
    return _merge_variables(variables, stored)


class CredentialStore:
    def __init__(self, environment: Environment, variables: Variables = os.environ) -> None:
        self._environment = environment
        self._process_variables = {**variables, "JANITOR_STATE_DIR": str(environment.state_dir)}

    def is_set_in_environment(self, name: str) -> bool:
        """Return whether the process environment sets `name`, which overrides a stored value."""
        return _is_variable_set(self._process_variables, name)

    def read_stored(self, group: tuple[str, ...]) -> dict[str, str]:
        """Return the stored variables of `group`, whether or not the environment overrides them."""
        return {
            name: value
            for name, value in _read_credentials_file(self._environment.state_dir).items()
            if name in group
        }

    def replace_variable_group(
        self, group: tuple[str, ...], values: Mapping[str, str | None]
    ) -> None:
        """Replace all variables of `group`, in the file and in this process's `Environment`.

        Raise JanitorError and store nothing if a value is invalid.
        """
        state_dir = self._environment.state_dir
        stored = {
            name: value
            for name, value in _read_credentials_file(state_dir).items()
            if name not in group
        }
        stored |= {name: value for name, value in values.items() if value}
        new_environment = _merge_variables(self._process_variables, stored)
        write_private_file(
            state_dir / CREDENTIALS_FILE,
            TypeAdapter(dict[str, str]).dump_json(stored, indent=2).decode(),
        )
        self._environment.update_from(new_environment)

    def reload(self) -> None:
        """Read the file again, after another machine has stored credentials."""
        stored = _read_credentials_file(self._environment.state_dir)
        self._environment.update_from(_merge_variables(self._process_variables, stored))


def _read_credentials_file(state_dir: Path) -> dict[str, str]:
    path = state_dir / CREDENTIALS_FILE
    try:
        stored = TypeAdapter(dict[str, str]).validate_json(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return {}
    except OSError as error:
        raise JanitorError(
            f"{path} cannot be read ({error.strerror}).", "Run this as the service's user."
        ) from None
    except ValidationError:  # The error's message would quote the secrets.
        raise JanitorError(
            f"{path} is damaged.", "Restore it from a backup, or remove it and use /setup again."
        ) from None
    return {
        name: value for name, value in stored.items() if name in APP_VARIABLES + MODEL_VARIABLES
    }


def _merge_variables(process_variables: Variables, stored: Variables) -> Environment:
    """Load `process_variables` over `stored`, ignoring stored groups for another App or model."""

    def is_overridden(name: str) -> bool:
        value = process_variables.get(name, "").strip().rstrip("/")
        return value not in ("", stored.get(name))

    ignored_names: list[str] = []
    if is_overridden("JANITOR_APP_ID"):
        ignored_names += APP_VARIABLES
    overridden_model_url = None
    has_model_key = any(_is_variable_set(process_variables, name) for name in MODEL_KEY_VARIABLES)
    if is_overridden("JANITOR_MODEL_URL") or has_model_key:
        ignored_names += MODEL_VARIABLES
        overridden_model_url = stored.get("JANITOR_MODEL_URL")
    applicable = {
        name: value
        for name, value in stored.items()
        if name not in ignored_names and not _is_variable_set(process_variables, name)
    }
    return Environment.load({**process_variables, **applicable}, overridden_model_url)


def _is_variable_set(variables: Variables, name: str) -> bool:
    return any(variables.get(variable_name, "").strip() for variable_name in (name, f"{name}_FILE"))
