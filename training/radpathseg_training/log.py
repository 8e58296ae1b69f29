"""The log that TensorBoard opens."""

import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from radpathseg_training.checkpoint import State


class Log:
    """Rewritten from the checkpoint's history on resuming, so that no step appears twice."""

    def __init__(self, work: Path, state: State, *, enabled: bool) -> None:
        self.written = 0
        self.writer: Any = None
        if enabled and find_spec("tensorboardX"):
            from tensorboardX import SummaryWriter

            shutil.rmtree(work / "tensorboard", ignore_errors=True)
            self.writer = SummaryWriter(str(work / "tensorboard"), flush_secs=5)
            self.write(state)

    def write(self, state: State) -> None:
        for record in state.history[self.written :] if self.writer else ():
            values = {"loss": record.loss, "learning_rate": record.rate, "patch_dice": record.dice}
            for name, value in values.items():
                if value is not None:
                    self.writer.add_scalar(name, value, record.step)
        self.written = len(state.history)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.writer:
            self.writer.close()
