"""What the plots share: their axes, and labels that are never read as mathematics."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from matplotlib.axes import Axes

if TYPE_CHECKING:
    from collections.abc import Iterable

    from matplotlib.artist import Artist

T = TypeVar("T")

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
LONGEST_LABEL = 40


def canvas(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    return expect("ax", ax, Axes, "Matplotlib axes, or None")


def expect(name: str, value: object, kind: type[T], wanted: str) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{name} is {value!r:.60}; give {wanted}")
    return value


def label(name: object) -> str:
    """Long names lose their middle, since names often differ only at one end."""
    text, half = " ".join(str(name).split()), LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def legend(ax: Axes, entries: Iterable[tuple[Artist, object]], **placement: Any) -> None:
    artists, names = zip(*entries, strict=True)
    # Set afterwards, because Matplotlib leaves out labels that begin with an underscore.
    box = ax.legend(artists, ["-"] * len(names), fontsize="small", **placement)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=label(name), **PLAIN)
