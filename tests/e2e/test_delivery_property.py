"""Generated agent edits and base histories, delivered by the real service and checked with git."""

import re

from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from app.demo.model import WriteFiles
from tests.support.oracles.delivery_oracle import find_delivery_errors, open_temporary_checkout
from tests.support.scripts.refactor import DONE, script_refactor

SETTINGS = "test: 'true'\nrefactor: {improvements: 0, review: 0}\n"
LINE_COUNT = 12
TRACKED_PATHS = ("a.txt", "src/b.txt")
NEW_PATHS = ("new.txt", "build/run.sh", "data/x.json")
EXCLUDED_PATHS = ("a.txt.orig", "notes.bak", "CLAUDE.md", ".github/workflows/ci.yml")


def create_content(path, line_index=None, author=""):
    return "".join(
        f"{author if index == line_index else path} {index}\n" for index in range(LINE_COUNT)
    )


FILES = {path: create_content(path) for path in TRACKED_PATHS}
line_indexes = st.integers(0, LINE_COUNT - 1)


@st.composite
def draw_edits(draw):
    """Map each path to its new content, or None to delete it. At least one is deliverable."""
    paths = draw(
        st.lists(st.sampled_from(TRACKED_PATHS + NEW_PATHS), min_size=1, max_size=3, unique=True)
    )
    paths += draw(st.lists(st.sampled_from(EXCLUDED_PATHS), max_size=2, unique=True))
    edits = {path: create_content(path, draw(line_indexes), "agent") for path in paths}
    if TRACKED_PATHS[1] in edits and draw(st.booleans()):
        edits[TRACKED_PATHS[1]] = None
    return edits


# Each event drops some commits from the base, and may then add one that edits a line.
line_edits = st.tuples(st.sampled_from(TRACKED_PATHS), line_indexes)
base_events = st.tuples(st.integers(0, 2), line_edits) | st.tuples(st.integers(1, 2), st.none())


async def play_events(scenario, history, events):
    """Apply `events` to `main`, whose commits are `history`. Return the removed commits."""
    removed_commits = []
    for event_index, (drop_count, line_edit) in enumerate(events):
        kept_count = max(len(history) - drop_count, 1)
        removed_commits += history[kept_count:]
        del history[kept_count:]
        if line_edit is None:
            async with scenario.repo.refs_lock:
                await scenario.repo.git.set_ref("refs/heads/main", history[-1])
            continue
        path, line_index = line_edit
        files = {
            path: create_content(path, line_index, "upstream"),
            f"event-{event_index}.txt": "1\n",
        }
        history.append(await scenario.maintainer.push("main", files, start=history[-1], force=True))
    return removed_commits


def applies_cleanly(git_directory, start, edits, base):
    with open_temporary_checkout(git_directory) as checkout:
        checkout.git("switch", "--quiet", "--detach", start)
        change = checkout.commit(
            {path: content for path, content in edits.items() if path not in EXCLUDED_PATHS}
        )
        checkout.git("switch", "--quiet", "--detach", base)
        try:
            checkout.git("cherry-pick", change)
        except AssertionError:
            return False
    return True


def parse_excluded_paths(body):
    section = re.search(r"### Left out\n\n((?:- .*\n)+)", body)
    return re.findall(r"^- `([^`]+)`", section[1], re.MULTILINE) if section else []


@settings(
    max_examples=10,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],  # an example takes seconds, so nothing is shrunk
    suppress_health_check=[HealthCheck.too_slow],
)
@given(edits=draw_edits(), events=st.lists(base_events, min_size=1, max_size=3))
@example(edits={"new.txt": "1\n", "notes.bak": "1\n", "CLAUDE.md": "1\n"}, events=[(2, None)])
@example(edits={"a.txt": create_content("a.txt", 1, "agent")}, events=[(0, ("a.txt", 1))])
@example(edits={"a.txt": create_content("a.txt", 1, "agent")}, events=[(1, ("a.txt", 1))])
async def test_delivery_is_agents_change_less_listed_exclusions_on_current_base(
    harness, edits, events
):
    async with harness.start_scenario() as scenario:
        repo = await scenario.create_repository(FILES, settings=SETTINGS)
        history = [repo.branches["main"]]
        history += [
            await scenario.maintainer.push("main", {f"earlier-{index}.txt": "1\n"})
            for index in range(2)
        ]
        start = history[-1]
        removed_commits = []

        async def move_base(_):
            removed_commits.extend(await play_events(scenario, history, events))

        script_refactor(scenario.model)
        scenario.model.respond_once("# Implement", WriteFiles(edits), move_base, DONE)
        await scenario.post_command("/janitor refactor")
        await scenario.wait_until_idle()
        scenario.take_new_writes()

        base = history[-1]
        is_clean = applies_cleanly(repo.git.directory, start, edits, base)
        if not is_clean and start in removed_commits:
            assert list(repo.branches) == ["main"]
            return
        [pull] = repo.pulls
        assert list((await repo.git.get_commit(pull.head_sha)).parents) == [
            base if is_clean else start
        ]
        errors = find_delivery_errors(
            repo.git.directory,
            start=start,
            edits=edits,
            base=base,
            head=pull.head_sha,
            excluded_paths=parse_excluded_paths(pull.body),
            removed_commits=removed_commits,
        )
        assert errors == []
