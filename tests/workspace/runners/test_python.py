"""Python's test runners report each test, however a project starts them."""

import pytest

from app.settings.sections.sandbox import SandboxSettings
from tests.support.packages import get_pytest_toolchain
from tests.support.repositories.projects import ProjectFixture

TOOL_WHEELS = (
    "argcomplete==3.9.3",
    "asgiref==3.14.1",
    "attrs==26.2.0",
    "cachetools==8.0.5",
    "chardet==7.9.0",
    "colorama==0.4.6",
    "colorlog==6.12.0",
    "dependency-groups==1.3.2",
    "coverage==7.10.7",
    "distlib==0.4.5",
    "django==6.1.4",
    "filelock==4.7.0",
    "humanize==4.17.0",
    "nox==2026.10.20",
    "platformdirs==4.16.0",
    "pyproject-api==1.11.2",
    "python-discovery==1.9.16",
    "sqlparse==0.6.1",
    "tox==4.34.1",
    "virtualenv==21.14.5",
)
DISCOVER = "unittest discover -s tests"
FILES = {
    "tests/test_cart.py": """
        import unittest

        class Cart(unittest.TestCase):
            def test_passes(self): pass
            def test_fails(self): self.assertEqual(1, 2)
            def test_raises(self): raise KeyError("price")

            @unittest.skip("needs a server")
            def test_is_skipped(self): pass
    """,
    "site/settings.py": """
        SECRET_KEY = "test"
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
    """,
    "site/manage.py": """
        import os, sys
        from django.core.management import execute_from_command_line

        if __name__ == "__main__":
            os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
            execute_from_command_line(sys.argv)
    """,
    "site/runtests.py": """
        import os, sys, django
        from django.test.runner import DiscoverRunner

        os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
        django.setup()
        sys.exit(DiscoverRunner(failfast=True).run_tests(["tests"]))
    """,
    "site/test_parallel.py": """
        from django.db import connection
        from django.test import TestCase

        class First(TestCase):
            def test_query(self): connection.cursor().execute("select 1")

        class Second(TestCase):
            def test_query(self): connection.cursor().execute("select 2")
    """,
    "special/test_special.py": """
        import subprocess, sys, unittest

        class Special(unittest.TestCase):
            def test_subtests(self):
                for number in (1, 2, 3):
                    with self.subTest(number=number):
                        self.assertEqual(number, 1)

            def test_nested_suites(self):
                unittest.defaultTestLoader.discover("tests", top_level_dir="tests")(
                    unittest.TestResult()
                )
                subprocess.run([sys.executable, "-m", "unittest", "discover", "-s", "tests"])

        if __name__ == "__main__":
            unittest.main()
    """,
    "custom/sitecustomize.py": "import builtins\nbuiltins.IS_CUSTOMIZED = True\n",
    "test_plain.py": "assert IS_CUSTOMIZED\n",
    "test_colors.py": "import os\nassert 'NO_COLOR' not in os.environ\n",
    "tox.ini": f"""
        [testenv]
        skip_install = true
        set_env =
            PYTHONPATH = src
            PYTEST_ADDOPTS = -q
            VIRTUALENV_NO_SEED = 1
        list_dependencies_command = true
        allowlist_externals = *

        [testenv:pytest]
        commands = {{env:OUTER_PYTHON}} -m pytest tests --junitxml {{env_tmp_dir}}/junit.xml

        [testenv:unittest]
        commands = python -m {DISCOVER}
    """,
    "noxfile.py": """
        import nox

        @nox.session
        def tests(session):
            session.install("pytest")
            session.run("python", "-m", "pytest", "tests")
    """,
    "Makefile": "test:\n\tpython -m coverage run site/manage.py test tests\n",
}
CART_RESULTS = {
    "tests/test_cart.py::Cart::test_passes": "passed",
    "tests/test_cart.py::Cart::test_fails": "failed",
    "tests/test_cart.py::Cart::test_raises": "failed",
    "tests/test_cart.py::Cart::test_is_skipped": "skipped",
}


@pytest.fixture(scope="module")
async def project(tmp_path_factory):
    sandbox = SandboxSettings(toolchains=[get_pytest_toolchain(*TOOL_WHEELS)])
    async with ProjectFixture(tmp_path_factory.mktemp("runners"), FILES, sandbox) as project:
        yield project


async def run_command(project, command):
    workspace = await project.create_workspace(setup="", test=command)
    await workspace.prepare(project.base, target_commit=project.base)
    return await workspace.run_tests(project.base)


@pytest.mark.parametrize(
    ("command", "expected_state"),
    [
        (f"env PYTHONPATH=src python -m coverage run -m {DISCOVER} -f", "tests_failed"),
        (
            "uv run --no-project --group pytest python -m pytest tests -x --junitxml=own.xml",
            "tests_failed",
        ),
        ("env PYTHONPATH=site python -m django test --settings settings tests", "tests_failed"),
        ("make test", "tests_failed"),
        ("python site/runtests.py", "tests_failed"),
        # These may have stopped at the failure, before a later command.
        ("OUTER_PYTHON=$(which python) python -m tox run -e pytest", "incomplete"),
        ("python -m tox run -e unittest", "incomplete"),
        ("python -m nox -s tests", "incomplete"),
    ],
)
async def test_run_python_runner_reports_each_test(project, command, expected_state):
    run = await run_command(project, command)
    assert run.cases == CART_RESULTS, run.output
    assert [step.state for step in run.steps] == [expected_state]
    assert run.messages["tests/test_cart.py::Cart::test_fails"] == "AssertionError: 1 != 2"


async def test_run_parallel_django_suite_reports_each_test_once(project):
    run = await run_command(project, "cd site && python manage.py test --parallel 2")
    assert run.cases == {
        "site/test_parallel.py::First::test_query": "passed",
        "site/test_parallel.py::Second::test_query": "passed",
    }, run.output
    assert run.passed


async def test_run_unittest_script_reports_subtests_but_not_nested_suites(project):
    run = await run_command(project, "python special/test_special.py")
    assert run.cases == {
        "special/test_special.py::Special::test_nested_suites": "passed",
        "special/test_special.py::Special::test_subtests": "failed",
        "special/test_special.py::Special::test_subtests[number=2]": "failed",
        "special/test_special.py::Special::test_subtests[number=3]": "failed",
    }, run.output


async def test_run_script_without_runner_keeps_sitecustomize_and_exit_code(project):
    run = await run_command(project, "PYTHONPATH=custom python test_plain.py")
    assert run.cases is None
    assert run.passed, run.output


async def test_run_python_tests_does_not_disable_colors(project):
    run = await run_command(project, "python test_colors.py")
    assert run.passed, run.output
