"""The report of the verification pipeline: everything that the service observed about a change."""

from typing import Any, Literal

from pydantic import Field

from app.core.model import Model
from app.domain.coverage import ChangeCoverage, SourceLine
from app.domain.test_results import FixProof, SuiteReport

# "unstable": the behaviour is unknown, since the probe is flaky, hit a limit or observed nothing.
ProbeVerdict = Literal["same", "different", "unstable"]


class Probe(Model):
    """A command that calls the code's public interface and prints the results."""

    command: str
    # By path in the repository. They exist only while the probe runs, and replace no tracked file.
    files: dict[str, str] = Field(default_factory=dict)


class ProbeResult(Model):
    command: str
    verdict: ProbeVerdict
    reason: str = ""  # Why the verdict is "unstable", as a clause.
    difference: str | None = None  # The first differing lines: "-" on the base, "+" on the head.
    # The lines of output, if the verdict is "same" and the probe may have run the changed code.
    observation_count: int = 0
    is_valid_on_base: bool = False  # On the base, it is repeatable and prints observations.


class VerificationReport(Model):
    suite: SuiteReport
    proof: FixProof | None = None  # None if the change has no tests, or no proof was requested.
    coverage: ChangeCoverage | None = None  # Of tests and probes. None if it was not requested.
    probes: tuple[ProbeResult, ...] = ()

    @classmethod
    def from_suite(cls, suite: SuiteReport) -> VerificationReport:
        return cls(suite=suite, coverage=suite.coverage)

    @property
    def verdict(self) -> Literal["passed", "failed", "untested"]:
        """Uncovered lines do not affect it: each caller has its own policy for them."""
        probe_verdict = self.probe.verdict if self.probe else None
        is_refuted = self.proof is not None and self.proof.verdict == "refuted"
        if self.suite.verdict == "broken" or is_refuted or probe_verdict == "different":
            return "failed"
        if self.suite.verdict == "untested" or self.suite.flaky or probe_verdict == "unstable":
            return "untested"
        return "passed"

    @property
    def uncovered(self) -> tuple[SourceLine, ...] | None:
        """The uncovered changed lines, or None if any changed source is unmeasured."""
        if self.coverage is None or self.coverage.unknown:
            return None
        return self.coverage.uncovered

    @property
    def probe(self) -> ProbeResult | None:
        """The probe with the worst verdict."""
        order = ("different", "unstable", "same")
        return min(self.probes, key=lambda probe: order.index(probe.verdict), default=None)

    @property
    def has_probe_unstable_on_head(self) -> bool:
        """Whether a probe that works on the base hangs or is flaky on the head."""
        return any(probe.verdict == "unstable" and probe.is_valid_on_base for probe in self.probes)

    @property
    def observation_count(self) -> int:
        return sum(probe.observation_count for probe in self.probes)

    def to_json_document(self) -> dict[str, Any]:
        """Return the report in the format that `--json` prints."""
        data = self.model_dump(mode="json")
        return {
            "verdict": self.verdict,
            "suite": data["suite"],
            "proof": data["proof"],
            "uncovered": None if self.uncovered is None else data["coverage"]["uncovered"],
            "probe": next(iter(data["probes"]), None),
            "coverage": data["coverage"],
        }
