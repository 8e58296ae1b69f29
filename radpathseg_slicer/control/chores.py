"""A panel's work on the scene that takes more than one tick."""

from collections.abc import Callable
from typing import Any

from radpathseg.steps import Steps, Work


class Chores(dict[str, tuple[Steps[Any], Callable[[Any], None]]]):
    """By name; the newest gets the turns. Removing one abandons it."""

    has_begun = False

    def begin(
        self, name: str, work: Work[Any], then: Callable[[Any], None] = lambda result: None
    ) -> None:
        """Work now and over the next ticks, in place of any earlier work of that name."""
        self.pop(name, None)
        self.has_begun = True
        self._advance(name, Steps(work), then)

    def tick(self) -> None:
        """One that was begun since the last tick has had this tick's turn."""
        if self and not self.has_begun:
            name, chore = self.popitem()
            self._advance(name, *chore)
        self.has_begun = False

    def _advance(self, name: str, steps: Steps[Any], then: Callable[[Any], None]) -> None:
        if steps.advance():
            then(steps.result)
        else:
            self[name] = steps, then
