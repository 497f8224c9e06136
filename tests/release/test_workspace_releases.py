"""Workspaces whose packages share one version and tag."""

import subprocess

import pytest
from uv import find_uv_bin

from tests.support.repositories.git import write_files

NODE_PACKAGES = {
    "package.json": '{"private": true, "workspaces": ["p/*", "examples/*"]}',
    "p/a/package.json": '{"name": "@x/a", "version": "OWN"}',
    "p/b/package.json": '{"name": "b", "version": "OWN", "dependencies": {"@x/a": "^OWN"}}',
    "examples/c/package.json": '{"private": true, "dependencies": {"@x/a": "workspace:OWN"}}',
    "standalone/package.json": '{"private": true, "dependencies": {"@x/a": "^1.2.3"}}',
    "lerna.json": '{"version": "OWN"}',
}
NODE_LOCK_FILES = {
    "npm": {
        "package-lock.json": '{"packages": {"p/a": {"version": "OWN"}, '
        '"p/b": {"version": "OWN", "dependencies": {"@x/a": "^OWN", "z": "^1.2.3"}}}}'
    },
    "pnpm": {
        "package.json": '{"private": true}',
        "pnpm-workspace.yaml": "packages:\n  - 'p/*' # Published.\n  - examples/*\nother: [x]\n",
        "pnpm-lock.yaml": "importers:\n\n  examples/c:\n    dependencies:\n"
        "      '@x/a':\n        specifier: workspace:OWN\n        version: link:../../p/a\n\n"
        "  p/b:\n    dependencies:\n"
        "      '@x/a':\n        specifier: ^OWN\n        version: link:../a\n"
        "      z:\n        specifier: ^1.2.3\n        version: 1.2.3\n",
    },
    "yarn 1": {"yarn.lock": 'z@^1.2.3:\n  version "1.2.3"\n'},
    "yarn": {
        "yarn.lock": '"@x/a@npm:^OWN, @x/a@workspace:OWN, @x/a@workspace:p/a":\n'
        "  version: 0.0.0-use.local\n\n"
        '"b@workspace:p/b":\n  dependencies:\n    "@x/a": "npm:^OWN"\n    z: "npm:^1.2.3"\n'
    },
    "bun": {
        "bun.lock": '{"workspaces": {"p/a": {"version": "OWN",\n}, '
        '"p/b": {"version": "OWN", "dependencies": {"@x/a": "^OWN",\n},\n},\n},\n}'
    },
}


@pytest.mark.parametrize("manager", NODE_LOCK_FILES)
async def test_node_workspace_release_updates_members_and_lock_file(released_project, manager):
    files = NODE_PACKAGES | NODE_LOCK_FILES[manager]
    released_project.add_release("1.2.3", files)
    plan = await released_project.prepare_release(request="major")
    assert plan.edits == {
        path: text.replace("OWN", "2.0.0") for path, text in files.items() if "OWN" in text
    }


async def test_pnpm_workspace_release_keeps_requirement_on_published_copy(released_project):
    files = NODE_PACKAGES | NODE_LOCK_FILES["pnpm"]
    files["pnpm-lock.yaml"] = files["pnpm-lock.yaml"].replace("link:../a", "1.2.3")
    released_project.add_release("1.2.3", files)
    plan = await released_project.prepare_release(request="major")
    assert plan.edits["p/b/package.json"].endswith('"2.0.0", "dependencies": {"@x/a": "^1.2.3"}}')


@pytest.mark.parametrize(
    ("specifier", "expected"),
    [("==1.2.3", "==2.0.0"), (">=1.2,<2", ">=2.0.0,<3.0.0"), (">=1.0", ">=1.0")],
)
async def test_uv_workspace_release_keeps_lock_file_current(
    released_project, tmp_path, specifier, expected
):
    def run_uv_lock(*options):
        command = [find_uv_bin(), "lock", "--offline", "--cache-dir", tmp_path / "cache", *options]
        subprocess.run(command, cwd=released_project.repo.path, check=True)

    project = '[project]\nname = "{}"\nversion = "1.2.3"\nrequires-python = ">=3.12"\n'
    root = '[tool.uv.workspace]\nmembers = ["p/*"]\n[tool.uv.sources]\na = {workspace = true}\n'
    files = {
        "pyproject.toml": root,
        "p/a/pyproject.toml": project.format("a"),
        "p/b/pyproject.toml": project.format("b") + f'dependencies = ["a{specifier}"]\n',
    }
    write_files(released_project.repo.path, files)
    run_uv_lock()
    released_project.add_release("1.2.3", {})
    plan = await released_project.prepare_release(request="major")
    assert sorted(plan.edits) == ["p/a/pyproject.toml", "p/b/pyproject.toml", "uv.lock"]
    assert f'["a{expected}"]' in plan.edits["p/b/pyproject.toml"]
    run_uv_lock("--check")


def format_crates(version, macros_version):
    def format_crate(name, crate_version, dependencies):
        pins = [
            f'{member} = {{path = "{path}", version = "={pinned}"}}\n'
            for member, path, pinned in dependencies
        ]
        package = f'[package]\nname = "{name}"\nversion = "{crate_version}"\n'
        return package + "[dependencies]\n" + "".join(pins)

    members = [("core", "core", version), ("macros", "macros", macros_version)]
    return {
        "Cargo.toml": format_crate("a", version, members),
        "core/Cargo.toml": format_crate("core", version, []),
        "cli/Cargo.toml": format_crate("cli", version, [("core", "../core", version)]),
        "macros/Cargo.toml": format_crate("macros", macros_version, []),
    }


@pytest.mark.parametrize(("earlier", "expected"), [("1.2.1", "1.2.3"), ("1.2.2", "1.2.4")])
async def test_cargo_workspace_release_skips_unchanged_crate_only_if_project_does(
    released_project, earlier, expected
):
    released_project.add_release("1.2.1", format_crates("1.2.1", "1.2.1"))
    released_project.add_release("1.2.2", format_crates("1.2.2", earlier))
    released_project.add_release("1.2.3", format_crates("1.2.3", "1.2.3"))
    await released_project.prepare_release({"core/lib.rs": "// Fixed.\n"})
    for path, text in format_crates("1.2.4", expected).items():
        assert (released_project.repo.path / path).read_text() == text
