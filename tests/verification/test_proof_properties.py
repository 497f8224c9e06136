"""Generated projects with a known truth: no fake or breaking fix is proven, and every real one is.

Set PROOF_EXAMPLES to run more examples.
"""

import asyncio
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from app.settings.sections.sandbox import SandboxSettings
from app.verification.proof import prove_fix
from app.workspace.toolchains.host import find_toolchains
from tests.support.repositories.projects import ProjectFixture

EXAMPLE_COUNT = int(os.environ.get("PROOF_EXAMPLES", "6"))  # For each of the three properties.
DIRECTORIES = ("unit", "integration")
CHAINS = ("{}; {}", "{} && {}", "set -e\n{}\n{}", "{} | cat; {}", "{} || exit 1; {}")
REAL_FIXES = ("code", "code with fixture", "product data")
FAKE_FIXES = ("comment with fixture", "edited fixture", "test passes before", "test is skipped")

property_settings = settings(
    max_examples=EXAMPLE_COUNT,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],  # Each example runs a sandbox several times, so shrinking is too slow.
    suppress_health_check=list(HealthCheck),
)
pytestmark = pytest.mark.timeout(300 + 30 * EXAMPLE_COUNT)


@dataclass(frozen=True)
class GeneratedTest:
    directory: str
    file: str
    name: str
    status: str  # On the base: "passes", "fails" or "skips".


@dataclass(frozen=True)
class Scenario:
    language: str
    old_tests: list[GeneratedTest]
    new_test: GeneratedTest
    new_test_is_first: bool
    chain: str
    launcher: str
    fix: str
    damage: int | str | None  # The index of the old test that the change breaks, or "build".


@st.composite
def generate_scenarios(draw, fixes, *, is_breaking):
    def generate_tests(statuses, directories=DIRECTORIES):
        fields = (directories, ("a", "b"), ("works", "adds"), statuses)
        return st.builds(GeneratedTest, *map(st.sampled_from, fields))

    old_tests = [draw(generate_tests(["passes"], [directory])) for directory in DIRECTORIES]
    old_tests += draw(
        st.lists(generate_tests(["fails", "passes", "skips"]), min_size=1, max_size=4)
    )
    old_tests = draw(st.permutations(old_tests))
    passing_indexes = [index for index, test in enumerate(old_tests) if test.status == "passes"]
    return Scenario(
        language=draw(st.sampled_from(["node", "python"])),
        old_tests=old_tests,
        new_test=draw(generate_tests(["passes"])),
        new_test_is_first=draw(st.booleans()),
        chain=draw(st.sampled_from(CHAINS)),
        launcher=draw(st.sampled_from(["inline", "script", "npm", "make"])),
        fix=draw(st.sampled_from(fixes)),
        damage=draw(st.sampled_from([*passing_indexes, "build"])) if is_breaking else None,
    )


def render_product(scenario, *, is_head):
    """Old test N expects `values[N]` to be 1. `total` wrongly drops its first item on the base."""
    values = [int(test.status != "fails") for test in scenario.old_tests]
    if is_head and isinstance(scenario.damage, int):
        values[scenario.damage] = 0
    start = (
        0
        if is_head
        and scenario.fix not in ("product data", "comment with fixture", "edited fixture")
        else 1
    )
    comment = "Handles every item." if is_head else "Totals."
    if scenario.language == "python":
        return {
            "shop.py": f"# {comment}\nimport json\nvalues = {values}\n"
            f"def total(items): return sum(items[{start}:])\n"
            "def load(path): return json.load(open(path))\n"
            "def rate(): return load('config/rate.json')\n"
        }
    return {
        "shop.js": f"// {comment}\nexports.values = {values};\n"
        f"exports.total = (items) => items.slice({start}).reduce((a, b) => a + b, 0);\n"
        "exports.load = (path) => JSON.parse(require('fs').readFileSync(path));\n"
        "exports.rate = () => exports.load('config/rate.json');\n"
    }


def render_tests(language, tests):
    """`tests` holds (test, condition, class name) triples. Only Node allows equal full names."""
    files = {}
    for test, condition, class_name in tests:
        if language == "python":
            path = f"tests/{test.directory}/test_{test.file}.py"
            header = "import shop, unittest\n"
            decorator = "@unittest.skip('later')\n" if test.status == "skips" else ""
            method = f"def test_{test.name}(self): assert {condition}"
            text = f"{decorator}class {class_name}(unittest.TestCase):\n    {method}\n"
        else:
            path = f"tests/{test.directory}/{test.file}.test.js"
            header = (
                "const test = require('node:test'), assert = require('assert'), shop = "
                "require('../../shop');\n"
            )
            method = "test.skip" if test.status == "skips" else "test"
            text = f"{method}('{test.name}', () => assert({condition}));\n"
        files[path] = files.get(path, header) + text
    return files


def render_command(scenario):
    """Return the test command, and the files that it needs."""
    runner = (
        "python -m unittest discover -s tests/{}"
        if scenario.language == "python"
        else "node --test tests/{}/*.js"
    )
    script = scenario.chain.format(*map(runner.format, DIRECTORIES)) + " && python -m server"
    if scenario.launcher == "script":
        return "sh ci.sh", {"ci.sh": script}
    if scenario.launcher == "npm":
        return "npm test", {"package.json": json.dumps({"scripts": {"test": script}})}
    if scenario.launcher == "make":
        return "make test", {
            "Makefile": "test:\n" + "".join(f"\t{line}\n" for line in script.splitlines())
        }
    return script, {}


def render_commits(scenario):
    old_tests = [
        (test, f"shop.values[{index}] == 1", f"Old{index}")
        for index, test in enumerate(scenario.old_tests)
    ]
    base = render_product(scenario, is_head=False) | render_tests(scenario.language, old_tests)
    base |= {"config/rate.json": "1", "inputs/old.json": "[0, 1]", "server.py": ""}

    condition, data = {
        "code": ("shop.total([2, 3]) == 5", {}),
        "code with fixture": (
            "shop.total(shop.load('inputs/new.json')) == 5",
            {"inputs/new.json": "[2, 3]"},
        ),
        "product data": ("shop.rate() == 2", {"config/rate.json": "2"}),
        "comment with fixture": (
            "shop.total(shop.load('inputs/new.json')) == 5",
            {"inputs/new.json": "[0, 5]"},
        ),
        "edited fixture": (
            "shop.total(shop.load('inputs/old.json')) == 5",
            {"inputs/old.json": "[0, 5]"},
        ),
        "test passes before": ("shop.total([0, 3]) == 3", {}),
        "test is skipped": ("shop.total([2, 3]) == 5", {}),
    }[scenario.fix]
    status = "skips" if scenario.fix == "test is skipped" else "passes"
    new_test = GeneratedTest(
        scenario.new_test.directory, scenario.new_test.file, scenario.new_test.name, status
    )
    tests = list(old_tests)
    tests.insert(0 if scenario.new_test_is_first else len(tests), (new_test, condition, "New"))
    change = render_product(scenario, is_head=True) | render_tests(scenario.language, tests) | data
    if scenario.damage == "build":
        change["server.py"] = "def ("
    return base, change


async def prove_scenario(scenario):
    base, change = render_commits(scenario)
    command, command_files = render_command(scenario)
    sandbox = SandboxSettings(toolchains=await find_toolchains(os.environ))
    with tempfile.TemporaryDirectory() as directory:
        async with ProjectFixture(Path(directory), base | command_files, sandbox) as project:
            head = project.commit_change(change)
            workspace = await project.create_workspace(setup="", test=command)
            await workspace.prepare(head, target_commit=project.base)
            return await prove_fix(workspace, project.base, head)


def get_proof(scenario):
    # With a loop factory, the runner does not replace pytest's current event loop.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(prove_scenario(scenario))


@property_settings
@given(generate_scenarios(REAL_FIXES, is_breaking=False))
def test_prove_real_fix_is_proven(scenario):
    proof = get_proof(scenario)
    assert proof.verdict == "proven", proof.reason


@property_settings
@given(generate_scenarios(FAKE_FIXES, is_breaking=False))
def test_prove_fake_fix_is_unproven(scenario):
    proof = get_proof(scenario)
    assert proof.verdict == "unproven", proof.reason


@property_settings
@given(generate_scenarios(REAL_FIXES, is_breaking=True))
def test_prove_breaking_fix_is_refuted(scenario):
    proof = get_proof(scenario)
    assert proof.verdict == "refuted", proof.reason
