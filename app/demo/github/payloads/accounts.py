"""Users, Apps, installations and repositories as JSON."""

from urllib.parse import quote

from app.demo.github.payloads import Json, format_timestamp
from app.demo.github.state.accounts import (
    SimulatedAccount,
    SimulatedApp,
    SimulatedInstallation,
    format_node_id,
)
from app.demo.github.state.repository import SimulatedRepository
from app.demo.github.state.server_state import ServerState

_GHOST_ID = 10137

_USER_LINKS = {
    "followers": "followers",
    "following": "following{/other_user}",
    "gists": "gists{/gist_id}",
    "starred": "starred{/owner}{/repo}",
    "subscriptions": "subscriptions",
    "organizations": "orgs",
    "repos": "repos",
    "events": "events{/privacy}",
    "received_events": "received_events",
}
_PLAIN_LINKS = (
    "contributors deployments downloads events forks hooks languages merges "
    "stargazers subscribers subscription tags teams"
)
_REPOSITORY_LINKS = {name: name for name in _PLAIN_LINKS.split()} | {
    "archive": "{archive_format}{/ref}",
    "assignees": "assignees{/user}",
    "blobs": "git/blobs{/sha}",
    "branches": "branches{/branch}",
    "collaborators": "collaborators{/collaborator}",
    "comments": "comments{/number}",
    "commits": "commits{/sha}",
    "compare": "compare/{base}...{head}",
    "contents": "contents/{+path}",
    "git_commits": "git/commits{/sha}",
    "git_refs": "git/refs{/sha}",
    "git_tags": "git/tags{/sha}",
    "issue_comment": "issues/comments{/number}",
    "issue_events": "issues/events{/number}",
    "issues": "issues{/number}",
    "keys": "keys{/key_id}",
    "labels": "labels{/name}",
    "milestones": "milestones{/number}",
    "notifications": "notifications{?since,all,participating}",
    "pulls": "pulls{/number}",
    "releases": "releases{/id}",
    "statuses": "statuses/{sha}",
    "trees": "git/trees{/sha}",
}


def render_user(site: ServerState, account: SimulatedAccount) -> Json:
    if account.deleted:
        account = SimulatedAccount(_GHOST_ID, "ghost")
    url = f"{site.api_url}/users/{quote(account.login)}"
    return {
        "login": account.login,
        "id": account.id,
        "node_id": format_node_id(account.type[0], account.id),
        "avatar_url": f"{site.url}/avatars/u/{account.id}?v=4",
        "gravatar_id": "",
        "url": url,
        "html_url": f"{site.url}/apps/{account.app.slug}"
        if account.app
        else f"{site.url}/{quote(account.login)}",
        **{f"{name}_url": f"{url}/{path}" for name, path in _USER_LINKS.items()},
        "type": account.type,
        "user_view_type": "public",
        "site_admin": False,
    }


def render_user_or_null(site: ServerState, account: SimulatedAccount | None) -> Json | None:
    """Render `account` for a nullable field, where a deleted account is null, not `ghost`."""
    return render_user(site, account) if account and not account.deleted else None


def render_profile(site: ServerState, account: SimulatedAccount) -> Json:
    return {
        **render_user(site, account),
        **dict.fromkeys(("name", "company", "blog", "location", "email", "hireable", "bio")),
        **dict.fromkeys(("public_repos", "public_gists", "followers", "following"), 0),
        **dict.fromkeys(("created_at", "updated_at"), format_timestamp(site.app.created_at)),
    }


def render_app(site: ServerState, app: SimulatedApp) -> Json:
    return {
        "id": app.id,
        "client_id": app.client_id,
        "slug": app.slug,
        "node_id": format_node_id("A", app.id),
        "owner": render_user(site, app.owner),
        "name": app.slug,
        "description": "",
        **dict.fromkeys(("external_url", "html_url"), f"{site.url}/{site.apps_path}/{app.slug}"),
        **dict.fromkeys(("created_at", "updated_at"), format_timestamp(app.created_at)),
        "permissions": dict(app.permissions),
        "events": list(app.events),
    }


def render_installation(site: ServerState, installation: SimulatedInstallation) -> Json:
    account = render_user(site, installation.account)
    return {
        "id": installation.id,
        "client_id": site.app.client_id,
        "account": account,
        "repository_selection": "selected",
        "access_tokens_url": f"{site.api_url}/app/installations/{installation.id}/access_tokens",
        "repositories_url": f"{site.api_url}/installation/repositories",
        "html_url": f"{site.url}/settings/installations/{installation.id}",
        "app_id": site.app.id,
        "app_slug": site.app.slug,
        "target_id": installation.account.id,
        "target_type": installation.account.type,
        "permissions": dict(installation.permissions),
        "events": list(site.app.events),
        **dict.fromkeys(("created_at", "updated_at"), format_timestamp(installation.created_at)),
        "single_file_name": None,
        "suspended_by": account if installation.suspended_at else None,
        "suspended_at": format_timestamp(installation.suspended_at),
    }


def render_repository_summary(repo: SimulatedRepository) -> Json:
    """Render the repository fields that installation events include."""
    return {
        "id": repo.id,
        "node_id": format_node_id("R", repo.id),
        "name": repo.name,
        "full_name": repo.full_name,
        "private": repo.private,
    }


def render_repository(repo: SimulatedRepository) -> Json:
    url = repo.url
    open_issues = sum(issue.state == "open" for issue in repo.issues_by_number.values())
    return {
        **render_repository_summary(repo),
        "owner": render_user(repo.site, repo.owner),
        "html_url": repo.html_url,
        "fork": repo.parent is not None,
        "url": url,
        **{f"{name}_url": f"{url}/{path}" for name, path in _REPOSITORY_LINKS.items()},
        **dict.fromkeys(("created_at", "updated_at"), format_timestamp(repo.created_at)),
        "pushed_at": format_timestamp(repo.pushed_at),
        "git_url": repo.clone_url.replace("http:", "git:"),
        "ssh_url": f"git@127.0.0.1:{repo.full_name}.git",
        "clone_url": repo.clone_url,
        "svn_url": repo.html_url,
        **dict.fromkeys(("description", "homepage", "language", "mirror_url", "license")),
        **dict.fromkeys(
            ("size", "stargazers_count", "watchers_count", "watchers", "forks_count", "forks"), 0
        ),
        **dict.fromkeys(("has_projects", "has_downloads", "has_wiki", "allow_forking"), True),
        **dict.fromkeys(("has_pages", "has_discussions", "disabled", "is_template"), False),
        **dict.fromkeys(("open_issues_count", "open_issues"), open_issues),
        "has_issues": repo.has_issues,
        "archived": repo.archived,
        "allow_merge_commit": "merge" in repo.merge_methods,
        "allow_squash_merge": "squash" in repo.merge_methods,
        "allow_rebase_merge": "rebase" in repo.merge_methods,
        "web_commit_signoff_required": False,
        "topics": [],
        "visibility": "private" if repo.private else "public",
        "default_branch": repo.default_branch,
    }
