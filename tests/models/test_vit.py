"""Compares the outputs and gradients of the exact optimizations with the upstream layers."""

import json
from unittest.mock import Mock

import open_clip
import pytest
import torch
from safetensors.torch import save_file

from mmvp.models.acceleration import onednn
from mmvp.models.backbones import CLIPBackbone
from mmvp.models.backbones.encoders import FrozenEncoder
from tests.helpers import MODELS


def make_backbone(directory, quick_gelu=True, **vision_config):
    """Build a small CLIP in which no bias is zero and no gain is one."""
    vision_config = (
        dict(image_size=32, patch_size=8, width=32, head_width=8, layers=3) | vision_config
    )
    text_config = dict(width=8, heads=1, layers=1)
    config = dict(
        embed_dim=16, quick_gelu=quick_gelu, vision_cfg=vision_config, text_cfg=text_config
    )
    torch.manual_seed(0)
    state = open_clip.CLIP(**config).state_dict()
    state = {name: value + 0.05 * torch.randn_like(value) for name, value in state.items()}
    save_file(state, directory / 'open_clip_model.safetensors')
    (directory / 'open_clip_config.json').write_text(json.dumps(dict(model_cfg=config)))
    return CLIPBackbone(f'local-dir:{directory}')


@pytest.mark.parametrize(
    ('config_overrides', 'is_optimized'),
    [
        (dict(), True),
        (dict(quick_gelu=False), True),
        (dict(layers=1, no_ln_pre=True, final_ln_after_pool=True), True),
        (dict(image_size=(27, 40)), True),
        (dict(pool_type='avg'), False),
        (dict(ls_init_value=0.5), False),
        (dict(qk_norm=True), False),
        (dict(attentional_pool=True), False),
    ],
)
def test_outputs_and_pixel_gradients_match_open_clip(
    config_overrides, is_optimized, tmp_path, monkeypatch
):
    monkeypatch.setattr('mmvp.models.backbones.clip.MAX_CPU_BATCH_TOKENS', 30)
    backbone, upstream_calls = make_backbone(tmp_path, **config_overrides).double(), []
    pixels = torch.randn(2, 3, 3, *backbone.image_size, dtype=torch.double, requires_grad=True)
    with backbone.network.visual.register_forward_hook(lambda *args: upstream_calls.append(args)):
        actual = backbone(pixels).flatten(0, 1)
    assert bool(upstream_calls) != is_optimized
    expected = backbone.network.encode_image(pixels.transpose(1, 2).flatten(0, 1))
    torch.testing.assert_close(actual, expected)
    with torch.no_grad():
        torch.testing.assert_close(backbone(pixels).flatten(0, 1), expected)
    output_gradient = torch.randn_like(expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(output, pixels, output_gradient) for output in (actual, expected))
    )


@pytest.mark.skipif(not onednn.has_onednn_kernels(torch.empty(0)), reason='needs an x86 CPU')
@pytest.mark.parametrize('name', ['ViT-B-32', 'RN50'])
def test_onednn_matches_open_clip_outputs_and_gradients(name, monkeypatch):
    kernel = Mock(wraps=onednn._run_kernel)
    monkeypatch.setattr(onednn, '_run_kernel', kernel)
    monkeypatch.setattr(onednn, 'get_cpu_capability', lambda: 'AVX512')
    torch.manual_seed(0)
    backbone, pixels = CLIPBackbone(name), torch.randn(1, 3, 2, 224, 224, requires_grad=True)
    actual = backbone(pixels)[0]
    expected = backbone.network.encode_image(pixels[0].transpose(0, 1))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    forward_calls, output_gradient = kernel.call_count, torch.randn_like(expected)
    gradient, expected_gradient = (
        torch.autograd.grad(output, pixels, output_gradient)[0] for output in (actual, expected)
    )
    assert (gradient - expected_gradient).norm() < 1e-4 * expected_gradient.norm()
    assert kernel.call_count == 2 * forward_calls > 0


@pytest.mark.parametrize(('capability', 'has_operator'), [('AVX2', True), ('AVX512', False)])
def test_linear_skips_onednn_if_slower_or_unavailable(capability, has_operator, monkeypatch):
    monkeypatch.setattr(onednn, '_run_kernel', kernel := Mock())
    monkeypatch.setattr(onednn, 'get_cpu_capability', lambda: capability)
    if not has_operator:
        monkeypatch.setattr(torch.ops, 'mkldnn', object())
    identity = torch.eye(256)
    assert torch.equal(onednn.apply_linear(identity, identity), identity)
    kernel.assert_not_called()


def test_gradients_flow_under_autocast(tmp_path):
    backbone, pixels = make_backbone(tmp_path), torch.randn(1, 3, 2, 32, 32, requires_grad=True)
    with torch.autocast('cpu', torch.bfloat16):
        bf16_output = backbone(pixels)
    bf16_gradient, fp32_gradient = (
        torch.autograd.grad(output.sum(), pixels)[0] for output in (bf16_output, backbone(pixels))
    )
    assert bf16_output.dtype == torch.bfloat16
    assert torch.cosine_similarity(bf16_gradient.flatten(), fp32_gradient.flatten(), dim=0) > 0.99


@pytest.mark.parametrize('shape', [(4, 56, 56), (20, 40, 64)])
@torch.no_grad()
def test_fused_window_attention_matches_mmaction2(shape):
    arch = dict(embed_dims=8, depths=[2, 2], num_heads=[2, 4])
    network = MODELS.build(dict(type='SwinTransformer3D', arch=arch, out_indices=(1,)))
    network.eval()
    for parameter in network.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    video, softmax_calls = torch.randn(2, 3, *shape), []
    expected = network(video)
    network.layers[0].blocks[1].attn.softmax.register_forward_hook(
        lambda *args: softmax_calls.append(args)
    )
    torch.testing.assert_close(
        FrozenEncoder(network, shape[0]).run(video), expected, atol=1e-4, rtol=0
    )
    assert not softmax_calls
