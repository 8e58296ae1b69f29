"""The GPU against the CPU. These skip where there is no GPU."""

from contextlib import contextmanager, suppress

import pytest
import torch
from torch.nn import functional as F

import radpathseg
import test_datasets as layouts
from helpers import TINY, abdomen, agreement, blob_case, brain, dice, glands, heart, plain_folder
from radpathseg.errors import Cancelled
from radpathseg.inference.device import choose_device
from radpathseg.inference.predictor import FULL_GPU, Predictor
from radpathseg.model.folder import open_model
from radpathseg.model.weights import new_network
from radpathseg_training import loop, run
from radpathseg_training.objective import batch_loss
from radpathseg_training.sampling import Batch, Patches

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


@contextmanager
def full_gpu():
    """Holds every free block, so that no cached one can serve a small tensor either."""
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-9)
    held = []
    try:
        for size in (2**21, 2**16, 2**9):
            with suppress(torch.OutOfMemoryError):
                while True:
                    held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_a_full_gpu_hands_over_to_the_cpu():
    model, device = open_model("abdomen-ct"), choose_device("cuda")
    loaded = Predictor(model, device)
    expected = loaded.segment([abdomen()])
    with full_gpu():
        results = [each.segment([abdomen()]) for each in (loaded, Predictor(model, device))]
    for result in results:
        assert result.notes == (FULL_GPU,)
        assert agreement(result.array, expected.array) > 0.98
    assert loaded.segment([abdomen()]).notes == ()


@pytest.mark.parametrize("share", [0, loop.CACHE_SHARE_OF_GPU], ids=["fed", "held"])
def test_a_run_resumed_on_the_gpu_gives_a_model_that_works_on_the_cpu(tmp_path, monkeypatch, share):
    monkeypatch.setattr(loop, "CACHE_SHARE_OF_GPU", share)
    settings = [*TINY, "schedule.steps=200", "schedule.rate=0.01"]
    request = run.Request(
        plain_folder(tmp_path / "data"), tmp_path / "model", settings=settings, resume=True
    )

    def stop(state):
        if state.step == 50:
            raise Cancelled

    with pytest.raises(Cancelled):
        run.train(request, watch=stop)
    assert "float16" in run.train(request).description.card.training_run
    image, truth = blob_case(99)
    assert (
        dice(radpathseg.segment(image, tmp_path / "model", device="cpu").array, truth.array) > 0.7
    )


PAPERS = {
    "paper-acdc": layouts.acdc,
    "paper-brats": layouts.decathlon_brain,
    "paper-glas": layouts.glas,
}


@pytest.mark.parametrize("recipe", layouts.BUNDLED)
def test_the_gpu_cuts_the_cpus_patches(tmp_path, recipe):
    settings = ["augmentation.noise=[0,0,0]", "schedule.batch=4"]  # Its noise is its own.
    data = layouts.BUNDLED[recipe](tmp_path / "data")
    plan, cache = layouts.prepared(data, tmp_path / "out", recipe=recipe, settings=settings)
    both = [
        Patches(cache, cache.cases, plan, augment=True, device=torch.device(device))
        for device in ("cuda", "cpu")
    ]
    for step in range(6):
        gpu, cpu = (patches[step] for patches in both)
        assert gpu.image.is_cuda
        assert (gpu.classes.cpu() == cpu.classes).float().mean() > 0.999
        assert (gpu.image.cpu() - cpu.image).abs().mean() < 2e-3


@pytest.mark.parametrize("recipe", layouts.BUNDLED | PAPERS)
def test_float16_gradients_agree_with_float32(tmp_path, recipe):
    data = (layouts.BUNDLED | PAPERS)[recipe](tmp_path / "data")
    plan, cache = layouts.prepared(
        data, tmp_path / "out", recipe=recipe, settings=["schedule.batch=2"]
    )
    network, found = new_network(plan.model).cuda(), []
    batch = Batch(*(t.cuda() for t in Patches(cache, cache.cases, plan, augment=True)[0]))
    for reduced in (False, True):
        torch.manual_seed(0)
        with torch.autocast("cuda", torch.float16, enabled=reduced):
            outputs = network(batch.image)
        weights = [weight for weight in network.parameters() if weight.ndim > 1]
        found.append(torch.autograd.grad(1024 * batch_loss(outputs, batch, plan), weights))
    cosines = torch.stack([
        F.cosine_similarity(exact.flatten(), rounded.flatten(), dim=0, eps=1e-30)
        for exact, rounded in zip(*found, strict=True)
    ])  # fmt: skip
    assert cosines.median() > 0.9
