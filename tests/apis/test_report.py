import numpy as np
import pytest
import torch

import mmvp
from mmvp.annotations.types import Clip
from mmvp.apis.classifier import Classifier
from mmvp.apis.evaluation import EvaluationOutputs, compute_outputs
from mmvp.apis.report import compute_zero_shot_baseline, write_report
from mmvp.errors import InputError
from mmvp.models.backbones import CLIPBackbone
from mmvp.video import write_video
from tests.conftest import CLASSES
from tests.pages import Page


def evaluate_clips(model, clips):
    return compute_outputs(model, model.training_record, clips)


def compute_baseline(model, outputs):
    return compute_zero_shot_baseline(model.recognizer, model.pipeline.spec, outputs)


def render_page(model, outputs, directory):
    path = directory / 'report.html'
    write_report(model.recognizer, model.pipeline.spec, model.report, outputs, path)
    return Page(path.read_text(encoding='utf-8'))


def test_baseline_equals_zero_shot_and_reuses_features(
    fitted, tiny_clip, clips, tmp_path, monkeypatch
):
    zero_shot_model = mmvp.zero_shot(CLASSES, tiny_clip)
    zero_shot_outputs, fitted_outputs = (
        evaluate_clips(zero_shot_model, clips),
        evaluate_clips(fitted[0], clips),
    )
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    monkeypatch.delattr(CLIPBackbone, 'forward')

    baseline = compute_baseline(fitted[0], fitted_outputs)
    assert baseline.predictions.tolist() == zero_shot_outputs.scores.argmax(axis=1).tolist()
    page = render_page(fitted[0], fitted_outputs, tmp_path)
    assert (
        f'From {zero_shot_outputs.evaluation.top1:.1f}% to {fitted_outputs.evaluation.top1:.1f}%'
        in page.text
    )
    assert str(clips) not in page.html

    page = render_page(zero_shot_model, zero_shot_outputs, tmp_path)
    assert 'no gain to report' in page.text
    assert 'Gain over' not in page.text


def test_baseline_excludes_learned_pixel_and_text_prompts(tiny_model, tiny_config, clips):
    pipeline = tiny_config(views=(1, 1)).test_pipeline
    model = tiny_model(
        data_preprocessor=dict(type='StaticPrompter', num_frames=2), text=dict(type='CoOpText')
    )
    model.data_preprocessor.pattern.data.fill_(0.3)
    prompted_model, unprompted_model = (
        Classifier(model, {}, pipeline),
        Classifier(tiny_model(), {}, pipeline),
    )
    baseline = compute_baseline(prompted_model, evaluate_clips(prompted_model, clips))
    expected = torch.tensor(
        np.array([views['frames'] for views in evaluate_clips(unprompted_model, clips).features])
    )
    assert not baseline.equals_model
    torch.testing.assert_close(baseline.frame_embeddings, expected)
    torch.testing.assert_close(
        baseline.text_embeddings, unprompted_model.recognizer.get_text_embeddings()
    )


def test_report_shows_time_spans_and_background(tiny_model, tiny_config, tmp_path):
    recording = tmp_path / 'long.mp4'
    write_video(recording, [np.full((16, 16, 3), 80 + 2 * n, np.uint8) for n in range(80)], 1)
    model = tiny_model(classes=['_background', 'a', 'b'], cls_head=dict(type='LSTMHead'))
    classifier = Classifier(model, {}, tiny_config().test_pipeline)
    spans = [Clip(f'span {n}', recording, n, 35 * n, 35 * n + 4) for n in range(3)]
    features = [{'frames': np.random.default_rng(0).random((3, 2, 64), np.float32)} for _ in spans]
    scores = np.eye(3)[[0, 1, 0]]

    page = render_page(classifier, EvaluationOutputs(spans, features, scores), tmp_path)
    assert 'b (0%) predicted as (none of these) (100%)' in page.text
    assert 'to 50.0% on the 2 clips of an action' in page.text
    assert 'cut from 1 recording' in page.text
    assert 'long.mp4, 1:10.00 to 1:14.00' in page.text
    assert [image.mean() for image in page.images] == pytest.approx([220, 224], abs=2)

    page = render_page(classifier, EvaluationOutputs(spans[:1], features[:1], scores[:1]), tmp_path)
    assert 'No test clip shows an action' in page.text


def test_report_requires_html_suffix(fitted, clips, tmp_path):
    with pytest.raises(InputError, match=r'ending in \.html'):
        fitted[0].evaluate(clips, report=tmp_path / 'clip.mp4')
