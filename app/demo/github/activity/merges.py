"""Merges and enqueues pull requests. Callers check permissions and branch rules."""

import re
from typing import Literal

from app.demo.github import protections
from app.demo.github.activity import issues, pulls, pushes
from app.demo.github.activity.events import emit_event
from app.demo.github.errors import ApiResponseError
from app.demo.github.payloads import commits
from app.demo.github.state.accounts import SimulatedAccount
from app.demo.github.state.git import format_identity
from app.demo.github.state.records import SimulatedPull
from app.demo.github.state.repository import BRANCH_REF_PREFIX, SimulatedRepository

SimulatedMergeMethod = Literal["merge", "squash", "rebase"]

MERGE_QUEUE_LOGIN = "github-merge-queue[bot]"
_CLOSING_KEYWORD_PATTERN = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+([\w.-]+/[\w.-]+)?#(\d+)", re.IGNORECASE
)


async def create_signed_commit(
    repo: SimulatedRepository, author: SimulatedAccount, tree: str, parents: list[str], message: str
) -> str:
    """Create a commit that GitHub commits on behalf of `author`, and signs if it can."""
    identities = {
        "author": format_identity(author.login, author.email),
        "committer": _format_github_identity(),
    }
    is_signed = repo.site.behaviors.signs_commits
    sha = await repo.git.write_commit(tree, parents, message, **identities, signed=is_signed)
    if is_signed:
        repo.site.verified_commits.add(sha)
    return sha


async def merge_pull(
    pull: SimulatedPull, actor: SimulatedAccount, method: SimulatedMergeMethod
) -> str:
    repo = pull.repository
    async with repo.refs_lock:
        base = repo.branches[pull.base]
        sha = await _create_merge_commit(pull, actor, method, base)
        await pushes.update_ref(repo, actor, BRANCH_REF_PREFIX + pull.base, sha)
        pull.merge_commit = sha
        pull.merged_by = actor
        issues.set_state(pull, actor, "closed")
        await pulls.dequeue_pull(pull, actor, "MERGE")
    if pull.base == repo.default_branch:
        messages = [commit.message for commit in await repo.git.log(f"{base}..{sha}")]
        for name, number in _CLOSING_KEYWORD_PATTERN.findall("\n".join([pull.body, *messages])):
            if name.lower() in ("", repo.full_name.lower()) and (
                issue := repo.issues_by_number.get(int(number))
            ):
                issues.set_state(issue, actor, "closed")
    return sha


async def enqueue_pull(pull: SimulatedPull, actor: SimulatedAccount) -> str:
    """Create a merge group of `pull` and the entries ahead of it, and request its checks.

    Return the group's head SHA.
    """
    repo = pull.repository
    async with repo.refs_lock:
        base = repo.branches[pull.base]
        queue_prefix = f"gh-readonly-queue/{pull.base}/"
        # A group's name ends in its parent's SHA, so the names form a chain to the queue's tail.
        other_groups = (
            name
            for name in repo.branches
            if name.startswith(queue_prefix) and f"/pr-{pull.number}-" not in name
        )
        group_heads_by_parent = {
            name.rpartition("-")[2]: repo.branches[name] for name in other_groups
        }
        while base in group_heads_by_parent:
            base = group_heads_by_parent[base]
        sha = await _create_merge_commit(pull, actor, "merge", base)
        ref = f"{BRANCH_REF_PREFIX}{queue_prefix}pr-{pull.number}-{base}"
        await pushes.update_ref(repo, repo.site.get_or_create_account(MERGE_QUEUE_LOGIN), ref, sha)
        pull.merge_group_ref = ref
    commit = await repo.git.get_commit(sha)
    group = {
        "head_sha": sha,
        "head_ref": ref,
        "base_sha": base,
        "base_ref": BRANCH_REF_PREFIX + pull.base,
    }
    issues.record_and_emit_issue_event(pull, "enqueued", actor)
    emit_event(
        repo,
        "merge_group.checks_requested",
        actor,
        merge_group=group | {"head_commit": commits.render_event_commit(commit)},
    )
    return sha


async def process_merge_group(pull: SimulatedPull) -> None:
    """Merge `pull` if its group passed all required checks. Otherwise dequeue it."""
    assert pull.merge_group_ref, f"#{pull.number} is not in the queue"
    repo = pull.repository
    if protections.list_unmet_checks(pull, repo.git.refs[pull.merge_group_ref]):
        await pulls.dequeue_pull(
            pull, repo.site.get_or_create_account(MERGE_QUEUE_LOGIN), "CI_FAILURE"
        )
    else:
        await merge_pull(pull, repo.site.get_or_create_account(MERGE_QUEUE_LOGIN), "merge")


async def update_branch(pull: SimulatedPull, actor: SimulatedAccount, tree: str) -> None:
    repo = pull.repository
    (base, head) = pull.base_and_head_shas
    async with repo.refs_lock:
        sha = await create_signed_commit(
            repo, actor, tree, [head, base], f"Merge branch '{pull.base}' into {pull.head}\n"
        )
        await pushes.update_ref(repo, actor, BRANCH_REF_PREFIX + pull.head, sha)


async def _rebase_commits(pull: SimulatedPull, base: str) -> str:
    """Recreate each commit on `base`, unsigned. Merge commits and empty commits are skipped."""
    git = pull.repository.git
    head_sha = base
    for commit in reversed(await git.log("--no-merges", f"{base}..{pull.head_sha}")):
        if not commit.changes:
            continue
        tree = await git.merge_trees(base, commit.sha)
        if tree is None:
            raise ApiResponseError(405, "This branch can't be rebased")
        identities = {
            "author": format_identity(commit.author.name, commit.author.email),
            "committer": _format_github_identity(),
        }
        head_sha = await git.write_commit(
            tree, [head_sha], f"{commit.message}\n", **identities, signed=False
        )
    return head_sha


async def _build_squash_message(pull: SimulatedPull, base: str) -> str:
    repo = pull.repository
    body = pull.body if repo.squash_message == "PR_BODY" else ""
    if repo.squash_message == "COMMIT_MESSAGES":
        squashed = await repo.git.log("--no-merges", "--reverse", f"{base}..{pull.head_sha}")
        if len(squashed) == 1:
            body = squashed[0].message.partition("\n")[2]
        else:
            body = "\n\n".join(f"* {commit.message.strip()}" for commit in squashed)
    return f"{pull.title} (#{pull.number})\n\n{body.strip()}".strip() + "\n"


def _format_github_identity() -> str:
    return format_identity("GitHub", "noreply@github.com")


async def _create_merge_commit(
    pull: SimulatedPull, actor: SimulatedAccount, method: SimulatedMergeMethod, base: str
) -> str:
    repo = pull.repository
    tree = await repo.git.merge_trees(base, pull.head_sha)
    if tree is None or pull.draft or pull.state != "open":
        raise ApiResponseError(405, "Pull Request is not mergeable")
    if method == "rebase":
        return await _rebase_commits(pull, base)
    if method == "squash":
        return await create_signed_commit(
            repo, pull.author, tree, [base], await _build_squash_message(pull, base)
        )
    message = (
        f"Merge pull request #{pull.number} from {pull.source.owner.login}/{pull.head}\n\n"
        f"{pull.title}\n"
    )
    return await create_signed_commit(repo, actor, tree, [base, pull.head_sha], message)
