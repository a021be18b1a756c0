"""Calls into an installed QuPath, which paquo finds and starts.

Java runs in a child process: inside ours it would take over Ctrl-C, break forking and hold its memory to the end.
"""

import atexit
import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from mihc_cli.errors import MihcError

QUPATH_VARIABLE = "PAQUO_QUPATH_DIR"


def find_qupath() -> Path | None:
    """Return the folder of QuPath's jars, as paquo finds it. Setting PAQUO_QUPATH_DIR to `none` turns QuPath off."""
    return _find_qupath(os.environ.get(QUPATH_VARIABLE, ""))


@cache
def _find_qupath(chosen: str) -> Path | None:
    if chosen.lower() == "none":
        return None
    from paquo import _config, jpype_backend

    options = _config.to_kwargs(_config.settings)
    options["qupath_search_dirs"] = _search_folders()
    options["qupath_dir"] = chosen or options["qupath_dir"]
    try:
        return jpype_backend.find_qupath(**options).app_dir
    except ValueError:
        return None
    except FileNotFoundError as error:
        raise MihcError(f"{options['qupath_dir']} is not a QuPath installation. Correct {QUPATH_VARIABLE}.") from error


def _search_folders() -> list[str]:
    """paquo lists `~/AppData/Local` and other folders in the user's home, but never expands the `~`."""
    from paquo import settings

    listed = settings.qupath_search_dirs
    folders = [listed] if isinstance(listed, str) else listed
    return [os.path.expanduser(folder) for folder in folders]  # noqa: PTH111 - Path's raises for a user with no home


class _Worker:
    def __init__(self) -> None:
        environment = os.environ | {"PAQUO_QUPATH_SEARCH_DIRS": f"@json {json.dumps(_search_folders())}"}
        # In the C locale of cluster jobs Python turns to UTF-8, while Java cannot open a path with an accent.
        if sys.flags.utf8_mode and sys.platform == "linux":
            environment["LC_ALL"] = "C.UTF-8"
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "mihc_cli.qupath.java_worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=environment,
        )

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        if not (reply := self.process.stdout.readline()):
            raise BrokenPipeError
        return json.loads(reply)

    def stop(self) -> str:
        """Return the last line that it logged."""
        self.process.kill()
        self.process.communicate()
        with self.log:
            self.log.seek(0)
            return self.log.read().decode(errors="replace").strip().rpartition("\n")[2]


_workers: dict[Path | None, _Worker] = {}


def call(function: str, **arguments: Any) -> Any:
    """Run a function of `java_worker`. Java starts on the first call and serves the later ones."""
    qupath = find_qupath()
    if qupath not in _workers:
        _workers[qupath] = _Worker()
    try:
        reply = _workers[qupath].ask({"function": function, "arguments": arguments})
    except BaseException as error:
        last_words = _workers.pop(qupath).stop()
        if not isinstance(error, OSError):
            raise
        raise MihcError(
            f"QuPath's Java at {qupath} stopped ({last_words}). Set {QUPATH_VARIABLE}=none to work without it."
        ) from error
    if "error" in reply:
        raise MihcError(reply["error"])
    return reply["result"]


@atexit.register
def stop() -> None:
    while _workers:
        _workers.popitem()[1].stop()
