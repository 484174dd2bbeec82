"""Compares the outputs of pretrained backbones with those of open_clip."""

import socket
from pathlib import Path

import open_clip
import pytest
import torch
from huggingface_hub import constants as hub
from safetensors.torch import load

from mmvp.errors import InputError, WeightsError
from mmvp.models.backbones import CLIPBackbone
from mmvp.models.backbones.pretrained_clip import resolve_name
from mmvp.models.backbones.weights import fetch_hub_file
from tests.helpers import build_model, generate_random_frames


@pytest.mark.parametrize('name', ['ViT-B-32', 'RN50'])
@torch.no_grad()
def test_embeddings_match_open_clip_in_train_mode(name):
    reference_model = open_clip.create_model(f'{name}-quickgelu', 'openai').eval()
    model = build_model(name, classes=['ApplyEyeMakeup', 'brush_hair'])
    model.init_weights()
    model.train()
    frames = generate_random_frames(clips=1, frames=2)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = reference_model.encode_image((frames[0].transpose(0, 1) / 255 - mean) / std)
    torch.testing.assert_close(model.encode(frames)[0].frames[0], expected, atol=1e-4, rtol=0)

    tokens = open_clip.tokenize(['A video of apply eye makeup', 'A video of brush hair'])
    texts = reference_model.encode_text(tokens, normalize=True)
    assert model.backbone.logit_scale == pytest.approx(100, abs=0.01)
    actual = model.get_text_embeddings() / model.backbone.logit_scale
    torch.testing.assert_close(actual, texts, atol=1e-4, rtol=0)


def test_local_file_has_identity_of_hub_weights():
    file = fetch_hub_file('timm/vit_base_patch32_clip_224.openai', 'open_clip_model.safetensors')
    local_backbone = CLIPBackbone(f'ViT-B-32-quickgelu:{file}')
    # Checkpoints record `identity`, so its value must not change between releases.
    assert local_backbone.identity == 'ViT-B-32-quickgelu (weights 9d3659d27f19)'
    assert CLIPBackbone(f'ViT-B-32:openai:{file}').identity == local_backbone.identity
    with pytest.raises(WeightsError, match='does not record its activation'):
        CLIPBackbone(f'ViT-B-32:{file}')


@pytest.mark.parametrize(
    ('name', 'expected'),
    [
        ('ViT-B/16', ('ViT-B-16-quickgelu', 'openai')),
        ('ViT-L-14', ('ViT-L-14-quickgelu', 'openai')),
        ('RN101', ('RN101-quickgelu', 'openai')),
        ('ViT-B-32:laion2b_s34b_b79k', ('ViT-B-32', 'laion2b_s34b_b79k')),
    ],
)
def test_resolve_name_selects_activation_of_tag(name, expected):
    assert resolve_name(name) == (*expected, None)


def test_backbone_rejects_invalid_name_or_weights(tmp_path):
    (tmp_path / 'broken.pt').write_text('not weights')
    for name, message in [
        ('ViT-Z-99', 'not an open_clip name'),
        ('naflexclap_xxs:laion_audio_xl_s1b', 'has no image tower'),
        ('ViT-B-32:nowhere.pt', 'neither a file nor a tag'),
        (f'RN50-gelu:{tmp_path}/broken.pt', 'cannot load CLIP'),
    ]:
        with pytest.raises(WeightsError, match=message):
            CLIPBackbone(name)


def test_uncached_backbone_raises_in_offline_mode(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, 'HF_HUB_OFFLINE', True)
    monkeypatch.setattr(hub, 'HF_HUB_CACHE', str(tmp_path))
    with pytest.raises(WeightsError, match='mmvp download'):
        CLIPBackbone('ViT-B-32')


@pytest.mark.parametrize('is_listening', [False, True])
def test_unreachable_hub_raises_without_retries(is_listening, tmp_path, monkeypatch, caplog):
    with socket.socket() as server:
        server.bind(('127.0.0.1', 0))
        if is_listening:
            server.listen()
        endpoint = f'http://127.0.0.1:{server.getsockname()[1]}'
        template = hub.HUGGINGFACE_CO_URL_TEMPLATE.replace(hub.ENDPOINT, endpoint)
        settings = dict(ENDPOINT=endpoint, HUGGINGFACE_CO_URL_TEMPLATE=template)
        settings |= dict(HF_HUB_OFFLINE=False, HF_HUB_CACHE=str(tmp_path), HF_HUB_ETAG_TIMEOUT=0.1)
        for name, value in settings.items():
            monkeypatch.setattr(hub, name, value)
        with pytest.raises(WeightsError, match=r'not cached, .* cannot be reached.*mmvp download'):
            CLIPBackbone('ViT-B-32')
    assert not caplog.records


def test_loaded_weights_match_file_and_do_not_write_through(tiny_clip):
    file = Path(tiny_clip.removeprefix('local-dir:'), 'open_clip_model.safetensors')
    content = file.read_bytes()
    state = CLIPBackbone(tiny_clip).network.state_dict()
    torch.testing.assert_close(dict(state), load(content), atol=0, rtol=0)
    state['visual.proj'].zero_()
    assert file.read_bytes() == content


def test_encode_texts_rejects_truncated_label(tiny_clip):
    backbone = CLIPBackbone(tiny_clip)
    assert backbone.encode_texts(['wave ' * 74]).shape == (1, 64)
    with pytest.raises(InputError, match='too long'):
        backbone.encode_texts(['wave ' * 76])
