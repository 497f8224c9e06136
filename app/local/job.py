"""A job that reads its code from the user's checkout and delivers its change as a new branch."""

import shlex
from pathlib import Path

from app.core.errors import JanitorError
from app.core.model import Model
from app.core.proposal import BRANCH_PREFIX, DeliveryResult, Proposal, StartPoint
from app.domain.branch_names import choose_branch_name, is_own_branch
from app.git.checkout.origin import ContentOrigin
from app.git.repository import GitIdentity
from app.jobs.job import Job
from app.jobs.stages.resources import JobResources
from app.local.checkout import LocalCheckout
from app.local.content_origin import LocalContentOrigin
from app.text.formatting import format_count
from app.text.markdown import format_code

# The commit author if the user has not configured `user.name` and `user.email`.
FALLBACK_IDENTITY = GitIdentity(name="Janitor", email="janitor@localhost")


class LocalCommits(Model):
    commits: tuple[str, ...]


class LocalJob(Job):
    def __init__(self, resources: JobResources, checkout: LocalCheckout, log_path: Path) -> None:
        super().__init__(resources)
        self.checkout = checkout
        self._log_path = log_path  # The run's other output files differ only in their suffix.

    async def begin(self, *, needs_setup: bool = True) -> StartPoint:
        start = await super().begin(needs_setup=needs_setup)
        if await self.checkout.is_dirty():
            await self.add_note(
                "Your uncommitted changes are excluded: this run sees only what is committed."
            )
        return start

    async def begin_with_uncommitted(
        self, base: str | None, *, needs_setup: bool = False
    ) -> StartPoint:
        """Like `begin`, on HEAD plus the uncommitted changes.

        If `base` is None, it is chosen so that the change consists of the user's own commits.
        """
        return await self._begin(
            lambda: self._resolve_uncommitted_start(base), needs_setup=needs_setup
        )

    async def _resolve_uncommitted_start(self, base: str | None) -> StartPoint:
        head = await self.checkout.find_commit("HEAD")
        base_name = base
        if head and not base_name:
            base_name = await self.checkout.find_review_base_branch(self.settings.branch)
        base_name = base_name or self.settings.branch or "HEAD"
        base_commit = await self.checkout.find_commit(base_name)
        if not base_commit and (head or base):
            source = "`--base`" if base else "the setting `branch`"
            raise JanitorError(
                f"There is no revision {format_code(base_name)} in this checkout.",
                f"Correct {source}.",
            )

        start = await self._import_start(head)
        if base_commit and base_commit != head:
            await self.checkout.import_into(self._resources.mirror, base_commit)
        merge_base: str | None = start.commit
        if base_commit and head:
            merge_base = await self.git.find_merge_base(base_commit, head)
        if not merge_base:
            raise JanitorError(
                f"HEAD shares no history with {format_code(base_name)}.", "Choose another `--base`."
            )
        if head and merge_base == head and not base:
            await self.add_note(
                f"HEAD has no commits that {format_code(base_name)} lacks, "
                "so only uncommitted work is reviewed. To include commits, give `--base`."
            )
        commit = await self.checkout.snapshot_uncommitted(self.git)
        return start.replace(commit=commit, base=base_name, merge_base=merge_base)

    async def deliver(self, proposal: Proposal) -> DeliveryResult:
        is_first_commit = self.start.commit == await self.git.create_empty_commit()
        parent = None if is_first_commit else self.start.commit

        async def create_commits() -> LocalCommits:
            author = await self.checkout.get_identity() or FALLBACK_IDENTITY
            created = self._iter_created_commits(proposal.steps, parent, author)
            return LocalCommits(commits=tuple([sha async for sha, _ in created]))

        description = f"# {proposal.title}\n\n{proposal.body}\n"
        description_path = self._write_output_file(".md", description)
        commits = (await self.run_checkpointed("commits", LocalCommits, create_commits)).commits
        branch = await self._create_branch(commits[-1])

        diff = await self.git.diff(self.start.commit, commits[-1])
        size = (
            f"{format_count(len(proposal.steps), 'commit')}, "
            f"{format_count(len(diff.files), 'file')}, "
            f"+{diff.added_line_count:,} −{diff.removed_line_count:,}"
        )
        state = "is on" if proposal.ready else "is not ready. It is on"
        return DeliveryResult(
            headline=f"The change {state} the branch {format_code(branch)} ({size}).",
            next_step=self._format_next_steps(branch, parent, description_path),
            commits=commits,
        )

    def _format_next_steps(self, branch: str, parent: str | None, description_path: Path) -> str:
        git = "git"
        if not Path.cwd().is_relative_to(self.checkout.root):
            git += f" -C {shlex.quote(str(self.checkout.root))}"
        show_arguments = f"diff {parent[:10]} {branch}" if parent else f"log --patch {branch}"
        return (
            f"Its description: {description_path}\n"
            f"Look at it:      {format_code(f'{git} {show_arguments}')}\n"
            f"Take it:         {format_code(f'{git} merge {branch}')}\n"
            f"Drop it:         {format_code(f'{git} branch -D {branch}')}\n\n"
        )

    async def _create_branch(self, tip: str) -> str:
        work_id = self._resources.tracker.job.work
        preferred_name = f"{BRANCH_PREFIX}{self.request.command}-{work_id[:6]}"
        existing_branches = await self.checkout.list_branches()
        for branch in filter(is_own_branch, existing_branches):
            # A concurrent run can create the same commit within the same second.
            is_from_this_run = work_id[:6] in branch
            if is_from_this_run and await self.checkout.find_commit(f"refs/heads/{branch}") == tip:
                return branch  # An interrupted attempt created it.
        branch = choose_branch_name(preferred_name, existing_branches)
        await self.checkout.create_branch(self.git, tip, branch)
        return branch

    def _create_content_origin(self) -> ContentOrigin:
        return LocalContentOrigin(self.checkout)

    async def _resolve_start(self) -> StartPoint:
        head = await self.checkout.find_commit("HEAD")
        if not (head or self.request.text):
            raise JanitorError(
                "This checkout has no commits yet.",
                "Make a first commit, or start with `janitor build`.",
            )
        return await self._import_start(head)

    async def _import_start(self, head: str | None) -> StartPoint:
        """Import `head` into the mirror. If it is None, start from an empty commit."""
        if head:
            await self.checkout.import_into(self._resources.mirror, head)
        commit = head or await self.git.create_empty_commit()
        branch = await self.checkout.get_current_branch() or "HEAD"
        return StartPoint(commit=commit, target_commit=commit, branch=branch)

    def _format_undelivered_patch(self, patch: str) -> str:
        return f"The work so far, as a patch: {self._write_output_file('.patch', patch)}"

    def _write_output_file(self, suffix: str, text: str) -> Path:
        path = self._log_path.with_suffix(suffix)
        path.write_text(text, encoding="utf-8", errors="replace")
        return path
