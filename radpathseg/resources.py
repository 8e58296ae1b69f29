"""The files that ship with the package."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from radpathseg.labels import Label, name_key
from radpathseg.strict import parse, read_json

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds them inside the package; a checkout and a Slicer extension, beside it.
RESOURCES = next(p for p in (_PACKAGE / "Resources", _PACKAGE.parent / "Resources") if p.is_dir())


def named_label(value: int, name: str) -> Label:
    """A label with the colour and code of that name in our terminology, if it is there."""
    known = _terminology().get(name_key(name))
    return replace(known, value=value) if known else replace(Label.unnamed(value), name=name)


@cache
def _terminology() -> dict[str, Label]:
    path = RESOURCES / "terminology.json"
    return {
        name_key(name): parse(Label, {"value": 1, "name": name, **entry}, path)
        for name, entry in read_json(path).items()
    }
