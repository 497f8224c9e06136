"""Evaluates a repair from the service's own observations, never from the agent's claims."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from app.core.proposal import Step
from app.domain.test_results import FixProof, ReproductionResult, SuiteReport
from app.text.formatting import format_code_list
from app.text.markdown import format_code
from bots.implement.repair.answers import ConcernAnswer
from bots.implement.repair.concerns import RepairConcern

CONFLICT_MARKER_PATTERN = re.compile(rb"^(?:(<{7}|>{7}|\|{7})(?: |\r?$)|(={7})\r?$)", re.MULTILINE)


@dataclass(frozen=True)
class ConcernResult:
    concern: RepairConcern
    # "changed" means that the code changed, but no test run shows that the change helped.
    state: Literal["verified", "changed", "open"]
    observation: str = ""
    agent_note: str = ""


@dataclass(frozen=True)
class RepairResult:
    """The result of one part of a round: the merge, or the fixes for the other concerns."""

    results: Sequence[ConcernResult] = ()
    step: Step | None = None
    suite: SuiteReport | None = None
    proof: FixProof | None = None
    reruns: Mapping[str, ReproductionResult] = field(default_factory=dict)  # By finding ID.
    unpushed_patch: str = ""
    summary: str = ""  # The agent's correction of the pull request's summary, if any.

    def as_rejected(self, reason: str, patch: str) -> RepairResult:
        """Return a copy without a commit, in which every concern is open."""
        results = [
            result if result.state == "open" else replace(result, state="open", observation=reason)
            for result in self.results
        ]
        return replace(self, results=results, step=None, unpushed_patch=patch)


def judge_concern(
    concern: RepairConcern,
    answer: ConcernAnswer | None,
    changed_paths: Collection[str],
    rerun: ReproductionResult | None,
) -> ConcernResult:
    """Return the concern's state. `rerun` is its reproduction, run before and after the change."""
    note = answer.note if answer else ""
    if rerun and rerun.reproduced:
        observation = "Its reproduction failed before, and passes now."
        return ConcernResult(concern, "verified", observation, note)
    if answer is None:
        return ConcernResult(concern, "open", "The agent did not answer it.")
    if answer.outcome == "declined":
        return ConcernResult(concern, "open", "The agent declined it.", note)
    if answer.outcome != "fixed":
        return ConcernResult(concern, "open", "The agent could not do it.", note)
    if not changed_paths:
        observation = "The agent reported a fix, but left no change to deliver."
        return ConcernResult(concern, "open", observation)
    if rerun and rerun.passing and not rerun.passing.passed:
        observation = "The agent reported a fix, but the reproduction still fails."
        return ConcernResult(concern, "open", observation)
    observation = ""
    if concern.kind == "check":
        observation = "Its next run will verify the fix."
    elif concern.path and concern.path not in changed_paths:
        observation = f"{format_code(concern.path)} itself is unchanged."
    return ConcernResult(concern, "changed", observation, note)


def find_rejection_reason(
    suite: SuiteReport, *, removable_tests: Collection[str] | None
) -> str | None:
    """Return why the change must not be pushed, if there is a reason.

    The change may remove or contradict `removable_tests`, or any test if that is None.
    """
    if suite.verdict == "broken":
        return "The agent's change breaks the tests, so it was not pushed."
    if removable_tests is None:
        return None
    if lost_tests := [name for name in suite.lost if name not in removable_tests]:
        names = format_code_list(lost_tests)
        return f"The agent's change removes, skips or contradicts {names}, so it was not pushed."
    return None


def has_conflict_markers(merged: bytes, ours: bytes, theirs: bytes) -> bool:
    """Ignore marker-like lines that either side already had, such as a heading's `=======`."""
    return bool(_count_markers(merged) - _count_markers(ours) - _count_markers(theirs))


def _count_markers(content: bytes) -> Counter[tuple[bytes, bytes]]:
    return Counter(CONFLICT_MARKER_PATTERN.findall(content))
