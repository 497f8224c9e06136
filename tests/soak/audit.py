"""Audits a soak against the records of the simulated GitHub, the model and the machine."""

import json
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.soak.cases import DEFECT, HELD, get_note_edits
from tests.support.oracles.delivery_oracle import find_delivery_errors
from tests.support.oracles.review_oracle import find_unread_merged_content
from tests.support.scripts.reviews import list_review_checks

MARKER = re.compile(r"<!-- janitor:\w+ -->")
# These commands post nothing, so only their job records an interrupted turn.
SILENT_COMMANDS = {"triage", "judge"}


def find_lost_commands(cases):
    lost = [f"{case.name} ({case.kind}) never got {case.lost}" for case in cases if case.lost]
    unacknowledged = (
        (case, comment)
        for case in cases
        if not case.lost
        for comment in case.commands
        if "eyes" not in comment.emoji
    )
    return lost + [f"{case.name}: `{comment.body}` got no 👀" for case, comment in unacknowledged]


def find_duplicate_writes(cases, repositories):
    """By Janitor's own markers, and without them by what each case should have got."""
    made = Counter()
    for repo in repositories:
        posts = [
            post for post in repo.site.posts.values() if post.repository is repo and post.by_app
        ]
        made.update(
            f"{repo.full_name}: {marker}"
            for post in posts
            for marker in MARKER.findall(post.body)[-1:]
        )
        ours = (run for run in repo.check_runs if run.suite.app is repo.site.app)
        made.update(f"{repo.full_name}: the check run {run.external_id}" for run in ours)
        made.update(f"{repo.full_name}: {pull.title}" for pull in repo.pulls if pull.by_app)
        made.update(f"{repo.full_name}: a release" for _ in repo.releases)
        made.update(f"{repo.full_name}: a tag" for _ in repo.tags)
        made.update(
            f"{repo.full_name}#{pull.number}: a finding in {comment.path}"
            for pull in repo.pulls
            for comment in pull.review_comments
        )
    errors = [f"{what}, {count} times" for what, count in made.items() if count > 1]
    for case in cases:
        comments = sum(len(subject.app_comments) for subject in case.subjects)
        if comments > (due := _count_expected_comments(case)):
            errors.append(f"{case.name} ({case.kind}) got {comments} comments for {due}")
    return errors


def _count_expected_comments(case):
    answered = [comment for comment in case.commands if comment.body != "/janitor review"]
    return len(answered) + {"run_pipeline": 2, "release": 1, "approve_unread": 1}.get(case.kind, 0)


async def find_uncertified_merges(repositories, scenario):
    """List merges whose head CI did not pass, or that neither the model nor a writer read.

    Janitor's own check only shows the certificate, so it may turn green a moment later.
    """
    merges = {
        write.path: write.started
        for write in scenario.github.writes
        if write.operation == "pulls/merge"
    }
    errors = []
    for pull in (
        pull for repo in repositories for pull in repo.pulls if pull.merged_by is repo.site.app.bot
    ):
        repo = pull.repository
        name = pull.repository.full_name
        files = list(await repo.git.diff(f"{pull.base_sha}...{pull.head_sha}"))
        merged_at = merges[f"/repos/{name}/pulls/{pull.number}/merge"]
        runs = (
            run for run in repo.check_runs if (run.name, run.head_sha) == ("test", pull.head_sha)
        )
        unread = find_unread_merged_content(
            pull, [turn for turn in scenario.model.turns if turn.started < merged_at]
        )
        evidence = {
            "tested": any(
                run.conclusion == "success" and run.completed_at <= pull.closed_at for run in runs
            ),
            "read": not unread,
            "clean": DEFECT not in str(files),
            "shown": [run.conclusion for run in list_review_checks(pull)[-1:]] == ["success"],
        }
        if not all(evidence.values()):
            errors.append(f"{name}#{pull.number} {files}: {evidence} {unread}")
    return errors


def find_wrong_deliveries(cases):
    """List builds that delivered anything but the agent's note, or a removed commit."""
    errors = []
    for case in (case for case in cases if "build" in case.kind):
        base = case.repo.branches["main"]
        for pull in case.get_own_pulls():
            case_errors = find_delivery_errors(
                case.repo.git.directory,
                start=case.removed_commit or pull.base_sha,
                edits=get_note_edits(case.name),
                base=base,
                head=pull.head_sha,
                removed_commits=[case.removed_commit],
            )
            errors += [f"{case.name} ({case.kind}): {error}" for error in case_errors]
    return errors


def find_unreported_repeats(cases, scenario):
    """List cases that repeated more agent turns than they reported crashes."""
    turns = Counter((turn.case, turn.heading) for turn in scenario.model.turns)
    repeats = Counter()
    for (name, _), count in turns.items():
        repeats[name] += count - 1
    reported = {case.name: _count_reported_crashes(case, scenario) for case in cases}
    return [
        f"{name}: {count} turns repeated, {reported.get(name, 0)} reported: "
        f"{[item for item in turns.items() if item[0][0] == name]}"
        for name, count in repeats.items()
        if count > reported.get(name, 0)
    ]


def _count_reported_crashes(case, scenario):
    numbers = ", ".join(str(subject.number) for subject in case.subjects)
    jobs = scenario.query(
        "SELECT command, progress, outcome FROM job "
        f"WHERE repository_id = {case.repo.id} AND number IN ({numbers})"
    )
    texts = [json.dumps(reported) for command, *reported in jobs if command in SILENT_COMMANDS]
    texts += [run.summary for run in case.earlier_checks]
    for subject in case.subjects:
        texts += [comment.body for comment in subject.app_comments]
        texts += (
            [f"{run.title} {run.summary}" for run in list_review_checks(subject)]
            if subject in case.repo.pulls
            else []
        )
    return sum(text.count(HELD) for text in texts)


def find_orphaned_resources(service, directory):
    """List remaining worktrees and processes. An orphan is identified by its mounts or argv."""
    processes = [service, *service.workers]
    errors = [
        str(path)
        for janitor in processes
        for path in janitor.state.glob("work/*/*")
        if path.name != "git"
    ]
    errors += [
        str(path) for janitor in processes for path in janitor.state.glob("agents/sessions/*")
    ]
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            traces = f"{process.cmdline()} {Path(f'/proc/{process.pid}/mountinfo').read_text()}"
            if f"/{directory.name}/" in traces and process.pid not in [
                janitor.process.pid for janitor in processes
            ]:
                errors.append(f"process {process.pid}: {process.name()}")
    return errors
