"""Compares approximate (fast mode) inference with exact inference."""

import pytest
import timm
import torch
import torch.nn.functional as F
from torch import nn

from mmvp.models.acceleration import quantization
from mmvp.models.acceleration.quantization import Int8Linear
from mmvp.models.acceleration.token_merging import merge_tokens
from mmvp.models.backbones import CLIPBackbone, Frozen, enable_fast_mode
from mmvp.video import VideoReader
from tests.helpers import generate_random_frames
from tests.models.test_vit import make_backbone

needs_int8 = pytest.mark.skipif(
    not quantization.should_use_int8(torch.empty(256, 256)), reason='needs an x86 CPU'
)
# A width of 192 is large enough for int8 quantization to apply.
WIDE_VIT = dict(image_size=52, patch_size=4, width=192, head_width=64)


def compute_relative_error(actual, exact_output):
    return ((actual - exact_output).norm(dim=-1) / exact_output.norm(dim=-1)).max().item()


@needs_int8
def test_int8_linear_quantizes_each_row_independently():
    torch.manual_seed(0)
    weight, bias = torch.randn(200, 301), 1e-3 * torch.randn(200)
    weight[0] = 0
    rows = torch.randn(6, 301) * torch.tensor([1e-3, 1, 1e4, 1, 0, 0])[:, None]
    rows[3] = F.relu(rows[3])
    rows[5] = 7
    layer = Int8Linear(weight, bias, gain=2)
    assert 0 < compute_relative_error(layer(rows), 2 * F.linear(rows, weight, bias)) < 0.03
    torch.testing.assert_close(layer(rows[:1]), layer(rows)[:1])


@needs_int8
def test_int8_linear_ignores_onnx_export_in_another_thread(monkeypatch):
    layer, rows = Int8Linear(torch.randn(200, 256), None), torch.randn(2, 256)
    expected = layer(rows)
    monkeypatch.setattr(torch.onnx, 'is_in_onnx_export', lambda: True)
    assert torch.equal(layer(rows), expected)


@needs_int8
def test_int8_accumulation_does_not_saturate():
    weight, row = torch.tensor([[1.0], [-1.0]]).expand(2, 256), torch.ones(1, 256)
    row[0, 0] = 0
    torch.testing.assert_close(Int8Linear(weight, None)(row), row @ weight.T, atol=0, rtol=0.01)


def test_merge_tokens_merges_duplicates_and_tracks_sizes():
    torch.manual_seed(0)
    distinct_tokens = torch.randn(1, 4, 8)
    tokens = distinct_tokens[:, [0, 1, 2, 1, 3, 1, 2]]
    merged_tokens, sizes = merge_tokens(tokens, None, tokens, torch.rand(1, 1, 7) + 1, keep_count=4)
    order = (merged_tokens[0, :, None] - distinct_tokens[0]).norm(dim=2).argmin(dim=1)
    torch.testing.assert_close(merged_tokens, distinct_tokens[:, order])
    assert order[0] == 0 and sizes[0, 0, order.argsort()].tolist() == [1, 3, 2, 1]

    identical_tokens = torch.ones(1, 7, 8)
    merged_tokens, sizes = merge_tokens(
        identical_tokens, None, identical_tokens, torch.ones(1, 1, 7), keep_count=4
    )
    assert merged_tokens.isfinite().all() and sizes.min() == 1 and sizes.sum() == 7


@pytest.mark.parametrize('name', ['ViT-B-32', 'RN50'])
@torch.no_grad()
def test_fast_embeddings_of_real_frames_are_close_to_exact(name, shared_data):
    frames = VideoReader(min(shared_data.glob('ucf14/train/Biking/*'))).read([0, 50])
    backbone = CLIPBackbone(name)
    mean, std = torch.tensor([backbone.mean, backbone.std])
    pixels = ((torch.from_numpy(frames) / 255 - mean) / std).permute(3, 0, 1, 2)[None]
    exact_output = backbone(pixels)
    enable_fast_mode(backbone)
    assert F.cosine_similarity(backbone(pixels), exact_output, dim=2).min() > 0.98


@pytest.mark.parametrize('use_int8', [True, False])
@pytest.mark.parametrize('quick_gelu', [True, False])
def test_fast_embedding_is_independent_of_batch(use_int8, quick_gelu, tmp_path, monkeypatch):
    if not use_int8:
        monkeypatch.setattr(torch.backends.mkldnn, 'is_available', lambda: False)
    backbone, pixels = make_backbone(tmp_path, quick_gelu, **WIDE_VIT), torch.randn(3, 3, 1, 52, 52)
    exact_output = backbone(pixels)
    enable_fast_mode(backbone)
    fast_output = backbone(pixels)
    assert 1e-3 < compute_relative_error(fast_output, exact_output) < 0.3
    pixels[1:] *= 100
    torch.testing.assert_close(backbone(pixels)[0], fast_output[0])


def test_fast_mode_is_exact_without_quantization_or_merging(tmp_path, monkeypatch):
    monkeypatch.setattr('mmvp.models.acceleration.fast_vit.KEEP_RATIOS', (1, 1))
    backbone, pixels = make_backbone(tmp_path, **WIDE_VIT), torch.randn(1, 3, 2, 52, 52).double()
    enable_fast_mode(backbone)
    backbone.double()  # A dtype or device change rebuilds the layers without int8.
    assert backbone.fast
    expected = backbone.network.encode_image(pixels[0].transpose(0, 1))
    torch.testing.assert_close(backbone(pixels)[0], expected)


def test_fast_mode_runs_under_fp16_autocast(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, 'is_available', lambda: False)
    backbone, pixels = make_backbone(tmp_path, **WIDE_VIT), torch.randn(1, 3, 1, 52, 52)
    exact_output = backbone(pixels)
    enable_fast_mode(backbone)
    fp16_autocast = torch.autocast('cpu', torch.float16)
    monkeypatch.setattr('mmvp.models.backbones.frozen.autocast_fp16', lambda _: fp16_autocast)
    assert backbone(pixels).dtype == torch.float16
    assert compute_relative_error(backbone(pixels), exact_output) < 0.3


@needs_int8
def test_fast_mode_quantizes_wide_linear_layers_of_any_network():
    network = timm.models.SwinTransformer(28, embed_dim=192, depths=[2], num_heads=[2])
    frozen_module, images = Frozen(network, 'Swin'), torch.randn(2, 3, 28, 28)
    exact_output = frozen_module.run(images)
    enable_fast_mode(nn.Sequential(frozen_module))
    assert 1e-4 < compute_relative_error(frozen_module.run(images), exact_output) < 0.03
    assert compute_relative_error(network(images), exact_output) < 1e-5


def test_fast_mode_falls_back_to_floating_point_without_int8_operators(monkeypatch):
    monkeypatch.setattr(quantization, 'INT8_OPERATORS', ('removed_operator',))
    frozen_module, inputs = Frozen(nn.Linear(256, 256), 'Linear'), torch.randn(2, 256)
    enable_fast_mode(frozen_module)
    torch.testing.assert_close(frozen_module.run(inputs), frozen_module.network(inputs))


def test_fast_mode_preserves_state_dict_and_disables_gradients(tiny_model, tiny_encoder):
    prompter = dict(type='MaskContextPrompter', encoder=tiny_encoder, mask=False)
    model = tiny_model(data_preprocessor=prompter, num_frames=2)
    initial_state = model.state_dict()
    enable_fast_mode(model)
    assert model.backbone.fast and model.data_preprocessor.encoder.fast
    torch.testing.assert_close(model.state_dict(), initial_state, atol=0, rtol=0)
    with pytest.raises(RuntimeError, match='does not require grad'):
        model(generate_random_frames(frames=2)).sum().backward()


@pytest.mark.parametrize('is_fast', [False, pytest.param(True, marks=needs_int8)])
def test_onnx_embeddings_match_at_different_batch_size(is_fast, tmp_path):
    runtime = pytest.importorskip('onnxruntime')
    backbone = make_backbone(tmp_path, layers=2, **WIDE_VIT).eval()
    pixels = torch.randn(3, 3, 2, 52, 52)
    if is_fast:
        enable_fast_mode(backbone)
    shapes = [{0: torch.export.Dim.DYNAMIC}]
    graph = torch.onnx.export(backbone, (pixels[:2],), dynamic_shapes=shapes).model_proto
    assert ('MatMulInteger' in {node.op_type for node in graph.graph.node}) == is_fast
    session = runtime.InferenceSession(graph.SerializeToString())
    (embeddings,) = session.run(None, {'pixels': pixels.numpy()})
    assert compute_relative_error(torch.from_numpy(embeddings), backbone(pixels)) < (
        0.02 if is_fast else 1e-5
    )
