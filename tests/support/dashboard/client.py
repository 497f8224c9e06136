"""Opens the dashboard for a scenario's repository, in a browser tab or through the API."""

import httpx


async def open_page(tab, scenario, path):
    await tab.goto(
        f"{scenario.service.url}{path}?repo={scenario.repo.full_name}&key={scenario.service.key}"
    )


async def call_api(scenario, path, method="GET", **parameters):
    fields = {
        "params" if method == "GET" else "data": {"repo": scenario.repo.full_name, **parameters}
    }
    # The server is plain HTTP on loopback, so no certificates need to be loaded.
    async with httpx.AsyncClient(verify=False, trust_env=False, timeout=60) as client:
        headers = {"Authorization": f"Bearer {scenario.service.key}"}
        return await client.request(
            method, f"{scenario.service.url}/api{path}", headers=headers, **fields
        )
