"""What crosses between Slicer and its worker.

Short messages go through the worker's pipes, one JSON object to a line. Arguments and results,
voxels included, go through two private files that have no name once both sides hold them.
"""

import dataclasses
import io
import json
import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from radpathseg.steps import Work

Allocate = Callable[[int, np.dtype], np.ndarray]
"""Gives the memory for an array of so many values."""
KINDS = ("ready", "run", "cancel", "progress", "done", "failed", "cancelled")
PIECE_BYTES = 2**22
LENGTH_BYTES = 8
PLAIN_TYPES = {
    "builtins": {"slice"},
    "pathlib": {"PosixPath", "WindowsPath"},
    "pathlib._local": {"PosixPath", "WindowsPath"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
}


class ProtocolError(Exception):
    """The other side sent what it should not."""


@dataclass(frozen=True)
class Message:
    kind: str
    text: str = ""
    done: float = 0.0
    data: Any = None

    def encode(self) -> bytes:
        return json.dumps(vars(self)).encode() + b"\n"

    @classmethod
    def decode(cls, line: bytes) -> "Message":
        try:
            message = cls(**json.loads(line))
        except (ValueError, TypeError, RecursionError):
            raise ProtocolError(f"not a message: {line[:80]!r}") from None
        if not (
            message.kind in KINDS
            and isinstance(message.text, str)
            and isinstance(message.done, int | float)
            and 0 <= message.done <= 1
        ):
            raise ProtocolError(f"not a message: {line[:80]!r}")
        return message


def putting(file: BinaryIO, value: object) -> Work[None]:
    """Writes the large arrays, the rest of the value, a list of those parts, and its length.

    Large arrays are not copied, so they must not change meanwhile.
    """
    parts: list[memoryview] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if memoryview(buffer).nbytes < PIECE_BYTES:
            return True
        parts.append(memoryview(buffer))
        return False

    parts.append(memoryview(pickle.dumps(value, protocol=5, buffer_callback=is_small)))
    index = json.dumps([(part.nbytes // part.itemsize, part.format) for part in parts]).encode()
    file.truncate(file.seek(0))
    for part in (pickle.PickleBuffer(part).raw() for part in parts):
        for start in range(0, len(part), PIECE_BYTES):
            file.write(part[start : start + PIECE_BYTES])
            yield
    file.write(index + len(index).to_bytes(LENGTH_BYTES))
    file.flush()


def taking(file: BinaryIO, allocate: Allocate = np.empty) -> Work[Any]:
    """Reads the value from the file's end, and gives each piece's space back as it goes."""
    length = int.from_bytes(_popped(file, np.empty(LENGTH_BYTES, np.uint8)))
    index = json.loads(_popped(file, np.empty(length, np.uint8)).tobytes())
    *arrays, rest = (allocate(count, np.dtype(kind)).view(np.uint8) for count, kind in index)
    for part in reversed([*arrays, rest]):
        for start in reversed(range(0, len(part), PIECE_BYTES)):
            _popped(file, part[start : start + PIECE_BYTES])
            yield
    return _DataOnly(io.BytesIO(rest.data), buffers=arrays).load()


def _popped(file: Any, piece: np.ndarray) -> np.ndarray:
    start = file.seek(-len(piece), os.SEEK_END)
    file.readinto(piece)
    file.truncate(start)
    return piece


class _DataOnly(pickle.Unpickler):
    """Builds arrays and our dataclasses and nothing else, so no result can load torch in Slicer."""

    def find_class(self, module: str, name: str) -> Any:
        if name in PLAIN_TYPES.get(module, ()):
            return super().find_class(module, name)
        if module.startswith("radpathseg.") and name.isidentifier():
            found = super().find_class(module, name)
            if dataclasses.is_dataclass(found):
                return found
        raise ProtocolError(f"{module}.{name} is not plain data")
