"""Simulates dashboard tabs: each follows `/live` and reloads its page, as the browser does.

They have a process of their own, so that their work is not counted as a webhook's wait.
Arguments: the service's address, its key, and a path for each tab. Prints a line once all are open.
"""

import asyncio
import sys

import httpx


async def simulate_tab(client, path, opened):
    changed = asyncio.Event()

    async def read():
        while await changed.wait():
            changed.clear()
            (await client.get(path)).raise_for_status()
            opened.set()

    async with client.stream("GET", "/live") as stream, asyncio.TaskGroup() as tasks:
        tasks.create_task(read())
        async for line in stream.aiter_lines():
            if line.startswith("data:"):
                changed.set()


async def main(url, key, *paths):
    opened = [asyncio.Event() for _ in paths]
    options = {"headers": {"Authorization": f"Bearer {key}"}, "timeout": None, "trust_env": False}
    async with httpx.AsyncClient(base_url=url, **options) as client, asyncio.TaskGroup() as tasks:
        for path, event in zip(paths, opened, strict=True):
            tasks.create_task(simulate_tab(client, path, event))
        for event in opened:
            await event.wait()
        print("open", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
