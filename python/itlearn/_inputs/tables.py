"""Reading tables: wide ones, with a column for each thing, and long ones, with a row for each."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn import _core
from itlearn._inputs.alignment import aligned_columns
from itlearn._inputs.arrays import as_array, is_absent
from itlearn._inputs.codes import Encoded, encode
from itlearn._inputs.labels import column_labels, labels_of, plain_labels
from itlearn._inputs.libraries import frame_columns, has_index, is_frame, refuse_lazy
from itlearn._inputs.numeric import as_floats

if TYPE_CHECKING:
    from collections.abc import Sequence

    from itlearn._inputs.numeric import Floats, Integers

    Columns = list[tuple[Any, Any]]

# What pandas, Polars and Arrow call a column that was saved without a header.
_NO_HEADER = re.compile(r"Unnamed: \d+(\.\d+)?|_duplicated_\d+|__index_level_\d+__|")
_ROW_HEADER = re.compile(r"index|level_\d+|row([_ ]?(nr|number|index))?|(.*[_ ])?id", re.IGNORECASE)
# Fewer rows than this may look like row numbers by chance.
_ROWS_TO_TELL = 10


@dataclass(frozen=True)
class WideTable:
    """``values[i, j]`` belongs to ``rows[i]`` and ``names[j]``, and is NaN where absent.

    `names` and `rows` are None where the table has no such labels. `values` may be the user's own
    array, in C or Fortran order.
    """

    values: Floats
    names: list[Any] | None
    rows: list[Any] | None


@dataclass(frozen=True)
class LongTable:
    """The columns asked for, by keyword, and each one's header. Absent numbers are NaN."""

    labels: dict[str, Encoded]
    numbers: dict[str, Floats]
    headers: dict[str, Any]


def named_columns(table: Any, name: str = "the table") -> Columns | None:
    """The headers and columns of a frame, a dict, a list of dicts or a structured array, or None.

    Columns keep their own types, so read them with `as_floats`, `as_array` or `encode`.
    """
    if isinstance(table, Mapping):
        headers, columns = list(table), list(table.values())
    elif is_frame(table):
        pairs = frame_columns(name, table)
        headers, columns = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    elif isinstance(table, np.ndarray) and table.dtype.names:
        headers = list(table.dtype.names)
        columns = [table[header] for header in headers]
    elif isinstance(table, list | tuple) and table and all(isinstance(x, Mapping) for x in table):
        headers = list(dict.fromkeys(header for record in table for header in record))
        columns = [[record.get(header) for record in table] for header in headers]
    else:
        refuse_lazy(name, table)
        return None
    headers = plain_labels(headers)
    if len(set(headers)) < len(headers):
        repeated = Counter(headers).most_common(1)[0][0]
        raise ValueError(f"{name} repeats a column name, {repeated!r:.60}; rename one")
    return list(zip(headers, columns, strict=True))


def data_columns(name: str, table: Any, *, samples: bool = False) -> Columns | None:
    """As `named_columns`, where every column will be used, so a saved index is refused.

    A column with neither header nor values is left out. `samples` says that each column should be
    random draws, so that a frame's column which numbers or identifies its rows is refused too.
    """
    columns = named_columns(table, name)
    if columns is None:
        return None
    if is_frame(table) and len(columns) == 1 and re.search(r"[;\t]|^sep=", str(columns[0][0])):
        raise ValueError(
            f"{name} has the single column {columns[0][0]!r:.60}; check the separator with which "
            "the table was read"
        )
    kept, may_number_rows = [], samples and is_frame(table) and len(columns) > 1
    for header, column in columns:
        unnamed = isinstance(header, str) and _NO_HEADER.fullmatch(header)
        if unnamed and all(map(is_absent, as_array(name, column).flat)):
            continue
        if unnamed or (may_number_rows and _numbers_rows(header, as_array(name, column))):
            kind = "has no header, like a saved index" if unnamed else "numbers the rows"
            raise ValueError(
                f"the column {header!r:.60} of {name} {kind}; drop it or make it the index, as "
                "read_csv(..., index_col=0) does, and check which row was read as the header"
            )
        kept.append((header, column))
    return kept


def _numbers_rows(header: Any, column: Any) -> bool:
    if column.dtype.kind not in "fiu" or column.ndim != 1 or len(column) < _ROWS_TO_TELL:
        return False
    head = column[:1000].astype(np.float64)
    head = head[np.isfinite(head)]
    if len(head) < _ROWS_TO_TELL or (head != np.floor(head)).any():
        return False
    if _ROW_HEADER.fullmatch(str(header).strip()):
        return len(np.unique(head)) == len(head)
    return bool((np.diff(head) == 1).all())


def read_wide(name: str, table: Any, *, paired: bool = False) -> WideTable:
    """A table of samples with a column for each name. Short columns are padded with NaN.

    Where columns are series or dicts with labels of their own, `paired` joins their rows by label.
    Otherwise each column keeps its order.
    """
    if isinstance(table, list | tuple) and table and all(map(has_index, table)):
        table = [dict(row.items()) for row in table]
    columns = data_columns(name, table, samples=True)
    if columns is None:
        array = as_array(name, table)
        # The core reads either order, so a transposed table needs no copy.
        if array.ndim == 2 and array.dtype.kind == "f" and array.flags.f_contiguous:
            return WideTable(as_floats(name, array.T, ndim=2).T, None, None)
        return WideTable(as_floats(name, array, ndim=2), None, None)
    titles = [f"{name}[{header!r}]" for header, _ in columns]
    arrays = [
        as_floats(title, list(column.values()) if isinstance(column, Mapping) else column)
        for title, (_, column) in zip(titles, columns, strict=True)
    ]
    rows, places = (labels_of(table) if is_frame(table) else None), None
    if paired and isinstance(table, Mapping):
        rows, places = _joined_rows(titles, [column for _, column in columns])
    height = max(map(len, arrays), default=0) if rows is None else len(rows)
    _core.require_room(8 * height * len(arrays), f"{name}, as one table,")
    values = np.full((len(arrays), height), np.nan)
    for place, array in enumerate(arrays):
        values[place, slice(len(array)) if places is None else places[place]] = array
    unnamed = has_index(table) and column_labels(table) is None
    return WideTable(values.T, None if unnamed else [header for header, _ in columns], rows)


def _joined_rows(
    titles: list[str], columns: list[Any]
) -> tuple[list[Any] | None, list[Integers] | None]:
    """Every row label that some column has, and the place of each column's rows among them."""
    labels = list(map(labels_of, columns))
    if all(own is None for own in labels):
        return None, None
    if all(own == labels[0] for own in labels):
        return labels[0], None
    listed = []
    for title, column, own in zip(titles, columns, labels, strict=True):
        if own is None and not has_index(column):
            raise ValueError(f"{title} has no row labels and other columns do; label all or none")
        listed.append(range(len(column)) if own is None else own)
    rows, codes = encode("the row labels", [label for own in listed for label in own])
    places = np.split(codes, np.cumsum([len(own) for own in listed])[:-1])
    for title, own_places in zip(titles, places, strict=True):
        if own_places.min(initial=0) < 0 or len(np.unique(own_places)) < len(own_places):
            raise ValueError(f"{title} repeats or lacks a row label, so its rows cannot be paired")
    return rows, places


def find_column(
    name: str, columns: Columns, keyword: str, headers: Sequence[Any]
) -> tuple[Any, Any]:
    """The first of `headers` that the table has, exactly or but for case and punctuation.

    `keyword` is the argument with which the user can name another.
    """
    for wanted in headers:
        found = [pair for pair in columns if type(pair[0]) is type(wanted) and pair[0] == wanted]
        found = found or [pair for pair in columns if _letters(pair[0]) == _letters(wanted)]
        if len(found) > 1:
            raise ValueError(
                f"the columns {[header for header, _ in found]} all match {wanted!r}; "
                f"choose one with {keyword}="
            )
        if found:
            return found[0]
    present = [header for header, _ in columns]
    hint = f"name the column with {keyword}="
    if len(present) == 1 or sum(bool(_NO_HEADER.fullmatch(str(x))) for x in present) > 1:
        hint = "check the separator and the header row with which the table was read"
    raise ValueError(f"{name} has no column {headers[0]!r}, only {present!r:.200}; {hint}")


def _letters(header: Any) -> str:
    return re.sub(r"[\W_]", "", str(header)).casefold()


def read_long(
    name: str, table: Any, *, labels: Mapping[str, Any], numbers: Mapping[str, Any]
) -> LongTable:
    """The columns with these headers, by keyword. A named pandas index counts as columns.

    Blank rows are left out, and any other row that lacks a label is refused. Labels are tidied, and
    numbered as they first appear.
    """
    columns = named_columns(table, name)
    if columns is None:
        raise TypeError(f"{name} is {table!r:.60}; give a data frame or a dict of columns")
    if has_index(table):
        levels = [x for x in table.index.names if x is not None and x not in table.columns]
        columns += [(level, table.index.get_level_values(level)) for level in levels]
    found = {
        keyword: find_column(name, columns, keyword, [header])
        for keyword, header in {**labels, **numbers}.items()
    }
    titles = {keyword: f"{name}[{header!r}]" for keyword, (header, _) in found.items()}
    by_title = {titles[keyword]: column for keyword, (_, column) in found.items()}
    by_title = dict(zip(by_title, aligned_columns(by_title), strict=True))
    coded = {key: encode(titles[key], by_title[titles[key]], tidy=True) for key in labels}
    values = {key: as_floats(titles[key], by_title[titles[key]]) for key in numbers}
    empty = {key: column.codes < 0 for key, column in coded.items()}
    empty |= {key: np.isnan(column) for key, column in values.items()}
    if len({len(column) for column in empty.values()}) > 1:
        lengths = {found[key][0]: len(column) for key, column in empty.items()}
        raise ValueError(f"the columns of {name} have the lengths {lengths}; make them equal")
    kept = ~np.logical_and.reduce(list(empty.values()))
    for key in labels:
        if (holes := empty[key] & kept).any():
            raise ValueError(
                f"{titles[key]} is empty in row {holes.argmax()}; fill it in, or drop the row"
            )
    if not kept.all():
        coded = {key: Encoded(column.labels, column.codes[kept]) for key, column in coded.items()}
        values = {key: column[kept] for key, column in values.items()}
    return LongTable(coded, values, {keyword: header for keyword, (header, _) in found.items()})
