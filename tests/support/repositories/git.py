"""Real git repositories for tests, made with plain git and none of the product's code.

origin = LocalRepo.create(tmp_path / "origin", {"a.py": "x = 1\\n"})
head = origin.commit({"a.py": "x = 2\\n", "old.py": None, "run": Executable("#!/bin/sh\\n")})
git = await origin.open_or_create_job_repository(tmp_path)  # A GitRepository with every branch.
"""

import os
import subprocess
from pathlib import Path

GIT_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "maintainer",
    "GIT_AUTHOR_EMAIL": "maintainer@example.com",
    "GIT_COMMITTER_NAME": "maintainer",
    "GIT_COMMITTER_EMAIL": "maintainer@example.com",
}


class Executable(str):
    """The text of a file with the executable bit."""


class Symlink(str):
    """The target of a symbolic link."""


def write_files(root, files):
    """Write `files` under `root`. A value is text, bytes, Executable, Symlink or None (delete)."""
    for name, content in files.items():
        path = Path(root, os.fsdecode(name))
        path.unlink(missing_ok=True)
        if content is None:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Symlink):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            path.chmod(0o755 if isinstance(content, Executable) else 0o644)


def read_files(root, without=None):
    """Return each file under `root` as bytes or a Symlink, except those under `without`."""
    paths = (path for path in Path(root).rglob("*") if path.relative_to(root).parts[0] != without)
    return {
        str(path.relative_to(root)): Symlink(path.readlink())
        if path.is_symlink()
        else path.read_bytes()
        for path in paths
        if path.is_symlink() or path.is_file()
    }


class LocalRepo:
    """A checkout whose first branch is `main`."""

    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def create(cls, path, files=None):
        """With no `files`, the repository has no commits."""
        repo = cls(path)
        repo.path.mkdir(parents=True, exist_ok=True)
        repo.git("init", "--quiet", "--initial-branch=main", "--template=")
        if files is not None:
            repo.commit(files, "Start")
        return repo

    def git(self, *arguments, stdin=b""):
        completed = subprocess.run(
            ["git", *arguments],
            cwd=self.path,
            env=GIT_ENVIRONMENT,
            input=stdin,
            capture_output=True,
        )
        assert completed.returncode == 0, completed.stderr.decode(errors="replace")
        return completed.stdout.decode(errors="replace").strip()

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def commit(self, files, message="Change"):
        """Commits `files` (see `write_files`), ignored or not, on the current branch."""
        write_files(self.path, files)
        self.git("add", "--all", "--force")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.head

    def switch(self, branch, start=None):
        """Moves to `branch`, creating it at `start` if that is given."""
        self.git("switch", "--quiet", *(["--create", branch, start] if start else [branch]))

    async def open_or_create_job_repository(self, directory):
        """A job's repository under `directory`, whose mirror has fetched every branch."""
        from app.git.mirror import GitRemote, MirrorStore

        mirror = MirrorStore(directory / "mirrors").get_mirror("1")
        await mirror.fetch(
            GitRemote(str(self.path)), *self.git("for-each-ref", "--format=%(refname)").split("\n")
        )
        return await mirror.open_or_create_job_repository(directory / "job.git")
