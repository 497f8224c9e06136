"""JavaScript test runners, run for real, report each test however they are started."""

import json
import os

import pytest

from app.settings.sections.sandbox import SandboxSettings
from app.workspace.toolchains.host import find_toolchains
from tests.support.packages import get_npm_toolchain
from tests.support.repositories.git import Symlink
from tests.support.repositories.projects import ProjectFixture

PACKAGES = (
    "ava@8.6.1",
    "borp@1.0.1",
    "bun@1.5.0",
    "c8@12.0.0",
    "cross-env@10.1.0",
    "jasmine@7.1.0",
    "jest@30.5.2",
    "mocha@12.0.3",
    "npm-run-all2@9.1.0",
    "pnpm@12.32.0",
    "tap@21.8.2",
    "tape@5.12.0",
    "tsx@4.23.18",
    "vitest@5.1.2",
)
IMPORTS = 'import assert from "node:assert"; import * as cart from "../cart.js";'
# The failure comes first, so that a runner which stops at it loses the other tests.
SUITE = """
describe("cart", () => {
  it("totals", () => { assert.equal(cart.total(), 4); });
  it("adds", () => { assert.ok(true); });
  it("lacks", () => { cart.missing(); });
  SKIP("waits", () => {});
});
"""
EXPECTED_STATUSES = {"totals": "failed", "adds": "passed", "lacks": "error", "waits": "skipped"}
TAP_SUITE = """
test("cart", async (cartTest) => {
  cartTest.test("totals", async (t) => { t.ok(true); t.equal(cart.total(), 4); t.fail(); });
  cartTest.test("adds", async (t) => t.ok(true));
  cartTest.test("lacks", async () => cart.missing());
  cartTest.test("waits", { skip: true }, async () => {});
});
"""


def build_suite(imports="", skip="it.skip"):
    return IMPORTS + imports + SUITE.replace("SKIP", skip)


def build_package(**scripts):
    return json.dumps({"type": "module", "scripts": scripts})


FILES = {
    "package.json": build_package(
        lint="node -e 0",
        unit="mocha --bail -R dot mocha/cart.test.js",
        chain="mocha mocha/cart.test.js && mocha mocha/other.js",
    ),
    "cart.js": "export const total = () => 3; export const discount = (item) => item.rate();",
    "mocha/bug.test.js": IMPORTS + 'it("discounts", () => cart.discount({}));',
    "mocha/cart.test.js": build_suite(),
    "mocha/other.js": 'it("passes", () => {});',
    "mocha/exit.js": 'it("passes", () => {}); it("exits", () => process.exit(0));',
    "mocha/nested.js": """
        import assert from "node:assert";
        import { spawnSync } from "node:child_process";
        it("starts Mocha", function () {
          this.timeout(0);
          assert.equal(spawnSync("mocha", ["mocha/cart.test.js"]).status, 2);
        });
    """,
    "jest/cart.test.js": build_suite(),
    "jest/broken.test.js": 'import "./missing.js";',
    "vitest/cart.test.js": build_suite('import { describe, it } from "vitest";'),
    "vitest/broken.test.js": 'import "./missing.js";',
    "jasmine/cart.test.js": build_suite(skip="xit"),
    "node/cart.test.js": build_suite('import { describe, it } from "node:test";'),
    "node/broken.test.js": 'import "./missing.js";',
    "bun/cart.test.js": build_suite('import { describe, it } from "bun:test";'),
    "bun/broken.test.js": 'import "./missing.js";',
    "tap/cart.test.js": IMPORTS + 'import { test } from "tap";' + TAP_SUITE,
    "tap/broken.js": 'import "./missing.js";',
    "tape/cart.test.js": IMPORTS + 'import test from "tape";' + TAP_SUITE,
    "tape/crash.js": """
        import test from "tape";
        test("throws", () => JSON.parse("[]").at(0).price);
        test("is not reached", (t) => t.end());
    """,
    "ava/cart.test.js": IMPORTS
    + """
        import test from "ava";
        test.serial("totals", (t) => t.is(cart.total(), 4));
        test.serial("adds", (t) => t.pass());
        test.serial("lacks", () => cart.missing());
        test.skip("waits", () => {});
    """,
    "ava/broken.js": 'import "./missing.js";',
    "spawn.js": """
        import { spawnSync } from "node:child_process";
        process.exitCode = spawnSync("mocha", [process.argv[2]]).status;
    """,
    "pnpm-workspace.yaml": "packages: [packages/*]\nverifyDepsBeforeRun: false",
    "packages/a/package.json": build_package(test="mocha a.js"),
    "packages/a/a.js": 'it("fails", () => { throw new Error("wrong"); });',
    "packages/b/package.json": build_package(test="mocha b.js"),
    "packages/b/b.js": 'it("passes", () => {});',
}
JEST = "cross-env NODE_OPTIONS=--experimental-vm-modules jest"
TAP = "tap --disable-coverage --timeout=0"


@pytest.fixture(scope="module")
async def project(tmp_path_factory):
    toolchain = get_npm_toolchain(*PACKAGES)
    # Runners write caches to node_modules/, so only its entries are links.
    package_paths = [f"node_modules/{pin.partition('@')[0]}" for pin in (".bin", *PACKAGES)]
    files = FILES | {path: Symlink(toolchain / path) for path in package_paths}
    sandbox = SandboxSettings(toolchains=[toolchain, *await find_toolchains(os.environ)])
    async with ProjectFixture(tmp_path_factory.mktemp("runners"), files, sandbox) as project:
        yield project


async def run_command(project, command):
    workspace = await project.create_workspace(setup="", test=command)
    await workspace.prepare(project.base, target_commit=project.base)
    return await workspace.run_tests(project.base)


def get_expected_cases(scope, **other_cases):
    return {f"{scope}::{name}": status for name, status in EXPECTED_STATUSES.items()} | other_cases


@pytest.mark.parametrize(
    ("command", "scope", "other_cases"),
    [
        ("c8 mocha --bail -R dot mocha/cart.test.js", "mocha/cart.test.js::cart", {}),
        ("mocha --parallel --jobs 2 mocha/cart.test.js", "mocha/cart.test.js::cart", {}),
        ("run-s lint unit", "mocha/cart.test.js::cart", {}),
        (
            f"{JEST} --bail --reporters=summary -i --roots jest",
            "jest/cart.test.js::cart",
            {"jest/broken.test.js": "error"},
        ),
        (
            "npx vitest --bail 1 --reporter=dot --dir vitest",
            "vitest/cart.test.js::cart",
            {"vitest/broken.test.js": "error"},
        ),
        ("jasmine jasmine/cart.test.js", "jasmine/cart.test.js::cart", {}),
        (
            "node --test --test-reporter=dot node/*.js",
            "node/cart.test.js::cart",
            {"node/broken.test.js": "error"},
        ),
        ("node node/cart.test.js", "node/cart.test.js::cart", {}),
        ("tsx --test node/cart.test.js", "node/cart.test.js::cart", {}),
        ("borp --timeout 600000 node/cart.test.js", "node/cart.test.js::cart", {}),
        ("bun test --bail ./bun", "bun/cart.test.js::cart", {"bun/broken.test.js": "error"}),
        (f"{TAP} -R dot tap/*.js", "tap/cart.test.js::cart", {"tap/broken.js": "error"}),
        (
            "tape tape/cart.test.js | cat",
            "tape/cart.test.js::cart",
            {"tape/cart.test.js::cart": "passed"},
        ),
        ("ava --fail-fast --timeout=10m ava/*.js", "ava/cart.test.js", {"ava/broken.js": "error"}),
    ],
)
async def test_run_node_runner_reports_each_test(project, command, scope, other_cases):
    run = await run_command(project, command)
    assert run.cases == get_expected_cases(scope, **other_cases), run.output
    assert all(step.is_conclusive for step in run.steps), run.steps


@pytest.mark.parametrize("command", ["pnpm run chain", "bun run chain"])
async def test_run_package_script_continues_after_failing_runner(project, command):
    run = await run_command(project, command)
    assert [step.state for step in run.steps] == ["tests_failed", "passed"], run.output


async def test_run_recursive_script_reports_every_package(project):
    run = await run_command(project, "pnpm --recursive --workspace-concurrency=1 test")
    expected = {"packages/a/a.js::fails": "failed", "packages/b/b.js::passes": "passed"}
    assert run.cases == expected, run.output


async def test_run_type_error_in_project_code_is_a_failure(project):
    run = await run_command(project, "mocha mocha/bug.test.js")
    assert run.cases == {"mocha/bug.test.js::discounts": "failed"}, run.output


@pytest.mark.parametrize(("assignment", "exit_code"), [("", 0), ("NO_COLOR=1", 1)])
async def test_run_has_only_the_projects_terminal_variables(project, assignment, exit_code):
    script = "process.exit(process.env.TERM || process.env.NO_COLOR ? 1 : 0)"
    run = await run_command(project, f"{assignment} node -e '{script}'")
    assert run.exit_code == exit_code, run.output


async def test_run_runner_started_by_test_is_not_reported(project):
    run = await run_command(project, "mocha mocha/nested.js")
    assert run.cases == {"mocha/nested.js::starts Mocha": "passed"}, run.output


@pytest.mark.parametrize(
    ("command", "test", "status", "state"),
    [
        ("node spawn.js mocha/other.js", "mocha/other.js::passes", "passed", "passed"),
        (
            "node spawn.js mocha/cart.test.js",
            "mocha/cart.test.js::cart::totals",
            "failed",
            "incomplete",
        ),
        ("mocha mocha/exit.js", "mocha/exit.js::passes", "passed", "incomplete"),
        ("node tape/crash.js", "tape/crash.js::throws", "failed", "incomplete"),
    ],
)
async def test_run_is_incomplete_only_if_tests_may_be_left(project, command, test, status, state):
    run = await run_command(project, command)
    assert run.cases[test] == status, run.output
    assert [step.state for step in run.steps] == [state]
