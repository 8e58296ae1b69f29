"""The GPU against the CPU. These skip where there is no GPU."""

import pytest
import torch

import radpathseg
from helpers import TINY, abdomen, agreement, blob_case, brain, dice, glands, heart, plain_folder
from radpathseg.inference.device import choose_device

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
CASES = {
    "cardiac-mri": lambda: heart()[0], "colon-glands": lambda: glands()[0],
    "abdomen-ct": abdomen, "brain-tumor-mri": brain,
}  # fmt: skip


def test_auto_takes_the_gpu_in_half_precision():
    device = choose_device("auto")
    assert (device.torch_device.type, device.dtype) == ("cuda", torch.float16)


@pytest.mark.parametrize("model", CASES)
def test_the_gpu_gives_the_cpus_labels(model):
    gpu, cpu = (radpathseg.segment(CASES[model](), model, device=d) for d in ("cuda", "cpu"))
    assert gpu.notes == cpu.notes
    assert agreement(gpu.array, cpu.array) > 0.98


def test_a_full_gpu_hands_over_to_the_cpu():
    expected = radpathseg.segment(abdomen(), "abdomen-ct", device="cuda").array
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        result = radpathseg.segment(abdomen(), "abdomen-ct", device="cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "ran out of memory" in result.notes[0]
    assert agreement(result.array, expected) > 0.98


def test_a_model_trained_on_the_gpu_works_on_the_cpu(tmp_path):
    settings = [*TINY, "schedule.steps=200", "schedule.rate=0.01"]
    radpathseg.train(
        plain_folder(tmp_path / "data"), tmp_path / "model", settings=settings, device="cuda"
    )
    image, truth = blob_case(99)
    assert (
        dice(radpathseg.segment(image, tmp_path / "model", device="cpu").array, truth.array) > 0.7
    )
