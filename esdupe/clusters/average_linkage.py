"""Average-linkage clustering of sparse vectors, by the nearest-neighbour chain algorithm.

The mean dot product between two groups is that of their sums, divided by their sizes. An inverted index
computes it on demand, so there is no similarity matrix and memory is linear in the input.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from esdupe.common.jit import compile_kernel

type Integers = NDArray[np.int64]
type Floats = NDArray[np.float64]

_TIE_TOLERANCE = 1e-9  # rounding makes a similarity differ slightly by the side from which it is computed


class SparseRows(NamedTuple):
    """A matrix in compressed sparse row format. Row `i` has the entries `offsets[i]:offsets[i + 1]`."""

    offsets: Integers
    columns: Integers
    values: Floats

    @classmethod
    def from_entries(cls, rows: Integers, columns: Integers, values: Floats, row_count: int) -> SparseRows:
        order = np.argsort(rows, kind="stable")
        return cls(np.searchsorted(rows[order], np.arange(row_count + 1)), columns[order], values[order])

    def transpose(self) -> SparseRows:
        rows = np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))
        return SparseRows.from_entries(self.columns, rows, self.values, int(self.columns.max(initial=-1)) + 1)


def group_by_average_linkage(vectors: SparseRows, min_similarity: float) -> list[int]:
    """Merge groups while the mean dot product of their non-negative rows is at least `min_similarity` (> 0).

    Return the first row of each row's group.
    """
    return list(_merge_groups(vectors, vectors.transpose(), min_similarity).tolist())


@compile_kernel
def _sum_dot_products(
    group: int, vectors: SparseRows, postings: SparseRows, labels: Integers, column_sums: Floats
) -> Floats:
    """Return, by label, each group's dot product with `group`. `column_sums` is zero before and after."""
    members = np.flatnonzero(labels == group)
    for row in members:
        for entry in range(vectors.offsets[row], vectors.offsets[row + 1]):
            column_sums[vectors.columns[entry]] += vectors.values[entry]
    products = np.zeros(len(labels))
    for row in members:
        for column in vectors.columns[vectors.offsets[row] : vectors.offsets[row + 1]]:
            weight, column_sums[column] = column_sums[column], 0
            if weight:
                for entry in range(postings.offsets[column], postings.offsets[column + 1]):
                    products[labels[postings.columns[entry]]] += weight * postings.values[entry]
    return products


@compile_kernel
def _merge_groups(vectors: SparseRows, postings: SparseRows, min_similarity: float) -> Integers:
    row_count = len(vectors.offsets) - 1
    labels, sizes = np.arange(row_count), np.ones(row_count)
    # A merge never raises a similarity above the higher of the two, so a group without a neighbour is final.
    is_open = np.ones(row_count, np.bool_)
    column_sums = np.zeros(len(postings.offsets) - 1)
    chain, chain_length = np.empty(row_count, np.int64), 0
    for start in range(row_count):
        while is_open[start]:
            if not chain_length:
                chain[0], chain_length = start, 1
            group = chain[chain_length - 1]
            products = _sum_dot_products(group, vectors, postings, labels, column_sums)
            nearest, similarity = -1, 0.0
            for other in range(start, row_count):
                if products[other] > similarity * sizes[other] and is_open[other] and other != group:
                    nearest, similarity = other, products[other] / sizes[other]
            previous = chain[chain_length - 2] if chain_length > 1 else -1
            if previous >= 0 and products[previous] / sizes[previous] >= similarity * (1 - _TIE_TOLERANCE):
                kept, merged = min(group, previous), max(group, previous)
                for row in range(merged, row_count):
                    if labels[row] == merged:
                        labels[row] = kept
                sizes[kept] += sizes[merged]
                is_open[merged] = False
                chain_length -= 2
            elif previous >= 0 or similarity >= min_similarity * sizes[group]:
                chain[chain_length] = nearest
                chain_length += 1
            else:
                is_open[group], chain_length = False, 0
    return labels
