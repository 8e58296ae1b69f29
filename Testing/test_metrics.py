import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import radpathseg
from helpers import write
from monai_peer import monai
from radpathseg.cohort.summary import summarise
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.labels import Label
from radpathseg.metrics.cardiac import cardiac_function
from radpathseg.metrics.comparison import compare
from radpathseg.metrics.matching import match_labels
from radpathseg.metrics.rows import means
from radpathseg.metrics.sizes import measuring
from radpathseg.model.folder import open_model
from radpathseg.resources import named_label
from radpathseg.segmentation import Mask, Segment, Segmentation
from radpathseg.steps import at_once

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def volume(array, spacing_kji=(1, 1, 1), **about):
    return Segmentation(
        np.asarray(array), Geometry(array.shape, np.diag([*spacing_kji[::-1], 1])), **about
    )


def picture(array, pixel_mm=None, **about):
    return Segmentation(array[None], Geometry.of_picture(*array.shape, pixel_mm), **about)


def boxes(shape, *entries):
    array = np.zeros(shape, np.uint8)
    for value, box in entries:
        array[box] = value
    return array


@given(st.integers(0, 10**6), st.booleans())
def test_scores_are_monais(seed, flat):
    random = np.random.default_rng(seed)
    shape, spacing = (
        ((40, 44), [0.8, 1.3]) if flat else ((12, 22, 26), random.uniform(0.6, 4, 3).tolist())
    )
    fields = [ndimage.gaussian_filter(random.normal(size=shape), 2) for _ in range(2)]
    fields[1] += fields[0] * random.uniform(0, 3)
    found, true = (f > np.quantile(f, random.uniform(0.6, 0.98)) for f in fields)
    (row,) = compare(
        *([volume(a[None] if flat else a, [1] * flat + spacing)] for a in (found, true))
    )
    pair = [torch.tensor(a)[None, None] for a in (found, true)]
    options = {"include_background": True, "spacing": spacing}
    confusion = monai.metrics.get_confusion_matrix(*(mask.float() for mask in pair))
    expected = {
        "dice": monai.metrics.compute_dice(*pair),
        "iou": monai.metrics.compute_iou(*pair),
        "hd95": monai.metrics.compute_hausdorff_distance(*pair, percentile=95, **options),
        "hausdorff": monai.metrics.compute_hausdorff_distance(*pair, **options),
        "mean_surface_distance": monai.metrics.compute_average_surface_distance(
            *pair, symmetric=True, **options
        ),
        "surface_dice": monai.metrics.compute_surface_dice(*pair, [2.0], **options),
    } | {
        k: monai.metrics.compute_confusion_matrix_metric(k, confusion)
        for k in ("precision", "recall", "specificity")
    }
    assert {k: getattr(row, k) for k in expected} == pytest.approx(
        {k: float(v) for k, v in expected.items()}, rel=1e-4
    )


def test_distances_are_in_millimetres():
    a, b = (boxes((9, 9, 9), (1, np.s_[k : k + 3, 2:7, 2:7])) for k in (2, 3))
    (row,) = compare([volume(a, (5, 0.7, 0.7))], [volume(b, (5, 0.7, 0.7))])
    assert (row.hausdorff, row.unit, row.size_unit) == (5, "mm", "ml")
    assert row.size_true == pytest.approx(75 * 5 * 0.49 / 1000)


def test_hd95_is_the_larger_directed_percentile_and_not_the_pooled_one():
    true = boxes((24, 24, 70), (1, np.s_[2:22, 2:22, 2:22]))
    found = true | boxes(true.shape, (1, np.s_[2:8, 2:8, 60:66]))
    assert compare([volume(found)], [volume(true)])[0].hd95 > 38


@pytest.mark.parametrize(
    ("pixel_mm", "unit", "distance", "area"), [(None, "px", 3, 100), (0.0005, "um", 1.5, 25)]
)
def test_a_picture_is_measured_in_microns_or_in_pixels(pixel_mm, unit, distance, area):
    a, b = (picture(boxes((30, 30), (1, np.s_[n : n + 10, 5:15])), pixel_mm) for n in (5, 8))
    (row,) = compare([a], [b])
    assert (row.unit, row.hausdorff, row.size_true) == (
        unit,
        pytest.approx(distance),
        pytest.approx(area),
    )


def test_a_missing_structure_is_a_miss_and_never_a_distance_of_zero():
    labels = tuple(Label.unnamed(n) for n in (1, 2, 3, 4))
    found = boxes((6, 6, 6), (1, np.s_[0]), (3, np.s_[4]))
    true = boxes((6, 6, 6), (1, np.s_[0]), (2, np.s_[2]))
    rows = compare([volume(found, labels=labels)], [volume(true)])
    assert [(r.status, r.dice, r.hd95) for r in rows] == [
        ("scored", 1, 0), ("missed", 0, None), ("added", 0, None), ("not present", None, None),
    ]  # fmt: skip
    assert (means(rows)["dice"], means(rows)["status"]) == (pytest.approx(1 / 3), "2 missed")
    assert [(line["cases"], line["misses"]) for line in summarise(rows)] == [(1, 0), (1, 1), (1, 1)]


def test_a_structure_that_the_model_lacks_is_listed_and_is_no_miss():
    true = boxes((4, 4, 4), (1, np.s_[0]), (5, np.s_[2]))
    rows = compare([volume(true * (true == 1), source="some-model")], [volume(true)])
    assert [(row.label, row.status) for row in rows] == [(1, "scored"), (5, "not in the model")]


def test_truth_on_another_grid_is_aligned_in_space():
    found = volume(boxes((10, 12, 14), (1, np.s_[2:6, 4:8, 2:10])))
    flipped = found.geometry.ijk_to_ras @ np.array(
        [[-1, 0, 0, 13], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    )
    coarse = Geometry((10, 12, 14), flipped).resized((5, 6, 7))
    assert compare([found], [Segmentation(found.array[::2, ::2, ::-2], coarse)])[0].dice == 1
    away = found.geometry.cropped((slice(50, 60), slice(0, 12), slice(0, 14)))
    with pytest.raises(radpathseg.RadPathSegError, match="do not overlap"):
        compare([found], [Segmentation(found.array, away)])


def test_segments_match_by_terminology_then_name_then_value():
    liver, left, right, aorta = (
        named_label(*x)
        for x in ((6, "liver"), (3, "left kidney"), (2, "right kidney"), (8, "aorta"))
    )
    grey = (9, 9, 9)
    true = [
        Label(1, "Leber", grey, liver.terminology),
        Label(2, "Kidney_Left", grey),
        Label(8, "Segment_8", grey),
    ]
    assert [(m.true, m.by) for m in match_labels([liver, left, right, aorta], true)] == [
        ((0,), "terminology"), ((1,), "name"), ((), "nothing"), ((2,), "value"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "values"),
    [("x_seg", (2, 1, 4)), ("BraTS-GLI-00001-000-seg", (2, 1, 3)), ("BRATS_001", (1, 2, 3))],
)
def test_all_three_brats_numberings_score_alike(tmp_path, name, values):
    model = open_model("brain-tumor-mri").description
    found = volume(boxes((9, 9, 9), *zip((1, 2, 3), np.s_[0:2, 2:5, 5:9], strict=True)))
    truth = write(
        tmp_path / f"{name}.nii.gz",
        Image(np.array([0, *values], np.uint8)[found.array], found.geometry),
    )
    rows = radpathseg.evaluate(found, truth, model=model.id)
    assert {row["name"]: row["dice"] for row in rows} == dict.fromkeys(
        [*(x.name for x in model.labels), "WT", "TC", "ET"], 1
    )


def test_lesion_wise_dice_counts_a_small_miss_and_a_false_lesion_in_full():
    model = open_model("brain-tumor-mri").description
    true = boxes((20, 20, 70), (3, np.s_[:20, :20, :20]), (3, np.s_[:5, :5, 40:45]))
    found = boxes(true.shape, (3, np.s_[:20, :20, :20]), (3, np.s_[:5, :5, 60:65]))
    row = compare([volume(found, labels=model.labels, regions=model.regions)], [volume(true)])[-1]
    assert row.dice > 0.98
    assert (row.lesion_dice, row.objects_true, row.objects_matched) == (pytest.approx(1 / 3), 2, 1)


def test_gland_scores_follow_the_challenge():
    true = boxes((12, 60), (1, np.s_[1:11, 0:10]), (2, np.s_[1:11, 10:20]), (3, np.s_[1:11, 30:40]))
    found = boxes((12, 60), (1, np.s_[1:11, 0:18]), (1, np.s_[1:11, 30:40]))
    (row,) = compare([picture(found, objects=True, source="m")], [picture(true)])
    first, second = 2 * 100 / 280, 2 * 80 / 280
    assert (row.objects_predicted, row.objects_true, row.object_f1) == (2, 3, pytest.approx(0.8))
    assert row.object_dice == pytest.approx(
        ((180 * first + 100) / 280 + (first + second + 1) / 3) / 2
    )
    assert row.object_hausdorff == pytest.approx((180 * 8 / 280 + (8 + 10 + 0) / 3) / 2)
    assert compare([picture(found)], [picture(true)]) == [row], (
        "numbered objects are recognised unaided"
    )


def test_cardiac_function():
    labels = open_model("cardiac-mri").description.labels
    frames = [
        volume(
            boxes(
                (3, 10, 20),
                (1, np.s_[0, :, :right]),
                (2, np.s_[1, :, :10]),
                (3, np.s_[2, :, :left]),
            ),
            (10, 10, 10),
            labels=labels,
        )
        for left, right in ((9, 8), (15, 12), (6, 9))
    ]
    left, right = cardiac_function(frames)
    assert list(left.values())[1:] == pytest.approx([2, 3, 150, 60, 90, 60, 105])
    assert right["ejection_percent"] == pytest.approx(25)


@pytest.mark.parametrize(
    ("entries", "flags"),
    [
        ([np.s_[2:8, 2:8, 2:8]], []),
        ([], ["No spleen was found."]),
        ([np.s_[0:2, 2:4, 2:4]], ["edge of the image"]),
        ([np.s_[2:4, 2:4, 2:4]], ["is 8 ml"]),
        ([np.s_[2:6, 2:8, 2:8], np.s_[8:11, 2:8, 2:8]], ["in 2 pieces"]),
    ],
)
def test_plausibility_flags(entries, flags):
    own = volume(boxes((12, 12, 12), *((1, box) for box in entries)), (10, 10, 10))
    work = measuring(
        Segment(named_label(1, "spleen"), Mask.of(own.array > 0)),
        own.geometry,
        Image(own.array * 50, own.geometry),
    )
    size = at_once(work)
    assert len(size.flags) == len(flags) and all(
        a in b for a, b in zip(flags, size.flags, strict=True)
    )
    assert size.mean_hu == (50 if entries else None)
