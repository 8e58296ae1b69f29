import json
import subprocess
import sys
import tomllib
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import PIL.Image
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import radpathseg
import test_datasets as layouts
from helpers import JSON, TINY, blob_case, dice, heart, mutated, plain_folder, write
from radpathseg import RadPathSegError
from radpathseg.errors import Cancelled
from radpathseg.inference.device import choose_device
from radpathseg.model.weights import new_network
from radpathseg.training_set import add_to_training_set
from radpathseg_training import run
from radpathseg_training.datasets.layouts import open_dataset
from radpathseg_training.lesions import transplanted, with_contrast, with_label_contrast
from radpathseg_training.loop import Trainer
from radpathseg_training.optimisers import NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS, orthogonalised
from radpathseg_training.plan import Augmentation
from radpathseg_training.planning import make_plan
from radpathseg_training.recipe import RECIPES, read_overrides, read_recipe
from radpathseg_training.sampling import Patches
from radpathseg_training.survey import survey
from radpathseg_training.verdict import verdict


def options(*settings):
    return [word for setting in (*TINY, *settings) for word in ("--set", setting)]


def test_a_plain_folder_gives_a_model_a_card_a_log_and_a_picture(cli, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    data, out = plain_folder(tmp_path / "Müller", 6), tmp_path / "balls"
    status, text, _ = cli(
        "train", data, "-o", out, *options("schedule.steps=120", "schedule.rate=0.01")
    )
    assert status == 0 and "Patch" in text and "Validation, 1 cases" in text
    image, truth = blob_case(99)
    labels = radpathseg.segment(image, out).array
    assert all(dice(labels == value, truth.array == value) > 0.7 for value in (2, 7))
    assert "Müller" not in (out / "model.json").read_text("utf-8")
    losses = [
        e.value
        for e in EventAccumulator(str(out / "training" / "tensorboard")).Reload().Scalars("loss")
    ]
    assert losses[-1] < losses[0] / 2
    assert PIL.Image.open(out / "training" / "training.png").width == 1000
    assert not (out / "training" / "cache").exists()
    assert "--resume" in cli("train", data, "-o", out)[2]


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    data = plain_folder(tmp_path / "data")
    request = partial(
        run.Request, data, settings=(*TINY, "schedule.steps=8"), resume=True, device="cpu"
    )

    def stop(state):
        if state.step == 4:
            raise Cancelled

    with pytest.raises(Cancelled):
        run.train(request(tmp_path / "a"), watch=stop)
    (tmp_path / "a" / "training" / ".partial-killed").mkdir()
    steps = []
    resumed = run.train(request(tmp_path / "a"), watch=lambda state: steps.append(state.step))
    unbroken = run.train(request(tmp_path / "b"))
    assert steps == [5, 6, 7, 8] and not list((tmp_path / "a" / "training").glob(".partial*"))
    assert resumed.description.weights_sha256 == unbroken.description.weights_sha256
    assert safetensors.torch.load_file(tmp_path / "a" / "training" / "checkpoint.safetensors")


def test_two_processes_train_one_model_from_a_cache_without_the_file_formats(tmp_path):
    data, out = plain_folder(tmp_path / "data"), tmp_path / "model"
    radpathseg.train(data, out, prepare_only=True, settings=(*TINY, "schedule.steps=6"))
    (tmp_path / "train.py").write_text(
        "import sys; sys.modules.update(SimpleITK=None, vtkmodules=None, pydicom=None)\n"
        "from radpathseg.cli import main; sys.exit(main())"
    )
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    done = subprocess.run(
        [
            *torchrun,
            "--master-port=29617",
            tmp_path / "train.py",
            "train",
            "elsewhere",
            "-o",
            out,
            "--resume",
            "--device",
            "cpu",
        ],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "leaked" not in done.stderr, done.stderr
    card = radpathseg.train(data, out, resume=True).card
    assert (
        card.training_run.startswith("6 steps") and "2 x " in card.training_run and card.evaluations
    )


def test_fine_tuning_takes_other_channels_and_labels(tmp_path):
    for n in range(2):
        image, labels = blob_case(n, values=(3, 9))
        for channel in range(2):
            write(tmp_path / "images" / f"case{n}_{channel:04}.nrrd", image)
        write(tmp_path / "labels" / f"case{n}.nrrd", labels)
    model = radpathseg.train(
        tmp_path, tmp_path / "out", start_from="cardiac-mri", settings=["schedule.steps=2"]
    )
    assert [x.name for x in model.labels] == [
        "left ventricle",
        "label 9",
    ] and model.input_count == 2
    assert radpathseg.segment([image, image], tmp_path / "out").array.shape == image.array.shape


def test_unreviewed_structures_are_not_taught_as_background(tmp_path):
    image, truth = heart()
    add_to_training_set(tmp_path, [image], truth.segments()[2:])
    radpathseg.train(
        tmp_path,
        tmp_path / "out",
        start_from="cardiac-mri",
        settings=["schedule.steps=25", "schedule.rate=0.001"],
    )
    assert dice(radpathseg.segment(image, tmp_path / "out").array == 1, truth.array == 1) > 0.6


def test_augmentation_keeps_labels_on_their_voxels(tmp_path):
    plan, cache = layouts.prepared(plain_folder(tmp_path / "data"), tmp_path / "out", settings=TINY)
    patches = Patches(cache, cache.cases, plan, augment=True)
    for step in range(20):
        for image, classes in zip(*patches[step][:2], strict=True):
            bright, plain, dark = (image[classes == n].median() for n in (1, 0, 2))
            assert not (bright <= plain or plain <= dark)  # A class outside the patch has NaN.
    assert not torch.equal(patches[0].image, patches[1].image)


@pytest.mark.parametrize("nearest", [0, 1])
def test_nearest_cutting_makes_no_value_that_the_case_lacks(tmp_path, nearest):
    plan, cache = layouts.prepared(
        layouts.brats(tmp_path / "data"), tmp_path / "out", recipe="brain-tumor-mri"
    )
    turned = replace(plan, augmentation=Augmentation(rotation=(1, 20, 40), nearest=nearest))
    case = cache.cases[0]
    image = Patches(cache, [case], turned, augment=True)[0].image
    assert np.isin(image, [0, *np.unique(cache.array(case, "image"))]).all() == bool(nearest)


@pytest.mark.parametrize("recipe", layouts.BUNDLED)
def test_cutting_on_another_device_stays_there_and_waits_for_no_value(tmp_path, recipe):
    """The meta device refuses both, but it has no generator for noise."""
    data, settings = layouts.BUNDLED[recipe](tmp_path / "data"), ["augmentation.noise=[0,0,0]"]
    plan, cache = layouts.prepared(data, tmp_path / "out", recipe=recipe, settings=settings)
    patches = Patches(cache, cache.cases, plan, augment=True, device=torch.device("meta"))
    for step in range(6):
        image, classes, _ = patches[step]
        assert image.is_meta and classes.is_meta
        assert image.shape[2:] == classes.shape[2:] == plan.model.preprocessing.patch_kji


def test_balance_draws_the_case_with_a_rare_mix_of_labels_more_often(tmp_path):
    plan, cache = layouts.prepared(plain_folder(tmp_path / "data"), tmp_path / "out", settings=TINY)
    cases = cache.cases[:4]
    for case, rare in zip(cases, (0, 0, 0, 1), strict=True):
        classes = np.full_like(cache.array(case, "classes"), 1 + rare)
        np.save(cache.folder / f"{case.file}-classes.npy", classes)
    plan = replace(plan, schedule=replace(plan.schedule, balance=1, batch=8))
    patches = Patches(cache, cases, plan, augment=True)
    drawn = torch.cat([(patches[step].classes == 2).flatten(1).any(dim=1) for step in range(25)])
    assert drawn.float().mean() == pytest.approx(0.5, abs=0.1)


def test_a_transplanted_lesion_brings_its_labels_and_stays_in_tissue():
    host, lesion = torch.ones(1, 8, 8, 8), torch.zeros(1, 8, 8, 8, dtype=torch.uint8)
    host[:, :4], lesion[:, 2:6, 2:6, 2:6] = 0, 2
    image, classes = transplanted((host, lesion * 0), (1 + 2.0 * lesion, lesion), 1.0)
    assert torch.equal(classes, lesion * (host > 0)) and torch.equal(image > 4, classes > 0)
    faint = with_contrast((1 + 2.0 * lesion, lesion), [0.5])
    assert (faint[0, 4, 4, 4], faint[0, 0, 0, 0]) == (2.5, 1)


def test_label_contrast_moves_one_labels_mean_in_one_channel():
    classes = torch.zeros(1, 8, 8, 24, dtype=torch.uint8)
    classes[..., :8], classes[..., 16:] = 1, 2
    image = torch.full((2, 8, 8, 24), 4.0)
    changed = with_label_contrast((image, classes), [[1, 1], [1, 0.25]])
    torch.testing.assert_close(changed[0], image[0])
    assert changed[1, 4, 4, [3, 12, 20]].tolist() == pytest.approx([4, 4, 1])


PAPERS = {
    "paper-acdc": layouts.acdc,
    "paper-synapse": layouts.synapse,
    "paper-heart": layouts.decathlon,
    "paper-brats": layouts.decathlon_brain,
    "paper-glas": layouts.glas,
    "paper-cocahis": layouts.cocahis,
}
ABLATIONS = {
    "cardiac-mri+single-scale+no-gates": layouts.acdc,
    "abdomen-ct+no-cross-attention": layouts.synapse,
    "brain-tumor-mri": layouts.brats,
    "colon-glands+no-shift-mlp+global-search": layouts.glas,
    "colon-glands+no-regional-attention": layouts.glas,
}


@pytest.mark.parametrize("recipe", PAPERS | ABLATIONS)
def test_every_recipe_builds_its_network_and_takes_a_step(tmp_path, recipe):
    data = (PAPERS | ABLATIONS)[recipe](tmp_path / "data")
    plan, cache = layouts.prepared(
        data, tmp_path / "out", recipe=recipe, settings=["schedule.batch=1"]
    )
    network = new_network(plan.model)
    millions = sum(weight.numel() for weight in network.parameters()) / 1e6
    assert (millions > (15 if plan.model.is_2d else 50)) == (recipe in PAPERS)
    before = network.state_dict()["heads.0.weight"].clone()
    trainer = Trainer(plan, network, cache, tmp_path / "none", choose_device("cpu"))
    assert np.isfinite(trainer.step(trainer.patches[0], 0.5))
    assert not torch.equal(before, network.state_dict()["heads.0.weight"])


@pytest.fixture(scope="module")
def planner(tmp_path_factory):
    data = open_dataset(plain_folder(tmp_path_factory.mktemp("data")))
    facts = survey(data, lambda *_: None)
    return lambda recipe: make_plan(data, facts, recipe, choose_device("cpu"), None)


@given(st.data(), JSON)
def test_any_recipe_is_refused_or_gives_a_valid_plan(planner, data, value):
    whole = json.loads(json.dumps(asdict(planner({"model": {"id": "a"}}))))
    with suppress(RadPathSegError):
        plan = planner(mutated(data, whole, value))
        assert plan.schedule.batch > 0 and planner(asdict(plan)).model == plan.model


@given(st.text(max_size=30))
def test_any_setting_is_refused_or_read_as_toml(text):
    with suppress(RadPathSegError):
        assert read_overrides([text]) == tomllib.loads(text)


def test_a_recipe_as_an_editor_saves_it_and_with_a_typing_mistake(tmp_path, planner):
    (tmp_path / "mine.toml").write_text(
        (RECIPES / "cardiac-mri.toml").read_text(), "utf-8-sig", newline="\r\n"
    )
    assert read_recipe(str(tmp_path / "mine.toml")) == read_recipe("cardiac-mri")
    with pytest.raises(RadPathSegError, match=r"schedule\.bacth"):
        planner({"model": {"id": "a"}, "schedule": {"bacth": 4}})


@pytest.mark.parametrize(
    ("gains", "words"),
    [
        ([0.1], "too few"),
        ([0.05, -0.04, 0.01], "too few"),
        ([0.05, 0.04, 0.06], "is better"),
        ([-0.05, -0.04, -0.06], "is worse"),
    ],
)
def test_the_verdict_is_plain(gains, words):
    assert words in verdict([(0.8, 0.8 + gain) for gain in gains])


def test_muon_follows_the_plain_newton_schulz_iteration():
    torch.manual_seed(0)
    matrices = [torch.randn(shape) for shape in ((16, 300), (40, 16), (16, 16), (24, 50))]
    matrices += [torch.randn(16, 1) @ torch.randn(1, 900), torch.zeros(24, 24)]
    a, b, c = NEWTON_SCHULZ
    for matrix, found in zip(matrices, orthogonalised(matrices), strict=True):
        x = matrix.double() / (matrix.norm() + 1e-12)
        for _ in range(NEWTON_SCHULZ_STEPS):
            x = a * x + (b * x @ x.T + c * x @ x.T @ x @ x.T) @ x
        torch.testing.assert_close(found.double(), x, atol=1e-3, rtol=0)
