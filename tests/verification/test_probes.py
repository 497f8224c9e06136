"""Probes, run in the sandbox on both sides of a change."""

import pytest

from app.domain.evidence import Probe
from app.settings.sections.sandbox import SandboxSettings
from app.verification.pipeline import verify_change
from app.verification.probes import STACK_TRACE, remove_source_locations
from app.verification.report_format import format_report
from tests.support.repositories.projects import ProjectFixture

CART = "def shipping(cents):\n    return 0 if cents >= 5000 else 495\n"
SAME_CART = "def shipping(cents):\n    is_free = cents >= 5000\n    return 0 if is_free else 495\n"
DIFFERENT_CART = CART.replace(">=", ">")
PROBE = "import cart\nfor cents in range(4998, 5003): print(cents, cart.shipping(cents))\n"


async def probe_change(tmp_path, cart, source, command="python3 probe.py", **settings):
    async with ProjectFixture(tmp_path, {"cart.py": CART}, SandboxSettings(output_mb=1)) as project:
        head = project.commit_change({"cart.py": cart})
        workspace = await project.create_workspace(
            setup="", test="python3 -c 'import cart'", **settings
        )
        await workspace.prepare(head, target_commit=project.base)
        probe = Probe(command=command, files={"probe.py": source})
        return await verify_change(workspace, project.base, head, probes=[probe])


async def test_probe_with_same_output_covers_its_lines(tmp_path):
    report = await probe_change(tmp_path, SAME_CART, PROBE, "PYTHONPATH=. python3 probe.py")

    assert (report.verdict, report.probe.verdict, report.uncovered) == ("passed", "same", ())
    assert "Behaviour identical on 5 observations; 2 of 2 changed lines ran." in format_report(
        report
    )


async def test_probe_with_different_output_fails_verdict(tmp_path):
    report = await probe_change(tmp_path, DIFFERENT_CART, PROBE)

    assert (report.verdict, report.probe.verdict) == ("failed", "different")
    assert report.probe.difference == "- 5000 0\n+ 5000 495"
    assert "identical" not in format_report(report)


async def test_probe_sees_exit_codes_as_plain_shell_does(tmp_path):
    source = "import cart\nraise SystemExit(cart.shipping(5000) // 99)"

    report = await probe_change(tmp_path, DIFFERENT_CART, source, "python3 probe.py; echo code $?")

    assert report.probe.difference == "- code 0\n+ code 5"


async def test_probe_that_prints_traceback_ignores_its_frames(tmp_path):
    source = (
        "import cart, traceback\nprint(cart.shipping(1))\n"
        "try: cart.shipping(None)\nexcept TypeError: traceback.print_exc()\n"
    )

    report = await probe_change(tmp_path, "\n" + SAME_CART, source)

    assert report.probe.verdict == "same"


async def test_probe_that_runs_no_changed_line_counts_for_nothing(tmp_path):
    report = await probe_change(tmp_path, DIFFERENT_CART, "import cart\nprint(cart.__name__)")

    assert (report.observation_count, len(report.uncovered)) == (0, 1)
    assert "No changed line ran" in format_report(report)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("", "it prints nothing"),
        ("cart.missing()", "it fails on both sides with exit code 1 (`AttributeError"),
        ("import os; print(os.urandom(8).hex())", "two runs on the base differ"),
        ("while True: print('x' * 9999)", "stopped at the output limit"),
    ],
)
async def test_unstable_probe_neither_blames_nor_clears(tmp_path, source, reason):
    report = await probe_change(tmp_path, SAME_CART, f"import cart\ncart.shipping(1)\n{source}")

    assert (report.verdict, report.probe.verdict) == ("untested", "unstable")
    assert reason in report.probe.reason
    assert len(report.uncovered) == 2


async def test_hanging_probe_is_unstable(tmp_path, monkeypatch):
    monkeypatch.setattr("app.workspace.coverage.probe_runner.MAX_PROBE_SECONDS", 0.5)

    report = await probe_change(tmp_path, SAME_CART, "import time; time.sleep(600)")

    assert (report.verdict, report.probe.verdict) == ("untested", "unstable")
    assert "stopped at the time limit" in report.probe.reason


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (b"Error: a\n    at f (/repo/a.js:1:2)\n    at node:internal/main:3:4\n", b"Error: a\n"),
        (b"panic: a\nmain.f(0x1)\n\t/repo/a.go:7 +0x1d\n", b"panic: a\n"),
        (b"lunch\n    at 12:30:00\n", b"lunch\n    at 12:30:00\n"),
    ],
)
def test_stack_trace_pattern_removes_only_frames(output, expected):
    assert STACK_TRACE.sub(b"", output) == expected


def test_remove_source_locations_keeps_only_the_text_of_a_warning():
    output = b"/repo/m.py:12: UserWarning: old\n  warnings.warn('old')\n1\n"

    assert remove_source_locations(output) == b"UserWarning: old\n1\n"
