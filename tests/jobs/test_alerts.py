import asyncio
import json
import shlex
from contextlib import asynccontextmanager

import psutil
import pytest
from starlette.requests import Request
from starlette.responses import Response

from app.core.errors import JanitorError
from app.demo.server import serve_on_loopback
from app.jobs.alerts import alerts
from app.jobs.alerts.alerts import AlertStore
from app.jobs.alerts.attention_hook import AttentionHook
from app.store.tables.deferred import AlertRow
from tests.support.rows import load_rows, make_alert_row


@pytest.fixture(autouse=True)
def disable_retry_delays(monkeypatch):
    monkeypatch.setattr(alerts, "RETRY_DELAYS_SECONDS", (0, 0))


def build_shell_command(script):
    return f"sh -c {shlex.quote(script)}"


@asynccontextmanager
async def serve_hook(*statuses):
    """Respond with `statuses` in order, and then with 204."""
    posts = []
    status_codes = iter(statuses)

    async def receive_post(scope, receive, send):
        posts.append(await Request(scope, receive).json())
        await Response(status_code=next(status_codes, 204))(scope, receive, send)

    async with serve_on_loopback(receive_post) as url:
        yield AttentionHook(f"{url}/token", str), posts


async def send_pending_alerts(database, hook):
    """Run a new AlertStore, as after a restart, until no hook call is pending."""
    task = asyncio.create_task(AlertStore(database, lambda: hook).run_forever())
    while any(row.call_at for row in await load_rows(database, AlertRow)):
        assert not task.done()
    task.cancel()
    return [(row.key, row.calls, row.trouble) for row in await load_rows(database, AlertRow)]


async def test_hook_command_receives_text_as_data_without_secrets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JANITOR_MODEL_KEY", "hunter2")
    reason = "'; touch ran; $(touch ran) `touch ran` é "

    await AttentionHook(
        build_shell_command("cat > in; env > env"), lambda text: text.replace("hunter2", "…")
    )(make_alert_row(reason=reason + "hunter2"))

    message = json.loads((tmp_path / "in").read_text())
    assert message.keys() == {"id", "repository", "number", "bot", "url", "reason", "at", "text"}
    assert message["text"] == f"acme/widgets#7 needs a person: {reason}…"
    assert "hunter2" not in (tmp_path / "env").read_text()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "expected_message"), [("false", "exit code 1"), ("./absent", "cannot be started")]
)
async def test_hook_command_failure_raises_error(command, expected_message):
    with pytest.raises(JanitorError, match=expected_message):
        await AttentionHook(command, str)(make_alert_row(reason="It reads none of this. " * 50_000))


async def test_hook_command_timeout_kills_its_children(tmp_path):
    with pytest.raises(JanitorError, match=r"timed out after 0\.3 seconds"):
        await AttentionHook(
            build_shell_command(f"cd {tmp_path}; sleep 600 & wait"), str, timeout_seconds=0.3
        )(make_alert_row())

    async with asyncio.timeout(30):
        while any(process.info["cwd"] == str(tmp_path) for process in psutil.process_iter(["cwd"])):  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_hook_url_is_retried_until_it_succeeds(database):
    async with serve_hook(503) as (hook, posts):
        for _ in range(2):
            await AlertStore(database, lambda: hook).add_alert(make_alert_row())
            assert await send_pending_alerts(database, hook) == [("stuck", 2, "")]

    assert [post["id"] for post in posts] == ["1/stuck"] * 2


async def test_hook_url_is_abandoned_after_last_retry(database):
    async with serve_hook(500, 500, 302) as (hook, _):
        await AlertStore(database, lambda: hook).add_alert(make_alert_row())
        assert await send_pending_alerts(database, hook) == [
            ("stuck", 3, "The hook's URL returned 302.")
        ]


async def test_resolved_alert_is_not_sent(database):
    async with serve_hook() as (hook, posts):
        store = AlertStore(database, lambda: hook)
        for key in ("held/1", "held/1/more", "held/10"):
            await store.add_alert(make_alert_row(key))
        await store.resolve_alerts(1, "held/1")
        await send_pending_alerts(database, hook)

    assert [post["id"] for post in posts] == ["1/held/10"]


async def test_alert_without_hook_is_only_stored(database):
    await AlertStore(database, lambda: None).add_alert(make_alert_row())
    assert await send_pending_alerts(database, None) == [("stuck", 0, "")]
