"""Decides from where, and with which token, the service fetches submodules and LFS files."""

import asyncio
import socket
from collections.abc import AsyncIterator, Collection, Mapping
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from app.core.errors import JanitorError
from app.git.checkout.lfs import LfsPointer, download_lfs_objects
from app.git.checkout.origin import ContentOrigin, Submodule
from app.git.checkout.submodules import resolve_submodule_url
from app.git.remote import GitRemote
from app.github.reads.repository import RepositoryApi
from app.sandbox.egress_proxy import Networks, is_address_allowed


class RemoteContentOrigin(ContentOrigin):
    """`remote` is the repository of `github`, or one of its submodules at any depth."""

    def __init__(
        self, remote: GitRemote, github: RepositoryApi, allowed_networks: Networks
    ) -> None:
        self.remote = remote
        self._github = github
        self._allowed_networks = allowed_networks
        self.is_required = self._is_on_github(remote.url)

    async def iter_submodule_origins(
        self, submodule: Submodule, *, is_trusted: bool
    ) -> AsyncIterator[ContentOrigin]:
        url = resolve_submodule_url(submodule.url, self.remote.url)
        if self._is_on_github(url):
            remotes = self._iter_github_remotes(url, is_trusted=is_trusted)
        else:
            remotes = self._iter_external_remotes(url, is_trusted=is_trusted)
        async for remote in remotes:
            yield RemoteContentOrigin(remote, self._github, self._allowed_networks)

    async def find_or_download_lfs_objects(
        self, pointers: Collection[LfsPointer], cache_directory: Path
    ) -> Mapping[LfsPointer, Path]:
        if not self._is_on_github(self.remote.url):
            raise JanitorError("Janitor downloads LFS files only from GitHub.")
        directory = cache_directory / self.remote.cache_key
        paths = {pointer: directory / pointer.oid for pointer in pointers}
        if missing_pointers := [pointer for pointer, path in paths.items() if not path.exists()]:
            await download_lfs_objects(self.remote, missing_pointers, directory)
        return paths

    def _is_on_github(self, url: str) -> bool:
        return urlsplit(url)[:2] == urlsplit(self._github.web_url)[:2]

    async def _iter_github_remotes(self, url: str, *, is_trusted: bool) -> AsyncIterator[GitRemote]:
        yield GitRemote(url)
        github = self._github
        owner, _, name = urlsplit(url).path.removeprefix("/").removesuffix(".git").partition("/")
        if github.repository.private:
            await github.refresh_repository()  # It may have been made public since the request.
        if not is_trusted:
            restriction = "at a URL that only a pull request names"
        elif not github.repository.private:
            restriction = "for a public repository"
        elif owner.lower() != github.repository.owner.lower():
            restriction = "from another owner"
        else:
            yield GitRemote(url, github.token.create_read_token(name).get_token)
            return
        raise JanitorError(
            "Its commit could not be fetched anonymously, "
            f"and Janitor fetches no private submodule {restriction}."
        )

    async def _iter_external_remotes(
        self, url: str, *, is_trusted: bool
    ) -> AsyncIterator[GitRemote]:
        if not is_trusted:
            raise JanitorError("Only a pull request names its URL, which is not on GitHub.")
        parts = urlsplit(url)
        port = parts.port or (80 if parts.scheme == "http" else 443)
        addresses = await self._resolve_allowed_addresses(parts.hostname or "", port)
        # Git must neither look the host up again nor be redirected to an address that is refused.
        config = {
            "http.curloptResolve": f"{parts.hostname}:{port}:{','.join(addresses)}",
            "http.followRedirects": "false",
        }
        yield GitRemote(url, config=config)
        if not url.endswith(".git"):  # GitLab redirects to this spelling.
            yield GitRemote(f"{url}.git", config=config)

    async def _resolve_allowed_addresses(self, host: str, port: int) -> list[str]:
        loop = asyncio.get_running_loop()
        try:
            address_infos = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except OSError, ValueError:
            raise JanitorError(f"The host {host} was not found.") from None
        addresses = [ip_address(socket_address[0]) for *_, socket_address in address_infos]
        allowed_addresses = [
            f"[{address}]" if address.version == 6 else str(address)
            for address in addresses
            if is_address_allowed(address, self._allowed_networks)
        ]
        if not allowed_addresses:
            raise JanitorError(
                f"The host {host} is not public, and it is not in `sandbox.allowed_networks`."
            )
        return allowed_addresses
