"""The worker process, its messages, and what happens when either side dies."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, scalar_dtypes

from helpers import JSON, heart, mutated, write
from radpathseg import steps
from radpathseg.formats.reading import read_image
from radpathseg.model.folder import open_model
from radpathseg.steps import at_once
from radpathseg.worker import protocol
from radpathseg.worker.client import Job, Worker
from radpathseg.worker.protocol import KINDS, Message, ProtocolError, putting, taking

ROOT = Path(__file__).parents[1]
HOST = """
import time
from radpathseg import phantoms
from radpathseg.model.folder import open_model
from radpathseg.result import Options
from radpathseg.worker.client import Job, Worker

worker = Worker()
case = dict(model=open_model("cardiac-mri"), images=[phantoms.heart()[0]], options=Options("best"))
job = Job("segment", case | {"device": "cpu"})
job.on_progress = lambda message: "tile" in message.text and print(flush=True)
worker.submit(job)
while True:
    worker.poll()
    time.sleep(0.01)
"""


def finish(worker, task, **arguments):
    outcome = []
    worker.submit(Job(task, arguments, outcome.append, outcome.append))
    deadline = time.monotonic() + 60
    while not outcome and time.monotonic() < deadline:
        worker.poll()
        time.sleep(0.005)
    return outcome[0]


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 30
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
    return True


@given(st.sampled_from(KINDS), st.text(), st.floats(0, 1), st.dictionaries(st.text(), st.text()))
def test_a_message_is_one_line_and_returns_whole(kind, text, done, data):
    line = Message(kind, text, done, data).encode()
    assert line.count(b"\n") == 1 and Message.decode(line) == Message(kind, text, done, data)


@given(st.data(), JSON, st.binary())
def test_any_line_is_a_valid_message_or_a_protocol_error(data, value, noise):
    for line in (
        noise,
        json.dumps(mutated(data, vars(Message("progress")).copy(), value)).encode(),
    ):
        with suppress(ProtocolError):
            message = Message.decode(line)
            assert (
                message.kind in KINDS and 0 <= message.done <= 1 and isinstance(message.text, str)
            )


def test_only_data_crosses():
    with tempfile.TemporaryFile() as file:
        at_once(putting(file, os.getcwd))
        with pytest.raises(ProtocolError, match="not plain data"):
            at_once(taking(file))


@given(arrays(scalar_dtypes().filter(lambda d: d.kind in "buif"), array_shapes(min_side=0)))
def test_any_array_returns_whole_and_leaves_the_file_empty(array):
    sent = [array, array.T, array[::-1], "text"]
    with tempfile.TemporaryFile() as file, mock.patch.object(protocol, "PIECE_BYTES", 7):
        at_once(putting(file, sent))
        for a, b in zip(sent, at_once(taking(file)), strict=True):
            np.testing.assert_array_equal(a, b)
        assert os.fstat(file.fileno()).st_size == 0


def test_an_idle_worker_ends_and_the_next_job_starts_another(tmp_path):
    arguments = {
        "paths": [write(tmp_path / "a.nrrd", heart()[0])],
        "model": open_model("cardiac-mri").description,
    }
    worker = Worker(idle_seconds=0.2)
    assert finish(worker, "read", **arguments).images[0].array.shape == heart()[0].array.shape
    first = psutil.Process(worker.process.popen.pid)
    assert not first.net_connections("all")
    time.sleep(0.3)
    worker.poll()
    assert has_ended(first)
    assert finish(worker, "read", **arguments).images
    worker.close()


def test_a_worker_that_fails_to_start_tells_why_in_any_encoding():
    script = "import os; os.write(2, b'Modul f\\xfcr torch fehlt'); os._exit(3)"
    error = str(finish(Worker([sys.executable, "-c", script]), "diagnose"))
    assert "code 3" in error and "torch fehlt" in error


def test_a_killed_slicer_leaves_no_worker_and_no_file(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", HOST], stdout=subprocess.PIPE, env=environment, cwd=ROOT
    ) as host:
        assert host.stdout.readline()
        (worker,) = psutil.Process(host.pid).children()
        host.kill()
    assert has_ended(worker)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_request_crosses_in_pieces_and_can_be_cancelled_between_them(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "TURN_SECONDS", -1)
    monkeypatch.setattr(protocol, "PIECE_BYTES", 100_000)
    image, truth = heart()
    arguments = {
        "model": open_model("cardiac-mri").description,
        "images": [image],
        "segments": truth.segments(),
    }
    worker = Worker()
    finish(worker, "save", path=tmp_path / "first.nii", **arguments)
    worker.cancel(worker.submit(Job("save", {"path": tmp_path / "cancelled.nii"} | arguments)))
    assert not worker.is_busy
    finish(worker, "save", path=tmp_path / "last.nii", **arguments)
    worker.close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first.nii", "last.nii"]
    assert (read_image(tmp_path / "last.nii").array == truth.array).all()
