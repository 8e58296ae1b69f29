"""Each block against a slow, literal version of its equations."""

from dataclasses import replace
from itertools import product
from math import sqrt

import pytest
import torch
from torch.nn import functional as F

from monai_peer import monai
from radpathseg.networks.config import DRANetConfig, DSUNETRConfig
from radpathseg.networks.detail import LightDetail
from radpathseg.networks.dra_net import RegionalMixer
from radpathseg.networks.fusion import GDSCAM, ConvFusion
from radpathseg.networks.layers import Pointwise, ResidualUnit, Upsample
from radpathseg.networks.losses import IGNORE, bce_dice_loss, dice_ce_loss
from radpathseg.networks.paired_attention import POSITION_SCALE, GSWPABlock, PairedAttention
from radpathseg.networks.regional_attention import DynamicRegionalAttention, cluster, seed_points
from radpathseg.networks.shift_mlp import OrderedShiftMLP

CONFIG = DSUNETRConfig(heads=2, dropout=0.0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def randomised(module):
    for weight in module.parameters():
        weight.copy_(torch.randn_like(weight) * 0.4)
    return module.eval()


def close(a, b):
    torch.testing.assert_close(a, b, atol=2e-4, rtol=2e-4)


def test_attention_over_many_like_tokens_does_not_overflow_float16():
    block = randomised(PairedAttention(8, (32, 32, 32), 5, CONFIG))
    block.shared.weight *= 4
    x = torch.randn(1, 8, 1, 1, 1) + 0.1 * torch.randn(1, 8, 32, 32, 32)
    with torch.autocast("cpu", torch.float16):
        reduced = block(x)
    assert (reduced - block(x)).norm() < 0.05 * block(x).norm()


@pytest.mark.parametrize("scaling", ["sqrt", "temperature"])
def test_paired_attention_follows_equations_1_to_6(scaling):
    block = randomised(PairedAttention(8, (2, 3, 4), 5, replace(CONFIG, scaling=scaling)))
    x = torch.randn(1, 8, 2, 3, 4)
    tokens = block.norm((x + POSITION_SCALE * block.position)[0].flatten(1).T)
    q, k, v_spatial, v_channel = (tokens @ w.T for w in block.shared.weight.chunk(4))
    projected = block.projected_norm(block.project.weight @ torch.cat([k, v_spatial], dim=1))
    k_m, v_m = projected.chunk(2, dim=1)
    spatial, channel = [], []
    for n, head in enumerate((slice(0, 4), slice(4, 8))):
        q_h, k_h = q[:, head], k[:, head]
        if scaling == "sqrt":
            spatial_scores, channel_scores = q_h @ k_m[:, head].T / 2, q_h.T @ k_h / 2
        else:
            q_h, k_h = F.normalize(q_h, dim=0), F.normalize(k_h, dim=0)
            spatial_scores = sqrt(24) * q_h @ k_m[:, head].T / 2 * block.temperature[0, n]
            channel_scores = q_h.T @ k_h * block.temperature[1, n]
        spatial.append(spatial_scores.softmax(1) @ v_m[:, head])
        channel.append(v_channel[:, head] @ channel_scores.softmax(1).T)
    expected = block.spatial_gate * block.spatial_out(torch.cat(spatial, 1))
    expected += block.channel_gate * block.channel_out(torch.cat(channel, 1))
    close(block(x)[0].flatten(1).T, expected)


def test_gswpa_block_follows_equation_7():
    attention, unit = PairedAttention(8, (2, 2, 2), 4, CONFIG), ResidualUnit(8, 8, (3, 3, 3), 2)
    block, x = randomised(GSWPABlock(attention, unit, 8, 0.0)), torch.randn(1, 8, 2, 2, 2)
    y = x + attention(x)
    (conv1, norm1, _), (conv2, norm2) = unit.convs
    inner = F.leaky_relu(y + norm2(conv2(F.leaky_relu(norm1(conv1(y))))))
    close(block(x), y + F.conv3d(inner, block.mix.weight[..., None, None, None], block.mix.bias))


def test_conv_fusion_follows_equation_8():
    fusion = randomised(ConvFusion(4, (1, 2, 2), (3, 3, 3), CONFIG))
    dense, sparse = torch.randn(1, 4, 2, 4, 6), torch.randn(1, 4, 2, 2, 3)
    pooled = torch.empty_like(sparse)
    for j, i in product(range(2), range(3)):
        pooled[..., j, i] = dense[..., 2 * j : 2 * j + 2, 2 * i : 2 * i + 2].amax(dim=(3, 4))
    close(fusion(dense, sparse), fusion.convs[1](fusion.convs[0](torch.cat([sparse, pooled], 1))))


def test_gdscam_follows_equations_9_and_10():
    module = randomised(GDSCAM(8, CONFIG))
    maps = torch.randn(1, 8, 2, 2, 2), torch.randn(1, 8, 1, 1, 2)
    for branch, own, other, got in zip(
        (module.dense, module.sparse), maps, maps[::-1], module(*maps), strict=True
    ):
        layer, tokens = branch.transformer, own[0].flatten(1).T
        x = torch.cat([other[0].flatten(1).mean(1)[None], tokens])
        attention = layer.self_attn
        q, k, v = F.linear(layer.norm1(x), attention.in_proj_weight, attention.in_proj_bias).chunk(
            3, 1
        )
        heads = [(q[:, h] @ k[:, h].T / 2).softmax(1) @ v[:, h] for h in (slice(0, 4), slice(4, 8))]
        x = x + attention.out_proj(torch.cat(heads, 1))
        x = x + layer.linear2(F.gelu(layer.linear1(layer.norm2(x))))
        close(got[0].flatten(1).T, tokens + branch.gate * x[1:])


def test_upsample_is_a_transposed_convolution():
    layer, x = randomised(Upsample(3, 2, (1, 2, 4))), torch.randn(2, 3, 2, 3, 2)
    kernel = layer.linear.weight.view(1, 2, 4, 2, 3).permute(4, 3, 0, 1, 2)
    close(layer(x), F.conv_transpose3d(x, kernel, stride=(1, 2, 4)))


def test_light_detail_sums_the_image_and_the_decoder_at_each_voxel():
    layer = randomised(LightDetail(1, 3, 2, (1, 2, 2)))
    image, decoded = torch.randn(1, 1, 1, 4, 4), torch.randn(1, 3, 1, 2, 2)
    head = Pointwise(2, 3)
    got, padded = layer(image, decoded, head), F.pad(image[0, 0, 0], (1, 1, 1, 1))
    for j, i in product(range(4), range(4)):
        rows = ((j % 2) * 2 + i % 2) * 2 + torch.arange(2)
        window = padded[j // 2 * 2 :, i // 2 * 2 :][:4, :4]
        value = layer.from_decoder(decoded[0, :, 0, j // 2, i // 2])[rows]
        value = value + (window * layer.from_image.weight[rows, 0, 0]).sum(dim=(1, 2))
        close(got[0, :, 0, j, i], head.weight @ F.leaky_relu(value) + head.bias)


def literal_shift(shift, x, axis, restore):
    """x is (j, i, channel)."""
    score = shift.rank(x.mean(dim=(0, 1))) + shift.rank(x.amax(dim=(0, 1)))
    order = sorted(range(10), key=lambda c: -score[c])
    out = torch.zeros_like(x)
    for place, channel in enumerate(order):
        for j, i in product(*map(range, x.shape[:2])):
            source = [j, i]
            source[axis] -= place // 2 - 2
            if 0 <= source[axis] < x.shape[axis]:
                weighted = x[source[0], source[1], channel] * 2 * score[channel].sigmoid()
                out[j, i, channel if restore else place] = weighted
    return out


@pytest.mark.parametrize("restore", [False, True])
def test_ordered_shift_mlp_follows_equations_1_to_8(restore):
    mlp = randomised(OrderedShiftMLP(10, DRANetConfig(ranking_reduction=2, restore_order=restore)))
    batch = torch.randn(2, 5, 6, 10)
    for x, got in zip(batch, mlp(batch), strict=True):
        t = mlp.first(literal_shift(mlp.shift_height, mlp.norm(x), 0, restore))
        t = F.gelu(mlp.depthwise(t.permute(2, 0, 1))).permute(1, 2, 0)
        close(got, mlp.second(literal_shift(mlp.shift_width, t, 1, restore)))


def literal_regions(values, config):
    height, width = values.shape
    s = sqrt(height * width / config.regions)
    centres = [(float(values[j, i]), j, i) for j, i in seed_points(height, width, config.regions)]
    for _ in range(config.iterations):
        owner = {}
        for j, i in product(range(height), range(width)):
            near = [n for n, (_, y, x) in enumerate(centres) if max(abs(y - j), abs(x - i)) <= s]
            local = config.search == "local"
            distances = {
                n: ((float(values[j, i]) - v) / config.compactness) ** 2
                + local * ((y - j) ** 2 + (x - i) ** 2) / s**2
                for n, (v, y, x) in enumerate(centres)
                if n in near or not near or not local
            }
            owner[j, i] = min(distances, key=distances.get)
        for n in set(owner.values()):
            members = [(float(values[p]), *p) for p in owner if owner[p] == n]
            centres[n] = tuple(sum(column) / len(members) for column in zip(*members, strict=True))
    return torch.tensor(list(owner.values())).view(height, width)


@pytest.mark.parametrize("search", ["local", "global"])
def test_regional_attention_follows_equations_9_to_14(search):
    config = DRANetConfig(search=search, compactness=0.7)
    attention, batch = randomised(DynamicRegionalAttention(4, config)), torch.randn(2, 9, 12, 4)
    for x, got in zip(batch, attention(batch), strict=True):
        values = attention.reduce(x)[..., 0]
        regions = literal_regions(values, config)
        assert torch.equal(cluster(values[None], config).argmax(-1).view(9, 12), regions)
        for n in regions.unique():
            close(
                got[regions == n, 0],
                values[regions == n].mean().sigmoid().expand((regions == n).sum()),
            )


def test_mixer_follows_equation_15():
    mixer, x = randomised(RegionalMixer(10, DRANetConfig())), torch.randn(1, 10, 6, 6)
    pixels = x.movedim(1, -1)
    close(
        mixer(x).movedim(1, -1), pixels + mixer.scale * mixer.mlp(pixels) * mixer.attention(pixels)
    )


REVIEWED, LABELS = torch.ones(2, 4, dtype=torch.bool), torch.eye(4)[1:]


@pytest.mark.parametrize("pooled", [False, True])
def test_dice_ce_loss_is_monais(pooled):
    logits, classes = torch.randn(2, 4, 3, 5, 5), torch.randint(4, (2, 3, 5, 5), dtype=torch.uint8)
    reference = monai.losses.DiceCELoss(
        include_background=False, to_onehot_y=True, softmax=True, batch=pooled
    )
    close(
        dice_ce_loss(logits, classes, REVIEWED, LABELS, pooled=pooled),
        reference(logits, classes[:, None].long()),
    )


def test_ignored_voxels_do_not_count():
    logits, classes = torch.randn(2, 4, 3, 5, 5), torch.randint(4, (2, 3, 5, 5), dtype=torch.uint8)
    expected = dice_ce_loss(logits[:, :, 1:], classes[:, 1:], REVIEWED, LABELS)
    classes[:, 0] = IGNORE
    close(dice_ce_loss(logits, classes, REVIEWED, LABELS), expected)


def test_an_unreviewed_structure_is_not_taught_as_background():
    classes = torch.randint(3, (2, 3, 5, 5), dtype=torch.uint8)
    as_background = 9.0 * F.one_hot(classes.long(), 4).movedim(-1, 1)
    as_structure = as_background[:, [3, 1, 2, 0]]
    partly = torch.tensor([[True, True, True, False]] * 2)
    close(*(dice_ce_loss(x, classes, partly, LABELS) for x in (as_background, as_structure)))
    assert dice_ce_loss(as_structure, classes, REVIEWED, LABELS) > 2


def test_bce_dice_loss_is_half_bce_plus_dice():
    logits, truth = torch.randn(2, 1, 1, 5, 5), torch.randint(2, (2, 1, 1, 5, 5)).float()
    p = logits.sigmoid()
    bce = -(truth * p.log() + (1 - truth) * (1 - p).log()).mean()
    dice = 1 - 2 * (p * truth).sum() / (p.sum() + truth.sum())
    close(bce_dice_loss(logits, truth, torch.ones_like(truth)), 0.5 * bce + dice)
