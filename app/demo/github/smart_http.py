"""Serves git's smart HTTP protocol with `git http-backend`.

A push is validated first, so that it can be rejected with GitHub's messages.
"""

import gzip
from base64 import b64decode
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from starlette.requests import Request
from starlette.responses import Response

from app.demo.github import lfs
from app.demo.github.activity import pushes
from app.demo.github.credentials import require_replicated_token, verify_token
from app.demo.github.errors import ApiResponseError
from app.demo.github.exchange import RecordedExchange
from app.demo.github.state.accounts import SimulatedToken, has_permission
from app.demo.github.state.git import ZERO_SHA
from app.demo.github.state.repository import SimulatedRepository
from app.demo.github.state.server_state import ServerState

ROUTES = (
    ("GET", "/{owner}/{name}/info/refs", "git:refs"),
    ("POST", "/{owner}/{name}/git-upload-pack", "git:fetch"),
    ("POST", "/{owner}/{name}/git-receive-pack", "git:push"),
    ("POST", "/{owner}/{name}/info/lfs/objects/batch", "git:lfs-batch"),
)

_FLUSH_PACKET = b"0000"


@dataclass(frozen=True)
class _RefUpdateCommand:
    old: str
    new: str
    ref: str


async def handle_request(
    site: ServerState, request: Request, exchange: RecordedExchange
) -> Response:
    owner = request.path_params["owner"]
    name = request.path_params["name"]
    service = exchange.path.removeprefix(f"/{owner}/{name}")
    full_name = f"{owner}/{name.removesuffix('.git')}".lower()
    exchange.token = _authenticate(site, request)
    if exchange.token:
        require_replicated_token(site, exchange.token, is_git=True)
    is_push = "git-receive-pack" in (service[1:], exchange.query.get("service"))
    repo = _authorize(site.repositories_by_name.get(full_name), exchange.token, is_push=is_push)
    if full_name != repo.full_name.lower() and request.method == "GET":
        raise ApiResponseError(
            301,
            "Moved Permanently",
            headers={"Location": f"{repo.clone_url}{service}?{request.url.query}"},
        )
    body = await request.body()
    if request.headers.get("Content-Encoding") == "gzip":
        body = gzip.decompress(body)
    if exchange.operation == "git:lfs-batch":
        return lfs.answer_batch_request(repo, request, body)
    if exchange.operation == "git:push" and exchange.token:
        async with repo.refs_lock:
            return await _receive_push(repo, exchange.token, request, exchange, body)
    return await _run_http_backend(repo, request, service, body)


def _create_auth_challenge(message: str) -> ApiResponseError:
    return ApiResponseError(401, message, headers={"WWW-Authenticate": 'Basic realm="GitHub"'})


def _authenticate(site: ServerState, request: Request) -> SimulatedToken | None:
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    if not scheme:
        return None
    user, _, secret = (
        b64decode(encoded).decode().partition(":") if scheme.lower() == "basic" else ("", "", "")
    )
    try:
        return verify_token(site, secret if user == "x-access-token" else "")
    except ApiResponseError as error:
        if error.status == 401:
            raise _create_auth_challenge(
                "Invalid username or token. "
                "Password authentication is not supported for Git operations."
            ) from None
        raise


def _authorize(
    repo: SimulatedRepository | None, token: SimulatedToken | None, *, is_push: bool
) -> SimulatedRepository:
    if repo and not repo.deleted and not repo.private and not is_push:
        return repo
    if token is None:
        raise _create_auth_challenge("No anonymous access.")
    if repo is None or repo.deleted or (repo.private and not repo.is_accessible_with(token)):
        raise ApiResponseError(404, "Repository not found.")
    if not repo.is_accessible_with(token):
        raise ApiResponseError(
            403, f"Permission to {repo.full_name}.git denied to {repo.site.app.bot.login}."
        )
    if not has_permission(token.permissions, "contents=write" if is_push else "contents=read"):
        raise ApiResponseError(403, "Write access to repository not granted.")
    if is_push and repo.archived:
        raise ApiResponseError(403, "This repository was archived so it is read-only.")
    return repo


async def _run_http_backend(
    repo: SimulatedRepository, request: Request, service: str, body: bytes
) -> Response:
    env = {
        "GIT_PROJECT_ROOT": str(repo.git.directory),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        "PATH_INFO": service,
        "REQUEST_METHOD": request.method,
        "QUERY_STRING": request.url.query,
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
    }
    # Git reports errors such as a missing commit in the protocol, so exit codes 1 and 128 are
    # allowed.
    output = await repo.git.run("http-backend", stdin=body, env=env, ok=(0, 1, 128))
    head, _, content = output.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Response(content, int(headers.pop("Status", "200")[:3]), headers)


async def _receive_push(
    repo: SimulatedRepository,
    token: SimulatedToken,
    request: Request,
    exchange: RecordedExchange,
    body: bytes,
) -> Response:
    updates, pack = _parse_push(body)
    exchange.request = {update.ref: update.new for update in updates}
    if violations := await _find_violations(repo, token, updates, pack):
        return Response(
            _encode_rejection(updates, violations),
            media_type="application/x-git-receive-pack-result",
        )
    old_refs = repo.git.refs
    response = await _run_http_backend(repo, request, "/git-receive-pack", body)
    await repo.git.reload_refs()
    for update in updates:
        old = old_refs.get(update.ref, ZERO_SHA)
        new = repo.git.refs.get(update.ref, ZERO_SHA)
        exchange.wrote |= old != new
        await pushes.handle_ref_update(repo, repo.site.app.bot, update.ref, old, new)
    return response


def _parse_push(body: bytes) -> tuple[list[_RefUpdateCommand], bytes]:
    updates = []
    offset = 0
    while length := int(body[offset : offset + 4], 16):
        command = body[offset + 4 : offset + length].partition(b"\0")[0].decode().rstrip("\n")
        if not command.startswith("shallow "):
            updates.append(_RefUpdateCommand(*command.split(" ")))
        offset += length
    return updates, body[offset + len(_FLUSH_PACKET) :]


async def _find_violations(
    repo: SimulatedRepository, token: SimulatedToken, updates: list[_RefUpdateCommand], pack: bytes
) -> dict[str, pushes.PushViolation]:
    """Return the violations by ref. `pack` is quarantined, so a rejected push adds no objects."""
    if timeout := pushes.consume_workflow_check_timeout(repo, token):
        return {update.ref: timeout for update in updates}
    with TemporaryDirectory(dir=repo.git.directory) as quarantine:
        env = {
            "GIT_OBJECT_DIRECTORY": quarantine,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(repo.git.directory / "objects"),
        }
        if pack:
            await repo.git.run("index-pack", "--stdin", "--fix-thin", stdin=pack, env=env)
        violations_by_ref = {
            update.ref: await pushes.find_violation(repo, token, update.ref, update.new, env)
            for update in updates
        }
    return {ref: violation for ref, violation in violations_by_ref.items() if violation}


def _encode_rejection(
    updates: list[_RefUpdateCommand], violations: dict[str, pushes.PushViolation]
) -> bytes:
    """Encode a rejected push. Sideband 2 has the `remote:` messages, and 1 each ref's status."""
    notices = []
    results = ["unpack ok\n"]
    for update in updates:
        match violations.get(update.ref):
            case pushes.PushViolation("workflows", reason):
                result = reason
            case pushes.PushViolation("ruleset", reason):
                notices.append(
                    f"error: GH013: Repository rule violations found for {update.ref}.\n\n"
                    f"- {reason}\n\n"
                )
                result = "push declined due to repository rule violations"
            case pushes.PushViolation("protection", reason):
                notices.append(
                    f"error: GH006: Protected branch update failed for {update.ref}.\n\n"
                    f"- {reason}\n"
                )
                result = "protected branch hook declined"
            case _:
                result = "failed"
        results.append(f"ng {update.ref} {result}\n")
    report = b"".join(_encode_packet(line.encode()) for line in results) + _FLUSH_PACKET
    return (
        b"".join(_encode_packet(b"\2" + notice.encode()) for notice in notices)
        + _encode_packet(b"\1" + report)
        + _FLUSH_PACKET
    )


def _encode_packet(content: bytes) -> bytes:
    return b"%04x%b" % (len(content) + 4, content)
