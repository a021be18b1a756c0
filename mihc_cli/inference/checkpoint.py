"""What is kept of one job on one slide: finished tiles while it runs, and a summary afterwards."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from mihc_cli.files import replacing

VERSION = 1


def recipe_key(*ingredients: object) -> str:
    """Return a name that changes when any of the things that decide a result does."""
    return hashlib.sha256(repr((VERSION, *ingredients)).encode()).hexdigest()[:16]


def file_stamp(path: Path) -> list[int] | None:
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.is_file() else None


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    key: str

    @property
    def _unfinished(self) -> Path:
        return self.folder / f"unfinished-v{VERSION}-{self.key}"

    def _path(self, name: Iterable[int]) -> Path:
        return self._unfinished / f"{'_'.join(map(str, name))}.npz"

    @contextmanager
    def staging(self, output: Path) -> Iterator[Path]:
        """Yield where to write `output`, so that the gigabytes a killed run leaves go when a later one finishes."""
        yield self._unfinished / output.name
        (self._unfinished / output.name).replace(output)

    def has(self, name: Iterable[int]) -> bool:
        return self._path(name).is_file()

    def save(self, name: Iterable[int], arrays: dict[str, Any]) -> None:
        with replacing(self._path(name)) as temporary:
            np.savez(temporary, **arrays)

    def load(self, name: Iterable[int], only: str | None = None) -> dict[str, np.ndarray]:
        with np.load(self._path(name)) as stored:
            return {only: stored[only]} if only else dict(stored)

    def finish(self, summary: dict[str, Any], outputs: list[Path]) -> None:
        stamps = {path.name: file_stamp(path) for path in outputs}
        with replacing(self.folder / "finished.json") as temporary:
            temporary.write_bytes(orjson.dumps({"version": VERSION, "key": self.key, "outputs": stamps, **summary}))
        for unfinished in self.folder.glob("unfinished-*"):
            shutil.rmtree(unfinished)

    def _record(self) -> dict[str, Any]:
        try:
            return orjson.loads((self.folder / "finished.json").read_bytes())
        except (FileNotFoundError, orjson.JSONDecodeError):
            return {}

    def wrote(self, output: Path) -> bool:
        """Tell whether the file is as the last finished run left it, whatever that run's recipe."""
        return output.is_file() and self._record().get("outputs", {}).get(output.name) == file_stamp(output)

    def finished(self, outputs: list[Path]) -> dict[str, Any] | None:
        """Return the summary of a run with this recipe whose outputs are still there."""
        record = self._record()
        return record if record.get("key") == self.key and all(map(self.wrote, outputs)) else None
