import httpx
from starlette.applications import Starlette

from app.demo.activity.pages import IssuePages
from app.demo.github import SimulatedGitHub


async def test_pull_page_shows_escaped_diff():
    async with SimulatedGitHub() as github:
        repo = await github.create_repository("acme/shop", {"a.html": "old\n"})
        pull = await repo.add_user("maintainer", role="write").open_pull(
            "topic", {"a.html": "<b>new\n"}
        )
        application = Starlette(routes=IssuePages(github.site, "").build_routes())
        async with httpx.AsyncClient(transport=httpx.ASGITransport(application)) as client:
            page = await client.get(f"http://localhost/acme/shop/pull/{pull.number}")

    assert "<del>-old</del><ins>+&lt;b&gt;new</ins>" in page.text
