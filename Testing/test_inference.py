"""The same anatomy gives the same labels, however it is stored; and nonsense is refused."""

from dataclasses import replace
from functools import cache
from itertools import combinations, permutations

import numpy as np
import pytest
import torch
from scipy import ndimage

from helpers import (
    abdomen,
    agreement,
    brain,
    dice,
    glands,
    heart,
    heart_labels,
    moved,
    reoriented,
    restored,
    rigid,
)
from radpathseg import RadPathSegError, engine, segment
from radpathseg.image import Image
from radpathseg.inference.cleaning import clean
from radpathseg.inference.device import choose_device
from radpathseg.inference.doubt import review
from radpathseg.inference.predictor import Predictor
from radpathseg.inference.prepare import Grid, prepare
from radpathseg.model.description import Cleaning, Postprocessing
from radpathseg.model.folder import open_model

ALL_48 = [
    (order, flips)
    for order in permutations(range(3))
    for n in range(4)
    for flips in combinations(range(3), n)
]


@cache
def abdomen_labels():
    labels = segment(abdomen(), "abdomen-ct").array
    assert (labels == 6).sum() > 10_000, "the comparisons below need organs"
    return labels


def test_the_bundled_models_find_their_phantoms():
    for value in (1, 2, 3):
        assert dice(heart_labels() == value, heart()[1].array == value) > 0.7
    assert dice(segment(glands()[0], "colon-glands").array, glands()[1].array) > 0.9


@pytest.mark.parametrize(
    ("draw", "name"), [(lambda: heart()[0], "cardiac-mri"), (abdomen, "abdomen-ct")]
)
def test_all_48_storage_orders_reach_the_network_alike(draw, name):
    model, image = (
        open_model(name).description,
        draw().cropped((slice(1, 8), slice(30, 71), slice(30, 87))),
    )
    tensors = [
        prepare(each, Grid.of(each.geometry, model), model.preprocessing).tensor
        for each in (reoriented(image, *way) for way in ALL_48)
    ]
    for tensor in tensors:
        torch.testing.assert_close(tensor, tensors[0], atol=2e-3, rtol=0)


def test_all_48_storage_orders_give_the_same_labels_on_the_inputs_grid():
    image = heart()[0].cropped((slice(1, 8), slice(45, 128), slice(42, 125)))
    expected = segment(image, "cardiac-mri").array
    for way in ALL_48:
        stored = reoriented(image, *way)
        result = segment(stored, "cardiac-mri")
        assert np.array_equal(result.segmentation.geometry.ijk_to_ras, stored.geometry.ijk_to_ras)
        assert agreement(restored(result.array, *way), expected) > 0.99, way


def test_the_kidneys_keep_their_sides_in_a_flipped_file():
    way = (1, 2, 0), (0, 2)
    labels = restored(segment(reoriented(abdomen(), *way), "abdomen-ct").array, *way)
    assert agreement(labels, abdomen_labels()) > 0.99
    right, left = (
        abdomen().geometry.to_ras(np.argwhere(labels == v).mean(axis=0))[0] for v in (2, 3)
    )
    assert right > left


@pytest.mark.parametrize("degrees", [(40, 35, 20), (70, -50, 130)])
def test_a_double_oblique_stack_is_segmented_in_its_own_plane(degrees):
    assert (
        agreement(segment(moved(heart()[0], rigid(degrees)), "cardiac-mri").array, heart_labels())
        > 0.85
    )


@pytest.mark.parametrize("padding", [-2000, -3024, np.nan])
def test_padding_values_and_nans_change_nothing(padding):
    array = np.where(abdomen().array < -500, padding, abdomen().array)
    array = array.astype(np.float32)
    array[20, 50, [40, 90]] = np.nan
    assert (
        agreement(segment(replace(abdomen(), array=array), "abdomen-ct").array, abdomen_labels())
        > 0.99
    )


def test_the_scale_and_type_of_mr_values_change_nothing():
    image = heart()[0]
    for array in (image.array / 4000, image.array.astype(">u2") * 20 + 500):
        assert (
            agreement(segment(replace(image, array=array), "cardiac-mri").array, heart_labels())
            > 0.99
        )


@pytest.mark.parametrize(
    "box", [np.s_[0:9, 50:126, 40:126], np.s_[3:5, 0:176, 0:160], np.s_[4:5, 55:120, 45:120]]
)
def test_a_narrow_view_or_an_image_smaller_than_a_patch_works(box):
    assert (
        dice(segment(heart()[0].cropped(box), "cardiac-mri").array == 3, heart_labels()[box] == 3)
        > 0.85
    )


def test_a_slab_through_the_liver_gives_the_same_liver():
    box = np.s_[27:39, 0:112, 0:144]
    slab = segment(abdomen().cropped(box), "abdomen-ct").array
    assert dice(slab == 6, abdomen_labels()[box] == 6) > 0.95


def test_an_roi_and_chosen_structures_limit_the_result():
    geometry, box = heart()[0].geometry, np.s_[2:6, 60:90, 50:130]
    result = segment(heart()[0], "cardiac-mri", roi=geometry.cropped(box), structures=[3])
    expected = np.zeros_like(heart_labels())
    expected[box] = heart_labels()[box] == 3
    assert set(np.unique(result.array)) == {0, 3}
    assert result.array[box].sum() == result.array.sum()
    assert dice(result.array, expected) > 0.95


def test_best_spends_more_tiles_than_fast():
    def tiles(quality):
        stages = []
        result = segment(
            glands()[0],
            "colon-glands",
            quality=quality,
            progress=lambda s, d: stages.append((s, d)),
        )
        assert [done for _, done in stages] == sorted(done for _, done in stages)
        assert dice(result.array, glands()[1].array) > 0.9
        return max(int(s.split()[-1]) for s, _ in stages if "tile" in s)

    assert tiles("best") >= 2 * tiles("fast")


def test_air_and_glass_get_no_tiles():
    for image, model in (
        (replace(abdomen(), array=abdomen().array.clip(None, -900)), "abdomen-ct"),
        (replace(glands()[0], array=np.full_like(glands()[0].array, 243)), "colon-glands"),
    ):
        stages = []
        assert not segment(
            image, model, progress=lambda stage, done, s=stages: s.append(stage)
        ).array.any()
        assert not [stage for stage in stages if "tile" in stage]


def with_values(image, array, **changes):
    return replace(image, array=array, **changes)


@pytest.mark.parametrize(
    ("make", "model", "cause"),
    [
        (
            lambda: with_values(abdomen(), (abdomen().array + 1100) / 1600),
            "abdomen-ct",
            "not in Hounsfield.*rescaled",
        ),
        (
            lambda: with_values(
                heart()[0], np.where(heart()[0].array == 150, -60, heart()[0].array)
            ),
            "abdomen-ct",
            "not in Hounsfield",
        ),
        (lambda: heart()[0], "abdomen-ct", "not in Hounsfield.*MRI"),
        (lambda: replace(heart()[0], modality="CT"), "cardiac-mri", "is CT"),
        (abdomen, "cardiac-mri", "CT's values"),
        (lambda: brain()[:2], "brain-tumor-mri", "takes 4 channel.*got 2"),
        (
            lambda: [
                with_values(x, x.array + np.arange(76) % 9 + np.arange(64)[:, None, None])
                for x in brain()
            ],
            "brain-tumor-mri",
            "skull",
        ),
        (abdomen, "colon-glands", "is a volume"),
        (lambda: glands()[0], "cardiac-mri", "is a picture"),
        (
            lambda: with_values(glands()[0], glands()[0].array[..., [1, 1, 1]]),
            "colon-glands",
            "is grey",
        ),
        (lambda: with_values(heart()[0], heart()[0].array * 0), "cardiac-mri", "blank"),
        (lambda: moved(heart()[0], np.diag([1e-3, 1e-3, 1e-3, 1])), "cardiac-mri", "millimetres"),
        (lambda: moved(abdomen(), np.diag([50, 50, 50, 1])), "abdomen-ct", "Check the spacing"),
    ],
)
def test_what_would_give_nonsense_is_refused_by_name(make, model, cause):
    with pytest.raises(RadPathSegError, match=cause):
        segment(make(), model)


def test_too_little_memory_is_told_before_the_run(monkeypatch):
    import psutil

    real = psutil.virtual_memory()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: real._replace(available=10**6))
    with pytest.raises(RadPathSegError, match=r"needs about .* ROI"):
        segment(heart()[0], "cardiac-mri")


def test_a_cine_gives_a_frame_for_each_and_the_ejection_fraction():
    phases = [heart(0, contraction) for contraction in (0.5, 0.0, 1.0)]
    result = segment(
        Image(np.stack([image.array for image, _ in phases], -1), phases[0][0].geometry),
        "cardiac-mri",
    )
    left = result.function()[0]
    full, empty = ((truth.array == 3).sum() for _, truth in phases[1:])
    assert result.array.shape == (*heart_labels().shape, 3)
    assert (left["end_diastolic_frame"], left["end_systolic_frame"]) == (2, 3)
    assert left["ejection_percent"] == pytest.approx(100 * (1 - empty / full), abs=12)


def test_cleaning_drops_strays_and_hands_small_pieces_on():
    model = open_model("cardiac-mri").description
    rules = Cleaning((1,), min_share=1), Cleaning((3,), min_size=10, becomes=2)
    classes = np.array([1, 1, 1, 0, 1, 0, 3, 3, 0, 2])[None, None]
    p = np.moveaxis(np.eye(4, dtype=np.float32)[classes], -1, 0).copy()
    assert clean(p, replace(model, postprocessing=Postprocessing(rules))).ravel().tolist() == [
        1,
        1,
        1,
        0,
        0,
        0,
        2,
        2,
        0,
        2,
    ]


def test_touching_objects_are_parted_between_their_cores():
    p = np.zeros((3, 1, 40, 80), np.float32)
    p[1, 0, 5:35, 5:75] = p[2, 0, 12:28, 12:34] = p[2, 0, 12:28, 46:68] = 1
    p[0] = 1 - p[1]
    classes = clean(p, open_model("colon-glands").description)[0]
    assert ndimage.label(classes, np.ones((3, 3)))[1] == 2
    assert classes.sum() == 30 * 69


class RunsOutOfMemory(torch.nn.Module):
    def __init__(self, network, limit):
        super().__init__()
        self.network, self.limit = network, limit

    def forward(self, x):
        if len(x) > self.limit:
            raise torch.OutOfMemoryError
        return self.network(x)


@pytest.mark.parametrize("limit", [1, 0])
def test_out_of_memory_means_smaller_batches_and_then_the_cpu(monkeypatch, limit):
    predictor = Predictor(open_model("cardiac-mri"), choose_device("cpu"))
    predictor.network = RunsOutOfMemory(predictor.network, limit)
    monkeypatch.setattr(type(predictor.device), "is_cpu", False)
    result = predictor.segment([heart()[0]])
    assert agreement(result.array, heart_labels()) > 0.99
    assert result.notes == ("The GPU ran out of memory, so the CPU did the work.",) * (limit == 0)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that is listed but fails")
def test_a_gpu_that_fails_its_probe_is_not_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    device = choose_device("auto")
    assert device.is_cpu and "GPU fails" in device.note
    with pytest.raises(RadPathSegError, match="cuda cannot be used"):
        choose_device("cuda")


def test_the_model_stays_loaded_between_calls():
    assert engine.loaded(open_model("cardiac-mri"), "auto") is engine.loaded(
        open_model("cardiac-mri"), "auto"
    )


def test_an_unsure_patch_ranks_above_the_even_blur_of_boundaries():
    image, truth = glands()
    uncertainty = (ndimage.morphological_gradient(truth.array, (1, 2, 2)) * 0.6).astype(np.float32)
    uncertainty[0, 290:310, 390:410] = 0.9
    doubts = review(
        uncertainty, truth.array, image.geometry, open_model("colon-glands").description
    ).doubts
    centre = image.geometry.to_kji(np.array(doubts[0].centre_ras))
    assert np.abs(centre - (0, 300, 400)).max() < 12 and doubts[0].share > 3 * doubts[1].share


@pytest.mark.parametrize("pads", [((0, 0), (150, 0), (0, 90)), ((14, 0), (0, 0), (70, 0))])
def test_scouting_finds_a_heart_far_from_the_middle_with_fewer_voxels(pads):
    image, model = heart()[0], open_model("cardiac-mri")
    array = np.pad(image.array, pads, constant_values=int(np.median(image.array)))
    image = Image(array, replace(image.geometry, shape_kji=array.shape))
    found, voxels = {}, {0: [], 4: []}
    for count, seen in voxels.items():
        inference = replace(model.description.inference, scout_slices=count)
        description = replace(model.description, inference=inference)
        predictor = Predictor(replace(model, description=description), choose_device("cpu"))
        predictor.network.register_forward_pre_hook(lambda _, x, s=seen: s.append(x[0].numel()))
        found[count] = predictor.segment([image]).array
    assert dice(found[4] == 3, np.pad(heart_labels() == 3, pads)) > 0.95
    assert dice(found[4], found[0]) > 0.93
    assert sum(voxels[4]) < 0.8 * sum(voxels[0])
