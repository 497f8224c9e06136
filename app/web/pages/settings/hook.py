"""Validates and tests the attention hook from the Settings page."""

import re
import shlex
import shutil
from uuid import uuid4

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from app.core.clock import now
from app.core.errors import JanitorError
from app.domain.records.hook_status import HookStatus
from app.jobs.alerts.attention_hook import AttentionHook
from app.service.service import Service
from app.settings.sections.hook import is_url
from app.store.queries.records import RecordStore
from app.store.tables.deferred import AlertRow
from app.text.redaction import Redactor
from app.web.views.forms import accepts_html, create_json_or_redirect_response

TEST_REASON = "This is a test from the Settings page. Nothing is wrong."


def require_scheme_or_program(target: str) -> None:
    """Raise ValueError if `target` looks like a URL without a scheme, which would be executed."""
    if is_url(target):
        return
    try:
        program = shlex.split(target)[0]
    except ValueError, IndexError:
        return  # The schema reports these.
    if re.match(r"[\w\[][^/]*[.:]|\w.*/|//", program) and not shutil.which(program):
        raise ValueError(
            "is neither a URL nor an installed program. Start a URL with `https://`, "
            "or give a program's absolute path."
        )


async def handle_hook_test(service: Service, request: Request) -> Response:
    """Call the saved hook once, with a test alert, and store the result."""
    target = service.settings.service.attention_hook
    if not target:
        return JSONResponse({"error": "There is no `attention_hook`. Save one first."}, 409)
    alert = AlertRow(
        repository_id=RecordStore.SERVICE_ID,
        key=f"test/{uuid4()}",
        repository="Janitor",
        bot="",
        number=None,
        url=str(request.base_url),
        reason=TEST_REASON,
    )
    error_message = ""
    try:
        await AttentionHook(target, Redactor(service.list_secrets, local_paths=()))(alert)
    except JanitorError as error:
        error_message = error.cause
    status = HookStatus(at=now(), error=error_message)
    await RecordStore(service.database, RecordStore.SERVICE_ID).put(status)
    message = error_message or "The hook accepted a test alert."
    if accepts_html(request):
        return create_json_or_redirect_response(request, message)
    return JSONResponse({"message": message, "ok": not error_message})
