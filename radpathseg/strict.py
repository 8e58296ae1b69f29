"""Reads and writes the dataclasses that are stored as JSON or TOML."""

import json
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, cast

from radpathseg.errors import RadPathSegError

MAX_TEXT_BYTES = 20_000_000


class Strict:
    """Tells pydantic to refuse unknown fields and NaN, without importing it."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "allow_inf_nan": False}


def require(condition: object, message: str) -> None:
    """Check a value on construction; the reader adds the file's name to the message."""
    if not condition:
        raise ValueError(message)


def parse[T](kind: type[T], data: object, source: object) -> T:
    """Build a `kind` from plain data, or say what is wrong with `source`."""
    from pydantic import ValidationError

    try:
        return _adapter(cast(Any, kind)).validate_python(data)
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, e['loc']))}: {e['msg'].removeprefix('Value error, ')}".lstrip(": ")
            for e in error.errors()[:5]
        )
        raise RadPathSegError(
            f"{source} is not valid. Correct this: {'; '.join(faults)}."
        ) from None


def read_bytes(path: Path) -> bytes:
    """The content of a description, recipe or list."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise RadPathSegError(
                f"{path} is over {MAX_TEXT_BYTES // 10**6} MB. Check that it is the right file."
            )
        return path.read_bytes()
    except OSError as error:
        raise RadPathSegError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def read_json(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise RadPathSegError(
            f"{path} is not valid JSON in UTF-8: {error}. Correct it, or restore a copy."
        ) from None
    if not isinstance(data, dict):
        raise RadPathSegError(f"{path} holds no JSON object. Check that it is the right file.")
    return data


def to_json(value: Any) -> str:
    return json.dumps(asdict(value), indent=1, ensure_ascii=False) + "\n"


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
