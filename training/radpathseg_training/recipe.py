"""Reads recipes: TOML files that lay settings over the automatic plan."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from radpathseg.errors import RadPathSegError
from radpathseg.strict import read_bytes

RECIPES = Path(__file__).with_name("recipes")
Settings = dict[str, Any]


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.rglob("*.toml") if path.parent.name != "parts")


def read_recipe(names: str, within: tuple[Path, ...] = ()) -> Settings:
    """`names` are bundled recipes or files, joined by "+"; later ones win."""
    settings: Settings = {}
    for name in [names] if Path(names).is_file() else names.split("+"):
        path = _find(name, within[-1].parent if within else Path())
        if path in within:
            raise RadPathSegError(f"The recipe {path} extends itself. Remove its 'extends'.")
        try:
            own = tomllib.loads(read_bytes(path).decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise RadPathSegError(
                f"{path} is not valid TOML in UTF-8: {error}. Correct it."
            ) from None
        if "extends" in own:
            own = merged(read_recipe(str(own.pop("extends")), (*within, path)), own)
        settings = merged(settings, own)
    return settings


def read_overrides(assignments: Sequence[str]) -> Settings:
    """Each is a line of TOML, such as `schedule.batch=4`."""
    settings: Settings = {}
    for assignment in assignments:
        try:
            settings = merged(settings, tomllib.loads(assignment))
        except (ValueError, RecursionError):
            raise RadPathSegError(
                f"'{assignment}' is not a setting. Write it as TOML, with text in quotes: "
                "schedule.batch=4 or schedule.optimiser='sgd'."
            ) from None
    return settings


def merged(base: Settings, over: Settings) -> Settings:
    """Tables merge key by key, except that a table with `replace = true` starts afresh."""
    result = dict(base)
    for key, value in over.items():
        below = result.get(key)
        if isinstance(value, dict) and isinstance(below, dict) and not value.get("replace"):
            value = merged(below, value)
        result[key] = value
    return result


def without_markers(settings: Settings) -> Settings:
    return {
        key: without_markers(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key != "replace"
    }


def _find(name: str, folder: Path) -> Path:
    bundled = {path.stem: path for path in RECIPES.rglob("*.toml")}
    path = bundled.get(name, folder / name)
    if not path.is_file():
        raise RadPathSegError(
            f"There is no recipe '{name}'. Give a TOML file, or one of {', '.join(recipe_names())}."
        )
    return path.resolve()
