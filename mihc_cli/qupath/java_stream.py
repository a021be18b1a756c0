"""Reads Java's serialisation format as plain data, and passes quickly over objects that are not wanted.

A slide's million detections share a few layouts that differ only in values and array lengths. The first of each
layout is parsed and turned into patterns; the rest are stepped over by matching those.
"""

import re
import struct
from array import array
from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

MAGIC = b"\xac\xed\x00\x05"
NULL, REFERENCE, CLASS_DESCRIPTION, OBJECT, STRING, ARRAY, CLASS, BLOCK, END_OF_BLOCKS = range(0x70, 0x79)
LONG_BLOCK, LONG_STRING, ENUM = 0x7A, 0x7C, 0x7E
FIRST_HANDLE = 0x7E0000
WRITES_ITSELF, EXTERNALIZABLE = 0x01, 0x04
PRIMITIVES = {java: struct.Struct(f">{code}") for java, code in zip("BCDFIJSZ", "bHdfiqh?", strict=True)}
LIKELY_ROW = 8  # objects in a row that are equally long, from which a pattern for them all is worth compiling
MAX_LAYOUTS = 32  # for each class; every miss tries them all


@dataclass(eq=False)
class JavaClass:
    name: str
    flags: int = 0
    fields: list[tuple[str, str]] = field(default_factory=list)  # name and type letter
    lineage: list["JavaClass"] = field(default_factory=list)  # from the top superclass down to this one


@dataclass(eq=False)
class JavaObject:
    """`written` is what the class wrote besides its fields: objects, with `bytes` for each run of primitives."""

    java_class: JavaClass
    fields: dict[str, Any] = field(default_factory=dict)
    written: list[Any] = field(default_factory=list)

    @property
    def written_objects(self) -> list[Any]:
        return [item for item in self.written if not isinstance(item, bytes)]


@dataclass(frozen=True)
class Layout:
    """Each step is a pattern that ends in a length, and the width of the items which that length counts."""

    steps: tuple[tuple[re.Pattern[bytes], int], ...]
    ending: re.Pattern[bytes]
    handles: int

    def end_of_match(self, data: bytes, position: int) -> int | None:
        for pattern, width in self.steps:
            if not (match := pattern.match(data, position)):
                return None
            position = match.end() + int.from_bytes(match[1]) * width
        return match.end() if (match := self.ending.match(data, position)) else None

    def lengths(self, data: bytes, position: int) -> Iterator[bytes]:
        """Yield the lengths that an object of this layout states."""
        for pattern, width in self.steps:
            match = pattern.match(data, position)
            assert match
            position = match.end() + int.from_bytes(match[1]) * width
            yield match[1]


@lru_cache
def _repetition(layout: Layout, lengths: tuple[bytes, ...]) -> re.Pattern[bytes]:
    """Match any number of objects that have the layout and these very lengths."""
    pattern = b""
    for (step, width), length in zip(layout.steps, lengths, strict=True):
        before = step.pattern.removesuffix(b"(.{%d})" % len(length))
        pattern += b"%s%s.{%d}" % (before, re.escape(length), int.from_bytes(length) * width)
    return re.compile(b"(?:%s%s)*+" % (pattern, layout.ending.pattern), re.DOTALL)


class Skipped(NamedTuple):
    """Objects in a row that were stepped over. Each has the same layout, `size` bytes and `handles` handles."""

    position: int
    handle: int
    size: int
    handles: int
    objects: int


class _Found(Exception):
    """Carries an object out of the parser from any depth."""


class JavaStream:
    """Iterate for the stream's top-level contents. Malformed data raises ValueError.

    Objects of the `unwanted` classes may be missing from `JavaObject.written`, unless they hold others of their
    family. Strings and enums come as `str`, arrays of primitives as numpy arrays.
    """

    def __init__(self, data: bytes, unwanted: Collection[str] = ()) -> None:
        self._data = data
        self._unwanted = unwanted
        self._position = len(MAGIC)
        self._by_handle: dict[int, Any] = {}
        self._next_handle = FIRST_HANDLE
        self._layouts: dict[bytes, list[Layout]] = {}  # by an object's first six bytes, which name its class
        self._skipped_handles = array("q")
        self._skipped = array("q")  # the fields of one `Skipped` after another
        self._trace: list[bytes | int] | None = None  # patterns and item widths of the object being learned
        self._traced_family: JavaClass | None = None
        self._sought: str | None = None

    def __iter__(self) -> Iterator[Any]:
        if not self._data.startswith(MAGIC):
            raise ValueError("it is not a Java object stream")
        while self._position < len(self._data):
            yield self._content()

    def first(self, class_name: str) -> JavaObject | None:
        """Read only as far as the first object of a class."""
        self._sought = class_name
        try:
            list(self)
        except _Found as found:
            return found.args[0]
        return None

    def skipped(self) -> Iterator[Skipped]:
        return map(self._skipped_at, range(len(self._skipped_handles)))

    def _skipped_at(self, index: int) -> Skipped:
        width = len(Skipped._fields)
        return Skipped(*self._skipped[index * width : (index + 1) * width])

    def _take(self, size: int) -> bytes:
        taken = self._data[self._position : self._position + size]
        if len(taken) < size:
            raise ValueError("it ends early")
        self._position += size
        return taken

    def _structure(self, size: int) -> int:
        """Read a number that decides what follows it."""
        taken = self._take(size)
        if self._trace is not None:
            self._trace.append(re.escape(taken))
        return int.from_bytes(taken)

    def _value(self, size: int) -> bytes:
        if self._trace is not None:
            self._trace.append(b".{%d}" % size)
        return self._take(size)

    def _counted(self, length_size: int, width: int = 1) -> bytes:
        if self._trace is not None:
            self._trace += [b"(.{%d})" % length_size, width]
        return self._take(int.from_bytes(self._take(length_size)) * width)

    def _text(self, length_size: int = 2) -> str:
        # Java's UTF-8 spells NUL in two bytes and encodes each half of a surrogate pair by itself.
        halves = self._counted(length_size).replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
        return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _reserve(self) -> int:
        self._by_handle[self._next_handle] = None
        self._next_handle += 1
        return self._next_handle - 1

    def _remember(self, value: Any) -> Any:
        self._by_handle[self._reserve()] = value
        return value

    def _content(self) -> Any:
        code = self._structure(1)
        if code == NULL:
            return None
        if code == REFERENCE:
            return self.referenced(int.from_bytes(self._value(4)))
        if code == OBJECT:
            return self._object()
        if code in (STRING, LONG_STRING):
            return self._remember(self._text(2 if code == STRING else 8))
        if code in (BLOCK, LONG_BLOCK):
            return self._value(self._structure(1 if code == BLOCK else 4))
        if code == ARRAY:
            return self._array()
        if code == CLASS:
            return self._remember(self._class())
        if code == ENUM:
            self._class()
            handle = self._reserve()
            self._by_handle[handle] = self._content()
            return self._by_handle[handle]
        raise ValueError(f"byte {self._position - 1} is not understood")

    def referenced(self, handle: int) -> Any:
        if handle not in self._by_handle and (index := bisect_right(self._skipped_handles, handle)):
            # Rare: an annotation made from a detection can share its outline. Go back and parse that detection.
            resume = self._position, self._next_handle, self._trace, self._layouts, self._unwanted
            row = self._skipped_at(index - 1)
            before = min((handle - row.handle) // row.handles, row.objects - 1)
            self._position, self._next_handle = row.position + before * row.size, row.handle + before * row.handles
            self._trace, self._layouts, self._unwanted = None, {}, ()
            self._content()
            self._position, self._next_handle, self._trace, self._layouts, self._unwanted = resume
        if handle not in self._by_handle:
            raise ValueError(f"byte {self._position - 4} refers to nothing")
        return self._by_handle[handle]

    def _class(self) -> JavaClass:
        code = self._structure(1)
        if code == REFERENCE and isinstance(known := self.referenced(self._structure(4)), JavaClass) and known.lineage:
            return known
        if code != CLASS_DESCRIPTION:
            raise ValueError(f"no class is described near byte {self._position}")
        self._trace = None  # a class is described once, so this layout cannot recur
        described = self._remember(JavaClass(self._text()))
        self._take(8)  # serialVersionUID
        described.flags = self._structure(1)
        for _ in range(self._structure(2)):
            letter = chr(self._structure(1))
            described.fields.append((self._text(), letter))
            if letter not in PRIMITIVES:
                self._content()  # the name of the field's type
        self._written()
        described.lineage = [*([] if self._passes(NULL) else self._class().lineage), described]
        return described

    def _passes(self, code: int) -> bool:
        return self._data[self._position : self._position + 1] == bytes([code]) and self._structure(1) == code

    def _array(self) -> Any:
        primitive = PRIMITIVES.get(self._class().name[1:2])
        if primitive:
            return self._remember(np.frombuffer(self._counted(4, primitive.size), primitive.format))
        items: list[Any] = self._remember([])
        items.extend(self._content() for _ in range(self._structure(4)))
        return items

    def _object(self) -> JavaObject:
        start, first_handle = self._position - 1, self._next_handle
        java_class = self._class()
        if java_class.lineage[0] is self._traced_family:
            self._trace = None  # an object with children cannot be skipped: they may be wanted
        learning = java_class.name in self._unwanted and self._data[start + 1] == REFERENCE
        if learning:
            self._trace, self._traced_family = [re.escape(self._data[start : self._position])], java_class.lineage[0]
        instance = self._remember(JavaObject(java_class))
        if java_class.flags & EXTERNALIZABLE:
            instance.written = self._written()
        else:
            for ancestor in java_class.lineage:
                instance.fields.update((name, self._field(letter)) for name, letter in ancestor.fields)
                if ancestor.flags & WRITES_ITSELF:
                    instance.written += self._written()
        if learning:
            self._learn(self._data[start : start + 6], self._next_handle - first_handle)
        if java_class.name == self._sought:
            raise _Found(instance)
        return instance

    def _field(self, letter: str) -> Any:
        primitive = PRIMITIVES.get(letter)
        return primitive.unpack(self._value(primitive.size))[0] if primitive else self._content()

    def _written(self) -> list[Any]:
        items: list[Any] = []
        while True:
            self._skip_unwanted()
            if self._passes(END_OF_BLOCKS):
                return items
            items.append(self._content())

    def _learn(self, prefix: bytes, handles: int) -> None:
        trace, self._trace = self._trace, None
        layouts = self._layouts.setdefault(prefix, [])
        if trace is None or len(layouts) == MAX_LAYOUTS:
            return
        steps, pattern = [], b""
        for piece in trace:
            if isinstance(piece, bytes):
                pattern += piece
            else:
                steps.append((re.compile(pattern, re.DOTALL), piece))
                pattern = b""
        layouts.append(Layout(tuple(steps), re.compile(pattern, re.DOTALL), handles))

    def _skip_unwanted(self) -> None:
        data = self._data
        while layouts := self._layouts.get(data[self._position : self._position + 6]):
            for layout in layouts:
                if end := layout.end_of_match(data, self._position):
                    break
            else:
                return
            if layout is not layouts[0]:
                layouts.remove(layout)
                layouts.insert(0, layout)
            start, size = self._position, end - self._position
            if data[start : start + LIKELY_ROW * size : size] == bytes([OBJECT]) * LIKELY_ROW:
                row = _repetition(layout, tuple(layout.lengths(data, start))).match(data, start)
                end = row.end() if row else end
            objects = (end - start) // size
            self._skipped_handles.append(self._next_handle)
            self._skipped.extend((start, self._next_handle, size, layout.handles, objects))
            self._position, self._trace = end, None
            self._next_handle += objects * layout.handles
