import json
import os

import pytest

from app.verification.proof import check_for_regressions
from app.workspace.lock_files.addresses import PrivateAddressError, remove_private_addresses
from app.workspace.lock_files.manifests import has_changed_dependencies
from app.workspace.lock_files.updater import LockUpdateFailure
from app.workspace.toolchains.host import find_toolchains
from tests.support.packages import serve_package_index
from tests.support.repositories.projects import ProjectFixture

MIRROR = "https://deploy:hunter22@mirror.test/python/simple"
PUBLIC_LOCK = """
source = { registry = "https://index.test/simple" }
wheels = [{ url = "https://files.test/packages/1a/2b/old-1.0-py3-none-any.whl" }]
"""
NEW_ENTRY = """
source = { registry = "https://index.test/simple" }
wheels = [{ url = "https://files.test/packages/3c/4d/new-2.0-py3-none-any.whl" }]
"""


def move_to_mirror(text, files_url):
    text = text.replace("https://index.test/simple", "https://mirror.test/python/simple")
    return text.replace("https://files.test/packages", files_url)


@pytest.mark.parametrize("files_url", ["https://mirror.test/python/packages", "https://cdn.test/f"])
def test_remove_private_addresses_restores_original_index(files_url):
    updated = move_to_mirror(PUBLIC_LOCK + NEW_ENTRY, files_url)
    assert remove_private_addresses(updated, PUBLIC_LOCK, [MIRROR]) == PUBLIC_LOCK + NEW_ENTRY


def test_remove_private_addresses_unpredictable_layout_raises():
    updated = move_to_mirror(PUBLIC_LOCK + NEW_ENTRY, "https://mirror.test/files")
    with pytest.raises(PrivateAddressError, match="mirror"):
        remove_private_addresses(
            updated.replace("/1a/2b", "").replace("/3c/4d", ""), PUBLIC_LOCK, [MIRROR]
        )


def test_remove_private_addresses_uses_registry_of_other_tarballs():
    original = 'a:\n  resolved "https://registry.test/a/-/a-1.0.0.tgz#1f"\n'
    entry = 'b:\n  resolved "{}/@scope/b/-/b-2.0.0.tgz#2e"\n'
    updated = original + entry.format("https://mirror.test/repository/npm")
    text = remove_private_addresses(updated, original, ["https://mirror.test/repository/npm/"])
    assert text == original + entry.format("https://registry.test")


def test_remove_private_addresses_keeps_recorded_mirror_without_credentials():
    original = 'registry = "https://mirror.test/python/simple"\n'
    updated = f'{original}registry = "{MIRROR}"\n'
    assert remove_private_addresses(updated, original, [MIRROR]) == original * 2


def test_remove_private_addresses_password_outside_url_raises():
    with pytest.raises(PrivateAddressError, match="credentials"):
        remove_private_addresses('token = "hunter22"', "", [MIRROR])


@pytest.mark.parametrize(
    ("path", "old_text", "new_text", "expected"),
    [
        ("package.json", "{}", '{"devDependencies": {"a": "1"}}', True),
        ("package.json", "{}", '{"scripts": {"version": "make"}}', False),
        ("pyproject.toml", "", "[tool.poetry.group.dev.dependencies]\na = '1'", True),
        ("pyproject.toml", "", "[tool.ruff]\ntarget-version = 'py314'", False),
        ("go.mod", "module a", "module a\nrequire b v1", True),
    ],
)
def test_has_changed_dependencies_ignores_other_settings(path, old_text, new_text, expected):
    assert has_changed_dependencies(path, old_text, new_text) is expected


def build_manifest(**dependencies):
    scripts = {"test": "node --test"}
    return json.dumps({"name": "web", "scripts": scripts, "dependencies": dependencies})


@pytest.fixture
async def node_project(tmp_path):
    manifest = build_manifest(ms="2.1.3")
    packages = {"": json.loads(manifest), "node_modules/ms": {"version": "2.1.3"}}
    files = {
        ".gitignore": "node_modules",
        "web/package.json": manifest,
        "web/package-lock.json": json.dumps({"lockfileVersion": 3, "packages": packages}, indent=2),
        "web/a.test.js": "require('node:test')('a', () => { require('ms') })",
    }
    with serve_package_index(wheels=(), npm=("ms@2.1.3", "is-number@7.0.0")) as index:
        sandbox = index.build_sandbox_settings(toolchains=await find_toolchains(os.environ))
        async with ProjectFixture(tmp_path, files, sandbox) as project:
            yield project


async def add_dependency(workspace, version):
    manifest = build_manifest(ms="2.1.3", **{"is-number": version})
    (workspace.sandbox_spec.tree / "web/package.json").write_text(manifest)
    return await workspace.create_snapshot()


async def test_create_snapshot_locks_and_installs_new_dependency(node_project):
    workspace = await node_project.open_workspace()
    head = await add_dependency(workspace, "^7")
    text = await workspace.commit_index.read_text(head, "web/package-lock.json")
    assert json.loads(text)["packages"]["node_modules/is-number"]["version"] == "7.0.0"
    assert "127.0.0.1" not in text
    diff = await workspace.git.diff(node_project.base, head)
    assert set(diff.paths) == {"web/package.json", "web/package-lock.json"}
    command = "cd web && node -p 'require(`is-number`)(1)'"
    assert (await node_project.run_shell(workspace, command)).strip() == "true"


async def test_check_for_regressions_restored_lock_failure_breaks_suite(node_project):
    manifest = build_manifest(ms="2.1.3", **{"is-number": "99"})
    head = node_project.commit_change({"web/package.json": manifest})
    workspace = await node_project.create_workspace()
    await workspace.prepare(head, target_commit=node_project.base)
    await workspace.lock_files.update(
        node_project.base, head, workspace.commands, node_project.base
    )
    stored = {
        command: failure.model_dump_json()
        for command, failure in workspace.lock_files.failures.items()
    }

    resumed = await node_project.create_workspace()
    await resumed.prepare(head, target_commit=node_project.base)
    resumed.lock_files.failures = {
        command: LockUpdateFailure.model_validate_json(text) for command, text in stored.items()
    }
    suite = await check_for_regressions(resumed, node_project.base, head)
    assert suite.verdict == "broken"
    assert suite.after.command in stored


async def test_create_snapshot_missing_version_breaks_suite_until_corrected(node_project):
    workspace = await node_project.open_workspace()
    suite = await check_for_regressions(
        workspace, node_project.base, await add_dependency(workspace, "99")
    )
    assert suite.verdict == "broken"
    assert "No matching version found for is-number@99" in suite.after.output
    suite = await check_for_regressions(
        workspace, node_project.base, await add_dependency(workspace, "7")
    )
    assert suite.verdict == "holds"
