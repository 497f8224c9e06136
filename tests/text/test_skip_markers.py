import pytest

from app.text.skip_markers import find_skip_marker, remove_skip_markers


@pytest.mark.parametrize(
    ("message", "expected_marker", "expected_text"),
    [
        ("docs: notes [skip ci]", "[skip ci]", "docs: notes"),
        ("a [ci skip] b", "[ci skip]", "a b"),
        ("a\n\n[no ci]", "[no ci]", "a\n\n"),
        ("a [skip actions] [actions skip]", "[skip actions]", "a"),
        ("a [Skip CI]", "[Skip CI]", "a"),
        ("a\n\n\nskip-checks: true\n", "skip-checks: true", "a\n\n\n\n"),
        ("a\r\n\r\n\r\nskip-checks:true\r\n", "skip-checks:true", "a\r\n\r\n\r\n\n"),
        ("a [skip [no ci] ci]", "[no ci]", "a"),
        ("fix: skip ci on forks", None, "fix: skip ci on forks"),
        ("a\n\n\nskip-checks: false", None, "a\n\n\nskip-checks: false"),
        ("docs: explain skip-checks: true", None, "docs: explain skip-checks: true"),
    ],
)
def test_skip_markers_in_message_are_found_and_removed(message, expected_marker, expected_text):
    assert find_skip_marker(message) == expected_marker
    assert remove_skip_markers(message) == expected_text
