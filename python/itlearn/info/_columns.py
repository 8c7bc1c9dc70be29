"""Reading a variable as columns of numbers or labels, from whatever holds it."""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._inputs import as_floats, named_columns

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from itlearn._inputs import Floats


@dataclass(frozen=True)
class Column:
    """Finite numbers, or labels numbered in their sorted order."""

    name: str
    values: Floats
    labels: bool = False


def read_columns(name: str, variable: Any) -> list[Column]:
    """The columns of an array, a list, a series, a data frame or a dict of columns."""
    return [read_column(title, values) for title, values in split_columns(name, variable)]


def split_columns(name: str, variable: Any) -> list[tuple[str, NDArray[Any]]]:
    """One-dimensional arrays of the user's own values, and what a message calls each."""
    if hasattr(variable, "collect"):
        raise TypeError(f"{name} is a lazy table; call its collect() first")
    if hasattr(variable, "toarray"):
        raise TypeError(f"{name} is sparse; call its toarray() first")
    named = named_columns(variable)
    if named is not None:
        return [part for key, values in named for part in split_columns(f"{name}[{key!r}]", values)]
    array = as_array(name, variable)
    if array.ndim == 1:
        return [(name, array)]
    if array.ndim != 2:
        raise ValueError(f"{name} has shape {array.shape}; give a row for each observation")
    return [(f"{name}[:, {place}]", column) for place, column in enumerate(array.T)]


def as_array(name: str, value: Any) -> NDArray[Any]:
    """As ``np.asarray``, but numbers never turn into text, and masked entries become None."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths; make them equal") from None
    if array.dtype.kind in "US" and not isinstance(value, np.ndarray):
        return np.asarray(value, dtype=object)
    if hasattr(value, "_mask") and isinstance(value, np.ma.MaskedArray) and value.mask.any():
        array = array.astype(object)
        array[np.ma.getmaskarray(value)] = None
    return array


def read_column(name: str, array: NDArray[Any]) -> Column:
    """Missing and infinite entries are refused."""
    if array.dtype.kind in "OUST":
        return _from_objects(name, array)
    if array.dtype.kind in "Mm":
        _refuse(name, array, np.isnat(array))
        array = array.astype(np.int64)
    if array.dtype.kind in "iu" and array.size and max(-int(array.min()), int(array.max())) > 2**53:
        # Timestamps and identifiers differ in digits that a float would drop.
        array = array.astype(np.uint64) - array.min().astype(np.uint64)
    values = as_floats(name, array)
    _refuse(name, array, ~np.isfinite(values))
    return Column(name, values)


def _refuse(name: str, array: NDArray[Any], bad: NDArray[np.bool_]) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(
            f"{name} is {array[row]} in row {row}, and missing or infinite in {bad.sum()} of "
            f"{len(bad)} rows; drop or fill those rows"
        )


def is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or bool(item != item)


def _from_objects(name: str, array: NDArray[Any]) -> Column:
    items = array.tolist()
    try:
        distinct = dict.fromkeys(items)
    except TypeError:
        raise TypeError(f"{name} holds lists or arrays; give each entry its own column") from None
    if any(map(is_missing, distinct)):
        _refuse(name, array, np.array([is_missing(item) for item in items]))
    kinds = set(map(type, distinct))
    if all(issubclass(kind, datetime.date | datetime.timedelta) for kind in kinds):
        return Column(name, np.array([_seconds(item, items[0]) for item in items]))
    numeric = [hasattr(kind, "__float__") and not issubclass(kind, str | bytes) for kind in kinds]
    if all(numeric):
        return read_column(name, as_floats(name, array))
    if any(numeric):
        number = next(item for item in distinct if hasattr(item, "__float__"))
        row = next(row for row, item in enumerate(items) if not hasattr(item, "__float__"))
        raise TypeError(
            f"{name} mixes numbers such as {number} with {items[row]!r:.60} in row {row}; "
            "make it all numbers or all labels"
        )
    codes = {label: code for code, label in enumerate(sorted(distinct, key=str))}
    return Column(name, np.fromiter(map(codes.__getitem__, items), float, len(items)), labels=True)


def _seconds(time: Any, origin: Any) -> float:
    return float((time - origin).total_seconds())
