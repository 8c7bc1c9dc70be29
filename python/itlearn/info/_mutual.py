"""Mutual information estimated from nearest neighbours."""

from __future__ import annotations

from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from itlearn import _core
from itlearn._inputs import as_flag, as_integer
from itlearn._inputs.checks import one_of
from itlearn._progress import Progress, Reporting
from itlearn.info._axes import GIVEN, Axis, X, Y
from itlearn.info._columns import in_one_row_order, native_columns, read_column, read_columns
from itlearn.info._copies import equal_rows, has_copies, has_regular_counts, repeated_rows
from itlearn.info._geometry import check_resolved, search_for

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from itlearn._inputs import Floats, Integers

Repeats: TypeAlias = Literal["keep", "drop"] | None

# `column_information` passes columns to the core in batches of about this many rows in all.
_BATCH_ROWS = 2**18


def mutual_information(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    k: int = 5,
    ranks: bool | None = None,
    repeats: Repeats = None,
    progress: Progress = None,
) -> float:
    """Estimate the mutual information between x and y, in nats, from independent observations.

    Mutual information measures dependence of any shape. It is 0 for independent variables, and
    ln 2 when x reveals a fair coin y. With `given`, the result is the conditional mutual
    information I(x; y | given), which is the dependence that remains once `given` is known.

    The result is an estimate, not a bound. Near zero it may be negative. It is not clipped, since
    that would bias an average of several estimates.

    Parameters
    ----------
    x, y : array_like, series, data frame or dict of columns
        One or several columns each, with a row for each observation. Columns may be continuous,
        discrete or a mixture. Text and categories are read as classes, and times as numbers. Units,
        offsets and the names of classes do not matter. pandas objects are matched by their index.
    given : array_like, series, data frame or dict of columns, optional
        The variables to condition on, in the same form.
    k : int, default 5
        The number of nearest neighbours. A larger `k` gives less variance and more bias. It is
        lowered where classes are small.
    ranks : bool, optional
        Whether to transform each numeric column to a normal distribution through its ranks. That
        leaves the true information unchanged. By default, only columns with heavy tails or
        outliers are transformed.
    repeats : {"keep", "drop"}, optional
        How to treat identical rows. ``"keep"`` takes them as separate observations, and ``"drop"``
        counts them once. By default all rows are kept, but data that appear to hold copied rows are
        refused, because copies look like dependence. A bootstrap sample of discrete or coarsely
        rounded data cannot be told from independent draws, so it needs ``"drop"``.
    progress : bool or callable, optional
        True or False for a bar, or a function of ``(done, total)``. By default a bar appears after
        two seconds, on a terminal or in a notebook.

    Returns
    -------
    float
        The estimate, in nats.

    Raises
    ------
    ValueError
        For missing values, copied rows, or more columns or classes than the rows can resolve.

    See Also
    --------
    column_information : One estimate for each column of a table.

    Notes
    -----
    This is the first estimator of Kraskov, Stögbauer and Grassberger (2004), in Frenzel and
    Pompe's (2007) form when conditional, with exact counts where rows are equal. For continuous
    data it cannot exceed about ln(rows / k), and it underestimates beyond a handful of dimensions.
    Rows that depend on one another, as in a time series, inflate it. The same data always give the
    same answer.

    Examples
    --------
    A correlation of 0.6 between normal variables is 0.223 nats.

    >>> import numpy as np
    >>> from itlearn import info
    >>> dose, noise = np.random.default_rng(0).standard_normal((2, 10_000))
    >>> response = 0.6 * dose + 0.8 * noise
    >>> round(info.mutual_information(dose, response), 1)
    0.2

    Once the response is known, the dose tells nothing more about its sign.

    >>> abs(round(info.mutual_information(dose, response > 0, given=response), 2))
    0.0
    """
    k, ranks = _checked_settings(k, ranks, repeats)
    reporting = Reporting(progress, "searches")
    axes = _read(in_one_row_order({"x": x, "y": y, "given": given}))
    _check_rows(axes, k)
    if repeats is None:
        _refuse_copies(lambda: axes)
    elif repeats == "drop":
        rows = _distinct_rows(axes, k)
        axes = [axis.take(rows) for axis in axes]
    search = search_for(axes, k, ranks, strict=True)
    if search is None:
        return 0.0
    with reporting as reporter:
        estimate = _core.neighbour_information([search], reporter)[0]
        check_resolved(search, estimate)
    return estimate


def information_by_ranks(x: Any, y: Any, *, given: Any = None, k: int) -> float:
    """The estimate on ranks, with no check for copies or for too many columns."""
    axes, k = _read({"x": x, "y": y, "given": given}), as_integer("k", k, least=1)
    _check_rows(axes, k)
    search = search_for(axes, k, True, strict=False)
    return 0.0 if search is None else _core.neighbour_information([search], None)[0]


def column_information(
    X: Any,
    y: Any,
    *,
    given: Any = None,
    k: int = 5,
    ranks: bool | None = None,
    repeats: Repeats = None,
    progress: Progress = None,
) -> Floats:
    """Estimate the mutual information between each column of X and y, in nats.

    It ranks features for classification and regression alike, and serves as the ``score_func`` of
    scikit-learn's ``SelectKBest``.

    Parameters
    ----------
    X : array_like, data frame, dict of columns or sparse matrix
        The features, with a row for each observation.
    y : array_like, series, data frame or dict of columns
        The target: classes or numbers, in one or several columns.
    given : array_like, series, data frame or dict of columns, optional
        The variables to condition on, such as the features chosen so far.
    k, ranks : optional
        As in `mutual_information`.
    repeats : {"keep", "drop"}, optional
        As in `mutual_information`, but rows are identical only if they agree in every column.
    progress : bool or callable, optional
        As in `mutual_information`, but it counts columns.

    Returns
    -------
    ndarray
        What `mutual_information` gives for each column, in their order.

    Examples
    --------
    >>> import numpy as np
    >>> from itlearn import info
    >>> X = np.random.default_rng(0).standard_normal((5000, 4))
    >>> label = X[:, 2] > 0
    >>> abs(info.column_information(X, label).round(1))
    array([0. , 0. , 0.7, 0. ])
    """
    k, ranks = _checked_settings(k, ranks, repeats)
    reporting = Reporting(progress, "columns")
    variables = in_one_row_order({"X": X, "y": y, "given": given})
    features = _Features(variables.pop("X"))
    targets = _read(variables)
    _check_rows(targets, k)
    if repeats is None:
        _refuse_copies(lambda: chain(targets, features.axes(targets[0])))
    unread = features.axes(targets[0])
    if repeats == "drop":
        rows = _distinct_rows(chain(targets, features.axes(targets[0])), k)
        unread, targets = (axis.take(rows) for axis in unread), [a.take(rows) for a in targets]
    scores: list[float] = []
    with reporting as reporter:
        while batch := list(islice(unread, max(_BATCH_ROWS // targets[0].rows, 1))):
            searches = [search_for([axis, *targets], k, ranks, strict=True) for axis in batch]
            found = iter(_core.neighbour_information(list(filter(None, searches)), None))
            scores += [0.0 if search is None else next(found) for search in searches]
            if reporter:
                reporter(len(scores), features.count)
    return np.array(scores)


class _Features:
    """Columns that are read one at a time, so that a sparse table is never dense as a whole."""

    def __init__(self, table: Any) -> None:
        self._sparse = table.tocsc() if hasattr(type(table), "tocsc") else None
        self._dense = [] if self._sparse is not None else list(native_columns("X", table))
        self.count = len(self._dense) if self._sparse is None else table.shape[1]
        if not self.count:
            raise ValueError("X has no columns; give at least one")

    def axes(self, target: Axis) -> Iterator[Axis]:
        for place in range(self.count):
            if self._sparse is None:
                name, column = self._dense[place]
            else:
                name, column = f"X[:, {place}]", self._sparse[:, [place]].toarray()[:, 0]
            axis = Axis(read_column(name, column), X)
            _check_rows([target, axis], 0)
            yield axis


def _checked_settings(k: int, ranks: bool | None, repeats: Repeats) -> tuple[int, bool | None]:
    one_of("repeats", repeats, None, "keep", "drop")
    return as_integer("k", k, least=1), None if ranks is None else as_flag("ranks", ranks)


def _read(variables: dict[str, Any]) -> list[Axis]:
    axes = []
    for name, variable in variables.items():
        role = {"x": X, "y": Y, "given": GIVEN}[name]
        columns = [] if role == GIVEN and variable is None else read_columns(name, variable)
        if not columns and role != GIVEN:
            raise ValueError(f"{name} has no columns; give at least one")
        axes += [Axis(column, role) for column in columns]
    return axes


def _check_rows(axes: Sequence[Axis], k: int) -> None:
    first, rows = axes[0].column.name, axes[0].rows
    for axis in axes:
        if axis.rows != rows:
            raise ValueError(
                f"{axis.column.name} has {axis.rows} rows and {first} has {rows}; "
                "give one row of each for every observation"
            )
    if rows <= k:
        raise ValueError(f"k is {k} and there are {rows} rows; k must be below the number of rows")


def _refuse_copies(axes: Callable[[], Iterable[Axis]]) -> None:
    """Copies of a row are each other's nearest neighbours, which looks like dependence."""
    rows = repeated_rows(axes())
    is_copied = has_copies(axes, rows)
    if not is_copied and has_regular_counts(axes, rows):
        counts = np.bincount(rows)
        # Equal rows do no harm where they form classes, which are counted exactly.
        is_class = counts.min() >= 10 or len(counts) in (len(axis.levels) for axis in axes())
        is_copied = not (is_class or all(axis.column.labels for axis in axes()))
    if is_copied:
        raise ValueError(
            f"{len(rows) - rows.max() - 1:,} of {len(rows):,} rows repeat another row, beyond "
            "chance, and copies look like dependence. Pass repeats='drop' if they come "
            "from a join or from resampling, or repeats='keep' if they are separate observations"
        )


def _distinct_rows(axes: Iterable[Axis], k: int) -> Integers:
    rows = np.sort(np.unique(equal_rows(axes), return_index=True)[1])
    if len(rows) <= k:
        raise ValueError(f"k is {k} and only {len(rows)} rows are distinct; use a smaller k")
    return rows
