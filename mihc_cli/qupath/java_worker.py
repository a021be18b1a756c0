"""The child process that holds Java. It answers each line of JSON on its input with one on its output.

Merging is written once, in `qupath_scripts/mihc`, and is run here by the Groovy that comes with QuPath.
"""

import json
import os
import sys
import threading
from functools import cached_property
from importlib import import_module
from queue import SimpleQueue
from typing import Any

from mihc_cli.qupath.groovy_library import class_loader


class QuPath:
    def __init__(self) -> None:
        from paquo import java  # starts Java

        self.java = java
        java.System.setOut(java.System.err)

    @cached_property
    def groovy(self) -> Any:
        return class_loader()

    def version(self) -> str:
        return str(self.java.qupath_version)

    def annotations(self, data: str, builder: dict[str, Any]) -> Any:
        objects = self._data_file(data, builder).read().getHierarchy().getFlattenedObjectList(None)
        return json.loads(str(self._script_class("Annotations").toJson(objects).toString()))

    def merge(self, data: str, builder: dict[str, Any], results: str) -> dict[str, Any]:
        report = self._script_class("FileMerge")(self._data_file(data, builder), self.java.File(results).toPath()).run()
        return {
            "remarks": [str(remark) for remark in report.getRemarks()],
            "classes": {str(name): int(color) for name, color in report.getClasses().items()},
        }

    def extension(self, module: str, name: str, **arguments: Any) -> Any:
        """Run a function of another module here, where it may import `paquo.java`."""
        return getattr(import_module(module), name)(**arguments)

    def _script_class(self, name: str) -> Any:
        return self.java.JClass(self.groovy.loadClass(f"mihc.{name}"))

    def _data_file(self, data: str, builder: dict[str, Any]) -> Any:
        # QuPath keeps one colour for each class name, the first it meets: one image's would be saved into the next.
        known_classes = self.java.PathClass.class_.getDeclaredField("existingClasses")
        known_classes.setAccessible(True)
        known_classes.get(None).clear()
        builder_class = self.java.JClass("qupath.lib.images.servers.ImageServerBuilder.ServerBuilder")
        java_builder = self.java.GsonTools.getInstance().fromJson(json.dumps(builder), builder_class.class_)
        return self._script_class("DataFile")(self.java.File(data).toPath(), java_builder)

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"result": getattr(self, request["function"])(**request["arguments"])}
        except self.java.JClass("java.lang.OutOfMemoryError"):
            return {
                "error": "Java ran out of memory. Allow it more, as with PAQUO_JAVA_OPTS=-Xmx16g, and run `mihc sync`."
            }
        except self.java.JClass("java.lang.Throwable") as error:
            if error.getClass().getSimpleName() == "MihcException":
                return {"error": str(error.getMessage())}
            cause = " ".join(str(error.toString()).split())
            fix = "Use QuPath 0.5 to 0.7, or set PAQUO_QUPATH_DIR=none to work without it."
            return {"error": f"QuPath {self.version()} failed ({cause}). {fix}"}


def _forward_input(requests: SimpleQueue[str]) -> None:
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)  # our parent is gone: do not write on without it


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # QuPath logs to standard output
    qupath = QuPath()
    requests: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_forward_input, args=(requests,), daemon=True).start()
    while True:
        print(json.dumps(qupath.answer(json.loads(requests.get()))), file=replies, flush=True)


if __name__ == "__main__":
    main()
