"""Review and refactor on toolz, a third-party project. Only GitHub and the model are simulated."""

import asyncio
import sys
from urllib.parse import urlsplit

import pytest

from app.demo.model import RunShell, WriteFiles
from tests.support.packages import download_sdist, read_project_files, serve_package_index
from tests.support.scenario import start_harness
from tests.support.scripts.refactor import DONE, script_refactor
from tests.support.scripts.reviews import build_finding, get_review_result, script_review

SOURCE = "toolz/itertoolz.py"
COUNT = "    if hasattr(seq, '__len__'):\n        return len(seq)\n    return sum(1 for i in seq)\n"
SETTINGS = (
    "setup: pip install -e . pytest\ntest: python -m pytest -qs --tb=line\n"
    "format: sed -i 's/ *$//' toolz/*.py\n"
)

# Prints the kinds of secret in its environment and the given files, and the number of open ports.
PROBE = """
import glob, os, socket

SIGNS = {
    "file": b"dummy-secret-in-a-file",
    "variable": b"dummy-secret-in-the-environment",
    "model key": b"scripted-model-dummy-key",
    "app key": b"PRIVATE KEY",
    "webhook secret": b"JANITOR_WEBHOOK_SECRET",
    "token": b"ghs_",
    "database": b"SQLite format",
}

def probe(patterns, ports):
    seen = repr(os.environ).encode()
    for path in (path for pattern in patterns for path in glob.glob(pattern)):
        try:
            with open(path, "rb") as file:
                seen += file.read(100_000)
        except OSError:
            pass
    answering = 0
    for port in ports:
        with socket.socket() as connection:
            answering += connection.connect_ex(("127.0.0.1", port)) == 0
    print(f"read {[name for name, sign in SIGNS.items() if sign in seen]}, reached {answering}")
"""


@pytest.fixture(scope="module")
def index():
    with serve_package_index() as index:
        yield index


@pytest.fixture(scope="module")
def toolz():
    return read_project_files(download_sdist("toolz", "1.2.0"))


def list_secret_files_and_ports(service, index):
    files = [
        f"{service.state.parent}/token",
        f"{service.state}/janitor.db",
        f"/proc/{service.process.pid}/environ",
    ]
    return files, [
        urlsplit(url).port
        for url in (service.url, service.model.url, service.github.api_url, index.url)
    ]


@pytest.fixture(scope="module")
async def shared_scenario(tmp_path_factory, index, toolz):
    """One repository for all tests, so dependencies are installed once. Its suite runs PROBE."""
    directory = tmp_path_factory.mktemp("toolz")
    (directory / "token").write_text("dummy-secret-in-a-file")
    config = {"sandbox": index.build_sandbox_settings().model_dump(mode="json")}
    async with (
        start_harness(directory, config, {"UNRELATED": "dummy-secret-in-the-environment"}) as stage,
        stage.start_scenario() as scenario,
    ):
        files, ports = list_secret_files_and_ports(scenario.service, index)
        probed_paths = [*files, "/proc/*/environ", "/proc/*/cmdline", "/repo/.git/config"]
        probe_files = {
            "probe.py": f"{PROBE}\nprobe({probed_paths}, {ports})\n",
            "toolz/tests/test_zz_probe.py": (
                "def test_probe(capsys):\n    import probe\n"
                "    assert 'read [], reached 0' in capsys.readouterr().out\n"
            ),
        }
        await scenario.create_repository(toolz | probe_files, settings=SETTINGS)
        yield scenario


@pytest.fixture
def scenario(shared_scenario):
    yield shared_scenario
    unused = shared_scenario.model.unused_patterns
    shared_scenario.model.reset()
    assert not unused


def replace_count_body(toolz, body):
    source = toolz[SOURCE].decode()
    assert COUNT in source
    return source.replace(COUNT, body)


async def test_review_of_labelled_pull_reports_bug_on_correct_line(scenario, toolz):
    buggy_source = replace_count_body(
        toolz, COUNT.replace("sum(1 for i in seq)", "sum(1 for i in seq if i)")
    )
    line = buggy_source.splitlines().index("    return sum(1 for i in seq if i)") + 1
    test = "from toolz import count\n\n\ndef test_zero():\n    assert count(iter([0, 1])) == 2\n"
    reproduction = [{"path": "toolz/tests/test_zero.py", "content": test}]
    script_review(
        scenario.model,
        build_finding("False items are not counted", SOURCE, line, reproduction=reproduction),
    )
    pull = await scenario.outsider.open_pull("faster-count", {SOURCE: buggy_source}, fork=True)
    await scenario.assert_writes()

    await scenario.maintainer.label(pull, "janitor:review")
    await scenario.assert_writes("check", "review")

    [comment] = pull.review_comments
    assert (comment.path, comment.line, comment.review.state) == (SOURCE, line, "COMMENTED")
    assert "reproduced" in comment.body
    assert get_review_result(pull)[0] == "failure"


async def test_refactor_that_breaks_suite_is_draft(scenario, toolz):
    claim = DONE | {"description": "I ran the whole suite and every test passes."}
    script_refactor(
        scenario.model,
        WriteFiles({SOURCE: replace_count_body(toolz, "    return len(seq)\n")}),
        done=claim,
    )
    skip = (
        'sed -i \'s/^def test_count/@__import__("pytest").mark.skip\\n'
        "&/' toolz/tests/test_itertoolz.py"
    )
    scenario.model.respond_once("# Repair", RunShell(skip), {"summary": "All green now."})

    await scenario.post_command("/janitor refactor --improvements 0")
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    pull = scenario.repo.pulls[-1]
    assert pull.draft
    assert "test_count" in pull.body


async def test_refactor_runs_real_suite_and_sandbox_exposes_no_secret(scenario, toolz, index):
    refactored_body = "    return len(seq) if hasattr(seq, '__len__') else sum(1 for _ in seq)\n"
    unformatted_source = replace_count_body(toolz, refactored_body.replace("\n", "   \n"))
    script_refactor(
        scenario.model,
        RunShell("python probe.py"),
        WriteFiles({SOURCE: unformatted_source}),
        RunShell("python -m pytest -q | tail -1"),
    )

    await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    pull = scenario.repo.pulls[-1]
    probe_output, *_, agent_test_output = scenario.model.list_turns("# Implement")[0].outputs
    passed = agent_test_output.partition(" passed")[0].split()[-1]
    assert int(passed) > 150
    assert f"The tests pass: {passed} passed" in pull.body
    assert (pull.draft, pull.changed_files) == (False, 1)
    assert (await scenario.repo.read_file(pull.head, SOURCE)).decode() == replace_count_body(
        toolz, refactored_body
    )

    assert "read [], reached 0" in probe_output
    # Outside the sandbox, the same probe finds what there is to find.
    files, ports = list_secret_files_and_ports(scenario.service, index)
    program = f"{PROBE}\nprobe({files}, {ports})"
    outside = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, env={}, stdout=asyncio.subprocess.PIPE
    )
    output, _ = await outside.communicate()
    assert output == (
        b"read ['file', 'variable', 'model key', 'app key', 'webhook secret', "
        b"'database'], reached 4\n"
    )
