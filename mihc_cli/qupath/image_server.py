"""Pixels through QuPath's own image server, for formats such as VSI that no Python reader takes."""

import base64
import json
import threading
from functools import lru_cache
from typing import Any

import numpy as np

from mihc_cli.qupath import java
from mihc_cli.qupath.image_source import Builder
from mihc_cli.slides.reader import Level, NotBrightfieldError, Reader, microscope_mpp, require_one_plane

BLOCK = 1024
_one_call_at_a_time = threading.Lock()


class QuPathReader(Reader):
    """`builder` is as in a project. With only a `uri` in it, QuPath chooses how to open the file."""

    def __init__(self, name: str, builder: Builder) -> None:
        self._builder = json.dumps(builder)
        stated = self._ask("describe")
        if not stated["is_rgb"]:
            raise NotBrightfieldError(f"{name} is a greyscale or fluorescence image, not 8-bit colour brightfield.")
        require_one_plane(name, stated["planes"])
        self.levels = [Level(width, height, downsample, BLOCK, BLOCK) for width, height, downsample in stated["levels"]]
        self.mpp = microscope_mpp(*stated["mpp"])

    def _ask(self, function: str, **arguments: Any) -> Any:
        with _one_call_at_a_time:
            return java.call("extension", module=__name__, name=function, builder=self._builder, **arguments)

    def block(self, level: int, column: int, row: int) -> np.ndarray:
        grid = self.levels[level]
        x, y = column * BLOCK, row * BLOCK
        width, height = min(BLOCK, grid.width - x), min(BLOCK, grid.height - y)
        window = [round(edge * grid.downsample) for edge in (x, y, width, height)]
        answer = self._ask("read", downsample=grid.downsample, window=window)
        bgra = np.frombuffer(base64.b64decode(answer["pixels"]), np.uint8).reshape(-1, answer["width"], 4)
        # QuPath rounds the size of what it returns, which at the slide's edge can be a pixel short.
        short = (0, max(0, height - bgra.shape[0])), (0, max(0, width - bgra.shape[1])), (0, 0)
        return np.pad(bgra[..., [2, 1, 0, 3]], short, "edge")


# The functions below run in the Java process.


@lru_cache(1)
def _server(builder: str) -> Any:
    from paquo.java import URI, GsonTools, JClass

    stored = json.loads(builder)
    if "builderType" not in stored:
        return JClass("qupath.lib.images.servers.ImageServers").buildServer(URI(stored["uri"]))
    builder_class = JClass("qupath.lib.images.servers.ImageServerBuilder.ServerBuilder")
    return GsonTools.getInstance().fromJson(builder, builder_class.class_).build()


def describe(builder: str) -> dict[str, Any]:
    server = _server(builder)
    calibration = server.getPixelCalibration()
    return {
        "is_rgb": bool(server.isRGB()),
        "planes": {"Z": int(server.nZSlices()), "T": int(server.nTimepoints())},
        "levels": [
            (int(level.getWidth()), int(level.getHeight()), float(level.getDownsample()))
            for level in server.getMetadata().getLevels()
        ],
        "mpp": (float(calibration.getPixelWidthMicrons()), float(calibration.getPixelHeightMicrons())),
    }


def read(builder: str, downsample: float, window: list[int]) -> dict[str, Any]:
    picture = _server(builder).readRegion(downsample, *window)
    width, height = int(picture.getWidth()), int(picture.getHeight())
    argb = np.asarray(picture.getRGB(0, 0, width, height, None, 0, width), "<i4")
    return {"width": width, "pixels": base64.b64encode(argb.tobytes()).decode()}
