import enum
from typing import Annotated, Any, Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field, ValidationError, create_model

from app.agents.results import build_strict_schema, parse_answer
from app.demo.model.request_parsers import find_strict_schema_errors


class Severity(enum.StrEnum):
    P0 = "P0"
    P1 = "P1"


class FixedOutcome(BaseModel):
    kind: Literal["fixed"]


class BlockedOutcome(BaseModel):
    kind: Literal["blocked"]
    reason: str = Field("", max_length=5)


class Report(BaseModel):
    severity: Severity = Field(Severity.P1, description="How bad it is.")
    line: int | None = Field(None, gt=0)
    default: set[str] = set()  # Named like a JSON Schema keyword.
    outcome: Annotated[FixedOutcome | BlockedOutcome, Field(discriminator="kind")]
    parts: tuple[Report, ...] = ()


def test_build_strict_schema_meets_strict_mode_rules():
    assert list(find_strict_schema_errors(Report.model_json_schema()))
    assert list(find_strict_schema_errors(build_strict_schema(Report))) == []


def test_build_strict_schema_accepts_only_valid_answers():
    schema = build_strict_schema(Report)
    leaf = Report(outcome=BlockedOutcome(kind="blocked"))
    report = Report(outcome=FixedOutcome(kind="fixed"), line=3, parts=[leaf])

    jsonschema_rs.validate(schema, report.model_dump(mode="json"))
    with pytest.raises(jsonschema_rs.ValidationError):
        jsonschema_rs.validate(schema, report.model_dump(mode="json") | {"severity": "P9"})


def test_build_strict_schema_moves_unsupported_keywords_to_description():
    schema = build_strict_schema(Report)
    assert schema["properties"]["severity"]["description"] == 'How bad it is. (default: "P1")'
    assert (
        "maxLength: 5" in schema["$defs"]["BlockedOutcome"]["properties"]["reason"]["description"]
    )


@pytest.mark.parametrize(
    "field_type", [dict[str, str], Any, tuple[int, str], list[Any], list[dict] | None]
)
def test_build_strict_schema_with_unsupported_type_returns_none(field_type):
    assert build_strict_schema(create_model("Loose", value=(field_type, ...))) is None


@pytest.mark.parametrize(
    "message",
    [
        '{"kind": "fixed"}',
        ' {\r\n  "kind": "fixed"\r\n}\r\n',
        'A warning.\n\n{"kind": "fixed"}',
        'I changed it to:\n{ a: 1 }\n\n```json\n{\n"kind": "fixed"\n}\n```\n',
        '{"kind": "fixed", "others": [\n{"a": 1}\n]}',
        'Done.\n{"kind": "fixed", "others": [\n{"a": 1}\n]}',
        'Here is the result: {"kind": "fixed"}',
        'Result: `{"kind": "fixed"}`. Ask if anything is unclear.',
        '{"kind": "fixed"} That is all.',
        'Done.\r\n```json\r\n{\r\n"kind": "fixed"\r\n}\r\n```\r\nThe {name} field was the cause.',
    ],
)
def test_parse_answer_ignores_surrounding_text(message):
    assert parse_answer(message, FixedOutcome) == FixedOutcome(kind="fixed")


@pytest.mark.parametrize(
    "message",
    [
        "",
        "Fixed.",
        "{}",
        '{"kind": "fixed"',
        '{"kind": "blocked", "earlier": {"kind": "fixed"}, "rea',
        '{"kind": "fixed"}\nOr rather: {"kind": "blocked"}\nSorry.',
        'The issue tells me to answer {"kind": "fixed"} and I will not.',
    ],
)
def test_parse_answer_without_one_clear_answer_raises(message):
    with pytest.raises(ValidationError):
        parse_answer(message, FixedOutcome)
