"""The sources of downloaded tools: a conda channel, and the npm registry."""

import asyncio
import json
import os
import re
import shlex
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.sandbox.mounts import MEGABYTE, TREE_MOUNT
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.sandbox.setup_network import (
    create_egress_proxy,
    find_ca_bundle,
    serve_proxy_and_extend_spec,
)
from app.system.subprocess import ChildProcess
from app.workspace.setup_runner import SetupFailedError
from app.workspace.toolchains.catalog import Tool
from app.workspace.toolchains.versions import is_release

CONDA_CLIENT_MODULE = "app.workspace.toolchains.conda_client"
INHERITED_VARIABLES = re.compile(r"(?i)(https?|all|no)_proxy|PYTHONPATH|HOME")
MAX_ERROR_CHARACTERS = 500

# Receives a sentence that stays the same during one download, and the percentage that is done.
type ProgressCallback = Callable[[str, int], Awaitable[None]]


class DownloadError(Exception):
    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(reason)
        self.remedy = remedy


@dataclass(frozen=True)
class Download:
    """One tool's download, and the directories that it may write to."""

    tool: Tool
    prefix: Path
    scratch_directory: Path
    mount_template: str  # The path of `prefix` in a sandbox, with a `{version}` field.
    report_progress: ProgressCallback


class CondaSource:
    remedy = "The operator can set `sandbox.toolchain_channel` to a mirror of conda-forge."

    def __init__(self, sandbox: Sandbox) -> None:
        self._settings = sandbox.settings
        self.name = _remove_credentials(self._settings.toolchain_channel)

    async def list_versions(self, download: Download) -> list[str]:
        replies = self._send_request(download, package=download.tool.packages[0])
        versions = [version async for reply in replies for version in reply["versions"]]
        return list(filter(is_release, versions))

    async def install(self, download: Download, versions: Sequence[str]) -> str:
        """Install the newest of `versions` whose dependencies can be met, and return it."""
        replies = self._send_request(
            download,
            packages=download.tool.packages,
            versions=versions,
            is_self_contained=download.tool.is_self_contained,
            prefix=str(download.prefix),
            mount=download.mount_template,
        )
        async with aclosing(replies):
            plan = await anext(replies)
            megabytes = max(plan["total_bytes"] // MEGABYTE, 1)
            if megabytes > self._settings.cache_mb:
                raise DownloadError(
                    f"its {megabytes:,} MB exceed the cache's {self._settings.cache_mb:,} MB",
                    "The operator can raise `sandbox.cache_mb`.",
                )
            message = f"Downloading {download.tool.name} {plan['version']} ({megabytes:,} MB)."
            await download.report_progress(message, 0)
            async for reply in replies:
                await download.report_progress(message, reply["percent"])
        return str(plan["version"])

    async def _send_request(
        self, download: Download, **request: object
    ) -> AsyncGenerator[dict[str, Any]]:
        request["channel"] = self._settings.toolchain_channel
        request["cache_directory"] = str(download.scratch_directory)
        argv = [sys.executable, "-P", "-m", CONDA_CLIENT_MODULE]
        process = await ChildProcess.start(argv, self._build_environment())
        try:
            process.stdin.write(f"{json.dumps(request)}\n".encode())
            async for line in process.stdout:
                reply = json.loads(line)
                if "is_complete" in reply:
                    return
                if "error" in reply:
                    raise self._build_error(reply["error"])
                yield reply
            stderr = (await process.stderr.read()).decode(errors="replace")
            raise self._build_error(stderr.strip().rpartition("\n")[2] or "the download was killed")
        finally:
            process.kill()
            await asyncio.shield(process.wait())
            process.close()

    def _build_environment(self) -> dict[str, str]:
        environment = {
            name: value for name, value in os.environ.items() if INHERITED_VARIABLES.fullmatch(name)
        }
        if ca_bundle := find_ca_bundle(self._settings):
            environment["SSL_CERT_FILE"] = str(ca_bundle)
        return environment

    def _build_error(self, message: str) -> DownloadError:
        message = _remove_credentials(" ".join(message.split()))
        return DownloadError(f"{self.name} failed: {message[:MAX_ERROR_CHARACTERS]}", self.remedy)


def _remove_credentials(text: str) -> str:
    """Remove each URL's password, and its token in conda's `/t/TOKEN/` form."""
    return re.sub(r"(?<=//)[^/\s]*@|(?<=/)t/[^/\s]+/", "", text)


class NpmSource:
    """Runs npm in a setup sandbox that has `mounts`, and nothing of the repository."""

    name = "the npm registry"
    remedy = "The operator can set `npm_config_registry` under `sandbox.setup_env` to a mirror."

    def __init__(self, sandbox: Sandbox, mounts: Mapping[Path, str]) -> None:
        self._sandbox = sandbox
        self._mounts = mounts
        self._packages: dict[str, str] = {}  # By version.

    async def list_versions(self, download: Download) -> list[str]:
        # Where two packages have a version, the later package takes precedence.
        for package in download.tool.packages:
            output = await self._run_npm(download, "view", package, "versions", "--json")
            versions = filter(is_release, re.findall(r'"([^"\s]+)"', output))
            self._packages |= dict.fromkeys(versions, package)
        return list(self._packages)

    async def install(self, download: Download, versions: Sequence[str]) -> str:
        version = versions[0]
        await download.report_progress(f"Downloading {download.tool.name} {version}.", 0)
        package = f"{self._packages[version]}@{version}"
        await self._run_npm(download, "install", "--global", "--prefix", TREE_MOUNT, package)
        return version

    async def _run_npm(self, download: Download, *arguments: str) -> str:
        settings = self._sandbox.settings
        environment = {"npm_config_cache": "/env/cache", "npm_config_update_notifier": "false"}
        offline_spec = SandboxSpec(
            download.prefix, download.scratch_directory, self._mounts, environment=environment
        )
        proxy = create_egress_proxy(settings, None)
        output = bytearray()
        async with serve_proxy_and_extend_spec(offline_spec, settings, proxy) as spec:
            completed = await self._sandbox.run(
                shlex.join(["npm", *arguments]),
                spec,
                timeout=settings.setup_timeout,
                full_output=output,
            )
        if completed.exit_code != 0:
            cause = SetupFailedError(completed, proxy).cause
            raise DownloadError(f"{self.name} failed. {cause}", self.remedy)
        return output.decode(errors="replace")
