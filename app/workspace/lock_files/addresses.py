"""Removes the operator's mirrors and credentials from a regenerated lock file."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable
from urllib.parse import unquote

URL = re.compile(r"""https?://[^\s"'`,<>(){}\\]+""")
URL_PARTS = re.compile(
    r"(?P<scheme>https?://)(?P<credentials>[^/]*@)?(?P<host>[^/?#]*)(?P<path>.*)"
)
NPM_TARBALL = re.compile(r"(?P<registry>.*?/)(?P<path>(?:@[^/]+/)?[^/@]+/-/[^?]+\.tgz(?:#\w+)?)")
# npm and pnpm derive the address from the configured registry if these fields are absent.
OPTIONAL_ADDRESS_FIELD = re.compile(r'(?m)^ *"resolved": "([^"\n]+)",\r?\n|, tarball: ([^\s,}]+)')
MIN_SECRET_CHARACTERS = 6
ORIGIN_SEGMENT_COUNT = 3  # In "scheme://host".


class PrivateAddressError(Exception):
    """An address of the operator's has no known equivalent. The message names no address."""


def remove_private_addresses(
    updated: str, original: str, operator_values: Collection[str], project_text: str = ""
) -> str:
    """Return the lock file `updated` with the addresses that `original` would have used.

    `operator_values` are the settings that may hold a mirror's URL. A host that `original` or
    `project_text` names is already public.
    """
    public_text = f"{original}\n{project_text}"
    operator_urls = URL.findall("\n".join(operator_values))
    private_hosts = _get_hosts(operator_urls) - _get_hosts(URL.findall(public_text))
    original_urls = set(URL.findall(original))
    updated_urls = set(URL.findall(updated))
    translator = _AddressTranslator(original_urls, updated_urls, private_hosts)

    def translate_match(match: re.Match[str]) -> str:
        url = match[0] if match[0] in original_urls else translator.translate(match[0])
        return url if url in public_text else _remove_credentials(url)

    def remove_private_field(match: re.Match[str]) -> str:
        return "" if _get_host(match[1] or match[2]) in translator.private_hosts else match[0]

    text = OPTIONAL_ADDRESS_FIELD.sub(remove_private_field, URL.sub(translate_match, updated))
    if _get_hosts(URL.findall(text)) & translator.private_hosts:
        raise PrivateAddressError("it would record the address of the operator's mirror")
    if any(secret in text and secret not in public_text for secret in _list_secrets(operator_urls)):
        raise PrivateAddressError("it would record the operator's credentials")
    return text


class _AddressTranslator:
    """Infers how a mirror's URLs map to the original URLs, from the files that both record."""

    def __init__(self, original_urls: set[str], updated_urls: set[str], private_hosts: set[str]):
        removed_urls = original_urls - updated_urls
        original_hosts = _get_hosts(original_urls)
        added_urls = {url for url in updated_urls if _get_host(url) not in original_hosts}
        removed_by_name = {_get_name(url): url for url in sorted(removed_urls)}
        name_counts = Counter(map(_get_name, removed_urls))
        self._known = {
            url: removed_by_name[_get_name(url)]
            for url in added_urls
            if name_counts[_get_name(url)] == 1
            and (_is_archive(url) or _get_host(url) in private_hosts)
        }
        # A mirror may serve its files from a second host.
        self.private_hosts = private_hosts | (_get_hosts(self._known) if private_hosts else set())

        self._prefixes: dict[str, set[str]] = {}
        for url, original_url in self._known.items():
            if _is_archive(url):
                prefix, original_prefix = _remove_common_suffix(url, original_url)
                self._prefixes.setdefault(prefix, set()).add(original_prefix)
        removed_indexes = [url for url in removed_urls if not _is_archive(url)]
        self._index = removed_indexes[0] if self._prefixes and len(removed_indexes) == 1 else None
        tarballs = filter(None, map(NPM_TARBALL.fullmatch, sorted(original_urls)))
        self._npm_registries = Counter(tarball["registry"] for tarball in tarballs).most_common(1)

    def translate(self, url: str) -> str:
        """Return the equivalent of a private `url` if it is known, or else `url`."""
        if _get_host(url) not in self.private_hosts:
            return url
        if url in self._known:
            return self._known[url]
        if self._npm_registries and (tarball := NPM_TARBALL.fullmatch(url)):
            return f"{self._npm_registries[0][0]}{tarball['path']}"
        if not _is_archive(url):
            return self._index or url
        for prefix, original_prefixes in self._prefixes.items():
            # With only a file name in common, the rest of the original's path is not predictable.
            if url.startswith(prefix) and len(original_prefixes) == 1 and "/" in url[len(prefix) :]:
                return f"{min(original_prefixes)}{url.removeprefix(prefix)}"
        return url


def _get_host(url: str) -> str:
    parts = URL_PARTS.fullmatch(url)
    return parts["host"].lower().removesuffix(":443").removesuffix(":80") if parts else ""


def _get_hosts(urls: Iterable[str]) -> set[str]:
    return set(map(_get_host, urls))


def _get_name(url: str) -> str:
    return unquote(posixpath.basename(re.split(r"[?#]", url)[0].rstrip("/")))


def _is_archive(url: str) -> bool:
    return _get_name(url).endswith((".whl", ".gz", ".tgz", ".zip", ".bz2", ".xz", ".gem", ".egg"))


def _remove_common_suffix(first_url: str, second_url: str) -> tuple[str, str]:
    """Return what precedes the path segments with which both URLs end."""
    first = first_url.split("/")
    second = second_url.split("/")
    while min(len(first), len(second)) > ORIGIN_SEGMENT_COUNT and first[-1] == second[-1]:
        first.pop()
        second.pop()
    return f"{'/'.join(first)}/", f"{'/'.join(second)}/"


def _remove_credentials(url: str) -> str:
    return URL_PARTS.sub(r"\g<scheme>\g<host>\g<path>", url, count=1)


def _list_secrets(urls: Iterable[str]) -> list[str]:
    """Return the password of each of `urls`, or its user name if that is the token."""
    credentials = (parts["credentials"] or "" for parts in map(URL_PARTS.fullmatch, urls) if parts)
    secrets = (text.removesuffix("@").rpartition(":")[2] for text in credentials)
    return [secret for secret in secrets if len(secret) >= MIN_SECRET_CHARACTERS]
