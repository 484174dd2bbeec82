import mmengine
import pytest

from mmvp.engine.config import load_config
from mmvp.engine.runner import evaluate_model, train_model
from mmvp.file_utils import get_config_path
from tests.helpers import ROOT, SHORT_RUN_OPTIONS

CONFIGS = sorted(
    path.relative_to(ROOT / 'configs').with_suffix('').as_posix()
    for path in (ROOT / 'configs').rglob('*.py')
    if '_base_' not in path.parts
)


@pytest.mark.parametrize('name', CONFIGS)
def test_every_config_trains_and_tests(
    name, tiny_clip, tiny_encoder, tiny_video_models, clips, tmp_path
):
    config = load_config(get_config_path(name), backbone=tiny_clip, frames=2, views=(1, 1))
    config.work_dir = str(tmp_path)
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    config.test_dataloader.num_workers = 0
    for loader in filter(None, [config.train_dataloader, config.test_dataloader]):
        options = {
            key: loader.dataset[key] for key in loader.dataset.keys() & {'test_mode', 'pipeline'}
        }
        loader.dataset = dict(
            options, type=loader.dataset.type, format='folder', data_root=str(clips)
        )
    if 'encoder' in config.model.data_preprocessor:
        config.model.data_preprocessor.encoder = tiny_encoder
    checkpoint = None
    if config.get('train_cfg'):
        config.merge_from_dict(
            {
                key: SHORT_RUN_OPTIONS[key]
                for key in SHORT_RUN_OPTIONS
                if key.startswith('train_data')
            }
        )
        config.train_dataloader.dataset.shots = 1
        if config.train_cfg.type != 'ClosedFormLoop':
            config.train_cfg.update(
                max_epochs=1, warm_start=SHORT_RUN_OPTIONS['train_cfg.warm_start']
            )
        runner = train_model(config)
        assert runner.iter == 1
        assert all(parameter.isfinite().all() for parameter in runner.model.parameters())
        checkpoint = tmp_path / 'epoch_1.pth'
    config.test_evaluator.append(dict(type='DumpResults', out_file_path=str(tmp_path / 'out.pkl')))
    evaluate_model(config, checkpoint)
    scores = [sample['pred_score'] for sample in mmengine.load(tmp_path / 'out.pkl')]
    assert [(len(score), score.sum().item()) for score in scores] == [(3, pytest.approx(1))] * 3


@pytest.mark.parametrize(
    ('name', 'window', 'consistency_weight', 'batch_size', 'epochs', 'lr'),
    [
        ('ucf101', 32, 0, 64, 500, 4e-4),
        ('hmdb51', 32, 0.1, 64, 500, 4e-4),
        ('ssv2', 16, 0.01, 64, 500, 4e-4),
        ('arid', 32, 0.1, 2, 400, 2e-4),
        ('ek100_verb', 64, 0.1, 64, 500, 4e-4),
        ('egtea', 32, 1, 64, 500, 4e-4),
    ],
)
def test_ev_clip_configs_match_published_settings(
    name, window, consistency_weight, batch_size, epochs, lr
):
    config = load_config(get_config_path(f'ev_clip/{name}_8shot'))
    loaders = [config.train_dataloader, config.val_dataloader, config.test_dataloader]
    pipelines = [config.test_pipeline, *(loader.dataset.pipeline for loader in loaders)]
    assert [pipeline[1].window for pipeline in pipelines] == [window] * 4
    assert [loader.dataset.format for loader in loaders] == [name] * 3
    assert not any('Flip' in transform.type for pipeline in pipelines for transform in pipeline)
    assert config.test_dataloader.dataset.pipeline[4].num_crops == 1
    assert config.model.consistency_weight == consistency_weight
    assert config.model.data_preprocessor.encoder.size == 'small'
    assert config.train_dataloader.batch_size == batch_size
    assert config.train_cfg.max_epochs == epochs
    assert config.optim_wrapper.optimizer.lr == lr


def test_replacing_base_file_changes_backbone(tmp_path):
    text = get_config_path('wm_tm/ucf101_8shot').read_text()
    path = tmp_path / 'mine.py'
    path.write_text(text.replace('vit_b16', 'rn50').replace('..', (ROOT / 'configs').as_posix()))
    assert load_config(path).model.backbone.name == 'RN50'
