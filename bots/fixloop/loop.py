"""Runs rounds of review, filter and fix until a StopReason applies."""

import hashlib
from collections.abc import Awaitable, Callable
from functools import partial

from app.agents.session import FailureKind, ModelConfigurationError, UsageLimitError
from app.core.deferral import JobDeferredError
from app.core.errors import BudgetExceededError, JanitorError, JobHeldError, OutageError
from app.core.paths import normalize_repository_path
from app.domain.test_results import SuiteReport
from app.jobs.alerts.private_findings import PrivateFindingStore
from app.jobs.job import Job
from app.text.formatting import format_code_list
from app.verification.proof import check_for_regressions
from bots.checking import add_derivation_notes
from bots.fixloop import finding_filter, private_findings
from bots.fixloop.answers import DefectReview
from bots.fixloop.fixing import attempt_fix
from bots.fixloop.history import (
    AnchoredFinding,
    FixloopRun,
    HistoryEntry,
    LoopResult,
    RoundResult,
    StopReason,
)
from bots.fixloop.parameters import RunParameters, get_fixes_base

MAX_IDLE_ROUNDS = 2  # Consecutive rounds with neither a finding to fix nor a clean review.
MAX_KNOWN_FINDINGS_IN_PROMPT = 100  # The filter compares against all known findings.

# After these errors the job resumes later from its checkpoints, so they do not end the loop.
RESUMABLE_ERRORS = (OutageError, UsageLimitError, JobDeferredError, JobHeldError)
# The provider rejects these requests without reading their prompt, so its message cannot quote one.
PUBLIC_FAILURE_KINDS = (
    FailureKind.KEY_REJECTED,
    FailureKind.UNKNOWN_MODEL,
    FailureKind.WRONG_URL,
    FailureKind.CERTIFICATE,
    FailureKind.BLOCKED,
)


class FixLoop:
    def __init__(
        self,
        job: Job,
        parameters: RunParameters,
        save_run: Callable[[FixloopRun], Awaitable[None]],
        private_store: PrivateFindingStore | None = None,
    ) -> None:
        """`private_store` receives sensitive findings, but only if the repository is public."""
        self._job = job
        self._parameters = parameters
        self._save_run = save_run
        self._private_store = private_store if parameters.public else None
        self._entries: list[HistoryEntry] = []

    async def run_rounds(self, round_numbers: range) -> LoopResult:
        """Run the rounds under one checkpoint, since a replay would deliver different commits."""
        return await self._job.run_checkpointed(
            "rounds", LoopResult, lambda: self._run_rounds_and_suite(round_numbers)
        )

    @property
    def _all_entries(self) -> list[HistoryEntry]:
        """The entries of earlier runs, then those of this run."""
        return [*self._parameters.known_entries, *self._entries]

    @property
    def _has_fixes(self) -> bool:
        return any(entry.is_deliverable for entry in self._entries)

    @property
    def _needs_final_suite(self) -> bool:
        if self._job.settings.verify != "local":
            return False
        profile = self._parameters.settings.test_profile
        # A focused proof does not show that the rest of the suite still passes.
        return profile == "final-full" or (profile == "focused" and self._has_fixes)

    async def _run_rounds_and_suite(self, round_numbers: range) -> LoopResult:
        job = self._job
        await add_derivation_notes(job)
        cause = ""
        try:
            stop_reason = await self._run_until_stopped(round_numbers)
        except RESUMABLE_ERRORS:
            raise
        except JanitorError as error:
            public_error = self._redact_error(error)
            if not self._has_fixes:
                if self._needs_final_suite:
                    # This is not a stage, because a retry would reuse its result.
                    await job.add_note((await self._run_whole_suite()).summary)
                raise public_error from None  # The job fails, so a retry resumes at this round.
            stop_reason = StopReason.FAILED
            cause = public_error.cause

        suite = None
        if self._needs_final_suite:
            suite = await job.stage("whole suite", SuiteReport, self._run_whole_suite)
            fails_unchanged = (
                job.head == job.start.commit and suite.after and not suite.after.passed
            )
            if suite.verdict == "broken" or (stop_reason == StopReason.CLEAN and fails_unchanged):
                stop_reason = StopReason.FAILING
        return LoopResult(
            entries=tuple(self._entries), stop_reason=stop_reason, cause=cause, suite=suite
        )

    async def _run_whole_suite(self) -> SuiteReport:
        job = self._job
        return await check_for_regressions(await job.get_workspace(), get_fixes_base(job), job.head)

    async def _run_until_stopped(self, round_numbers: range) -> StopReason:
        idle_count = 0
        for round_number in round_numbers:
            findings = await self._review_code(round_number)
            if isinstance(findings, StopReason):
                return findings
            if findings:
                idle_count = 0
                if stop_reason := await self._fix_findings(round_number, findings):
                    return stop_reason
            else:
                idle_count += 1
            if self._parameters.is_batch:
                return StopReason.BATCH if findings else StopReason.STALLED
            if idle_count == MAX_IDLE_ROUNDS:
                return StopReason.STALLED
        return StopReason.MAX_ROUNDS

    async def _review_code(self, round_number: int) -> list[AnchoredFinding] | StopReason:
        """Return the findings that pass the filter, worst first, or the reason to stop."""
        job = self._job
        parameters = self._parameters
        known_entries = [entry for entry in self._all_entries if entry.findings]
        async with job.conversation() as reviewer:
            review = await reviewer.inspect(
                f"round {round_number}: review",
                "fixloop/review",
                DefectReview,
                parameters=parameters,
                known_entries=known_entries[-MAX_KNOWN_FINDINGS_IN_PROMPT:],
                max_findings=parameters.max_rounds if parameters.is_batch else 1,
            )

        accepted_findings = []
        # A rejected P0 or P1 may have displaced a real one, so such a review is not clean.
        is_inconclusive = False
        reported_findings = sorted(review.answer.findings, key=lambda finding: finding.severity)
        for reported in reported_findings[: parameters.max_rounds]:
            finding = reported.replace(path=normalize_repository_path(reported.path))
            content = await job.git.read_file(job.head, finding.path)
            anchored = finding_filter.anchor_finding(finding, content)
            rejection = finding_filter.find_rejection(anchored, self._all_entries, round_number)
            if rejection is None:
                accepted_findings.append(anchored)
                continue
            await self._add_entries(rejection)
            if finding.severity.is_at_least(finding_filter.MIN_SEVERITY):
                is_inconclusive = True
        if accepted_findings:
            return accepted_findings

        create_entry = partial(HistoryEntry, round=round_number)
        if reason := review.answer.blocked.strip():
            await self._add_entries(create_entry(result=RoundResult.BLOCKED, reason=reason))
            return StopReason.BLOCKED
        if review.edited:
            paths = format_code_list(review.edited)
            reason = f"The review edited {paths}, so it did not assess the actual code."
            await self._add_entries(create_entry(result=RoundResult.VOID, reason=reason))
        elif not is_inconclusive:
            await self._add_entries(create_entry(result=RoundResult.CLEAN))
            return StopReason.CLEAN
        return []

    async def _fix_findings(
        self, round_number: int, findings: list[AnchoredFinding]
    ) -> StopReason | None:
        """Fix the first of `findings`, or its group in batch mode, and defer the others."""
        selected = findings[:1]
        if self._parameters.is_batch:
            selected = finding_filter.select_first_group(findings)
        create_deferred = partial(HistoryEntry, round=round_number, result=RoundResult.DEFERRED)
        # Deferred findings are recorded first: if one is private, so is a fix in the same file.
        others = [anchored for anchored in findings if anchored not in selected]
        await self._add_entries(*(create_deferred(findings=(anchored,)) for anchored in others))
        try:
            attempt = await attempt_fix(
                self._job, self._parameters, round_number, selected, self._list_earlier_fixes()
            )
        except RESUMABLE_ERRORS:
            raise
        except JanitorError:
            await self._add_entries(create_deferred(findings=tuple(selected)))
            raise
        await self._add_entries(attempt.entry, is_security_fix=attempt.is_security_fix)
        if attempt.entry.result == RoundResult.BLOCKED:
            return StopReason.BLOCKED
        return StopReason.FAILING if attempt.broke_tests else None

    def _list_earlier_fixes(self) -> list[HistoryEntry]:
        """Return this run's fixes, after those that scheduled runs pushed to its pull request."""
        pull_number = self._job.start.pull
        pushed_entries = [
            entry
            for entry in self._parameters.known_entries
            if pull_number and entry.pull == pull_number
        ]
        return [entry for entry in (*pushed_entries, *self._entries) if entry.is_deliverable]

    async def _add_entries(self, *entries: HistoryEntry, is_security_fix: bool = False) -> None:
        """Add `entries` to the history.

        Only a public fix moves the head, so that no later fix builds on a private one.
        """
        for entry in entries:
            self._entries.append(entry)
            if self._private_store:
                await self._hide_sensitive_entries(
                    self._private_store, entry, is_security_fix=is_security_fix
                )
            if self._entries[-1].is_deliverable:
                self._job.head = entry.content
        # A fix is recorded once it is delivered. Until then, another run may find the defect again.
        recorded_entries = [entry for entry in self._entries if not entry.is_deliverable]
        await self._save_run(self._parameters.create_run_record(recorded_entries))

    async def _hide_sensitive_entries(
        self, store: PrivateFindingStore, newest_entry: HistoryEntry, *, is_security_fix: bool
    ) -> None:
        """Make `newest_entry` private if it is sensitive, then any non-fix that reveals it."""
        for index, entry in reversed(list(enumerate(self._entries))):
            is_newest = entry is newest_entry
            if entry.disclosure_key or (entry.result.is_fix and not is_newest):
                continue
            private_entries = [
                other for other in self._all_entries if store.has_finding(other.disclosure_key)
            ]
            is_flagged = is_security_fix and is_newest
            if is_flagged or finding_filter.is_sensitive(entry, private_entries):
                key = hashlib.sha256(f"{self._parameters.run.id}/{index}".encode()).hexdigest()[:12]
                private_entry = entry.replace(disclosure_key=key)
                self._entries[index] = private_entry
                await private_findings.store_private_finding(self._job, store, private_entry)

    def _redact_error(self, error: JanitorError) -> JanitorError:
        """Return an error that is safe to post. An agent's error can quote a private finding."""
        if self._private_store is None or isinstance(error, BudgetExceededError):
            return error
        if isinstance(error, ModelConfigurationError) and error.kind in PUBLIC_FAILURE_KINDS:
            return error
        self._private_store.log_private_text(str(error))
        return JanitorError(
            "A turn failed. As this repository is public, the cause is only in the operator's log."
        )
