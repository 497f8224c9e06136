"""Splits an issue's title and body into hashed terms."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, partial
from itertools import chain

from Stemmer import Stemmer  # type: ignore[import-not-found]

# Terms are hashed, so that logs full of unique ids cannot grow the vocabulary without limit.
TERM_ID_COUNT = 2**22
TITLE_WEIGHT = 3
MAX_BODY_CHARACTERS = 65_536  # GitHub's limit.
MAX_COMPARED_CHARACTERS = 4_000  # Text beyond this is almost always a log.

_TEMPLATE_HINT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_ACCENT = re.compile(r"[\u0300-\u036f]")
_NAME = re.compile(r"[A-Za-z0-9](?:[\w.-]{0,120}[A-Za-z0-9])?", re.ASCII)
_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_NON_LATIN_WORD = re.compile(r"[^\x00-\x7f\W]+")


class IssueTokenizer:
    def __init__(self) -> None:
        self._tokenize_name = lru_cache(maxsize=50_000)(
            partial(_tokenize_name, Stemmer("english", 0))
        )

    def count_terms(self, title: str, body: str) -> Counter[int]:
        """Return the number of occurrences of each term id."""
        lines = _TEMPLATE_HINT.sub(" ", body[:MAX_BODY_CHARACTERS]).splitlines()
        unique_text = "\n".join(dict.fromkeys(lines))  # A repeated stack frame counts once.
        return Counter(self._tokenize(title) * TITLE_WEIGHT + self._tokenize(unique_text))

    def _tokenize(self, text: str) -> list[int]:
        text = _remove_accents(text[:MAX_COMPARED_CHARACTERS])
        ids = list(chain.from_iterable(map(self._tokenize_name, _NAME.findall(text))))
        if not text.isascii():
            ids += _hash_terms(
                chain.from_iterable(map(_split_ngrams, _NON_LATIN_WORD.findall(text.casefold())))
            )
        return ids


def _remove_accents(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))


def _tokenize_name(stemmer: Stemmer, name: str) -> tuple[int, ...]:
    """Hash `name` and its parts: `io.readAll` gives io.readall, io, readall, read and all."""
    words: list[str] = []
    for segment in re.split(r"[.-]", name):
        parts = _NAME_PART.findall(segment)
        words += [*parts, "".join(parts)] if len(parts) > 1 else parts
    terms = stemmer.stemWords([word.lower() for word in words])
    return _hash_terms([*terms, name.lower()] if "." in name or "-" in name else terms)


def _split_ngrams(word: str) -> list[str]:
    """Return character n-grams, which need neither a stemmer nor spaces between words."""
    size = 2 if unicodedata.east_asian_width(word[0]) == "W" else 4
    return [word[start : start + size] for start in range(max(len(word) - size, 0) + 1)]


def _hash_terms(terms: Iterable[str]) -> tuple[int, ...]:
    return tuple(zlib.crc32(term.encode()) % TERM_ID_COUNT for term in terms)
