"""Writing a file so that a failure leaves what was there before."""

import os
import secrets
import shutil
from collections.abc import Collection
from pathlib import Path

from bayeskit.errors import ModelError


def writable(path: str | os.PathLike[str], suffixes: Collection[str]) -> Path:
    """Check a result's destination, so that a mistake in it is found before the work is done."""
    path = Path(path)
    if path.suffix.lower() not in suffixes:
        raise ModelError(f"Cannot save {path.name!r}: the name must end in {', '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise ModelError(f"Cannot save {path.name!r}: there is no folder {str(path.parent)!r}. Create it first.")
    return path


def write_atomically(path: Path, content: bytes) -> None:
    destination = path.resolve()
    draft = destination.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if destination.is_file():
            shutil.copymode(destination, draft)
        draft.replace(destination)
    except OSError as error:
        raise ModelError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)
