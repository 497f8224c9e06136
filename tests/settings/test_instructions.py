"""The forms of the setting `instructions`."""

import pytest

from app.core.instructions import list_path_instructions
from app.settings.form_fields import FormField, format_as_input
from app.settings.layers import SettingsError, SettingsFile, SettingsResolver
from app.settings.sections.service import ServiceSettings
from tests.support.sample_bots import SAMPLE_REGISTRY


def resolve_instructions(text):
    service = ServiceSettings(defaults={"instructions": "The operator's default."})
    file = SettingsFile(".github/janitor.yml", text.encode())
    settings = SettingsResolver(SAMPLE_REGISTRY, service).resolve("acme/widgets", file)
    return [(entry.path, entry.text) for entry in list_path_instructions(settings.instructions)]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("Be brief.", [("", "Be brief.")]),
        (
            "{tests/: No mocks., '*.sql': No DROP.}",
            [("tests/", "No mocks."), ("*.sql", "No DROP.")],
        ),
        ("[Be brief., {path: api, text: No ORM.}]", [("", "Be brief."), ("api", "No ORM.")]),
        ("{path: api, text: No ORM.}", [("api", "No ORM.")]),
    ],
)
def test_instructions_accepts_text_mapping_and_list(value, expected):
    assert resolve_instructions(f"instructions: {value}") == expected


@pytest.mark.parametrize("value", ["[{path: api}]", "[{paths: api, text: a}]", "{api: {a: b}}"])
def test_instructions_invalid_entry_is_rejected(value):
    with pytest.raises(SettingsError, match="entries with `path` and `text`"):
        resolve_instructions(f"instructions: {value}")


def test_instructions_by_path_survive_settings_form():
    entries = [{"path": "api", "text": "No ORM.\nEver."}, {"path": "", "text": "Be brief."}]

    assert (
        FormField(("instructions",), "prose", "").parse_input(format_as_input(entries)) == entries
    )
