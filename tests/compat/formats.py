"""Describes the stored and API formats of the importable source, without using its Python names."""

import ast
import dataclasses
import importlib
import pkgutil
import typing
from collections.abc import Mapping
from enum import Enum
from functools import cache
from pathlib import Path

from pydantic import BaseModel, TypeAdapter
from sqlmodel import SQLModel

PACKAGES = ("app", "bots", "handlers")
SKIPPED_PACKAGES = {"demo", "migrations", "reporters"}


@cache
def import_modules():
    modules = []
    for package in map(importlib.import_module, PACKAGES):
        modules.append(package)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            parent_packages = module.name.split(".")[:-1]
            if SKIPPED_PACKAGES.isdisjoint(parent_packages):
                modules.append(importlib.import_module(module.name))
    return modules


@cache
def list_models():
    return [
        value
        for module in import_modules()
        for value in vars(module).values()
        if is_model(value) and value.__module__ == module.__name__
    ]


def is_model(value):
    return isinstance(value, type) and issubclass(value, BaseModel)


def get_stored_kind(model):
    """Return `KIND`, or the class name, which is what the outbox stores for a write."""
    return getattr(model, "KIND", model.__name__)


def get_columns():
    """Map each `table.column` to the type that its JSON holds, or to None."""
    import_modules()
    columns = {}
    for table in SQLModel.metadata.sorted_tables:
        for column in table.columns:
            adapters = [
                value for value in vars(column.type).values() if isinstance(value, TypeAdapter)
            ]
            columns[f"{table.name}.{column.name}"] = adapters[0]._type if adapters else None
    return columns


def get_commands():
    """Return the commands by name, from the registry that the `bots` package exports."""
    for value in vars(importlib.import_module("bots")).values():
        if isinstance(commands := getattr(value, "commands", None), Mapping):
            return commands
    raise LookupError("The `bots` package exports no object with a `commands` mapping.")


@cache
def get_key_paths(annotation, mode):
    """Map each key path and `path=value` of `annotation` to whether the key is required.

    `mode` is "read" for the keys that validation accepts, or "write" for the serialised keys.
    """
    return dict(_walk(annotation, mode, "", ()))


def _walk(annotation, mode, path, ancestors):
    if annotation in ancestors:
        return
    if isinstance(annotation, typing.TypeAliasType):
        yield from _walk(annotation.__value__, mode, path, (*ancestors, annotation))
    elif typing.get_origin(annotation) is typing.Literal:
        for value in typing.get_args(annotation):
            yield f"{path}={getattr(value, 'value', value)}", False
    elif typing.get_origin(annotation) is typing.Annotated:
        yield from _walk(typing.get_args(annotation)[0], mode, path, ancestors)
    elif isinstance(annotation, type) and issubclass(annotation, Enum):
        for member in annotation:
            yield f"{path}={member.value}", False
    elif is_model(annotation) or dataclasses.is_dataclass(annotation):
        for key, field_type, is_required in _list_fields(annotation, mode):
            yield f"{path}.{key}", is_required
            yield from _walk(field_type, mode, f"{path}.{key}", (*ancestors, annotation))
    else:
        arguments = typing.get_args(annotation)
        is_model_union = sum(map(is_model, arguments)) > 1
        for argument in arguments:
            tag = _get_union_tag(argument) if is_model_union and is_model(argument) else ""
            yield from _walk(argument, mode, path + tag, ancestors)


def _get_union_tag(model):
    """Return the discriminator value, so that a new union member's keys are not required keys."""
    for _, field_type, _ in _list_fields(model, "write"):
        if (
            typing.get_origin(field_type) is typing.Literal
            and len(typing.get_args(field_type)) == 1
        ):
            return f"<{typing.get_args(field_type)[0]}>"
    return ""


def _list_fields(model, mode):
    if not is_model(model):
        field_types = typing.get_type_hints(model)
        for field in dataclasses.fields(model):
            is_required = field.default is field.default_factory is dataclasses.MISSING
            yield field.name, field_types[field.name], is_required
        return
    model.model_rebuild()
    uses_alias = mode == "read" or model.model_config.get("serialize_by_alias")
    for name, field in model.model_fields.items():
        alias = field.validation_alias if mode == "read" else field.serialization_alias
        if mode == "read" or not field.exclude:
            yield (uses_alias and alias) or name, field.annotation, field.is_required()
    if mode == "write":
        for name, field in model.model_computed_fields.items():
            yield (uses_alias and field.alias) or name, field.return_type, False


def describe_format(annotation, modes):
    """Return a snapshot entry. A required key ends in `!`."""
    paths = get_key_paths(annotation, modes[0])
    keys = [
        path + "!" if is_required and "read" in modes else path
        for path, is_required in paths.items()
    ]
    return {"modes": " ".join(modes), "keys": " | ".join(keys)}


def find_incompatibilities(entry, annotation):
    """List the differences that keep `annotation` from reading or writing the format in `entry`."""
    expected = {
        key.removesuffix("!"): key.endswith("!") for key in entry["keys"].split(" | ") if key
    }
    expected_objects = {"", *(path.rpartition(".")[0] for path in expected if "=" not in path)}
    problems = []
    for mode in entry["modes"].split():
        actual = get_key_paths(annotation, mode)
        problems += [f"cannot {mode} {path}" for path in expected if path not in actual]
        if mode == "read":
            for path, is_required in actual.items():
                if (
                    is_required
                    and not expected.get(path)
                    and path.rpartition(".")[0] in expected_objects
                ):
                    problems.append(f"{path} has no default")
    return problems


def get_template(node):
    """Return a string literal, with `{}` for each interpolation, or None for any other node."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return "".join(
            part.value if isinstance(part, ast.Constant) else "{}" for part in node.values
        )
    return None


def parse_module(module):
    return ast.parse(Path(module.__file__).read_text())


def get_string_literals():
    return {
        get_template(node) for module in import_modules() for node in ast.walk(parse_module(module))
    }
