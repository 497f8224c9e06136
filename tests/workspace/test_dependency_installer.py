import asyncio
import json
import shutil

import pytest

from app.local.environment import build_local_sandbox_settings
from app.workspace.dependency_installer import SetupFailedError
from tests.support.packages import serve_package_index
from tests.support.repositories.git import Executable, write_files
from tests.support.repositories.projects import ProjectFixture

PYPROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "cart"
version = "1"
optional-dependencies = {test = ["six"]}
scripts = {cart = "cart:total"}
"""
SRC_LAYOUT = {
    "pyproject.toml": PYPROJECT,
    "src/cart/__init__.py": "def total(): return 3",
    "tests/test_cart.py": """
        import unittest, cart, six
        class Total(unittest.TestCase):
            def test_total(self): self.assertEqual(cart.total(), 3)
    """,
}
BROKEN = {"src/cart/__init__.py": "def total(): return 4"}
UNITTEST = "python -m unittest discover -s tests"
# A fast fake package manager whose requests the index records. It reads a Gemfile, since a Python
# manifest would make Janitor create a virtual environment.
FETCH = Executable(
    """#!/bin/sh -e
for url in $(cat Gemfile); do
    python -c 'import sys, urllib.request; urllib.request.urlopen(sys.argv[1])' "$url"
done
mkdir -p node_modules/a /env/cache && cp Gemfile node_modules/a/ && cp Gemfile /env/cache/
"""
)


@pytest.fixture
def package_index():
    with serve_package_index() as package_index:
        yield package_index


@pytest.fixture
async def project_with_fetch_script(tmp_path, package_index):
    files = {"fetch": FETCH, "Gemfile": f"{package_index.url}/simple/a", "code.py": ""}
    settings = package_index.build_sandbox_settings().replace(setup_env={})
    async with ProjectFixture(tmp_path, files, settings) as project:
        yield project


async def test_editable_install_is_reused_and_runs_current_source(tmp_path, package_index):
    async with ProjectFixture(
        tmp_path, SRC_LAYOUT, package_index.build_sandbox_settings()
    ) as project:
        head = project.commit_change(BROKEN)
        first = await project.open_workspace(setup="pip install -e .[test]", test=UNITTEST)
        assert (await first.run_tests(project.base)).passed
        assert (
            await project.run_shell(first, "command -v python cart")
            == "/env/bin/python\n/env/bin/cart"
        )
        package_index.requests.clear()

        second = await project.open_workspace(head, setup="pip install -e .[test]", test=UNITTEST)
        assert (await second.run_tests(head)).failing == ("tests/test_cart.py::Total::test_total",)
        assert await second.create_snapshot() == head
        assert package_index.requests == []


async def test_regular_install_is_rebuilt_for_changed_source(tmp_path, package_index):
    async with ProjectFixture(
        tmp_path, SRC_LAYOUT, package_index.build_sandbox_settings()
    ) as project:
        head = project.commit_change(BROKEN)
        workspace = await project.open_workspace(setup="pip install .[test]", test=UNITTEST)
        assert (await workspace.run_tests(project.base)).passed
        package_index.requests.clear()
        run = await workspace.run_tests(head)
        assert run.failing == ("tests/test_cart.py::Total::test_total",), run.output
        assert not [path for path in package_index.requests if "six" in path]


@pytest.mark.parametrize(
    "output_path", ["built.txt", "dist/built.txt", "/env/bin/built", "/env/share/built"]
)
async def test_build_output_is_rebuilt_for_changed_source(tmp_path, output_path):
    settings = {
        "setup": (
            f"mkdir -p $(dirname {output_path}); [ -e {output_path} ] || cat src/* > {output_path}"
        ),
        "test": f"cat {output_path}",
    }
    async with ProjectFixture(tmp_path, {"src/a": "old"}) as project:
        head = project.commit_change({"src/a": None, "src/b": "new"})
        workspace = await project.open_workspace(**settings)
        assert [(await workspace.run_tests(commit)).output for commit in (head, project.base)] == [
            "new",
            "old",
        ]
        write_files(workspace.sandbox_spec.tree, {"src/a": "the agent's"})
        await workspace.create_snapshot()
        assert await project.run_shell(workspace, f"cat {output_path}") == "the agent's"


async def test_concurrent_jobs_share_setup_but_not_files(project_with_fetch_script, package_index):
    head = project_with_fetch_script.commit_change({"code.py": "changed"})
    jobs = [
        await project_with_fetch_script.create_workspace(
            setup="./fetch", test="cat node_modules/a/* /env/cache/*"
        )
        for _ in range(3)
    ]
    await asyncio.gather(
        *(job.open(head, target_commit=project_with_fetch_script.base) for job in jobs)
    )
    assert package_index.requests == ["/simple/a"]

    await project_with_fetch_script.run_shell(
        jobs[0], "for f in node_modules/a/* /env/cache/*; do echo untrusted > $f; done"
    )
    later = await project_with_fetch_script.open_workspace(head, setup="./fetch")
    for workspace in (jobs[1], later):
        assert "untrusted" not in await project_with_fetch_script.run_shell(
            workspace, "cat node_modules/a/* /env/cache/*"
        )
    assert "untrusted" not in (await jobs[0].run_tests(head)).output
    assert package_index.requests == ["/simple/a"]

    await project_with_fetch_script.open_workspace(key="another repository", setup="./fetch")
    assert len(package_index.requests) == 2


async def test_untrusted_setup_is_never_cached(tmp_path):
    files = {
        "install": Executable("#!/bin/sh\n. ./steps"),
        "steps": "mkdir /env/cache; echo trusted > /env/cache/a",
    }
    async with ProjectFixture(tmp_path, files) as project:
        unlisted = project.commit_change(
            {"steps": "mkdir /env/cache; echo untrusted > /env/cache/a"}
        )
        listed = project.commit_change(
            {"install": Executable("#!/bin/sh\nmkdir /env/cache; echo untrusted > /env/cache/a")}
        )
        for commit, expected in [
            (unlisted, "untrusted"),
            (listed, "untrusted"),
            (project.base, "trusted"),
        ]:
            assert (
                await project.run_shell(
                    await project.open_workspace(commit, setup="./install"), "cat /env/cache/a"
                )
                == expected
            )
        assert [path.read_text() for path in project.cache.glob("*/env/cache/a")] == ["trusted\n"]


async def test_untrusted_setup_reaches_only_target_branch_hosts(
    project_with_fetch_script, package_index
):
    with serve_package_index(wheels=()) as other_index:
        same_host = project_with_fetch_script.commit_change(
            {"Gemfile": f"{package_index.url}/simple/b"}
        )
        other_host = project_with_fetch_script.commit_change(
            {"Gemfile": f"{other_index.url}/simple/b"}
        )
        await project_with_fetch_script.open_workspace(same_host, setup="./fetch")
        assert package_index.requests == ["/simple/a", "/simple/b"]
        with pytest.raises(SetupFailedError, match="the target branch's setup does not use it"):
            await project_with_fetch_script.open_workspace(other_host, setup="./fetch")
        assert other_index.requests == []


async def test_private_address_is_reachable_only_by_setup_if_allowed(
    tmp_path, package_index, project_with_fetch_script
):
    async with ProjectFixture(
        tmp_path / "strict", {"fetch": FETCH, "Gemfile": f"{package_index.url}/simple/a"}
    ) as project:
        workspace = await project.create_workspace(setup="./fetch")
        with pytest.raises(SetupFailedError, match=r"127\.0\.0\.1 is not public"):
            await workspace.open(project.base, target_commit=project.base)
        await workspace.restore(project.base)
        assert await project.run_shell(workspace, "ls") == "Gemfile\nfetch"
    workspace = await project_with_fetch_script.open_workspace(setup="true", test="./fetch")
    assert (
        "Connection refused" in (await workspace.run_tests(project_with_fetch_script.base)).output
    )
    assert package_index.requests == []


async def test_setup_reruns_after_edits_and_failure_fails_test_run(
    project_with_fetch_script, package_index
):
    workspace = await project_with_fetch_script.open_workspace(setup="./fetch", test="true")
    write_files(workspace.sandbox_spec.tree, {"Gemfile": f"{package_index.url}/simple/b"})
    assert (await workspace.run_tests(await workspace.create_snapshot())).passed
    assert (await project_with_fetch_script.run_shell(workspace, "cat node_modules/a/*")).endswith(
        "/simple/b"
    )
    assert package_index.requests == ["/simple/a", "/simple/b"]

    write_files(workspace.sandbox_spec.tree, {"Gemfile": "nonsense"})
    run = await workspace.run_tests(await workspace.create_snapshot())
    assert (run.passed, run.setup_failed, run.command) == (False, True, "./fetch")
    assert "unknown url type" in run.output

    await workspace.restore(project_with_fetch_script.base)
    assert (await project_with_fetch_script.run_shell(workspace, "cat node_modules/a/*")).endswith(
        "/simple/a"
    )


async def test_change_can_fix_target_branch_setup(project_with_fetch_script, package_index):
    project_with_fetch_script.base = project_with_fetch_script.repo.commit(
        {"Gemfile": f"{package_index.url}/missing"}
    )
    repair = project_with_fetch_script.commit_change({"Gemfile": f"{package_index.url}/simple/b"})
    await project_with_fetch_script.open_workspace(repair, setup="./fetch")
    assert package_index.requests == ["/missing", "/simple/b"]


async def test_only_setup_gets_setup_env_and_ca_bundle(tmp_path, package_index):
    write_files(tmp_path, {"authorities.pem": "dummy-authority"})
    settings = package_index.build_sandbox_settings(ca_bundle=tmp_path / "authorities.pem")
    async with ProjectFixture(tmp_path, {"a": ""}, settings) as project:
        workspace = await project.open_workspace(
            setup='echo "$PIP_INDEX_URL $(cat $SSL_CERT_FILE) $MODE" > seen', env={"MODE": "x"}
        )
        seen = await project.run_shell(
            workspace, 'cat seen; echo "[$PIP_INDEX_URL$https_proxy] $MODE"'
        )
        assert seen == f"{package_index.url}/simple dummy-authority x\n[] x"


async def test_npm_ci_installation_is_reused_by_mocha_run(tmp_path):
    manifest = {
        "name": "cart",
        "scripts": {"test": "mocha"},
        "devDependencies": {"mocha": "12.0.3"},
    }
    files = {
        "package.json": json.dumps(manifest),
        "cart.js": "exports.total = () => 3;",
        "test/cart.js": """
            const assert = require("assert"), cart = require("../cart");
            describe("cart", () => {
              it("totals", () => assert.equal(cart.total(), 3));
              it("lacks", () => cart.helper());
              it.skip("waits", () => {});
            });
        """,
    }
    with serve_package_index(wheels=(), npm=["mocha@12.0.3"]) as package_index:
        settings = await build_local_sandbox_settings(
            package_index.build_sandbox_settings(),
            {"PATH": shutil.which("node").removesuffix("/node")},
        )
        async with ProjectFixture(tmp_path, files, settings) as project:
            lock_workspace = await project.open_workspace(setup="npm install --package-lock-only")
            project.base = project.repo.commit(
                {
                    "package-lock.json": (
                        lock_workspace.sandbox_spec.tree / "package-lock.json"
                    ).read_text()
                }
            )
            head = project.commit_change({"cart.js": "exports.total = () => 4;"})
            assert (await project.open_workspace()).commands.setup == "npm ci"
            package_index.requests.clear()
            run = await (await project.open_workspace(head)).run_tests(head, ["test/cart.js"])
            assert package_index.requests == []
    expected = {"totals": "failed", "lacks": "error", "waits": "skipped"}
    assert run.cases == {f"test/cart.js::cart::{name}": status for name, status in expected.items()}
    assert "2 failing" in run.output
