"""The App's private key, and verification of its JWTs and installation tokens."""

import json
import secrets
import time
from functools import cache

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from app.demo.github.errors import ApiResponseError, create_forbidden_error, create_not_found_error
from app.demo.github.state.accounts import SimulatedApp, SimulatedToken, get_current_time
from app.demo.github.state.server_state import ServerState

_MAX_JWT_LIFETIME_SECONDS = 600


@cache
def get_app_key() -> rsa.RSAPrivateKey:
    """Return the process-wide key. Generating one is the slowest part of starting a simulator."""
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def to_pem(key: rsa.RSAPrivateKey) -> str:
    """Serialize `key` as PKCS#1, the format that GitHub issues."""
    key_format = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(
        serialization.Encoding.PEM, key_format, serialization.NoEncryption()
    ).decode()


def verify_jwt(app: SimulatedApp, authorization: str) -> None:
    scheme, _, encoded = authorization.partition(" ")
    try:
        claims = jwt.PyJWS().decode(
            encoded, jwt.Key.load(get_app_key().public_key(), "RS256"), algorithms=["RS256"]
        )
    except jwt.InvalidTokenError:
        claims = None
    if claims is None or scheme.lower() != "bearer":
        raise ApiResponseError(401, "A JSON web token could not be decoded")
    issuer, issued_at, expires_at = map(json.loads(claims).get, ("iss", "iat", "exp"))
    current_time = time.time()
    if str(issuer) not in (str(app.id), app.client_id):
        raise ApiResponseError(401, "'Issuer' claim ('iss') must be the App's ID or client ID")
    if not isinstance(issued_at, int) or issued_at > current_time:
        raise ApiResponseError(
            401, "'Issued at' claim ('iat') must be an Integer representing a time in the past"
        )
    if not isinstance(expires_at, int) or expires_at <= current_time:
        raise ApiResponseError(
            401,
            "'Expiration time' claim ('exp') must be a numeric value representing a future time",
        )
    if expires_at > current_time + _MAX_JWT_LIFETIME_SECONDS:
        raise ApiResponseError(401, "'Expiration time' claim ('exp') is too far in the future")


def issue_token(site: ServerState, token: SimulatedToken) -> str:
    secret = f"ghs_{site.app.id}_" + ".".join(secrets.token_urlsafe(size) for size in (27, 288, 64))
    site.tokens[secret] = token
    return secret


def verify_token(site: ServerState, secret: str) -> SimulatedToken:
    token = site.tokens.get(secret)
    if (
        token is None
        or token.expires_at <= get_current_time()
        or token.installation not in site.installations.values()
    ):
        raise ApiResponseError(401, "Bad credentials")
    if token.installation.suspended_at:
        raise ApiResponseError(403, "This installation has been suspended")
    return token


def require_replicated_token(site: ServerState, token: SimulatedToken, *, is_git: bool) -> None:
    """Reject a request with a token that has not yet reached all of GitHub's servers."""
    if token.lag_requests <= 0:
        return
    token.lag_requests -= 1
    if is_git:
        raise ApiResponseError(404, "Repository not found.")
    match site.behaviors.token_lag_status:
        case 401:
            raise ApiResponseError(401, "Bad credentials")
        case 403:
            raise create_forbidden_error("metadata=read")
        case 404:
            raise create_not_found_error()
