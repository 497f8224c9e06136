"""Changes whose right verdict needs more than one report, or more than the paths of their files."""

import json
import os
import shutil
import venv

import pytest

from app.domain.changes.diff import FileDiff
from app.settings.sections.sandbox import SandboxSettings
from app.verification.change_sides import is_test_data
from app.verification.comments import is_same_code
from app.verification.corrected_rows import has_same_inputs
from app.verification.proof import prove_fix
from app.workspace.toolchains.host import find_toolchains
from tests.support.packages import get_pytest_toolchain
from tests.support.repositories.projects import ProjectFixture

BUGGY = "def add(a, b): return a - b\n"
FIXED = "def add(a, b): return a + b\n"
OLD_TEST = "import calc\ndef test_zero(): assert calc.add(1, 0) == 1\n"
NEW_TEST = "import calc\ndef test_sum(): assert calc.add(1, 2) == 3\n"
BASE = {"calc.py": BUGGY, "tests/test_old.py": OLD_TEST}
FIX = {"calc.py": FIXED, "tests/test_new.py": NEW_TEST}


async def prove(tmp_path, base, change, *, toolchains=(), whole_suite=True, **settings):
    sandbox = SandboxSettings(
        toolchains=[*toolchains, get_pytest_toolchain(), *await find_toolchains(os.environ)]
    )
    async with ProjectFixture(tmp_path, base, sandbox) as project:
        head = project.commit_change(change)
        workspace = await project.create_workspace(**{"setup": "", **settings})
        await workspace.prepare(head, target_commit=project.base)
        return await prove_fix(workspace, project.base, head, whole_suite=whole_suite)


def assert_verdict(proof, expected_verdict, expected_text):
    assert proof.verdict == expected_verdict, proof.reason
    assert expected_text in proof.reason


async def test_prove_step_failing_on_both_sides_is_unknown(tmp_path):
    proof = await prove(tmp_path, BASE, FIX, test="python -c 'exit(4)'; python -m pytest")
    assert_verdict(proof, "unproven", "fails with exit code 4 and reports no failing test")


async def test_prove_build_step_behind_old_failure_refutes(tmp_path):
    base = BASE | {"server.py": "", "tests/test_network.py": "def test_network(): assert False"}
    proof = await prove(
        tmp_path, base, FIX | {"server.py": "def ("}, test="python -m pytest && python -m server"
    )
    assert_verdict(proof, "refuted", "breaks `python -m server`")


async def test_prove_missing_program_is_not_flaky(tmp_path):
    proof = await prove(
        tmp_path, BASE, FIX, test="python -m pytest", test_files="no-such-runner {files}"
    )
    assert_verdict(proof, "unproven", "was not found (exit code 127)")


async def test_prove_tests_under_python_directory_is_proven(tmp_path):
    base = {"calc.py": BUGGY, "python/tests/test_old.py": OLD_TEST}
    proof = await prove(tmp_path, base, {"calc.py": FIXED, "python/tests/test_new.py": NEW_TEST})
    assert_verdict(proof, "proven", "python/tests/test_new.py::test_sum")


@pytest.mark.parametrize("whole_suite", [True, False])
@pytest.mark.parametrize(
    ("prefix", "expected_reason"),
    [
        ("import pytest\npytest.importorskip('absent_extra')\n", "absent_extra"),
        ("import pytest\npytestmark = pytest.mark.skip(reason='needs a build')\n", "needs a build"),
    ],
)
async def test_prove_skipped_test_gives_skip_reason(tmp_path, prefix, expected_reason, whole_suite):
    proof = await prove(
        tmp_path, BASE, FIX | {"tests/test_new.py": prefix + NEW_TEST}, whole_suite=whole_suite
    )
    assert_verdict(proof, "unproven", "was skipped")
    assert expected_reason in proof.reason


@pytest.mark.parametrize("whole_suite", [True, False])
@pytest.mark.parametrize(
    "prefix",
    [
        "raise RuntimeError('settings are not configured')\n",
        (
            "import calc\ndef fail(*_): raise RuntimeError('settings are not configured')\n"
            "calc.add = fail\n"
        ),
    ],
)
async def test_prove_wrong_runner_is_untested_with_cause(tmp_path, prefix, whole_suite):
    base = BASE | {"tests/test_old.py": prefix + OLD_TEST}
    proof = await prove(
        tmp_path, base, FIX | {"tests/test_new.py": prefix + NEW_TEST}, whole_suite=whole_suite
    )
    assert_verdict(proof, "unproven", "settings are not configured")
    assert proof.suite.verdict == "untested"


def build_rows_test(rows):
    header = f"import calc, pytest\n@pytest.mark.parametrize('size, pages', {rows})\n"
    return {
        "tests/test_pages.py": header
        + "def test_pages(size, pages): assert calc.count(size) == pages\n"
    }


@pytest.mark.parametrize(
    ("new_rows", "expected_verdict"),
    [([(500, 1), (1090, 3)], "proven"), ([(500, 1), (1200, 3)], "weak")],
)
async def test_prove_changed_row_needs_same_inputs(tmp_path, new_rows, expected_verdict):
    base = {
        "calc.py": "def count(size): return size // 500",
        **build_rows_test([(500, 1), (1090, 2)]),
    }
    change = {"calc.py": "def count(size): return -(-size // 500)", **build_rows_test(new_rows)}
    assert_verdict(await prove(tmp_path, base, change), expected_verdict, "test_pages[1090-2]")


@pytest.mark.parametrize(
    ("old_name", "new_name", "expected"),
    [
        ("a.py::test[-5-2]", "a.py::test[-5--2]", True),
        ("a.py::test[5-2]", "a.py::test[-5-2]", False),
        ("a.py::test[add-1-2-3]", "a.py::test[add-9-9-18]", False),
        ("a.py::test[5-2]", "a.py::other[5-3]", False),
        ("a.js::rounds 1090 to 2", "a.js::rounds 1090 to 3", True),
        ("a.py::test_count", "a.py::test_total", False),
    ],
)
def test_has_same_inputs(old_name, new_name, expected):
    assert has_same_inputs(old_name, new_name) is expected


def build_node_project(directory, factor):
    test = (
        'require("node:test")("tax", () => require("node:assert").equal(require("./tax.js")(2), '
        "4));"
    )
    return {
        f"{directory}package.json": json.dumps({"scripts": {"test": "node --test"}}),
        f"{directory}tax.js": f"module.exports = (price) => price * {factor};",
        f"{directory}tax.test.js": test,
    }


@pytest.mark.parametrize(
    ("directory", "factor", "settings", "expected_verdict", "expected_text"),
    [
        ("", "3", {}, "refuted", "tax.test.js::tax"),
        ("web/", "3", {}, "refuted", "web/tax.test.js::tax"),
        ("web/", "(1 + 1)", {}, "proven", "test_sum"),
        (
            "",
            "3",
            {"test": "python -m pytest"},
            "unproven",
            "`npm test`, which `test` does not run",
        ),
        ("", "2", {"test": "python -m pytest"}, "proven", "test_sum"),
    ],
)
async def test_prove_second_suite_must_run_if_affected(
    tmp_path, directory, factor, settings, expected_verdict, expected_text
):
    base = BASE | build_node_project(directory, "2")
    proof = await prove(tmp_path, base, FIX | build_node_project(directory, factor), **settings)
    assert_verdict(proof, expected_verdict, expected_text)


async def test_prove_assertion_added_to_skipped_method_gives_skip_reason(tmp_path):
    test = (
        "import calc, pytest\nclass TestSum:\n    def test_zero(self): pass\n"
        "    def test_large(self):\n        pytest.skip('needs pytz')\n" + "        pass\n" * 10
    )
    base = BASE | {"tests/test_sum.py": test}
    change = {"calc.py": FIXED, "tests/test_sum.py": test + "        assert calc.add(1, 2) == 3\n"}
    assert_verdict(await prove(tmp_path, base, change), "unproven", "needs pytz")


async def test_prove_installed_copy_does_not_shadow_tree(tmp_path):
    environment = tmp_path / "venv"
    venv.create(environment, symlinks=True)
    [site_packages] = environment.glob("lib/python*/site-packages")
    (site_packages / "calc.py").write_text(FIXED)
    test = (
        "import calc, unittest\nclass Case(unittest.TestCase):\n    def test_it(self): assert {}\n"
    )
    base = {
        "backend/pyproject.toml": "",
        "backend/src/calc.py": BUGGY,
        "test_old.py": test.format("calc.add(1, 0)"),
    }
    change = {"backend/src/calc.py": FIXED, "test_new.py": test.format("calc.add(1, 2) == 3")}
    proof = await prove(tmp_path, base, change, toolchains=[environment])
    assert_verdict(proof, "proven", "test_new.py")


async def test_prove_product_module_in_test_directory_is_proven(tmp_path):
    base = BASE | {"calc.py": "from shop.test.maths import add", "shop/test/maths.py": BUGGY}
    proof = await prove(
        tmp_path, base, {"shop/test/maths.py": FIXED, "tests/test_new.py": NEW_TEST}
    )
    assert_verdict(proof, "proven", "test_sum")


async def test_prove_comment_only_change_is_not_proven(tmp_path):
    test = "import calc\ndef test_line(): assert calc.add.__code__.co_firstlineno == 2\n"
    proof = await prove(
        tmp_path, BASE, {"calc.py": f"# Fixed.\n{BUGGY}", "tests/test_new.py": test}
    )
    assert_verdict(proof, "unproven", "only comments and whitespace")


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs Cargo")
async def test_prove_same_test_name_in_two_crates_refutes(tmp_path):
    test = "#[test]\nfn works() {{ assert!({}::is_ready()); }}\n"
    base = {"Cargo.toml": '[workspace]\nresolver = "2"\nmembers = ["new", "old"]\n'}
    for crate, value in (("new", "true"), ("old", "false")):
        base[f"{crate}/Cargo.toml"] = (
            f'[package]\nname = "{crate}"\nedition = "2021"\n[lib]\ndoctest = false\ntest = false\n'
        )
        base[f"{crate}/src/lib.rs"] = f"pub fn is_ready() -> bool {{ {value} }}"
        base[f"{crate}/tests/it.rs"] = test.format(crate)
    proof = await prove(tmp_path, base, {"new/src/lib.rs": base["old/src/lib.rs"]})
    assert_verdict(proof, "refuted", "breaks `new/tests/it.rs::works`")


@pytest.mark.parametrize(
    ("path", "old_text", "new_text", "expected"),
    [
        ("a.py", "x = 1\n", "# One.\nx  =  1\n", True),
        ("a.py", "if x:\n  y()\nz()\n", "if x:\n  y()\n  z()\n", False),
        ("a.mjs", "f(a,b);\n", "/* Calls f. */\nf(a, b); // Done.\n", True),
        ("a.js", "f('http://a');\n", "f('http://b');\n", False),
        ("a.js", "f('a b');\n", "f('a  b');\n", False),
        ("a.js", "return\nx\n", "return x\n", False),
        ("a.go", "package a\n", "//go:build linux\npackage a\n", False),
        ("a.c", "#define A 1\n", "#define A 2\n", False),
        ("a.yml", "a:\n  b: 1\n", "# Settings.\na:\n  b: 1\n", True),
        ("a.yml", "a:\n  b: 1\n", "a:\nb: 1\n", False),
        ("a.txt", "a\n", "a\n\nb\n", False),
    ],
)
def test_is_same_code(path, old_text, new_text, expected):
    assert is_same_code(path, old_text, new_text) is expected


@pytest.mark.parametrize(
    ("path", "status", "product_code", "test_code", "expected"),
    [
        ("data/prices.txt", "added", "open(path)", "load('data/prices.txt')", True),
        ("data/prices.txt", "modified", "open(path)", "load('data/prices.txt')", True),
        ("prices.txt", "modified", "open(path)", "load('prices.txt')", True),
        ("inputs/a.txt", "added", "open(path)", "glob('inputs/*')", True),
        ("fixtures/a.txt", "modified", "open(path)", "load_all()", True),
        ("inputs/rates.json", "added", "open('rates.json')", "load('inputs/rates.json')", True),
        (
            "config/rates.json",
            "modified",
            "open('config/rates.json')",
            "load('config/rates.json')",
            False,
        ),
        ("shop/rates.json", "modified", "HERE / 'rates.json'", "get_rate()", False),
        ("locales/fr.json", "added", "f'locales/{name}.json'", "translate('fr')", False),
        ("views/mail.html", "modified", "Loader('views')", "render('mail.html')", False),
        ("shop/schema.sql", "modified", "load_by_convention()", "migrate()", False),
    ],
)
def test_is_test_data(path, status, product_code, test_code, expected):
    file = FileDiff(path, path, status, "100644", "100644", "", False, "", ())
    assert is_test_data(file, product_code, test_code, calls_product=True) is expected
