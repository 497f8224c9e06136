import asyncio
import json
import socket

import pytest

from app.settings.sections.sandbox import SandboxSettings
from app.workspace.cache import DirectoryCache
from app.workspace.setup_failures import explain_setup_failure
from app.workspace.workspace import SetupFailedError
from tests.support.conda_channel import serve_conda_channel
from tests.support.packages import serve_package_index
from tests.support.repositories.git import Executable, write_files
from tests.support.repositories.projects import ProjectFixture

COMMANDS = {"setup": "node > node-version.txt", "test": "node"}


@pytest.fixture
def channel():
    with serve_conda_channel() as channel:
        for version in ("7.1.0", "7.2.0", "9.0.0"):
            channel.add_package("nodejs", version, "node")
        yield channel


@pytest.fixture
def create_project(tmp_path, channel):
    def create(files, **settings):
        sandbox = SandboxSettings(**{"toolchain_channel": channel.url, **settings})
        return ProjectFixture(tmp_path, files, sandbox)

    return create


def list_cached_toolchains(project):
    entries = DirectoryCache(project.cache, 0).list_entries()
    return [entry.name for entry in entries if entry.name.startswith("toolchain-")]


async def test_pinned_version_reaches_setup_tests_and_agent(create_project):
    async with create_project({".nvmrc": "v7.1.0"}) as project:
        workspace = await project.open_workspace(**COMMANDS)
        run = await workspace.run_tests(project.base)
        output = await project.run_shell(workspace, "cat node-version.txt; node")
        prefix = output.split()[-1]
        await project.run_shell(workspace, f"test -x {prefix}/bin/node && ! touch {prefix}/file")
    assert output.splitlines() == [f"nodejs 7.1.0 {prefix}"] * 2
    assert run.output.startswith("nodejs 7.1.0")


async def test_agent_started_before_checkout_gets_tools(create_project):
    async with create_project({".nvmrc": "7"}) as project:
        workspace = await project.create_workspace(**COMMANDS)
        argv = ["bash", "-c", "read; node"]
        async with project.sandbox.start(argv, workspace.sandbox_spec) as agent:
            await workspace.open(project.base, target_commit=project.base)
            agent.stdin.write(b"\n")
            assert (await agent.stdout.readline()).startswith(b"nodejs 7.2.0")


async def test_change_cannot_choose_version(create_project):
    async with create_project({".nvmrc": "7"}) as project:
        head = project.commit_change({".nvmrc": "9"})
        workspace = await project.open_workspace(head, **COMMANDS)
        assert (await workspace.run_tests(head)).output.startswith("nodejs 7.2.0")


async def test_other_version_invalidates_cached_installation(create_project):
    async with create_project({".nvmrc": "7"}) as project:
        await project.open_workspace(**COMMANDS)
        workspace = await project.open_workspace(**COMMANDS, tools=["node=9"])
        assert "9.0.0" in await project.run_shell(workspace, "cat node-version.txt")


async def test_matching_host_program_is_not_downloaded(tmp_path, create_project, channel):
    for version in ("9.0.0", "7.0.5"):
        write_files(tmp_path / version, {"bin/node": Executable(f"#!/bin/sh\necho v{version}")})
    toolchains = [tmp_path / "9.0.0", tmp_path / "7.0.5"]
    async with create_project({".nvmrc": "7"}, toolchains=toolchains) as project:
        workspace = await project.open_workspace(**COMMANDS)
        assert await project.run_shell(workspace, "node") == "v7.0.5"
    assert channel.downloads == []


async def test_concurrent_jobs_share_one_download(create_project, channel):
    async with create_project({".nvmrc": "7"}) as project:
        workspaces = [await project.create_workspace(**COMMANDS) for _ in range(2)]
        await asyncio.gather(
            *(workspace.open(project.base, target_commit=project.base) for workspace in workspaces)
        )
        assert list_cached_toolchains(project) == ["toolchain-node-7.2.0"]
    assert channel.downloads == ["nodejs-7.2.0-0.tar.bz2"]


async def test_cache_lock_excludes_other_cache_instance(tmp_path):
    """Two instances share only the directory, as two processes do."""
    events = []

    async def hold_lock():
        async with DirectoryCache(tmp_path, 0).lock_across_processes("name"):
            events.append("acquired")
            await asyncio.sleep(0)
            events.append("released")

    await asyncio.gather(hold_lock(), hold_lock())
    assert events == ["acquired", "released"] * 2


async def test_toolchain_is_removable_only_after_its_job(create_project):
    async with create_project({".nvmrc": "7"}) as project:
        await project.open_workspace(**COMMANDS)
        cache = DirectoryCache(project.cache, 0)
        assert not cache.remove("toolchain-node-7.2.0")
    assert cache.remove("toolchain-node-7.2.0")
    assert list(cache.toolchain_directory.iterdir()) == []


async def test_unavailable_release_is_replaced_within_its_series(create_project):
    messages = {}

    async def record_progress(message, percent):
        messages[message] = percent

    async with create_project({".nvmrc": "7.1.5"}) as project:
        workspace = await project.create_workspace(**COMMANDS)
        workspace.toolchains.report_progress = record_progress
        await workspace.open(project.base, target_commit=project.base)
    assert list(messages) == [
        "Downloading node 7.2.0 (1 MB).",
        "Using node 7.2.0: 7.1.5 is not available.",
    ]


async def test_tools_setting_installs_package_without_link_script(
    tmp_path, create_project, channel
):
    marker = tmp_path / "script-ran"
    files = {"bin/.database-post-link.sh": f"touch {marker}"}
    channel.add_package("database", "2.0", "serve", files=files, depends=["impostor"])
    channel.add_package("impostor", "1.0", "cat")
    async with create_project({"README": "text"}) as project:
        workspace = await project.open_workspace(tools=["database"])
        assert (await project.run_shell(workspace, "serve")).startswith("database 2.0")
        assert await project.run_shell(workspace, "cat README") == "text"
    assert not marker.exists()


@pytest.mark.parametrize(
    ("pin", "tools", "settings", "expected_message"),
    [
        ("3", [], {}, r"`node 3`, which \.nvmrc asks for.* 7\.2\.0, 9\.0\.0.*tools: \[node="),
        ("7", ["absent"], {}, r"no package `absent`.*under `tools`"),
        ("7", [], {"download_toolchains": False}, r"`sandbox\.download_toolchains` is false"),
    ],
)
async def test_unavailable_tool_fails_setup_with_cause(
    create_project, pin, tools, settings, expected_message
):
    async with create_project({".nvmrc": pin}, **settings) as project:
        with pytest.raises(SetupFailedError, match=expected_message):
            await project.open_workspace(**COMMANDS, tools=tools)


async def test_unavailable_tool_explains_test_run(create_project):
    async with create_project({".nvmrc": "3"}, download_toolchains=False) as project:
        workspace = await project.create_workspace(**COMMANDS)
        await workspace.prepare(project.base, target_commit=project.base)
        cause, remedy = explain_setup_failure(await workspace.run_tests(project.base))
    assert cause.startswith("`node 3`, which .nvmrc asks for, is not available")
    assert "`sandbox.toolchains`" in remedy


async def test_unreachable_channel_names_setting_but_no_password(create_project):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        url = f"http://me:dummy@127.0.0.1:{closed_port.getsockname()[1]}/channel"
        async with create_project({".nvmrc": "7"}, toolchain_channel=url) as project:
            with pytest.raises(SetupFailedError, match=r"(?i)refused.*toolchain_channel") as error:
                await project.open_workspace(**COMMANDS)
    assert "dummy" not in str(error.value)


async def test_corrupt_download_leaves_nothing_and_is_retried(create_project, channel):
    archives = dict(channel.archives)
    channel.archives["nodejs-7.2.0-0.tar.bz2"] = archives["nodejs-9.0.0-0.tar.bz2"]
    async with create_project({".nvmrc": "7"}) as project:
        with pytest.raises(SetupFailedError, match=r"nodejs-7\.2\.0"):
            await project.open_workspace(**COMMANDS)
        assert list(project.cache.glob("**/bin/node")) == []
        channel.archives = archives
        workspace = await project.open_workspace(**COMMANDS)
        assert (await project.run_shell(workspace, "node")).startswith("nodejs 7.2.0")


async def test_failed_download_falls_back_to_host_without_retrying(
    tmp_path, create_project, channel
):
    write_files(tmp_path / "host", {"bin/node": Executable("#!/bin/sh\necho v7.0.5")})
    channel.archives["nodejs-7.1.0-0.tar.bz2"] = b"corrupt"
    async with create_project({".nvmrc": "7.1.0"}, toolchains=[tmp_path / "host"]) as project:
        await project.open_workspace(**COMMANDS)
        channel.downloads.clear()
        workspace = await project.open_workspace(**COMMANDS)
        assert await project.run_shell(workspace, "node") == "v7.0.5"
    assert channel.downloads == []


async def test_compiler_is_downloaded_when_setup_fails_without_it(
    create_project, channel, monkeypatch
):
    channel.add_package("gcc", "1.0", "gcc")
    for name in ("gxx", "binutils", "make"):
        channel.add_package(name, "1.0", name)
    build_script = (
        "gcc | grep -q 'gcc 1.0' || { echo \"command 'gcc' failed: No such file\"; exit 1; }"
    )
    async with create_project({"README": ""}) as project:
        monkeypatch.setattr(project.sandbox, "find_programs", lambda name: [])
        workspace = await project.open_workspace(
            setup='eval "$BUILD"', test="true", env={"BUILD": build_script}
        )
        assert (await project.run_shell(workspace, "gcc")).startswith("gcc 1.0")


async def test_older_python_from_conda_forge_runs_tests(tmp_path):
    files = {
        ".python-version": "3.12\n",
        "requirements.txt": "six",
        "test_version.py": """
            import six, ssl, sys, zoneinfo
            def test_version():
                zoneinfo.ZoneInfo("Europe/Paris")
                assert sys.version_info[:2] == (3, 12)
        """,
    }
    with serve_package_index() as index:
        async with ProjectFixture(tmp_path, files, index.build_sandbox_settings()) as project:
            run = await (await project.open_workspace()).run_tests(project.base)
    assert run.cases == {"test_version.py::test_version": "passed"}, run.output


async def test_package_manager_is_installed_from_npm_mirror(tmp_path):
    files = {"package.json": json.dumps({"packageManager": "pnpm@9.15.0+sha512.abc"})}
    with serve_package_index(wheels=(), npm=["pnpm@9.15.0"]) as index:
        async with ProjectFixture(tmp_path, files, index.build_sandbox_settings()) as project:
            workspace = await project.open_workspace(setup="", test="pnpm test")
            assert await project.run_shell(workspace, "cd / && pnpm --version") == "9.15.0"
