"""Which rules the text of `/janitor forget` selects."""

import pytest

from app.core.clock import now
from app.domain.records.learned_rules import InvalidRuleError, LearnedRules
from bots.controls.rules import select_rules


@pytest.fixture
def rules():
    rules = LearnedRules()
    for text in ("Use cents.", "Use cents in tests.", "No ORM: it is slow."):
        rules = rules.with_rule(text, author="maintainer", source_url="", created_at=now())
    return rules


@pytest.mark.parametrize(
    ("text", "expected_ids"),
    [("2", [2]), ("Rules 1, #3 and 1.", [1, 3]), ("orm", [3]), ('"use cents"', [1])],
)
def test_select_rules_accepts_numbers_or_unique_words(rules, text, expected_ids):
    assert [rule.id for rule in select_rules(rules, text)] == expected_ids


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("1 4", "There is no rule 4"),
        ("cents", "2 rules contain"),
        ("or", "No rule contains"),
        ("it", "names no rule"),
    ],
)
def test_select_rules_unknown_or_ambiguous_text_is_rejected(rules, text, expected_message):
    with pytest.raises(InvalidRuleError, match=expected_message):
        select_rules(rules, text)
