"""Which projects a change runs, and what the verdict is if one cannot be installed."""

import json
import os

import pytest

from app.settings.sections.sandbox import SandboxSettings
from app.verification.proof import check_for_regressions, prove_fix
from app.verification.test_changes import ChangeAnalysis
from app.workspace.toolchains.host import find_toolchains
from tests.support.packages import serve_package_index
from tests.support.repositories.projects import ProjectFixture


def build_package(directory, *dependencies, source=""):
    package = {
        "name": directory.rpartition("/")[2],
        "scripts": {"test": "node --test"},
        "dependencies": dict.fromkeys(dependencies, "*"),
    }
    return {
        f"{directory}/package.json": json.dumps(package),
        f"{directory}/index.js": source,
        f"{directory}/index.test.js": "require('node:test')('loads', () => { require('.') })",
    }


MONOREPO = {
    "package.json": '{"workspaces": ["packages/*"]}',
    **build_package("packages/core"),
    **build_package("packages/ui", "core"),
    **build_package("packages/app", "ui", source="// See index.js."),
    **build_package("packages/cli", source="require('../other/index.js')"),
    **build_package("packages/other"),
    "api/pyproject.toml": '[project]\nname = "api"',
    "api/api.py": "open('../packages/other/rates.json')",
    "api/tests/test_api.py": "def test_api(): pass",
}
ALL_SUITES = {"core", "ui", "app", "cli", "other", "api"}


async def prepare_change(project, change, **settings):
    head = project.commit_change(change)
    workspace = await project.create_workspace(**settings)
    await workspace.prepare(head, target_commit=project.base)
    return workspace, head


async def create_project(tmp_path, files):
    return ProjectFixture(
        tmp_path, files, SandboxSettings(toolchains=await find_toolchains(os.environ))
    )


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("packages/app/index.js", {"app"}),
        ("packages/core/index.js", {"core", "ui", "app"}),
        ("packages/other/index.js", {"other", "cli", "api"}),
        ("api/api.py", {"api"}),
        ("package-lock.json", ALL_SUITES - {"api"}),
        ("Makefile", ALL_SUITES),
    ],
)
async def test_change_analysis_selects_owners_and_dependents(tmp_path, path, expected):
    async with ProjectFixture(tmp_path, MONOREPO) as project:
        workspace, head = await prepare_change(project, {path: "1"})
        change = await ChangeAnalysis.from_commits(workspace, project.base, head)
    suites = [suite.directory.rpartition("/")[2] for suite in change.projects if suite.test]
    assert set(suites) == expected


async def test_prove_fix_in_subdirectory_runs_only_its_project(tmp_path):
    base = build_package("web", source="exports.n = 1") | build_package("admin")
    test = "require('node:test')('n', () => require('node:assert').equal(require('.').n, 2))"
    async with await create_project(tmp_path, base) as project:
        change = {"web/index.js": "exports.n = 2", "web/n.test.js": test}
        workspace, head = await prepare_change(project, change)
        proof = await prove_fix(workspace, project.base, head)
    assert proof.tests == ("web/n.test.js::n",)
    assert set(proof.suite.after.cases) == {"web/index.test.js::loads", "web/n.test.js::n"}


@pytest.mark.parametrize(
    ("directories", "expected_verdict", "expected_text"),
    [
        (["web"], "holds", "1 passed"),
        (["admin"], "untested", "setup failed"),
        (["web", "admin"], "untested", "error: no space"),
    ],
)
async def test_check_for_regressions_failed_secondary_setup_matters_only_if_affected(
    tmp_path, directories, expected_verdict, expected_text
):
    projects = ["web", {"path": "admin", "setup": "cat missing || echo error: no space; false"}]
    base = build_package("web") | build_package("admin")
    async with await create_project(tmp_path, base) as project:
        change = {f"{directory}/index.js": "1" for directory in directories}
        workspace, head = await prepare_change(project, change, projects=projects)
        suite = await check_for_regressions(workspace, project.base, head)
    assert suite.verdict == expected_verdict, suite.summary
    assert expected_text in suite.summary


async def test_check_for_regressions_affected_project_that_is_not_listed_is_untested(tmp_path):
    base = build_package("web") | build_package("admin")
    async with await create_project(tmp_path, base) as project:
        workspace, head = await prepare_change(project, {"admin/index.js": "1"}, projects=["web"])
        suite = await check_for_regressions(workspace, project.base, head)
    assert suite.verdict == "untested"
    assert "cd ./admin" in suite.summary


async def test_check_for_regressions_reports_large_share_of_skipped_tests(tmp_path):
    skipped = "for (const n of 'abc') require('node:test')(n, {skip: 'needs Redis'}, () => {})"
    base = build_package("web") | {"web/cache.test.js": skipped}
    async with await create_project(tmp_path, base) as project:
        workspace, head = await prepare_change(project, {"web/index.js": "1"})
        suite = await check_for_regressions(workspace, project.base, head)
    assert "75% of the tests were skipped, 3 of them with the reason `needs Redis`" in suite.summary


async def test_check_for_regressions_python_projects_have_separate_environments(tmp_path):
    test = (
        "import importlib.util\ndef test_six(): assert bool(importlib.util.find_spec('six')) == {}"
    )
    base = {
        "a/requirements.txt": "six",
        "a/tests/test_a.py": test.format(True),
        "b/requirements.txt": "pycodestyle",
        "b/tests/test_b.py": f"import pycodestyle\n{test.format(False)}",
    }
    with serve_package_index() as index:
        async with ProjectFixture(tmp_path, base, index.build_sandbox_settings()) as project:
            workspace, head = await prepare_change(project, {"Makefile": ""})
            suite = await check_for_regressions(workspace, project.base, head)
    assert suite.after.cases == {
        "a/tests/test_a.py::test_six": "passed",
        "b/tests/test_b.py::test_six": "passed",
    }


async def test_run_tests_long_output_keeps_failure_in_middle(tmp_path):
    test = """
        const test = require('node:test')
        for (let n = 0; n < 600; n++)
          test(`a test with a rather long name, which fills the output ${n}`, () => {
            if (n == 300) throw Error('wrong total')
          })
    """
    async with await create_project(
        tmp_path, build_package("web") | {"web/a.test.js": test}
    ) as project:
        workspace = await project.open_workspace(test="node --test web/a.test.js; seq 9000")
        run = await workspace.run_tests(project.base)
    assert "wrong total" in run.output
    assert "the output 100" not in run.output
