"""Serves the downloads of Git LFS: the batch API, and the signed URLs that it returns."""

import json
import secrets

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from app.demo.github.errors import ApiResponseError, NotSimulatedError
from app.demo.github.exchange import RecordedExchange
from app.demo.github.state.repository import SimulatedRepository
from app.demo.github.state.server_state import ServerState

MAX_BATCH_OBJECTS = 100
MEDIA_TYPE = "application/vnd.git-lfs+json"
DOWNLOAD_PATH = "/lfs-objects/{signature}"


def answer_batch_request(repo: SimulatedRepository, request: Request, body: bytes) -> Response:
    if request.headers.get("Accept") != MEDIA_TYPE:
        raise ApiResponseError(406, "Not Acceptable")
    batch = json.loads(body)
    if batch["operation"] != "download":
        raise NotSimulatedError("a Git LFS upload")
    if len(batch["objects"]) > MAX_BATCH_OBJECTS:
        raise ApiResponseError(413, "More than 100 objects specified.")
    for item in batch["objects"]:
        if item["oid"] in repo.lfs_objects:
            signature = secrets.token_hex()
            repo.site.lfs_downloads[signature] = repo.lfs_objects[item["oid"]]
            href = repo.site.url + DOWNLOAD_PATH.format(signature=signature)
            item["actions"] = {"download": {"href": href, "expires_in": 3600}}
        else:
            item["error"] = {"code": 404, "message": "Object does not exist on the server"}
    return JSONResponse({"objects": batch["objects"]}, media_type=MEDIA_TYPE)


async def download_object(site: ServerState, request: Request, _: RecordedExchange) -> Response:
    content = site.lfs_downloads.get(request.path_params["signature"])
    # The storage server refuses a request that has both a signature and a token.
    if content is None or "Authorization" in request.headers:
        raise ApiResponseError(403, "Access Denied")
    return Response(content)
