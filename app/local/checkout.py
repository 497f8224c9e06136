"""The user's checkout in a local run. It is read with their git config, and only gains a branch."""

import os
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from app.core.errors import JanitorError
from app.git.command import NO_HOOKS_CONFIG, GitCommandError, GitRunner, summarize_git_error
from app.git.mirror import GitMirror
from app.git.objects import GitIdentity, create_scratch_commit_from_tree
from app.git.remote import GitRemote, is_valid_ref
from app.git.repository import GitRepository
from app.local.review_base_branch import find_review_base_branch
from app.release.plan import UnreleasedHistory
from app.release.unreleased_commits import list_local_tags, read_unreleased_history
from app.text.terminal import strip_control_characters

# Git sets these inside hooks and aliases. They would point it at another repository.
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
)
_GIT_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
}


class NoCheckoutError(JanitorError):
    """The directory is not in a git checkout."""


class LocalCheckout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.remote = GitRemote(str(root))
        self._git = _create_user_git(root)

    @classmethod
    async def find(cls, path: Path) -> LocalCheckout:
        """Return the checkout that contains `path`."""
        try:
            output = await _create_user_git(path)(
                "rev-parse", "--show-object-format", "--show-toplevel"
            )
        except (PermissionError, NotADirectoryError) as error:
            remedy = "Run this in a checkout, or give `--repo`."
            raise NoCheckoutError(f"{path} cannot be entered ({error.strerror}).", remedy) from None
        except GitCommandError as error:
            if (
                "not a git repository" in error.detail
                or "must be run in a work tree" in error.detail
            ):
                raise NoCheckoutError(
                    f"{path} is not inside a git checkout.", "Run this in one, or give `--repo`."
                ) from None
            raise JanitorError(
                f"Git cannot use {path}: {summarize_git_error(error.detail)}.",
                "`git status` there says more.",
            ) from None
        object_format, _, root = os.fsdecode(output.stdout).removesuffix("\n").partition("\n")
        if object_format != "sha1":
            raise JanitorError(
                f"{root} names its objects with {object_format}.",
                "Use a repository in the SHA-1 format.",
            )
        return cls(Path(root))

    async def resolve_revision(self, revision: str) -> str:
        commit = await self.find_commit(revision)
        if commit:
            return commit
        if revision == "HEAD":
            raise JanitorError("This checkout has no commits yet.", "Make a first commit.")
        raise JanitorError(
            f"There is no revision `{revision}` in this checkout.",
            "Name a branch, a tag or a commit.",
        )

    async def get_current_branch(self) -> str | None:
        """Return the current branch, or None if HEAD is detached."""
        return (await self._git("branch", "--show-current")).text or None

    async def get_default_branch(self) -> str | None:
        """Return the default branch as a revision: the local branch, or else `origin/NAME`."""
        origin = await self._git("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD", ok=(0, 1))
        configured_name = await self._read_config("init.defaultBranch")
        origin_name = origin.text.removeprefix("refs/remotes/origin/")
        for name in filter(None, (origin_name, "main", "master", configured_name)):
            if await self.find_commit(f"refs/heads/{name}"):
                return name
            if await self.find_commit(f"refs/remotes/origin/{name}"):
                return f"origin/{name}"
        return await self.get_current_branch()

    async def find_review_base_branch(self, target_branch: str | None) -> str | None:
        """Return the branch that the user's own commits are measured from. HEAD must exist."""
        user = await self.get_identity()
        return await find_review_base_branch(self._git, target_branch, user.email if user else None)

    async def list_branches(self) -> list[str]:
        output = await self._git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
        return output.text.splitlines()

    async def get_full_name(self) -> str:
        """Return `owner/name` from the URL of `origin`. Without one, the owner is `local`."""
        match = re.search(
            r"[:/]([\w-]+/[\w.-]+?)(?:\.git)?/?$", await self._read_config("remote.origin.url")
        )
        return match[1] if match else f"local/{strip_control_characters(self.root.name)}"

    async def is_dirty(self) -> bool:
        options = ("--porcelain", "-z", "--untracked-files=normal", "--ignore-submodules=dirty")
        return bool((await self._git("status", *options)).stdout)

    async def is_shallow(self) -> bool:
        return (await self._git("rev-parse", "--is-shallow-repository")).text == "true"

    async def read_unreleased(self) -> UnreleasedHistory:
        """Return the unreleased history of HEAD, ignoring uncommitted changes."""
        head = await self.find_commit("HEAD")
        if head is None:
            return UnreleasedHistory()
        default_branch = await self.get_default_branch() or "HEAD"
        is_default = await self.find_commit(default_branch) == head
        branch = await self.get_current_branch() or ("" if is_default else "HEAD")
        tags = await list_local_tags(self._git)
        return await read_unreleased_history(
            self._git,
            head,
            tags,
            branch=branch,
            default_branch=default_branch.removeprefix("origin/"),
        )

    async def get_identity(self) -> GitIdentity | None:
        """Return the configured author, or None if the user has not configured one."""
        git = self._git.with_config({"user.useConfigOnly": "true"})
        output = await git("var", "GIT_AUTHOR_IDENT", ok=(0, 128))
        if output.exit_code != 0:
            return None
        name, _, email_and_date = output.text.partition(" <")
        return GitIdentity(name=name, email=email_and_date.partition(">")[0])

    async def import_into(self, mirror: GitMirror, commit: str) -> None:
        # Git would fail with an unclear message, or download the objects into the checkout.
        is_partial_clone = any((await self._get_git_path("objects")).glob("pack/*.promisor"))
        if is_partial_clone and await self._has_missing_objects(commit):
            raise JanitorError(
                "This checkout is a partial clone, and lacks some of its history's files.",
                "Complete it with `git fetch --refetch --no-filter`.",
            )
        await mirror.fetch(self.remote, commit, with_tags=not is_partial_clone)

    async def get_common_directory(self) -> Path:
        """Return the git directory that this checkout shares with its linked worktrees."""
        return (await self._get_git_path("config")).parent

    async def snapshot_uncommitted(self, git: GitRepository) -> str:
        """Return a scratch commit on HEAD with everything that `git add --all` would stage.

        HEAD must have been imported. If nothing is uncommitted, the result is HEAD itself.
        """
        head = await self.find_commit("HEAD") or await git.create_empty_commit()
        user_index = await self._get_git_path("index")
        user_objects = await self._get_git_path("objects")
        objects_directory = git.object_directories[0]
        with TemporaryDirectory(dir=git.directory) as directory:
            index = Path(directory, "index")
            if user_index.exists():
                shutil.copy2(user_index, index)
            scratch_git = self._git.with_environment(
                GIT_INDEX_FILE=index, GIT_OBJECT_DIRECTORY=objects_directory
            ).with_alternates(user_objects)
            scratch_git = scratch_git.with_config(
                {"core.splitIndex": "false", "core.safecrlf": "false"}
            )
            await scratch_git("add", "--update")
            untracked = await scratch_git("ls-files", "-z", "--others", "--exclude-standard")
            # Unlike `git add`, this skips nested repositories.
            await scratch_git("update-index", "--add", "-z", "--stdin", stdin=untracked.stdout)
            tree = (await scratch_git("write-tree")).text
        if tree == (await scratch_git("rev-parse", f"{head}^{{tree}}")).text:
            return head
        # Git did not write the objects that the checkout already has, such as staged files.
        await _copy_objects(scratch_git, [tree, f"^{head}^{{tree}}"], objects_directory)
        return await create_scratch_commit_from_tree(git.run, tree, head)

    async def create_branch(self, git: GitRepository, commit: str, name: str) -> None:
        if not is_valid_ref(f"refs/heads/{name}") or name.startswith("-"):
            raise JanitorError(f"Git allows no branch named `{name}`.", "Choose another name.")
        if await self.find_commit(f"refs/heads/{name}"):
            raise JanitorError(
                f"The branch `{name}` already exists.", "Delete it, or choose another name."
            )
        tips = [
            *(await self._git("rev-parse", "--all")).text.split(),
            await self.find_commit("HEAD"),
        ]
        revisions = [commit, *(f"^{tip}" for tip in tips if tip)]
        await _copy_objects(
            self._git.with_alternates(*git.object_directories),
            revisions,
            await self._get_git_path("objects"),
        )
        await self._git("branch", "--no-track", "--", name, commit)

    async def find_commit(self, revision: str) -> str | None:
        """Return the SHA of the commit that `revision` names, if there is one."""
        # This takes two steps, because the suffix would become part of a search like `:/text`.
        for suffix in ("", "^{commit}"):
            arguments = ("--verify", "--quiet", "--end-of-options", revision + suffix)
            output = await self._git("rev-parse", *arguments, ok=(0, 1, 128))
            revision = output.text
            if output.exit_code or not revision.isalnum():
                return None
        return revision

    async def _has_missing_objects(self, commit: str) -> bool:
        output = await self._git(
            "rev-list", "--objects", "--quiet", "--missing=print", commit, "--"
        )
        return bool(output.stdout)

    async def _read_config(self, key: str) -> str:
        return (await self._git("config", "--get", key, ok=(0, 1))).text

    async def _get_git_path(self, name: str) -> Path:
        output = await self._git("rev-parse", "--git-path", name)
        return self.root / os.fsdecode(output.stdout.removesuffix(b"\n"))


def _create_user_git(directory: Path) -> GitRunner:
    environment = {
        name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES
    }
    return GitRunner(directory, environment | _GIT_ENVIRONMENT, NO_HOOKS_CONFIG)


async def _copy_objects(git: GitRunner, revisions: list[str], objects_directory: Path) -> None:
    stdin = "".join(f"{revision}\n" for revision in revisions).encode()
    await git(
        "pack-objects",
        "--quiet",
        "--revs",
        "--non-empty",
        str(objects_directory / "pack/pack"),
        stdin=stdin,
    )
