"""Long work in Slicer's process, done a little at each tick so that the window stays alive."""

import time
from collections.abc import Callable, Generator

type Work[T] = Generator[None, None, T]
"""Yields wherever it can be left for a while, and returns its result."""
TURN_SECONDS = 0.03


class Steps[T]:
    result: T

    def __init__(self, work: Work[T]) -> None:
        self.work = work

    def advance(self) -> bool:
        """Work for one turn. Returns whether the result is there."""
        deadline = time.monotonic() + TURN_SECONDS
        try:
            next(self.work)
            while time.monotonic() < deadline:
                next(self.work)
        except StopIteration as end:
            self.result = end.value
            return True
        return False


def unless[T](changed: Callable[[], bool], work: Work[T]) -> Work[T | None]:
    """Gives up, with None, where what the work reads has changed between two turns."""
    steps = Steps(work)
    while not steps.advance():
        yield
        if changed():
            return None
    return steps.result


def at_once[T](work: Work[T]) -> T:
    steps = Steps(work)
    while not steps.advance():
        pass
    return steps.result
