"""How long work reports on itself."""

import re
from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Takes the stage's name and the share of the whole that is done. May raise `Cancelled`."""


def silent(stage: str, done: float) -> None:
    """For callers that want no report."""


def stage_kind(stage: str) -> str:
    """Equal for "tile 1 of 8" and "tile 2 of 8"."""
    return re.sub(r"\d+", "", stage)


def part(progress: Progress, start: float, end: float, prefix: str = "") -> Progress:
    """The report of a step that makes up the shares from `start` to `end`."""
    return lambda stage, done: progress(prefix + stage, start + (end - start) * done)
