"""Actions of simulated users and CI.

Each returns after its webhooks have been delivered, so tests run in a deterministic order.
"""

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate

from app.demo.github.activity import (
    checks,
    issues,
    merges,
    pulls,
    pushes,
    releases,
    removals,
    reviews,
    workflows,
)
from app.demo.github.state.accounts import SimulatedAccount, SimulatedApp
from app.demo.github.state.git import ZERO_SHA, FileChanges, format_identity
from app.demo.github.state.records import (
    SimulatedCheckRun,
    SimulatedComment,
    SimulatedIssue,
    SimulatedPost,
    SimulatedPull,
    SimulatedReview,
    SimulatedReviewComment,
)
from app.demo.github.state.releases import TAG_REF_PREFIX, SimulatedRelease
from app.demo.github.state.repository import BRANCH_REF_PREFIX, SimulatedRepository


class SimulatedActor:
    def __init__(self, repository: SimulatedRepository, account: SimulatedAccount) -> None:
        self.repository = repository
        self.account = account


def with_webhook_delivery_wait[A: SimulatedActor, **P, T](
    action: Callable[Concatenate[A, P], Awaitable[T]],
) -> Callable[Concatenate[A, P], Coroutine[Any, Any, T]]:
    @wraps(action)
    async def run_action(actor: A, /, *arguments: P.args, **options: P.kwargs) -> T:
        result = await action(actor, *arguments, **options)
        actor.repository.site.background.notify()
        await actor.repository.site.webhooks.wait_until_delivered()
        return result

    return run_action


class SimulatedUser(SimulatedActor):
    """A user who acts in one repository. Roles and branch rules are not enforced for users."""

    @with_webhook_delivery_wait
    async def open_issue(
        self, title: str, body: str = "", *, labels: Sequence[str] = ()
    ) -> SimulatedIssue:
        return issues.open_issue(self.repository, self.account, title, body, labels)

    @with_webhook_delivery_wait
    async def comment(self, issue: SimulatedIssue, body: str) -> SimulatedComment:
        return issues.create_comment(issue, self.account, body)

    @with_webhook_delivery_wait
    async def edit(
        self,
        post: SimulatedIssue | SimulatedComment,
        body: str | None = None,
        *,
        title: str | None = None,
    ) -> None:
        if isinstance(post, SimulatedIssue):
            issues.edit_issue(post, self.account, title=title, body=body)
        else:
            issues.edit_comment(post, self.account, body or post.body)

    @with_webhook_delivery_wait
    async def delete(self, post: SimulatedIssue | SimulatedComment) -> None:
        if isinstance(post, SimulatedIssue):
            removals.delete_issue(post, self.account)
        else:
            issues.delete_comment(post, self.account)

    @with_webhook_delivery_wait
    async def transfer(self, issue: SimulatedIssue, to: SimulatedRepository) -> SimulatedIssue:
        return removals.transfer_issue(issue, self.account, to)

    @with_webhook_delivery_wait
    async def react(self, post: SimulatedPost, content: str) -> None:
        issues.add_reaction(post, self.account, content)

    @with_webhook_delivery_wait
    async def label(self, issue: SimulatedIssue, *names: str) -> None:
        issues.add_labels(issue, self.account, names)

    @with_webhook_delivery_wait
    async def unlabel(self, issue: SimulatedIssue, name: str) -> None:
        issues.remove_label(issue, self.account, name)

    @with_webhook_delivery_wait
    async def close(self, issue: SimulatedIssue, reason: str | None = None) -> None:
        issues.set_state(issue, self.account, "closed", reason)

    @with_webhook_delivery_wait
    async def reopen(self, issue: SimulatedIssue) -> None:
        issues.set_state(issue, self.account, "open")

    @with_webhook_delivery_wait
    async def push(
        self,
        branch: str,
        files: FileChanges,
        message: str = "Change some files",
        *,
        start: str | None = None,
        force: bool = False,
        fork: bool = False,
    ) -> str:
        """Commit `files` to `branch`, and return the SHA.

        A new branch starts at `start`, which defaults to the default branch. `force` resets an
        existing branch to `start` first.
        """
        repo = await self._get_or_create_fork() if fork else self.repository
        async with repo.refs_lock:
            parent = None if force else repo.branches.get(branch)
            parent = parent or await repo.git.resolve(start or repo.default_branch)
            if start and parent is None:
                raise LookupError(f"{repo.full_name} has no ref {start!r}.")
            sha = await repo.git.commit_files(
                parent, files, message, format_identity(self.account.login, self.account.email)
            )
            repo.site.verified_commits.add(sha)
            await pushes.update_ref(repo, self.account, BRANCH_REF_PREFIX + branch, sha)
        return sha

    @with_webhook_delivery_wait
    async def tag(self, name: str, commit: str | None = None, *, annotated: bool = False) -> None:
        """Push the tag `name` at `commit`, which defaults to the head of the default branch."""
        repo = self.repository
        async with repo.refs_lock:
            sha = commit or repo.branches[repo.default_branch]
            sha = (
                await releases.create_tag_object(repo, self.account, name, sha, name)
                if annotated
                else sha
            )
            await pushes.update_ref(repo, self.account, TAG_REF_PREFIX + name, sha)

    @with_webhook_delivery_wait
    async def release(self, tag: str, body: str = "", *, draft: bool = False) -> SimulatedRelease:
        return await releases.create_release(
            self.repository, self.account, tag, target=None, name=tag, body=body, draft=draft
        )

    @with_webhook_delivery_wait
    async def delete_branch(self, branch: str) -> None:
        async with self.repository.refs_lock:
            await pushes.update_ref(
                self.repository, self.account, BRANCH_REF_PREFIX + branch, ZERO_SHA
            )

    @with_webhook_delivery_wait
    async def open_pull(
        self,
        branch: str,
        files: FileChanges | None = None,
        *,
        title: str = "Change some files",
        body: str = "",
        base: str | None = None,
        draft: bool = False,
        fork: bool = False,
    ) -> SimulatedPull:
        """Open a pull request from `branch`, after pushing `files` to it if there are any."""
        repo = self.repository
        if files is not None:
            await self.push(branch, files, title, start=base, fork=fork)
        source = await self._get_or_create_fork() if fork else repo
        base = base or repo.default_branch
        return await pulls.open_pull(
            repo,
            self.account,
            source=source,
            head=branch,
            base=base,
            title=title,
            body=body,
            draft=draft,
        )

    @with_webhook_delivery_wait
    async def retarget(self, pull: SimulatedPull, base: str) -> None:
        await pulls.retarget_pull(pull, self.account, base)

    @with_webhook_delivery_wait
    async def set_draft(self, pull: SimulatedPull, draft: bool) -> None:
        pulls.set_draft(pull, self.account, draft)

    @with_webhook_delivery_wait
    async def review(
        self,
        pull: SimulatedPull,
        body: str = "",
        *,
        event: str = "COMMENT",
        comments: Sequence[tuple[str, int, str]] = (),
    ) -> SimulatedReview:
        """Submit a review. Each of `comments` is (path, line number on the head, body)."""
        return await reviews.submit_review(
            pull,
            self.account,
            event,
            body,
            [reviews.LineCommentBody(*comment) for comment in comments],
        )

    @with_webhook_delivery_wait
    async def reply(self, comment: SimulatedReviewComment, body: str) -> SimulatedReviewComment:
        return reviews.create_reply(comment, self.account, body)

    @with_webhook_delivery_wait
    async def resolve(self, comment: SimulatedReviewComment, resolved: bool = True) -> None:
        reviews.set_resolved(comment.thread, self.account, resolved)

    @with_webhook_delivery_wait
    async def click_button(self, run: SimulatedCheckRun, button: str = "Re-run") -> None:
        """Click `Re-run`, `Re-run all checks`, or an action of `run` by label or identifier."""
        if run.status != "completed" or run.suite.app is not self.repository.site.app:
            raise LookupError(f"Check run {run.name!r} is not a completed check run of the App.")
        identifiers = [
            action["identifier"]
            for action in run.actions
            if button in (action["label"], action["identifier"])
        ]
        if identifiers:
            checks.emit_run_event(
                run,
                "requested_action",
                self.account,
                requested_action={"identifier": identifiers[0]},
            )
        elif button == "Re-run":
            checks.emit_run_event(run, "rerequested", self.account)
        elif button == "Re-run all checks":
            checks.emit_suite_event(run.suite, "rerequested", self.account)
        else:
            raise LookupError(f"{run.name} has no {button!r} button.")

    @with_webhook_delivery_wait
    async def merge(
        self, pull: SimulatedPull, method: merges.SimulatedMergeMethod = "merge"
    ) -> str:
        return await merges.merge_pull(pull, self.account, method)

    @with_webhook_delivery_wait
    async def enqueue(self, pull: SimulatedPull) -> str:
        """Add `pull` to the merge queue, and return the head SHA of its merge group."""
        return await merges.enqueue_pull(pull, self.account)

    @with_webhook_delivery_wait
    async def process_merge_group(self, pull: SimulatedPull) -> None:
        """Merge or dequeue `pull`, depending on the current checks of its merge group."""
        await merges.process_merge_group(pull)

    async def delete_fork(self) -> None:
        """Delete the user's fork. Its pull requests stay open, with a null head repository."""
        (await self._get_or_create_fork()).deleted = True

    def delete_account(self) -> None:
        self.account.deleted = True

    async def _get_or_create_fork(self) -> SimulatedRepository:
        parent = self.repository
        site = self.repository.site
        for repo in site.repositories.values():
            if (repo.parent, repo.owner, repo.deleted) == (parent, self.account, False):
                return repo
        fork = SimulatedRepository(
            site,
            self.account,
            parent.name,
            private=parent.private,
            default_branch=parent.default_branch,
        )
        fork.parent = parent
        fork.selected = False
        await site.add_repository(fork)
        await fork.git.fetch(parent.git, f"{BRANCH_REF_PREFIX}*:{BRANCH_REF_PREFIX}*")
        return fork


class SimulatedCi(SimulatedActor):
    """The repository's CI: a separate App that reports checks and statuses."""

    @property
    def _app(self) -> SimulatedApp:
        return workflows.get_or_create_ci_app(
            self.repository, self.account.login.removesuffix("[bot]")
        )

    def start_workflow(
        self,
        sha: str,
        workflow: str = "CI",
        *,
        event: str | None = None,
        ref: str | None = None,
        halt: str | None = None,
    ) -> None:
        """Start a run of `workflow` for the branch or tag `ref`.

        Later checks belong to it. `halt` is the conclusion of a run in which no job starts.
        """
        event = event or workflows.infer_event(self.repository, sha)
        workflows.create_suite(self.repository, self._app, sha, workflow, event, ref, halt)

    @with_webhook_delivery_wait
    async def report_check(
        self,
        sha: str,
        name: str,
        conclusion: str | None,
        *,
        summary: str | None = None,
        log: str = "",
        steps: Mapping[str, str] | None = None,
        has_pending_jobs: bool = False,
        workflow: str | None = None,
    ) -> SimulatedCheckRun | None:
        """Report a check run in the latest run of `workflow`, or of any workflow.

        Without a `conclusion`, it is in progress. Reporting a completed check again is a re-run.
        Returns None, and reports nothing, if the commit's skip marker suppresses the workflow.
        """
        repo = self.repository
        app = self._app
        is_actions = app.slug == workflows.ACTIONS_SLUG
        suite = checks.find_suite(repo, app, sha, workflow)
        if workflow and suite is None:
            raise LookupError(f"Workflow {workflow!r} has no run on {sha}.")
        event = suite.event if suite else workflows.infer_event(repo, sha)
        if is_actions and await workflows.is_skipped(repo, sha, event):
            return None
        fields: dict[str, object] = {
            "steps": dict(steps or {}),
            "status": "in_progress",
            "conclusion": conclusion,
            "title": summary and name,
            "summary": summary,
        }
        fields["log"] = log if is_actions else None
        suite = suite or checks.get_or_create_suite(repo, app, sha)
        suite.has_pending_jobs = has_pending_jobs
        for run in suite.runs:
            if run.name == name and run.conclusion is None:
                checks.update_run(run, **fields)
                return run
        return checks.add_run(suite, name, **fields)

    @with_webhook_delivery_wait
    async def upload_asset(
        self, release: SimulatedRelease, name: str, *, size: int = 1024, state: str = "uploaded"
    ) -> None:
        releases.upload_asset(self.repository, self.account, release, name, size, state)

    @with_webhook_delivery_wait
    async def report_status(
        self, sha: str, context: str, state: str, description: str | None = None
    ) -> None:
        checks.set_status(self.repository, self.account, sha, context, state, description)
