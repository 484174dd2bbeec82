"""Tests the imports of `load_config`, and its adaptation of pipelines to the backbone."""

import json

import open_clip
import pytest
from mmaction.registry import DATASETS
from safetensors.torch import save_file

from mmvp.engine.config import LOADERS, disable_testing, load_config
from mmvp.engine.input_size import DEFAULT_BACKBONES
from mmvp.engine.runner import train_in_process
from mmvp.file_utils import get_config_path
from mmvp.models.backbones import get_backbone_preprocessing
from tests.helpers import run_program


@pytest.fixture
def create_backbone(tmp_path):
    def write_backbone(size, **preprocessing):
        model_config = dict(
            embed_dim=64,
            vision_cfg=dict(image_size=size, patch_size=size // 2, width=64, layers=1),
            text_cfg=dict(width=16, heads=2, layers=1),
        )
        save_file(
            open_clip.CLIP(**model_config).state_dict(), tmp_path / 'open_clip_model.safetensors'
        )
        config = dict(model_cfg=model_config, preprocess_cfg=preprocessing)
        (tmp_path / 'open_clip_config.json').write_text(json.dumps(config))
        return f'local-dir:{tmp_path}'

    return write_backbone


def get_transform_values(config, transform_type, key):
    """Return the set of a transform argument's values over all pipelines."""
    pipelines = [config[name].dataset.pipeline for name in LOADERS if config.get(name)]
    transforms = sum(pipelines, start=config.test_pipeline)
    return {transform.get(key) for transform in transforms if transform.type == transform_type}


def test_load_config_for_default_backbone_imports_no_torch_and_sets_no_scope():
    script = f"""
import sys
from mmengine.registry import DefaultScope
from mmvp.engine.config import load_config
load_config({str(get_config_path('wm_tm/folder_8shot'))!r}, import_custom_modules=False)
print({{'torch', 'open_clip'}} & sys.modules.keys(), DefaultScope.get_current_instance())
"""
    assert run_program('-c', script).stdout == 'set() None\n'


@pytest.mark.parametrize('name', DEFAULT_BACKBONES)
def test_default_backbones_match_shipped_pipelines(name):
    preprocessing = get_backbone_preprocessing(name)
    assert (preprocessing['size'], preprocessing['resize_mode']) == ((224, 224), 'shortest')


@pytest.mark.parametrize('prompter', ['WatermarkPrompter', 'StaticPrompter'])
def test_paper_pipelines_train_at_backbone_size(prompter, create_backbone, tiny_config):
    options = {'model.backbone.name': create_backbone(64), 'model.data_preprocessor.type': prompter}
    config = tiny_config(options, backbone=None, shots=1)
    assert get_transform_values(config, 'Resize', 'scale') == {(97, 73)}
    for name in LOADERS:
        assert DATASETS.build(config[name].dataset)[0]['inputs'].shape[-2:] == (64, 64)
    assert train_in_process(disable_testing(config), 'cpu').backbone.image_size == (64, 64)


@pytest.mark.parametrize(
    ('size', 'resize_mode', 'scale', 'short_side'),
    [
        (336, 'shortest', (-1, 336), 384),
        (336, 'squash', (336, 336), 384),
        (224, 'squash', (224, 224), 256),
        (64, 'shortest', (-1, 64), 256),
    ],
)
def test_whole_clip_pipelines_use_backbone_preprocessing(
    size, resize_mode, scale, short_side, create_backbone, clips
):
    backbone = create_backbone(size, resize_mode=resize_mode, interpolation='bilinear')
    config = load_config(get_config_path('auto/zero_shot'), backbone=backbone, data_root=clips)
    assert get_transform_values(config, 'Resize', 'scale') == {scale}
    assert get_transform_values(config, 'Resize', 'keep_ratio') == {
        False if resize_mode == 'squash' else None
    }
    assert get_transform_values(config, 'Resize', 'interpolation') == {'bilinear'}
    assert get_transform_values(config, 'VideoReaderDecode', 'short_side') == {short_side}
    assert DATASETS.build(config.test_dataloader.dataset)[0]['inputs'].shape[-2:] == (size, size)


@pytest.mark.parametrize('name', ['auto/folder_8shot', 'wm_tm/ablations/static_prompt'])
def test_saved_config_is_not_scaled_again(name, create_backbone, tmp_path):
    config = load_config(get_config_path(name), backbone=create_backbone(256))
    config.dump(tmp_path / 'saved.py')
    assert get_transform_values(config, 'SpreadCrops', 'crop_size') == {256}
    assert load_config(tmp_path / 'saved.py').to_dict() == config.to_dict()


@pytest.mark.parametrize(
    ('name', 'options', 'expected_sizes'),
    [
        ('ev_clip/folder_8shot', {}, {224}),
        ('ev_clip/folder_8shot', {'model.data_preprocessor.mask': False}, {336}),
        ('wm_tm/folder_8shot', {}, {224}),  # 336 is not a multiple of 32.
        ('wm_tm/ablations/static_prompt', {'model.data_preprocessor.size': 224}, {224}),
        ('zero_shot/folder', {'adapt_preprocessing': False}, {224}),
        ('zero_shot/folder', {'test_dataloader.dataset.pipeline.4.crop_size': 192}, {192, 224}),
    ],
)
def test_crop_size_set_by_prompter_or_user_is_preserved(
    name, options, expected_sizes, create_backbone
):
    config = load_config(get_config_path(name), backbone=create_backbone(336), options=options)
    assert get_transform_values(config, 'SpreadCrops', 'crop_size') == expected_sizes
