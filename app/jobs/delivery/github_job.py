"""A job on the service: it fetches code from GitHub and delivers its change as a pull request."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from app.core.errors import JanitorError, JobHeldError, SupersededError
from app.core.outcome import Outcome
from app.core.proposal import DeliveryResult, Proposal, StartPoint, Step
from app.domain.commands import REVIEW_COMMAND
from app.domain.context.discussion import Discussion
from app.git.checkout.origin import ContentOrigin
from app.git.command import GitCommandError
from app.git.remote import GitRemote, RemoteAccessDeniedError
from app.github.client import TOKEN_REJECTED_MESSAGE
from app.github.errors import GitHubUnavailableError
from app.github.models import Pull
from app.jobs.context.discussion_loader import fetch_request_discussion
from app.jobs.context.request_context import RequestContext
from app.jobs.delivery.branch_writes import fetch_app_author, get_git_remote
from app.jobs.delivery.content_origin import RemoteContentOrigin
from app.jobs.delivery.pull_request import PullDelivery, require_subject_unchanged
from app.jobs.delivery.push_approval import PushApprovalError
from app.jobs.delivery.rebase import ReplayError
from app.jobs.delivery.suggestions import post_suggestions
from app.jobs.job import MAX_UNDELIVERED_PATCH_CHARACTERS, Job, create_failure_outcome
from app.jobs.stages.resources import JobResources
from app.release.unreleased_commits import list_remote_tags
from app.text.markdown import format_code

MAX_TOKEN_RENEWALS = 4  # GitHub may refuse a new token too.


class GitHubJob(Job):
    def __init__(self, resources: JobResources, context: RequestContext) -> None:
        super().__init__(resources)
        self.context = context
        # The scope is the work ID, so that a retry finds the writes of the job that it continues.
        self.writer = context.writer.with_scope(resources.tracker.job.work)
        command = context.registry.commands[context.request.command]
        self.needs_agent = command.needs_agent
        self.shows_review_state = command.shows_review_state
        self._delivery = PullDelivery(self, resources.checkpoints)

    @property
    def target_branch(self) -> str:
        return self.settings.branch or self.context.github.repository.default_branch

    async def run_bot(
        self, run: Callable[[Any], Awaitable[Outcome]], *propagated_errors: type[JanitorError]
    ) -> Outcome:
        async def resume_bot(job: GitHubJob) -> Outcome:
            await self._refetch_commits()
            try:
                return self._delivery.amend_outcome(await run(job))
            except ReplayError as error:
                # The job's whole diff may include a merge of the commit that was removed.
                patch = (await self.git.diff(error.base, error.head)).text
                details = "" if self.is_confidential else self._format_undelivered_patch(patch)
                outcome = create_failure_outcome(SupersededError(error.cause, error.next_step))
                return outcome.replace(details=details)
            except PushApprovalError as error:
                return await self._create_approval_outcome(error)

        return await super().run_bot(resume_bot, *propagated_errors)

    async def _create_approval_outcome(self, error: PushApprovalError) -> Outcome:
        patch = (await self.git.diff(error.base, error.head)).text
        next_step = error.next_step
        if len(patch) > MAX_UNDELIVERED_PATCH_CHARACTERS:
            next_step += " It is truncated here, so ask the operator for the rest."
        outcome = create_failure_outcome(JobHeldError(error.cause, next_step))
        return outcome.replace(details=self._format_undelivered_patch(patch))

    async def _refetch_commits(self) -> None:
        """Fetch the commits that finished stages used on another machine or an older mirror."""
        commits = self._resources.checkpoints.object_store.fetched_commits
        if not commits or await self._resources.mirror.has_commits(*commits):
            return
        try:
            await self.fetch_refs(*commits)
        except GitCommandError as error:
            if "not our ref" not in error.detail:
                raise
            cause = "GitHub no longer has the commit that this job began on."
            raise SupersededError(cause, "Repeat the command to start a new job.") from error

    async def begin_on_own_pull(self, number: int | None) -> StartPoint:
        """Begin at the head of Janitor's pull request `number`, which `deliver` then updates.

        If there is no such open pull request, begin on the target branch.
        """
        github = self.context.github

        async def resolve_start() -> StartPoint:
            pull = await github.fetch_pull(number) if number else None
            if pull is None or pull.state != "open" or pull.user.login != github.app.login:
                return await self.fetch_start_point(None)
            return (await self.fetch_start_point(pull)).replace(pull=number)

        return await self._begin(resolve_start, needs_setup=True)

    async def begin_on_target_branch(self, *, needs_setup: bool) -> StartPoint:
        """Begin at the head of the target branch, wherever the command was given."""
        return await self._begin(lambda: self.fetch_start_point(None), needs_setup=needs_setup)

    async def begin_read_only(self) -> StartPoint:
        """Begin a job that changes nothing, even if its subject is closed or has new commits."""

        async def resolve_start() -> StartPoint:
            subject = self.request.subject
            pull = None
            if subject and subject.kind == "pull":
                pull = await self.context.github.fetch_pull(subject.number)
            return await self.fetch_start_point(pull)

        return await self._begin(resolve_start, needs_setup=False)

    async def deliver(self, proposal: Proposal) -> DeliveryResult:
        await self.context.github.refresh_repository()
        if self.start.pull:
            return await self._delivery.update_pull(self.start.pull, proposal)
        pull = await self.require_current_subject()
        if pull and pull.is_fork:
            return await self.post_suggestions(pull, proposal)
        return await self._delivery.open_pull(proposal, pull if self.start.base else None)

    def may_push_to(self, pull: Pull) -> bool:
        protected_branches = (self.settings.branch, self.context.github.repository.default_branch)
        return not pull.is_fork and pull.head.ref not in protected_branches

    async def push_commits_to_pull(self, number: int, steps: Sequence[Step]) -> str | None:
        """Push `steps` to pull request `number`. Return its new head, or None in shadow mode."""
        await self.context.github.refresh_repository()
        return await self._delivery.push_commits_to_pull(number, steps)

    async def require_current_subject(self) -> Pull | None:
        """Fetch the subject again, and return it if it is a pull request.

        Raises SupersededError if it is closed or has new commits.
        """
        subject = self.request.subject
        if subject is None:
            return None
        github = self.context.github
        fetch_subject = github.fetch_pull if subject.kind == "pull" else github.fetch_issue
        current = await fetch_subject(subject.number)
        require_subject_unchanged(current, subject.head_sha)
        return current if isinstance(current, Pull) else None

    async def post_suggestions(self, pull: Pull, proposal: Proposal) -> DeliveryResult:
        """Post `proposal` as suggested changes on `pull`, which comes from a fork.

        A fork's commits are never pushed to a branch here, where CI would trust them.
        """
        change, pull_diff = await asyncio.gather(
            self.git.diff(self.start.commit, proposal.steps[-1].content),
            self.git.diff(self.start.merge_base or self.start.commit, self.start.commit),
        )
        await post_suggestions(
            self.writer,
            proposal,
            number=pull.number,
            commit=self.start.commit,
            change=change,
            pull_diff=pull_diff,
        )
        return DeliveryResult(headline="Posted the change as suggestions, since this is a fork.")

    async def fetch_refs(self, *refs: str) -> dict[str, str]:
        """Fetch `refs` into the mirror, and return the commit of each one that exists."""
        mirror = self._resources.mirror
        commits_by_ref = await self.run_with_token_renewal(
            lambda remote: mirror.fetch(remote, *refs, with_tags=True)
        )
        self._resources.checkpoints.object_store.fetched_commits.update(commits_by_ref.values())
        return commits_by_ref

    async def list_remote_tags(self) -> dict[str, str]:
        """Return the commit of each tag on GitHub."""
        return await self.run_with_token_renewal(
            lambda remote: list_remote_tags(self.git.run, remote)
        )

    async def _fetch_discussion(self) -> Discussion | None:
        return await fetch_request_discussion(self.context) if self.request.subject else None

    def _create_content_origin(self) -> ContentOrigin:
        github = self.context.github
        allowed_networks = self._resources.sandbox_settings.allowed_networks
        return RemoteContentOrigin(get_git_remote(github), github, allowed_networks)

    async def _resolve_start(self) -> StartPoint:
        subject = self.request.subject
        # A review may use the cached pull request: a push or a close stops it, and it fetches the
        # pull request again at its end.
        if subject and self.request.command == REVIEW_COMMAND:
            pull = self.context.github.get_cached_pull(subject.number)
            if (
                pull
                and pull.state == "open"
                and pull.head.sha == subject.head_sha
                and pull.base.ref == subject.base
            ):
                return await self.fetch_start_point(pull)
        return await self.fetch_start_point(await self.require_current_subject())

    async def fetch_start_point(self, pull: Pull | None) -> StartPoint:
        """Fetch and return the head of `pull`, or of the target branch if `pull` is None."""
        branch = self.target_branch
        target_ref = f"refs/heads/{branch}"
        refs = [target_ref]
        if pull:
            refs.append(f"refs/pull/{pull.number}/head")  # This ref also exists for a fork.
        commits_by_ref = await self.fetch_refs(*refs)
        target_commit = commits_by_ref.get(target_ref)
        if not target_commit:
            await self.context.github.refresh_repository()
            if self.target_branch != branch:  # The default branch was renamed while the job waited.
                return await self.fetch_start_point(pull)
            raise JanitorError(
                f"The branch {format_code(branch)} has no commits.",
                "Push a first commit, or correct `branch`.",
            )
        if pull is None:
            return StartPoint(commit=target_commit, target_commit=target_commit, branch=branch)

        base_ref = f"refs/heads/{pull.base.ref}"
        base = commits_by_ref.get(base_ref) or (await self.fetch_refs(base_ref)).get(base_ref)
        if pull.state == "closed":  # After a merge, the base branch contains its commits.
            base = pull.base.sha
            await self.fetch_refs(base)
        if pull.head.sha not in commits_by_ref.values():  # `refs/pull/*` can lag behind a push.
            await self.fetch_refs(pull.head.sha)
        merge_base = await self.git.find_merge_base(base, pull.head.sha) if base else None
        if not merge_base:
            raise JanitorError(
                f"#{pull.number} shares no history with {format_code(pull.base.ref)}."
            )
        return StartPoint(
            commit=pull.head.sha,
            target_commit=target_commit,
            branch=pull.head.ref,
            base=pull.base.ref,
            merge_base=merge_base,
            base_commit=base,
        )

    async def create_commits(
        self, steps: Sequence[Step], parent: str
    ) -> tuple[tuple[str, str], ...]:
        """Commit each of `steps` as the App, and return the SHAs with their messages."""
        author = await fetch_app_author(self.context.github)
        return tuple([commit async for commit in self._iter_created_commits(steps, parent, author)])

    async def run_with_token_renewal[T](self, operation: Callable[[GitRemote], Awaitable[T]]) -> T:
        """Run the git `operation`, and retry it if GitHub denies access."""
        for _ in range(MAX_TOKEN_RENEWALS):
            try:
                return await operation(get_git_remote(self.context.github))
            except RemoteAccessDeniedError:
                # An API call renews the token and follows a rename, or raises if access is lost.
                await self.context.github.refresh_repository()
        try:
            return await operation(get_git_remote(self.context.github))
        except RemoteAccessDeniedError as error:
            token = self.context.github.token
            if token.is_new and token.has_permission("contents=write"):
                raise GitHubUnavailableError(TOKEN_REJECTED_MESSAGE) from error
            raise
