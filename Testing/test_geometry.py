"""Seeded property tests of geometry, orientation, resampling and masks."""

from itertools import permutations

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

from helpers import reoriented
from radpathseg.alignment import aligned_image, aligned_mask
from radpathseg.errors import RadPathSegError
from radpathseg.formats.itk import to_itk
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.inference.orientation import Orientation
from radpathseg.inference.prepare import resample
from radpathseg.inference.restore import restore
from radpathseg.roi import inside_roi
from radpathseg.segmentation import Mask, label_boxes

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
shapes = st.tuples(*[st.integers(1, 14)] * 3)


def random_geometry(random, shape):
    matrix = np.eye(4)
    matrix[:3, :3] = (
        Rotation.random(random_state=random).as_matrix()
        * random.uniform(0.5, 3, 3)
        * random.choice((-1, 1), 3)
    )
    matrix[:3, 3] = random.uniform(-3, 3, 3)
    return Geometry(shape, matrix)


@given(seeds, shapes)
def test_points_lie_where_itk_puts_them(random, shape):
    geometry = random_geometry(random, shape)
    image, point = to_itk(np.zeros(shape, np.uint8), geometry), random.uniform(0, 9, 3)
    lps = image.TransformContinuousIndexToPhysicalPoint(point[::-1].tolist())
    assert geometry.to_ras(point) == pytest.approx(np.multiply(lps, (-1, -1, 1)))
    assert geometry.to_kji(geometry.to_ras(point)) == pytest.approx(point)


@given(seeds, shapes, shapes)
def test_a_resized_grid_spans_the_same_space(random, shape, other):
    a = random_geometry(random, shape)
    b = a.resized(other)
    assert b.to_ras(b.corners_kji(0.5)) == pytest.approx(a.to_ras(a.corners_kji(0.5)))


@given(
    seeds, st.sampled_from(list(permutations(range(3)))), st.sets(st.integers(0, 2)), st.booleans()
)
def test_every_storage_order_gives_the_model_the_same_array(random, order, flips, acquired):
    image = Image(random.normal(size=(3, 5, 7)), random_geometry(random, (3, 5, 7)))
    seen = []
    for each in (image, reoriented(image, order, tuple(flips))):
        turn, tensor = (
            Orientation.of(each.geometry, acquired=acquired),
            torch.tensor(each.array.copy())[None],
        )
        seen.append(turn.to_model(tensor))
        assert torch.equal(turn.to_image(seen[-1]), tensor)
    assert torch.equal(*seen)


@given(seeds, shapes, shapes)
def test_resampling_is_symmetric_and_keeps_a_constant(random, shape, target):
    array = random.normal(size=shape)
    mirrored = resample(array[::-1, ::-1, ::-1], target, None).flip(0, 1, 2)
    torch.testing.assert_close(mirrored, resample(array, target, None), atol=1e-4, rtol=0)
    torch.testing.assert_close(resample(np.full(shape, 7), target, None), torch.full(target, 7.0))


@given(seeds, shapes)
def test_restoring_by_boxes_equals_the_argmax_of_the_whole_interpolation(random, shape):
    target = tuple(3 * n for n in shape)
    scores = F.interpolate(
        torch.tensor(random.normal(size=(1, 4, 3, 3, 3))), (8, 9, 10), mode="trilinear"
    )[0]
    p = (6 * scores).softmax(0).float()
    expected = F.interpolate(p[None], target, mode="trilinear")[0].argmax(0).numpy()
    box = (slice(0, 8), slice(0, 9), slice(0, 10))
    got = restore(p, p.argmax(0).numpy().astype(np.uint8), box, (8, 9, 10), target, [2, 7, 300])
    assert np.mean(got == np.array([0, 2, 7, 300])[expected]) > 0.995


@given(seeds)
def test_alignment_agrees_with_itk(random):
    source, target = random_geometry(random, (9, 10, 11)), random_geometry(random, (12, 12, 12))
    target = target.cropped((slice(-6, 6),) * 3)
    source = source.cropped((slice(-4, 5), slice(-5, 5), slice(-5, 6)))
    inside = random.random(source.shape_kji) < 0.5
    reference = to_itk(np.zeros(target.shape_kji, np.uint8), target)
    expected = sitk.Resample(
        to_itk(inside.astype(np.uint8), source), reference, interpolator=sitk.sitkNearestNeighbor
    )
    got = aligned_mask(Mask.of(inside), source, target).within(target.whole)
    assert np.array_equal(got, sitk.GetArrayFromImage(expected))


def test_channels_align_in_space_and_not_by_resizing():
    fine = Geometry((8, 20, 20), np.diag([1.0, 1, 2, 1]))
    coarse = fine.cropped((slice(-2, 10), slice(-6, 30), slice(-4, 24))).resized((6, 12, 14))

    def ramp(geometry):
        return geometry.to_ras(np.moveaxis(np.indices(geometry.shape_kji), 0, -1)) @ (1, 2, 3)

    assert aligned_image(Image(ramp(coarse), coarse), fine).array == pytest.approx(
        ramp(fine), abs=1e-3
    )


@given(seeds)
def test_an_roi_at_any_angle_holds_the_voxels_whose_centres_it_holds(random):
    geometry, roi = random_geometry(random, (9, 9, 9)), random_geometry(random, (3, 4, 5))
    points = roi.to_kji(geometry.to_ras(np.moveaxis(np.indices((9, 9, 9)), 0, -1)))
    expected = ((points > -0.5) & (points < np.array(roi.shape_kji) - 0.5)).all(axis=-1)
    assert np.array_equal(inside_roi(geometry, roi), expected)


@given(seeds, shapes, st.sampled_from([3, 15, 40]))
def test_label_boxes_are_scipys(random, shape, top):
    array = (random.integers(0, top + 1, shape) * (random.random(shape) < 0.1)).astype(np.uint8)
    assert label_boxes(array) == {
        n: box for n, box in enumerate(ndimage.find_objects(array), 1) if box
    }


@given(seeds, shapes)
def test_masks_behave_as_sets(random, shape):
    a, b = random.random((2, *shape)) < 0.05
    whole, first, second = tuple(slice(0, n) for n in shape), Mask.of(a), Mask.of(b)
    assert np.array_equal(Mask.joined([first, second]).within(whole), a | b)
    assert np.array_equal(first.without(second).within(whole), a & ~b)
    assert np.array_equal(first.shared(second).within(whole), a & b)


@pytest.mark.parametrize("diagonal", [(1, 0, 1, 1), (1, np.nan, 1, 1)])
def test_impossible_geometry_is_refused(diagonal):
    with pytest.raises(RadPathSegError, match="spacing or directions"):
        Geometry((2, 2, 2), np.diag(diagonal))
