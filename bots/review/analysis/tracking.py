"""Tracks findings across pushes, and filters out new ones that are minor or already known."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from app.domain.changes.diff import Diff, map_old_line
from app.domain.records.pulls.review import FindingDismissal, ReviewFinding
from app.domain.severity import Severity
from app.git.repository import GitRepository, SizeLimitError
from bots.review.analysis.scope import get_touched_lines

MIN_TITLE_SIMILARITY = 0.6  # Jaccard index of the titles' words.


async def relocate_findings(
    git: GitRepository, findings: Sequence[ReviewFinding], head: str
) -> list[ReviewFinding]:
    """Map `findings` to their lines in `head`. One whose line has changed keeps its old commit."""
    diffs: dict[str, Diff] = {}
    commits = {finding.commit for finding in findings if finding.state != "resolved"}
    for commit in commits - {head}:
        if await git.has_commit(commit):
            with suppress(SizeLimitError):
                diffs[commit] = await git.diff(commit, head)
    return [
        relocate_finding(finding, diffs[finding.commit], head)
        if finding.commit in diffs
        else finding
        for finding in findings
    ]


def relocate_finding(finding: ReviewFinding, diff: Diff, head: str) -> ReviewFinding:
    """Map `finding` through `diff`. Its suggestion is dropped unless all its lines are intact."""
    location = map_old_line(diff, finding.path, finding.line)
    if location is None:
        location = _find_moved_line(diff, finding.source)
    if location is None:
        return finding
    path, line = location
    old_lines = range(finding.line, finding.end_line + 1)
    is_intact = all(
        map_old_line(diff, finding.path, old_line) == (path, line + offset)
        for offset, old_line in enumerate(old_lines)
    )
    if is_intact:
        end_line = line + len(old_lines) - 1
        return finding.replace(commit=head, path=path, line=line, end_line=end_line)
    return finding.replace(commit=head, path=path, line=line, end_line=line, suggestion=None)


def _find_moved_line(diff: Diff, source: str | None) -> tuple[str, int] | None:
    """Return the only added line that equals `source`. A diff shows a move as an addition."""
    locations = []
    for file in diff.files:
        for hunk in file.hunks:
            for _, new_line, text in hunk.iter_numbered_lines():
                if new_line and source and text[0] == "+" and text[1:].strip() == source:
                    locations.append((file.path, new_line))
    return locations[0] if len(locations) == 1 else None


def is_touched_by(diff: Diff, finding: ReviewFinding) -> bool:
    file = diff.by_path.get(finding.path)
    if file is None:
        return False
    if file.status == "deleted" or not file.hunks:
        return True
    return any(finding.line <= line <= finding.end_line for line in get_touched_lines(file))


@dataclass(frozen=True)
class FindingFilter:
    """Enforces the severity thresholds and deduplication, even if the model ignores its prompt."""

    new_diff: Diff  # What this round reads for the first time.
    round_number: int = 1
    block_at: Severity = Severity.P3
    known_findings: Sequence[ReviewFinding] = ()  # Open or dismissed on this pull request.
    dismissals: Sequence[FindingDismissal] = ()

    @property
    def unchanged_line_threshold(self) -> Severity:
        return {1: Severity.P3, 2: Severity.P2}.get(self.round_number, Severity.P1)

    @property
    def changed_line_threshold(self) -> Severity:
        return max(self.unchanged_line_threshold, self.block_at)

    def is_severe_enough(self, finding: ReviewFinding) -> bool:
        if finding.source is None or is_touched_by(self.new_diff, finding):
            return finding.severity.is_at_least(self.changed_line_threshold)
        return finding.severity.is_at_least(self.unchanged_line_threshold)

    def find_duplicate(self, finding: ReviewFinding) -> ReviewFinding | None:
        """Return the known finding that `finding` repeats, or None."""
        return next(
            (known for known in self.known_findings if self._is_duplicate(finding, known)), None
        )

    def was_dismissed(self, finding: ReviewFinding) -> bool:
        """Return whether a similar finding on the same line was dismissed on any pull request."""
        return any(
            dismissal.path == finding.path
            and dismissal.source == finding.source
            and are_titles_similar(dismissal.title, finding.title)
            for dismissal in self.dismissals
        )

    def _is_duplicate(self, finding: ReviewFinding, known: ReviewFinding) -> bool:
        is_escalation = finding.is_blocking(self.block_at) and not known.is_blocking(self.block_at)
        if known.state == "open" and is_escalation:
            return False  # A non-blocking finding must not suppress a blocking one.
        if known.commit != finding.commit:  # Its line was rewritten, so compare only the titles.
            return known.path == finding.path and are_titles_similar(known.title, finding.title)
        if not has_overlapping_lines(finding, known):
            return False
        # A different title on the same unchanged lines is a duplicate, unless it is more severe.
        is_more_severe = not known.severity.is_at_least(finding.severity)
        if not is_more_severe and not is_touched_by(self.new_diff, finding):
            return True
        return are_titles_similar(known.title, finding.title)


def has_overlapping_lines(first: ReviewFinding, second: ReviewFinding) -> bool:
    return (
        first.path == second.path
        and first.line <= second.end_line
        and second.line <= first.end_line
    )


def are_titles_similar(first_title: str, second_title: str) -> bool:
    first_words = set(re.findall(r"\w+", first_title.casefold()))
    second_words = set(re.findall(r"\w+", second_title.casefold()))
    return len(first_words & second_words) >= MIN_TITLE_SIMILARITY * len(first_words | second_words)


def sort_by_severity(findings: Iterable[ReviewFinding]) -> list[ReviewFinding]:
    """Sort the most severe first, and reproduced findings first within a severity."""
    return sorted(findings, key=lambda finding: (finding.severity, finding.proof is None))
