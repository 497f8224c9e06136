"""Authentication by access key or cookie, the same-origin check, and security headers."""

import hashlib
import hmac
from urllib.parse import quote, urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.settings.environment import Environment

PUBLIC_ROUTES = {("GET", "/healthz"), ("HEAD", "/healthz")}
SAFE_METHODS = ("GET", "HEAD")
COOKIE_MAX_AGE_SECONDS = 30 * 24 * 3600


def build_content_security_policy(forms_to: str = "'self'") -> str:
    self_only_directives = "; ".join(
        f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")
    )
    return (
        f"default-src 'none'; {self_only_directives}; base-uri 'none'; frame-ancestors 'none'; "
        f"form-action {forms_to}"
    )


SECURITY_HEADERS = {
    "content-security-policy": build_content_security_policy(),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # With `no-referrer`, forms would send `Origin: null`.
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


class AuthMiddleware:
    """Wraps the whole dashboard, so that no route can be left unauthenticated by mistake."""

    def __init__(self, application: ASGIApp, key: str, environment: Environment) -> None:
        self._application = application
        self._key = key
        self._environment = environment
        # Browsers share cookies between a host's ports, so each service needs its own cookie name.
        self._cookie_name = f"janitor-{self._derive_from_key('name')[:8]}"
        self._cookie_value = self._derive_from_key("cookie")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope["method"], scope["path"]) in PUBLIC_ROUTES:
            await self._application(scope, receive, send)
            return

        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        # Without the external scheme, a redirect would downgrade the browser to plain HTTP.
        scope["scheme"] = get_request_origin(request, self._environment).partition(":")[0]
        handler = self._intercept(request) or self._application
        await handler(scope, receive, send_with_security_headers)

    def _intercept(self, request: Request) -> Response | None:
        """Return a response that ends `request`, or None to pass it to the application."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            # Browsers never add this header automatically, so another site cannot forge it.
            if _is_equal_in_constant_time(token.strip(), self._key):
                return None
            return _create_unauthorized_response()
        if request.method in SAFE_METHODS and "key" in request.query_params:
            if _is_equal_in_constant_time(request.query_params["key"], self._key):
                return self._sign_in(request)
            return _create_unauthorized_response()
        if not _is_equal_in_constant_time(
            request.cookies.get(self._cookie_name, ""), self._cookie_value
        ):
            return _create_unauthorized_response()
        if request.method not in SAFE_METHODS and not self._is_same_origin(request):
            return PlainTextResponse("A change must come from the dashboard's own pages.", 403)
        return None

    def _sign_in(self, request: Request) -> Response:
        query = urlencode([item for item in request.query_params.multi_items() if item[0] != "key"])
        # A path that starts with two slashes would redirect to another host.
        path = "/" + quote(request.scope["path"].lstrip("/"))
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        secure = get_request_origin(request, self._environment).startswith("https:")
        # GitHub redirects the browser back to /setup, which would omit a SameSite=Strict cookie.
        response.set_cookie(
            self._cookie_name,
            self._cookie_value,
            COOKIE_MAX_AGE_SECONDS,
            httponly=True,
            samesite="lax",
            secure=secure,
        )
        return response

    def _is_same_origin(self, request: Request) -> bool:
        """Check the origin. SameSite is not enough: it treats all ports of a host as one site."""
        if fetch_site := request.headers.get("sec-fetch-site"):
            return fetch_site == "same-origin"
        hosts = {
            request.headers.get("host"),
            urlsplit(self._environment.public_url or "").netloc,
        } - {""}
        return request.headers.get("origin", "").partition("://")[2] in hosts

    def _derive_from_key(self, purpose: str) -> str:
        return hmac.digest(self._key.encode(), purpose.encode(), hashlib.sha256).hex()


def get_request_origin(request: Request, environment: Environment) -> str:
    """Return the service's origin as the browser sees it.

    Behind a TLS-terminating proxy, the scheme comes from `X-Forwarded-Proto`, or from the public
    URL if the host matches it.
    """
    host = _get_first_header_value(request, "x-forwarded-host") or request.headers.get("host", "")
    public_url = urlsplit(environment.public_url or "")
    scheme = _get_first_header_value(request, "x-forwarded-proto")
    if not scheme and public_url.netloc == host:
        scheme = public_url.scheme
    return f"https://{host}" if scheme.lower() == "https" else f"http://{host}"


def _get_first_header_value(request: Request, header: str) -> str:
    return request.headers.get(header, "").partition(",")[0].strip()


def _is_equal_in_constant_time(actual: str, expected: str) -> bool:
    return hmac.compare_digest(actual.encode(errors="replace"), expected.encode())


def _create_unauthorized_response() -> Response:
    message = "This needs the access key. `janitor web` prints a URL that includes it."
    return PlainTextResponse(message, 401, {"www-authenticate": "Bearer"})
