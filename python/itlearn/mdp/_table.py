"""Reading a table with a row for each transition."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from itlearn._inputs import as_number, named_columns
from itlearn.mdp._adaptors import from_rows

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from itlearn._inputs import Floats, Integers

USUAL_HEADERS = {
    "state": ("state", "idstatefrom"),
    "action": ("action", "idaction"),
    "next_state": ("next_state", "idstateto"),
    "probability": ("probability",),
    "rewards": ("reward", "rewards"),
}


@dataclass(frozen=True)
class Table:
    states: list[Any]
    actions: list[Any]
    transitions: Any
    rewards: Floats | dict[str, Floats]
    allowed: NDArray[np.bool_]

    def initial_law(self, initial: Any) -> Any:
        if not hasattr(initial, "items"):
            return initial
        places, law = {state: place for place, state in enumerate(self.states)}, {}
        for state, probability in initial.items():
            if _tidy(state) not in places:
                raise ValueError(
                    f"initial names the state {state!r}, which is not among {self.states!r:.60}"
                )
            law[places[_tidy(state)]] = as_number(f"initial[{state!r}]", probability)
        return [law.get(place, 0.0) for place in range(len(places))]

    def with_labels(self, message: str) -> str:
        return _with_labels(message, self.states, self.actions)


def _with_labels(message: str, states: Sequence[Any], actions: Sequence[Any]) -> str:
    """Puts labels in place of the indices in a message about the model."""
    labels = {"state": states, "action": actions}
    hints: list[str] = []

    def name(match: re.Match[str]) -> str:
        known = labels[match[1]]
        label = known[int(match[2])]
        if isinstance(label, str) and _plain(label):
            twins = [other for other in known if other != label and _plain(other) == _plain(label)]
            hints.extend(f". Is {label!r} meant to be the same as {twin!r}?" for twin in twins)
        return f"{match[1]} {label!r}"

    message = re.sub(r"(state|action) (\d+)", name, re.sub(r", or be all zero.*", "", message))
    return message + "".join(hints[:1])


def _plain(header: Any) -> str:
    return re.sub(r"[\W_]", "", str(header)).casefold()


def _find(columns: list[tuple[Any, Any]], keyword: str, wanted: Any) -> tuple[Any, NDArray[Any]]:
    """The column with that header, or failing that, with one that differs only in its spelling."""
    for name in USUAL_HEADERS[keyword] if wanted is None else [wanted]:
        found = [
            column for column in columns if type(column[0]) is type(name) and column[0] == name
        ]
        found = found or [column for column in columns if _plain(column[0]) == _plain(name)]
        if len(found) > 1:
            raise ValueError(
                f"the columns {[header for header, _ in found]} all match {name!r}; "
                f"choose one with {keyword}="
            )
        if found:
            return found[0][0], _as_column(*found[0])
    headers = [header for header, _ in columns]
    hint = f"name the column with {keyword}="
    if len(headers) == 1 or sum(bool(re.match("Unnamed|_dup|$", str(x))) for x in headers) > 1:
        hint = "check the separator and the header row with which the table was read"
    name = USUAL_HEADERS[keyword][0] if wanted is None else wanted
    raise ValueError(f"the table has no column {name!r}, only {headers!r:.200}; {hint}")


def _as_column(header: Any, values: Any) -> NDArray[Any]:
    if isinstance(values, list | tuple):
        # NumPy would turn a mixed list into text, and a list of tuples into a matrix.
        return np.fromiter(values, dtype=object, count=len(values))
    column = np.asarray(values)
    if column.ndim != 1:
        raise ValueError(f"column {header!r} has shape {column.shape}; give one value for each row")
    return column


def _tidy(cell: Any) -> Any:
    """None for an empty cell. A blank row makes pandas read whole numbers as floats."""
    if isinstance(cell, np.generic) and not isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.item()
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip()) or None
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return None if type(cell).__name__ == "NAType" or cell != cell else cell


def _distinct(header: Any, column: NDArray[Any]) -> tuple[list[Any], Integers]:
    """The tidied values that a column takes, and the index of each row's."""
    if column.dtype.kind in "biufMm":
        values, codes = np.unique(column, return_inverse=True)
        cells = list(values) if column.dtype.kind in "Mm" else values.tolist()
        return cells if column.dtype.kind in "biu" else list(map(_tidy, cells)), codes
    rows = column.tolist()
    try:
        places = {cell: place for place, cell in enumerate(dict.fromkeys(rows))}
    except TypeError:
        raise TypeError(
            f"column {header!r} holds lists or arrays; use numbers, text or tuples"
        ) from None
    return list(map(_tidy, places)), np.fromiter(map(places.__getitem__, rows), np.int64, len(rows))


def _parsed(cell: Any) -> Any:
    """The number that a cell holds, perhaps as text, or None."""
    try:
        return _tidy(float(cell.replace("\N{MINUS SIGN}", "-") if isinstance(cell, str) else cell))
    except (TypeError, ValueError, OverflowError):
        return None


def _numbers(header: Any, column: NDArray[Any]) -> Floats:
    """NaN where a cell is empty."""
    if column.dtype.kind in "biuf":
        return column.astype(np.float64, copy=False)
    cells, codes = _distinct(header, column)
    numbers = list(map(_parsed, cells))
    for code, (cell, number) in enumerate(zip(cells, numbers, strict=True)):
        if number is None and cell is not None:
            remedy = "it must be a plain number"
            if isinstance(cell, str) and re.search(r"\d,\d", cell):
                remedy = "name the decimal or thousands mark when reading the table"
            row = np.argmax(codes == code)
            raise ValueError(f"column {header!r} has {cell!r:.60} in row {row}; {remedy}")
    return np.array(numbers, dtype=np.float64)[codes]


def _in_order(labels: list[Any]) -> list[Any]:
    """Sorted, by value if all are numbers held as text; as they came if they cannot be compared."""
    if all(isinstance(label, str) and _parsed(label) is not None for label in labels):
        return sorted(labels, key=lambda label: (_parsed(label), label))
    try:
        return sorted(labels)
    except TypeError:
        return labels


def _indexed(*columns: tuple[list[Any], Integers]) -> tuple[list[Any], list[Integers]]:
    """The labels that some columns share, and each column as indices into them."""
    cells = [column[0] for column in columns]
    kinds = {type(cell) for part in cells for cell in part}
    if str in kinds and kinds & {int, float}:
        # One stray word makes a reader keep a whole column as text, so that 1 and "1" both occur.
        numbers = {cell for part in cells for cell in part if type(cell) in (int, float)}
        cells = [
            [_parsed(x) if type(x) is str and _parsed(x) in numbers else x for x in part]
            for part in cells
        ]
    labels = _in_order(
        [x for x in dict.fromkeys(x for part in cells for x in part) if x is not None]
    )
    places = {label: place for place, label in enumerate(labels)} | {None: -1}
    lookups = [np.fromiter(map(places.__getitem__, part), np.int64, len(part)) for part in cells]
    return labels, [lookup[column[1]] for lookup, column in zip(lookups, columns, strict=True)]


def read_table(
    frame: Any, state: Any, action: Any, next_state: Any, probability: Any, rewards: Any
) -> Table:
    """Rows are counted from 0 in messages, as the frame counts them."""
    columns = named_columns(frame)
    if columns is None:
        raise TypeError(
            f"frame is {frame!r:.60}; give a pandas or Polars data frame, or a dict of columns"
        )
    several = np.iterable(rewards) and not isinstance(rewards, str)
    names = list(rewards) if several else [rewards]
    if not names or len(set(map(str, names))) < len(names):
        raise ValueError(f"rewards is {rewards!r:.60}; name one or more different columns")
    wanted = [("state", state), ("next_state", next_state), ("action", action)]
    wanted += [("probability", probability), *(("rewards", name) for name in names)]
    found = [_find(columns, *pair) for pair in wanted]
    if len({len(column) for _, column in found}) > 1:
        lengths = {header: len(column) for header, column in found}
        raise ValueError(f"the columns have the lengths {lengths}; make them equal")
    states, (starts, ends) = _indexed(_distinct(*found[0]), _distinct(*found[1]))
    actions, (choices,) = _indexed(_distinct(*found[2]))
    numbers = np.stack([_numbers(*column) for column in found[3:]])
    empty = np.vstack([starts < 0, ends < 0, choices < 0, np.isnan(numbers)])
    kept = ~empty.all(axis=0)
    if not kept.any():
        raise ValueError("the table has no rows; give one for each transition")
    if (holes := empty & kept).any():
        row, column = np.argwhere(holes.T)[0]
        raise ValueError(
            f"column {found[column][0]!r} is empty in row {row}; fill it in, or drop the row"
        )
    if not kept.all():
        starts, ends, choices, numbers = starts[kept], ends[kept], choices[kept], numbers[:, kept]
    shape, pairs = (len(states), len(actions)), starts * len(actions) + choices
    try:
        transitions, means, allowed = from_rows(shape, pairs, ends, numbers[0], numbers[1:])
    except ValueError as error:
        raise ValueError(_with_labels(str(error), states, actions)) from None
    named = dict(zip(map(str, names), means, strict=True))
    return Table(states, actions, transitions, named if several else means[0], allowed)
