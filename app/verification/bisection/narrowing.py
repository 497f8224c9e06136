"""Narrows a range of commits to the one that changed a test's result.

It bisects one ancestry path. If that ends at a merge, it continues in the merged branch. So the
result is right even if a branch was started before an older fix of the same test.
"""

from collections.abc import Sequence
from itertools import pairwise

from app.domain.bisection import CommitState
from app.git.repository import GitRepository
from app.verification.bisection import history
from app.verification.bisection.runner import BisectionTestRunner

MAX_INTERIOR_PROBES = 4  # Between two unknown commits, where most others are unknown too.


class RangeNarrower:
    """The commit that changed the result is always in `old_commit..new_commit`."""

    def __init__(
        self, git: GitRepository, runner: BisectionTestRunner, old_commit: str, new_commit: str
    ) -> None:
        self.old_commit = old_commit
        self.new_commit = new_commit
        self._git = git
        self._runner = runner
        self._old_state = runner.get_state(old_commit)
        self._new_state = runner.get_state(new_commit)
        self._interior_probe_count = 0

    async def find_commit(self) -> str | None:
        """Return the commit that changed the result, or None if the search is inconclusive."""
        path = await history.find_path(self._git, self.old_commit, self.new_commit)
        while await self._bisect_path(path):
            merged_path = await self._find_merged_path()
            if merged_path is None:
                return None
            if not merged_path:
                return self.new_commit
            path = merged_path
        return None

    async def _bisect_path(self, path: Sequence[str]) -> bool:
        """Narrow the range within `path`. Return whether it ends as a commit and its parent."""
        runner = self._runner
        while True:
            states = [runner.get_state(commit) for commit in path]
            old_indexes = (index for index, state in enumerate(states) if state == self._old_state)
            lower = max(old_indexes, default=0)
            if self._new_state not in states[lower:]:
                return False
            upper = states.index(self._new_state, lower)
            is_bounded = states[lower] == self._old_state
            if is_bounded:
                self.old_commit = path[lower]
                self.new_commit = path[upper]
            index = self._choose_index(states, lower, upper)
            if index is not None:
                await runner.test_commit(path[index])
                continue
            is_lower_stable = await runner.retest_commit(path[lower]) == states[lower]
            if is_lower_stable and await runner.retest_commit(path[upper]) == states[upper]:
                return is_bounded and upper == lower + 1

    def _choose_index(
        self, states: Sequence[CommitState | None], lower: int, upper: int
    ) -> int | None:
        """Return the middle of the longest untested sequence, preferring one at a bound."""
        tested_indexes = [index for index in range(lower, upper + 1) if states[index]]
        gaps = [(start, end) for start, end in pairwise(tested_indexes) if end - start > 1]
        outer_gaps = [(start, end) for start, end in gaps if start == lower or end == upper]
        if not outer_gaps:
            if not gaps or self._interior_probe_count == MAX_INTERIOR_PROBES:
                return None
            self._interior_probe_count += 1
        start, end = max(outer_gaps or gaps, key=lambda gap: gap[1] - gap[0])
        return (start + end) // 2

    async def _find_merged_path(self) -> list[str] | None:
        """Return the merged branch that brought the new result into `new_commit`.

        Returns [] if `new_commit` itself changed it, and None if that is unknown.
        """
        runner = self._runner
        is_certain = True
        for parent in await history.list_parents(self._git, self.new_commit):
            if parent == self.old_commit:
                continue
            state = await runner.retest_commit(parent)
            if state == self._old_state:
                continue
            fork = await self._git.find_merge_base(self.old_commit, parent)
            if state == "unknown":
                is_certain = False
            # If the branch had the new result from its start, the merge brought it back.
            elif fork and await runner.retest_commit(fork) != self._new_state:
                return await history.find_path(self._git, fork, parent)
        return [] if is_certain else None
