"""Long tables and parallel columns, which have a row for each observation."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from itlearn._inputs.alignment import aligned_columns
from itlearn._inputs.arrays import as_array
from itlearn._inputs.codes import Encoded, as_numbers, encode
from itlearn._inputs.libraries import has_index
from itlearn._inputs.numeric import as_integers
from itlearn._inputs.tables import named_columns

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence

    from numpy.typing import NDArray

    from itlearn._inputs.numeric import Floats
    from itlearn._inputs.tables import Columns


class LongTable(NamedTuple):
    """The columns asked for, by keyword, and each one's header. Absent numbers are NaN."""

    labels: dict[str, Encoded]
    numbers: dict[str, Floats]
    headers: dict[str, Any]


def long_columns(name: str, table: Any) -> Columns:
    """A table's columns with their rows in one order. A named pandas index counts as columns."""
    columns = named_columns(table, name)
    if columns is None:
        raise TypeError(f"{name} is {table!r:.60}; give a data frame or a dict of columns")
    if has_index(table):
        levels = [x for x in table.index.names if x is not None and x not in table.columns]
        return columns + [(level, table.index.get_level_values(level)) for level in levels]
    ordered = aligned_columns({f"{name}[{header!r}]": cells for header, cells in columns})
    return [(header, cells) for (header, _), cells in zip(columns, ordered, strict=True)]


def find_column(
    name: str, columns: Columns, keyword: str, headers: Sequence[Any]
) -> tuple[Any, Any]:
    """The first of `headers` that the table has, exactly or ignoring case and punctuation.

    `keyword` is the argument with which the user can choose another column.
    """
    for wanted in headers:
        found = [pair for pair in columns if type(pair[0]) is type(wanted) and pair[0] == wanted]
        found = found or [pair for pair in columns if header_key(pair[0]) == header_key(wanted)]
        if len(found) > 1:
            raise ValueError(
                f"the columns {[header for header, _ in found]} all match {wanted!r}; "
                f"choose one with {keyword}="
            )
        if found:
            return found[0]
    raise ValueError(
        f"{name} has no column {headers[0]!r}, only {[header for header, _ in columns]!r:.200}; "
        f"name it with {keyword}=, or check the separator and the header row that were read"
    )


def header_key(header: Any) -> str:
    return re.sub(r"[\W_]", "", str(header)).casefold()


def filled_rows(
    empty: Mapping[str, NDArray[np.bool_]], *, may_be_empty: Collection[str] = ()
) -> NDArray[np.bool_]:
    """A mask of the rows that are not wholly blank, from a mask of each column's empty cells.

    An empty cell in such a row is refused, unless its column is in `may_be_empty`.
    """
    if len({len(column) for column in empty.values()}) > 1:
        lengths = ", ".join(f"{title} has {len(column)}" for title, column in empty.items())
        raise ValueError(f"the columns have different lengths: {lengths}; make them equal")
    kept: NDArray[np.bool_] = ~np.logical_and.reduce(list(empty.values()))
    for title, column in empty.items():
        if title not in may_be_empty and (holes := column & kept).any():
            raise ValueError(
                f"{title} is empty in row {holes.argmax()}; fill it in, or drop the row"
            )
    return kept


def read_long(
    name: str, table: Any, *, labels: Mapping[str, Any], numbers: Mapping[str, Any]
) -> LongTable:
    """Reads some columns of a table, and drops its blank rows.

    `labels` and `numbers` map the name of the user's argument to the header that it asks for.
    Labels are tidied, and numbered as they first appear. A row that lacks one is refused.
    """
    columns = long_columns(name, table)
    found = {key: find_column(name, columns, key, [x]) for key, x in {**labels, **numbers}.items()}
    titles = {key: f"{name}[{header!r}]" for key, (header, _) in found.items()}
    coded = {key: encode(titles[key], found[key][1], tidy=True) for key in labels}
    values = {key: as_numbers(titles[key], found[key][1]) for key in numbers}
    gaps = {titles[key]: np.isnan(column) for key, column in values.items()}
    empty = {titles[key]: column.codes < 0 for key, column in coded.items()}
    if not (kept := filled_rows(empty | gaps, may_be_empty=gaps)).all():
        coded = {key: Encoded(column.labels, column.codes[kept]) for key, column in coded.items()}
        values = {key: column[kept] for key, column in values.items()}
    return LongTable(coded, values, {key: header for key, (header, _) in found.items()})


def read_rows(
    labels: Mapping[str, Any], numbers: Mapping[str, Any], *, key: str, whole: str | None = None
) -> list[Any]:
    """As `read_long`, for columns that are passed one by one. It returns them in order.

    None and single values stay as they are. Labelled columns are matched to the column `key`. The
    column `whole` holds counts: integers in it are not rounded to floats, and booleans are refused.
    """
    given = {**labels, **numbers}
    columns = dict(zip(given, aligned_columns(given, key=key), strict=True))
    for name in numbers:
        if columns[name] is not None:
            is_exact = name == whole and as_array(name, columns[name]).dtype.kind in "biu"
            read = as_integers if is_exact else as_numbers
            columns[name] = read(name, columns[name], ndim=(0, 1))
    empty = {name: np.isnan(columns[name]) for name in numbers if np.ndim(columns[name])}
    if any(column.any() for column in empty.values()):
        many = [name for name in labels if np.iterable(x := columns[name]) and type(x) is not str]
        coded = {name: encode(name, columns[name], tidy=True) for name in many}
        # A single label applies to every row, so then no row is blank.
        always = {key: np.zeros_like(next(iter(empty.values())))}
        kept = filled_rows(always | {name: x.codes < 0 for name, x in coded.items()} | empty)
        columns |= {name: columns[name][kept] for name in empty}
        columns |= {name: [x.labels[i] for i in x.codes[kept]] for name, x in coded.items()}
    return list(columns.values())
