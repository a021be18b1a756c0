import re
from pathlib import Path

import mihc_cli

ORDER = [
    "stains",
    "objects",
    "slides",
    "qupath",
    "networks",
    "inference",
    "analysis",
    "training",
    "translation",
    "workflows",
    "cli",
]


def test_folders_import_only_from_those_above_them():
    for rank, folder in enumerate(ORDER):
        for path in (Path(mihc_cli.__file__).parent / folder).glob("*.py"):
            imported = set(re.findall(r"(?:from|import) mihc_cli\.(\w+)", path.read_text(encoding="utf-8")))
            assert not imported & set(ORDER[rank + 1 :]), path
