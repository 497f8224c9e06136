"""Opens pull requests and synchronizes them with their branches."""

from app.demo.github.activity import issues, reviews
from app.demo.github.errors import create_validation_error
from app.demo.github.state.accounts import SimulatedAccount
from app.demo.github.state.git import ZERO_SHA, SimulatorGitError
from app.demo.github.state.records import SimulatedPull
from app.demo.github.state.repository import BRANCH_REF_PREFIX, SimulatedRepository


async def open_pull(
    repo: SimulatedRepository,
    author: SimulatedAccount,
    *,
    source: SimulatedRepository,
    head: str,
    base: str,
    title: str,
    body: str,
    draft: bool,
) -> SimulatedPull:
    issues.validate_title_and_body("PullRequest", title, body)
    async with repo.refs_lock:
        await _validate_branches(repo, source, head, base)
        pull = SimulatedPull(
            repository=repo,
            number=repo.next_number,
            author=author,
            title=title,
            body=body,
            source=source,
            head=head,
            base=base,
            draft=draft,
            head_sha=source.branches[head],
            base_sha=repo.branches[base],
            lag_requests=repo.site.behaviors.new_pull_lag_requests,
        )
        repo.issues_by_number[pull.number] = pull
        await _refresh_diff(pull)
    issues.record_and_emit_issue_event(pull, "opened", author)
    return pull


async def synchronize_pull(pull: SimulatedPull, actor: SimulatedAccount) -> None:
    """Update `pull` after a push to its head branch."""
    before = pull.head_sha
    await _refresh_diff(pull)
    await dequeue_pull(pull, actor, "MANUAL")
    issues.record_and_emit_issue_event(
        pull, "synchronize", actor, before=before, after=pull.head_sha
    )


async def dequeue_pull(pull: SimulatedPull, actor: SimulatedAccount, reason: str) -> None:
    if group := pull.merge_group_ref:
        await pull.repository.git.set_ref(group, ZERO_SHA)
        pull.merge_group_ref = None
        issues.record_and_emit_issue_event(pull, "dequeued", actor, reason=reason)


async def retarget_pull(pull: SimulatedPull, actor: SimulatedAccount, base: str) -> None:
    if base == pull.base:
        return
    changes = {"base": {"ref": {"from": pull.base}, "sha": {"from": pull.base_sha}}}
    async with pull.repository.refs_lock:
        await _validate_branches(pull.repository, pull.source, pull.head, base)
        pull.base = base
        await _refresh_diff(pull)
    issues.record_and_emit_issue_event(pull, "edited", actor, changes=changes)


def set_draft(pull: SimulatedPull, actor: SimulatedAccount, draft: bool) -> None:
    if draft != pull.draft:
        pull.draft = draft
        issues.record_and_emit_issue_event(
            pull, "converted_to_draft" if draft else "ready_for_review", actor
        )


def start_test_merge(pull: SimulatedPull) -> None:
    """Compute `mergeable` in the background. As on GitHub, the first read returns null."""
    tips = pull.base_and_head_shas

    async def compute_mergeability() -> None:
        if not await pull.repository.git.is_ancestor(*tips):
            pull.behind_at.add(tips)
        pull.merges_cleanly[tips] = await pull.repository.git.merge_trees(*tips) is not None

    if pull.state == "open" and tips not in pull.merges_cleanly:
        pull.merges_cleanly[tips] = None
        pull.repository.site.background.start(compute_mergeability())


async def _validate_branches(
    repo: SimulatedRepository, source: SimulatedRepository, head: str, base: str
) -> None:
    if base not in repo.branches:
        raise create_validation_error("PullRequest", "base")
    if head not in source.branches:
        raise create_validation_error("PullRequest", "head")
    if any((pull.source, pull.head, pull.base) == (source, head, base) for pull in repo.open_pulls):
        raise create_validation_error(
            "PullRequest",
            "head",
            "custom",
            f"A pull request already exists for {source.owner.login}:{head}.",
        )
    await _fetch_head(repo, source, head)
    base_sha = repo.branches[base]
    head_sha = source.branches[head]
    if not await repo.git.list_commits_between(base_sha, head_sha):
        raise create_validation_error(
            "PullRequest", "head", "custom", f"No commits between {base} and {head}"
        )
    try:
        await repo.git.diff(f"{base_sha}...{head_sha}")
    except SimulatorGitError:
        raise create_validation_error(
            "PullRequest",
            "head",
            "custom",
            f"The {head} branch has no history in common with {base}",
        ) from None


async def _fetch_head(repo: SimulatedRepository, source: SimulatedRepository, head: str) -> None:
    if await repo.git.get_object_type(source.branches[head]) is None:
        await repo.git.fetch(source.git, BRANCH_REF_PREFIX + head)


async def _refresh_diff(pull: SimulatedPull) -> None:
    """Recompute the SHAs, commits, diff statistics and thread positions of `pull`."""
    git = pull.repository.git
    await _fetch_head(pull.repository, pull.source, pull.head)
    base = pull.repository.branches[pull.base]
    head = pull.source.branches[pull.head]
    commits = await git.list_commits_between(base, head)
    patches = (await git.diff(f"{base}...{head}")).values()
    await git.set_ref(f"refs/pull/{pull.number}/head", head)
    pull.base_sha = base
    pull.head_sha = head
    pull.commits = commits
    pull.known_commits.update(commits)
    pull.changed_files = len(patches)
    pull.additions = sum(patch.count_lines(b"+") for patch in patches)
    pull.deletions = sum(patch.count_lines(b"-") for patch in patches)
    await reviews.reposition_threads(pull)
