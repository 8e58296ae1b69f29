"""Where tiles go: they cover what they must, and the aimed ones go to the doubt."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from helpers import abdomen, dice, moved
from radpathseg.inference.aiming import aimed_tiles
from radpathseg.inference.device import choose_device
from radpathseg.inference.layout import EDGE, Layout, tile_starts
from radpathseg.inference.predictor import Predictor
from radpathseg.model.description import Effort
from radpathseg.model.folder import open_model

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
SHAPE, WHOLE = (24, 30, 90), np.s_[0:24, 0:30, 0:90]
LEFT, RIGHT = np.s_[9:15, 12:18, 15:21], np.s_[9:15, 12:18, 66:72]


@given(st.integers(0, 40), st.integers(1, 99), st.integers(1, 30), st.sampled_from([0, 0.25, 0.5]))
def test_tiles_cover_the_region_and_stay_inside(start, length, size, overlap):
    limit = max(start + length + 3, size)
    starts = tile_starts(start, start + length, size, limit, overlap)
    assert 0 <= starts[0] <= start and start + length <= starts[-1] + size <= limit
    assert all(0 < step <= size for step in np.diff(starts))


@given(seeds)
def test_all_that_is_unseen_near_a_structure_gets_a_tile(random):
    shape = tuple(random.integers(20, 40, 3).tolist())
    layout = Layout(shape, tuple(random.integers(4, 15, 3).tolist()), (1, 1, 1))
    seen = np.zeros(shape, bool)
    seen[tuple(slice(random.integers(6), n - random.integers(6)) for n in shape)] = True
    found = seen & (random.random(shape) < 0.002)
    for box in layout.following(found, seen):
        assert seen[box].shape == layout.size and not seen[box].all()
        seen[box] = True
    assert seen[ndimage.binary_dilation(found, iterations=EDGE + 1)].all()
    assert not layout.following(found, seen)


def bells(sizes):
    return [torch.signal.windows.gaussian(n, std=n / 6) for n in sizes]


@given(seeds)
def test_aimed_tiles_are_whole_and_differ(random):
    shape = random.integers(1, 20, 3)
    sizes = tuple(random.integers(1, shape + 1).tolist())
    region = tuple(slice(int(random.integers(n)), int(n)) for n in shape)
    field = torch.tensor(random.random((3, *shape)), dtype=torch.float32)
    tiles = aimed_tiles(field.softmax(0) * field[0], field[0], bells(sizes), region, 3)
    assert {field[0][box].shape for box in tiles} == {sizes}
    assert len(set(tiles)) == len(tiles) <= 3


def centres(structures, count, weights=None):
    """Along i, for structures that are given as (box, probability)."""
    field = torch.zeros(len(structures) + 1, *SHAPE)
    for n, (box, probability) in enumerate(structures, 1):
        field[n][box] = probability
    field[0] = 1 - field.sum(dim=0)
    weights = torch.full(SHAPE, 0.05) if weights is None else weights
    tiles = aimed_tiles(field * weights, weights, bells((24, 24, 24)), WHOLE, count)
    return [(box[2].start + box[2].stop) / 2 for box in tiles]


def test_the_unsure_structure_comes_first_and_then_the_other():
    assert centres([(LEFT, 0.7), (RIGHT, 0.5)], 2) == pytest.approx([69, 18], abs=3)


def test_what_was_seen_from_a_tiles_middle_waits():
    weights = torch.full(SHAPE, 0.05)
    weights[RIGHT] = 1
    assert centres([(LEFT, 0.6), (RIGHT, 0.5)], 1, weights) == pytest.approx([18], abs=3)


def test_a_small_unsure_organ_comes_before_a_large_one():
    structures = [(np.s_[6:18, 9:21, 12:24], 0.5), (np.s_[:, :, 48:90], 0.5)]
    assert centres(structures, 1) == pytest.approx([18], abs=3)


def segmented(*, aimed, rim):
    """A wide phantom's labels, and how many tiles they took."""
    model, stages = open_model("abdomen-ct"), []
    inference = model.description.inference
    inference = replace(
        inference, fast=inference.fast if aimed else Effort(0.1), unsearched_kji=(0, 20, rim)
    )
    model = replace(model, description=replace(model.description, inference=inference))
    result = Predictor(model, choose_device("cpu")).segment(
        [moved(abdomen(), np.diag([1.1, 1, 1, 1]))],
        progress=lambda stage, done: stages.append(stage),
    )
    return result.array, sum(int(s.split()[-1]) for s in stages if "tile 1 " in s)


def test_fewer_aimed_tiles_find_the_liver_even_where_it_was_not_searched_for():
    liver = np.abs(abdomen().array - 110) < 25
    liver[..., 75:] = False  # The spleen is as bright.
    (aimed, few), (_, many) = (segmented(aimed=x, rim=20) for x in (True, False))
    assert few < many
    assert dice(aimed == 6, liver) > 0.95
    followed, _ = segmented(aimed=True, rim=60)
    assert dice(followed[..., :40] == 6, liver[..., :40]) > 0.95
