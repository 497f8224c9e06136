"""Removes secrets and the service's local paths from text."""

import base64
import html
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

REDACTED = "[redacted]"
LOCAL_PATH_PLACEHOLDER = "[local path]"
# A shorter secret is probably a word, and redacting it everywhere would reveal it.
MIN_SECRET_LENGTH = 6

TOKEN_PATTERN = re.compile(
    r"""
      ghs_[\w.-]{35,}[\w-] | gh[pour]_[A-Za-z0-9]{30,} | github_pat_\w{30,}
    # A token may follow a JSON escape. Each lookahead spares most positions the slow lookbehinds.
    | (?=[Aghnprsx]) (?: (?<![A-Za-z0-9-]) | (?<=\\[bfnrt]) ) (?:
          sk-(?:proj-|ant-|or-|svcacct-|admin-)[\w-]{20,} | sk-[A-Za-z0-9]{20,} | [sr]k_live_\w{20,}
        | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35} | xox[abeprs]-[\w-]{10,}
        | glpat-[\w-]{20,} | (?:npm|hf)_[A-Za-z0-9]{34,} | pypi-AgE[\w-]{30,}
      )
    | (?=eyJ) (?: (?<![\w-]) | (?<=\\[bfnrt]) ) eyJ[\w-]{8,}+ \. [\w-]{8,}+ \. [\w-]*
    | -----BEGIN[A-Z ]{0,20}\ PRIVATE\ KEY-----
      (?: (?:\s|\\[nr])*+ [A-Za-z0-9+/=]{16,}+ )++
      (?: (?:\s|\\[nr]|[A-Za-z0-9+/=]){0,40} -----END[A-Z ]{0,20}\ PRIVATE\ KEY----- )?
    """,
    re.VERBOSE | re.ASCII,
)


class Redactor:
    def __init__(self, secrets: Callable[[], Iterable[str]], local_paths: Iterable[str]) -> None:
        self._get_secrets = secrets
        # One entry is enough, because the secrets change only when a token is renewed.
        self._list_encodings = lru_cache(maxsize=1)(_list_encodings)
        paths = sorted({path.rstrip("/") for path in local_paths} - {""}, key=len, reverse=True)
        # A one-component path such as /app also occurs in URLs, so it must start a word.
        patterns = []
        for path in paths:
            lookbehind = "" if path.count("/") > 1 else r"(?<![\w.\]-])"
            patterns.append(lookbehind + re.escape(path))
        self._path_pattern = re.compile(rf"(?:{'|'.join(patterns)})(?![\w-])") if paths else None

    def __call__(self, text: str) -> str:
        for encoding in self._list_encodings(frozenset(self._get_secrets())):
            text = text.replace(encoding, REDACTED)
        text = TOKEN_PATTERN.sub(REDACTED, text)
        return self._path_pattern.sub(LOCAL_PATH_PLACEHOLDER, text) if self._path_pattern else text


def _list_encodings(secrets: frozenset[str]) -> list[str]:
    """Return every encoding of `secrets`, longest first, so that overlaps are fully redacted."""
    long_enough = [secret.strip() for secret in secrets if len(secret.strip()) >= MIN_SECRET_LENGTH]
    return sorted(
        {encoding for secret in long_enough for encoding in _iter_encodings(secret)},
        key=len,
        reverse=True,
    )


def _iter_encodings(secret: str) -> Iterator[str]:
    raw = secret.encode(errors="replace")
    yield from (
        secret,
        json.dumps(secret)[1:-1],
        html.escape(secret, quote=False),
        raw.hex(),
        raw.hex().upper(),
    )
    for escaped in (quote(raw), quote(raw, safe=""), quote_plus(raw)):
        yield from (escaped, re.sub("%..", lambda escape: escape[0].lower(), escaped))
    # Within a longer base64 string, a secret has three encodings, depending on its offset. The
    # first and last characters depend on the adjacent bytes, so they are cut off.
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        for offset, start in enumerate((0, 2, 3)):
            yield encode(bytes(offset) + raw).decode()[start : (offset + len(raw)) * 4 // 3]
