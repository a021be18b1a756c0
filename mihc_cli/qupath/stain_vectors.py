"""QuPath's stain vectors, from an image's data or from the line that its Workflow tab gives."""

import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mihc_cli.qupath import qpdata
from mihc_cli.qupath.java_stream import JavaStream
from mihc_cli.stains.typed_text import PLAIN

SETTING = re.compile(r'"(Name|Stain \d|Values \d)"\s*:\s*"([^"]*)"')
NAMED_NUMBERS = re.compile(r"^([^:=\n]+)[:=]([-+\d.,;eE()\[\] \t]+)$", re.MULTILINE)
NOT_STAINS = ("residual", "background")


class StainVector(NamedTuple):
    name: str
    direction: np.ndarray  # optical density in R, G and B, of any length
    is_default: bool  # as QuPath sets it for an image type, and so not measured


def read_stain_vectors(data_path: Path) -> list[StainVector]:
    if not qpdata.is_saved(data_path):
        return []
    with data_path.open("rb") as file, qpdata.reading(data_path):
        *_, stains = islice(JavaStream(file.read(qpdata.HEAD_BYTES)), 5)
        return parse_stain_vectors(stains.written_objects[0]) if stains else []


def parse_stain_vectors(text: str) -> list[StainVector]:
    """Read `setColorDeconvolutionStains` lines, or lines such as `DAB: 0.27 0.57 0.78`. Faults raise ValueError."""
    text = text.translate(PLAIN).replace('\\"', '"')
    found, latest = [], {"Name": ""}
    for key, value in SETTING.findall(text):
        latest[key] = value
        if key.startswith("Values"):
            found.append((latest.get(key.replace("Values", "Stain"), ""), value, latest["Name"].endswith(" default")))
    found = found or [(name, numbers, False) for name, numbers in NAMED_NUMBERS.findall(text)]
    vectors = [
        StainVector(name.strip(), _direction(name, numbers), is_default)
        for name, numbers, is_default in found
        if name.strip() and name.strip().casefold() not in NOT_STAINS
    ]
    if not vectors:
        raise ValueError("it holds no stain vectors")
    return vectors


def _direction(name: str, text: str) -> np.ndarray:
    numbers = re.findall(r"-?\d+(?:[.,]\d+)?" if "." not in text else r"-?\d*\.?\d+(?:[eE]-?\d+)?", text)
    direction = np.array([float(number.replace(",", ".")) for number in numbers])  # old versions use decimal commas
    if len(direction) != 3 or not 0 < direction.max() <= 1.5:
        raise ValueError(f"the vector of {name.strip()} is not three numbers from 0 to 1")
    return direction.clip(0)
