"""Preprocessing, loading and hub access of backbones, with generated weights."""

import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import huggingface_hub
import open_clip
import pytest
import torch
from huggingface_hub import constants as hub
from safetensors.torch import save_file

from mmvp.errors import WeightsError
from mmvp.models.backbones import CLIPBackbone, get_backbone_preprocessing, weights
from tests.helpers import run_program

OPENAI_STATISTICS = dict(mean=open_clip.OPENAI_DATASET_MEAN, std=open_clip.OPENAI_DATASET_STD)
INCEPTION_STATISTICS = dict(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))
IDENTITY_STATISTICS = dict(mean=(0, 0, 0), std=(1, 1, 1))
TEXT_CONFIG = dict(width=8, heads=1, layers=1, context_length=16)
VISION_CONFIG = dict(image_size=32, patch_size=8, width=16, head_width=8, layers=1)


def write_model(directory, dtype=torch.float32, preprocess_cfg=None, **overrides):
    """Save a small model in open_clip's directory layout, and return the network."""
    config = dict(embed_dim=16, vision_cfg=VISION_CONFIG, text_cfg=TEXT_CONFIG) | overrides
    content = dict(model_cfg=config, preprocess_cfg=preprocess_cfg or {})
    (directory / 'open_clip_config.json').write_text(json.dumps(content))
    network = open_clip.create_model(f'local-dir:{directory}', pretrained_text=False).eval()
    state = {name: value.contiguous() for name, value in network.to(dtype).state_dict().items()}
    save_file(state, directory / 'open_clip_model.safetensors')
    return network.float()


@pytest.fixture
def cached_repository(tmp_path, monkeypatch):
    """The snapshot directory of the repository `org/model`, in a process that cannot connect."""
    root = tmp_path / 'models--org--model'
    (snapshot := root / 'snapshots' / ('0' * 40)).mkdir(parents=True)
    (root / 'refs').mkdir()
    (root / 'refs' / 'main').write_text(snapshot.name)
    monkeypatch.setattr(hub, 'HF_HUB_CACHE', str(tmp_path))
    monkeypatch.setattr(socket, 'getaddrinfo', lambda *_, **__: pytest.fail('sent a request'))
    return snapshot


@pytest.mark.parametrize(
    ('name', 'size', 'statistics', 'interpolation', 'resize_mode'),
    [
        ('ViT-B-32', 224, OPENAI_STATISTICS, 'bicubic', 'shortest'),
        ('RN50x4', 288, OPENAI_STATISTICS, 'bicubic', 'shortest'),
        ('ViT-L-14-quickgelu:FILE', 224, OPENAI_STATISTICS, 'bicubic', 'shortest'),
        ('ViT-L-14:laion2b_s32b_b82k:FILE', 224, INCEPTION_STATISTICS, 'bicubic', 'shortest'),
        ('ViT-B-16-SigLIP2:webli', 224, INCEPTION_STATISTICS, 'bicubic', 'squash'),
        ('ViT-B-16-SigLIP-384:FILE', 384, INCEPTION_STATISTICS, 'bicubic', 'squash'),
        ('PE-Core-L-14-336:FILE', 336, INCEPTION_STATISTICS, 'bilinear', 'squash'),
        ('MobileCLIP-S1:FILE', 256, IDENTITY_STATISTICS, 'bilinear', 'shortest'),
    ],
)
def test_preprocessing_matches_architecture(name, size, statistics, interpolation, resize_mode):
    # The file is not a checkpoint, so this test also checks that no weights are read.
    assert get_backbone_preprocessing(name.replace('FILE', __file__)) == dict(
        statistics, size=(size, size), interpolation=interpolation, resize_mode=resize_mode
    )


@pytest.mark.parametrize(
    ('architecture', 'message'),
    [
        ('ViT-L-14-gelu', 'differs between its tags .*laion2b_s32b_b82k.* ViT-L-14:TAG:FILE'),
        ('ViT-S-32', 'is unknown: write local-dir:DIRECTORY .*preprocess_cfg'),
    ],
)
def test_file_with_ambiguous_or_unknown_preprocessing_is_rejected(architecture, message):
    with pytest.raises(WeightsError, match=message):
        CLIPBackbone(f'{architecture}:{__file__}')


def test_backbone_from_file_has_preprocessing_of_its_architecture(tmp_path, monkeypatch):
    network = write_model(tmp_path)
    config = open_clip.get_model_config(f'local-dir:{tmp_path}')
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, 'MobileCLIP-S1', config)
    backbone = CLIPBackbone(f'MobileCLIP-S1:{tmp_path}/open_clip_model.safetensors')
    assert (backbone.mean, backbone.std, backbone.image_size) == ((0, 0, 0), (1, 1, 1), (32, 32))
    images = torch.rand(2, 3, 48, 48)
    resized_images = torch.nn.functional.interpolate(images, 32, mode='bilinear', antialias=True)
    torch.testing.assert_close(
        backbone(images[:, :, None])[:, 0], network.encode_image(resized_images)
    )


@pytest.mark.parametrize(
    'options',
    [
        dict(dtype=torch.float16),
        dict(custom_text=True, text_cfg=TEXT_CONFIG | dict(no_causal_mask=True, pool_type='last')),
        dict(custom_text=True, vision_cfg=dict(timm_model_name='eva02_tiny_patch14_224')),
        dict(custom_text=True, multimodal_cfg=TEXT_CONFIG, embed_dim=8),
    ],
    ids=['fp16', 'bidirectional', 'rotary_buffers', 'coca'],
)
@torch.no_grad()
def test_loading_matches_open_clip_without_side_effects(options, tmp_path, capfd, caplog):
    if 'multimodal_cfg' in options:
        options = options | dict(
            vision_cfg=VISION_CONFIG | dict(output_tokens=True),
            text_cfg=TEXT_CONFIG | dict(embed_cls=True, output_tokens=True),
        )
    network, random_state = write_model(tmp_path, **options), torch.get_rng_state()
    capfd.readouterr(), caplog.clear()
    backbone = CLIPBackbone(f'local-dir:{tmp_path}')
    assert torch.equal(torch.get_rng_state(), random_state)
    assert capfd.readouterr() == ('', '') and not caplog.records
    images, texts = torch.randn(1, 3, *backbone.image_size), ['wave', 'a jump']
    expected = network.encode_image(images, normalize=False)
    torch.testing.assert_close(backbone(images[:, :, None])[:, 0], expected)
    expected = network.encode_text(backbone.tokenizer(texts), normalize=True)
    torch.testing.assert_close(backbone.encode_texts(texts), expected)


@pytest.mark.skipif(sys.platform != 'linux', reason='reads /proc')
def test_safetensors_weights_are_memory_mapped(tiny_clip):
    backbone = CLIPBackbone(tiny_clip)
    lines = Path('/proc/self/maps').read_text().splitlines()
    ranges = [line.split()[0].split('-') for line in lines if line.endswith('.safetensors')]
    address = backbone.network.token_embedding.weight.data_ptr()
    assert any(int(start, 16) <= address < int(end, 16) for start, end in ranges)


def test_cached_model_and_transformers_tokenizer_load_without_requests(cached_repository):
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({'<pad>': 0, '<unk>': 1, 'wave': 2}, '<unk>'))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(cached_repository / 'tokenizer.json'))
    # As in SigLIP's repositories, there is no config.json.
    config = dict(tokenizer_class='PreTrainedTokenizerFast', pad_token='<pad>')
    (cached_repository / 'tokenizer_config.json').write_text(json.dumps(config))
    text_config = TEXT_CONFIG | dict(
        hf_tokenizer_name='org/model', pool_type='last', no_causal_mask=True
    )
    preprocessing = INCEPTION_STATISTICS | dict(resize_mode='squash')
    network = write_model(
        cached_repository, preprocess_cfg=preprocessing, custom_text=True, text_cfg=text_config
    )
    backbone = CLIPBackbone('hf-hub:org/model')
    assert backbone.preprocessing == preprocessing | dict(size=(32, 32), interpolation='bicubic')
    expected = network.encode_text(torch.tensor([[2] + [0] * 15]), normalize=True)
    torch.testing.assert_close(backbone.encode_texts(['wave']), expected)


def test_cached_transformers_text_tower_loads_without_requests(cached_repository):
    from transformers import BertConfig

    sizes = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1)
    BertConfig(vocab_size=49408, **sizes).save_pretrained(cached_repository)
    text_config = dict(hf_model_name=str(cached_repository), hf_proj_type='linear')
    network = write_model(cached_repository, text_cfg=text_config)
    file = cached_repository / 'open_clip_config.json'
    file.write_text(file.read_text().replace(str(cached_repository), 'org/model'))
    backbone = CLIPBackbone('hf-hub:org/model')
    expected = network.encode_text(backbone.tokenizer(['wave']), normalize=True)
    torch.testing.assert_close(backbone.encode_texts(['wave']), expected)


def test_missing_package_error_does_not_advise_download(tmp_path, monkeypatch):
    write_model(tmp_path, text_cfg=TEXT_CONFIG | dict(hf_tokenizer_name='org/model'))
    monkeypatch.setitem(sys.modules, 'transformers', None)
    with pytest.raises(
        WeightsError, match=r'transformers.*Install the missing package'
    ) as exception_info:
        CLIPBackbone(f'local-dir:{tmp_path}')
    assert 'mmvp download' not in str(exception_info.value)


def test_download_caps_timeout_and_falls_back_to_next_filename(monkeypatch):
    requests = []

    def download_file(repository, filename):
        requests.append((filename, hub.HF_HUB_ETAG_TIMEOUT * 1000 < 2**31))
        if filename.endswith('.safetensors'):
            raise huggingface_hub.errors.EntryNotFoundError(filename)
        return filename

    monkeypatch.setattr(hub, 'HF_HUB_ETAG_TIMEOUT', 1_500_000_000)
    monkeypatch.setattr(huggingface_hub, 'hf_hub_download', download_file)
    monkeypatch.setattr(huggingface_hub, 'get_session', Mock())
    assert weights.fetch_hub_weights('org/model', 'pytorch_model.bin') == Path('pytorch_model.bin')
    assert requests == [('model.safetensors', True), ('pytorch_model.bin', True)]


def test_backbone_construction_and_text_encoding_are_thread_safe(tiny_clip):
    shared_backbone, random_state = CLIPBackbone(tiny_clip), torch.get_rng_state()

    def encode_texts(index):
        backbone = shared_backbone if index % 8 else CLIPBackbone(tiny_clip)
        prefix = torch.full((index % 3 + 1, shared_backbone.token_dim), 0.1).cumsum(dim=1)
        return backbone.encode_texts(['wave ' * (index % 5 + 1)], prefix if index % 2 else None)

    with ThreadPoolExecutor(4) as executor:
        actual = list(executor.map(encode_texts, range(48)))
    torch.testing.assert_close(actual, [encode_texts(index) for index in range(48)])
    assert torch.equal(torch.get_rng_state(), random_state)


def test_importing_models_does_not_import_backbone_libraries():
    modules = run_program('-c', 'import sys, mmvp.models; print(*sys.modules)').stdout.split()
    assert not {'open_clip', 'timm', 'mmaction.models'} & set(modules)
