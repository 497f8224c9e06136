"""Parses references to issues, and closing keywords such as "Fixes #12"."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from app.text.markdown_parser import ParsedMarkdown

CLOSING_REFERENCE_PATTERN = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?[ \t]+"
    r"(?:(?P<short>[\w.-]+/[\w.-]+)?#|https?://[\w.:-]+/(?P<long>[\w.-]+/[\w.-]+)/issues/)(?P<number>\d{1,9})\b",
    re.IGNORECASE,
)
# After `[` or `>`, a number is the text of a link, and only the link's URL says where it leads.
REFERENCE_PATTERN = re.compile(
    r"(?<![\w/&>\[.-])(?:(?P<short>[\w-]++/[\w.-]++)?#|GH-)(?P<number>[1-9][0-9]{0,8})\b"
    r"|\bhttps?://(?P<host>[\w.:-]++)/(?P<long>[\w-]++/[\w.-]++)/(?:issues|pull)/"
    r"(?P<url_number>[1-9][0-9]{0,8})\b",
    re.IGNORECASE | re.ASCII,
)


class IssueReference(NamedTuple):
    repository: str  # "owner/name", in lower case.
    number: int

    def format_relative_to(self, repository: str) -> str:
        prefix = "" if self.repository == repository.lower() else self.repository
        return f"{prefix}#{self.number}"


def parse_references(text: str, repository_url: str) -> list[IssueReference]:
    """Return the issues and pull requests that `text`, posted in `repository_url`, refers to.

    References in code, quotes and hidden comments, and to other hosts, are ignored.
    """
    if not REFERENCE_PATTERN.search(text):
        return []
    url = urlsplit(repository_url.lower())
    own_repository = "/".join(url.path.split("/")[-2:])
    markdown = ParsedMarkdown(text)
    references = []
    for match in REFERENCE_PATTERN.finditer(markdown.text):
        host = (match["host"] or url.netloc).lower().removeprefix("www.")
        if host == url.netloc and markdown.is_author_text(match.start()):
            repository = match["short"] or match["long"] or own_repository
            number = int(match["number"] or match["url_number"])
            references.append(IssueReference(repository.lower(), number))
    return list(dict.fromkeys(references))


def parse_closing_references(description: str, repository: str) -> list[int]:
    """Return the issues of `repository` (owner/name) that `description` closes, in order.

    References in code, quotes and hidden comments are ignored.
    """
    markdown = ParsedMarkdown(description)
    numbers = []
    for match in CLOSING_REFERENCE_PATTERN.finditer(markdown.text):
        target = match["short"] or match["long"] or repository
        if target.lower() == repository.lower() and markdown.is_author_text(match.start()):
            numbers.append(int(match["number"]))
    return numbers
