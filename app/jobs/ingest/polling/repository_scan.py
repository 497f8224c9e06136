"""One scan of a repository: reads its listings, and converts new items into events."""

from datetime import datetime, timedelta
from typing import Any, Literal

from app.github.errors import GitHubRefusedError
from app.github.reads.etag_cache import Json
from app.github.reads.repository import RepositoryApi
from app.jobs.ingest.polling import synthetic_events
from app.jobs.ingest.polling.cursor import MAX_LISTING_LAG, PollCursor, PullSnapshot, compute_digest
from app.jobs.ingest.polling.listings import ListingReader
from app.jobs.ingest.polling.synthetic_events import (
    BRANCH_REF_PREFIX,
    WEBHOOK_ACTIONS,
    SyntheticEvent,
    parse_timestamp,
)

# It has no `since` parameter, which would change the URL and so invalidate its ETag.
RECENTLY_UPDATED_QUERY = "sort=updated&direction=desc&per_page=30"
ISSUES_PATH = f"/issues?state=all&{RECENTLY_UPDATED_QUERY}"
RECENT_ACTIVITY_WINDOW = timedelta(hours=6)
MAX_TRACKED_ITEMS = 10

# "changes" reads the repository-wide listings. "recent" adds the checks and reviews of recently
# changed items, and "full" those of the next `MAX_TRACKED_ITEMS` open pull requests.
ScanDepth = Literal["changes", "recent", "full"]


class RepositoryScan:
    def __init__(
        self,
        github: RepositoryApi,
        cursor: PollCursor,
        listings: ListingReader,
        depth: ScanDepth,
        now: datetime,
    ) -> None:
        self.cursor = cursor  # The caller stores it after the events.
        self.has_found_changes = False  # In branches, releases, issues or pull requests.
        # For each changed listing of checks, when its latest unfinished check started, if any.
        self.check_start_times: dict[str, datetime | None] = {}
        self._previous_cursor = cursor
        self._github = github
        self._listings = listings
        self._depth = depth
        self._now = now
        self._since = cursor.get_scan_start(now)
        self._subjects: dict[str, Json | None] = {}  # By API path.
        listings.restore_digest(ISSUES_PATH, cursor.issues)

    async def has_issue_activity(self) -> bool:
        """Return whether an issue or a pull request has changed, with one conditional request."""
        issues = await self._list_recent_if_changed(ISSUES_PATH, paginate=False, is_required=True)
        return self._is_issue_activity(issues)

    async def collect_events(self) -> list[SyntheticEvent]:
        """Return new events in time order, but pushes first, so each command's head is known."""
        previous = self._previous_cursor
        new_events = [*await self._scan_branches(), *await self._scan_releases()]
        issues = await self._list_recent_if_changed(ISSUES_PATH, is_required=True)
        self._update_cursor(issues=self._listings.get_digest(ISSUES_PATH))
        self.has_found_changes = bool(new_events) or self._is_issue_activity(issues)
        if self.has_found_changes or not previous.read_until:
            self._update_cursor(read_until=self._now)
        if not previous.read_until:
            await self._record_open_pulls()
        if self._should_scan_posts():
            new_events += await self._scan_issues_and_pulls(issues or [])
        else:
            new_events += await self._scan_reviews(self._list_tracked_pulls())
        if self._listings.failed_paths:
            unread_since = previous.unread_since or previous.read_until or previous.first_seen
            self._update_cursor(unread_since=unread_since)
        elif self._depth != "changes":
            self._update_cursor(unread_since=None)
        new_events.sort(key=lambda event: event.at.timestamp() if event.at else 0)
        if self._depth != "changes":
            new_events += await self._scan_checks()
        if self._depth == "full" and len(self.cursor.pulls) > MAX_TRACKED_ITEMS:
            self._update_cursor(last_swept_pull=self._list_rotated_pulls()[-1])
        return new_events

    def has_head_changed(self, pull: Json) -> bool:
        """Return whether the head of `pull` differs from the one in the previous scan."""
        snapshot = self._previous_cursor.pulls.get(pull["number"])
        return snapshot is None or snapshot.head != pull["head"]["sha"]

    def _is_issue_activity(self, issues: list[Json] | None) -> bool:
        """Without an earlier digest, the listing always differs, so only recent items count."""
        return issues is not None if self._previous_cursor.issues else bool(issues)

    def _should_scan_posts(self) -> bool:
        previous = self._previous_cursor
        if self.has_found_changes or previous.unread_since or self._depth == "full":
            return True
        # The issue listing changes with every comment, and the other listings may lag behind it.
        return previous.read_until is not None and self._now - previous.read_until < MAX_LISTING_LAG

    async def _scan_branches(self) -> list[SyntheticEvent]:
        refs = await self._listings.list_if_changed("/git/matching-refs/heads", is_required=True)
        if refs is None:
            return []
        branches = {
            ref["ref"].removeprefix(BRANCH_REF_PREFIX): ref["object"]["sha"] for ref in refs
        }
        previous = self._previous_cursor.branches if self._previous_cursor.read_until else branches
        moved = {name: at for name, at in self.cursor.moved.items() if name in branches}
        moved |= {name: self._now for name, sha in branches.items() if sha != previous.get(name)}
        if not self._previous_cursor.read_until:  # The default branch's checks may be running.
            moved[self._github.repository.default_branch] = self._now
        self._update_cursor(branches=branches, moved=moved)
        return list(
            synthetic_events.build_push_events(
                previous, branches, str(self._previous_cursor.read_until)
            )
        )

    async def _scan_releases(self) -> list[SyntheticEvent]:
        releases = await self._listings.list_if_changed("/releases?per_page=10", paginate=False)
        if releases is None:
            return []
        # The digest omits the rest of the response, which changes with every download.
        summaries = [
            (release["id"], release["tag_name"], release["draft"], len(release["assets"]))
            for release in releases
        ]
        digest = compute_digest(summaries)
        self._update_cursor(releases=digest)
        previous = self._previous_cursor
        if previous.read_until is None or digest == previous.releases:
            return []
        return [synthetic_events.build_release_event(f"{digest} {previous.read_until}")]

    async def _record_open_pulls(self) -> None:
        path = "/pulls?state=open&per_page=100"
        pulls = await self._listings.list_if_changed(path, is_required=True) or []
        self._update_cursor(pulls={pull["number"]: PullSnapshot.from_json(pull) for pull in pulls})

    async def _scan_issues_and_pulls(self, issues: list[Json]) -> list[SyntheticEvent]:
        pulls = (
            await self._list_recent_if_changed(f"/pulls?state=all&{RECENTLY_UPDATED_QUERY}") or []
        )
        events = (
            await self._list_recent_if_changed("/issues/events?per_page=30", "created_at") or []
        )
        self._subjects |= {f"/issues/{issue['number']}": issue for issue in issues}
        self._subjects |= {f"/pulls/{pull['number']}": pull for pull in pulls}

        plain_issues = [issue for issue in issues if "pull_request" not in issue]
        transferred_numbers = {
            event["issue"]["number"]
            for event in events
            if event["event"] == "transferred" and event["issue"]
        }
        new_events = [
            synthetic_events.build_opened_event(
                subject, transferred=subject["number"] in transferred_numbers
            )
            for subject in (*plain_issues, *pulls)
            if parse_timestamp(subject, "created_at") >= self._since
        ]
        new_events += map(synthetic_events.build_edited_event, plain_issues)
        new_events += self._scan_pull_updates(pulls)
        new_events += await self._scan_issue_events(events)
        new_events += await self._scan_comments(issues)
        pull_numbers = self._list_tracked_pulls()
        pull_numbers.update(pull["number"] for pull in pulls)
        return new_events + await self._scan_reviews(pull_numbers)

    def _scan_pull_updates(self, pulls: list[Json]) -> list[SyntheticEvent]:
        snapshots = dict(self.cursor.pulls)
        new_events: list[SyntheticEvent] = []
        for pull in pulls:
            previous = snapshots.pop(pull["number"], None)
            if pull["state"] == "open":
                snapshots[pull["number"]] = PullSnapshot.from_json(pull)
                if previous:
                    new_events += synthetic_events.build_pull_update_events(pull, previous)
        self._update_cursor(pulls=snapshots)
        return new_events

    async def _scan_issue_events(self, events: list[Json]) -> list[SyntheticEvent]:
        new_events = []
        for event in reversed(events):
            subject = event["issue"]
            if not subject or event["event"] not in WEBHOOK_ACTIONS:
                continue
            if "pull_request" in subject:
                subject = await self._fetch_subject(f"/pulls/{subject['number']}")
            if subject:
                new_events.append(synthetic_events.build_issue_event(event, subject))
        return new_events

    async def _scan_comments(self, issues: list[Json]) -> list[SyntheticEvent]:
        # A pending review's comments may be created long before they become visible.
        earliest_time = self._previous_cursor.get_earliest_event_time(self._now)
        new_events = []
        for resource, url_field, build_event in (
            ("issues", "issue_url", synthetic_events.build_comment_event),
            ("pulls", "pull_request_url", synthetic_events.build_review_comment_event),
        ):
            path = f"/{resource}/comments?{RECENTLY_UPDATED_QUERY}"
            comments = await self._list_recent_if_changed(path) or []
            if path in self._listings.failed_paths:
                comments = await self._list_comments_by_subject(resource, issues)
            for comment in sorted(comments, key=lambda comment: comment["id"]):
                if parse_timestamp(comment, "created_at") < earliest_time:
                    continue
                number = comment[url_field].rpartition("/")[2]
                if subject := await self._fetch_subject(f"/{resource}/{number}"):
                    new_events.append(build_event(comment, subject))
        return new_events

    async def _list_comments_by_subject(self, resource: str, issues: list[Json]) -> list[Json]:
        """List each subject's comments, because a large repository's listing can fail for good."""
        comments = []
        for issue in issues:
            if resource == "issues" or "pull_request" in issue:
                path = f"/{resource}/{issue['number']}/comments"
                comments += await self._listings.list_last_pages_if_changed(path)
        return [
            comment for comment in comments if parse_timestamp(comment, "updated_at") >= self._since
        ]

    async def _scan_reviews(self, numbers: set[int]) -> list[SyntheticEvent]:
        new_events = []
        for number in sorted(numbers):
            reviews = await self._listings.list_last_pages_if_changed(f"/pulls/{number}/reviews")
            for review in reviews:
                if not review.get("submitted_at"):
                    continue
                if parse_timestamp(review, "submitted_at") < self._since:
                    continue
                if pull := await self._fetch_subject(f"/pulls/{number}"):
                    new_events.append(synthetic_events.build_review_event(review, pull))
        return new_events

    async def _scan_checks(self) -> list[SyntheticEvent]:
        cursor = self.cursor
        branches = self._select_recent(cursor.moved)
        if self._depth == "full":
            branches.add(self._github.repository.default_branch)
        # Each commit's branches, with the number of the branch's pull request if it has one.
        refs_by_sha: dict[str, list[tuple[str | None, int | None]]] = {}
        for pull_number in self._list_tracked_pulls():
            snapshot = cursor.pulls[pull_number]
            refs_by_sha.setdefault(snapshot.head, []).append((snapshot.branch, pull_number))
            branches.discard(snapshot.branch)
        for name in sorted(branches.intersection(cursor.branches)):
            refs_by_sha.setdefault(cursor.branches[name], []).append((name, None))
        new_events = []
        for sha, refs in refs_by_sha.items():
            if results := await self._list_finished_checks(sha):
                for branch, number in refs:
                    new_events.append(
                        synthetic_events.build_check_suite_event(sha, branch, number, results)
                    )
        return new_events

    async def _list_finished_checks(self, sha: str) -> list[Json]:
        """Return the finished checks in the changed listings of `sha`, excluding the backlog."""
        earliest_time = self.cursor.get_earliest_event_time(self._now)
        finished_checks = []
        for listing, items_key in (
            ("check-suites", "check_suites"),
            ("check-runs", "check_runs"),
            ("status", "statuses"),
        ):
            path = f"/commits/{sha}/{listing}?per_page=100"
            checks = await self._listings.list_if_changed(path, items_key=items_key)
            if checks is None:
                continue
            start_times = []
            for check in checks:
                if check.get("conclusion") or check.get("state", "pending") != "pending":
                    time_field = "completed_at" if check.get("completed_at") else "updated_at"
                    if parse_timestamp(check, time_field) >= earliest_time:
                        finished_checks.append(check)
                elif listing != "check-suites":  # An App that runs nothing has a queued suite.
                    started_at = check.get("started_at") or check.get("updated_at")
                    start_times.append(datetime.fromisoformat(started_at or self._now.isoformat()))
            self.check_start_times[path] = max(start_times, default=None)
        return finished_checks

    def _list_tracked_pulls(self) -> set[int]:
        if self._depth == "changes":
            return set()
        pulls = {number: snapshot.updated_at for number, snapshot in self.cursor.pulls.items()}
        numbers = self._select_recent(pulls)
        if self._depth == "full":
            numbers.update(self._list_rotated_pulls())
        return numbers

    def _list_rotated_pulls(self) -> list[int]:
        """Return the open pull requests that follow those of the previous full scan."""
        last_number = self._previous_cursor.last_swept_pull
        numbers = sorted(self.cursor.pulls, key=lambda number: (number <= last_number, number))
        return numbers[:MAX_TRACKED_ITEMS]

    def _select_recent(self, times: dict[Any, datetime]) -> set[Any]:
        newest = sorted(times, key=times.__getitem__)[-MAX_TRACKED_ITEMS:]
        return {name for name in newest if self._now - times[name] < RECENT_ACTIVITY_WINDOW}

    async def _fetch_subject(self, path: str) -> Json | None:
        """Return the issue or pull request at `path`, or None if it has been deleted."""
        if path not in self._subjects:
            try:
                self._subjects[path] = await self._github.read_client.getitem(
                    self._github.get_api_path(path)
                )
            except GitHubRefusedError as error:
                is_possible_lag = error.status == 404 and self._github.token.is_new
                if is_possible_lag or error.status not in (404, 410):
                    raise  # The scan is discarded, so the next one finds the event again.
                self._subjects[path] = None
        return self._subjects[path]

    async def _list_recent_if_changed(
        self, path: str, field: str = "updated_at", **options: Any
    ) -> list[Json] | None:
        return await self._listings.list_if_changed(
            path, is_recent=lambda item: parse_timestamp(item, field) >= self._since, **options
        )

    def _update_cursor(self, **changes: object) -> None:
        self.cursor = self.cursor.replace(**changes)
