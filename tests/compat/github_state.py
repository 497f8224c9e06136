"""Loads the fixture's JSON description of GitHub into the simulator."""

from datetime import datetime

from app.demo.github.hosted_repository import HostedRepository
from app.demo.github.state.accounts import SimulatedInstallation
from app.demo.github.state.records import (
    SimulatedCheckRun,
    SimulatedCheckSuite,
    SimulatedComment,
    SimulatedIssue,
    SimulatedIssueEvent,
    SimulatedLabel,
    SimulatedPull,
    SimulatedReaction,
)
from app.demo.github.state.releases import SimulatedRelease


def parse_time(text):
    return text and datetime.fromisoformat(text)


async def load_site(site, data, bundle_directory):
    """Return the repositories by name. No webhook is sent."""
    assert site.app.id == data["app_id"]
    while site.next_id() < data["highest_id"]:
        pass
    for account in data["accounts"]:
        site.get_or_create_account(account["login"], account["type"]).id = account["id"]
    for installation in data["installations"]:
        account = site.get_or_create_account(installation["account"])
        created_at = parse_time(installation["created_at"])
        permissions = dict(site.app.permissions)
        site.installations[account] = SimulatedInstallation(
            installation["id"], account, permissions, created_at=created_at
        )
    site.verified_commits.update(data["verified_commits"])
    return {
        repository["name"]: await load_repository(
            site, repository, bundle_directory / f"{repository['name']}.bundle"
        )
        for repository in data["repositories"]
    }


async def load_repository(site, data, bundle):
    owner = site.get_or_create_account(data["owner"])
    repository = HostedRepository(
        site, owner, data["name"], private=data["private"], default_branch="main"
    )
    repository.id = data["id"]
    repository.created_at = parse_time(data["created_at"])
    await site.add_repository(repository)
    await repository.git.run("fetch", "--quiet", "--update-head-ok", str(bundle), "refs/*:refs/*")
    await repository.git.reload_refs()
    repository.git.tagged.update(data["tag_objects"])
    for login, role in data["collaborators"].items():
        repository.add_user(login, role=role)
    for label in data["labels"]:
        repository.labels[label["name"].lower()] = SimulatedLabel(**label)
    posts = [create_issue(repository, SimulatedIssue, issue) for issue in data["issues"]]
    posts += [create_pull(repository, pull) for pull in data["pulls"]]
    for post in sorted(posts, key=lambda post: post.number):
        repository.issues_by_number[post.number] = post
    for suite in data["check_suites"]:
        load_check_suite(repository, suite)
    repository.releases.extend(create_release(site, release) for release in data["releases"])
    return repository


def create_post(repository, post_class, data, **fields):
    site = repository.site
    post = post_class(
        repository=repository,
        author=site.get_or_create_account(data["user"]),
        body=data["body"],
        created_at=parse_time(data["created_at"]),
        updated_at=parse_time(data["updated_at"]),
        reactions=[
            SimulatedReaction(
                reaction["id"], site.get_or_create_account(reaction["user"]), reaction["content"]
            )
            for reaction in data["reactions"]
        ],
        **fields,
    )
    del site.posts[post.node_id]
    post.id = data["id"]
    site.posts[post.node_id] = post
    return post


def create_issue(repository, issue_class, data, **fields):
    issue = create_post(
        repository,
        issue_class,
        data,
        number=data["number"],
        title=data["title"],
        state=data["state"],
        state_reason=data["state_reason"],
        closed_at=parse_time(data["closed_at"]),
        labels=data["labels"],
        **fields,
    )
    issue.comments = [
        create_post(repository, SimulatedComment, comment, issue=issue)
        for comment in data["comments"]
    ]
    for event in data["events"]:
        actor = repository.site.get_or_create_account(event["actor"])
        created_at = parse_time(event["created_at"])
        issue.events.append(
            SimulatedIssueEvent(
                event["id"], issue, event["event"], actor, event["label"], created_at
            )
        )
    return issue


def create_pull(repository, data):
    return create_issue(
        repository,
        SimulatedPull,
        data,
        source=repository,
        head=data["head"]["ref"],
        head_sha=data["head"]["sha"],
        base=data["base"]["ref"],
        base_sha=data["base"]["sha"],
        draft=data["draft"],
        commits=data["commits"],
        known_commits=set(data["commits"]),
        additions=data["additions"],
        deletions=data["deletions"],
        changed_files=data["changed_files"],
        merged_by=data["merged_by"] and repository.site.get_or_create_account(data["merged_by"]),
        merge_commit=data["merge_commit_sha"],
    )


def load_check_suite(repository, data):
    # The service's own App is registered already, and keeps its permissions.
    app = repository.site.get_or_create_app(data["app"], "ci", {"checks": "write"}, ())
    suite = SimulatedCheckSuite(
        data["id"], repository, app, data["head_sha"], created_at=parse_time(data["created_at"])
    )
    for run in data["check_runs"]:
        check_run = SimulatedCheckRun(
            run["id"],
            suite,
            run["name"],
            data["head_sha"],
            status=run["status"],
            conclusion=run["conclusion"],
            title=run["output"]["title"],
            summary=run["output"]["summary"],
            text=run["output"]["text"],
            external_id=run["external_id"],
            started_at=parse_time(run["started_at"]),
            completed_at=parse_time(run["completed_at"]),
        )
        suite.runs.append(check_run)
    repository.check_suites.append(suite)
    repository.check_runs.extend(suite.runs)


def create_release(site, data):
    return SimulatedRelease(
        data["id"],
        site.get_or_create_account(data["author"]),
        data["tag_name"],
        data["target_commitish"],
        data["name"],
        data["body"],
        created_at=parse_time(data["created_at"]),
        published_at=parse_time(data["published_at"]),
    )
