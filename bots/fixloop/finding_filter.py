"""Rejects invalid or repeated findings regardless of the prompts, and detects sensitive ones."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import partial

from app.domain.severity import SECURITY_TERMS_PATTERN, Severity
from app.workspace.path_patterns import is_test_side
from bots.fixloop.answers import DefectFinding
from bots.fixloop.history import AnchoredFinding, HistoryEntry, RoundResult

MIN_SEVERITY = Severity.P1
MIN_TITLE_SIMILARITY = 0.75  # The fraction of words that two titles must have in common.
MAX_ANCHOR_CHARACTERS = 200
STOP_WORDS = frozenset(
    {"a", "an", "and", "for", "in", "is", "it", "its", "of", "on", "the", "to", "when", "with"}
)


def anchor_finding(finding: DefectFinding, content: bytes | None) -> AnchoredFinding:
    """Anchor `finding` to its line in `content`, as `OCCURRENCE:TEXT`.

    OCCURRENCE distinguishes lines with the same text. The anchor is empty if the line is missing.
    """
    lines = _split_lines(content)
    if content is None or not 1 <= finding.line <= len(lines):
        return AnchoredFinding(finding=finding)
    text = lines[finding.line - 1]
    occurrence = lines[: finding.line].count(text)
    return AnchoredFinding(finding=finding, anchor=f"{occurrence}:{text[:MAX_ANCHOR_CHARACTERS]}")


def has_anchor(anchored: AnchoredFinding, content: bytes | None) -> bool:
    """Return whether `content` still has the line of code that the finding pointed at."""
    text = anchored.anchor.partition(":")[2]
    if not text:
        return False
    return any(line[:MAX_ANCHOR_CHARACTERS] == text for line in _split_lines(content))


def _split_lines(content: bytes | None) -> list[str]:
    text = (content or b"").decode(errors="replace").removesuffix("\n")
    return [line.strip() for line in text.split("\n")]


def find_rejection(
    anchored: AnchoredFinding, history: Iterable[HistoryEntry], round_number: int
) -> HistoryEntry | None:
    """Return the history entry that rejects the finding, or None if it may be fixed."""
    finding = anchored.finding
    create_entry = partial(HistoryEntry, round=round_number, findings=(anchored,))
    if not anchored.anchor:
        return create_entry(result=RoundResult.VOID, reason="The repository has no such line.")
    required_fields = {"Title": finding.title, **finding.evidence}
    if missing_fields := [name for name, text in required_fields.items() if not text.strip()]:
        reason = f"It lacks: {', '.join(missing_fields).lower()}."
        return create_entry(result=RoundResult.VOID, reason=reason)
    if not finding.severity.is_at_least(MIN_SEVERITY):
        return create_entry(result=RoundResult.REJECTED, reason="It is below P1.")
    for entry in history:
        if not entry.result.is_settled:
            continue
        if any(is_same_finding(anchored, earlier) for earlier in entry.findings):
            return create_entry(
                result=RoundResult.REPEATED,
                reason=_format_repeat_reason(entry),
                disclosure_key=entry.disclosure_key,
            )
    return None


def _format_repeat_reason(entry: HistoryEntry) -> str:
    result = "fixed" if entry.result.is_fix else entry.result
    location = ""
    if entry.pull:
        location = f" in #{entry.pull}"
    elif entry.commit:
        location = f" in {entry.commit[:10]}"
    return f"The run history has it as {result}{location}."


def is_same_finding(first: AnchoredFinding, second: AnchoredFinding) -> bool:
    if first.finding.path != second.finding.path:
        return False
    if first.anchor and first.anchor == second.anchor:
        return True
    first_words = _split_words(first.finding.title)
    second_words = _split_words(second.finding.title)
    word_count = len(first_words | second_words)
    return word_count > 0 and len(first_words & second_words) >= MIN_TITLE_SIMILARITY * word_count


def select_first_group(findings: Sequence[AnchoredFinding]) -> list[AnchoredFinding]:
    """Return the first of `findings` and the others in its `group`."""
    group = findings[0].finding.group.strip().lower()
    if not group:
        return [findings[0]]
    return [anchored for anchored in findings if anchored.finding.group.strip().lower() == group]


def is_sensitive(entry: HistoryEntry, private_entries: Iterable[HistoryEntry]) -> bool:
    """Return whether posting `entry` could reveal a vulnerability, new or in `private_entries`."""
    findings = [anchored.finding for anchored in entry.findings]
    texts = [entry.reason, entry.subject, entry.description]
    for finding in findings:
        texts += [finding.title, *finding.evidence.values()]
    text = "\n".join(texts)
    if any(finding.kind == "security" for finding in findings):
        return True
    if SECURITY_TERMS_PATTERN.search(text):
        return True
    private_paths = {path for private in private_entries for path in _get_source_paths(private)}
    if not private_paths.isdisjoint(_get_source_paths(entry)):
        return True
    return any(posixpath.basename(path) in text for path in private_paths)


def _get_source_paths(entry: HistoryEntry) -> set[str]:
    finding_paths = {anchored.finding.path for anchored in entry.findings if anchored.anchor}
    return finding_paths.union(path for path in entry.paths if not is_test_side(path))


def _split_words(title: str) -> set[str]:
    return set(re.findall(r"\w+", title.casefold())) - STOP_WORDS
