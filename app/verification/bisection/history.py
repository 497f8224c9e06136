"""Reads the linear sequences of commits that a bisection searches."""

from app.domain.bisection import CommitRange, CommitSummary
from app.git.repository import GitRepository


async def list_first_parents(
    git: GitRepository, head: str, base: str | None, max_count: int
) -> list[str]:
    """Return `head` and its first parents that `base` lacks, newest first."""
    revisions = f"{base}..{head}" if base else head
    options = ("--first-parent", f"--max-count={max_count}", "--end-of-options")
    return (await git.run("rev-list", *options, revisions, "--")).text.split()


async def find_path(git: GitRepository, ancestor: str, descendant: str) -> list[str]:
    """Return commits from `ancestor` to `descendant`, each a parent of the next.

    It follows first parents wherever they lead to `ancestor`.
    """
    options = ("--parents", "--ancestry-path", "--end-of-options")
    output = await git.run("rev-list", *options, f"{ancestor}..{descendant}", "--")
    parents_by_commit = {
        commit: parents for commit, *parents in map(str.split, output.text.splitlines())
    }
    path = [descendant]
    while path[-1] != ancestor:
        parents = parents_by_commit[path[-1]]
        path.append(next(sha for sha in parents if sha == ancestor or sha in parents_by_commit))
    return path[::-1]


async def list_parents(git: GitRepository, commit: str) -> tuple[str, ...]:
    [entry] = await git.log(None, commit, limit=1)
    return entry.parents


async def read_summary(git: GitRepository, commit: str) -> CommitSummary:
    [entry] = await git.log(None, commit, limit=1)
    return CommitSummary(sha=commit, subject=entry.message.partition("\n")[0].strip())


async def read_range(git: GitRepository, after: str, until: str) -> CommitRange:
    output = await git.run("rev-list", "--count", "--end-of-options", f"{after}..{until}", "--")
    return CommitRange(after=after, until=until, commit_count=int(output.text))
