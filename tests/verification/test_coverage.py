"""Coverage of changed lines, measured on real runners in the sandbox."""

import json
import os

import pytest

from app.settings.sections.sandbox import SandboxSettings
from app.verification.pipeline import verify_change
from app.workspace.toolchains.host import find_toolchains
from tests.support.repositories.projects import ProjectFixture

PYTHON = "/run/janitor/bin/python3"  # The service's, which has `sys.monitoring`.
PYTHON_CART = '''
    def total(prices):
        """The sum."""
        return sum(prices)


    def shipping(amount):
        if amount >= 5000:
            return 0
        return 495
'''
# Lines 3 and 6 are comments, and no test reaches the statement on lines 11 to 13.
CHANGED_PYTHON_CART = '''
    def total(prices):
        """The sum of the prices."""
        # In cents.
        return sum(
            list(prices),
            # From zero.
        )

    def shipping(amount):
        if 5000 <= amount:
            return min(
                0,
            )
        return 495
'''
PYTHON_FILES = {
    "cart.py": PYTHON_CART,
    "test_cart.py": """
        import unittest
        import cart

        class CartTest(unittest.TestCase):
            def test_total(self):
                self.assertEqual(cart.total([1, 2]) + cart.shipping(1), 498)
    """,
}
NODE_CART = """
    function total(prices) {
      return prices.reduce((a, b) => a + b, 0);
    }
    function shipping(amount) {
      if (amount >= 5000) {
        return 0;
      }
      return 495;
    }
    const tax = (amount) => amount / 5;
    module.exports = { total, shipping, tax };
"""
CHANGED_NODE_CART = """
    function total(prices) {
      /* In cents: €. */
      return prices.reduce((sum, price) => sum + price, 0);
    }
    function shipping(amount) {
      if (5000 <= amount) {
        return 0 * amount;
      }
      return 495;
    }
    const tax = (amount) => amount * 0.2;
    module.exports = { total, shipping, tax };
"""
NODE_TEST = """
    const cart = require("./cart.js");
    require("node:test")("total", () => {
      require("node:assert").equal(cart.total([1, 2]) + cart.shipping(1), 498);
    });
"""


@pytest.fixture
async def node():
    return SandboxSettings(toolchains=await find_toolchains(os.environ))


async def verify(tmp_path, files, changes, sandbox=None, **settings):
    async with ProjectFixture(tmp_path, files, sandbox) as project:
        head = project.commit_change(changes)
        workspace = await project.create_workspace(setup="", **settings)
        await workspace.prepare(head, target_commit=project.base)
        return await verify_change(workspace, project.base, head)


def list_uncovered(report):
    assert report.uncovered is not None, report.coverage.unknown
    return [f"{line.path}:{line.line}" for line in report.uncovered]


@pytest.mark.parametrize("test", ["python3 -m unittest", f"PYTHONPATH=. {PYTHON} -m unittest"])
async def test_python_coverage_lists_only_statements_that_did_not_run(tmp_path, test):
    changes = {"cart.py": CHANGED_PYTHON_CART, "unused.py": "# Nothing imports it.\nLIMIT = 1\n"}

    report = await verify(tmp_path, PYTHON_FILES, changes, test=test)

    assert report.verdict == "passed"
    assert list_uncovered(report) == ["cart.py:11", "cart.py:12", "unused.py:2"]
    assert report.coverage.line_count == 6


async def test_python_coverage_keeps_project_sitecustomize(tmp_path):
    files = PYTHON_FILES | {"site/sitecustomize.py": "import builtins\nbuiltins.IS_SET = True\n"}
    test = "PYTHONPATH=site python3 -c 'import cart; cart.total([IS_SET])'"

    report = await verify(tmp_path, files, {"cart.py": CHANGED_PYTHON_CART}, test=test)

    assert report.verdict == "passed"
    assert list_uncovered(report) == ["cart.py:10", "cart.py:11", "cart.py:12"]


async def test_python_coverage_without_monitoring_uses_trace_function(tmp_path):
    hook = "/run/janitor/reporters/coverage"
    program = (
        "import sys, threading; del sys.monitoring; "
        f"sys.path.insert(0, '{hook}'); import sitecustomize"
    )
    test = f'{PYTHON} -ES -c "{program}; import cart; cart.total([1]); cart.shipping(1)"'

    report = await verify(tmp_path, PYTHON_FILES, {"cart.py": CHANGED_PYTHON_CART}, test=test)

    assert list_uncovered(report) == ["cart.py:11", "cart.py:12"]


async def test_coverage_of_unmeasured_process_is_unknown(tmp_path):
    changes = {"cart.py": CHANGED_PYTHON_CART}

    report = await verify(tmp_path, PYTHON_FILES, changes, test="python3 -E -m unittest")

    assert report.verdict == "passed"
    assert report.uncovered is None
    assert "no Python process" in report.coverage.unknown[0].cause


async def test_test_that_skips_itself_under_measurement_is_not_lost(tmp_path):
    skip = "@unittest.skipIf(__import__('sys').monitoring.get_tool(4), 'Traced.')"
    test_file = PYTHON_FILES["test_cart.py"].replace("class ", f"{skip}\n        class ")
    files = PYTHON_FILES | {"test_cart.py": test_file}

    report = await verify(
        tmp_path, files, {"cart.py": CHANGED_PYTHON_CART}, test=f"{PYTHON} -m unittest"
    )

    assert (report.verdict, report.suite.lost) == ("passed", ())


@pytest.mark.parametrize(
    "test",
    [
        "node --test",
        "node --test --experimental-test-coverage",
        "NODE_OPTIONS=--no-warnings NODE_V8_COVERAGE=/tmp/v8 node cart.test.js",
    ],
)
async def test_node_coverage_lists_only_lines_that_did_not_run(tmp_path, node, test):
    files = {"cart.js": NODE_CART, "cart.test.js": NODE_TEST}
    changes = {"cart.js": CHANGED_NODE_CART, "unused.js": "// Unused.\nexports.limit = 1;\n"}

    report = await verify(tmp_path, files, changes, node, test=test)

    assert report.verdict == "passed"
    assert list_uncovered(report) == ["cart.js:7", "cart.js:11", "unused.js:2"]


async def test_node_coverage_ignores_typescript_types(tmp_path, node):
    test = 'import { total } from "./cart.ts";\nif (total({ count: 1 }) !== 1) throw new Error();\n'
    cart = """
        export interface Cart {
          count: number;
        }
        export function total(cart: Cart): number {
          if (cart.count > 9) {
            return 9;
          }
          return cart.count;
        }
    """
    files = {"cart.ts": "export const total = () => 1;\n", "cart.test.ts": test}

    report = await verify(tmp_path, files, {"cart.ts": cart}, node, test="node cart.test.ts")

    assert list_uncovered(report) == ["cart.ts:6"]
    assert report.coverage.line_count == 4


@pytest.mark.parametrize("has_source_map", [True, False])
async def test_node_coverage_of_compiled_code_needs_source_map(tmp_path, node, has_source_map):
    # The build adds one line at the top. Each generated line maps to the next source line.
    source_map = {"version": 3, "sources": ["../src/cart.js"], "names": []}
    source_map["mappings"] = ";AAAA" + ";AACA" * 11
    footer = "//# sourceMappingURL=cart.js.map" if has_source_map else ""
    build = f"mkdir dist\n(echo; cat src/cart.js; echo '{footer}') > dist/cart.js\ncp *.map dist\n"
    files = {
        "src/cart.js": NODE_CART,
        "cart.js.map": json.dumps(source_map),
        "build": build,
        "cart.test.js": NODE_TEST.replace("./cart.js", "./dist/cart.js"),
    }
    changes = {"src/cart.js": CHANGED_NODE_CART}

    report = await verify(tmp_path, files, changes, node, test="sh build && node --test")

    if has_source_map:
        assert list_uncovered(report) == ["src/cart.js:7", "src/cart.js:11"]
    else:
        assert "`dist/cart.js`, which has no source map" in report.coverage.unknown[0].cause


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        (r"printf 'SF:cart.rb\nDA:1,1\nDA:2,0\nend_of_record\n' > {coverage}", ["cart.rb:2"]),
        ("echo nonsense > {coverage}", "lists no file"),
        ("true {coverage}", "is missing"),
        ("true", "only through `{coverage}`"),
    ],
)
async def test_coverage_of_other_language_comes_from_report(tmp_path, test, expected):
    changes = {"cart.rb": "def total\n  2\nend\n"}

    report = await verify(tmp_path, {"cart.rb": "def total\n  1\nend\n"}, changes, test=test)

    assert report.verdict == "passed"
    if isinstance(expected, list):
        assert list_uncovered(report) == expected
    else:
        assert expected in report.coverage.unknown[0].cause
