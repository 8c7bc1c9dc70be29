"""The ``progress=`` argument of long calls."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any, TypeAlias

Reporter: TypeAlias = Callable[[int, int | None], object]
Progress: TypeAlias = bool | Reporter | None

QUIET_SECONDS = 2.0


class Reporting:
    """A context that yields what the core should call with ``(done, total)``, if anything."""

    __slots__ = ("_bar", "_progress", "_started", "_unit")

    def __init__(self, progress: Progress, unit: str) -> None:
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise TypeError(
                f"progress is {progress!r}; give None, True, False or a function of (done, total)"
            )
        self._progress = progress
        self._unit = unit
        self._started = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Reporter | None:
        if callable(self._progress):
            return self._progress
        return None if self._progress is False else self._draw

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def _draw(self, done: int, total: int | None) -> None:
        if self._bar is None:
            waited = time.monotonic() - self._started >= QUIET_SECONDS
            if sys.stderr is None or not (self._progress or (waited and _someone_is_watching())):
                return
            from tqdm.auto import tqdm

            self._bar = tqdm(
                total=total,
                initial=done,
                unit=f" {self._unit}",
                unit_scale=True,
                leave=bool(self._progress),
            )
        self._bar.total = total
        self._bar.update(done - self._bar.n)


def _someone_is_watching() -> bool:
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, OSError, ValueError):
        # The stream is closed, or is an object that passes text to a log.
        return False
