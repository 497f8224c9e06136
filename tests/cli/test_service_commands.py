"""`serve -d`, `status`, `web` and `shutdown`, on real processes."""

import asyncio
import json
import os
import signal
import socket
import sys

import httpx
import psutil
import pytest

from app.demo.service_process import ServiceProcess
from app.settings.state_directory import get_lock_holder_pid
from tests.support.scripts.refactor import FILES

pytest_plugins = ["tests.support.terminal"]


@pytest.fixture
async def run_cli(tmp_path):
    async def run_cli(*arguments):
        process = await asyncio.create_subprocess_exec(
            *(
                sys.executable,
                "-P",
                "-m",
                "app.main",
                *arguments,
                "--state-dir",
                str(tmp_path / "state"),
            ),
            env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate()  # This hangs if the service inherits the pipe.
        return process.returncode, output.decode()

    yield run_cli
    if get_lock_holder_pid(tmp_path / "state"):
        await run_cli("shutdown")


async def test_worker_without_postgresql_fails(run_cli):
    code, output = await run_cli("worker")

    assert code == 2
    assert "Workers share a PostgreSQL database. Set JANITOR_DATABASE_URL" in output


async def test_detached_service_is_managed_by_cli_until_shutdown(run_cli, tmp_path):
    code, output = await run_cli("serve", "-d", "--port", "0")

    assert code == 0
    address = (await run_cli("web"))[1].strip()
    assert f"Dashboard: {address}\n" in output
    async with httpx.AsyncClient(trust_env=False, follow_redirects=True) as browser:
        assert (await browser.get(address)).url.path == "/setup"
    code, output = await run_cli("status", "--json")
    status = json.loads(output)
    assert (code, status["running"], status["deliveries"]) == (0, True, {"stored": 0})
    assert "Another Janitor is using" in (await run_cli("serve", "-d", "--port", "0"))[1]

    assert await run_cli("shutdown") == (0, "Janitor has stopped.\n")
    assert get_lock_holder_pid(tmp_path / "state") is None
    assert address.partition("=")[2] not in (tmp_path / "state/service.log").read_text()


async def test_detached_service_startup_error_is_reported(run_cli):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        code, output = await run_cli("serve", "-d", "--port", str(occupied_socket.getsockname()[1]))

    assert code == 2
    [line] = output.splitlines()
    assert line.startswith("janitor: 127.0.0.1:")
    assert line.endswith("Try another --port.")


async def test_cli_after_crash_ignores_stale_pid(start_isolated_scenario, shell):
    scenario = await start_isolated_scenario()
    await scenario.create_repository(FILES)
    await scenario.post_command("/janitor help")
    await scenario.assert_writes("eyes", "comment")
    log = scenario.github.webhooks.log
    delivery = next(delivery for delivery in log if delivery.event == "issue_comment")
    before = json.loads((await shell.run("status", "--json")).out)["deliveries"]["stored"]
    await scenario.github.webhooks.redeliver(delivery)
    delivery.guid = "another"
    await scenario.github.webhooks.redeliver(delivery)
    await scenario.assert_writes("eyes", "comment")
    await scenario.service.stop(signal.SIGKILL)

    unrelated_process = await asyncio.create_subprocess_exec("sleep", "600")
    try:
        service_info_file = scenario.service.state / "service.json"
        service_info_file.write_text(
            json.dumps(json.loads(service_info_file.read_text()) | {"pid": unrelated_process.pid})
        )

        result = await shell.run("status", "--json")
        status = json.loads(result.out)
        assert (result.code, status["running"], status["url"]) == (1, False, None)
        assert status["deliveries"]["stored"] == before + 1
        result = await shell.run("shutdown")
        assert (result.code, result.out, result.err) == (0, "Janitor is not running.\n", "")
        assert (await shell.run("web")).code == 2
        assert psutil.Process(unrelated_process.pid).status() != psutil.STATUS_ZOMBIE
    finally:
        unrelated_process.kill()
        await unrelated_process.wait()


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
async def test_stop_signal_with_open_event_stream_exits_cleanly(harness, tmp_path, stop_signal):
    variables = {"JANITOR_APP_ID": "", "JANITOR_PRIVATE_KEY": ""}
    async with (
        ServiceProcess(
            harness.service.github, harness.service.model, tmp_path, variables=variables
        ).running() as service,
        httpx.AsyncClient(
            headers={"authorization": f"Bearer {service.key}"}, trust_env=False, timeout=60
        ) as client,
        client.stream("GET", f"{service.url}/live") as stream,
    ):
        assert await service.stop(stop_signal) == 0
        assert b"changed" in await stream.aread()  # This raises if the stream was truncated.
        assert service.log.read_text() == ""
