import pytest
from pydantic import ValidationError

from bots.fixloop import finding_filter
from bots.fixloop.answers import DefectFinding
from bots.fixloop.history import HistoryEntry, RoundResult
from bots.fixloop.settings import FixloopSettings
from bots.proving import find_related_tests
from tests.support.scripts.fixloop import create_finding

SOURCE = b"def a():\n    return 0\ndef b():\n    return 0\n"


def create_anchored_finding(content=SOURCE, **changes):
    return finding_filter.anchor_finding(DefectFinding(**create_finding(**changes)), content)


def create_entry(result=RoundResult.PROVEN, paths=(), **changes):
    return HistoryEntry(
        round=1, result=result, findings=(create_anchored_finding(**changes),), paths=paths
    )


@pytest.mark.parametrize(
    ("changes", "result"),
    [
        ({}, None),
        ({"severity": "P0"}, None),
        ({"severity": "P2"}, RoundResult.REJECTED),
        ({"severity": "P3"}, RoundResult.REJECTED),
        ({"content": None}, RoundResult.VOID),
        ({"line": 0}, RoundResult.VOID),
        ({"line": 5}, RoundResult.VOID),
        *(
            ({name: " "}, RoundResult.VOID)
            for name in ("title", "code_path", "trigger", "impact", "why_tests_missed_it")
        ),
    ],
)
def test_find_rejection_requires_severity_and_evidence(changes, result):
    rejection = finding_filter.find_rejection(create_anchored_finding(**changes), [], 1)
    assert (rejection and rejection.result) == result


@pytest.mark.parametrize(
    ("changes", "repeated"),
    [
        ({"title": "Other words"}, True),
        ({"title": "Other words", "line": 4, "content": b"import os\r\n\r\n" + SOURCE}, True),
        ({"title": "Price added to NUMBER!", "line": 1}, True),
        ({"title": "Other words", "line": 4}, False),
        ({"title": "The tax is added to the number", "line": 3}, False),
        ({"path": "other.py"}, False),
    ],
)
def test_find_rejection_detects_repeat_by_line_or_title(changes, repeated):
    assert (
        bool(finding_filter.find_rejection(create_anchored_finding(**changes), [create_entry()], 2))
        == repeated
    )


@pytest.mark.parametrize("result", RoundResult)
def test_find_rejection_repeats_only_settled_results(result):
    is_rejected = result in (
        RoundResult.PROVEN,
        RoundResult.UNPROVEN,
        RoundResult.DROPPED,
        RoundResult.REJECTED,
    )
    assert (
        bool(finding_filter.find_rejection(create_anchored_finding(), [create_entry(result)], 2))
        == is_rejected
    )


@pytest.mark.parametrize(
    ("changes", "sensitive"),
    [
        ({}, False),
        ({"paths": ("tests/test_all.py",)}, False),
        ({"kind": "security"}, True),
        ({"title": "SQL injection in the search"}, True),
        ({"path": "auth/login.py"}, True),
        ({"paths": ("price.py", "auth/session.py")}, True),
        ({"code_path": "As in login.py."}, True),
    ],
)
def test_is_sensitive_detects_security_terms_and_private_paths(changes, sensitive):
    private_entry = create_entry(
        path="auth/login.py", paths=("auth/session.py", "tests/test_all.py")
    )
    assert finding_filter.is_sensitive(create_entry(**changes), [private_entry]) == sensitive


@pytest.mark.parametrize(
    ("changed", "related"),
    [
        (["src/price.py"], ["tests/test_price.py", "web/price.test.js"]),
        (["src/price.py", "tests/test_price.py"], ["web/price.test.js"]),
        (["src/cart/__init__.py"], ["tests/cart/test_add.py"]),
        (["tests/test_prices.py"], []),
    ],
)
def test_find_related_tests_matches_changed_module_names(changed, related):
    files = [
        "src/price.py",
        "tests/test_price.py",
        "tests/test_prices.py",
        "tests/cart/test_add.py",
        "web/price.test.js",
    ]
    assert find_related_tests(changed, files) == related


@pytest.mark.parametrize(
    "cron", ["", "daily", "* * * *", "* * * * * *", "61 * * * *", "0 0 30 2 *"]
)
def test_cron_setting_rejects_invalid_expression(cron):
    with pytest.raises(ValidationError, match="five fields"):
        FixloopSettings(cron=cron)
