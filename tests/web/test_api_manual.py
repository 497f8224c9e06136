import re
from pathlib import Path

from tests.support.dashboard.routes import list_routes

API_DOCUMENTATION = Path(__file__).parents[2] / "docs/api.md"


async def test_api_documentation_lists_exactly_the_served_routes(tmp_path):
    served_routes = {
        (method, path) for method, path in await list_routes(tmp_path) if path.startswith("/api/")
    }

    assert (
        set(
            re.findall(
                r"`(GET|POST|PUT|PATCH|DELETE) (/api/[^`?]*)`", API_DOCUMENTATION.read_text()
            )
        )
        == served_routes
    )
