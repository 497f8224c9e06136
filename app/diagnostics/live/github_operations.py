"""Performs each of Janitor's operations on a scratch repository, and reads its effect back.

Each public method returns a description of what it confirmed, or raises JanitorError.
"""

import asyncio
from functools import partial

from app.core.errors import JanitorError
from app.core.proposal import BRANCH_PREFIX
from app.diagnostics.live.response_log import PushRecordingGitRunner
from app.diagnostics.live.scratch_repository import ScratchRepository
from app.diagnostics.unexpected_errors import REPORT_BUG_REMEDY
from app.domain.branch_names import BRANCH_ROOT, choose_branch_name
from app.git.command import GitOutput
from app.git.mirror import GitMirror
from app.git.remote import list_remote_branches
from app.git.repository import GitRepository
from app.github.reads.merging import RepositoryMergeOptions, fetch_pull_details
from app.github.reads.releases import find_release
from app.github.reads.threads import ReviewThread, list_review_threads
from app.github.writes.checks import (
    CheckRunAnnotation,
    CheckRunState,
    CreateCheckRun,
    UpdateCheckRun,
)
from app.github.writes.labels import CloseSubject
from app.github.writes.merging import DeleteBranch, MergePull
from app.github.writes.posts import CreatePull, CreateReview, InlineReviewComment
from app.github.writes.releases import CreateDraftRelease, DeleteDraftRelease
from app.github.writes.threads import ResolveThreads
from app.jobs.delivery.branch_writes import (
    CreateSignedCommit,
    MoveBranch,
    PushBranch,
    fetch_app_author,
    get_git_remote,
)

# The marker keeps the repository's workflows from running, on the merge commit too.
TITLE = "Check Janitor's access [skip ci]"
NOTICE = "`janitor doctor --live` created this to check the App's access. It needs no action."
CHANGED_LINE = 2
MERGEABILITY_POLL_SECONDS = 1


class CheckNotApplicableError(JanitorError):
    """The check cannot test its subject here, so its result is unknown."""


class GitHubOperationChecks:
    # Each is set by the operation that creates it, which later operations require.
    git: GitRepository
    default_head: str
    base_branch: str
    head_branch: str
    base_commit: str
    head_commit: str
    pull_number: int
    thread: ReviewThread

    def __init__(self, scratch: ScratchRepository) -> None:
        self.push_outputs: list[GitOutput] = []
        self._scratch = scratch
        self._github = scratch.github
        self._remote = get_git_remote(scratch.github)
        self._path = f"janitor-{scratch.run_name}.txt"
        self._mirror = GitMirror(scratch.directory / "mirror.git", has_history=False)

    async def fetch_default_branch(self) -> str:
        await self._github.refresh_repository()
        repository = self._github.repository
        # In an empty repository, the first branch to be pushed would become the default branch.
        if await self._github.fetch_branch_head(repository.default_branch) is None:
            raise JanitorError(
                f"{repository.full_name} has no commits.", "Add a README, then check again."
            )
        ref = f"refs/heads/{repository.default_branch}"
        self.default_head = (await self._mirror.fetch(self._remote, ref))[ref]
        self.git = await self._mirror.open_or_create_job_repository(
            self._scratch.directory / "repository.git"
        )
        self.git.run = PushRecordingGitRunner(**vars(self.git.run), push_outputs=self.push_outputs)
        existing_branches = await list_remote_branches(self.git.run, self._remote, BRANCH_ROOT)
        stem = BRANCH_PREFIX + self._scratch.run_name
        self.base_branch = choose_branch_name(f"{stem}-base", existing_branches)
        self.head_branch = choose_branch_name(f"{stem}-head", existing_branches)
        return (
            f"Fetched `{repository.default_branch}`. The names of this check's branches and draft "
            f"contain `{self._scratch.run_name}`."
        )

    async def create_base_branch(self) -> str:
        commit = await self._create_commit(self.default_head, "first\nsecond\nthird\n")
        self.base_commit = await self._send_through_api(commit, self.default_head, self.base_branch)
        await self._confirm_branch_head(self.base_branch, self.base_commit)
        return f"Created `{self.base_branch}` and its commit through the API."

    async def push_head_branch(self) -> str:
        await self._mirror.fetch(self._remote, f"refs/heads/{self.base_branch}")
        commit = await self._create_commit(self.base_commit, "first\nchanged\nthird\n")
        if await self._github.requires_signatures(self.head_branch):
            self.head_commit = await self._send_through_api(
                commit, self.base_commit, self.head_branch
            )
            route = "through the API and not with git, since the branch requires signed commits"
        else:
            self._register_branch(self.head_branch)
            await self._scratch.send_write(
                PushBranch(git=self.git, branch=self.head_branch, commit=commit)
            )
            self.head_commit = commit
            route = "with git"
        await self._confirm_branch_head(self.head_branch, self.head_commit)
        return f"Pushed `{self.head_branch}` {route}."

    async def open_pull(self) -> str:
        self._scratch.register_removal(
            f"the pull request from `{self.head_branch}`", self._close_pull
        )
        result = await self._scratch.send_write(
            CreatePull(
                title=TITLE, body=NOTICE, head=self.head_branch, base=self.base_branch, draft=False
            )
        )
        self.pull_number = result.number
        self._github.read_client.expected_pull_number = result.number  # As after its webhook.
        pull = await self._github.fetch_pull(result.number)
        _require_equal("The pull request's head", pull.head.sha, self.head_commit)
        return f"Opened {result.html_url}."

    async def run_check(self) -> str:
        state = CheckRunState(title=TITLE, summary=NOTICE, running=True)
        result = await self._scratch.send_write(
            CreateCheckRun(
                name="Janitor doctor", sha=self.head_commit, number=self.pull_number, state=state
            )
        )
        annotation = CheckRunAnnotation(
            path=self._path, line=CHANGED_LINE, level="notice", title=TITLE, message=NOTICE
        )
        final_state = state.replace(conclusion="success", annotations=(annotation,))
        await self._scratch.send_write(UpdateCheckRun(id=result.id, state=final_state))
        check_run = await self._github.fetch_check_run(result.id)
        _require_equal("The check run's conclusion", check_run.conclusion, "success")
        return "Started a check run, and completed it with an annotation."

    async def post_review(self) -> str:
        comment = InlineReviewComment(path=self._path, line=CHANGED_LINE, body=NOTICE)
        await self._scratch.send_write(
            CreateReview(
                number=self.pull_number, commit=self.head_commit, body=NOTICE, comments=(comment,)
            )
        )
        self.thread = await self._fetch_own_thread()
        _require_equal(
            "The review comment's position",
            f"{self.thread.path}:{self.thread.line}",
            f"{self._path}:{CHANGED_LINE}",
        )
        return f"Posted a review, whose comment is anchored to line {CHANGED_LINE}."

    async def resolve_thread(self) -> str:
        await self._scratch.send_write(ResolveThreads(node_ids=(self.thread.node_id,)))
        thread = await self._fetch_own_thread()
        _require_equal("The thread's `isResolved`", thread.resolved, True)
        return "Resolved the review's thread."

    async def merge_pull(self) -> str:
        rules = await self._github.fetch_branch_rules(self.base_branch)
        options = await self._github.fetch_model(RepositoryMergeOptions, "")
        methods = list(filter(options.is_method_allowed, rules.methods))
        if rules.approvals or rules.checks or rules.queue or not methods:
            raise CheckNotApplicableError(
                f"The rules of `{self.base_branch}` allow no direct merge.",
                "Use a repository whose rules do not cover every branch.",
            )
        pull = await fetch_pull_details(self._github, self.pull_number)
        while pull.mergeable is None and pull.state == "open":
            await asyncio.sleep(MERGEABILITY_POLL_SECONDS)
            pull = await fetch_pull_details(self._github, self.pull_number)
        # A person or another App could have retargeted the pull request to the default branch.
        _require_equal("The pull request's base", pull.base.ref, self.base_branch)
        result = await self._scratch.send_write(
            MergePull(number=self.pull_number, head=self.head_commit, method=methods[0])
        )
        await self._confirm_branch_head(self.base_branch, result.sha)
        return f"Merged into `{self.base_branch}` with the method `{methods[0]}`."

    async def create_draft_release(self) -> str:
        """A draft creates no tag, which could start a workflow that publishes a package."""
        tag = f"janitor-{self._scratch.run_name}"
        self._scratch.register_removal(
            f"the draft release `{tag}`", partial(self._delete_draft_release, tag)
        )
        result = await self._scratch.send_write(CreateDraftRelease(tag=tag, notes=NOTICE))
        release = await find_release(self._github, tag)
        _require_equal(f"The id of the release `{tag}`", release and release.id, result.id)
        return f"Created the draft `{tag}`, without a tag."

    async def _create_commit(self, parent: str, content: str) -> str:
        tree_commit = await self.git.commit_files(parent, {self._path: content.encode()})
        author = await fetch_app_author(self._github)
        return await self.git.create_commit(
            tree_commit, parents=[parent], message=TITLE, author=author
        )

    async def _send_through_api(self, commit: str, parent: str, branch: str) -> str:
        signed = await self._scratch.send_write(
            CreateSignedCommit(
                git=self.git, commit=commit, previous=parent, parents=(parent,), message=TITLE
            )
        )
        self._register_branch(branch)
        await self._scratch.send_write(MoveBranch(branch=branch, commit=signed.sha))
        return signed.sha

    async def _confirm_branch_head(self, branch: str, expected_commit: str) -> None:
        head = await self._github.fetch_branch_head(branch)
        _require_equal(f"The head of `{branch}`", head, expected_commit)

    async def _fetch_own_thread(self) -> ReviewThread:
        for thread in await list_review_threads(self._github, self.pull_number):
            if thread.author.login == self._github.app.login:
                return thread
        raise JanitorError("GitHub lists no thread for the review's comment.", REPORT_BUG_REMEDY)

    def _register_branch(self, branch: str) -> None:
        self._scratch.register_removal(
            f"the branch `{branch}`", partial(self._delete_branch, branch)
        )

    async def _close_pull(self) -> None:
        for pull in await self._github.list_pulls_from_branch(self.head_branch):
            if pull.state == "open":
                await self._scratch.send_write(CloseSubject(number=pull.number, kind="pull"))

    async def _delete_branch(self, branch: str) -> None:
        if head := await self._github.fetch_branch_head(branch):
            await self._scratch.send_write(DeleteBranch(branch=branch, head=head))
            if await self._github.fetch_branch_head(branch):
                raise JanitorError("A rule forbids its deletion, or an open pull request needs it.")

    async def _delete_draft_release(self, tag: str) -> None:
        await self._scratch.send_write(DeleteDraftRelease(tag=tag))
        if await find_release(self._github, tag):
            raise JanitorError("GitHub still lists it.")


def _require_equal(description: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise JanitorError(f"{description} is {actual}, not {expected}.", REPORT_BUG_REMEDY)
