"""Writing a file so that a crash leaves the old or the new one whole."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path


def replace_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: the folder {target.parent} does not exist")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    # The rename itself survives a power cut only once its folder is flushed. Windows and some
    # network file systems cannot do that, and the file is already in place.
    with contextlib.suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
