"""Keeping a row with its copies, since a test row whose copy was trained on hides the gap."""

from __future__ import annotations

import pickle
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._inputs import as_array, encode, named_columns
from itlearn._inputs.libraries import has_index, is_frame
from itlearn.generalization._data import is_tensor
from itlearn.info._axes import GIVEN, Axis
from itlearn.info._columns import Column
from itlearn.info._copies import equal_rows, has_copies, has_regular_counts, repeated_rows

if TYPE_CHECKING:
    from collections.abc import Iterator

    from itlearn._inputs import Integers


def copy_groups(X: Any, y: Any, *, every: bool) -> Integers | None:
    """A group for each row and its copies, or None. With `every`, all equal rows are copies."""

    def axes() -> Iterator[Axis]:
        return (Axis(column, GIVEN) for column in chain(_columns(X), _columns(y)))

    rows = equal_rows(axes()) if every else repeated_rows(axes())
    if every or has_copies(axes, rows):
        return encode("X", rows).codes
    if has_regular_counts(axes, rows):
        raise ValueError(
            "rows of X and y repeat more regularly than independent draws do. If they are copies, "
            "they would hide the gap, so pass groups='copies'. If they are separate observations "
            "that happen to be equal, pass groups=range(len(y))"
        )
    return None


def _columns(table: Any) -> Iterator[Column]:
    """Columns of numbers that are equal where the rows of any container are."""
    if hasattr(type(table), "tocsr"):
        yield from _sparse_summary(table.tocoo())
    elif is_tensor(table) and "sparse" in str(table.layout):
        yield _of_objects([row.to_dense() for row in table])
    elif isinstance(table, list):
        yield _of_objects(table)
    elif has_index(table) and is_frame(table):
        # Unlike `named_columns`, a learner may accept repeated headers.
        yield from chain.from_iterable(_columns(column) for _, column in table.items())
    elif (named := named_columns(table, "X")) is not None:
        yield from chain.from_iterable(_columns(column) for _, column in named)
    else:
        array = as_array("X", table)
        for column in array.reshape(len(array), -1).T:
            if column.dtype.kind in "fiub":
                yield Column("X", np.nan_to_num(column.astype(np.float64), nan=-1e300))
            else:
                yield _of_objects(column.tolist())


def _sparse_summary(entries: Any) -> Iterator[Column]:
    """Eleven columns of random weighted sums, which stand in for a sparse table.

    One sums each row's fractional entries. The others each sum its whole numbers in a tenth of the
    columns, and count as classes.
    """
    values = np.nan_to_num(entries.data.astype(np.float64), nan=-1e100, posinf=1e90, neginf=-1e90)
    terms = values * np.random.default_rng(0).random(entries.shape[1])[entries.col]
    parts = np.where(values == np.floor(values), entries.col % 10, 10)
    for part in range(10, -1, -1):
        sums = np.bincount(entries.row, terms * (parts == part), entries.shape[0])
        yield Column("X", np.asarray(sums, np.float64), labels=part < 10)


def _of_objects(items: list[Any]) -> Column:
    try:
        # Tensors are hashable, but by identity.
        labels, codes = encode("X", list(map(_as_key, items)) if is_tensor(items[0]) else items)
    except (TypeError, ValueError):
        labels, codes = encode("X", list(map(_as_key, items)))
    if all(isinstance(label, str) and " " not in label for label in labels[:100]):
        return Column("X", codes.astype(np.float64), labels=True)
    # Unlike single words, records and running text repeat by chance as rarely as measurements.
    return Column("X", np.random.default_rng(0).random(len(labels) + 1)[codes])


def _as_key(item: Any) -> bytes | int:
    """Something that can be hashed in place of a record, an array or a tensor."""
    try:
        return pickle.dumps(as_array("X", item) if is_tensor(item) else item)
    except (pickle.PicklingError, AttributeError, TypeError):
        return id(item)
