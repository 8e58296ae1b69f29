"""Shows progress on standard error."""

import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from radpathseg.progress import Progress, stage_kind

LOG_SECONDS = 30


class Pace:
    """Judges by the later half of the time so far: starting, or resuming, is far quicker."""

    def __init__(self) -> None:
        self.reports = deque([(0.0, 0.0)])

    def seconds_left(self, seconds: float, done: float) -> float | None:
        while len(self.reports) > 1 and self.reports[1][0] <= seconds / 2:
            self.reports.popleft()
        then, done_then = self.reports[0]
        if seconds > 1.01 * self.reports[-1][0]:
            self.reports.append((seconds, done))
        return (1 - done) * (seconds - then) / (done - done_then) if done > done_then else None


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar with the time left on a terminal. A log gets a line for each stage and half minute."""
    terminal = sys.stderr.isatty()
    leading = os.environ.get("RANK", "0") == "0"
    with tqdm(
        total=1,
        bar_format="{percentage:3.0f}%|{bar:20}| {desc}",
        leave=False,
        disable=not (terminal and leading),
        miniters=0,
    ) as bar:
        logged: dict[str, float] = {}
        started, pace = time.monotonic(), Pace()

        def report(stage: str, done: float) -> None:
            kind, seconds = stage_kind(stage), time.monotonic() - started
            left = pace.seconds_left(seconds, done)
            words = "?" if left is None else tqdm.format_interval(left)
            if terminal:
                bar.set_description_str(f"{words} left. {stage}", refresh=False)
                bar.update(done - bar.n)
            elif leading and (kind not in logged or seconds - max(logged.values()) > LOG_SECONDS):
                ending = f", {words} left" if seconds > LOG_SECONDS and left else ""
                print(f"{stage} ({done:.0%}{ending})", file=sys.stderr, flush=True)
                logged[kind] = seconds

        yield report
