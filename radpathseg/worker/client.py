"""Starts a worker and feeds it jobs. It never blocks and has no threads: call `poll` often."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from radpathseg.errors import RadPathSegError, SeveralSeries
from radpathseg.steps import Steps
from radpathseg.worker.protocol import Allocate, Message, ProtocolError, putting, taking

IDLE_SECONDS = 600.0
CANCEL_GRACE_SECONDS = 20.0
"""A worker that has not stopped a cancelled job by then is replaced."""
ROOT = Path(__file__).resolve().parents[2]
BOOT = (
    "import sys; sys.path += sys.argv[3:]; sys.path.insert(0, sys.argv[3]);"
    "from radpathseg.worker.server import serve; serve(*sys.argv[1:3])"
)


def _nothing(*arguments: Any) -> None:
    pass


@dataclass(eq=False)
class Job:
    """`task` names a function in `radpathseg.worker.tasks`."""

    task: str
    arguments: dict[str, Any]
    on_done: Callable[[Any], None] = _nothing
    on_error: Callable[[RadPathSegError], None] = _nothing
    on_progress: Callable[[Message], None] = _nothing
    is_stale: Callable[[], bool] = lambda: False
    """Whether the arguments' voxels have changed. It is asked until they are all sent."""
    allocate: Allocate = np.empty
    """For the result's large arrays."""
    cancelled_at: float | None = None


class Worker:
    def __init__(
        self, python: Sequence[str] = (sys.executable,), idle_seconds: float = IDLE_SECONDS
    ) -> None:
        self.python, self.idle_seconds = python, idle_seconds
        self.waiting: deque[Job] = deque()
        self.running: Job | None = None
        self.process: _Process | None = None
        self.ending: list[subprocess.Popen[bytes]] = []
        self.last_used = time.monotonic()

    @property
    def is_busy(self) -> bool:
        return bool(self.running or self.waiting)

    def submit(self, job: Job) -> Job:
        self.waiting.append(job)
        self._feed()
        return job

    def cancel(self, job: Job) -> None:
        """None of the job's callbacks is called after this."""
        if job in self.waiting:
            self.waiting.remove(job)
        elif job is self.running and self.process and self.process.unsent:
            self.running = self.process.unsent = None
            self.process.requests.truncate(0)
        elif job is self.running and self.process and job.cancelled_at is None:
            job.cancelled_at = time.monotonic()
            self.process.send(Message("cancel"))

    def poll(self) -> None:
        self.ending = [process for process in self.ending if process.poll() is None]
        process = self.process
        if process:
            ended = process.popen.poll() is not None
            try:
                for message in process.receive():
                    self._handle(message, process)
                self._deliver(process)
            except ProtocolError as error:
                self._lose(f"The worker sent nonsense ({error}).")
            except MemoryError:
                self._lose("The memory ran out. Close other images or programs.")
            if ended and self.process is process and not process.arriving:
                self._lose(process.cause_of_death())
        now, job = time.monotonic(), self.running
        if self.is_busy:
            self.last_used = now
        stuck = job and job.cancelled_at and now - job.cancelled_at > CANCEL_GRACE_SECONDS
        if stuck or now - self.last_used > self.idle_seconds:
            self._stop()
        self._feed()

    def close(self) -> None:
        self.waiting.clear()
        self._stop()

    def _feed(self) -> None:
        try:
            if self.waiting and not self.running:
                self.process = self.process or _Process(self.python)
                if self.process.is_ready:
                    self.running = job = self.waiting.popleft()
                    self.process.unsent = Steps(putting(self.process.requests, job.arguments))
                    job.arguments = {}
            if self.running and self.process and self.process.unsent:
                if (job := self.running).is_stale():
                    self.cancel(job)
                    job.on_error(RadPathSegError("The image was changed meanwhile. Click again."))
                elif self.process.unsent.advance():
                    self.process.unsent = None
                    self.process.send(Message("run", self.running.task))
        except OSError as error:
            self._lose(
                f"The worker cannot be started or reached: {error}. Check the free disk space."
            )

    def _handle(self, message: Message, process: "_Process") -> None:
        job = self.running
        if message.kind == "ready":
            process.is_ready = True
        elif job and message.kind == "progress":
            if not job.cancelled_at:
                job.on_progress(message)
        elif job and message.kind == "done":
            process.arriving = Steps(taking(process.replies, job.allocate))
        elif job:
            self.running = None
            if job.cancelled_at:
                return
            if message.data:
                job.on_error(SeveralSeries(message.text, message.data))
            else:
                job.on_error(RadPathSegError(message.text or "The work was stopped."))

    def _deliver(self, process: "_Process") -> None:
        job, arriving = self.running, process.arriving
        if job and arriving and arriving.advance():
            self.running = process.arriving = None
            if not job.cancelled_at:
                job.on_done(arriving.result)

    def _lose(self, cause: str) -> None:
        """The job in hand fails. If the worker never started, so do those that wait for it."""
        started = self.process is not None and self.process.is_ready
        lost = [self.running] if self.running else []
        if not started:
            lost += self.waiting
            self.waiting.clear()
        self._stop()
        for job in (job for job in lost if not job.cancelled_at):
            job.on_error(RadPathSegError(f"{cause} The next click starts a new worker."))

    def _stop(self) -> None:
        if self.process:
            self.process.close()
            self.ending.append(self.process.popen)
        self.process = self.running = None


class _Process:
    def __init__(self, python: Sequence[str]) -> None:
        self.is_ready, self.unread = False, b""
        self.unsent: Steps[None] | None = None
        self.arriving: Steps[Any] | None = None
        self.files = contextlib.ExitStack()
        self.log = self.files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.requests, request_path = self._exchange()
        self.replies, reply_path = self._exchange()
        try:
            self.popen = subprocess.Popen(
                [
                    *python,
                    "-P",
                    "-c",
                    BOOT,
                    request_path,
                    reply_path,
                    str(ROOT),
                    str(ROOT / "training"),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log,
                bufsize=0,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError:
            self.close()
            raise
        self.input: Any = self.files.enter_context(self.popen.stdin)  # type: ignore[arg-type]
        self.output: Any = self.files.enter_context(self.popen.stdout)  # type: ignore[arg-type]
        os.set_blocking(self.output.fileno(), False)

    def send(self, message: Message) -> None:
        with contextlib.suppress(OSError):  # The next poll finds that it has died, and why.
            self.input.write(message.encode())

    def receive(self) -> list[Message]:
        *lines, self.unread = (self.unread + (self.output.read() or b"")).split(b"\n")
        # A launcher or a site script may print before the worker takes over its output.
        return [
            Message.decode(line) for line in lines if self.is_ready or line.startswith(b'{"kind"')
        ]

    def cause_of_death(self) -> str:
        self.log.seek(max(os.fstat(self.log.fileno()).st_size - 2000, 0))
        last = self.log.read().decode(errors="replace").strip().splitlines()[-2:]
        if self.popen.returncode in (-9, 137):  # The second comes through a launcher.
            return "The worker was killed, most likely because the memory ran out."
        return " ".join([f"The worker stopped with code {self.popen.returncode}.", *last])

    def close(self) -> None:
        """Closing its input ends the worker."""
        with contextlib.suppress(OSError):
            self.files.close()

    def _exchange(self) -> tuple[Any, str]:
        on_windows = sys.platform == "win32"
        file = tempfile.NamedTemporaryFile(prefix="radpathseg-", delete=on_windows)  # noqa: SIM115
        self.files.callback(Path(file.name).unlink, missing_ok=True)
        return self.files.enter_context(file), file.name
