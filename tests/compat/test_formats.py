"""Today's code reads and writes every key, value and literal that the released version stored."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, create_model

from tests.compat import formats

SNAPSHOT = json.loads((Path(__file__).parent / "data/formats.json").read_text())


def find_closest_mismatch(entry, models):
    """Return the incompatibilities of the model that has the fewest."""
    return min((formats.find_incompatibilities(entry, model) for model in models), key=len)


@pytest.mark.parametrize("kind", SNAPSHOT["kinds"])
def test_record_or_write_kind_is_compatible(kind):
    models = [model for model in formats.list_models() if formats.get_stored_kind(model) == kind]

    assert models, f"No model is stored as {kind!r}."
    for entry in SNAPSHOT["kinds"][kind]:
        assert find_closest_mismatch(entry, models) == []


def test_columns_still_exist():
    assert SNAPSHOT["columns"].keys() - formats.get_columns().keys() == set()


@pytest.mark.parametrize("column", [name for name, entry in SNAPSHOT["columns"].items() if entry])
def test_json_column_is_compatible(column):
    assert (
        formats.find_incompatibilities(SNAPSHOT["columns"][column], formats.get_columns()[column])
        == []
    )


@pytest.mark.parametrize("name", SNAPSHOT["commands"])
def test_command_and_its_options_are_compatible(name):
    options = formats.get_commands()[name].options

    assert formats.find_incompatibilities(SNAPSHOT["commands"][name], options) == []


@pytest.mark.parametrize("label", SNAPSHOT["structures"])
def test_checkpoint_file_or_api_structure_has_compatible_model(label):
    assert find_closest_mismatch(SNAPSHOT["structures"][label], formats.list_models()) == []


def test_stored_literals_are_still_in_source():
    literals = formats.get_string_literals()

    missing = [
        (category, literal)
        for category, expected_literals in SNAPSHOT["literals"].items()
        for literal in expected_literals
        if literal not in literals
    ]

    assert missing == []


class Color(StrEnum):
    RED = "red"


class Item(BaseModel):
    color: Literal["red", "blue"] = "red"


class Original(BaseModel):
    embargo: str = ""
    items: tuple[Item, ...] = ()


def create_variant(*, config=None, **fields):
    fields = {"embargo": (str, ""), "items": (tuple[Item, ...], ()), **fields}
    return create_model(
        "Variant", __config__=config, **{name: field for name, field in fields.items() if field}
    )


ALIASED_FIELDS = {"embargo": None, "private_key": (str, Field("", alias="embargo"))}


@pytest.mark.parametrize(
    ("model", "expected_problems"),
    [
        (create_variant(), []),
        (create_variant(added=(int, 0)), []),
        (create_variant(added=(create_model("New", required=int) | None, None)), []),
        (create_variant(config=ConfigDict(serialize_by_alias=True), **ALIASED_FIELDS), []),
        (create_variant(**ALIASED_FIELDS), ["cannot write .embargo"]),
        (
            create_variant(embargo=None, private_key=(str, "")),
            ["cannot write .embargo", "cannot read .embargo"],
        ),
        (create_variant(added=int), [".added has no default"]),
        (create_variant(embargo=str), [".embargo has no default"]),
        (
            create_variant(items=(list[create_model("Nested", __base__=Item, size=int)], [])),
            [".items.size has no default"],
        ),
        (
            create_variant(items=(list[create_model("Nested", color=(Color, "red"))], [])),
            ["cannot write .items.color=blue", "cannot read .items.color=blue"],
        ),
    ],
)
def test_find_incompatibilities_reports_only_breaking_changes(model, expected_problems):
    entry = formats.describe_format(Original, ("write", "read"))

    assert formats.find_incompatibilities(entry, model) == expected_problems
