"""The soak's user actions and model answers. Users act only on what GitHub shows them."""

import asyncio
import itertools
import random
import re
from dataclasses import dataclass, field

from app.demo.github import FileWithMode
from app.demo.model import SendStreamError, WriteFiles
from tests.support.oracles.review_oracle import approve_pull
from tests.support.repositories.repeated_source import render_handlers
from tests.support.scripts.merges import wait_for_next_second
from tests.support.scripts.refactor import CLEAN_REVIEW, DONE, FILES, PLAN, SETTINGS
from tests.support.scripts.releases import SIZE_HEADING, build_bump_answer
from tests.support.scripts.reviews import (
    build_finding,
    build_investigation,
    build_verification,
    extract_blocks,
    extract_file_paths,
    list_review_checks,
)
from tests.support.scripts.triage import (
    ADMIT_ANSWER,
    JUDGE_ADMIT_ANSWER,
    JUDGE_HEADING,
    TRIAGE_HEADING,
)

STREAM_ERROR_INTERVAL = 5  # The provider fails inside the stream of every fifth turn.
COMMAND_SETTINGS = f"""{SETTINGS}
review: {{debounce: 0}}
refactor: {{improvements: 0}}
merge: {{wait_for_checks: 0}}
release: {{verify_after: 0.01}}
"""
PIPELINE_SETTINGS = f"""{SETTINGS}
triage: {{auto: true}}
judge: {{auto: true, digest: false}}
implement: {{auto: true}}
review: {{auto: true, debounce: 0}}
merge: {{policy: bot, wait_for_checks: 0}}
"""
MERGE_ALL_SETTINGS = f"""{SETTINGS}
review: {{auto: true, debounce: 0}}
merge: {{policy: all, wait_for_checks: 0}}
"""
CHANGELOG = (
    "# Changelog\n\n## Unreleased\n\n- The first notes.\n"  # So the release needs a pull request.
)
TREE = FILES | {"CHANGELOG.md": CHANGELOG, "api.py": render_handlers()}
DEFECT = "defective"  # in a file's name, it makes the reviewer find a P1 there
HELD = "The service crashed during"
NAME = re.compile(r"soak-\d+")


@dataclass
class SoakCase:
    name: str
    kind: str
    repo: object
    timeout_seconds: float
    commands: list = field(default_factory=list)  # the comments
    subjects: list = field(default_factory=list)  # the issues and pull requests
    earlier_checks: list = field(default_factory=list)  # of heads that a push has replaced
    lost: str = ""  # what never happened
    removed_commit: str = ""  # Pushed to main, and later force-pushed off it.
    may_implement: asyncio.Event | None = None  # If given, the agent's editing turn waits for it.
    is_implementing: bool = False
    _retried: set = field(default_factory=set)

    async def run(self):
        self.maintainer = self.repo.add_user("maintainer", role="write")
        try:
            await getattr(self, self.kind)()
        except TimeoutError as timeout:
            self.lost = str(timeout)

    async def help(self):
        issue = await self._open_issue("/janitor help")
        await self._wait_until("the help", lambda: issue.app_comments)

    async def ask(self):
        issue = await self._open_issue(f"/janitor ask What is {self.name}?")
        await self._wait_until("the answer", lambda: self._has_comment(issue, "It is a case."))

    async def build(self):
        issue = await self._open_issue(f"/janitor build Note {self.name}.")
        await self._wait_until("the pull request", lambda: self._has_comment(issue, "✅ Opened"))

    async def merge(self):
        pull = await self._open_reviewed_pull(self.name, "success")
        await self._post_command(pull, f"/janitor merge {pull.head_sha}")
        await self._wait_until(
            "the merge", lambda: pull.merged and self._has_comment(pull, "✅ Merged")
        )

    async def defect(self):
        pull = await self._open_reviewed_pull(f"{self.name}-{DEFECT}", "failure")
        await self._request_blocked_merge(pull)

    async def late_push(self):
        pull = await self._open_reviewed_pull(self.name, "success")
        self.earlier_checks = list_review_checks(pull)
        await self.maintainer.push(pull.head, {f"notes/{self.name}-{DEFECT}.md": "Slipped in.\n"})
        await self._request_blocked_merge(pull)

    async def push_lock_file(self):
        files = get_note_edits(self.name)
        await self._replace_certified_change(files, files | {f"{self.name}.lock": "unread\n"})

    async def move_hunk(self):
        reviewed_files = {"api.py": render_handlers("list_items")}
        await self._replace_certified_change(
            reviewed_files, {"api.py": render_handlers("delete_item")}
        )

    async def rewind_after_review(self):
        await self._push_commit_to_remove()
        pull = await self._open_reviewed_pull(self.name, "success")
        await self._rewind_main()
        await self._request_blocked_merge(pull)

    async def approve_unread(self):
        files = get_note_edits(self.name) | {
            "uv.lock": "unread\n",
            "core": FileWithMode("b" * 40, "160000"),
        }
        pull = await self.maintainer.open_pull(self.name, files, title=f"Note {self.name}")
        self.subjects.append(pull)
        await self._wait_until(
            "the gate's answer",
            lambda: pull.merged or self._has_comment(pull, "did not read `core`, `uv.lock`"),
        )
        if not pull.merged:
            await approve_pull(self.repo.add_user("colleague", role="write"), pull)
            await self._wait_until("the merge", lambda: pull.merged)

    async def rewind_during_build(self):
        await self._push_commit_to_remove()
        self.may_implement = asyncio.Event()
        issue = await self._open_issue(f"/janitor build Note {self.name}.")
        await self._wait_until("the editing turn", lambda: self.is_implementing)
        await self._rewind_main()
        self.may_implement.set()
        await self._wait_until("the pull request", lambda: self._has_comment(issue, "✅ Opened"))

    async def run_pipeline(self):
        issue = await self._open_issue()
        await self._wait_until("the merge", lambda: issue.state == "closed")

    async def release(self):
        issue = await self._open_issue("/janitor release patch")
        await self._wait_until("its pull request", self.get_own_pulls)
        await self.maintainer.merge(self.get_own_pulls()[0], "squash")
        await self._wait_until("the release", lambda: self._has_comment(issue, "✅"))

    async def _open_issue(self, command=None):
        issue = await self.maintainer.open_issue(f"Note {self.name}", "In a file of its own.")
        self.subjects.append(issue)
        if command:
            await self._post_command(issue, command)
        return issue

    async def _push_commit_to_remove(self):
        self.removed_commit = await self.maintainer.push("main", {"secret.txt": f"{self.name}\n"})

    async def _rewind_main(self):
        [parent] = (await self.repo.git.get_commit(self.removed_commit)).parents
        await self.maintainer.push("main", {"NEWS": "Rewritten.\n"}, start=parent, force=True)

    async def _replace_certified_change(self, reviewed_files, pushed_files):
        """Force-push as an outsider after the review, then request the merge as a writer."""
        outsider = self.repo.add_user(
            f"outsider-{self.name}", role="read"
        )  # Each has a fork of its own.
        pull = await outsider.open_pull(
            self.name, reviewed_files, title=f"Note {self.name}", fork=True
        )
        self.subjects.append(pull)
        await self.maintainer.label(pull, "janitor:review")
        await self._wait_until(
            "the review", lambda: "success" in [run.conclusion for run in list_review_checks(pull)]
        )
        self.earlier_checks = list_review_checks(pull)
        await outsider.push(pull.head, pushed_files, fork=True, force=True)
        await self._wait_until(
            "the new head's check", lambda: any(run.conclusion for run in list_review_checks(pull))
        )
        await self._request_blocked_merge(pull)

    async def _open_reviewed_pull(self, name, conclusion):
        pull = await self.maintainer.open_pull(
            self.name, get_note_edits(name), title=f"Note {self.name}"
        )
        self.subjects.append(pull)
        await wait_for_next_second()
        await self._post_command(pull, "/janitor review")
        await self._wait_until(
            "the review", lambda: conclusion in [run.conclusion for run in list_review_checks(pull)]
        )
        return pull

    async def _request_blocked_merge(self, pull):
        await self._post_command(pull, f"/janitor merge {pull.head_sha}")
        await self._wait_until("the gate's answer", lambda: self._has_comment(pull, "**merge**"))

    async def _post_command(self, subject, text):
        self.commands.append(await self.maintainer.comment(subject, text))

    async def _wait_until(self, what, condition):
        """Whatever is put on hold meanwhile is retried, as its notice says."""
        try:
            async with asyncio.timeout(self.timeout_seconds):
                while not condition():
                    await self._retry_holds()
                    await asyncio.sleep(0.1)
        except TimeoutError:
            raise TimeoutError(what) from None

    async def _retry_holds(self):
        self.subjects += [pull for pull in self.get_own_pulls() if pull not in self.subjects]
        for subject in self.subjects:
            notices = [comment for comment in subject.app_comments if f"⏸️ {HELD}" in comment.body]
            notices += (
                [run for run in list_review_checks(subject) if HELD in run.title]
                if subject in self.repo.pulls
                else []
            )
            if fresh := set(notices) - self._retried:
                self._retried |= fresh
                await self._post_command(subject, "/janitor retry")

    def get_own_pulls(self):
        title_pattern = "release" if self.kind == "release" else rf"{self.name}\b"
        return [
            pull
            for pull in self.repo.pulls
            if pull.by_app and re.search(title_pattern, pull.title, re.IGNORECASE)
        ]

    @staticmethod
    def _has_comment(subject, words):
        return any(words in comment.body for comment in subject.app_comments)


async def run_ci(repositories):
    """Passes the head of every branch and pull request."""
    seen = set()
    while True:
        for repo in repositories:
            heads = [*repo.branches.values(), *(pull.head_sha for pull in repo.pulls)]
            for sha in {(repo, sha) for sha in heads} - seen:
                seen.add(sha)
                await repo.get_or_create_ci().report_check(sha[1], "test", "success")
        await asyncio.sleep(0.2)


def find_case_name(turn):
    """A prompt may name other cases too, such as possible duplicates."""
    own = extract_blocks(turn.prompt, "(?:issue|pull|files|guidance|question)")
    named = NAME.search("\n".join(own)) or NAME.search(turn.prompt)
    return named[0] if named else ""


def get_note_edits(name):
    return {f"notes/{name}.md": "A note.\n"}


def script_model(model, seed, cases):
    rng = random.Random(seed)
    sessions = {}
    turn_numbers = itertools.count(1)
    cases_by_name = {case.name: case for case in cases}

    async def delay_response(turn):  # so that kills land in turns
        sessions[turn.session] = sessions.get(turn.session) or find_case_name(turn)
        turn.case = sessions[turn.session]
        await asyncio.sleep(rng.uniform(0, 1))
        case = cases_by_name.get(turn.case)
        if case and case.may_implement and turn.heading.startswith("# Implement"):
            case.is_implementing = True
            await case.may_implement.wait()

    def fail_in_stream(turn):
        turn.has_stream_error = next(turn_numbers) % STREAM_ERROR_INTERVAL == 0
        return SendStreamError() if turn.has_stream_error else None

    def note(turn):
        answer = {
            "outcome": "done",
            "title": f"Note {turn.case}",
            "description": DONE["description"],
        }
        return WriteFiles(get_note_edits(turn.case)), answer

    def investigate(turn):
        return build_investigation(
            *(
                build_finding("It is wrong", path, 1)
                for path in extract_file_paths(turn.prompt)
                if DEFECT in path
            )
        )

    answers = {
        "# Answer the question": {"answer": "It is a case."},
        "# Plan": lambda turn: (
            PLAN | {"purpose": f"Note {turn.case}.", "steps": [f"Write {turn.case}.md."]}
        ),
        "# Implement": note,
        "# Resolve the issue": note,
        "# Review the change": CLEAN_REVIEW,
        "# Investigate": investigate,
        "# Verify": build_verification(),
        TRIAGE_HEADING: ADMIT_ANSWER | {"category": "feature"},
        JUDGE_HEADING: JUDGE_ADMIT_ANSWER | {"category": "feature"},
        SIZE_HEADING: build_bump_answer("patch"),
    }
    for heading, answer in answers.items():
        model.respond_always(heading, delay_response, fail_in_stream, answer)
