import pytest

from app.jobs.stages.prompt_renderer import PromptRenderer
from app.verification.checks.comparison import format_checks
from app.verification.checks.configuration import find_reconfigured_paths
from app.verification.checks.diagnostics import find_new_diagnostics, parse_diagnostics
from app.verification.proof import check_for_regressions
from app.workspace.detection.model import Project
from tests.support.repositories.projects import ProjectFixture

LINTER = "sh -c '! grep -Hn FIXME *.txt'"
PATHS = {"web/a.js", "web/b.js"}


async def check_change(tmp_path, base, change, check=LINTER):
    async with ProjectFixture(tmp_path, base) as project:
        head = project.commit_change(change)
        workspace = await project.create_workspace(test="true", check=[check])
        await workspace.prepare(head, target_commit=project.base)
        return await check_for_regressions(workspace, project.base, head)


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_verdict", "expected_state"),
    [
        ("FIXME old\n", "done\n", "holds", "passed"),
        ("done\n", "FIXME new\n", "broken", "broken"),
        ("FIXME old\n", "moved down\nFIXME old\n", "holds", "no_worse"),
        ("FIXME old\n", "FIXME new\n", "broken", "broken"),
    ],
)
async def test_check_for_regressions_compares_check_with_base(
    tmp_path, old_text, new_text, expected_verdict, expected_state
):
    suite = await check_change(tmp_path, {"a.txt": old_text}, {"a.txt": new_text})
    assert (suite.verdict, suite.checks[0].state) == (expected_verdict, expected_state)


@pytest.mark.parametrize(
    ("text", "expected_verdict", "expected_state"),
    [("FIXME new", "untested", "loosened"), ("done", "holds", "passed")],
)
async def test_check_for_regressions_detects_finding_hidden_by_configuration(
    tmp_path, text, expected_verdict, expected_state
):
    check = "sh -c '! grep -Hn -f .flake8 *.txt'"
    base = {".flake8": "FIXME\nTODO\n", "a.txt": ""}
    suite = await check_change(tmp_path, base, {".flake8": "TODO\n", "a.txt": text}, check)
    assert (suite.verdict, suite.checks[0].state) == (expected_verdict, expected_state)


async def test_check_for_regressions_without_result_under_old_configuration_is_untested(tmp_path):
    base = {"lint.sh": "no-such-linter\n"}
    suite = await check_change(tmp_path, base, {"lint.sh": "true\n"}, "sh lint.sh")
    assert (suite.verdict, suite.checks[0].state) == ("untested", "unknown")


@pytest.mark.parametrize(
    ("path", "old_text", "new_text", "is_reconfigured"),
    [
        ("pyproject.toml", "", "[tool.ruff.lint]\nignore = ['F']", True),
        ("pyproject.toml", "", "[project]\ndependencies = ['six']", False),
        ("setup.cfg", "", "[mypy-app.*]\nignore_errors = true", True),
        ("Cargo.toml", "", "[workspace.lints.clippy]\nall = 'allow'", True),
        ("package.json", '{"scripts": {"lint": "xo"}}', '{"scripts": {"lint": "true"}}', True),
        ("package.json", "{}", '{"scripts": {"start": "node ."}}', False),
        ("scripts/types.sh", "tsc", "true", True),
        ("web/tsconfig.json", "{}", '{"exclude": ["src"]}', True),
    ],
)
async def test_find_reconfigured_paths_ignores_other_settings(
    tmp_path, path, old_text, new_text, is_reconfigured
):
    async with ProjectFixture(tmp_path, {path: old_text}) as project:
        head = project.commit_change({path: new_text})
        workspace = await project.create_workspace()
        command = "npm run lint && sh scripts/types.sh"
        paths = await find_reconfigured_paths(
            workspace.commit_index, project.base, head, Project("node"), command
        )
    assert paths == ([path] if is_reconfigured else [])


async def test_check_for_regressions_old_failure_does_not_hide_later_step(tmp_path):
    check = f"{LINTER} && sh -c '! grep -q BUG b.md'"
    suite = await check_change(tmp_path, {"a.txt": "FIXME", "b.md": ""}, {"b.md": "BUG"}, check)
    assert suite.verdict == "broken"


async def test_check_for_regressions_configured_check_that_cannot_run_is_untested(tmp_path):
    suite = await check_change(tmp_path, {"a.txt": ""}, {"a.txt": "1"}, "no-such-linter")
    assert suite.verdict == "untested"
    assert "not found" in format_checks(suite.checks)[0]


async def test_broken_check_shows_only_new_finding_to_agent_and_reader(tmp_path):
    suite = await check_change(tmp_path, {"a.txt": "FIXME old"}, {"b.txt": "FIXME new"})
    prompt = PromptRenderer().render(
        "shared/repair", {"suite": suite, "fresh": False, "withheld": (), "exclusions": ()}
    )
    for text in (prompt, "\n".join(format_checks(suite.checks))):
        assert "b.txt:1:FIXME new" in text
        assert "FIXME old" not in text


def format_concise(diagnostics):
    return [f"{path}:{line}:1: error: {message}" for path, line, message in diagnostics]


def format_parenthesized(diagnostics):
    return [f"{path}({line},1): error TS1: {message}" for path, line, message in diagnostics]


def format_grouped(diagnostics):
    return [
        f"\n/repo/web/{path}\n  {line}:1  error  {message}  rule"
        for path, line, message in diagnostics
    ]


def format_annotated(diagnostics):
    return [
        f"F1 {message}\n --> {path}:{line}:1\n  |\n{line} | require('./b.js')\n  | ^^^\nhelp: Fix\n"
        for path, line, message in diagnostics
    ]


@pytest.mark.parametrize(
    "format_lines", [format_concise, format_parenthesized, format_grouped, format_annotated]
)
@pytest.mark.parametrize(
    ("diagnostics", "expected_paths"),
    [
        ([("a.js", 90, "x is unused")], []),
        ([("b.js", 3, "x is unused")], []),
        ([("a.js", 3, "y is unused")], ["web/a.js"]),
        ([("a.js", 3, "x is unused"), ("b.js", 3, "x is unused")], ["web/b.js"]),
    ],
)
def test_find_new_diagnostics_ignores_positions(format_lines, diagnostics, expected_paths):
    def parse_output(entries):
        lines = [*format_lines(entries), f"Found {len(entries)} errors in {len(entries)} files."]
        return parse_diagnostics("\n".join(lines), PATHS, "web")

    added = find_new_diagnostics(
        parse_output([("a.js", 3, "x is unused")]), parse_output(diagnostics)
    )
    assert [diagnostic.path for diagnostic in added] == expected_paths
