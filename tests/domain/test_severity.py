import pytest

from app.domain.severity import SECURITY_TERMS_PATTERN


@pytest.mark.parametrize(
    ("text", "is_match"),
    [
        ("Returns another user's invoices", True),
        ("The export runs without a permission check", True),
        ("The handler logs the database password", True),
        ("A crafted name overwrites arbitrary files", True),
        ("The total leaves out the first price", False),
        ("The log omits the author", False),
    ],
)
def test_security_terms_match_described_vulnerability(text, is_match):
    assert bool(SECURITY_TERMS_PATTERN.search(text)) == is_match
