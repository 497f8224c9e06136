"""The state before a review, and the rules that limit how the reviewer's decisions change it."""

from collections.abc import Mapping, Sequence

from app.core.model import Model
from app.domain.records.pulls.review import (
    CompletedReview,
    FindingDismissal,
    ReviewerConcern,
    ReviewFinding,
    ReviewRecord,
)
from app.github.reads.threads import ReviewThread
from bots.review.analysis.answers import ConcernDecision
from bots.review.discussion import DiscussionTopic, ReviewDiscussion, create_finding_topic


class ReviewHistory(Model):
    record: ReviewRecord
    discussion: ReviewDiscussion
    dismissals: Sequence[FindingDismissal] = ()

    @property
    def round_count(self) -> int:
        return self.record.last_review.rounds if self.record.last_review else 0

    @property
    def last_analyzed_head(self) -> str:
        return self.record.last_review.examined_head if self.record.last_review else ""

    @property
    def findings(self) -> list[ReviewFinding]:
        """A finding with a thread is posted, even if its review crashed before recording that."""
        threads = self.discussion.threads
        return [
            finding.replace(posted=True) if finding.id in threads else finding
            for finding in self.record.findings
        ]

    @property
    def concerns(self) -> list[ReviewerConcern]:
        """The concerns that still exist on GitHub, each with its last stored state."""
        stored = {concern.id: concern for concern in self.record.concerns}
        return [stored.get(concern.id, concern) for concern in self.discussion.concerns]

    @property
    def has_new_concern(self) -> bool:
        return any(not concern.last_comment_id for concern in self.concerns)

    @property
    def has_new_reply(self) -> bool:
        for finding in self.record.open_findings:
            if self._get_latest_comment_id(finding.id) > finding.last_comment_id:
                return True
        return any(self._has_new_comment(concern) for concern in self.concerns)

    def list_pending_topics(self, head: str, *, has_code_changed: bool) -> list[DiscussionTopic]:
        """Return the findings and concerns that the reviewer must decide."""
        topics = self.discussion.topics
        pending = [
            create_finding_topic(finding, head, topics.get(finding.id))
            for finding in self.record.open_findings
            # The reviewer cannot judge a finding without its text, nor override a test run.
            if not finding.is_undisclosed and not finding.broken_tests
        ]
        for concern in self.concerns:
            # A push can undo the change that resolved a concern.
            may_have_regressed = has_code_changed and concern.state == "resolved"
            if concern.state == "open" or may_have_regressed or self._has_new_comment(concern):
                pending.append(topics[concern.id])
        return pending

    def apply_finding_decisions(
        self, decisions: Mapping[str, ConcernDecision], *, has_code_changed: bool
    ) -> list[ReviewFinding]:
        """Resolving a finding takes a code change. Dismissing takes a reply and no failing test."""

        def apply_decision(finding: ReviewFinding) -> ReviewFinding:
            decision = decisions.get(finding.id)
            if decision is None or finding.state != "open" or finding.broken_tests:
                return finding
            last_comment_id = self._get_latest_comment_id(finding.id)
            finding = finding.replace(last_comment_id=last_comment_id, reason="")
            if decision.state == "resolved" and has_code_changed:
                return finding.replace(state="resolved", reason=decision.reason)
            if decision.state == "dismissed" and last_comment_id and not finding.is_backed_by_test:
                reason = f"Withdrawn after a reply. {decision.reason}"
                return finding.replace(state="dismissed", reason=reason)
            return finding

        return [apply_decision(finding) for finding in self.findings]

    def list_findings_as_resolved(self) -> list[ReviewFinding]:
        """Return the findings of a pull request whose diff is now empty."""
        reason = "The change was reverted."
        return [
            finding.replace(state="resolved", reason=reason) if finding.state == "open" else finding
            for finding in self.findings
        ]

    def apply_concern_decisions(
        self, decisions: Mapping[str, ConcernDecision]
    ) -> list[ReviewerConcern]:
        """The reviewer can resolve a request for changes, but only a writer can dismiss one."""

        def apply_decision(concern: ReviewerConcern) -> ReviewerConcern:
            decision = decisions.get(concern.id)
            if decision is None:
                return concern
            concern = concern.replace(last_comment_id=self._get_latest_comment_id(concern.id))
            is_change_request = concern.id.startswith("R")
            if decision.state == "dismissed" and is_change_request:
                return concern.replace(state="open", reason="")
            return concern.replace(state=decision.state, reason=decision.reason)

        return [apply_decision(concern) for concern in self.concerns]

    def merge_result(
        self,
        current: ReviewRecord,
        review: CompletedReview,
        findings: Sequence[ReviewFinding],
        concerns: Sequence[ReviewerConcern],
    ) -> ReviewRecord:
        """Apply a review's result to `current`, keeping concurrent dismissals and concerns."""
        dismissal_reasons = {
            finding.id: finding.reason
            for finding in current.findings
            if finding.state == "dismissed"
        }
        merged_findings = []
        for finding in findings:
            if finding.id and finding.id in dismissal_reasons:
                reason = dismissal_reasons[finding.id]
                merged_findings.append(finding.replace(state="dismissed", reason=reason))
            elif finding.id:
                merged_findings.append(finding)

        # Assign ids only here. Since `self.record` was read, another review may have added
        # findings, and so may this one before a crash.
        concurrent_findings = current.findings[len(self.record.findings) :]
        concurrent_keys = {_get_finding_key(finding) for finding in concurrent_findings}
        new_findings = [
            finding
            for finding in findings
            if not finding.id and _get_finding_key(finding) not in concurrent_keys
        ]
        for number, finding in enumerate(new_findings, start=len(current.findings) + 1):
            merged_findings.append(finding.replace(id=f"F{number}"))

        known_ids = {concern.id for concern in (*self.record.concerns, *concerns)}
        new_concerns = [concern for concern in current.concerns if concern.id not in known_ids]
        record = current.with_findings(merged_findings)
        return record.replace(last_review=review, concerns=(*concerns, *new_concerns))

    def get_threads_to_resolve(self, updated: ReviewRecord) -> dict[str, ReviewThread]:
        """Return the threads of the findings that this review closed, by finding id.

        The thread of a finding that was closed earlier is skipped, since a person reopened it.
        """
        previously_open_ids = {finding.id for finding in self.record.open_findings}
        closed_ids = previously_open_ids - {finding.id for finding in updated.open_findings}
        return {
            finding_id: thread
            for finding_id, thread in self.discussion.threads.items()
            if finding_id in closed_ids and not thread.resolved
        }

    def _has_new_comment(self, concern: ReviewerConcern) -> bool:
        return self._get_latest_comment_id(concern.id) > concern.last_comment_id

    def _get_latest_comment_id(self, topic_id: str) -> int:
        topic = self.discussion.topics.get(topic_id)
        return topic.latest_comment_id if topic else 0


def _get_finding_key(finding: ReviewFinding) -> object:
    return finding.severity, finding.title, finding.path, finding.line
