import asyncio
import os
import subprocess
import sys
import sysconfig
import uuid
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import uvloop

from app.core.errors import JanitorError
from app.sandbox.sandbox import Sandbox, SandboxLimitError, SandboxSpec, SandboxUnavailableError
from app.settings.sections.sandbox import SandboxSettings
from app.workspace.toolchains.host import find_toolchains
from tests.support.repositories.git import Executable, write_files

ROOT = Path(__file__).parents[2]
WRITE_MEGABYTE = "head -c 1048576 /dev/zero"


@pytest.fixture
def spec(tmp_path):
    for name in ("tree", "env"):
        (tmp_path / name).mkdir()
    return SandboxSpec(tmp_path / "tree", tmp_path / "env")


@pytest.fixture
def sleep_command():
    """A command that no other process on the machine runs."""
    return f"sleep 600.{uuid.uuid4().int % 10**9}"


def find_processes(command):
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if process.info["cmdline"] == command.split()
    ]


async def run_command(command, spec, timeout=60, hidden=(), **settings):
    return await Sandbox(SandboxSettings(**settings), hidden).run(command, spec, timeout=timeout)


async def test_only_tree_and_dependencies_persist_writes(spec):
    script = (
        "for at in /repo /env /tmp ~ /usr /etc /dev /; do touch $at/made 2>/dev/null && "
        "echo $at; done; exit 3"
    )
    completed = await run_command(script, spec)
    assert (completed.exit_code, completed.output.split()) == (
        3,
        ["/repo", "/env", "/tmp", "/home/sandbox"],
    )
    assert (spec.tree / "made").exists()
    assert (await run_command("ls /tmp ~ | grep made", spec)).exit_code == 1


async def test_sandbox_processes_expose_no_secret_or_host_path(spec, monkeypatch):
    monkeypatch.setenv("JANITOR_WEBHOOK_SECRET", "dummy-secret")
    spec = replace(spec, environment={"GREETING": "from-the-repository"})
    completed = await run_command("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline", spec)
    assert "from-the-repository" in completed.output
    assert "dummy-secret" not in completed.output
    assert str(spec.tree) not in completed.output
    assert (
        "from-the-repository"
        not in (await run_command("cat /proc/1/environ /proc/1/cmdline", spec)).output
    )


@pytest.mark.parametrize("loop", [asyncio.run, uvloop.run])
def test_sandbox_inherits_no_descriptor_and_has_default_sigpipe(spec, tmp_path, loop):
    with (tmp_path / "secret").open("w") as secret:
        os.set_inheritable(secret.fileno(), True)
        completed = loop(run_command("ls -l /proc/*/fd/ > /dev/stderr; yes | head -1", spec))
    assert completed.exit_code == 0
    assert "secret" not in completed.output
    assert "Broken pipe" not in completed.output


async def test_service_files_are_not_visible(spec, tmp_path):
    write_files(tmp_path, {"beside": "x"})
    paths = [
        tmp_path / "beside",
        ROOT / "app/main.py",
        Path(sysconfig.get_path("purelib"), "pydantic"),
        "/etc/shadow",
    ]
    assert (await run_command(f"ls -d {' '.join(map(str, paths))} 2>/dev/null", spec)).output == ""


async def test_toolchain_is_on_path_with_hidden_files_masked(spec, tmp_path):
    tools = tmp_path / "tools"
    write_files(
        tools,
        {
            "bin/greet": Executable("#!/bin/sh\necho hello"),
            "key.pem": "dummy-key",
            "state/db": "dummy-row",
        },
    )
    write_files(tools, {"etc/npmrc": "dummy-token"})
    hidden = [tools / "key.pem", tools / "state"]
    completed = await run_command(
        f"greet; grep -r dummy {tools}; touch {tools}/x", spec, hidden=hidden, toolchains=[tools]
    )
    assert completed.output.startswith("hello")
    assert "dummy" not in completed.output
    assert not (tools / "x").exists()


async def test_only_configured_ports_are_reachable(spec, tmp_path_factory):
    async def echo_data(reader, writer):
        writer.write(await reader.read())
        writer.close()

    path = tmp_path_factory.mktemp("s") / "s"
    async with (
        await asyncio.start_unix_server(echo_data, path),
        await asyncio.start_server(echo_data, "127.0.0.1", 0) as other,
    ):
        port = other.sockets[0].getsockname()[1]
        write_files(spec.tree, {"client.py": CLIENT})
        completed = await run_command(
            f"python client.py 8080; python client.py {port}", replace(spec, ports={8080: path})
        )
    assert completed.output.startswith("1000000\n")
    assert "ConnectionRefusedError" in completed.output


CLIENT = """
import socket, sys
connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
connection.sendall(b"x" * 1_000_000)
connection.shutdown(socket.SHUT_WR)
print(len(connection.makefile("rb").read()))
"""


@pytest.mark.parametrize(
    ("command", "settings", "limit"),
    [
        ("sleep 600", {"timeout": 0.2}, "time"),
        ("yes", {"output_mb": 1}, "output"),
        ("for i in $(seq 20); do sleep 600 & done; wait", {"processes": 10}, "processes"),
        (
            "python -c 'import time; x = b\"x\" * 90_000_000; time.sleep(600)'",
            {"memory_mb": 60},
            "memory",
        ),
        ("head -c 9000000 /dev/zero > big", {"disk_mb": 2}, "disk"),
        (
            f"for at in /repo/a /repo/b /env/c; do {WRITE_MEGABYTE} > $at; done; sleep 600",
            {"disk_mb": 2},
            "disk",
        ),
        (
            (
                f"mkdir d; {WRITE_MEGABYTE} > d/a; {WRITE_MEGABYTE} > d/b; chmod 0 d; "
                f"{WRITE_MEGABYTE} > c; sleep 600"
            ),
            {"disk_mb": 2},
            "disk",
        ),
        (
            f"exec 3>a 4>b; rm a b; {WRITE_MEGABYTE} >&3; {WRITE_MEGABYTE} >&4; sleep 600",
            {"disk_mb": 2},
            "disk",
        ),
        (f"seq 600 | xargs touch; {WRITE_MEGABYTE} > a; sleep 600", {"disk_mb": 2}, "disk"),
    ],
)
async def test_run_over_limit_is_killed(spec, command, settings, limit):
    completed = await run_command(command, spec, **settings)
    assert (completed.exit_code, completed.limit) == (None, limit)
    assert len(completed.output) < 17_000


async def test_disk_limit_caps_file_size_and_allows_usage_below_it(spec):
    assert (
        await run_command(
            f"{WRITE_MEGABYTE} > a; ln a b; ln a c; ln -s /usr d; sleep 0.3", spec, disk_mb=2
        )
    ).exit_code == 0
    completed = await run_command("head -c 9000000 /dev/zero > big", spec, disk_mb=2)
    assert (spec.tree / "big").stat().st_size == 2 << 20
    assert "disk limit of 2 MB. The operator can raise `sandbox.disk_mb`." in completed.output


async def test_sandbox_has_max_oom_score_adj_and_no_capabilities(spec):
    completed = await run_command(
        "cat /proc/self/oom_score_adj; grep CapEff /proc/self/status; unshare --user true", spec
    )
    assert completed.output.split()[:3] == ["1000", "CapEff:", "0" * 16]
    assert completed.exit_code == 1


async def test_tmp_is_limited_to_tmp_mb(spec):
    assert (
        "No space left"
        in (await run_command("head -c 2000000 /dev/zero > /tmp/big", spec, tmp_mb=1)).output
    )


async def test_long_output_keeps_head_and_tail(spec):
    lines = (await run_command("seq 100000", spec)).output.splitlines()
    assert (lines[0], lines[-1]) == ("1", "100000")
    assert any("bytes left out" in line for line in lines)


@pytest.mark.parametrize(
    ("script", "expected_message"),
    [
        ("for i in $(seq 9); do sleep 600 & done; wait", "processes limit of 3"),
        (f"{WRITE_MEGABYTE}; {WRITE_MEGABYTE} >&2; sleep 600", "output limit of 1 MB"),
    ],
)
async def test_start_over_limit_raises_limit_error(spec, script, expected_message):
    with pytest.raises(SandboxLimitError, match=expected_message):
        async with Sandbox(SandboxSettings(processes=3, output_mb=1)).start(
            ["sh", "-c", script], spec
        ) as process:
            await process.wait()


async def test_command_exit_kills_background_processes(spec, sleep_command):
    assert (await run_command(f"setsid {sleep_command} & sleep 0.1", spec)).exit_code == 0
    assert not find_processes(sleep_command)


@pytest.mark.parametrize("delay", [0, 0.002, 0.01, 0.02, 0.2])
async def test_cancellation_kills_all_processes(spec, sleep_command, delay):
    children = set(psutil.Process().children())
    task = asyncio.create_task(run_command(f"setsid {sleep_command} & {sleep_command}", spec))
    await asyncio.sleep(delay)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not find_processes(sleep_command)
    assert set(psutil.Process().children()) <= children


def test_service_death_kills_all_processes(spec, sleep_command):
    script = f"""
import asyncio
from pathlib import Path
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.settings.sections.sandbox import SandboxSettings
async def main():
    spec = SandboxSpec(Path({str(spec.tree)!r}), Path({str(spec.dependencies)!r}))
    argv = ["sh", "-c", "setsid {sleep_command} & echo; wait"]
    async with Sandbox(SandboxSettings()).start(argv, spec) as process:
        print(await process.stdout.readline(), flush=True)
        await process.wait()
asyncio.run(main())
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE
    ) as service:
        service.stdout.readline()
        descendants = psutil.Process(service.pid).children(recursive=True)
        service.kill()
    assert len(descendants) >= 4
    _, alive = psutil.wait_procs(descendants[2:], timeout=10)
    assert not alive


async def test_start_failure_raises_error(spec, tmp_path):
    with pytest.raises(SandboxUnavailableError, match="missing"):
        await run_command("true", replace(spec, readable={tmp_path / "missing": "/there"}))
    with pytest.raises(JanitorError, match="missing, which does not exist"):
        await Sandbox(SandboxSettings(toolchains=[tmp_path / "missing"])).probe()


async def test_environment_value_cannot_inject_options(spec):
    with pytest.raises(JanitorError, match="cannot be set"):
        await run_command("true", replace(spec, environment={"A": "b\0--dir\0/made"}))


async def test_find_toolchains_resolves_shims_and_excludes_home(tmp_path):
    def create_shim(*paths):
        return Executable("#!/bin/sh\n" + "".join(f"echo {tmp_path / path}\n" for path in paths))

    write_files(
        tmp_path,
        {
            ".pyenv/shims/python3": create_shim("project/.venv", ".pyenv/versions/3"),
            ".cargo/bin/rustc": create_shim(".rustup/toolchains/stable"),
            ".cargo/credentials.toml": "dummy",
            ".local/bin/node": create_shim(".local"),
            ".local/bin/uv": Executable(""),
            "bin/go": create_shim(""),
            **{
                f"{root}/bin/x": ""
                for root in ("project/.venv", ".pyenv/versions/3", ".rustup/toolchains/stable")
            },
        },
    )
    path = ":".join(
        str(tmp_path / entry) for entry in (".pyenv/shims", ".cargo/bin", ".local/bin", "bin")
    )
    toolchains = await find_toolchains({"HOME": str(tmp_path), "PATH": f".:{path}"})
    assert [str(path.relative_to(tmp_path)) for path in toolchains] == [
        "project/.venv",
        ".pyenv/versions/3",
        ".local/bin/node",
        "bin/go",
        ".rustup/toolchains/stable",
        ".local/bin/uv",
    ]


async def test_sandbox_has_uv_on_path(spec):
    completed = await run_command("uv --version && uvx --version", spec)
    assert completed.exit_code == 0, completed.output


async def test_service_python_has_time_zones(spec):
    script = "import zoneinfo; zoneinfo.ZoneInfo('Europe/Paris')"
    completed = await run_command(f'{Path(sys.executable).resolve()} -c "{script}"', spec)
    assert completed.exit_code == 0, completed.output


async def test_toolchain_behind_symlink_is_visible_at_real_path(tmp_path, spec):
    real_prefix = tmp_path / "opt/tool"
    script = Executable(f"#!/bin/sh\ncat {real_prefix}/share/data")
    write_files(real_prefix, {"bin/tool": script, "share/data": "found"})
    (tmp_path / "link").symlink_to(real_prefix)
    completed = await run_command("tool", spec, toolchains=[tmp_path / "link"])
    assert completed.output.strip() == "found"
