"""A pull request's review state. This record is authoritative, not what GitHub displays."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from typing import ClassVar, Literal

from pydantic import Field

from app.core.model import Model
from app.core.record import Record, format_record_key
from app.core.requests import Subject
from app.domain.coverage import SourceLine
from app.domain.records.pulls.divergence import Divergence
from app.domain.severity import Severity
from app.text.description_notice import remove_notice

FindingState = Literal["open", "resolved", "dismissed"]
ReviewResult = Literal["passed", "blocked", "none"]  # "passed": certified or waived


class FindingProof(Model):
    """The service's test runs of a finding's reproduction."""

    tests: tuple[str, ...]  # The tests that failed on the head and passed on correct code.
    command: str
    failing: str  # The output on the head.
    passing: str  # The output on correct code.
    existing_path: str = ""  # The file of `tests`, if the head already has them.


class ReviewFinding(Model):
    """A verified defect, tracked across pushes."""

    id: str  # "F1", "F2" and so on, within its pull request.
    severity: Severity
    title: str
    body: str
    path: str
    line: int
    end_line: int
    commit: str  # The head that `path` and the line numbers refer to.
    source: str | None = None  # The text of `line`. None if there is no such file or line.
    security: bool = False
    suggestion: str | None = None  # The replacement for `line` to `end_line`.
    is_suggestion_untested: bool = False  # The test run with `suggestion` timed out.
    # Test files, by path, that the service saw fail and then pass.
    reproduction: dict[str, str] = Field(default_factory=dict)
    proof: FindingProof | None = None
    # The tests and checks that the change breaks, if the service found this without an agent.
    broken_tests: tuple[str, ...] = ()
    state: FindingState = "open"
    reason: str = ""  # Why it is no longer open.
    posted: bool = False
    # The latest reply in its thread that a review has considered.
    last_comment_id: int = Field(default=0, alias="heard")

    @property
    def is_undisclosed(self) -> bool:
        """Whether its details were sent only to the operator."""
        return self.security and not self.path

    @property
    def is_backed_by_test(self) -> bool:
        """Whether the service saw a test fail because of it. No agent can withdraw it then."""
        return self.proof is not None or bool(self.broken_tests)

    def is_blocking(self, threshold: Severity) -> bool:
        is_severe = bool(self.broken_tests) or self.severity.is_at_least(threshold)
        return self.state == "open" and is_severe


class ReviewerConcern(Model):
    """A writer's unresolved thread, or their request for changes."""

    id: str  # "C" and the id of the thread's first comment, or "R" and the review's id.
    author: str
    url: str
    state: FindingState = "open"
    reason: str = ""
    # The latest comment that a review has considered, or 0.
    last_comment_id: int = Field(default=0, alias="heard")


class PullRevision(Model):
    """The head, base branch and description that a review applies to."""

    head: str
    base: str  # A branch name.
    description: str  # The result of `hash_description`.

    @classmethod
    def from_subject(cls, subject: Subject) -> PullRevision:
        return cls(
            head=subject.head_sha or "",
            base=subject.base or "",
            description=hash_description(subject),
        )


class ReviewedContent(Model):
    """The exact change that a certificate covers, including files that were not read."""

    merge_base_tree: str
    head_tree: str
    commit_count: int  # See `Divergence`.
    unread: dict[str, str]  # The reason for each changed path whose content was not read.
    paths: tuple[str, ...]  # Every changed path, with both names of a renamed file.


class ReviewEvidence(Model):
    """What the service's test runs showed about exactly the reviewed content."""

    verdict: Literal["holds", "broken", "untested"]
    report: str  # Markdown.
    flaky_count: int = 0
    uncovered: tuple[SourceLine, ...] = ()

    @property
    def has_passed(self) -> bool:
        return self.verdict == "holds" and not self.flaky_count


class CompletedReview(Model):
    """The latest finished review, which the next one continues from."""

    revision: PullRevision
    merge_base: str
    files: dict[str, str]  # The fingerprint of each reviewed file's patch.
    # The reason for each changed file that was not reviewed.
    skipped_files: dict[str, str] = Field(alias="left_out")
    rounds: int  # The number of rounds that used an agent session.
    examined_head: str = Field(alias="examined")  # The head in the last such round.
    content: ReviewedContent | None = None  # None if an earlier version of Janitor stored this.
    evidence: ReviewEvidence | None = None  # None if no test has run on `content`.
    is_awaiting_tests: bool = False  # The agent has finished, but this is not yet a result.
    dependencies: str = ""  # The changed versions, in Markdown.
    summary: str = ""  # The reviewer's, in Markdown.

    @property
    def divergence(self) -> Divergence | None:
        if self.content is None:
            return None
        return Divergence(merge_base=self.merge_base, commit_count=self.content.commit_count)

    @property
    def is_replayable(self) -> bool:
        """Whether the change to `files`, from `merge_base` to the head, is known to be read.

        Without `content`, later rounds and heads were matched by patch text, which misses a moved
        hunk.
        """
        return self.content is not None or (
            self.rounds == 1 and self.examined_head == self.revision.head
        )


class ReviewWaiver(Model):
    revision: PullRevision
    by: str
    reason: str
    divergence: Divergence | None = None  # None if an earlier version of Janitor stored this.


class MergeBaseState(Model):
    """How a head related to its base branch when Janitor last checked."""

    head: str
    base: str  # A branch.
    divergence: Divergence
    changed_at: datetime | None = None  # When `divergence` was last seen to change under this head.
    removed_commit: str = ""  # Force-pushed off the base branch, but still in the head's history.

    def has_changed_since(self, time: datetime) -> bool:
        """Return whether the diff may have changed for someone who viewed it at `time`."""
        return self.changed_at is not None and self.changed_at >= time


class RevisionObservation(Model):
    """The latest revision that Janitor knows of, reviewed or not."""

    revision: PullRevision
    since: datetime  # It was current by this time, on GitHub's clock.
    refusal: str = ""  # Why it was not reviewed, as shown on its check run.
    by_intake: bool = False  # `refusal` is about its author.


class ReviewRecord(Record):
    """Keyed by the pull request's number."""

    KIND: ClassVar[str] = "reviews"

    findings: tuple[ReviewFinding, ...] = ()
    concerns: tuple[ReviewerConcern, ...] = ()
    last_review: CompletedReview | None = Field(default=None, alias="reading")
    # A release preparation, which the service generated and verified without an agent.
    planned: PullRevision | None = None
    waiver: ReviewWaiver | None = None
    observation: RevisionObservation | None = Field(default=None, alias="sighting")
    unadmitted: str = ""  # A head that the label does not cover, because no writer pushed it.
    base_state: MergeBaseState | None = None

    @staticmethod
    def get_key(number: int, *, shadow: bool) -> str:
        """Keep shadow state separate, because its findings were never posted."""
        return format_record_key(number, shadow=shadow)

    @property
    def open_findings(self) -> list[ReviewFinding]:
        return [finding for finding in self.findings if finding.state == "open"]

    @property
    def open_concerns(self) -> list[ReviewerConcern]:
        return [concern for concern in self.concerns if concern.state == "open"]

    def get_finding(self, finding_id: str) -> ReviewFinding:
        """Return the finding `finding_id`, which must exist. Findings are never removed."""
        return {finding.id: finding for finding in self.findings}[finding_id]

    def get_result(self, revision: PullRevision, threshold: Severity) -> ReviewResult:
        """Return the result for `revision`. Open concerns, and findings at `threshold`, block."""
        if self.is_waived(revision):
            return "passed"
        has_blocking_finding = any(finding.is_blocking(threshold) for finding in self.findings)
        is_clean = not self.open_concerns and not has_blocking_finding
        if is_clean and revision in (self._reviewed_revision, self._planned_revision):
            return "passed"
        return "blocked" if self.is_reviewed(revision) else "none"

    def has_result(self, revision: PullRevision) -> bool:
        """Return whether `revision` has a current review or waiver, blocking or not."""
        return revision in (self._reviewed_revision, self._waived_revision)

    def has_result_for_head(self, head: str) -> bool:
        return any(revision.head == head for revision in self._revisions_with_results)

    def has_stale_result(self, revision: PullRevision) -> bool:
        """Return whether `revision` has a result that does not cover its current diff."""
        return revision in self._revisions_with_results and not self.has_result(revision)

    def get_merge_base_state(self, revision: PullRevision) -> MergeBaseState | None:
        """Return `base_state` if it describes the head and base branch of `revision`."""
        state = self.base_state
        if state and (state.head, state.base) == (revision.head, revision.base):
            return state
        return None

    def get_content(self, revision: PullRevision) -> ReviewedContent | None:
        """Return what the review of `revision` covers, or None if it has no current review."""
        if self.last_review and self.is_reviewed(revision):
            return self.last_review.content
        return None

    def get_unread_paths(self, revision: PullRevision) -> tuple[str, ...]:
        """Return the paths that the review skipped, unless a waiver or release plan covers them."""
        content = self.get_content(revision)
        if content is None or revision in (self._waived_revision, self._planned_revision):
            return ()
        return tuple(content.unread)

    def is_reviewed(self, revision: PullRevision) -> bool:
        return revision == self._reviewed_revision

    def is_waived(self, revision: PullRevision) -> bool:
        return revision == self._waived_revision

    def with_findings(self, changed: Iterable[ReviewFinding]) -> ReviewRecord:
        """Return a copy with `changed` added. Each replaces the finding with the same id."""
        findings_by_id = {finding.id: finding for finding in (*self.findings, *changed)}
        return self.replace(findings=tuple(findings_by_id.values()))

    @property
    def _revisions_with_results(self) -> list[PullRevision]:
        return [result.revision for result in (self._finished_review, self.waiver) if result]

    @property
    def _finished_review(self) -> CompletedReview | None:
        review = self.last_review
        return None if review is None or review.is_awaiting_tests else review

    @property
    def _reviewed_revision(self) -> PullRevision | None:
        review = self._finished_review
        if review is None:
            return None
        state = self.get_merge_base_state(review.revision)
        if state is None or state.divergence == review.divergence:
            return review.revision
        return None

    @property
    def _waived_revision(self) -> PullRevision | None:
        if self.waiver is None:
            return None
        return self._keep_if_current(self.waiver.revision, self.waiver.divergence)

    @property
    def _planned_revision(self) -> PullRevision | None:
        return self._keep_if_current(self.planned, None) if self.planned else None

    def _keep_if_current(
        self, revision: PullRevision, divergence: Divergence | None
    ) -> PullRevision | None:
        """A `divergence` of None stands for the one that the head had when it was pushed."""
        state = self.get_merge_base_state(revision)
        if state is None:
            return revision
        is_current = state.divergence == divergence if divergence else state.changed_at is None
        return revision if is_current else None


class FindingDismissal(Record):
    """A writer's dismissal of a finding. Later review prompts in the repository include it."""

    KIND: ClassVar[str] = "dismissed finding"

    title: str
    path: str
    source: str | None
    reason: str


def hash_description(subject: Subject) -> str:
    """Return a hash of the title and body that ignores differences in whitespace."""
    body = remove_notice(subject.body) if subject.author and subject.author.is_bot else subject.body
    normalized = " ".join([*subject.title.split(), "\0", *body.split()])
    return hashlib.sha256(normalized.encode()).hexdigest()
