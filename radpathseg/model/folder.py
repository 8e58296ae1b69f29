"""Finds model folders and reads their descriptions. Needs no torch."""

from dataclasses import dataclass
from pathlib import Path

from radpathseg.errors import RadPathSegError
from radpathseg.model.description import FORMAT_VERSION, Description
from radpathseg.resources import RESOURCES
from radpathseg.strict import parse, read_json

DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
BUNDLED = RESOURCES / "Models"


@dataclass(frozen=True)
class Model:
    folder: Path
    description: Description


def bundled_ids() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{DESCRIPTION_FILE}"))


def open_model(name: str | Path) -> Model:
    """A bundled model by its id, or the model in a folder.

    An id wins over a folder of the same name; write that one as `./name`.
    """
    folder = BUNDLED / name if name in bundled_ids() else Path(name).expanduser()
    if folder.name in (DESCRIPTION_FILE, WEIGHTS_FILE):
        folder = folder.parent
    path = folder / DESCRIPTION_FILE
    if not path.is_file():
        raise RadPathSegError(
            f"There is no model '{name}'. Choose one of {', '.join(bundled_ids())}, "
            f"or a folder that holds {DESCRIPTION_FILE} and {WEIGHTS_FILE}."
        )
    for file in (path, folder / WEIGHTS_FILE):
        if file.resolve().parent != folder.resolve():
            raise RadPathSegError(
                f"{file} is a link to a file outside the model's folder. Put the file itself there."
            )
    data = read_json(path)
    version = data.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise RadPathSegError(
            f"The model in {folder} has format {version}, and this RadPathSeg reads formats up "
            f"to {FORMAT_VERSION}. Update RadPathSeg."
        )
    return Model(folder.resolve(), parse(Description, data, path))
