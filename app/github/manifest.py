"""Loads the App's manifest, `app.yml`."""

from importlib import resources
from typing import Any

from ruamel.yaml import YAML


def load_manifest() -> dict[str, Any]:
    manifest: dict[str, Any] = YAML(typ="safe").load(
        resources.files("app").joinpath("app.yml").read_bytes()
    )
    return manifest
