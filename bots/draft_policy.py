"""Decides whether a bot's change is ready or a draft. Every bot that edits code uses this."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.domain.evidence import VerificationReport
from app.domain.test_results import SuiteReport
from app.jobs.job import Job
from app.text.formatting import format_code_list, format_count
from app.verification.report_format import format_source_lines


class DraftReason(NamedTuple):
    """One reason why a change is not ready."""

    title_suffix: str  # Appended to the pull request's title, in parentheses.
    explanation: str
    next_step: str = ""


@dataclass(frozen=True, kw_only=True)
class ChangeEvidence:
    """What the service observed about a change."""

    suite: SuiteReport | None  # None if the bot's proofs ran the suite instead.
    behavior: VerificationReport | None = None  # Only for a change that must preserve behaviour.
    fix_count: int = 0  # The number of bug fixes that need a proof.
    proven_count: int = 0
    proof_tests: Collection[str] = ()  # These tests may differ from their old versions.
    lost_tests: Collection[str] = ()  # Removed, skipped or altered tests besides `suite.lost`.
    withheld_paths: Collection[str] = ()
    is_unfinished: bool = False
    extra_reasons: Sequence[DraftReason] = ()  # From a bot's own additional checks.


@dataclass(frozen=True)
class DraftDecision:
    reasons: tuple[DraftReason, ...]  # The most serious reason comes first.

    @property
    def is_ready(self) -> bool:
        return not self.reasons

    @property
    def explanation(self) -> str:
        return " ".join(reason.explanation for reason in self.reasons)

    @property
    def next_step(self) -> str:
        return self.reasons[0].next_step if self.reasons else ""

    def mark_title(self, title: str) -> str:
        return f"{title} ({self.reasons[0].title_suffix})" if self.reasons else title


def is_verified_by_ci(job: Job) -> bool:
    """Return whether the pull request's CI checks replace Janitor's own test run."""
    return job.settings.verify == "ci" and job.request.origin != "terminal"


def decide_for_job(job: Job, evidence: ChangeEvidence) -> DraftDecision:
    return decide_draft(
        evidence, uses_ci=is_verified_by_ci(job), is_local=job.request.origin == "terminal"
    )


def decide_draft(
    evidence: ChangeEvidence, *, uses_ci: bool = False, is_local: bool = False
) -> DraftDecision:
    """Return every reason why the change is a draft. `is_local` only affects the advice."""
    suite = evidence.suite
    reasons = []
    if suite and suite.verdict == "broken":
        repair_hint = (
            "" if is_local else " `/janitor fix the failing tests` on it asks for a repair."
        )
        reasons.append(
            DraftReason("tests fail", "Its tests fail.", f"Repair it, or drop it.{repair_hint}")
        )
    elif not uses_ci:
        reasons.extend(_get_missing_evidence(evidence))
    if evidence.behavior:
        reasons.extend(_get_behavior_reasons(evidence.behavior))
    reasons.extend(evidence.extra_reasons)

    lost_tests = set(evidence.lost_tests).union(suite.lost if suite else ())
    lost_tests.difference_update(evidence.proof_tests)
    if lost_tests:
        explanation = (
            f"Tests were removed, skipped or altered: {format_code_list(sorted(lost_tests), 3)}."
        )
        reasons.append(
            DraftReason("tests weakened", explanation, "Check that those test changes are right.")
        )
    if evidence.withheld_paths:
        paths = format_code_list(sorted(evidence.withheld_paths), 3)
        explanation = f"It lacks edits that Janitor may not make, to {paths}."
        reasons.append(
            DraftReason("incomplete", explanation, "Apply them by hand if they are needed.")
        )
    if evidence.is_unfinished:
        explanation = "The agent left concerns open."
        reasons.append(
            DraftReason("needs work", explanation, "They are listed in the description.")
        )
    return DraftDecision(tuple(reasons))


def _get_behavior_reasons(report: VerificationReport) -> list[DraftReason]:
    """A language that cannot be measured gives no reason: the description names its files."""
    if report.probe and report.probe.verdict == "different":
        explanation = "A probe shows that it changes behaviour."
        return [DraftReason("behaviour differs", explanation, "Correct it, or drop it.")]
    explanations = []
    if report.has_probe_unstable_on_head:
        explanations.append("A probe that works on the old code gives no result on the new.")
    coverage = report.coverage
    if coverage and report.suite.verdict == "holds":
        if lines := (*coverage.uncovered, *coverage.uncovered_removals):
            explanations.append(
                f"Nothing ran the changed logic at {format_source_lines(lines, 3)}."
            )
        if paths := [file.path for file in coverage.unknown if file.is_measurable]:
            explanations.append(f"It is unknown whether anything ran {format_code_list(paths, 3)}.")
    if not explanations:
        return []
    next_step = "Check that code yourself, or add a test for it."
    return [DraftReason("not verified", " ".join(explanations), next_step)]


def _get_missing_evidence(evidence: ChangeEvidence) -> list[DraftReason]:
    suite = evidence.suite
    reasons = []
    is_tested = suite.verdict == "holds" if suite else evidence.fix_count > 0
    if not is_tested:
        if suite and suite.after:
            advice = "Fix what prevented the tests from running, or run them yourself."
        else:
            advice = "Set `test` in `.github/janitor.yml` to have it tested."
        reasons.append(DraftReason("not tested", "It is not tested.", advice))
    if unproven_count := evidence.fix_count - evidence.proven_count:
        subject = "The fix is"
        if evidence.fix_count > 1:
            subject = (
                f"Of these {evidence.fix_count} fixes, {format_count(unproven_count, 'is', 'are')}"
            )
        explanation = f"{subject} **not proven**."
        reasons.append(
            DraftReason("not proven", explanation, "Check it yourself, then mark it ready.")
        )
    return reasons
