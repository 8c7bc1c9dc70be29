"""Telling the libraries' containers apart, without importing a library that is not in use."""

from __future__ import annotations

import sys
from typing import Any

_COLUMNS = {
    "pandas": ("Series", "Index"),
    "polars": ("Series",),
    "pyarrow": ("Array", "ChunkedArray"),
}


def is_instance(value: object, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return any(isinstance(value, getattr(module, name, ())) for name in classes)


def has_index(value: object) -> bool:
    return is_instance(value, "pandas", "Series", "DataFrame")


def is_column(value: object, library: str) -> bool:
    """Whether this is a column of "pandas", "polars" or "pyarrow"."""
    if library == "pandas" and is_instance(value, "pandas.api.extensions", "ExtensionArray"):
        return True
    return is_instance(value, library, *_COLUMNS[library])


def is_frame(value: object) -> bool:
    # A pandas series exposes its labels as attributes, so look at the class and not the object.
    return hasattr(type(value), "columns")


def refuse_lazy(name: str, value: object) -> None:
    if hasattr(type(value), "collect"):
        raise TypeError(f"{name} is a lazy table; call its collect() first")


def frame_columns(name: str, frame: Any) -> list[tuple[Any, Any]]:
    """The headers and the columns of a data frame, each column in its library's own type."""
    refuse_lazy(name, frame)
    if is_instance(frame, "pandas", "DataFrame"):
        return list(frame.items())
    if is_instance(frame, "pyarrow", "Table", "RecordBatch"):
        return list(zip(frame.column_names, frame.columns, strict=True))
    import narwhals.stable.v2 as nw

    eager = nw.from_native(frame, eager_only=True, pass_through=True)
    if not isinstance(eager, nw.DataFrame):
        raise TypeError(
            f"{name} is a {type(frame).__name__}; collect it into a pandas, Polars or Arrow table"
        )
    return [(column.name, column.to_native()) for column in eager.iter_columns()]
