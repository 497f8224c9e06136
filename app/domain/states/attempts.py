"""Counts a bot's attempts at one stage of a case."""

from pydantic import Field

from app.core.model import Model
from app.core.outcome import Outcome, Verdict

MAX_ATTEMPTS = 2


class AttemptCounter(Model):
    revision: str = ""
    used_count: int = Field(default=0, alias="spent")
    halted: bool = False  # A person stopped the job, or must fix something first.
    last_outcome_text: str = Field(default="", alias="ending")
    completed: bool = Field(default=False, alias="answered")  # The latest job ran to completion.
    last_job_id: int = Field(default=0, alias="heard")  # The latest job that was counted.
    serial: int = 0  # Identifies the next start, so that a repeated request starts only one job.

    @property
    def is_exhausted(self) -> bool:
        return self.halted or self.used_count >= MAX_ATTEMPTS

    def with_revision(self, revision: str) -> AttemptCounter:
        """Return the counter for `revision`. A new revision starts with no attempts used."""
        if revision == self.revision:
            return self
        return AttemptCounter(
            revision=revision, last_job_id=self.last_job_id, serial=self.serial + 1
        )

    def with_outcome(self, job_id: int, outcome: Outcome, *, stale: bool = False) -> AttemptCounter:
        """Count the ended job `job_id`, once. A `stale` job was for another revision."""
        if job_id <= self.last_job_id:
            return self
        if stale:
            return self.replace(last_job_id=job_id, serial=self.serial + 1)
        halted = not outcome.costs_attempt or outcome.verdict in (Verdict.STOPPED, Verdict.HELD)
        # Only a person can restart an exhausted stage, which resets the count.
        used_count = 0 if self.is_exhausted else self.used_count
        if not halted:
            used_count += 1
        return AttemptCounter(
            revision=self.revision,
            used_count=used_count,
            halted=halted,
            last_outcome_text=f"{outcome.headline} {outcome.next_step}".strip(),
            completed=outcome.verdict in (Verdict.DONE, Verdict.ATTENTION),
            last_job_id=job_id,
            serial=self.serial + 1,
        )
