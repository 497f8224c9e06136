"""The stored result of each round. Later rounds and later runs start from this history."""

from datetime import datetime
from enum import StrEnum
from typing import ClassVar

from pydantic import Field

from app.core.model import Model
from app.core.record import Record
from app.domain.changes.exclusions import Exclusion
from app.domain.test_results import SuiteReport
from app.store.queries.records import RecordStore
from bots.fixloop.answers import DefectFinding
from bots.proving import ProofSummary

MAX_LOADED_RUNS = 1000


class RoundResult(StrEnum):
    PROVEN = "proven"
    UNPROVEN = "not proven"  # The fix is still delivered, as a draft.
    DROPPED = "dropped"  # The tests refuted the fix, or there was no fix.
    REJECTED = "rejected"  # The finding is below P1, or is not a defect.
    DEFERRED = "deferred"
    BLOCKED = "blocked"
    REPEATED = "repeated"
    VOID = "void"  # The review edited the code, or the finding lacks evidence.
    CLEAN = "clean"

    @property
    def is_fix(self) -> bool:
        return self in (RoundResult.PROVEN, RoundResult.UNPROVEN)

    @property
    def is_settled(self) -> bool:
        """Whether later reports of the same finding are rejected as repeats."""
        return self.is_fix or self in (RoundResult.DROPPED, RoundResult.REJECTED)


class AnchoredFinding(Model):
    """A finding with an identifier of its line that survives edits elsewhere in the file."""

    finding: DefectFinding
    anchor: str = ""


class HistoryEntry(Model):
    round: int
    result: RoundResult
    findings: tuple[AnchoredFinding, ...] = ()  # Only a batch fix has more than one.
    reason: str = ""  # The fix's explanation, or why there is no fix.
    subject: str = ""  # The commit's subject line.
    description: str = ""  # The pull request template, filled in for this and earlier fixes.
    proof: ProofSummary | None = None
    paths: tuple[str, ...] = ()  # The paths that the fix changed.
    # The protected paths that the agent edited.
    withheld_paths: tuple[str, ...] = Field(default=(), alias="left_out")
    exclusions: tuple[Exclusion, ...] = ()  # Scratch files and by-products of the fix's turns.
    content: str = ""  # The scratch commit with the fix.
    commit: str = ""  # The delivered commit.
    pull: int | None = None
    # The key of the operator's private report. If it is set, no part of the entry may be posted.
    disclosure_key: str = Field(default="", alias="embargo")

    @property
    def is_deliverable(self) -> bool:
        return self.result.is_fix and not self.disclosure_key


class StopReason(StrEnum):
    CLEAN = "clean"
    BLOCKED = "blocked"
    FAILING = "failing tests"
    MAX_ROUNDS = "cap"
    BATCH = "batch"  # The batch's single fix is done.
    STALLED = "stalled"
    FAILED = "failed"


class LoopResult(Model):
    entries: tuple[HistoryEntry, ...]
    stop_reason: StopReason = Field(alias="ending")
    cause: str = ""  # The error message, if a round failed.
    suite: SuiteReport | None = None  # The final run of the whole suite.

    @property
    def fixes(self) -> list[HistoryEntry]:
        return [entry for entry in self.entries if entry.is_deliverable]


class FixloopRun(Record):
    KIND: ClassVar[str] = "fixloop run"

    id: str
    at: datetime
    shadow: bool = False
    entries: tuple[HistoryEntry, ...] = ()


class RunHistory:
    """Stores one record for each run, so that concurrent runs do not overwrite each other."""

    def __init__(self, records: RecordStore, *, shadow: bool = False) -> None:
        self._records = records
        self._shadow = shadow

    async def list_runs(self) -> list[FixloopRun]:
        """Return the runs, oldest first. A real run does not see shadow runs."""
        runs = await self._records.list_latest(FixloopRun, MAX_LOADED_RUNS)
        return sorted(
            (run for run in runs if self._shadow or not run.shadow), key=lambda run: run.at
        )

    async def list_entries(self) -> list[HistoryEntry]:
        return [entry for run in await self.list_runs() for entry in run.entries]

    async def save_run(self, run: FixloopRun) -> None:
        await self._records.put(run.replace(shadow=self._shadow), run.id)

    async def replace_private_entry(self, disclosure_key: str, public_entry: HistoryEntry) -> None:
        """Replace the entry that has `disclosure_key` with the disclosed `public_entry`."""
        for run in await self._records.list_latest(FixloopRun, MAX_LOADED_RUNS):
            if any(entry.disclosure_key == disclosure_key for entry in run.entries):
                entries = tuple(
                    public_entry if entry.disclosure_key == disclosure_key else entry
                    for entry in run.entries
                )
                await self._records.put(run.replace(entries=entries), run.id)
