"""Keeping a live experiment in a file."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Self

from itlearn.bandits._state import State

if TYPE_CHECKING:
    pass


class Saving(State):
    """The part of `Experiment` that reads and writes files."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, pending pulls included, replacing `path` atomically."""
        from itlearn._files import replace_atomically

        replace_atomically(path, self.__getstate__())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Resume a saved experiment. The file holds only data: nothing in it is executed."""
        with open(os.fspath(path), "rb") as file:
            content = file.read()
        experiment = cls.__new__(cls)
        try:
            experiment.__setstate__(content)
        except ValueError as error:
            raise ValueError(f"the file {os.fspath(path)!r} {error}") from None
        return experiment
