"""What crosses between Slicer and its worker.

Short messages go through the worker's pipes, one JSON object to a line. Arguments and results,
voxels included, go through two private files that have no name once both sides hold them.
"""

import dataclasses
import json
import mmap
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, BinaryIO

KINDS = ("ready", "run", "cancel", "progress", "done", "failed", "cancelled")
PIECE_BYTES = 2**22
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


def put(file: BinaryIO, value: object) -> None:
    for _ in putting(file, value):
        pass


def putting(file: BinaryIO, value: object) -> Iterator[None]:
    """Writes a piece for each step. Arrays are not copied, so they must not change meanwhile."""
    parts: list[Any] = []
    pickle.dump(value, SimpleNamespace(write=parts.append), protocol=5)
    file.seek(0)
    for part in (pickle.PickleBuffer(part).raw() for part in parts):
        for start in range(0, len(part), PIECE_BYTES):
            file.write(part[start : start + PIECE_BYTES])
            yield
    file.flush()


def take(file: BinaryIO) -> Any:
    """Read the value, and leave the file empty."""
    try:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return _DataOnly(mapped).load()
    finally:
        file.truncate(0)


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
