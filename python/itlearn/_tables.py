"""Reading named columns out of data frames and dicts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def named_columns(table: object) -> list[tuple[Any, Any]] | None:
    """The names and columns of a data frame or a dict, or None for anything else."""
    if isinstance(table, Mapping):
        return list(table.items())
    if not hasattr(table, "columns"):
        return None
    import narwhals.stable.v2 as nw
    from narwhals.exceptions import DuplicateError

    try:
        frame = nw.from_native(table, eager_only=True)  # type: ignore[call-overload]
    except DuplicateError as error:
        raise ValueError(f"the table repeats a column name; rename one. {error}") from None
    return [(column.name, column.to_numpy()) for column in frame.iter_columns()]
