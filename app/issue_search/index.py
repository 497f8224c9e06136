"""Ranks a repository's issues by how likely each is to be a duplicate of a new issue."""

import copy
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

lazy from app.issue_search.tfidf import TfidfMatrix  # Delays the import of numpy.
lazy from app.issue_search.tokenizer import IssueTokenizer


@dataclass(frozen=True, slots=True)
class IssueText:
    number: int
    title: str
    body: str


class SimilarityIndex:
    """A TF-IDF index that keeps no text.

    Building it takes seconds for a large repository, so do that off the event loop.
    """

    def __init__(self, issues: Iterable[IssueText]) -> None:
        sorted_issues = sorted(issues, key=lambda issue: issue.number)
        self._numbers = [issue.number for issue in sorted_issues]
        self._tokenizer = IssueTokenizer()
        self._matrix = TfidfMatrix.from_term_counts(
            self._tokenizer.count_terms(issue.title, issue.body) for issue in sorted_issues
        )

    def find_similar(self, title: str, body: str, limit: int = 30) -> list[int]:
        """Return issue numbers, most similar first. Issues with no common term are omitted."""
        term_counts = self._tokenizer.count_terms(title, body)
        return [self._numbers[row] for row in self._matrix.find_similar_rows(term_counts, limit)]

    def restrict_to_before(self, number: int) -> Self:
        """Return the index of the issues below `number`, much faster than by rebuilding it."""
        index = copy.copy(self)
        index._matrix = self._matrix.select_rows(bisect_left(self._numbers, number))
        return index
