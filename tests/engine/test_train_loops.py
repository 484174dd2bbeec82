import multiprocessing
import shutil
import socket
from pathlib import Path

import pytest
import torch
from mmaction.registry import LOOPS

from mmvp.datasets.samplers import GlobalBatchSampler
from mmvp.engine.config import disable_validation
from mmvp.engine.optimization import profile_training
from mmvp.engine.runner import build_runner, train_model
from mmvp.engine.train_loops import BaseTrainLoop
from mmvp.errors import InputError
from mmvp.models.backbones import CLIPBackbone
from mmvp.models.prompters import MaskContextPrompter
from tests.helpers import copy_parameters, generate_random_frames, run_program
from tests.plugins import InterruptHook

# Adam normalizes the gradient, which would mask an incorrectly weighted micro-batch.
SGD_OPTIONS = {
    'optim_wrapper': dict(_delete_=True, optimizer=dict(type='SGD', lr=1e-2, momentum=0.9)),
    'train_cfg.warm_start': None,
    'train_cfg.gradient_frames': 1,
}
FINAL_FIT_OPTIONS = {'train_cfg.final_fit': dict(steps=3)}
HEAD_ONLY_OPTIONS = {'model.data_preprocessor.type': 'Prompter'}


def compute_updates(config):
    """Train, and return the change in each parameter."""
    runner = build_runner(config)
    initial_parameters = copy_parameters(runner.model)
    return {
        name: parameter - initial_parameters[name]
        for name, parameter in copy_parameters(runner.train()).items()
    }


def assert_same_updates(actual, expected):
    for module_name in ('data_preprocessor', 'cls_head'):
        actual_update, expected_update = (
            torch.cat(
                [
                    update.flatten()
                    for name, update in updates.items()
                    if name.startswith(module_name)
                ]
            )
            for updates in (actual, expected)
        )
        assert (actual_update - expected_update).norm() < 1e-3 * expected_update.norm()


@pytest.fixture
def encoded_batch_sizes(monkeypatch):
    batch_sizes, forward = [], CLIPBackbone.forward
    monkeypatch.setattr(
        CLIPBackbone, 'forward', lambda self, x: batch_sizes.append(len(x)) or forward(self, x)
    )
    return batch_sizes


@pytest.mark.parametrize('world_size', [1, 2, 3, 8])
def test_sampler_shards_each_batch_without_padding(world_size):
    expected = list(GlobalBatchSampler(clip_count=13, batch_size=6, seed=5))
    rank_samplers = [
        GlobalBatchSampler(13, 6, 5, rank=rank, world_size=world_size) for rank in range(world_size)
    ]
    global_batches = [
        [view for shard in shards for view in shard] for shards in zip(*rank_samplers, strict=True)
    ]
    assert global_batches == expected
    assert sorted(index for batch in expected for index, _ in batch) == list(range(13))


def test_updates_are_independent_of_micro_batch_size_and_workers(tiny_config):
    expected = compute_updates(tiny_config(SGD_OPTIONS | {'train_cfg.micro_batch_size': 4}))
    micro_batch_options = SGD_OPTIONS | {
        'train_cfg.micro_batch_size': 3,
        'train_dataloader.num_workers': 2,
    }
    assert_same_updates(
        compute_updates(tiny_config(micro_batch_options, work_dir='micro_batched')), expected
    )


def test_updates_are_independent_of_world_size(tiny_config, tmp_path):
    # With 6 clips and batch_size=5, batch 1 has uneven shards and batch 2 leaves one rank idle.
    options = SGD_OPTIONS | FINAL_FIT_OPTIONS | {'train_dataloader.batch_size': 5}
    config = tiny_config(options, work_dir='two')
    config.custom_imports.imports.append('tests.plugins')
    config.custom_hooks = [dict(type='RecordRankHook')]
    config.dump(tmp_path / 'config.py')
    with socket.socket() as probe_socket:
        probe_socket.bind(('127.0.0.1', 0))
        port = str(probe_socket.getsockname()[1])
    script = Path('tools/dist_train.sh').resolve()
    run_program(script, tmp_path / 'config.py', 2, '--diff-rank-seed', cwd=tmp_path, PORT=port)

    rank_0_state, rank_1_state = (torch.load(tmp_path / f'two/rank_{rank}.pt') for rank in (0, 1))
    torch.testing.assert_close(rank_0_state['weights'], rank_1_state['weights'], atol=0, rtol=0)
    evaluated_clip_names = (
        rank_0_state['evaluated_clip_names'] + rank_1_state['evaluated_clip_names']
    )
    assert len(evaluated_clip_names) == len(set(evaluated_clip_names)) == 3
    # Subtract the rank's initial weights, whose rounding depends on the thread count.
    actual = {
        name: rank_0_state['weights'][name] - initial_weight
        for name, initial_weight in rank_0_state['initial_weights'].items()
    }
    assert_same_updates(actual, compute_updates(tiny_config(options)))


@pytest.mark.parametrize(
    'options', [{}, HEAD_ONLY_OPTIONS | {'train_cfg.cached_views': 2}], ids=['end to end', 'cached']
)
def test_resumed_run_matches_uninterrupted_run(options, tiny_config):
    options = (
        options | FINAL_FIT_OPTIONS | {'train_cfg.max_epochs': 3, 'train_cfg.gradient_frames': 1}
    )
    expected_parameters = copy_parameters(
        train_model(tiny_config(options, work_dir='uninterrupted')).model
    )
    with pytest.raises(KeyboardInterrupt):
        train_model(
            tiny_config(options | {'custom_hooks': [dict(type='InterruptHook', at_iter=3)]})
        )
    resumed_runner = train_model(
        tiny_config(
            options | {'resume': True, 'custom_hooks': [dict(type='InterruptHook', at_iter=None)]}
        )
    )
    (hook,) = (hook for hook in resumed_runner.hooks if isinstance(hook, InterruptHook))
    assert hook.iters == [2, 3, 4, 5]
    torch.testing.assert_close(
        copy_parameters(resumed_runner.model), expected_parameters, atol=0, rtol=0
    )


@pytest.mark.parametrize(
    ('views', 'is_deterministic', 'encoding_count'),
    [(2, False, 2), (None, True, 1), (None, False, 4)],
)
def test_cached_views_are_encoded_once(
    views, is_deterministic, encoding_count, tiny_config, encoded_batch_sizes
):
    options = {'train_cfg.cached_views': views, 'train_cfg.warm_start': None}
    config = tiny_config(HEAD_ONLY_OPTIONS | options | {'train_cfg.max_epochs': 4})
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    if is_deterministic:
        config.train_dataloader.dataset.pipeline = config.centre_pipeline
    train_model(config)
    assert sum(encoded_batch_sizes) == 1 + 6 * encoding_count  # One clip is profiled.


def test_cached_features_give_same_updates(tiny_config, tiny_encoder):
    prompter = dict(type='MaskContextPrompter', mask=False, encoder=tiny_encoder)
    options = SGD_OPTIONS | {'model.data_preprocessor': prompter}
    cached_updates, uncached_updates = (
        compute_updates(tiny_config(options | {'train_cfg.cached_views': n})) for n in (2, None)
    )
    assert_same_updates(cached_updates, uncached_updates)


def test_latent_cache_encodes_each_clip_once_with_same_updates(
    tiny_config, tiny_encoder, monkeypatch
):
    def train_and_count(work_dir):
        prompter = dict(type='MaskContextPrompter', encoder=tiny_encoder)
        options = SGD_OPTIONS | {'model.data_preprocessor': prompter}
        config = tiny_config(options, work_dir=work_dir, shots=1, views=(1, 1))
        config.train_dataloader.dataset.pipeline = config.test_pipeline
        batch_sizes.clear()
        return compute_updates(disable_validation(config)), sum(batch_sizes)

    batch_sizes, compute_latent = [], MaskContextPrompter.compute_frozen_latent
    monkeypatch.setattr(
        MaskContextPrompter,
        'compute_frozen_latent',
        lambda *args: batch_sizes.append(len(args[1])) or compute_latent(*args),
    )
    cached_updates, latent_count = train_and_count('cached')
    assert latent_count == 3
    monkeypatch.setattr('mmvp.engine.train_features.MAX_LATENT_CACHE_BYTES', 0)
    uncached_updates, latent_count = train_and_count('uncached')
    assert latent_count == 2 + 2 * 3  # Profiling encodes 2 clips, and each of 2 epochs 3.
    assert_same_updates(cached_updates, uncached_updates)


def test_warm_start_updates_only_head(tiny_config):
    updates = compute_updates(tiny_config({'optim_wrapper.optimizer.lr': 0.0}))
    assert {name.split('.')[0] for name, update in updates.items() if update.any()} == {'cls_head'}


def test_final_fit_reuses_features_and_is_checkpointed(tiny_config, encoded_batch_sizes, tmp_path):
    def train_once(work_dir, key, steps):
        options = {
            'train_cfg.warm_start': None,
            key: dict(steps=steps, lr=2e-4, warmup=1, smoothing=0.1),
        }
        options |= {'optim_wrapper.optimizer.lr': 0.0, 'train_cfg.max_epochs': 1}
        train_model(disable_validation(tiny_config(options, work_dir=work_dir)))
        return torch.load(tmp_path / work_dir / 'epoch_1.pth')['state_dict']

    final_fit_state = train_once('last', 'train_cfg.final_fit', 3)
    assert sum(encoded_batch_sizes) == 1 + 6
    assert final_fit_state['cls_head.attention.attention.in_proj_bias'].any()
    # With lr=0 the prompter is constant, so warm_start and final_fit are equivalent.
    warm_start_state = train_once('first', 'train_cfg.warm_start', 3)
    torch.testing.assert_close(final_fit_state, warm_start_state, atol=2e-5, rtol=0)


def test_micro_batch_size_decreases_with_frame_count(tiny_model):
    model = tiny_model(data_preprocessor=dict(type='WatermarkPrompter'))

    def get_micro_batch_size(frame_count):
        frames = generate_random_frames(1, frame_count)
        return profile_training(model, lambda: model.encode(frames)[0]).micro_batch_size

    assert 1 < get_micro_batch_size(16) < get_micro_batch_size(4)


def test_seed_selects_shots_and_shot_list_reproduces_them(tiny_config, tmp_path):
    def train_and_read_shots(name, **overrides):
        train_model(tiny_config(HEAD_ONLY_OPTIONS, work_dir=name, shots=1, **overrides))
        return (tmp_path / name / 'shots.txt').read_text().splitlines()

    first_shots = train_and_read_shots('first', seed=1)
    assert [name.split('/')[-2] for name in first_shots] == ['Bouncing', 'Spinning', 'Waving']
    assert train_and_read_shots('second', seed=2) != first_shots
    assert (
        train_and_read_shots('listed', seed=2, shot_list=tmp_path / 'first/shots.txt')
        == first_shots
    )


def test_train_test_leakage_raises_for_every_seed(tiny_config, clips, tmp_path):
    root = shutil.copytree(clips, tmp_path / 'clips')
    (root / 'test/Waving/leak.mp4').symlink_to(root / 'train/Waving/train_0.mp4')
    for seed in range(3):
        with pytest.raises(InputError, match=r'leak\.mp4 are the same video, in train and test'):
            train_model(tiny_config(data_root=root, shots=1, seed=seed))


def test_non_finite_loss_raises_before_checkpoint(tiny_config, tmp_path):
    options = {'optim_wrapper.optimizer.lr': 1e30, 'train_dataloader.batch_size': 6}
    with pytest.raises(InputError, match='loss became nan'):
        train_model(tiny_config(HEAD_ONLY_OPTIONS | options))
    (checkpoint,) = (tmp_path / 'run').glob('*.pth')
    assert all(value.isfinite().all() for value in torch.load(checkpoint)['state_dict'].values())


def test_non_finite_gradient_raises_before_optimizer_step(tiny_config, tmp_path):
    runner = build_runner(tiny_config(HEAD_ONLY_OPTIONS | {'train_cfg.warm_start': None}))
    trademark = runner.model.cls_head.trademark
    trademark.register_hook(lambda grad: grad * torch.inf if runner.epoch else grad)
    with pytest.raises(InputError, match=r'gradient became (nan|inf) in epoch 2'):
        runner.train()
    (checkpoint,) = (tmp_path / 'run').glob('*.pth')
    assert torch.equal(torch.load(checkpoint)['state_dict']['cls_head.trademark'], trademark)


def test_diverged_final_fit_is_not_checkpointed(tiny_config, tmp_path):
    with pytest.raises(InputError, match='on cached features'):
        train_model(
            tiny_config(HEAD_ONLY_OPTIONS | {'train_cfg.final_fit': dict(steps=3, lr=1e30)})
        )
    assert [path.name for path in (tmp_path / 'run').glob('*.pth')] == ['epoch_1.pth']


def test_interrupted_run_terminates_workers(tiny_config):
    options = {'train_dataloader.num_workers': 2, 'train_cfg.warm_start': None}
    options['custom_hooks'] = [dict(type='InterruptHook', at_iter=1)]
    initial_children = set(multiprocessing.active_children())
    runner = build_runner(tiny_config(HEAD_ONLY_OPTIONS | options))
    with pytest.raises(KeyboardInterrupt):
        runner.train()
    assert set(multiprocessing.active_children()) <= initial_children


def test_amp_config_runs_on_any_device(tiny_config):
    options = {'optim_wrapper.type': 'AmpOptimWrapper', 'optim_wrapper.loss_scale': 'dynamic'}
    assert train_model(tiny_config(HEAD_ONLY_OPTIONS | options)).iter == 4


def test_base_loop_checkpoints_and_resumes_without_parameters_or_optimizer(tiny_config, tmp_path):
    class EmptyLoop(BaseTrainLoop):
        def run_epoch(self):
            self.runner.call_hook('after_train_epoch')
            self._epoch += 1

    LOOPS.register_module(module=EmptyLoop, force=True)
    config = disable_validation(
        tiny_config(HEAD_ONLY_OPTIONS | {'model.cls_head.type': 'MeanPoolingHead'})
    )
    for max_epochs in (1, 2):
        config.train_cfg = dict(type='EmptyLoop', max_epochs=max_epochs)
        config.optim_wrapper, config.param_scheduler, config.resume = {}, None, True
        assert train_model(config).model.classes == ('Bouncing', 'Spinning', 'Waving')
    assert sorted(path.name for path in tmp_path.glob('run/*.pth')) == [
        'epoch_1.pth',
        'epoch_2.pth',
    ]
