import pytest

from app.text.markdown import format_details
from app.text.own_posts import EVIDENCE_HEADING, is_acknowledgement_comment, remove_test_output


def test_remove_test_output_keeps_summaries_and_text_above_evidence():
    notes = format_details("Notes", "Keep these.")
    output = format_details("Without the fix: 1 failed", "E assert 5 == 6")

    assert remove_test_output(f"{notes}\n{EVIDENCE_HEADING}\n{output}\nCloses #1") == (
        f"{notes}\n{EVIDENCE_HEADING}\nWithout the fix: 1 failed\nCloses #1"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [("CI can now run on abc1234.", True), ("Yes.\n\n<sub>80 tokens</sub>", False)],
)
def test_is_acknowledgement_comment_excludes_answers(text, expected):
    assert is_acknowledgement_comment(text) is expected
