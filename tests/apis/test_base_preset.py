"""The default preset, on tiny networks. test_released_formats.py runs the real weights."""

import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import mmvp
from mmvp.apis.show import compute_margins
from mmvp.cli.main import main
from mmvp.detection.open_set import MAX_THRESHOLD, OpenSetGate
from mmvp.errors import InputError
from mmvp.models.backbones.video_transformers import VJEPA2Network
from mmvp.pipeline.portable import build_steps, prepare_inputs
from tests.scenes import write_recording


@pytest.fixture
def model(clips, tiny_clip, tiny_video_models, monkeypatch):
    # Two blocks, because the time to export grows with the depth.
    monkeypatch.setattr(
        'mmvp.models.extractors.vjepa2.VJEPA2Network',
        lambda name, depth, size: VJEPA2Network(name, 2, size),
    )
    return mmvp.fit(clips, backbone=tiny_clip)


@pytest.fixture
def video(clips):
    return clips / 'test/Waving/test_0.mp4'


def test_default_preset_is_base_for_clips_and_small_for_tables(model, tiny_clip, tmp_path):
    write_recording(tmp_path / 'train.mp4', ['falling', 'sliding'])
    assert model.report['preset'] == 'base'
    assert mmvp.fit(tmp_path / 'train.csv', backbone=tiny_clip).report['preset'] == 'small'
    with pytest.raises(InputError, match='requires the auto recipe'):
        mmvp.fit(tmp_path / 'train.csv', recipe='wm_tm', preset='base')


def test_rejection_is_saved_exported_and_reported(model, video, clips, tmp_path, capsys):
    closed_set = model.predict(video)
    assert closed_set.label == next(iter(closed_set.scores))
    model.open_set_gate = model.open_set_gate._replace(threshold=1.5)
    model.save(tmp_path / 'model')
    assert model.export(tmp_path / 'model.onnx').difference < 1e-3
    for path in (tmp_path / 'model', tmp_path / 'model.onnx'):
        prediction = mmvp.load(path, trust=True).predict(video)
        assert prediction.label == '_background'
        assert prediction.scores == pytest.approx(closed_set.scores, abs=1e-3)

    options = ['--model', str(tmp_path / 'model'), '--trust']
    main(['predict', str(video), *options])
    assert capsys.readouterr().out.startswith(f'{video}: _background ({closed_set.label} ')
    main(['eval', str(clips), *options, '--json'])
    result = json.loads(capsys.readouterr().out)
    assert (result['rejection_rate'], result['top1']) == (100, model.evaluate(clips).top1)

    session = onnxruntime.InferenceSession(tmp_path / 'model.onnx')
    steps = build_steps(json.loads(session.get_modelmeta().custom_metadata_map['pipeline']))
    (scores,) = session.run(['scores'], prepare_inputs(steps, {'filename': video}))[0]
    assert scores == pytest.approx([closed_set.scores[c] for c in model.classes], abs=1e-3)


def test_scan_covers_a_training_clip_with_its_class(model, clips):
    segments = model.scan(clips / 'train/Waving/train_0.mp4', threshold=0.01)
    assert [(s.start, s.end, s.label) for s in segments] == [(0, 1.6, 'Waving')]


def test_show_draws_crops_and_margins_sum_to_logit_margin(model, video, tmp_path):
    first, second, _ = model.predict(video).scores.values()
    margins = compute_margins(model.recognizer, model.extract_features(video)[0])
    assert sum(margins.values()) == pytest.approx(np.log(first / second), abs=1e-3)
    assert margins.keys() == {'text', *model.recognizer.cls_head.required_features}
    model.show(video, tmp_path / 'clip.png')
    pixels = np.array(Image.open(tmp_path / 'clip.png')).astype(int)
    assert (abs(pixels - (255, 140, 0)).max(axis=2) < 20).sum() > 1000


@pytest.mark.parametrize('noise', [0.001, 0.15], ids=['near-duplicate clips', 'varied clips'])
def test_gate_accepts_new_scenes_of_known_classes_and_rejects_unknown_ones(noise):
    random, labels = np.random.default_rng(0), np.arange(40) % 4
    centres = np.eye(64)[:5]
    gate = OpenSetGate.fit('x', centres[labels] + random.normal(0, noise, (40, 64)), labels)
    assert gate.threshold <= MAX_THRESHOLD
    test_clips = centres[:, None] + random.normal(0, 0.1, (5, 50, 64))
    similarities = [[gate.compute_similarity({'x': x[None]}) for x in row] for row in test_clips]
    acceptance_rates = (np.array(similarities) >= gate.threshold).mean(axis=1)
    assert acceptance_rates[:4].min() > 0.9
    assert acceptance_rates[4] == 0
