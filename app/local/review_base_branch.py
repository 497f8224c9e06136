"""Chooses the branch against which a local review finds the user's own commits."""

from collections.abc import Sequence

from app.git.command import GitRunner

CONVENTIONAL_REMOTES = ("upstream", "origin")


async def find_review_base_branch(
    git: GitRunner, target_branch: str | None, user_email: str | None
) -> str | None:
    """Return the name of the branch that HEAD's own commits are not on yet, if there is one.

    `target_branch` is the setting `branch`; None stands for the default branch. A remote's copy
    takes precedence over the local branch, which may be stale or have unpushed commits.
    """
    refs = set(
        (
            await git("for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes")
        ).text.splitlines()
    )
    current_branch = (await git("branch", "--show-current")).text
    usual_names = (
        "main",
        "master",
        await _read_setting(git, "init.defaultBranch"),
        "trunk",
        "develop",
    )
    names = [target_branch] if target_branch else [name for name in usual_names if name]

    remote_bases = {}
    for remote in await _list_remotes(git, names):
        head_ref = (
            await git("symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD", ok=(0, 1))
        ).text
        remote_refs = [f"refs/remotes/{remote}/{name}" for name in names]
        if not target_branch:
            remote_refs.insert(0, head_ref)
        if ref := next((ref for ref in remote_refs if ref in refs), None):
            remote_bases[remote] = ref
    if await _is_on_own_fork_branch(git, remote_bases, current_branch, user_email):
        del remote_bases["origin"]

    local_refs = [f"refs/heads/{name}" for name in names if f"refs/heads/{name}" in refs]
    candidates = list(remote_bases.values()) or local_refs[:1]
    if (parent_ref := await _find_parent_branch(git, current_branch)) in refs:
        candidates.append(parent_ref)
    if not candidates:
        return None
    commit_counts = {
        ref: int((await git("rev-list", "--count", f"{ref}..HEAD", "--")).text)
        for ref in candidates
    }
    nearest_ref = min(candidates, key=commit_counts.__getitem__)
    return (await git("rev-parse", "--abbrev-ref=strict", nearest_ref)).text


async def _list_remotes(git: GitRunner, branch_names: Sequence[str]) -> list[str]:
    """Other remotes, such as a deployment target, may already hold the commits to review."""
    remotes = (await git("remote")).text.splitlines()
    tracked_remotes = [await _read_setting(git, f"branch.{name}.remote") for name in branch_names]
    preferred = [
        name for name in dict.fromkeys([*CONVENTIONAL_REMOTES, *tracked_remotes]) if name in remotes
    ]
    return preferred or remotes


async def _is_on_own_fork_branch(
    git: GitRunner, remote_bases: dict[str, str], current_branch: str, user_email: str | None
) -> bool:
    """Return whether HEAD is a fork's default branch whose pushed commits are all the user's."""
    if (
        "upstream" not in remote_bases
        or remote_bases.get("origin") != f"refs/remotes/origin/{current_branch}"
    ):
        return False
    fork_commits = f"{remote_bases['upstream']}..{remote_bases['origin']}"
    authors = (
        (await git("log", "--no-show-signature", "--format=%ae", fork_commits, "--"))
        .text.lower()
        .splitlines()
    )
    return set(authors) <= {(user_email or "").lower()}


async def _find_parent_branch(git: GitRunner, branch: str) -> str:
    """Return the remote branch that `branch` was created from and tracks, or an empty string."""
    if not branch:
        return ""
    ref = (await git("for-each-ref", "--format=%(upstream)", f"refs/heads/{branch}")).text
    if not ref.startswith("refs/remotes/"):
        return ""
    # If the branch merely tracks its own published copy, its commits are on that copy too.
    creation = (
        await git("reflog", "show", "--format=%gs", f"refs/heads/{branch}", "--", ok=(0, 128))
    ).text
    start_point = creation.rpartition("\n")[2].removeprefix("branch: Created from ")
    is_created_from_it = start_point in (ref, ref.removeprefix("refs/remotes/"))
    return ref if is_created_from_it and not ref.endswith(f"/{branch}") else ""


async def _read_setting(git: GitRunner, key: str) -> str:
    return (await git("config", "--get", key, ok=(0, 1))).text
