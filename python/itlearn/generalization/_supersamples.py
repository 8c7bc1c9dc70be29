"""Where each run's training rows, and as many test rows, come from."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._inputs import as_integer
from itlearn._inputs import checks as check
from itlearn.info._columns import as_array, read_column, read_columns, split_columns
from itlearn.info._ties import Levels, row_keys

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from itlearn._inputs import Integers


@dataclass(slots=True)
class Supersample:
    """The `rows` of X and y, of which the first `trained` are for training."""

    X: Any
    y: NDArray[Any]
    rows: Integers
    trained: int
    #: With groups, where each begins among the rows.
    starts: Integers | None = None


def take(X: Any, rows: Integers) -> Any:
    """Those rows, in a container of the same kind."""
    if isinstance(X, np.ndarray):
        return X.take(rows, axis=0)
    if isinstance(X, list):
        return [X[row] for row in rows.tolist()]
    if isinstance(X, dict):
        return {name: take(column, rows) for name, column in X.items()}
    return X.take(rows) if hasattr(X, "take") else X[rows]


def _shuffled(count: int, rng: np.random.Generator) -> Integers:
    if not 1000 <= count < 2**20:
        return rng.permutation(count)
    # Sorting random keys, each with its row in the low bits, is vectorised and so quicker.
    keys = rng.bit_generator.random_raw(count).view(np.int64)
    keys <<= 20
    keys |= np.arange(count)
    keys.sort()
    keys &= 2**20 - 1
    return keys


def as_features(name: str, X: Any) -> tuple[Any, int]:
    """Something that `take` can read, and its number of rows. The learner checks the values."""
    if isinstance(X, Mapping):
        columns = {key: as_features(f"{name}[{key!r}]", column) for key, column in X.items()}
        if len(lengths := {rows for _, rows in columns.values()}) != 1:
            raise ValueError(f"{name} has columns of lengths {lengths}; give columns of one length")
        return {key: column for key, (column, _) in columns.items()}, lengths.pop()
    if hasattr(X, "collect"):
        raise TypeError(f"{name} is a lazy table; call its collect() first")
    if isinstance(X, list | tuple | range):
        # Texts, records and sequences of several lengths stay as they are.
        numeric = all(np.asarray(row).dtype.kind in "fiub" for row in X[:1])
        regular = numeric and len({np.shape(row) for row in X}) == 1
        X = as_array(name, X) if regular else list(X)
    elif hasattr(X, "tocsr"):
        X = X.tocsr()
    elif not getattr(X, "shape", None):
        raise TypeError(f"{name} is {X!r:.60}; give an array, a data frame or a list of rows")
    return X, len(X) if isinstance(X, list) else X.shape[0]


def as_targets(y: Any, rows: int) -> NDArray[Any]:
    """An array of numbers or of labels, with a column axis only if there are several outputs."""
    if (
        type(y) is np.ndarray
        and y.shape == (rows,)
        and y.dtype.kind in "fiub"
        and np.isfinite(y).all()
    ):
        return y
    columns = []
    for name, values in split_columns("y", y):
        if len(values) != rows:
            raise ValueError(f"{name} has {len(values)} rows and X has {rows}; give one for each")
        column = read_column(name, values)
        # Nullable columns hold numbers as objects, which learners refuse.
        boxed = values.dtype.kind == "O" and not column.labels
        unboxed = np.array(values.tolist()) if boxed else values
        columns.append(column.values if boxed and unboxed.dtype.kind == "O" else unboxed)
    if not columns:
        raise ValueError("y has no columns; give the targets")
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


class DataSet:
    """Runs draw 2n rows, or 2n whole groups, without replacement."""

    def __init__(self, X: Any, y: Any, n: int | None, groups: Any) -> None:
        self.X, self._units = as_features("X", X)
        self.y = as_targets(y, self._units)
        self.grouped = groups is not None
        if self.grouped:
            columns = [column.values for column in read_columns("groups", groups)]
            if {len(column) for column in columns} != {self._units}:
                raise ValueError(f"groups must have one entry for each of the {self._units} rows")
            keys = row_keys([Levels.of(column).codes(column) for column in columns])
            # Groups go in order of first appearance, so their names do not matter.
            _, firsts, members = np.unique(keys, return_index=True, return_inverse=True)
            self._members = np.argsort(firsts[members], kind="stable")
            self._sizes = np.bincount(members)[np.argsort(firsts)]
            self._firsts, self._units = np.cumsum(self._sizes) - self._sizes, len(firsts)
        unit = "groups" if self.grouped else "rows"
        self.n = max(self._units // 2, 1) if n is None else as_integer("n", n, least=1)
        if 2 * self.n > self._units:
            raise ValueError(
                f"n is {self.n} and there are {self._units} {unit}; each run trains on n {unit} "
                f"and tests on n others, so n must be at most half of them"
            )

    def draw(self, rng: np.random.Generator) -> Supersample:
        if 4 * self.n >= self._units:
            chosen = _shuffled(self._units, rng)[: 2 * self.n]
        else:
            chosen = rng.choice(self._units, 2 * self.n, replace=False)
        if not self.grouped:
            return Supersample(self.X, self.y, chosen, self.n)
        sizes = self._sizes[chosen]
        starts = np.cumsum(sizes) - sizes
        places = np.repeat(self._firsts[chosen] - starts, sizes) + np.arange(sizes.sum())
        return Supersample(self.X, self.y, self._members[places], int(starts[self.n]), starts)


class Sampler:
    """Runs draw 2n fresh rows."""

    grouped = False

    def __init__(self, sample: Callable[[int, np.random.Generator], Any], n: int) -> None:
        check.function("sample", sample, "(size, rng) that returns (X, y)")
        self._sample, self.n = sample, as_integer("n", n, least=1, most=2**40)

    def draw(self, rng: np.random.Generator) -> Supersample:
        size = 2 * self.n
        drawn = self._sample(size, rng)
        if not isinstance(drawn, tuple | list) or len(drawn) != 2:
            raise TypeError(f"sample returned {drawn!r:.60}; it must return a pair (X, y)")
        X, rows = as_features("X", drawn[0])
        if rows != size:
            raise ValueError(f"sample({size}, rng) returned {rows} rows; it must return {size}")
        # Shuffled, since a sampler may list one class first.
        return Supersample(X, as_targets(drawn[1], size), _shuffled(size, rng), self.n)
