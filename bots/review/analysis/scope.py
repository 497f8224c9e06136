"""Determines what a review reads: which files, what is new in them, and in how many parts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from app.core.errors import JanitorError
from app.core.proposal import StartPoint
from app.domain.changes.diff import Diff, FileDiff
from app.domain.records.pulls.review import CompletedReview, ReviewedContent
from app.git.objects import SUBMODULE_MODE
from app.git.replay import get_tree_id, replay_change
from app.git.repository import GitRepository, SizeLimitError
from app.jobs.job import Job
from app.settings.sections import patterns
from app.text.formatting import format_count
from bots.review.dependencies.changes import is_dependency_update
from bots.review.dependencies.parsers import is_lock_file
from bots.review.testing.verification import find_skip_reason
from bots.shared.review_settings import ReviewOptions, ReviewSettings

# About 60,000 tokens, which leaves enough context to read the code around the diff.
MAX_PART_CHARACTERS = 240_000
MAX_PART_FILES = 500
UNREAD_FILE_KINDS_TEXT = "binary, generated, ignored or lock files"
VERSIONS_ONLY_REASON = "only versions changed"
SUBMODULE_REASON = "a submodule"
NOTEBOOK_REASON = "its cell outputs (its sources were read)"
LFS_OBJECT_PATTERN = re.compile(r"[+-]oid sha256:[0-9a-f]{64}\s*")


class NotReviewedError(JanitorError):
    def __init__(self, reason: str, next_step: str) -> None:
        super().__init__(f"Not reviewed. {reason}", next_step)


@dataclass(frozen=True)
class ReviewScope:
    full_diff: Diff  # From the merge base to the head.
    excluded_paths: Mapping[str, str]  # The reason for each path.

    @classmethod
    async def from_start(
        cls, git: GitRepository, start: StartPoint, settings: ReviewSettings
    ) -> ReviewScope:
        assert start.merge_base, "start.merge_base is set for every review"
        try:
            full_diff = await git.diff(start.merge_base, start.commit)
        except SizeLimitError as error:
            raise NotReviewedError(error.cause, error.next_step) from error
        generated = await git.find_generated_paths(
            start.target_commit, {*full_diff.paths, *full_diff.by_old_path}
        )
        is_ignored = patterns.compile_path_matcher(settings.ignore_paths)

        def get_exclusion_reason(path: str) -> str | None:
            if is_ignored(path):
                return "in `review.ignore_paths`"
            if path in generated:
                return "generated"
            return "a lock file" if is_lock_file(path) else None

        excluded_paths = {}
        for file in full_diff.files:
            # Renaming a file to an excluded path must not exclude it from the review.
            if get_exclusion_reason(file.old_path) and (reason := get_exclusion_reason(file.path)):
                excluded_paths[file.path] = reason
        return cls(full_diff, excluded_paths)

    @property
    def reviewable_diff(self) -> Diff:
        return Diff(
            tuple(file for file in self.full_diff.files if file.path not in self.excluded_paths)
        )

    @property
    def fingerprints(self) -> dict[str, str]:
        return {file.path: file.fingerprint for file in self.reviewable_diff.files}

    @property
    def unread_paths(self) -> dict[str, str]:
        """The reason for each changed path of whose content the reviewer is not shown all."""
        partly_shown = (file.path for file in self.full_diff.files if file.has_masked_changes)
        return dict.fromkeys(partly_shown, NOTEBOOK_REASON) | self.hidden_paths

    @property
    def hidden_paths(self) -> dict[str, str]:
        """The reason for each changed path of whose content the reviewer is shown nothing."""
        reasons = {
            file.path: self.excluded_paths.get(file.path) or _get_opaque_kind(file)
            for file in self.full_diff.files
        }
        return {path: reason for path, reason in reasons.items() if reason}

    @property
    def is_unread(self) -> bool:
        """Whether files are changed, and the reviewer is shown the content of none."""
        return bool(self.full_diff) and len(self.hidden_paths) == len(self.full_diff.files)

    @property
    def is_dependency_update(self) -> bool:
        return is_dependency_update(self.full_diff)

    def require_readable_files(self) -> None:
        """Raise NotReviewedError if every changed file is unread, unless tests can judge them."""
        if self.is_unread and not self.is_dependency_update:
            has_submodule = SUBMODULE_REASON in self.unread_paths.values()
            kinds = (
                "submodules and files that cannot be read"
                if has_submodule
                else UNREAD_FILE_KINDS_TEXT
            )
            raise NotReviewedError(f"It changes only {kinds}.", "A person must review it.")

    async def build_reviewed_content(
        self, git: GitRepository, start: StartPoint, commit_count: int
    ) -> ReviewedContent:
        """Return what a certificate for this scope covers."""
        assert start.merge_base, "start.merge_base is set for every review"
        return ReviewedContent(
            merge_base_tree=await get_tree_id(git, start.merge_base),
            head_tree=await get_tree_id(git, start.commit),
            commit_count=commit_count,
            unread=self.unread_paths,
            paths=tuple(sorted({*self.full_diff.paths, *self.full_diff.by_old_path})),
        )

    async def get_diff_since(
        self, git: GitRepository, start: StartPoint, last_review: CompletedReview
    ) -> Diff:
        """Return what must be read again after `last_review`.

        The result is empty only if git's replay of the reviewed change on the current merge base
        gives exactly the head's tree, and every file that is now in scope was in scope then.
        """
        replay = await _compare_with_replay(git, start, last_review)
        if replay is None or not replay.conflicts <= self.reviewable_diff.by_path.keys():
            return self.reviewable_diff

        files = []
        for file in self.reviewable_diff.files:
            update = replay.difference.by_path.get(file.path)
            earlier_path = update.old_path if update else file.path
            has_conflict = earlier_path in replay.conflicts or file.path in replay.conflicts
            was_read = earlier_path in last_review.files and not has_conflict
            if not was_read or (update and update.binary):
                files.append(file)
            elif update:
                files.append(update)
        for update in replay.difference.files:
            is_reverted = update.path not in self.full_diff.by_path
            if is_reverted and update.old_path not in last_review.skipped_files:
                files.append(update)

        if replay.difference and not files:
            # Only excluded files differ, and the rest may depend on them.
            return self.reviewable_diff
        return Diff(tuple(files))


async def load_scope(job: Job) -> ReviewScope:
    """Return the scope of `job`. A dependency update that can be tested needs no reviewer."""
    scope = await ReviewScope.from_start(job.git, job.start, job.options(ReviewSettings))
    scope.require_readable_files()
    request = job.request
    must_read = request.text or request.refusal or job.options(ReviewOptions).full
    if must_read or not scope.is_dependency_update or await find_skip_reason(job):
        return scope
    commands = (await job.get_workspace()).commands
    if not all(map(commands.tests_dependencies_in, scope.full_diff.paths)):
        return scope
    reasons = dict.fromkeys(scope.full_diff.paths, VERSIONS_ONLY_REASON)
    return ReviewScope(scope.full_diff, {**reasons, **scope.excluded_paths})


async def has_same_trees(git: GitRepository, start: StartPoint, review: CompletedReview) -> bool:
    """Return whether the merge base and the head have exactly the content that `review` covers."""
    assert start.merge_base, "start.merge_base is set for every review"
    if review.content is None:
        return False
    trees = (await get_tree_id(git, start.merge_base), await get_tree_id(git, start.commit))
    return trees == (review.content.merge_base_tree, review.content.head_tree)


@dataclass(frozen=True)
class _Replay:
    difference: Diff  # From the replayed tree to the head.
    conflicts: frozenset[str] = frozenset()


async def _compare_with_replay(
    git: GitRepository, start: StartPoint, last_review: CompletedReview
) -> _Replay | None:
    """Replay the change of `last_review` on the current merge base. Return None if impossible."""
    assert start.merge_base, "start.merge_base is set for every review"
    if await has_same_trees(git, start, last_review):
        return _Replay(Diff())
    if not (last_review.is_replayable and await git.has_commit(last_review.revision.head)):
        return None
    replayed = await replay_change(
        git, base=last_review.merge_base, head=last_review.revision.head, onto=start.merge_base
    )
    try:
        return _Replay(await git.diff(replayed.commit, start.commit), frozenset(replayed.conflicts))
    except SizeLimitError:
        return None


async def require_single_merge_base(git: GitRepository, start: StartPoint) -> None:
    """With several merge bases, git merges from a synthetic one, which no diff can show."""
    assert start.base_commit, "start.base_commit is set for every pull request"
    output = await git.run(
        "merge-base", "--all", "--end-of-options", start.base_commit, start.commit
    )
    merge_base_count = len(output.text.split())
    if merge_base_count > 1:
        raise NotReviewedError(
            f"It has {merge_base_count} merge bases, "
            "so its diff may differ from what would be merged.",
            "Merge the base branch into it, or rebase it.",
        )


def _get_opaque_kind(file: FileDiff) -> str | None:
    """Return why the diff of `file` does not show its content, or None if it does."""
    if file.binary:
        return "binary"
    if SUBMODULE_MODE in (file.old_mode, file.mode):
        return SUBMODULE_REASON
    # A pointer file is a few lines long, so one hunk holds all of it.
    lines = file.hunks[0].lines if file.hunks and file.hunks[0].new.start <= 1 else ()
    return "stored in Git LFS" if any(map(LFS_OBJECT_PATTERN.fullmatch, lines)) else None


def get_touched_lines(file: FileDiff) -> set[int]:
    """Return the numbers of the added lines, and of the lines next to a pure deletion."""
    touched: set[int] = set()
    for hunk in file.hunks:
        next_line = hunk.new.start
        line_groups = groupby(hunk.iter_numbered_lines(), key=lambda row: row[2][0] == " ")
        for is_context, rows in line_groups:
            lines = [new_line for _, new_line, _ in rows if new_line]
            if not is_context:
                touched.update(lines or (next_line - 1, next_line))
            next_line += len(lines)
    return touched


@dataclass
class DiffPart:
    """The part of a diff that one session reviews."""

    paths: list[str] = field(default_factory=list)
    chunks: list[str] = field(default_factory=list)
    character_count: int = 0


def split_diff(diff: Diff, max_parts: int, context_window: int | None = None) -> Sequence[DiffPart]:
    """Return at least one part. A file is split only if it exceeds the size of a part."""
    # At four characters a token, a part fills at most a quarter of `context_window`.
    max_characters = min(MAX_PART_CHARACTERS, context_window or MAX_PART_CHARACTERS)
    parts = [DiffPart()]
    for file in diff.files:
        for chunk in _split_file(file, max_characters):
            if (
                parts[-1].character_count + len(chunk) > max_characters
                or len(parts[-1].paths) == MAX_PART_FILES
            ):
                parts.append(DiffPart())
            parts[-1].paths.append(file.path)
            parts[-1].chunks.append(chunk)
            parts[-1].character_count += len(chunk)
    if len(parts) > max_parts:
        files = format_count(len(diff.files), "file")
        lines = format_count(diff.added_line_count + diff.removed_line_count, "changed line")
        raise NotReviewedError(
            f"It is too large: {files} and {lines} make {len(parts)} parts, "
            f"and the limit is {max_parts}.",
            "Split it, or raise `review.max_parts`.",
        )
    return parts


def _split_file(file: FileDiff, max_characters: int) -> Iterator[str]:
    text = file.numbered_text
    start = 0
    heading = ""
    while len(heading) + len(text) - start > max_characters:
        limit = start + max_characters - len(heading)
        newline_index = text.rfind("\n", (start + limit) // 2, limit)
        end = limit if newline_index == -1 else newline_index + 1
        yield heading + text[start:end]
        start = end
        heading = f"{file.header}(continued from the part before)\n"
    yield heading + text[start:]
