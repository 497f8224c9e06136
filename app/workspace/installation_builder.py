"""Runs setup on a commit, and saves what it produced as an installation."""

import asyncio
import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from app.core.paths import encode_path
from app.git.command import GitCommandError
from app.sandbox.sandbox import Sandbox
from app.sandbox.setup_network import create_egress_proxy
from app.system.untrusted_directory import remove_paths
from app.workspace import virtualenv
from app.workspace.commit_index import CommitIndex
from app.workspace.detection.commands import ProjectCommands
from app.workspace.installation import DependencyInstallation, InstallationManifest
from app.workspace.installation_updates import (
    TextChange,
    can_update_installation,
    has_orphaned_package,
)
from app.workspace.path_patterns import compile_path_matcher, is_package_output
from app.workspace.setup_inputs import (
    find_declared_inputs,
    find_read_files,
    map_inputs_to_blob_ids,
    reset_access_times,
)
from app.workspace.setup_runner import SetupFailedError, SetupRunner
from app.workspace.trees.copied_tree import CopiedTree

MANIFEST_FILE_NAME = "record.json"
INPUTS_FILE_NAME = "read-files.json"  # Lists the tracked files that setup read.
MAX_LOCK_FILE_BYTES = 16 * 2**20

_is_bytecode = compile_path_matcher("__pycache__/ *.pyc")


class InstallationBuilder:
    """`tree` is a plain copy, since an overlay does not record which lower files setup reads."""

    def __init__(
        self, sandbox: Sandbox, commit_index: CommitIndex, tree: CopiedTree, runner: SetupRunner
    ) -> None:
        self._sandbox = sandbox
        self._commit_index = commit_index
        self._tree = tree
        self._runner = runner

    async def update_installation(
        self,
        commit: str,
        commands: ProjectCommands,
        older: DependencyInstallation,
        allowed_hosts: Collection[str] | None,
        output_directory: Path,
    ) -> InstallationManifest | None:
        """Run setup on a copy of `older`, which has other versions of some packages.

        Returns None, and leaves `output_directory` empty, if a fresh installation may differ.
        """
        assert commands.setup
        changes = await self._read_input_changes(older.manifest.commit, commit, commands.setup)
        if older.manifest.failed_steps or not can_update_installation(commands.setup, changes):
            return None
        with suppress(SetupFailedError):
            manifest = await self.build_installation(
                commit, commands, older, allowed_hosts, output_directory
            )
            has_orphan = await asyncio.to_thread(
                has_orphaned_package, older.directory / "env", output_directory / "env"
            )
            if not (manifest.failed_steps or has_orphan):
                return manifest
        names = os.listdir(os.fsencode(output_directory))  # noqa: PTH208 - bytes are needed
        await asyncio.to_thread(remove_paths, output_directory, names)
        return None

    async def build_installation(
        self,
        commit: str,
        commands: ProjectCommands,
        base: DependencyInstallation | None,
        allowed_hosts: Collection[str] | None,
        output_directory: Path,
    ) -> InstallationManifest:
        """Run setup on a copy of `base`. With `allowed_hosts` None, it reaches any public host."""
        tree = self._tree
        await tree.reset_to(commit, base)
        tree.invalidate_installation()
        if base:
            await tree.discard_paths(base.manifest.source_derived_paths)
            await tree.discard_paths(await asyncio.to_thread(_find_uv_build_records, base))
        files = await self._commit_index.list_files(commit)
        await asyncio.to_thread(reset_access_times, tree.sandbox_spec.tree, files)
        proxy = create_egress_proxy(self._sandbox.settings, allowed_hosts)
        project = await self._commit_index.load_project(commit)
        failed_steps = await self._runner.run_setup(project, commands, proxy, is_fresh=base is None)

        read_files = await asyncio.to_thread(find_read_files, tree.sandbox_spec.tree, files)
        if base:  # Setup skips what is installed already, which depends on the earlier inputs.
            inputs = await asyncio.to_thread(read_setup_input_blob_ids, base)
            read_files += [path for path, blob_id in inputs.items() if blob_id and path in files]
        untracked_paths = await tree.worktree.list_untracked_paths()
        output_paths = tuple(path for path in untracked_paths if not _is_bytecode(path))
        await tree.save_installation(output_directory, output_paths)
        has_file_packages = '"file:' in await self._commit_index.read_text(commit, "package.json")
        source_derived_paths = await asyncio.to_thread(
            _find_source_derived_paths, output_directory, output_paths, has_file_packages
        )
        hosts = proxy.used_hosts.union(base.manifest.hosts if base else ())
        manifest = InstallationManifest(
            commit=commit,
            output_paths=output_paths,
            source_derived_paths=source_derived_paths,
            hosts=tuple(sorted(hosts)),
            failed_steps=tuple(failed_steps),
        )
        (output_directory / INPUTS_FILE_NAME).write_text(
            json.dumps(map_inputs_to_blob_ids(read_files, files))
        )
        (output_directory / MANIFEST_FILE_NAME).write_text(manifest.model_dump_json())
        return manifest

    async def _read_input_changes(
        self, old_commit: str, new_commit: str, setup: str
    ) -> dict[str, TextChange]:
        """Return the declared inputs of `setup` that differ, or none if `old_commit` is gone."""
        index = self._commit_index
        try:
            old_files = await index.list_files(old_commit)
        except GitCommandError:
            return {}
        new_files = await index.list_files(new_commit)
        inputs = await find_declared_inputs(index, old_commit, setup)
        inputs |= await find_declared_inputs(index, new_commit, setup)
        paths = [path for path in inputs if old_files.get(path) != new_files.get(path)]
        old_texts = await index.read_texts(old_commit, paths, MAX_LOCK_FILE_BYTES)
        new_texts = await index.read_texts(new_commit, paths, MAX_LOCK_FILE_BYTES)
        return {path: TextChange(old_texts[path], new_texts[path]) for path in paths}


def load_installation(directory: Path) -> DependencyInstallation:
    manifest_json = (directory / MANIFEST_FILE_NAME).read_bytes()
    return DependencyInstallation(
        directory, InstallationManifest.model_validate_json(manifest_json)
    )


def read_setup_input_blob_ids(installation: DependencyInstallation) -> dict[str, str]:
    """Return what `map_inputs_to_blob_ids` recorded for the files that setup read."""
    inputs: dict[str, str] = json.loads((installation.directory / INPUTS_FILE_NAME).read_bytes())
    return inputs


def _find_uv_build_records(installation: DependencyInstallation) -> list[str]:
    """With these files, uv would not rebuild an editable package whose extensions are discarded."""
    directories = [f"tree/{path}" for path in installation.manifest.output_paths if "venv" in path]
    root = installation.directory
    return [
        str(record.relative_to(root))
        for directory in ("env", *directories)
        for record in (root / directory).glob("lib/python*/site-packages/*.dist-info/uv_cache.json")
    ]


def _find_source_derived_paths(
    directory: Path, output_paths: Collection[str], has_file_packages: bool
) -> tuple[str, ...]:
    """Return the paths of the installation in `directory` that may be derived from the source.

    With `has_file_packages` that includes packages, since Yarn and pnpm copy a `file:` dependency.
    """
    environments = ["env"]
    derived_paths = []
    for path in output_paths:
        saved_path = f"tree/{os.fsdecode(encode_path(path))}"
        if path.endswith("/") and os.path.lexists(directory / saved_path / "pyvenv.cfg"):
            environments.append(saved_path.removesuffix("/"))
        elif has_file_packages or not is_package_output(path):
            derived_paths.append(saved_path)
    for environment in environments:
        files = virtualenv.list_source_derived_files(directory / environment)
        derived_paths += [f"{environment}/{path}" for path in files]
    return tuple(derived_paths)
