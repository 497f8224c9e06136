"""A repository with workspaces on it, for tests of setup and proof."""

import itertools
from contextlib import AsyncExitStack
from textwrap import dedent

from app.git.mirror import GitRemote, MirrorStore
from app.sandbox.sandbox import Sandbox
from app.settings.sections.repository import RepositorySettings
from app.settings.sections.sandbox import SandboxSettings
from app.workspace.workspace import WorkspaceFactory
from tests.support.repositories.git import LocalRepo


def dedent_files(files):
    return {
        path: dedent(text).lstrip("\n") if type(text) is str else text
        for path, text in files.items()
    }


class ProjectFixture(AsyncExitStack):
    """`base` is the head of the target branch. Exiting closes every workspace."""

    def __init__(self, directory, files, sandbox=None):
        super().__init__()
        self.directory = directory
        self.cache = directory / "cache"
        self.repo = LocalRepo.create(directory / "origin", dedent_files(files))
        self.base = self.repo.head
        self.sandbox = Sandbox(sandbox or SandboxSettings())
        self._workspaces = WorkspaceFactory(self.cache, self.sandbox)
        self._mirror = MirrorStore(directory / "mirrors").get_mirror("1")
        self._numbers = itertools.count()

    def commit_change(self, files):
        """Commit `files` on a new branch from `base`."""
        self.repo.switch(f"change-{next(self._numbers)}", self.base)
        return self.repo.commit(dedent_files(files))

    async def fetch_branches(self):
        branches = self.repo.git("for-each-ref", "--format=%(refname)").split()
        await self._mirror.fetch(GitRemote(str(self.repo.path)), *branches)

    async def create_workspace(self, key="1", *, fetch=True, **settings):
        """Return a new job's unopened workspace, which has every commit made so far."""
        directory = self.directory / f"job-{next(self._numbers)}"
        if fetch:
            await self.fetch_branches()
        git = await self._mirror.open_or_create_job_repository(directory / "git")
        workspace = await self._workspaces.create(
            directory, git, key, RepositorySettings(**settings)
        )
        self.push_async_callback(workspace.close)
        return workspace

    async def open_workspace(self, commit=None, **settings):
        workspace = await self.create_workspace(**settings)
        await workspace.open(commit or self.base, target_commit=self.base)
        return workspace

    async def run_shell(self, workspace, command):
        """Run `command` in the agent's sandbox, and return its output."""
        completed = await self.sandbox.run(command, workspace.sandbox_spec, timeout=60)
        assert completed.exit_code == 0, completed.output
        return completed.output.strip()
