"""Parses URL-encoded forms and builds the responses to them."""

from urllib.parse import parse_qsl, urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from app.web.views.view import BadRequestError

MAX_FORM_BYTES = 1024 * 1024


async def read_form(request: Request) -> dict[str, str]:
    if "json" in request.headers.get("content-type", ""):
        raise BadRequestError(
            "This takes a form, not JSON.",
            "Send its fields URL-encoded, as `curl -d name=value` does.",
        )
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            raise BadRequestError("The form is over 1 MB.", "Send less text.")
    fields = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
    return {name: value.replace("\r\n", "\n") for name, value in fields}


async def read_nonempty_fields(request: Request) -> dict[str, str]:
    """Return the form's fields with whitespace stripped, omitting the empty ones."""
    form = await read_form(request)
    return {name: value.strip() for name, value in form.items() if value.strip()}


def accepts_html(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def create_json_or_redirect_response(request: Request, message: str, status: int = 202) -> Response:
    """Return `message` as JSON, or redirect a browser without JavaScript to the referring page.

    The redirect target is always a path on this site.
    """
    if not accepts_html(request):
        return JSONResponse({"message": message}, status)
    referrer = urlsplit(request.headers.get("referer", ""))
    location = "/" + referrer.path.lstrip("/\\")
    if referrer.query:
        location += f"?{referrer.query}"
    return RedirectResponse(location, 303)
