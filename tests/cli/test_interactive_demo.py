import asyncio
import os
import signal
import sys

import httpx
import pytest

# The scenario has its own test. Delays and simulated users would only slow this one down.
DEMO_WITHOUT_SCENARIO = """
import asyncio, runpy
from app.demo import run
from app.demo.activity import model_answers, simulated_users
run.run_scenarios = lambda service: asyncio.sleep(0)
model_answers.RESPONSE_DELAY_SECONDS = 0
simulated_users.CURRENCY_CODES = []
run.INTERACTIVE_CONFIG["sweep_seconds"] = 5
runpy.run_module("app.main", run_name="__main__")
"""
TIMEOUT_SECONDS = 240


@pytest.fixture
async def demo(tmp_path):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", DEMO_WITHOUT_SCENARIO, "demo"),
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path)},
        stdout=asyncio.subprocess.PIPE,
    )
    yield process
    if process.returncode is None:
        process.terminate()
        await process.wait()


async def wait_for_page_text(client, url, text):
    # The page is served by another process, so there is no event to wait for.
    while text not in (page := await client.get(url)).text:  # noqa: ASYNC110
        await asyncio.sleep(0.5)
    return page


async def test_interactive_demo_processes_report_and_command(demo, tmp_path):
    async with (
        asyncio.timeout(TIMEOUT_SECONDS),
        httpx.AsyncClient(timeout=None, trust_env=False) as client,
    ):
        dashboard, key = (await demo.stdout.readline()).decode().split()[-1].split("/?key=")
        github = (await demo.stdout.readline()).decode().split()[-1].rstrip("/")
        await demo.stdout.readuntil(b"Your turn")
        client.headers["Authorization"] = f"Bearer {key}"

        await wait_for_page_text(client, f"{dashboard}/api/report?repo=acme/florist", '"reports"')
        report = {"repo": "acme/florist", "category": "bug", "title": "<b>Roses</b> are blue"}
        submission = await client.post(f"{dashboard}/api/report", data=report)
        filed = (
            await wait_for_page_text(
                client, f"{dashboard}/api/report/{submission.json()['id']}", '"filed"'
            )
        ).json()

        issue_url = f"{github}/acme/bookshop/issues/1"
        command = {"body": "/janitor ask Why?"}
        assert issue_url in (await client.get(github)).text
        assert (
            await client.post(issue_url, data=command, headers={"Origin": dashboard})
        ).status_code == 403
        assert (
            await client.post(issue_url, data=command, headers={"Origin": github})
        ).status_code == 303
        answered = await wait_for_page_text(
            client, issue_url, "is a script, and cannot read your question"
        )
        assert answered.text.count("/janitor ask Why?") == 1

        closed = await wait_for_page_text(client, filed["url"], "tag closed")
        assert "&lt;b&gt;Roses" in closed.text
        assert "<b>" not in closed.text
        await wait_for_page_text(
            client, f"{dashboard}/api/archive?repo=acme/florist&stage=done", "Roses"
        )

        # The sweeps have left the visitor's issue alone.
        assert (await client.get(f"{dashboard}/api/cases/acme/florist/1")).status_code == 404

        demo.send_signal(signal.SIGHUP)
        output, _ = await demo.communicate()

        assert demo.returncode == 0
        assert b"more than the demo can simulate" not in output
        assert list(tmp_path.iterdir()) == []
        with pytest.raises(httpx.ConnectError):
            await client.get(dashboard)
