"""Limits what the agent's answer in a finding's thread can change."""

import re

from app.domain.records.pulls.review import ReviewFinding, ReviewRecord
from app.text.formatting import collapse_whitespace


def find_withdrawal_blocker(
    record: ReviewRecord, finding: ReviewFinding, heads: set[str | None], *, has_outsider_text: bool
) -> str | None:
    """Return why the agent may not withdraw the open `finding`, or None.

    `heads` are the pull request's heads at the reply, in the session and now.
    """
    if finding.is_backed_by_test:
        return "a test that Janitor ran fails because of it"
    # Otherwise a push that fixes it, a withdrawal and a push back would certify the defect.
    if record.last_review is None or heads != {record.last_review.revision.head}:
        return "the pull request has commits that are not reviewed yet"
    if finding.security and has_outsider_text:
        return "it is a security finding, and the agent read text by someone without write access"
    return None


def is_rule_attributable_to_writer(rule: str, reply: str, *, has_outsider_text: bool) -> bool:
    """Return whether the agent's `rule` can be attributed to the writer of `reply`.

    An outsider's text or a quote may have steered the agent. The rule must then be the writer's own
    words, from the start of a clause to the end of a sentence: "log tokens" is also in "Never log
    tokens".
    """
    lines = reply.split("\n")
    own_lines = [line for line in lines if not line.lstrip().startswith(">")]
    if own_lines == lines and not has_outsider_text:
        return True
    passage = re.escape(collapse_whitespace(rule).rstrip(".!").casefold())
    own_text = collapse_whitespace(" ".join(own_lines)).casefold()
    pattern = rf"(?:^(?:[@/]\S+ )?|[.!?:;,–—-] ){passage}(?:[.!;]+(?: |$)|$)"
    return re.search(pattern, own_text) is not None
