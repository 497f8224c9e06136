"""The search, on real git histories whose test results are given for each commit."""

import asyncio
import itertools
import math
import random
from contextlib import nullcontext

import pytest

from app.domain.test_results import TestRun
from app.settings.sections.repository import RepositorySettings
from app.verification.bisection.classification import ExpectedFailure, select_tests
from app.verification.bisection.runner import BisectionLimits, BisectionTest
from app.verification.bisection.search import bisect_test
from app.workspace.workspace import ProjectCommands
from tests.support.repositories.git import LocalRepo

NAME = "test_a.py::test_a"


def create_run(status, message="", name=NAME, **other_cases):
    return TestRun(
        command="pytest",
        exit_code=0 if status == "passed" else 1,
        cases={name: status, **other_cases},
        messages={name: message},
    )


PASSED = create_run("passed")
FAILED = create_run("failed", "assert 1 == 2")
UNBUILDABLE = TestRun(command="uv sync", exit_code=1, setup_failed=True)
HANGING = TestRun(command="pytest", exit_code=None, limit="time")


class ScriptedWorkspace:
    """`get_run` returns the result of a commit, given its index."""

    def __init__(self, git, commits, get_run):
        self.git = git
        self.commit_index = self
        self.settings = RepositorySettings()
        self.commands = ProjectCommands()
        self._commits = commits
        self._get_run = get_run

    def open_parallel(self):
        return nullcontext(self)

    async def list_files(self, commit):
        return {}

    async def use_commands_from(self, commit):
        pass

    async def run_tests(self, commit, files, rerun):
        run = self._get_run(self._commits.index(commit))
        return run or await asyncio.Future()


async def bisect_history(tmp_path, parents, get_run, base=0, **options):
    """Bisect the last commit of a history in which commit `i` has the parents `parents[i]`."""
    repo = LocalRepo.create(tmp_path / "origin")
    script = ""
    for index, parent_indexes in enumerate(parents):
        script += f"commit refs/heads/main\nmark :{index + 1}\n"
        script += f"committer a <a@example.com> {index + 1} +0000\ndata <<END\n{index}\nEND\n"
        for keyword, parent in zip(("from", "merge"), parent_indexes, strict=False):
            script += f"{keyword} :{parent + 1}\n"
    if base:
        script += f"reset refs/heads/base\nfrom :{base + 1}\n\n"
    script += "".join(f"get-mark :{index + 1}\n" for index in range(len(parents)))
    commits = repo.git("fast-import", "--quiet", stdin=script.encode()).split()
    workspace = ScriptedWorkspace(
        await repo.open_or_create_job_repository(tmp_path), commits, get_run
    )
    base_commit = None if base is None else commits[base]
    bisection = await bisect_test(workspace, BisectionTest(), commits[-1], base_commit, **options)
    return bisection, commits


def create_line(commit_count):
    return [(), *((index,) for index in range(commit_count - 1))]


def fail_from(culprit, exceptions=None):
    return lambda index: (exceptions or {}).get(index, FAILED if index >= culprit else PASSED)


@pytest.mark.parametrize("culprit", [1, 377, 1000])
async def test_bisection_of_linear_history_takes_logarithmic_runs(tmp_path, culprit):
    bisection, commits = await bisect_history(tmp_path, create_line(1001), fail_from(culprit))

    assert (bisection.commit.sha, bisection.searched.commit_count) == (commits[culprit], 1000)
    assert bisection.run_count <= math.ceil(math.log2(1000)) + 8


@pytest.mark.parametrize("seed", range(8))
async def test_bisection_of_history_with_merges_finds_seeded_commit(tmp_path, seed):
    generator = random.Random(seed)
    parents = [()]
    ancestors = [{0}]
    for index in range(1, 80):
        recent = range(max(0, index - 6), index)
        parents.append(generator.sample(recent, min(index, generator.choice((1, 1, 2)))))
        ancestors.append({index}.union(*(ancestors[parent] for parent in parents[index])))
    culprit = generator.choice(sorted(ancestors[-1] - {0}))

    bisection, commits = await bisect_history(
        tmp_path, parents, lambda index: FAILED if culprit in ancestors[index] else PASSED
    )

    assert bisection.commit.sha == commits[culprit]


@pytest.mark.parametrize(
    ("failing", "base"),
    [
        pytest.param({3, 4}, 0, id="both parents pass"),
        pytest.param({0, 2, 3, 4}, 1, id="the branch predates a fix"),
    ],
)
async def test_bisection_names_merge_that_caused_failure(tmp_path, failing, base):
    parents = [(), (0,), (0,), (1, 2), (3,)]

    bisection, commits = await bisect_history(
        tmp_path, parents, lambda index: FAILED if index in failing else PASSED, base
    )

    assert bisection.commit.sha == commits[3]


async def test_bisection_with_unbuildable_merged_branch_does_not_blame_merge(tmp_path):
    parents = [(), (0,), (0,), (1, 2)]

    bisection, _ = await bisect_history(tmp_path, parents, fail_from(3, {2: UNBUILDABLE}))

    assert (bisection.verdict, bisection.remaining.commit_count) == ("range", 2)


async def test_bisection_with_base_on_release_branch_starts_from_fork(tmp_path):
    parents = [(), (0,), (0,), (2,), (3,)]

    bisection, commits = await bisect_history(tmp_path, parents, fail_from(3), base=1)

    assert bisection.commit.sha == commits[3]


async def test_bisection_of_passing_head_finds_fixing_commit(tmp_path):
    bisection, commits = await bisect_history(
        tmp_path, create_line(40), lambda index: PASSED if index >= 23 else FAILED
    )

    assert (bisection.head.state, bisection.commit.sha) == ("passed", commits[23])


async def test_bisection_goes_around_unbuildable_commits(tmp_path):
    get_run = fail_from(605, dict.fromkeys(range(400, 604), UNBUILDABLE))

    bisection, commits = await bisect_history(tmp_path, create_line(1001), get_run)

    assert bisection.commit.sha == commits[605]
    assert bisection.run_count <= 2 * math.ceil(math.log2(1000)) + 8


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (UNBUILDABLE, "setup failed"),
        (HANGING, "time limit"),
        (create_run("error", "SyntaxError: invalid syntax", "test_a.py"), "does not load"),
        (create_run("failed", "KeyError: 'a'"), "another error"),
        (create_run("skipped"), "skipped"),
    ],
)
async def test_bisection_with_unknown_commit_at_change_reports_range(tmp_path, run, cause):
    bisection, commits = await bisect_history(tmp_path, create_line(20), fail_from(8, {8: run}))

    remaining = bisection.remaining
    assert (bisection.commit, remaining.after, remaining.until) == (None, commits[7], commits[9])
    assert cause in bisection.reason


async def test_bisection_does_not_blame_flaky_commit(tmp_path):
    flaky_runs = itertools.cycle([FAILED, PASSED])

    bisection, commits = await bisect_history(
        tmp_path,
        create_line(21),
        lambda index: next(flaky_runs) if index == 10 else fail_from(15)(index),
    )

    assert bisection.commit.sha == commits[15]


async def test_bisection_of_flaky_head_is_unknown(tmp_path):
    runs = itertools.cycle([FAILED, PASSED])

    bisection, _ = await bisect_history(tmp_path, create_line(5), lambda _: next(runs))

    assert (bisection.verdict, bisection.head.cause) == ("unknown", "the test is flaky")


async def test_bisection_without_base_finds_short_passing_period(tmp_path):
    missing = create_run("error", "ImportError: no name", "test_a.py")
    get_run = fail_from(50, dict.fromkeys(range(47), missing))

    bisection, commits = await bisect_history(tmp_path, create_line(100), get_run, base=None)

    assert bisection.commit.sha == commits[50]


async def test_bisection_of_test_that_never_passes_names_no_commit(tmp_path):
    bisection, _ = await bisect_history(tmp_path, create_line(30), fail_from(0), base=None)

    assert (bisection.verdict, bisection.commit) == ("same", None)


async def test_bisection_ignores_test_that_also_fails_on_base(tmp_path):
    def get_run(index):
        return create_run("failed" if index >= 6 else "passed", test_old="failed")

    bisection, commits = await bisect_history(tmp_path, create_line(10), get_run)

    assert (bisection.commit.sha, bisection.tests) == (commits[6], (NAME,))


async def test_bisection_at_run_limit_reports_remaining_range(tmp_path):
    bisection, commits = await bisect_history(
        tmp_path, create_line(65), fail_from(40), limits=BisectionLimits(max_runs=6)
    )

    assert (bisection.remaining.after, bisection.remaining.until) == (commits[32], commits[48])
    assert bisection.reason == "The search stopped at its limit of 6 runs."


async def test_bisection_at_time_limit_stops_running_test(tmp_path):
    bisection, _ = await bisect_history(
        tmp_path, create_line(3), lambda _: None, limits=BisectionLimits(max_seconds=0.1)
    )

    assert bisection.verdict == "unknown"
    assert bisection.reason.startswith("The search stopped at its limit")


@pytest.mark.parametrize(
    ("exit_code", "output", "expected_state"),
    [
        (0, "", "passed"),
        (1, "expected 12, got 7", "failed"),
        (125, "", "unknown"),
        (2, "./price.sh: 3: Syntax error: end of file unexpected", "unknown"),
        (1, "price.c:3:1: error: expected ';'", "unknown"),
    ],
)
def test_expected_failure_with_only_exit_code_detects_build_errors(
    exit_code, output, expected_state
):
    failure = ExpectedFailure(TestRun(command="./check", exit_code=1, output="got 8"), ())

    state, _ = failure.classify_run(TestRun(command="./check", exit_code=exit_code, output=output))

    assert state == expected_state


@pytest.mark.parametrize(
    ("old_status", "expected_state"), [("passed", "passed"), ("failed", "unknown")]
)
def test_expected_failure_of_missing_test_passes_unless_renamed(old_status, expected_state):
    failure = ExpectedFailure(FAILED, (NAME,), allows_missing_tests=True)
    run = create_run(old_status, name="test_a.py::test_old", test_other="passed")

    assert failure.classify_run(run)[0] == expected_state


def test_select_tests_matches_whole_name_parts():
    names = ["a.py::A::test_x[1]", "a.py::A::test_xy", "a.py", "b.py::A::test_x"]

    assert select_tests(names, ["a.py::A::test_x"]) == ("a.py::A::test_x[1]", "a.py")
