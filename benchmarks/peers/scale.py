"""Each step of a review, with ten times as much of one thing at a time."""

import asyncio
import itertools
from dataclasses import astuple, dataclass, fields, replace

from app.demo.github.state.git import format_identity
from benchmarks._report import format_number
from benchmarks.duplicates import generate_reports
from benchmarks.peers.load import capture_deliveries
from benchmarks.peers.reviews import FILES, PROJECTS, SETTINGS, PullAuthor, measure_janitor_review
from benchmarks.peers.table import compute_medians, format_markdown_table
from tests.support.packages import download_sdist, read_project_files
from tests.support.scenario import Scenario, start_harness
from tests.support.scripts.scans import add_backlog

SCALE_FACTOR = 10
MAX_NOISE_RATIO = 1.5  # what noise may make of 1


@dataclass(frozen=True)
class RepositorySize:
    files: int = 688
    commits: int = 1000
    issues: int = 250
    comments: int = 30  # on the pull request
    repositories: int = 10


@dataclass
class StepTimings:
    stored: float
    eyes: float
    model: float
    posted: float
    calls: float

    @classmethod
    def from_review(cls, review):
        timestamps = (0, review.answer, review.eyes, review.model, review.posted)
        return cls(*(end - start for start, end in itertools.pairwise(timestamps)), review.calls)


HEADINGS = ("Stored", "Then to 👀", "Then to the model", "Then to the posted review", "API calls")
MAY_GROW = {"files": {"model", "posted"}}  # those that check a tree out, or look it over


async def measure(table, directory, rounds):
    base_size = RepositorySize()
    sizes = {"": base_size} | {
        name: replace(base_size, **{name: SCALE_FACTOR * count})
        for name, count in vars(base_size).items()
    }
    (directory / "few").mkdir()
    (directory / "many").mkdir()
    async with (
        start_harness(directory / "few", observer=None) as few,
        start_harness(directory / "many", observer=None) as many,
    ):
        tree = read_project_files(download_sdist(*PROJECTS[-1]))
        cases = {}
        for number, (name, size) in enumerate(sizes.items()):
            scenario = Scenario((many if name == "repositories" else few).service, f"acme{number}")
            cases[name] = scenario, await _build_repository(scenario, tree, size), size
        await _add_repositories(few.service, base_size.repositories)
        await _add_repositories(many.service, base_size.repositories * SCALE_FACTOR)
        samples = [
            {name: await _measure_review(*case) for name, case in cases.items()}
            for _ in range(1 + rounds)
        ]

    steps = {name: compute_medians([turn[name] for turn in samples[1:]]) for name in sizes}
    base = steps.pop("")
    *times, calls = map(format_number, astuple(base))
    rows = [
        (
            ", ".join(f"{n:,} {name}" for name, n in vars(base_size).items()),
            *(f"{ms} ms" for ms in times),
            calls,
        )
    ]
    growing = []
    flat = []
    for name, larger in steps.items():
        ratios = {
            step.name: getattr(larger, step.name) / getattr(base, step.name)
            for step in fields(StepTimings)
        }
        rows.append(
            (f"{SCALE_FACTOR} times the {name}", *(f"× {ratio:.1f}" for ratio in ratios.values()))
        )
        for step, ratio in ratios.items():
            (growing if step in MAY_GROW.get(name, ()) else flat).append(ratio)
    table.add_row(
        "Ten times the files: growth of the step that grows most",
        max(growing),
        at_most=SCALE_FACTOR,
    )
    table.add_row(
        "Ten times anything: growth of any other step, at most", max(flat), at_most=MAX_NOISE_RATIO
    )
    table.appendix = format_markdown_table(("A review among", *HEADINGS), rows)


async def _build_repository(scenario, tree, size):
    """Create a repository of `size` from `tree`. The changed files are the same at every size."""
    changed = PullAuthor(None, tree).sources
    rest = [path for path in tree if path not in changed]
    files = changed | {rest[n * len(rest) // size.files]: None for n in range(size.files - FILES)}
    files = {path: tree[path] for path in files}
    await scenario.create_repository(files, settings=SETTINGS)
    await _add_commits(scenario.repo.git, size.commits - 1)
    add_backlog(
        scenario.outsider, [(issue.title, issue.body) for issue in generate_reports(size.issues)]
    )
    return PullAuthor(scenario.maintainer, changed)


async def _add_commits(git, commits):
    committer = format_identity("maintainer", "maintainer@example.com")
    script = [f"reset refs/heads/main\nfrom {git.refs['refs/heads/main']}\n"]
    script += (
        f"commit refs/heads/main\ncommitter {committer}\ndata <<.\nNote {n}\n.\n"
        f"M 644 inline NEWS\ndata <<.\n{n}\n.\n"
        for n in range(commits)
    )
    await git.run("fast-import", "--quiet", stdin="".join(script).encode())
    await git.reload_refs()


async def _add_repositories(service, repositories):
    numbers = range(len(service.github.site.repositories), repositories)
    await asyncio.gather(
        *(
            service.github.create_repository(f"acme{10 + n}/other", {"README": "Hi\n"})
            for n in numbers
        )
    )
    await Scenario(service, "acme0").wait_until_idle(timeout=300)


async def _measure_review(scenario, author, size):
    pull = await author.open_pull()
    await capture_deliveries(
        scenario.github,
        *(scenario.outsider.comment(pull, f"Remark {n}.") for n in range(size.comments)),
    )
    return StepTimings.from_review(await measure_janitor_review(scenario, author, pull))
