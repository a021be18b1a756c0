"""Files as other systems name and encode them, and writing that an interruption never leaves half done."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from bs4.dammit import UnicodeDammit

from mihc_cli.errors import MihcError


def name_key(name: str) -> str:
    """Windows and macOS ignore case, and macOS may store an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).casefold()


def decoded(content: bytes) -> str:
    """Return text saved as UTF-8, as UTF-16 with its mark, or else in the Western code page of Windows."""
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def require_size(path: Path, limit: int, advice: str, unpacked: int | None = None) -> None:
    """Refuse a file that would be read whole, if it or its `unpacked` content has more than `limit` bytes."""
    if (path.stat().st_size if unpacked is None else unpacked) > limit:
        raise MihcError(f"{path} holds more than the limit of {limit // 10**6:,} MB. {advice}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def unused_path(path: Path) -> Path:
    """Return the path, numbered if something is already there."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(each for each in numbered if not each.exists()) if path.exists() else path
