"""The worker's main loop. It ends when its input closes, so it ends with Slicer."""

import os
import queue
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any, BinaryIO

from radpathseg.errors import Cancelled, RadPathSegError, SeveralSeries
from radpathseg.progress import stage_kind
from radpathseg.steps import at_once
from radpathseg.tuning import tune_process
from radpathseg.worker.protocol import Message, putting, taking

REPORT_SECONDS = 0.04
EXIT_GRACE_SECONDS = 2.0


class Report:
    """A task's `Progress`, which can also send data."""

    def __init__(self, pipe: BinaryIO) -> None:
        self.pipe = pipe
        self.cancelled = threading.Event()
        self.last, self.kind = 0.0, ""

    def __call__(self, stage: str, done: float, data: Any = None) -> None:
        if self.cancelled.is_set():
            raise Cancelled
        kind = stage_kind(stage)
        if data is not None or kind != self.kind or time.monotonic() - self.last > REPORT_SECONDS:
            self.last, self.kind = time.monotonic(), kind
            self.send(Message("progress", stage, min(max(float(done), 0.0), 1.0), data))

    def send(self, message: Message) -> None:
        try:
            self.pipe.write(message.encode())
        except OSError:  # Slicer is gone.
            self.cancelled.set()


def serve(request_path: str, reply_path: str) -> None:
    # Whatever a library prints must not reach the pipe that carries the messages.
    report = Report(os.fdopen(os.dup(1), "wb", buffering=0))
    os.dup2(2, 1)
    # Nor may a library find the input pipe: on Windows, a blocked read stalls a DLL that sees it.
    commands = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests, replies = _attach(request_path), _attach(reply_path)
    tune_process()
    jobs: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(commands, jobs, report), daemon=True).start()
    report.send(Message("ready"))
    while (task := jobs.get()) is not None:
        report.send(_run(task, requests, replies, report))
    os._exit(0)


def _attach(path: str) -> BinaryIO:
    """On Windows the file goes with its last handle, and elsewhere it loses its name now."""
    flags = os.O_RDWR | getattr(os, "O_TEMPORARY", 0) | getattr(os, "O_BINARY", 0)
    file = os.fdopen(os.open(path, flags), "r+b")
    if sys.platform != "win32":
        Path(path).unlink()
    return file


def _listen(commands: BinaryIO, jobs: "queue.SimpleQueue[str | None]", report: Report) -> None:
    try:
        for line in commands:
            message = Message.decode(line)
            if message.kind == "cancel":
                report.cancelled.set()
            else:
                report.cancelled.clear()
                jobs.put(message.text)
    finally:
        # A task gets a moment to remove what it has half written.
        report.cancelled.set()
        jobs.put(None)
        time.sleep(EXIT_GRACE_SECONDS)
        os._exit(0)


def _run(task: str, requests: BinaryIO, replies: BinaryIO, report: Report) -> Message:
    try:
        arguments = at_once(taking(requests))
        from radpathseg.worker import tasks

        at_once(putting(replies, getattr(tasks, task)(report, **arguments)))
    except Cancelled:
        return Message("cancelled")
    except SeveralSeries as error:
        return Message("failed", str(error), data=error.choices)
    except RadPathSegError as error:
        return Message("failed", str(error))
    except MemoryError:
        return Message("failed", "The memory ran out. Close other programs, or use an ROI.")
    except ImportError as error:
        return Message(
            "failed", f"A package is missing or broken ({error}). Click Check installation."
        )
    except Exception as error:
        traceback.print_exc()
        remedy = (
            "Check the free disk space." if isinstance(error, OSError) else "Please report this."
        )
        return Message("failed", f"{type(error).__name__}: {error}. {remedy}")
    return Message("done")
