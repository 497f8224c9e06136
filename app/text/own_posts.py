"""Removes what is of no use to an agent from the text that Janitor itself has posted."""

import re

EVIDENCE_HEADING = "### What Janitor checked"
MAX_ACKNOWLEDGEMENT_CHARACTERS = 200
FOOTER_PATTERN = re.compile(r"^<sub>.*</sub>$", re.MULTILINE)
STATUS_COMMENT_PATTERN = re.compile(r"\*\*[\w -]+\*\* · ")
DETAILS_PATTERN = re.compile(
    r"^<details>\n<summary>(?P<summary>[^\n]*)</summary>\n.*?^</details>$", re.MULTILINE | re.DOTALL
)


def remove_footers(text: str) -> str:
    return FOOTER_PATTERN.sub("", text).strip()


def remove_test_output(description: str) -> str:
    """Replace each collapsed output in a pull request's evidence with its summary line."""
    summary, heading, evidence = description.partition(EVIDENCE_HEADING)
    if not heading:
        return description
    return summary + heading + DETAILS_PATTERN.sub(r"\g<summary>", evidence)


def is_acknowledgement_comment(text: str) -> bool:
    """Return whether `text` only confirms a command. A session's answer has a footer."""
    return len(text) <= MAX_ACKNOWLEDGEMENT_CHARACTERS and not FOOTER_PATTERN.search(text)


def is_status_comment(text: str) -> bool:
    return STATUS_COMMENT_PATTERN.match(text) is not None
