"""Lists a commit's submodules, resolves their URLs, and fetches their commits."""

import posixpath
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from urllib.parse import urlsplit

from app.core.errors import JanitorError, OutageError
from app.git.checkout.origin import ContentOrigin, Submodule
from app.git.command import GitRunner
from app.git.objects import SUBMODULE_MODE, TreeEntry
from app.git.remote import GitRemote

# Fetches a commit from a remote, and returns a runner for a repository that has it.
CommitFetcher = Callable[[GitRemote, str], Awaitable[GitRunner]]

_SCP_URL_PATTERN = re.compile(r"(?:[\w.-]+@)?(?P<host>[\w.-]+):(?!//)/?(?P<path>.+)")
_REMOTE_PATH_PATTERN = re.compile(r"(/[\w.~+-]+)+", re.ASCII)
_HOST_PATTERN = re.compile(r"\w[\w.-]*", re.ASCII)


async def list_submodules(git: GitRunner, entries: Mapping[bytes, TreeEntry]) -> list[Submodule]:
    """Return the submodules among `entries`. One that `.gitmodules` omits has no URL."""
    gitlinks = {path: entry.sha for path, entry in entries.items() if entry.mode == SUBMODULE_MODE}
    config: dict[bytes, bytes] = {}
    if gitlinks and (file := entries.get(b".gitmodules")):
        output = await git("config", "-z", "--list", "--blob", file.sha, ok=(0, 1, 128))
        for field in output.fields:
            key, _, value = field.partition(b"\n")
            config[key] = value
    sections = {
        value.removesuffix(b"/"): key.removesuffix(b".path")
        for key, value in config.items()
        if key.endswith(b".path")
    }
    submodules = []
    for path, commit in gitlinks.items():
        section = sections.get(path, b"")
        if config.get(section + b".update") == b"none":  # Git does not check these out either.
            continue
        name = section.removeprefix(b"submodule.").decode(errors="replace")
        url = config.get(section + b".url", b"").decode(errors="replace")
        submodules.append(Submodule(name, path, url, commit))
    return submodules


def resolve_submodule_url(url: str, parent_url: str) -> str:
    """Return the HTTP(S) URL, without credentials, of a submodule of `parent_url`."""
    parent = urlsplit(parent_url)
    error = JanitorError("Its URL in `.gitmodules` is not that of a git server.")
    if url.startswith(("./", "../")):
        url = parent._replace(path=posixpath.join(parent.path, url)).geturl()
    elif match := _SCP_URL_PATTERN.fullmatch(url):
        url = f"ssh://{match['host']}/{match['path']}"
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise error from None
    path = posixpath.normpath(parts.path)
    host = parts.hostname or ""
    is_http = parts.scheme in ("http", "https")
    has_git_scheme = is_http or parts.scheme in ("ssh", "git", "git+ssh")
    if not (
        has_git_scheme and _HOST_PATTERN.fullmatch(host) and _REMOTE_PATH_PATTERN.fullmatch(path)
    ):
        raise error
    if host == parent.hostname and not (is_http and port):
        return f"{parent.scheme}://{parent.netloc}{path}"
    if is_http:
        return f"{parts.scheme}://{host}{f':{port}' if port else ''}{path}"
    return f"https://{host}{path}"


class SubmoduleFetcher:
    """Copies submodules' commits, without their history, into the object directory of `git`."""

    def __init__(self, git: GitRunner, fetch_commit: CommitFetcher) -> None:
        self._git = git
        self._fetch_commit = fetch_commit
        self._results: dict[tuple[str, Submodule, bool], ContentOrigin | JanitorError] = {}

    async def fetch_submodule(
        self, parent: ContentOrigin, submodule: Submodule, *, is_trusted: bool
    ) -> ContentOrigin:
        """Return the origin that had the submodule's commit. Raises JanitorError if none had."""
        key = (parent.remote.url, submodule, is_trusted)
        if key not in self._results:
            try:
                origins = parent.iter_submodule_origins(submodule, is_trusted=is_trusted)
                self._results[key] = await self._fetch_from_any(origins, submodule.commit)
            except OutageError:
                raise
            except JanitorError as error:
                self._results[key] = error
        result = self._results[key]
        if isinstance(result, JanitorError):
            raise result
        return result

    async def _fetch_from_any(
        self, origins: AsyncIterator[ContentOrigin], commit: str
    ) -> ContentOrigin:
        last_error = JanitorError("It has no origin.")
        async for origin in origins:
            try:
                source = await self._fetch_commit(origin.remote, commit)
            except JanitorError as error:
                if isinstance(error, OutageError) and origin.is_required:
                    raise
                last_error = JanitorError(error.cause)
                continue
            listing = await source("rev-list", "--objects", "--no-walk", commit, "--")
            pack_prefix = str(self._git.directory / "objects/pack/pack")
            await source("pack-objects", "--quiet", pack_prefix, stdin=listing.stdout)
            return origin
        raise last_error
