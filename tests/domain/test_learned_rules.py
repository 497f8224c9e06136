"""Adding, editing and removing learned rules."""

from datetime import UTC, datetime

import pytest

from app.domain.records.learned_rules import MAX_RULE_COUNT, InvalidRuleError, LearnedRules

SOURCE = {"author": "alice", "source_url": "", "created_at": datetime(2027, 1, 1, tzinfo=UTC)}


def create_rules(*texts):
    rules = LearnedRules()
    for text in texts:
        rules = rules.with_rule(text, **SOURCE)
    return rules


@pytest.mark.parametrize(
    ("path", "expected_path"),
    [
        ("", ""),
        (".", ""),
        ("/", ""),
        ("./src/", "src"),
        ("`src\\api`", "src/api"),
        ("//src//**/*.py", "src/**/*.py"),
    ],
)
def test_with_rule_normalizes_text_and_path(path, expected_path):
    (rule,) = LearnedRules().with_rule(" Use\r\n cents. ", path, **SOURCE).rules

    assert (rule.id, rule.text, rule.path) == (1, "Use cents.", expected_path)


def test_with_rule_equal_rule_is_stored_once():
    assert create_rules("Use cents.", "use  CENTS.") == create_rules("Use cents.")


@pytest.mark.parametrize(
    ("text", "path", "expected_message"),
    [
        (" \n", "", "text is empty"),
        ("x" * 501, "", "501 characters, and the maximum is 500"),
        ("x", "a" * 201, "201 characters, and the maximum is 200"),
        ("x", "../other", "not inside the repository"),
        ("x", "a\nb", "not inside the repository"),
    ],
)
def test_with_rule_invalid_input_is_rejected(text, path, expected_message):
    with pytest.raises(InvalidRuleError, match=expected_message):
        LearnedRules().with_rule(text, path, **SOURCE)


def test_with_rule_at_limit_is_rejected():
    rules = create_rules(*map(str, range(MAX_RULE_COUNT)))

    with pytest.raises(InvalidRuleError, match="maximum of 100 rules"):
        rules.with_rule("One more.", **SOURCE)


def test_with_rule_after_removal_does_not_reuse_id():
    rules = create_rules("First.", "Second.").without_rule(2).with_rule("Third.", **SOURCE)

    assert [(rule.id, rule.text) for rule in rules.rules] == [(1, "First."), (3, "Third.")]


def test_with_edited_rule_keeps_id_and_order():
    rules = create_rules("First.", "Second.").with_edited_rule(1, "Edited.", "src/")

    assert [rule.format_markdown() for rule in rules.rules] == [
        "Rule 1 (for `src`): Edited.",
        "Rule 2: Second.",
    ]


@pytest.mark.parametrize(
    ("rule_id", "expected_message"), [(3, "There is no rule 3"), (1, "Rule 2 already has")]
)
def test_with_edited_rule_missing_or_duplicate_is_rejected(rule_id, expected_message):
    with pytest.raises(InvalidRuleError, match=expected_message):
        create_rules("First.", "Second.").with_edited_rule(rule_id, "Second.")
