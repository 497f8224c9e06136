"""Classifies commits as features, fixes and breaking changes, omitting reverted ones."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from app.domain.versions import BUMPS, Bump

ChangeKind = Literal["feature", "fix", "speed", "revert", "other", "chore"]

_KINDS_BY_TYPE: dict[str, ChangeKind] = {
    **dict.fromkeys(("feat", "feature"), "feature"),
    **dict.fromkeys(("fix", "bugfix", "hotfix", "security"), "fix"),
    "perf": "speed",
    "revert": "revert",
    **dict.fromkeys(
        ("build", "chore", "ci", "doc", "docs", "refactor", "style", "test", "tests"), "chore"
    ),
}
_URGENT_WORDS = ("hotfix", "security", "urgent")  # As the type or the scope of a fix.
_CONVENTIONAL_SUBJECT = re.compile(
    rf"(?i)({'|'.join(_KINDS_BY_TYPE)})(?:\(([^()]*)\))?(!)?: *(\S.*)"
)
_BREAKING_FOOTER = re.compile(
    r"^BREAKING[ -]CHANGES?:\s*(.*(?:\n(?![\w-]+: |BREAKING).+)*)", re.MULTILINE
)
_URGENT_FOOTER = re.compile(r"^Urgent: *(?:yes|true) *$", re.MULTILINE | re.IGNORECASE)
_MERGE_SUBJECT = re.compile(r"Merge pull request #(\d{1,9}) ")
_SQUASH_SUFFIX = re.compile(r" \(#(\d{1,9})\)$")
_SQUASHED_COMMIT = re.compile(r"^\* (.+)", re.MULTILINE)
_REVERT_SUBJECT = re.compile(r'(?i)(?:revert|reapply):? "(.+)"|revert: (.+)')
_REVERTED_SHA = re.compile(r"This reverts commit ([0-9a-f]{7,40})")
_RELEASE_SUBJECT = re.compile(
    r"(?i)(?:release |bump version to )?(?:\S*[-_/@])?v?\d+\.\d+(?:\.\d+)?"
)
_NON_PRODUCT_PATH = re.compile(
    r"(?i)(?:docs?|tests?|\.github|\.circleci)/.*|\.[^/]*"
    r"|[^/]*\.(?:md|rst|adoc)|(?:.*/)?(?:readme|license|authors|changelog)(?:\.(?:md|rst|txt))?"
)
_SHORT_SHA_LENGTH = 7


class LoggedCommit(NamedTuple):
    sha: str
    parents: tuple[str, ...]
    time: int  # The committer date, as a Unix timestamp.
    message: str
    paths: tuple[str, ...] | None = None  # None if the changed paths were not read.


class ReleaseChange(NamedTuple):
    sha: str
    time: int
    kind: ChangeKind
    summary: str
    is_conventional: bool = False  # Whether the message follows Conventional Commits.
    scope: str = ""
    breaking: str | None = None  # The footer's text, or "" for a `!` with no footer.
    is_urgent: bool = False
    pull: int | None = None

    @property
    def is_user_facing(self) -> bool:
        return self.kind != "chore" or self.breaking is not None

    @property
    def bump_rank(self) -> int:
        """The required bump: 0 for none, 1 for patch, 2 for minor and 3 for major."""
        if self.breaking is not None:
            return 3
        if self.kind == "feature":
            return 2
        return 1 if self.is_user_facing else 0


def extract_changes(commits: Sequence[LoggedCommit]) -> list[ReleaseChange]:
    """Return the changes in `commits`. Both are ordered newest first, children before parents."""
    mainline = list(_iter_mainline(commits))[::-1]
    merged_by_sha = {commit.sha: merged_commits for commit, merged_commits in mainline}
    reverted_shas = _find_reverted_shas(commits, merged_by_sha)
    changes = []
    for commit, merged_commits in mainline:
        if not _is_merge(commit):
            if commit.sha not in reverted_shas:
                changes.append(_parse_commit(commit))
            continue
        merged_changes = [
            _parse_commit(merged)
            for merged in merged_commits
            if not _is_merge(merged) and merged.sha not in reverted_shas
        ]
        if merged_changes:
            changes += _summarize_merge(commit, merged_changes)
    return changes


def get_required_bump(changes: Sequence[ReleaseChange], *, is_stable: bool) -> Bump | None:
    """Return the bump for `changes`, or None if none is user-facing.

    Before 1.0, when `is_stable` is false, a breaking change requires only a minor bump.
    """
    highest_rank = max((change.bump_rank for change in changes), default=0)
    rank = min(highest_rank, 3 if is_stable else 2)
    return BUMPS[rank - 1] if rank else None


def are_conventional(changes: Sequence[ReleaseChange]) -> bool:
    """Return whether at least half of the relevant `changes` follow Conventional Commits."""
    relevant = [change for change in changes if change.is_conventional or change.kind == "other"]
    conventional = [change for change in relevant if change.is_conventional]
    return len(conventional) * 2 >= len(relevant)


def _is_merge(commit: LoggedCommit) -> bool:
    return len(commit.parents) > 1


def _iter_mainline(
    commits: Sequence[LoggedCommit],
) -> Iterator[tuple[LoggedCommit, list[LoggedCommit]]]:
    """Yield each first-parent commit, oldest first, with the commits that it merged."""
    unvisited = {commit.sha: commit for commit in commits}
    mainline = []
    sha = commits[0].sha if commits else ""
    while commit := unvisited.pop(sha, None):
        mainline.append(commit)
        sha = commit.parents[0] if commit.parents else ""
    for mainline_commit in reversed(mainline):
        merged_commits = []
        pending_shas = list(mainline_commit.parents[1:])
        while pending_shas:
            if commit := unvisited.pop(pending_shas.pop(), None):
                merged_commits.append(commit)
                pending_shas += commit.parents
        yield mainline_commit, merged_commits


def _find_reverted_shas(
    commits: Sequence[LoggedCommit], merged_by_sha: dict[str, list[LoggedCommit]]
) -> set[str]:
    """Return the SHAs of the reverted commits and of their reverts.

    `commits` are scanned newest first, so a revert that was itself reverted has no effect.
    """
    reverted_shas: set[str] = set()
    reverts_by_target: dict[str, str] = {}  # A target is a short SHA or a subject.
    for commit in commits:
        subject, _, _ = _split_message(commit)
        short_sha = commit.sha[:_SHORT_SHA_LENGTH]
        revert_sha = reverts_by_target.pop(short_sha, None) or reverts_by_target.pop(subject, None)
        if revert_sha:
            reverted_shas |= {revert_sha, commit.sha}
            reverted_shas |= {merged.sha for merged in merged_by_sha.get(commit.sha, ())}
            continue
        if commit.sha in reverted_shas or _is_merge(commit):
            continue
        if revert_match := _REVERT_SUBJECT.fullmatch(subject):
            if sha_match := _REVERTED_SHA.search(commit.message):
                target = sha_match[1][:_SHORT_SHA_LENGTH]
            else:
                target = _SQUASH_SUFFIX.sub("", revert_match[1] or revert_match[2])
            reverts_by_target[target] = commit.sha
    return reverted_shas


def _summarize_merge(
    merge: LoggedCommit, merged_changes: list[ReleaseChange]
) -> list[ReleaseChange]:
    """Represent a merged pull request by its conventional commits, or else by its title."""
    if not _MERGE_SUBJECT.match(merge.message):
        return merged_changes
    title = _parse_commit(merge)
    conventional = [
        change._replace(pull=title.pull) for change in merged_changes if change.is_conventional
    ]
    if conventional:
        if title.is_conventional:
            include_title = title.bump_rank > max(change.bump_rank for change in conventional)
        else:
            # The title represents the other commits if only they are user-facing.
            user_facing = [change for change in merged_changes if change.is_user_facing]
            include_title = bool(user_facing) and not any(
                change.is_conventional for change in user_facing
            )
        return [title, *conventional] if include_title else conventional
    if not title.is_conventional and not any(change.is_user_facing for change in merged_changes):
        return [title._replace(kind="chore")]
    all_changes = [title, *merged_changes]
    breaking_notes = [change.breaking for change in all_changes if change.breaking is not None]
    return [
        title._replace(
            breaking=breaking_notes[0] if breaking_notes else None,
            is_urgent=any(change.is_urgent for change in all_changes),
        )
    ]


def _split_message(commit: LoggedCommit) -> tuple[str, str, int | None]:
    """Return the subject, the body and the pull request number of `commit`."""
    subject, _, body = commit.message.replace("\r\n", "\n").lstrip("\ufeff \n").partition("\n")
    if merge_match := _MERGE_SUBJECT.match(subject):
        # GitHub puts the pull request's title on the first line of a merge commit's body.
        title, _, body = body.strip().partition("\n")
        return title.strip() or subject, body, int(merge_match[1])
    subject = subject.rstrip()
    if squash_match := _SQUASH_SUFFIX.search(subject):
        return subject[: squash_match.start()], body, int(squash_match[1])
    return subject, body, None


def _parse_commit(commit: LoggedCommit) -> ReleaseChange:
    subject, body, pull = _split_message(commit)
    change = _parse_subject(commit, subject)
    squashed_subjects = _SQUASHED_COMMIT.findall(body) if pull else []
    squashed = [_parse_subject(commit, line) for line in squashed_subjects]
    squashed = [part for part in squashed if part.is_conventional]
    if squashed and not change.is_conventional:
        highest = max(squashed, key=lambda part: part.bump_rank)
        change = change._replace(kind=highest.kind, is_conventional=True)
    if footer := _BREAKING_FOOTER.search(body):
        change = change._replace(breaking=" ".join(footer[1].split()))
    elif any(part.breaking is not None for part in squashed):
        change = change._replace(breaking="")
    is_urgent = (
        change.is_urgent
        or any(part.is_urgent for part in squashed)
        or bool(_URGENT_FOOTER.search(body))
    )
    if is_urgent or pull:
        change = change._replace(is_urgent=is_urgent, pull=pull)
    return change


def _parse_subject(commit: LoggedCommit, subject: str) -> ReleaseChange:
    revert_match = _REVERT_SUBJECT.fullmatch(subject)
    if revert_match:
        target_match = _CONVENTIONAL_SUBJECT.match(revert_match[1] or revert_match[2])
        if target_match and _KINDS_BY_TYPE[target_match[1].lower()] == "chore":
            return ReleaseChange(commit.sha, commit.time, "chore", subject)
    if match := _CONVENTIONAL_SUBJECT.match(subject):
        commit_type, scope, breaking_mark, summary = match.groups("")
        kind = _KINDS_BY_TYPE[commit_type.lower()]
        has_urgent_word = commit_type.lower() in _URGENT_WORDS or scope.lower() in _URGENT_WORDS
        return ReleaseChange(
            commit.sha,
            commit.time,
            kind,
            summary,
            is_conventional=True,
            scope=scope,
            breaking="" if breaking_mark else None,
            is_urgent=kind == "fix" and has_urgent_word,
        )
    has_no_product_paths = commit.paths and all(map(_NON_PRODUCT_PATH.fullmatch, commit.paths))
    if has_no_product_paths or _RELEASE_SUBJECT.fullmatch(subject):
        return ReleaseChange(commit.sha, commit.time, "chore", subject)
    return ReleaseChange(commit.sha, commit.time, "revert" if revert_match else "other", subject)
