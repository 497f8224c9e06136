"""A run's options and known findings. They are checkpointed, so retries use the same ones."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from pydantic import Field

from app.core.model import Model
from app.git import history
from app.jobs.job import Job
from app.text.markdown import format_code
from bots.fixloop import finding_filter
from bots.fixloop.config_files import SourcedValue
from bots.fixloop.history import AnchoredFinding, FixloopRun, HistoryEntry, RoundResult, RunHistory
from bots.fixloop.settings import DEFAULT_ROUNDS, FixloopSettings

MAX_CHECKED_FIXES = 100
FILE_OPTION_LABELS = {
    "max_rounds": "The cap",
    "review_prompt": "The review prompt",
    "fix_prompt": "The fix prompt",
}


class RunParameters(Model):
    run: FixloopRun  # The run's record, still without entries.
    settings: FixloopSettings  # From the command's options, else the settings, else the files.
    focus: str
    conventions: history.CommitConventions = Field(alias="habits")
    known_entries: tuple[HistoryEntry, ...] = Field(alias="known")  # Findings of earlier runs.
    public: bool = False  # Whether anyone can read what is posted.
    unmerged: tuple[AnchoredFinding, ...] = ()  # Known findings whose fix this code seems to lack.

    @property
    def max_rounds(self) -> int:
        return self.settings.max_rounds or DEFAULT_ROUNDS

    @property
    def is_batch(self) -> bool:
        return self.settings.runner_mode == "batch"

    def create_run_record(self, entries: Sequence[HistoryEntry]) -> FixloopRun:
        return self.run.replace(entries=tuple(entries))


async def create_parameters(
    job: Job,
    run_history: RunHistory,
    file_values: Mapping[str, SourcedValue],
    *,
    is_public: bool = False,
) -> RunParameters:
    """Use `file_values` only for options that neither the command nor the settings give."""
    settings = job.options(FixloopSettings)
    used_values = {}
    for name, label in FILE_OPTION_LABELS.items():
        if name in file_values and not getattr(settings, name):
            sourced = file_values[name]
            used_values[name] = sourced.value
            suffix = f" of {sourced.value}" if name == "max_rounds" else ""
            await job.add_note(f"{label}{suffix} comes from {format_code(sourced.source)}.")
    known_entries = [
        entry
        for entry in await run_history.list_entries()
        if entry.findings and entry.result != RoundResult.REPEATED
    ]
    return RunParameters(
        run=FixloopRun(id=uuid.uuid4().hex, at=datetime.now(UTC)),
        settings=settings.replace(**used_values),
        focus=job.request.text or settings.focus,
        conventions=await history.detect_commit_conventions(job.git, job.start.target_commit),
        known_entries=tuple(entry.replace(proof=None) for entry in known_entries),
        public=is_public,
        unmerged=await _find_unmerged_findings(job, known_entries),
    )


def get_fixes_base(job: Job) -> str:
    """Return the commit before all fixes, including those that earlier scheduled runs pushed."""
    start = job.start
    return start.merge_base if start.pull and start.merge_base else start.commit


async def _find_unmerged_findings(
    job: Job, known_entries: Sequence[HistoryEntry]
) -> tuple[AnchoredFinding, ...]:
    """Return the fixed findings whose line is unchanged and whose fix is not in the history."""
    fixes = [entry for entry in known_entries if entry.is_deliverable]
    unmerged = []
    for entry in fixes[-MAX_CHECKED_FIXES:]:
        if (
            entry.commit
            and await job.git.has_commit(entry.commit)
            and await job.git.is_ancestor(entry.commit, job.head)
        ):
            continue
        for anchored in entry.findings:
            content = await job.git.read_file(job.head, anchored.finding.path)
            if finding_filter.has_anchor(anchored, content):
                unmerged.append(anchored)
    return tuple(unmerged)
