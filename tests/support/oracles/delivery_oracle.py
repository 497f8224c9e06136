"""Checks a delivered branch with plain git, using none of the product's code."""

from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.repositories.git import LocalRepo


@contextmanager
def open_temporary_checkout(git_directory):
    """Yield a temporary checkout that can read every object of the bare `git_directory`."""
    with TemporaryDirectory() as directory:
        checkout = LocalRepo.create(directory)
        Path(directory, ".git/objects/info/alternates").write_text(
            f"{Path(git_directory, 'objects').absolute()}\n"
        )
        yield checkout


def find_restored_commits(git_directory, head, removed_commits):
    """Return those of `removed_commits` that are in the history of `head`."""
    with open_temporary_checkout(git_directory) as checkout:
        history = checkout.git("rev-list", head).split()
    return [commit for commit in removed_commits if commit in history]


def find_delivery_errors(
    git_directory, *, start, edits, base, head, excluded_paths=(), removed_commits=()
):
    """Return a message for each way in which `head` is not exactly the agent's change.

    `edits` are the files that the agent wrote on the commit `start`, as for `Repo.commit`.
    `base` is the target branch's current head, `excluded_paths` are those that the delivery lists
    as left out, and `removed_commits` were force-pushed off the target branch.
    """
    restored_commits = find_restored_commits(git_directory, head, removed_commits)
    errors = [
        f"The removed commit {commit} is in the history of {head}." for commit in restored_commits
    ]
    with open_temporary_checkout(git_directory) as checkout:
        checkout.git("switch", "--quiet", "--detach", start)
        change = checkout.commit(
            {path: content for path, content in edits.items() if path not in excluded_paths}
        )
        fork_point = checkout.git("merge-base", base, head)
        checkout.git("switch", "--quiet", "--detach", fork_point)
        try:
            checkout.git("cherry-pick", "--keep-redundant-commits", change)
        except AssertionError:
            return [
                *errors,
                f"The agent's change does not apply to {fork_point}, on which {head} is based.",
            ]
        differences = checkout.git(
            "diff", "--name-status", "--no-renames", "HEAD", head
        ).splitlines()
    return errors + [
        f"The delivery differs from the agent's change: {line}" for line in differences
    ]
