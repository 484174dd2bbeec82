"""The contracts of docs/architecture.md."""

import logging
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import mmvp
from mmvp.detection.streaming import extract_window_features
from mmvp.detection.windows import WindowLayout
from mmvp.engine.config import load_config
from mmvp.engine.runner import evaluate_model, train_model
from mmvp.errors import CheckpointError, InputError
from mmvp.file_utils import get_config_path
from mmvp.models.backend import TorchBackend
from mmvp.models.heads import CueFusionHead
from mmvp.video import VideoStream
from tests.helpers import run_program
from tests.pinned.cases import write_lossless_video
from tests.scenes import draw_clip, write_recording

CUSTOM_CONFIG = f"""
_base_ = [{str(get_config_path('auto/folder_8shot'))!r}]
custom_imports = dict(imports=['mmvp.plugin', 'tests.custom_components'])
model = dict(extractors=[dict(type='CentroidExtractor')], cls_head=dict(type='NearestMeanHead'))
"""


@pytest.fixture
def custom_config(tmp_path):
    (tmp_path / 'custom.py').write_text(CUSTOM_CONFIG)
    return tmp_path / 'custom.py'


def test_custom_extractor_and_head_fit_save_load_predict_scan_and_export(
    custom_config, tiny_clip, tmp_path
):
    write_recording(tmp_path / 'train.mp4', ['falling', 'sliding'] * 2)
    write_recording(tmp_path / 'test.mp4', ['sliding', 'falling'], seed=100)
    options = dict(recipe=custom_config, backbone=tiny_clip, fully_annotated=True)
    fitted_model = mmvp.fit(tmp_path / 'train.csv', tmp_path / 'model', **options)
    assert not list(fitted_model.recognizer.parameters())

    with pytest.raises(CheckpointError, match=r'tests\.custom_components.*--trust'):
        mmvp.load(tmp_path / 'model')
    model = mmvp.load(tmp_path / 'model', trust=True)
    clip = draw_clip('fall', scene=1, seed=50)
    assert model.predict(clip) == fitted_model.predict(clip)
    assert model.predict(clip).label == 'falling'
    assert model.predict(draw_clip('slide', scene=1, seed=50)).label == 'sliding'
    segments = model.scan(tmp_path / 'test.mp4')
    assert [segment.label for segment in segments] == ['sliding', 'falling']
    assert [(s.start + s.end) / 2 for s in segments] == pytest.approx([5, 11], abs=0.6)

    model.export(tmp_path / 'model.onnx')
    exported_segments = mmvp.load(tmp_path / 'model.onnx').scan(tmp_path / 'test.mp4')
    assert [(s.start, s.end, s.label) for s in exported_segments] == [
        (s.start, s.end, s.label) for s in segments
    ]
    # A new process must import the custom components from the manifest's `custom_imports`.
    arguments = ['scan', tmp_path / 'test.mp4', '--model', tmp_path / 'model', '--trust']
    output = run_program('-c', 'from mmvp.cli.main import main; main()', *arguments)
    assert output.stdout.split()[2::4] == ['sliding', 'falling']
    assert output.stderr == ''


def test_runner_gives_the_same_custom_head_as_fit(custom_config, tiny_clip, clips, tmp_path):
    options = {'model.extractors.0.level': 140, 'work_dir': str(tmp_path / 'run')}
    config = load_config(custom_config, data_root=clips, backbone=tiny_clip, options=options)
    config.val_dataloader.num_workers = config.test_dataloader.num_workers = 0
    config.dump(tmp_path / 'resolved.py')
    expected = mmvp.fit(clips, recipe=tmp_path / 'resolved.py')
    assert expected.recognizer.cls_head.means.abs().sum() > 0
    assert torch.equal(train_model(config).model.cls_head.means, expected.recognizer.cls_head.means)
    metrics = evaluate_model(config, tmp_path / 'run/epoch_1.pth')
    assert 100 * metrics['acc/top1'] == pytest.approx(expected.evaluate(clips).top1)
    with pytest.raises(InputError, match='specify a checkpoint'):
        evaluate_model(config)


def test_custom_packed_array_is_passed_through_and_missing_feature_raises(
    custom_config, tiny_clip, clips
):
    config = load_config(custom_config, backbone=tiny_clip)
    for pipeline in (config.test_pipeline, config.train_dataloader.dataset.pipeline):
        pipeline.insert(-2, dict(type='MeasureBrightness'))
        pipeline[-1].algorithm_keys = ('brightness',)
    config.dump(custom_config)
    model = mmvp.fit(clips, recipe=custom_config)
    (features,) = model.extract_features(clips / 'test/Waving/test_0.mp4')
    shapes = {name: array.shape for name, array in features.items()}
    assert shapes == {'frames': (1, 8, 64), 'brightness': (1, 1), 'displacement': (1, 2)}

    config.model.extractors = []
    config.dump(custom_config)
    with pytest.raises(InputError, match="NearestMeanHead requires 'displacement'"):
        mmvp.fit(clips, recipe=custom_config)


@pytest.mark.parametrize('is_framewise', [True, False])
def test_fit_predict_and_streaming_give_the_same_features(
    is_framewise, tiny_clip, tmp_path, monkeypatch
):
    # The brightness varies within the clip, so that per-frame exposure correction would differ.
    gains = np.linspace(0.1, 0.5, 33)[:, None, None, None]
    for name in ('fall', 'slide'):
        frames = (draw_clip(name, scene=3, frames=33) * gains).astype(np.uint8)
        video = write_lossless_video(tmp_path / 'clips' / name / 'clip.mkv', frames, fps=8)
    head_inputs = []
    for method in ('fit', 'forward'):
        original_method = getattr(CueFusionHead, method)

        def record_head_input(head, features, *args, original_method=original_method):
            head_inputs.append({name: tensor[-1].numpy() for name, tensor in features.items()})
            return original_method(head, features, *args)

        monkeypatch.setattr(CueFusionHead, method, record_head_input)

    model = mmvp.fit(tmp_path / 'clips', backbone=tiny_clip, preset='small')
    model.predict(frames)  # An array bypasses the cache.
    monkeypatch.setattr(TorchBackend, 'is_framewise', is_framewise)
    layout = WindowLayout(duration=4, levels=[0], block_count=8, flow_steps=4, stride=1)
    with VideoStream(video) as stream:
        ticks = (frame for _, frame in stream.sample(layout.tick_interval))
        (_, streamed_features), _ = extract_window_features(ticks, layout, model.pipeline)

    fit_features, predict_features = head_inputs
    for name in ('frames', 'motion'):
        np.testing.assert_array_equal(predict_features[name], fit_features[name])
        np.testing.assert_allclose(streamed_features[name][0], fit_features[name], atol=1e-5)


def capture_process_state():
    root_logger = logging.getLogger()
    return dict(
        streams=(sys.stdout, sys.stderr),
        logging=(root_logger.level, list(root_logger.handlers), root_logger.manager.disable),
        environment=dict(os.environ),
        python_random=random.getstate(),
        numpy_random=repr(np.random.get_state()),
        torch_random=torch.get_rng_state().tolist(),
        is_grad_enabled=torch.is_grad_enabled(),
    )


@pytest.mark.parametrize('recipes', [('auto', 'auto'), ('auto', 'wm_tm')])
def test_concurrent_fits_match_serial_fits_and_leave_process_state_unchanged(
    recipes, clips, tiny_clip, tmp_path, capfd, monkeypatch
):
    def fit_and_predict(recipe, seed):
        directory = tmp_path / f'model_{seed}'
        options = dict(shots=1, seed=seed, preset='small' if recipe == 'auto' else None)
        mmvp.fit(clips, directory, recipe, tiny_clip, overwrite=True, **options)
        return mmvp.load(directory, trust=True).predict(clips / 'test/Waving/test_0.mp4').scores

    expected = list(map(fit_and_predict, recipes, (1, 2)))
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    capfd.readouterr()
    state = capture_process_state()
    with ThreadPoolExecutor(2) as executor:
        actual = list(executor.map(fit_and_predict, recipes, (1, 2)))
    assert capture_process_state() == state
    assert tuple(capfd.readouterr()) == ('', '')
    assert actual == [pytest.approx(scores) for scores in expected]
    assert expected[0] != pytest.approx(expected[1])


def test_progress_callback_reports_each_stage_to_completion(clips, tiny_clip):
    calls = []
    mmvp.fit(clips, backbone=tiny_clip, progress=lambda *call: calls.append(call), preset='small')
    assert [call for call in calls if call[0] == 'Encoding'] == [
        ('Encoding', n, 9) for n in range(10)
    ]
