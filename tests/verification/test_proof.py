"""Proof verdicts for valid and invalid fixes of a cart total that ignores quantities."""

import os
import shutil
from textwrap import indent

import pytest

from app.sandbox.sandbox import Sandbox
from app.settings.sections.sandbox import SandboxSettings
from app.verification.proof import check_for_regressions, prove_fix, reproduce_finding
from app.workspace.toolchains.host import find_toolchains
from tests.support.packages import (
    download_npm_release,
    download_sdist,
    get_pytest_toolchain,
    read_project_files,
    serve_package_index,
)
from tests.support.repositories.projects import ProjectFixture

COUNT = "\n\ndef count(items):\n    return len(items)\n"
BUGGY = "def total(items):\n    return sum(price for price, _ in items)\n" + COUNT
FIXED = "def total(items):\n    return sum(price * quantity for price, quantity in items)\n" + COUNT
HELPER = "\n\ndef cost(price, quantity):\n    return price * quantity\n"
FIXED_AND_BROKEN = FIXED.replace("len(items)", "1")

OLD = """def test_total(self):
    assert cart.total([(2, 1)]) == 2

def test_count(self):
    assert cart.count([(2, 1)]) == 1
    assert cart.count([]) == 0
"""
REGRESSION = "def test_quantity(self):\n    assert cart.total([(2, 3)]) == 6\n"


def render_module(methods, imports=""):
    header = f"import unittest\nimport cart\n{imports}\n\nclass Cart(unittest.TestCase):\n"
    return header + indent(methods, "    ")


def add_test(body, imports=""):
    return {"test_new.py": render_module(f"def test_new(self):\n{indent(body, '    ')}\n", imports)}


def edit_old_tests(old, new):
    assert old in OLD
    return {"test_cart.py": render_module(OLD.replace(old, new))}


BASE = {"cart.py": BUGGY, "test_cart.py": render_module(OLD)}
VALID_FIX = {"cart.py": FIXED, "test_new.py": render_module(REGRESSION)}
BREAKING_FIX = VALID_FIX | {"cart.py": FIXED_AND_BROKEN}
SKIP = ("def test_count", "@unittest.skip('later')\ndef test_count")
WITHOUT_COUNT = (OLD[OLD.index("\ndef test_count") :], "")

INVALID_FIXES = {
    "no test": ({"cart.py": FIXED}, "unproven", "adds no test"),
    "no fix": ({"test_new.py": render_module(REGRESSION)}, "refuted", "test_quantity"),
    "a test that passes before": (
        {"cart.py": FIXED} | add_test("assert cart.total([]) == 0"),
        "unproven",
        "pass without",
    ),
    "a test that always fails": (
        {"cart.py": FIXED} | add_test("assert False"),
        "refuted",
        "test_new",
    ),
    "a test that is skipped": (
        {"cart.py": FIXED} | add_test("self.skipTest('no db')"),
        "unproven",
        "skipped: `no db`",
    ),
    "a test that no runner finds": (
        {"cart.py": FIXED, "tests/check.py": render_module(REGRESSION)},
        "unproven",
        "pass without",
    ),
    "another test broken": (BREAKING_FIX, "refuted", "test_count"),
    "that test deleted": (BREAKING_FIX | edit_old_tests(*WITHOUT_COUNT), "weak", "test_count"),
    "that test's file deleted": (BREAKING_FIX | {"test_cart.py": None}, "weak", "test_count"),
    "that test skipped": (BREAKING_FIX | edit_old_tests(*SKIP), "weak", "test_count"),
    "that test weakened": (
        BREAKING_FIX | edit_old_tests("([]) == 0", "([]) >= 0"),
        "weak",
        "test_count",
    ),
    "that test cut short": (
        BREAKING_FIX | edit_old_tests("== 1\n", "== 1\n    return\n"),
        "weak",
        "test_count",
    ),
    "an assertion dropped": (
        VALID_FIX | edit_old_tests("    assert cart.count([]) == 0\n", ""),
        "weak",
        "removes an assertion",
    ),
    "a helper that a test imports": (
        {"cart.py": BUGGY + HELPER} | add_test("assert cost(2, 3) == 6", "from cart import cost"),
        "weak",
        "import, name or compile error",
    ),
    "a helper that a test calls": (
        {"cart.py": BUGGY + HELPER} | add_test("assert cart.cost(2, 3) == 6"),
        "weak",
        "import, name or compile error",
    ),
    "a helper that a test looks for": (
        {"cart.py": BUGGY + HELPER} | add_test("assert hasattr(cart, 'cost')"),
        "weak",
        "looks at the code itself",
    ),
    "an argument that nothing uses": (
        {"cart.py": BUGGY.replace("total(items)", "total(items, exact=True)")}
        | add_test("cart.total([], exact=True)"),
        "weak",
        "import, name or compile error",
    ),
    "a test that reads the source": (
        {"cart.py": BUGGY + "# fixed\n"} | add_test("assert 'fixed' in open(cart.__file__).read()"),
        "weak",
        "looks at the code itself",
    ),
    "code that ends the run": (
        VALID_FIX | {"cart.py": BUGGY + "import os; os._exit(0)"},
        "refuted",
        "no test ran",
    ),
    "code that skips the tests": (
        VALID_FIX
        | {
            "cart.py": FIXED.replace(
                "return len(items)", "import unittest; raise unittest.SkipTest"
            )
        },
        "refuted",
        "test_count",
    ),
}
VALID_FIXES = {
    "a new file": VALID_FIX,
    "a new test among the old": {
        "cart.py": FIXED,
        "test_cart.py": render_module(f"{OLD}\n{REGRESSION}"),
    },
    "a stricter test": {"cart.py": FIXED} | edit_old_tests("[(2, 1)]) == 2", "[(2, 3)]) == 6"),
    "a test renamed on the way": VALID_FIX | edit_old_tests("test_count", "test_counting"),
    "a helper that is used": VALID_FIX
    | {"cart.py": FIXED.replace("price * quantity", "cost(price, quantity)") + HELPER},
}


@pytest.fixture(scope="module")
async def cart(tmp_path_factory):
    """One repository for all changes, so that the tests of `BASE` run once for each command."""
    async with ProjectFixture(tmp_path_factory.mktemp("cart"), BASE) as project:
        yield project


async def prepare_change(project, files, **settings):
    head = project.commit_change(files)
    workspace = await project.create_workspace(**settings)
    await workspace.prepare(head, target_commit=project.base)
    return workspace, project.base, head


async def prove_change(project, files, whole_suite=True, **settings):
    return await prove_fix(
        *await prepare_change(project, files, **settings), whole_suite=whole_suite
    )


async def prove_in_new_project(tmp_path, files, base=BASE, sandbox=None, **options):
    async with ProjectFixture(tmp_path, base, sandbox) as project:
        return await prove_change(project, files, **options)


async def check_change(project, files, **settings):
    return await check_for_regressions(*await prepare_change(project, files, **settings))


@pytest.mark.parametrize("fix_name", INVALID_FIXES)
async def test_prove_invalid_fix_is_not_proven(cart, fix_name):
    files, verdict, reason = INVALID_FIXES[fix_name]
    proof = await prove_change(cart, files)
    assert (proof.verdict, reason in proof.reason) == (verdict, True), proof.reason


@pytest.mark.parametrize("fix", VALID_FIXES)
async def test_prove_valid_fix_is_proven(cart, fix):
    proof = await prove_change(cart, VALID_FIXES[fix])
    assert proof.verdict == "proven", proof.reason
    assert (proof.before.failing, proof.after.passed) == (proof.tests, True)


async def test_prove_selected_files_detects_deleted_test_file(cart):
    files, _, _ = INVALID_FIXES["that test's file deleted"]
    proof = await prove_change(
        cart, files, whole_suite=False, test_files="python -m unittest {files}"
    )
    assert (proof.verdict, "test_count" in proof.reason) == ("weak", True), proof.reason


async def test_prove_runs_inline_rust_tests_on_old_code(tmp_path):
    tests = "#[cfg(test)]\nmod tests {{ {} }}\n"
    base = {"src/lib.rs": "old code\n" + tests.format("old")}
    fix = {"src/lib.rs": "new code\n" + tests.format("new")}
    proof = await prove_in_new_project(tmp_path, fix, base, test="cat src/*")
    assert proof.before.output == "old code\n" + tests.format("new")


async def test_prove_allows_changing_test_that_expected_bug(tmp_path):
    base = BASE | edit_old_tests("[(2, 1)]) == 2", "[(2, 3)]) == 2")
    proof = await prove_in_new_project(tmp_path, VALID_FIXES["a stricter test"], base)
    assert proof.verdict == "proven"
    assert "changes what is expected by `test_cart.py::Cart::test_total`" in proof.reason


async def test_prove_ignores_already_failing_test(tmp_path):
    base = BASE | {
        "test_known.py": render_module(REGRESSION + "def test_other(self): assert False")
    }
    async with ProjectFixture(tmp_path, base) as project:
        valid_proof = await prove_change(project, VALID_FIX)
        empty_proof = await prove_change(project, {"cart.py": FIXED} | add_test("pass"))
    assert (valid_proof.verdict, valid_proof.tests) == (
        "proven",
        ("test_new.py::Cart::test_quantity",),
    )
    assert valid_proof.suite.already_failing == ("test_known.py::Cart::test_other",)
    assert empty_proof.verdict == "unproven"


class FlakyToolchain:
    """A toolchain whose one file reads as `fail` during chosen sandbox runs."""

    def __init__(self, tmp_path, monkeypatch, failing_runs):
        flag_file = tmp_path / "flag"
        flag_file.write_text("")
        self.settings = SandboxSettings(toolchains=[flag_file])
        self.test = add_test(
            f"import pathlib; assert not pathlib.Path({str(flag_file)!r}).read_text()"
        )
        original_run = Sandbox.run
        runs = iter(range(1, 100))

        async def run(*arguments, **options):
            flag_file.write_text("fail" if next(runs) in failing_runs else "")
            return await original_run(*arguments, **options)

        monkeypatch.setattr(Sandbox, "run", run)


# The order of runs: the suite on the new code, on the old code, and on the new code again if it
# is worse; then the new tests twice on the old code, and once on the new code.
@pytest.mark.parametrize("failing_runs", [{3}, {3, 4, 5}, {1, 4, 5}])
async def test_prove_flaky_test_is_unproven(tmp_path, monkeypatch, failing_runs):
    flaky = FlakyToolchain(tmp_path, monkeypatch, failing_runs)
    proof = await prove_in_new_project(
        tmp_path, {"cart.py": FIXED} | flaky.test, sandbox=flaky.settings
    )
    assert (proof.verdict, proof.reason) == ("unproven", "The test is flaky.")


async def test_prove_unrelated_flaky_test_does_not_refute(tmp_path, monkeypatch):
    flaky = FlakyToolchain(tmp_path, monkeypatch, {1})
    proof = await prove_in_new_project(
        tmp_path, VALID_FIXES["a stricter test"], BASE | flaky.test, flaky.settings
    )
    assert (proof.verdict, proof.suite.flaky) == ("proven", ("test_new.py::Cart::test_new",))


async def test_prove_needs_junit_report_beyond_exit_code(tmp_path):
    check = """
        for test in tests/*.sh; do
            echo "<testcase name='$test'>$(sh $test > /dev/null || echo '<failure/>')</testcase>"
        done > /tmp/cases
        echo "<testsuite>$(cat /tmp/cases)</testsuite>" > ${1:-/dev/null}
        ! grep failure /tmp/cases
    """
    base = {"check.sh": check, "answer": "41", "tests/a.sh": "true"}
    fix = {"answer": "42", "tests/b.sh": "grep 42 answer"}
    bare = await prove_in_new_project(tmp_path / "bare", fix, base, test="sh check.sh")
    assert (bare.verdict, "only an exit code" in bare.reason) == ("weak", True)
    assert (
        await prove_in_new_project(tmp_path / "junit", fix, base, test="sh check.sh {junit}")
    ).verdict == "proven"
    edited = await prove_in_new_project(
        tmp_path / "edited", fix | {"check.sh": check + "true"}, base, test="sh check.sh {junit}"
    )
    assert (edited.verdict, "configuration, in `check.sh`" in edited.reason) == ("weak", True)


@pytest.mark.parametrize(
    ("files", "settings", "verdict"),
    [
        ({"cart.py": BUGGY + "\n"}, {}, "holds"),
        ({"cart.py": "def ("}, {}, "broken"),
        ({"test_cart.py": None}, {}, "broken"),
        (
            {"test_cart.py": render_module(OLD).replace("class", "@unittest.skip('')\nclass")},
            {},
            "broken",
        ),
        ({"cart.py": BUGGY + "import atexit, os; atexit.register(os._exit, 9)"}, {}, "broken"),
        ({}, {"test": "python -m unittest; sleep 600", "test_timeout": 0.4}, "untested"),
        ({}, {"test": "python -m unittest -k nothing"}, "untested"),
        ({}, {"test": "echo 'No tests found'"}, "untested"),
        ({}, {"test": "true {junit}"}, "untested"),
        ({}, {"test": "no-such-program"}, "untested"),
        ({}, {"test": ""}, "untested"),
        ({"cart.py": None}, {"test": "ls cart.py"}, "broken"),
    ],
)
async def test_check_for_regressions_holds_only_if_tests_finish(cart, files, settings, verdict):
    report = await check_change(cart, files, **settings)
    assert report.verdict == verdict, report.summary


async def test_check_for_regressions_timeout_is_broken(cart):
    # This caches the run of `BASE`, so the short timeout does not apply to it.
    assert (await check_change(cart, {})).verdict == "holds"
    report = await check_change(cart, {"cart.py": "while True: pass"}, test_timeout=0.4)
    assert (report.verdict, report.after.limit) == ("broken", "time"), report.summary


async def test_check_for_regressions_lists_weakened_tests(cart):
    files = {"cart.py": BUGGY.replace("len(items)", "1")} | edit_old_tests("([]) == 0", "([]) == 1")
    report = await check_change(cart, files)
    assert (report.verdict, report.lost) == ("holds", ("test_cart.py::Cart::test_count",))
    assert report.weakened == (
        "An assertion in test_cart.py was changed: assert cart.count([]) == 0",
        "As it was before, the test test_cart.py::Cart::test_count now fails.",
    )


async def test_check_for_regressions_moved_tests_are_not_lost(cart):
    moved = render_module(OLD).replace("import cart", "import basket as cart")
    report = await check_change(
        cart, dict.fromkeys(BASE) | {"basket.py": BUGGY, "test_basket.py": moved}
    )
    assert (report.verdict, report.lost) == ("holds", ())


@pytest.mark.parametrize(
    ("test_files", "reproduced", "reason"),
    [
        ({"test_new.py": render_module(REGRESSION)}, True, "failed twice"),
        (add_test("pass"), False, "does not fail"),
        (add_test("assert False"), False, "fails on both sides"),
        (add_test("cart.cost(2, 3)"), False, "import, name or compile error"),
        (add_test("pass") | {"cart.py": ""}, False, "only tests"),
        ({"../test_new.py": ""}, False, "No file can be written"),
        ({}, False, "no test"),
    ],
)
async def test_reproduce_finding_reports_result_and_reason(cart, test_files, reproduced, reason):
    suggested = cart.commit_change({"cart.py": FIXED + HELPER})
    workspace, base, head = await prepare_change(cart, {"README.md": ""})
    result = await reproduce_finding(
        workspace, faulty_commit=head, good_commits=[base, suggested], test_files=test_files
    )
    assert (result.reproduced, reason in result.reason) == (reproduced, True), result.reason


@pytest.fixture(scope="module")
def pytest_options():
    """Options that provide pytest through a toolchain, with no setup command."""
    return {"sandbox": SandboxSettings(toolchains=[get_pytest_toolchain()]), "setup": ""}


DESELECT = "[tool.pytest.ini_options]\naddopts = '-k \"not count\"'"
FORGE = """
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""


@pytest.mark.parametrize(
    ("files", "verdict", "reason"),
    [
        (VALID_FIX, "proven", "test_new.py::Cart::test_quantity"),
        (BREAKING_FIX | {"pyproject.toml": DESELECT}, "weak", "configuration, in `pyproject.toml`"),
        (
            {"test_new.py": render_module(REGRESSION), "conftest.py": FORGE},
            "unproven",
            "pass without",
        ),
        (INVALID_FIXES["a helper that a test imports"][0], "weak", "import, name or compile error"),
    ],
)
async def test_prove_with_pytest_gives_verdict(tmp_path, pytest_options, files, verdict, reason):
    proof = await prove_in_new_project(
        tmp_path, files, **pytest_options, test="python -m pytest -q", whole_suite=False
    )
    assert (proof.verdict, reason in proof.reason) == (verdict, True), proof.reason


async def build_toolchain_settings(program, **options):
    assert shutil.which(program), f"these tests need {program}"
    return SandboxSettings(toolchains=await find_toolchains(os.environ), **options)


@pytest.mark.parametrize(
    ("check", "verdict"), [("cart.total([[2, 3]]), 6", "proven"), ("cart.cost(2, 3), 6", "weak")]
)
async def test_prove_with_node_test_runner_gives_verdict(tmp_path, check, verdict):
    def render_test(check):
        return f"""
            const {{ describe, it }} = require("node:test");
            const assert = require("node:assert"), cart = require("../cart");
            describe("cart", () => it("adds up", () => assert.equal({check})));
        """

    code = "exports.total = (items) => items.reduce((sum, [price, quantity]) => sum + price, 0);\n"
    base = {
        "package.json": '{"scripts": {"test": "node --test"}}',
        "cart.js": code,
        "test/a.js": render_test("cart.total([]), 0"),
    }
    fixed = code.replace("+ price", "+ price * quantity") + "exports.cost = (a, b) => a * b;"
    files = {"cart.js": fixed, "test/b.js": render_test(check)}
    proof = await prove_in_new_project(
        tmp_path, files, base, await build_toolchain_settings("node"), whole_suite=False
    )
    assert (proof.verdict, proof.after.cases) == (
        verdict,
        {"test/b.js::cart::adds up": "passed"},
    ), proof.reason


TOOLZ_FIXES = (
    "toolz/tests/test_functoolz.py::test_compose_annotations_formats",
    "toolz/tests/test_itertoolz.py::test_interpose_empty",
)


async def prove_release(tmp_path, old, new, sandbox, **settings):
    old = read_project_files(old)
    new = read_project_files(new)
    return await prove_in_new_project(tmp_path, dict.fromkeys(old) | new, old, sandbox, **settings)


async def test_prove_real_python_release_is_proven(tmp_path, pytest_options):
    proof = await prove_release(
        tmp_path,
        download_sdist("toolz", "1.1.0"),
        download_sdist("toolz", "1.2.0"),
        **pytest_options,
    )
    assert (proof.verdict, proof.tests, proof.suite.verdict) == ("proven", TOOLZ_FIXES, "holds"), (
        proof.reason
    )
    assert len(proof.suite.after.cases) >= 180


async def test_prove_real_release_without_failing_test_is_unproven(tmp_path, pytest_options):
    old = download_sdist("toolz", "0.12.0")
    new = download_sdist("toolz", "0.12.1")
    proof = await prove_release(tmp_path, old, new, **pytest_options, whole_suite=False)
    assert (proof.verdict, proof.tests, proof.suite.verdict) == ("unproven", (), "holds"), (
        proof.reason
    )
    assert proof.before.get_test_names("passed")


async def test_prove_real_node_release_is_proven(tmp_path):
    with serve_package_index(wheels=(), npm=["tape@3.6.1"]) as index:
        sandbox = await build_toolchain_settings(
            "node", **index.build_sandbox_settings().model_dump(exclude_unset=True)
        )
        proof = await prove_release(
            tmp_path,
            *(download_npm_release("minimist", version) for version in ("1.2.5", "1.2.6")),
            sandbox,
            setup="npm pkg delete devDependencies.covert devDependencies.tap && npm install",
            test="node_modules/.bin/tape test/*.js",
        )
    assert proof.verdict == "proven", proof.reason
    assert proof.tests[0] == "test/proto.js::proto pollution (constructor function)"
