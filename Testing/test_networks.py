from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from radpathseg.inference.device import has_native_bfloat16
from radpathseg.model.folder import bundled_ids, open_model
from radpathseg.model.weights import load_network, new_network, read_weights, save_model
from radpathseg.networks.build import build_network, channels_last, for_inference
from radpathseg.networks.config import DRANetConfig, DSUNETRConfig
from radpathseg.networks.layers import conv

SMALL_3D = DSUNETRConfig(
    widths=(8, 8, 8, 8), blocks=1, heads=2, stem_stride=(1, 1, 1), projections=(4, 4, 4, 4)
)
SMALL_2D = DRANetConfig(widths=(30, 30, 30, 30), decoder_widths=(8,) * 5, ranking_reduction=2)


@pytest.mark.parametrize(
    ("config", "shape", "outputs", "millions", "billions"),
    [
        (DSUNETRConfig(), (1, 64, 128, 128), 14, 67, 41),
        (DRANetConfig(), (3, 1, 224, 224), 1, 15.3, 4.2),
    ],
)
def test_paper_sizes(config, shape, outputs, millions, billions):
    with torch.device("meta" if config.spatial_dims == 3 else "cpu"):
        network = build_network(config, shape[0], outputs, shape[1:]).eval()
        with FlopCounterMode(display=False) as counter:
            network(torch.zeros(1, *shape))
    assert sum(w.numel() for w in network.parameters()) / 1e6 == pytest.approx(millions, rel=0.1)
    assert counter.get_total_flops() / 2e9 == pytest.approx(billions, rel=0.1)


def gradients(network, image, dtype=torch.float32):
    network.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        outputs = network.train()(image)
    losses = []
    for logits in outputs if isinstance(outputs, list) else [outputs]:
        target = F.adaptive_avg_pool3d(image[:, :1], logits.shape[2:]) > 0
        losses.append(
            F.binary_cross_entropy_with_logits(logits.float(), target.float().expand_as(logits))
        )
    sum(losses).backward()
    return {name: weight.grad for name, weight in network.named_parameters()}


@pytest.mark.parametrize(
    "config",
    [
        SMALL_3D,
        *(
            replace(SMALL_3D, **{switch: False})
            for switch in ("dual_scale", "gates", "cross_attention")
        ),
        SMALL_2D,
        *(replace(SMALL_2D, **{switch: False}) for switch in ("shift_mlp", "regional_attention")),
    ],
)
def test_every_parameter_gets_a_gradient(config):
    torch.manual_seed(0)
    patch = (1, 64, 64) if config.spatial_dims == 2 else (16, 32, 32)
    found = gradients(build_network(config, 2, 3, patch), torch.randn(2, 2, *patch))
    assert [name for name, grad in found.items() if grad is None or not grad.any()] == []


@pytest.mark.parametrize("name", bundled_ids())
def test_bundled_networks_keep_every_named_part_and_train_all_of_them(name):
    torch.manual_seed(0)
    model = open_model(name).description
    network = new_network(model)
    parts = {type(module).__name__ for module in network.modules()}
    named = (
        {"OrderedShiftMLP", "DynamicRegionalAttention"}
        if model.is_2d
        else {"PairedAttention", "GDSCAM", "ConvFusion"}
    )
    assert named <= parts
    found = gradients(network, torch.randn(2, model.input_count, *model.preprocessing.patch_kji))
    assert [name for name, grad in found.items() if grad is None or not grad.any()] == []


@pytest.mark.parametrize("name", ["cardiac-mri", "abdomen-ct", "colon-glands"])
def test_bfloat16_gradients_agree_with_float32(name):
    torch.manual_seed(0)
    model = open_model(name)
    network, step = load_network(model), model.description.network.size_step
    # Where bfloat16 is emulated it is slow, so the input is small.
    size = [n * (3 if has_native_bfloat16() else 2) if n > 1 else 1 for n in step]
    coarse = torch.randn(2, model.description.input_count, *[max(n // 8, 1) for n in size])
    image = F.interpolate(coarse, size, mode="trilinear")
    exact, reduced = (gradients(network, image, dtype) for dtype in (torch.float32, torch.bfloat16))
    cosines = torch.tensor([
        F.cosine_similarity(exact[k].flatten(), reduced[k].flatten(), dim=0, eps=1e-30)
        for k in exact if exact[k].ndim > 1 and ".rank." not in k
    ])  # fmt: skip
    assert cosines.median() > 0.95
    assert cosines.quantile(0.1) > 0.85


@pytest.mark.parametrize("name", ["cardiac-mri", "colon-glands"])
def test_folding_the_normalisation_changes_nothing(name):
    torch.manual_seed(0)
    model = open_model(name)
    image = torch.randn(
        1, model.description.input_count, *model.description.preprocessing.patch_kji
    )
    with torch.no_grad():
        folded = for_inference(load_network(model), torch.float32)(image)
        torch.testing.assert_close(folded, load_network(model)(image), atol=5e-3, rtol=1e-3)


@pytest.mark.parametrize(("bits", "error"), [(8, 1 / 250), (16, 1 / 1000)])
def test_stored_weights_come_back_within_their_precision(tmp_path, bits, error):
    description = open_model("cardiac-mri").description
    network = new_network(description)
    save_model(tmp_path, description, network, bits)
    stored = read_weights(open_model(tmp_path))
    for name, weight in network.state_dict().items():
        assert (stored[name] - weight).abs().max() <= error * weight.abs().max()


@pytest.mark.parametrize("slices", [1, 2, 3, 4])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (4, 2)])
def test_bfloat16_gradients_are_right_for_few_slices(slices, kernel, stride):
    torch.manual_seed(0)
    layer = channels_last(conv(32, 32, (kernel,) * 3, (stride,) * 3, bias=False))
    x = torch.randn(2, slices * stride, 6, 6, 32).movedim(-1, 1).requires_grad_()
    found = []
    for reduced in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=reduced):
            found.append(torch.autograd.grad(layer(x).square().sum(), (layer.weight, x)))
    for exact, rounded in zip(*found, strict=True):
        assert (rounded - exact).norm() < 0.02 * exact.norm()


@pytest.mark.parametrize(("kernel", "stride"), [((3, 3, 3), (1, 1, 1)), ((1, 4, 4), (1, 2, 2))])
def test_a_single_float32_tile_is_convolved_as_torch_would(kernel, stride):
    layer, tile = conv(3, 8, kernel, stride, bias=True).eval(), torch.randn(1, 3, 4, 8, 6)
    torch.testing.assert_close(layer(tile), torch.nn.Conv3d.forward(layer, tile))
