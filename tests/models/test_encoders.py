import logging
import socket
from unittest.mock import Mock

import pytest
import timm
import torch
from mmengine import DefaultScope, MMLogger
from mmengine.config import Config

from mmvp.errors import WeightsError
from mmvp.file_utils import get_config_path
from mmvp.models.backbones import ImageEncoder, OmnivoreEncoder, VideoEncoder
from mmvp.models.build import build_component
from tests.helpers import MODELS, generate_random_frames

MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None, None]


def save_weights(backbone, path):
    torch.save(MODELS.build(backbone).state_dict(), path)
    return str(path)


def write_omnivore_checkpoint(size, window, path):
    """Save random weights in the published layout, and return their network."""
    network = MODELS.build(dict(type='SwinTransformer3D', arch=size, window_size=window))
    network.eval()
    torch.nn.init.normal_(network.norm3.weight)
    trunk = {
        name.replace('norm3.', 'norm.'): tensor for name, tensor in network.state_dict().items()
    }
    trunk['depth_patch_embed.proj.weight'] = torch.zeros(96, 1, 2, 4, 4)
    torch.save(dict(trunk=trunk, heads={}), path)
    return network


@pytest.mark.parametrize(
    ('size', 'window', 'channels'), [('tiny', (8, 7, 7), 768), ('base', (16, 7, 7), 1024)]
)
@torch.no_grad()
def test_omnivore_loads_published_checkpoint_layout(size, window, channels, tmp_path):
    network = write_omnivore_checkpoint(size, window, tmp_path / 'omnivore.torch')
    encoder = OmnivoreEncoder(size, str(tmp_path / 'omnivore.torch')).train()
    video = generate_random_frames(clips=1, frames=2) / 255
    assert encoder.channels == channels
    torch.testing.assert_close(encoder(video), network((video - MEAN) / STD), atol=1e-4, rtol=0)


def test_omnivore_downloads_once_and_rejects_mismatched_size(tmp_path, monkeypatch):
    urls = []

    def download_file(url, path, progress):
        urls.append(url)
        write_omnivore_checkpoint('tiny', (8, 7, 7), path)

    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    monkeypatch.setattr(torch.hub, 'download_url_to_file', download_file)
    assert OmnivoreEncoder('tiny').identity == OmnivoreEncoder('tiny').identity
    assert urls == ['https://dl.fbaipublicfiles.com/omnivore/models/swinT_checkpoint.torch']
    with pytest.raises(WeightsError, match='lacks'):
        OmnivoreEncoder('small', str(next(tmp_path.rglob('*.torch'))))


def test_download_error_names_url_and_alternative_encoder(monkeypatch):
    def download_file(url, path, progress):
        raise OSError('no route')

    monkeypatch.setattr(torch.hub, 'download_url_to_file', download_file)
    with pytest.raises(WeightsError, match=r'swinS_checkpoint\.torch.*swin_tiny\.py'):
        OmnivoreEncoder()


@torch.no_grad()
def test_swin_latent_matches_timm_maps_averaged_over_frame_pairs():
    config = Config.fromfile(get_config_path('_base_/encoders/swin_tiny')).encoder
    reference_model = timm.create_model(config.backbone.model_name, pretrained=True).eval()
    video = generate_random_frames(clips=1, frames=4) / 255
    feature_maps = reference_model.forward_features(((video - MEAN) / STD)[0].transpose(0, 1))
    expected = ((feature_maps[0::2] + feature_maps[1::2]) / 2).permute(3, 0, 1, 2)[None]
    torch.testing.assert_close(MODELS.build(config)(video), expected, atol=1e-4, rtol=0)


def test_cached_timm_encoder_loads_without_requests_logs_or_random_draws(monkeypatch):
    config = Config.fromfile(get_config_path('_base_/encoders/swin_tiny')).encoder
    identity = build_component(config).identity  # This call populates the hub cache.
    handler, random_state = Mock(level=logging.DEBUG), torch.get_rng_state()
    monkeypatch.setattr(MMLogger.get_current_instance(), 'handlers', [handler])
    monkeypatch.setattr(socket, 'getaddrinfo', lambda *_, **__: pytest.fail('sent a request'))
    monkeypatch.setattr('huggingface_hub.constants.HF_HUB_OFFLINE', False)
    # Checkpoints record the identity, so its value must not change between releases.
    assert build_component(config).identity == identity == 'TIMMBackbone (weights a76c3aa8e1cc)'
    assert torch.equal(torch.get_rng_state(), random_state)
    handler.handle.assert_not_called()


def test_encoder_with_mmaction2_layer_types_builds_without_default_scope(tmp_path, monkeypatch):
    backbone = dict(type='ResNet2Plus1d', depth=18, base_channels=8, pretrained2d=False)
    backbone |= dict(conv_cfg=dict(type='Conv2plus1d'))
    weights = save_weights(backbone, tmp_path / 'weights.pth')
    monkeypatch.setattr(DefaultScope, '_instance_dict', {})
    encoder = build_component(dict(type='VideoEncoder', backbone=backbone, weights=weights))
    assert encoder.channels == 64 and DefaultScope.get_current_instance() is None


def make_timm_config(name, **options):
    return dict(type='mmpretrain.TIMMBackbone', model_name=name, **options)


PATHWAY = dict(type='resnet3d', depth=50, pretrained=None, lateral=False, base_channels=8)


@pytest.mark.parametrize(
    ('encoder', 'backbone', 'channels'),
    [
        (ImageEncoder, dict(type='mmpretrain.ResNet', depth=18, out_indices=(2, 3)), 512),
        (ImageEncoder, make_timm_config('resnet10t'), 512),
        (ImageEncoder, make_timm_config('vit_tiny_patch16_224', depth=1), 192),
        (ImageEncoder, dict(type='ResNet', depth=18), 512),
        (VideoEncoder, dict(type='ResNet3d', depth=18, base_channels=8), 64),
        (VideoEncoder, dict(type='VisionTransformer', embed_dims=24, depth=1, num_frames=4), 24),
        (
            VideoEncoder,
            dict(
                type='ResNet3dSlowFast',
                resample_rate=2,
                speed_ratio=2,
                slow_pathway=PATHWAY,
                fast_pathway=PATHWAY,
            ),
            512,
        ),
    ],
)
def test_latent_shape_is_independent_of_backbone_type(encoder, backbone, channels, tmp_path):
    from mmvp.compat import skip_broken_multimodal_models

    skip_broken_multimodal_models('mmpretrain')
    encoder = encoder(backbone, save_weights(backbone, tmp_path / 'weights.pth'), num_frames=4)
    assert encoder.channels == channels
    assert encoder(generate_random_frames(frames=4) / 255).shape == (2, channels, 2, 7, 7)


def test_encoder_requires_weights():
    with pytest.raises(WeightsError, match='needs `weights`'):
        ImageEncoder(make_timm_config('resnet10t'))
