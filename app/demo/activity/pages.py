"""Web pages of the simulated GitHub: a list of issues and pull requests, and a page for each."""

import re
from pathlib import Path
from urllib.parse import parse_qs

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from app.demo.github import HostedRepository, SimulatedIssue, SimulatedPull
from app.demo.github.payloads.posts import get_html_url
from app.demo.github.state.records import SimulatedPost
from app.demo.github.state.server_state import ServerState

MAX_COMMENT_CHARACTERS = 65_536  # GitHub's limit.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'"
)


class IssuePages:
    def __init__(self, site: ServerState, dashboard_url: str) -> None:
        # False while scenarios run, because a command could consume their model responses.
        self.accepts_comments = False
        self._site = site
        loader = FileSystemLoader(Path(__file__).with_name("templates"))
        self._templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
        self._templates.globals.update(
            dashboard_url=dashboard_url,
            get_url=get_html_url,
            get_state=_get_display_state,
            get_visible_body=_get_visible_body,
        )

    def build_routes(self) -> list[BaseRoute]:
        thread_paths = [f"/acme/{{name}}/{kind}/{{number:int}}" for kind in ("issues", "pull")]
        return [
            Route("/", self._show_list),
            Route("/acme/{name}", self._show_list),
            *(Route(path, self._show_thread, methods=["GET", "POST"]) for path in thread_paths),
            Route("/acme/{anything:path}", self._show_not_found),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ]

    @property
    def _repositories(self) -> dict[str, HostedRepository]:
        """The repositories by name, newest first, excluding forks."""
        newest_first = reversed(self._site.repositories.values())
        return {repo.name: repo for repo in newest_first if isinstance(repo, HostedRepository)}

    async def _show_list(self, request: Request) -> Response:
        repositories = [
            repo
            for name, repo in self._repositories.items()
            if request.path_params.get("name", name) == name
        ]
        return self._render_page("list.html", repositories=repositories)

    async def _show_thread(self, request: Request) -> Response:
        repo = self._repositories.get(request.path_params["name"])
        issue = repo.issues_by_number.get(request.path_params["number"]) if repo else None
        if repo is None or issue is None:
            return await self._show_not_found(request)
        if request.method == "POST":
            return await self._post_comment(request, repo, issue)
        head = issue.head_sha if isinstance(issue, SimulatedPull) else None
        checks = {run.name: run for run in repo.check_runs if run.head_sha == head}.values()
        patches = {}
        if isinstance(issue, SimulatedPull):
            patches = await repo.git.diff(f"{issue.base_sha}...{issue.head_sha}")
        return self._render_page(
            "thread.html",
            patches=patches.values(),
            issue=issue,
            posts=_list_posts(issue),
            checks=checks,
            accepts_comments=self.accepts_comments,
        )

    async def _post_comment(
        self, request: Request, repo: HostedRepository, issue: SimulatedIssue
    ) -> Response:
        if request.headers.get("origin") != self._site.url:
            return self._render_notice(
                403, f"Comments are accepted only from pages at {self._site.url}."
            )
        if not self.accepts_comments:
            return self._render_notice(
                409, "The scenarios are still running. Comment once they have finished."
            )
        body = parse_qs((await request.body()).decode(errors="replace")).get("body", [""])[0]
        if not body.strip() or len(body) > MAX_COMMENT_CHARACTERS:
            return self._render_notice(
                422,
                (
                    f"A comment has from 1 to {MAX_COMMENT_CHARACTERS:,} characters. "
                    "Go back and change it."
                ),
            )
        await repo.add_user("maintainer", role="write").comment(issue, body)
        return RedirectResponse(f"{get_html_url(issue)}#comment", 303)

    async def _show_not_found(self, _: Request) -> Response:
        return self._render_notice(
            404, "There is no such page. Only issues and pull requests have one here."
        )

    def _render_notice(self, status: int, text: str) -> Response:
        return self._render_page("notice.html", status, text=text)

    def _render_page(self, template: str, status: int = 200, **values: object) -> Response:
        html = self._templates.get_template(template).render(values)
        return HTMLResponse(
            html,
            status,
            {"Content-Security-Policy": CONTENT_SECURITY_POLICY, "Cache-Control": "no-store"},
        )


def _list_posts(issue: SimulatedIssue) -> list[SimulatedPost]:
    posts: list[SimulatedPost] = [issue, *issue.comments]
    if isinstance(issue, SimulatedPull):
        posts += [*(review for review in issue.reviews if review.body), *issue.review_comments]
    return sorted(posts, key=lambda post: post.id)


def _get_display_state(issue: SimulatedIssue) -> str:
    if isinstance(issue, SimulatedPull):
        if issue.merged:
            return "merged"
        if issue.draft and issue.state == "open":
            return "draft"
    return issue.state


def _get_visible_body(post: SimulatedPost) -> str:
    """Return the body of `post` without Janitor's hidden markers and formatting tags."""
    if not post.by_app:
        return post.body
    body = re.sub(r"<!--.*?-->|</?(?:sub|details|summary)>", "", post.body)
    return re.sub(r"\n{3,}", "\n\n", body).strip()
