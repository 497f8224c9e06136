"""Cosine similarity of TF-IDF vectors, with a slight bias towards recent issues."""

from array import array
from collections import Counter
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray

AGE_EXPONENT = -0.1  # An issue ten times as far back needs a 25% higher similarity.


class TfidfMatrix:
    """A CSR matrix with one row per issue, oldest first. Row `i` is `bounds[i]:bounds[i + 1]`."""

    def __init__(
        self, bounds: NDArray[np.intc], terms: NDArray[np.intc], counts: NDArray[np.intc]
    ) -> None:
        self._bounds = bounds
        self._terms = terms
        self._counts = counts
        self._row_count = len(bounds) - 1
        document_frequencies = np.zeros(terms.max(initial=0) + 1, np.float32)
        np.add.at(document_frequencies, terms, np.float32(1))
        # Almost zero for a term in every issue, which cancels an issue template in any language.
        self._idf = np.log((self._row_count + 1) / (document_frequencies + 0.5))
        self._weights = _scale_counts(counts) * self._idf[terms]
        self._norms = np.sqrt(self._sum_rows(self._weights**2))

    @classmethod
    def from_term_counts(cls, documents: Iterable[Counter[int]]) -> Self:
        bounds = array("i", [0])
        terms = array("i")
        counts = array("i")
        for term_counts in documents:
            terms.extend(term_counts.keys())
            counts.extend(term_counts.values())
            bounds.append(len(terms))
        return cls(np.asarray(bounds), np.asarray(terms), np.asarray(counts))

    def select_rows(self, row_count: int) -> Self:
        end = self._bounds[row_count]
        return type(self)(self._bounds[: row_count + 1], self._terms[:end], self._counts[:end])

    def find_similar_rows(self, term_counts: Counter[int], limit: int) -> list[int]:
        terms = [term for term in term_counts if term < len(self._idf)]
        query = np.zeros_like(self._idf)
        query[terms] = (
            _scale_counts(np.array([term_counts[term] for term in terms], np.intc))
            * self._idf[terms]
        )
        dot_products = self._sum_rows(query[self._terms] * self._weights)
        rows = np.flatnonzero(dot_products)
        scores = dot_products[rows] / self._norms[rows] * (self._row_count - rows) ** AGE_EXPONENT
        return [int(row) for row in rows[np.argsort(-scores, kind="stable")[:limit]]]

    def _sum_rows(self, entries: NDArray[np.float32]) -> NDArray[np.float32]:
        sums = np.zeros(self._row_count, np.float32)
        # `reduceat` would give an empty row the first entry of the next row.
        nonempty_rows = np.flatnonzero(np.diff(self._bounds))
        sums[nonempty_rows] = np.add.reduceat(entries, self._bounds[nonempty_rows])
        return sums


def _scale_counts(counts: NDArray[np.intc]) -> NDArray[np.float32]:
    """Apply sublinear scaling, so that each repetition of a term adds less weight."""
    scaled: NDArray[np.float32] = 1 + np.log(counts, dtype=np.float32)
    return scaled
