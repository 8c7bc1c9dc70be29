"""Finding rows that are copies of one another.

A test row whose copy was trained on hides the gap. But independent draws of discrete features
repeat too, and those belong on both sides. Two signs tell the cases apart:

- Chance would also give rows that agree in only half of their columns. Copies are isolated.
- Under chance, how often each distinct row occurs is a mixture of Poisson laws. Copying gives
  counts that are too regular for that.
"""

from __future__ import annotations

import pickle
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._inputs import as_array, encode, named_columns
from itlearn._inputs.libraries import has_index, is_frame
from itlearn.generalization._data import is_tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from itlearn._inputs import Integers

    Hashes = NDArray[np.uint64]

# Fewer repeats than this share of the rows move the gap by about that share of itself.
_LEAST_SHARE = 0.01
# With fewer distinct rows, or fewer that repeat, the data are taken to be discrete.
_LEAST_DISTINCT, _LEAST_REPEATED = 20, 5
_BLOCK_ENTRIES = 2**15


def equal_rows(X: Any, y: NDArray[Any]) -> Integers:
    """A number for each row, which is the same where X and y both are."""
    return _numbered(_Fingerprints.of(X, len(y)), y)


def copied_rows(X: Any, y: NDArray[Any]) -> Integers | None:
    """Groups that keep each row with its copies, or None if rows repeat only by chance.

    Raises ValueError where the repeats could be either.
    """
    rows = len(y)
    prints = _Fingerprints.of(X, rows)
    if np.count_nonzero(np.diff(np.sort(prints.halves.sum(axis=0))) == 0) <= _LEAST_SHARE * rows:
        return None
    numbers = _numbered(prints, y)
    _, firsts, counts = np.unique(numbers, return_index=True, return_counts=True)
    # A row that is far commoner than the others, such as all zeros, is a real point mass.
    repeated = (counts > 1) & (counts <= 10 * np.median(counts))
    repeats = int((counts[repeated] - 1).sum())
    too_few = len(counts) < _LEAST_DISTINCT or repeated.sum() < _LEAST_REPEATED
    if too_few or repeats <= _LEAST_SHARE * rows:
        return None
    isolated, regular = prints.are_isolated(firsts, repeated), _too_regular(counts)
    # Where most rows occur once, the population is far too large to repeat isolated rows.
    if isolated and (regular or np.median(counts) == 1):
        return encode("X", np.where(repeated[numbers], firsts[numbers], np.arange(rows))).codes
    if isolated or regular:
        raise ValueError(
            f"{repeats} of the {rows} rows of X and y repeat another row. If they are copies, they "
            "would hide the gap, so pass groups='copies'. If they are independent draws that "
            "happen to be equal, pass groups=range(len(y))"
        )
    return None


def _too_regular(counts: Integers) -> bool:
    """If f[k] rows occur k times by chance, then k! f[k] is log-convex. This allows for noise."""
    f = np.bincount(counts, minlength=counts.max() + 2).astype(float)
    high, low = (np.sqrt(f) + 2) ** 2, np.maximum(np.sqrt(f) - 2, 0) ** 2
    return bool((low[2:-1] ** 2 > 1.5 * high[1:-2] * high[3:]).any())


def _numbered(prints: _Fingerprints, y: NDArray[Any]) -> Integers:
    targets = _Fingerprints.of(y, len(y)).halves.sum(axis=0)
    return encode("X", _mixed(prints.halves.sum(axis=0)) + targets).codes


@dataclass
class _Fingerprints:
    """64-bit hashes of each row's even columns and of its odd ones. Zeros add nothing to them."""

    halves: Hashes
    columns: int = 0
    #: Whether some column holds more than whole numbers and class labels could.
    is_rich: bool = False
    #: The values of the first two columns, by place, where they are floats.
    leading: dict[int, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Any, rows: int) -> _Fingerprints:
        prints = cls(np.zeros((2, rows), np.uint64))
        prints._add(table)
        return prints

    def are_isolated(self, distinct: Integers, repeated: NDArray[np.bool_]) -> bool:
        """Whether the `repeated` ones among the `distinct` rows have halves that no other has."""
        codes = (encode("X", half[distinct]).codes for half in self.halves)
        alone = np.array([np.bincount(each)[each] == 1 for each in codes])
        # Where half matches outnumber the full ones, chance can explain the full ones too.
        alone[np.count_nonzero(~alone, axis=1) > 2 * repeated.sum()] = False
        for half, values in self.leading.items():
            if self.columns <= half + 2 and _is_rounded(values):
                # This half is one column, in which rounding alone makes equal values.
                alone[half] = False
        # One half alone singles out the levels of a coded or one-hot category.
        isolated = alone.any(axis=0) if self.is_rich else alone.all(axis=0)
        return bool(np.asarray(isolated)[repeated].mean() >= 0.8)

    def _add(self, table: Any) -> None:
        if hasattr(type(table), "tocsr"):
            return self._add_sparse(table)
        if is_tensor(table) and "sparse" in str(table.layout):
            return self._add_objects([row.to_dense() for row in table])
        if isinstance(table, list):
            return self._add_objects(table)
        if has_index(table) and is_frame(table):
            # Unlike `named_columns`, a learner may accept repeated headers.
            named: Any = table.items()
        else:
            named = named_columns(table, "X")
        if named is None:
            return self._add_array(as_array("X", table))
        for _, column in named:
            self._add(column)

    def _add_array(self, array: NDArray[Any]) -> None:
        array = array.reshape(len(array), -1)
        if array.dtype.kind not in "fiub":
            for column in array.T:
                self._add_objects(column.tolist())
            return
        places = self._next_columns(array.shape[1])
        if array.dtype.kind == "f":
            self.leading |= zip(places[places < 2].tolist(), array.T, strict=False)
        height = max(1, _BLOCK_ENTRIES // max(len(places), 1))
        for first in range(0, len(array), height):
            # Transposed, so that the sums below run over long rows.
            hashes = self._hashes(array[first : first + height].T, places[:, None])
            for half in (0, 1):
                own = hashes[(half - int(places[:1].sum())) % 2 :: 2]
                self.halves[half, first : first + height] += own.sum(axis=0)

    def _add_sparse(self, matrix: Any) -> None:
        entries = matrix.tocoo()
        places = self._next_columns(entries.shape[-1])[entries.col]
        np.add.at(self.halves, (places % 2, entries.row), self._hashes(entries.data, places))

    def _add_objects(self, items: list[Any]) -> None:
        try:
            # Tensors are hashable, but by identity.
            labels, codes = encode("X", list(map(_as_key, items)) if is_tensor(items[0]) else items)
        except (TypeError, ValueError):
            labels, codes = encode("X", list(map(_as_key, items)))
        # Records and running text can be copies on their own. Single words are class labels.
        self.is_rich |= any(not isinstance(label, str) or " " in label for label in labels[:100])
        self._add_array(codes + 2)

    def _next_columns(self, count: int) -> Integers:
        self.columns += count
        return np.arange(self.columns - count, self.columns)

    def _hashes(self, values: NDArray[Any], places: Integers) -> Hashes:
        # Adding 0 makes a new array, and turns -0.0 into 0.0.
        floats = np.add(values, 0.0, dtype=np.float64, order="C")
        self.is_rich = self.is_rich or bool((floats > np.floor(floats)).any())
        bits = _mixed(floats.view(np.uint64))
        bits *= _mixed(places.astype(np.uint64) + np.uint64(1)) | np.uint64(1)
        return _mixed(bits)


def _is_rounded(values: NDArray[Any]) -> bool:
    """Whether the gaps between neighbouring values often recur, as they do only on a grid."""
    gaps = np.diff(np.unique(values[np.isfinite(values)]).astype(float))
    gaps = gaps[max(len(gaps) // 2 - 100, 0) :][:200]
    return len(gaps) == 0 or len(np.unique((gaps / np.median(gaps)).round(3))) < len(gaps) / 2


def _as_key(item: Any) -> bytes | int:
    """Something that can be hashed in place of a record, an array or a tensor."""
    try:
        return pickle.dumps(as_array("X", item) if is_tensor(item) else item)
    except (pickle.PicklingError, AttributeError, TypeError):
        return id(item)


def _mixed(bits: Hashes) -> Hashes:
    """Scrambles `bits` in place, one to one. Zero stays zero."""
    bits ^= bits >> np.uint64(32)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(29)
    return bits
