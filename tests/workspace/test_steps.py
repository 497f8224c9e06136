"""Test commands as steps: each has its own exit code and report."""

import json
import os

import pytest

from app.settings.sections.sandbox import SandboxSettings
from app.workspace.steps.runners import instrument_command
from app.workspace.steps.script import instrument_script
from app.workspace.toolchains.host import find_toolchains
from tests.support.packages import get_pytest_toolchain
from tests.support.repositories.git import Executable
from tests.support.repositories.projects import ProjectFixture

UNIT = "python -m unittest test_unit"
INTEGRATION = "python -m unittest test_integration"
PYTEST = "python -m pytest"
CHAIN = f"{UNIT} && {INTEGRATION}"
BOTH_RESULTS = {
    "test_unit.py::Case::test_it": "failed",
    "test_integration.py::Case::test_it": "passed",
}


def build_module(assertion):
    return (
        "import os, unittest\nclass Case(unittest.TestCase):\n"
        f"    def test_it(self): assert {assertion}\n"
    )


FILES = {
    "test_unit.py": build_module("False"),
    "test_integration.py": build_module("True"),
    "test_exit_code.py": build_module("os.system('npm run fail') != 0"),
    "backend/test_unit.py": build_module("True"),
    "package.json": json.dumps(
        {
            "scripts": {
                "chain": CHAIN,
                "hooked": UNIT,
                "posthooked": INTEGRATION,
                "fail": "node -e 'process.exit(1)'",
                "nested": "python -m unittest test_exit_code",
            }
        }
    ),
    "Makefile": "A := $(shell python -c 'exit(1)')\ntest: unit\n\t-rm missing\n"
    f"\t{INTEGRATION}\nunit:\n\t{UNIT}\n"
    "script:\n\t$(SHELL) ci.sh\n",
    "ci.sh": Executable(
        "#!/usr/bin/env bash\nset -eu\n"
        f'cd "$(dirname "${{BASH_SOURCE[0]}}")"\n{UNIT}\n{INTEGRATION}\n'
    ),
    "library.sh": 'run() { python -m pytest "$1"; }\n',
    "twice.py": f"import os\nos.system('{PYTEST} test_unit.py')\n"
    f"os.system('{PYTEST} test_integration.py')\n",
    "checked.py": f"import os\nassert not os.system('{PYTEST} test_unit.py')\n",
}


@pytest.fixture(scope="module")
async def project(tmp_path_factory):
    sandbox = SandboxSettings(
        toolchains=[get_pytest_toolchain(), *await find_toolchains(os.environ)]
    )
    async with ProjectFixture(tmp_path_factory.mktemp("steps"), FILES, sandbox) as project:
        yield project


async def run_command(project, command):
    workspace = await project.create_workspace(setup="", test=command)
    await workspace.prepare(project.base, target_commit=project.base)
    return await workspace.run_tests(project.base)


@pytest.mark.parametrize(
    "command",
    [
        f"{UNIT}; {INTEGRATION}",
        CHAIN,
        f"set -e\n{UNIT} | cat\n{INTEGRATION}",
        f"{UNIT} || exit 1; exec {INTEGRATION}",
        f"if {UNIT}; then env A=1 {INTEGRATION}; fi",
        f"sh -ec '{CHAIN}'",
        "for name in unit integration; do python -m pytest -xq test_$name.py || exit; done",
        ". ./library.sh; run test_unit.py; run test_integration.py",
        "python -m pytest test_unit.py --junitxml={junit} && "
        "python -m pytest test_integration.py --junitxml={junit}",
        "npm run chain",
        "npm run hooked",
        "make test",
        "make script",
        "./ci.sh",
        "python twice.py",
    ],
)
async def test_run_chained_command_reports_every_step(project, command):
    run = await run_command(project, command)
    assert run.cases == BOTH_RESULTS, run.output
    assert all(step.is_conclusive for step in run.steps), run.steps
    assert not run.passed


@pytest.mark.parametrize(
    ("command", "expected_states"),
    [
        (f"python -c 'exit(3)' && {INTEGRATION}", ["failed", "passed"]),
        (f"python -c 'exit(3)' | cat; {INTEGRATION}", ["failed", "passed"]),
        (f"cd missing && {UNIT}; {INTEGRATION}", ["passed", "not_run"]),
        (f"python -c 'exit(3)' || exit 1; {INTEGRATION}", ["failed", "not_run"]),
        (f"python -c 'exit(3)' || true; {INTEGRATION}", ["passed"]),
        (f"npm run fail || true; {INTEGRATION}", ["passed"]),
        (f"[ -d missing ] && {UNIT}; {INTEGRATION}", ["passed"]),
        ("npm run nested", ["passed"]),
        ("python checked.py", ["incomplete"]),
        ("python -c 'print(\"<testsuite\")' > {junit}", ["unreadable"]),
    ],
)
async def test_run_records_state_of_each_step(project, command, expected_states):
    run = await run_command(project, command)
    assert [step.state for step in run.steps] == expected_states, run.output


async def test_run_same_test_in_two_steps_keeps_both(project):
    run = await run_command(project, f"{UNIT}; {UNIT}; cd backend && python -m pytest test_unit.py")
    assert run.cases == {
        "test_unit.py::Case::test_it": "failed",
        "test_unit.py::Case::test_it (step 2)": "failed",
        "backend/test_unit.py::Case::test_it": "passed",
    }


@pytest.mark.parametrize(
    ("source", "expected_commands"),
    [
        ("A=1 lint 'a && b' > log; cd x && unit # ; other", ["A=1 lint 'a && b'", "unit"]),
        ("unit $(list files) <<END\nnot a command\nEND", ["unit $(list files)"]),
        ("grep -q done log; unit | grep -v noise", ["grep -q done log", "unit"]),
        ("check() { unit; }; check", ["unit"]),
    ],
)
def test_instrument_script_finds_steps(source, expected_commands):
    assert [
        command.text for command in instrument_script(source.encode(), "id").commands
    ] == expected_commands


def test_instrument_script_syntax_error_returns_none():
    assert instrument_script(b"if unit; then", "id") is None


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("bun test --bail", "bun test --reporter=junit --reporter-outfile=report.bun"),
        ("node --run test", "npm run --ignore-scripts test"),
        ("uv run pytest -x -- a.py", "uv run pytest -x --maxfail=0 -- a.py"),
        ("cargo +nightly test -q --lib", "cargo +nightly test --no-fail-fast --lib"),
        ("go test -failfast ./...", "go test -v -count=1 ./..."),
        ("eslint mocha", "eslint mocha"),
    ],
)
def test_instrument_runner_adds_report_options(command, expected):
    assert instrument_command(command.split(), "report").arguments == expected.split()
