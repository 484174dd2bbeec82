import json
import os
from pathlib import Path

import pytest
import yapf  # noqa: F401  Its first import writes a cache, on which parallel workers would race.

import mmvp

SHARED_DATA = Path(__file__).resolve().parents[2] / 'shared' / 'data'
CLASSES = ('Bouncing', 'Spinning', 'Waving')


@pytest.fixture(scope='session')
def shared_data():
    """The directory of real clips and official annotation files, which cannot be redistributed."""
    if not SHARED_DATA.is_dir():
        pytest.skip('needs real clips and annotation files in ../shared/data')
    return SHARED_DATA


@pytest.fixture(scope='session', autouse=True)
def isolate_cache(tmp_path_factory):
    """Redirect mmvp's cache to a temporary directory, but keep the hub's cache of weights."""
    from huggingface_hub.constants import HF_HOME

    os.environ.update(HF_HOME=HF_HOME, XDG_CACHE_HOME=str(tmp_path_factory.mktemp('cache')))


@pytest.fixture(autouse=True)
def disable_config_formatting(monkeypatch):
    """Disable MMEngine's yapf config formatting, which takes half of a short run's time."""
    monkeypatch.setattr('mmengine.config.config.FormatCode', lambda text, **_: (text, False))


@pytest.fixture(scope='session')
def make_tiny_clip(tmp_path_factory):
    """Return a function that saves a one-layer random CLIP and returns its backbone name."""

    def save_tiny_clip(seed):
        import open_clip
        import torch
        from safetensors.torch import save_file

        directory = tmp_path_factory.mktemp('tiny_clip')
        config = dict(
            embed_dim=64,
            vision_cfg=dict(image_size=224, patch_size=56, width=64, layers=1),
            text_cfg=dict(width=16, heads=2, layers=1),
        )
        torch.manual_seed(seed)
        save_file(open_clip.CLIP(**config).state_dict(), directory / 'open_clip_model.safetensors')
        (directory / 'open_clip_config.json').write_text(json.dumps(dict(model_cfg=config)))
        return f'local-dir:{directory}'

    return save_tiny_clip


@pytest.fixture(scope='session')
def tiny_clip(make_tiny_clip):
    return make_tiny_clip(seed=0)


@pytest.fixture(scope='session')
def tiny_encoder(tmp_path_factory):
    """The config of a frozen video Swin with 64 channels and saved random weights."""
    import torch

    from tests.helpers import MODELS

    arch = dict(embed_dims=64, depths=[1], num_heads=[2])
    backbone = dict(type='SwinTransformer3D', arch=arch, patch_size=(2, 32, 32), out_indices=(0,))
    weights = tmp_path_factory.mktemp('encoder') / 'swin.pth'
    state = {f'backbone.{k}': v for k, v in MODELS.build(backbone).state_dict().items()}
    torch.save(dict(state_dict=state), weights)
    return dict(type='VideoEncoder', backbone=backbone, weights=str(weights))


@pytest.fixture(scope='session')
def tiny_video_model_directories(tmp_path_factory):
    """Save a random V-JEPA 2 and X-CLIP. Returns their directories by hub repository."""
    import torch
    import transformers

    from mmvp.models.backbones.video_transformers import VJEPA2_NAME, XCLIP_NAME

    torch.manual_seed(0)
    sizes = dict(hidden_size=64, num_attention_heads=2)
    vjepa2_config = transformers.VJEPA2Config(
        **sizes,
        num_hidden_layers=20,
        mlp_ratio=1,
        pred_hidden_size=64,
        pred_num_attention_heads=2,
        pred_num_hidden_layers=1,
    )
    sizes |= dict(num_hidden_layers=1, intermediate_size=16)
    vision_sizes = dict(mit_hidden_size=64, mit_intermediate_size=16, mit_num_attention_heads=2)
    xclip_config = transformers.XCLIPConfig(
        text_config=sizes, vision_config=sizes | vision_sizes, projection_dim=64, prompt_layers=1
    )
    models = {
        VJEPA2_NAME: transformers.VJEPA2Model(vjepa2_config),
        XCLIP_NAME: transformers.XCLIPModel(xclip_config),
    }
    directories = {name: tmp_path_factory.mktemp('video_model') for name in models}
    for name, model in models.items():
        model.save_pretrained(directories[name])
    return directories


@pytest.fixture
def tiny_video_models(tiny_video_model_directories, monkeypatch):
    """Resolve the video models' hub repositories to the tiny ones."""
    monkeypatch.setattr(
        'mmvp.models.backbones.video_transformers.fetch_hub_file',
        lambda name, filename: tiny_video_model_directories[name] / filename,
    )


@pytest.fixture(scope='session')
def clips(tmp_path_factory):
    """A synthetic data set of three classes: three training clips and one test clip each."""
    from mmvp.datasets.synthetic import write_synthetic_clips

    root = tmp_path_factory.mktemp('clips')
    write_synthetic_clips(root, train=3, test=1, classes=CLASSES)
    return root


@pytest.fixture
def tiny_model(tiny_clip):
    from tests.helpers import build_model

    return lambda **config: build_model(tiny_clip, **{'classes': CLASSES, **config})


@pytest.fixture
def tiny_config(tiny_clip, clips, tmp_path):
    """Return a loader of shipped configs with the tiny CLIP, 2 frames, 2 shots and 2 epochs."""
    from mmvp.engine.config import load_config
    from mmvp.file_utils import get_config_path
    from tests.helpers import SHORT_RUN_OPTIONS

    def load_tiny_config(options=None, name='wm_tm/folder_8shot', work_dir='run', **overrides):
        overrides = dict(backbone=tiny_clip, data_root=clips, frames=2, shots=2) | overrides
        options = SHORT_RUN_OPTIONS | {'work_dir': str(tmp_path / work_dir)} | (options or {})
        return load_config(get_config_path(name), options=options, **overrides)

    return load_tiny_config


@pytest.fixture(scope='session')
def fitted(clips, tiny_clip, tmp_path_factory):
    """A classifier on the tiny CLIP, and its model directory."""
    directory = tmp_path_factory.mktemp('fitted') / 'model'
    return mmvp.fit(clips, directory, backbone=tiny_clip, preset='small'), directory
