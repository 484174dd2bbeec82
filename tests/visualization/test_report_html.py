from pathlib import Path

import numpy as np
import pytest
import torch

from mmvp.annotations.types import Clip
from mmvp.detection.metrics import EventEvaluation, EventScores
from mmvp.visualization.intervals import estimate_accuracy, estimate_gain
from mmvp.visualization.report import ReportData, ZeroShotBaseline, render_report
from mmvp.visualization.tracing import SampledFrames
from tests.pages import Page


def make_report_data(classes, labels, predictions, zero_shot_predictions=None, name='clip'):
    clips = [Clip(f'{name}{n}', Path(f'{n}.mp4'), label) for n, label in enumerate(labels)]
    scores = np.eye(len(classes))[predictions] * np.linspace(0.5, 0.9, len(labels))[:, None]
    generator = torch.Generator().manual_seed(0)
    baseline = ZeroShotBaseline(
        np.arange(len(classes)),
        np.arange(len(labels)),
        torch.randn(len(labels), 1, 2, 8, generator=generator),
        torch.randn(len(classes), 8, generator=generator),
        np.array(predictions if zero_shot_predictions is None else zero_shot_predictions),
        equals_model=False,
    )
    return ReportData(name, classes, clips, scores, baseline)


def render_page(data, frame=None):
    frame = np.full((30, 40, 3), 128, np.uint8) if frame is None else frame
    return Page(render_report(data, lambda _: SampledFrames([frame] * 2, np.arange(2))))


def test_metrics_tables_and_matrix_match_predictions():
    labels, predictions = [0, 0, 0, 0, 1, 1, 2], [0, 1, 1, 2, 1, 1, 2]
    page = render_page(
        make_report_data(
            list('abcd'), labels, predictions, zero_shot_predictions=[1, 0, 1, 1, 0, 0, 2]
        )
    )
    assert 'Correct on 4 of 7 clips' in page.text
    assert '+28.6 points' in page.text
    assert 'No significant difference' in page.text
    assert 'From 28.6% to 57.1%: 3 clips became correct and 1 incorrect' in page.text
    assert page.rows[1] == ['a', '1 of 4', '25%', '', '25%', 'b (2)']
    assert 'a: 2 of 4 clips predicted as b' in page.tooltips
    assert '1 class of the model had no test clip' in page.text
    assert page.text.index('clip3') < page.text.index('clip2') < page.text.index('clip1')


@pytest.mark.parametrize(
    ('prediction', 'expected'), [(0, 'Training helped.'), (1, 'reduced accuracy.')]
)
def test_report_states_significant_gain(prediction, expected):
    data = make_report_data(
        list('ab'), [0] * 9, [prediction] * 9, zero_shot_predictions=[1 - prediction] * 9
    )
    assert expected in render_page(data).text


def test_names_are_escaped():
    names = ['<script>alert(1)</script>', '"><img src=x>&amp;', '</title></svg>{0}', '跳', 'قفز']
    escaped_page = render_page(
        make_report_data(names, [0, 1, 2, 3, 4], [1, 2, 3, 4, 0], name='<i>\udcff\u202e')
    )
    reference_page = render_page(make_report_data(list('abcde'), [0, 1, 2, 3, 4], [1, 2, 3, 4, 0]))
    assert escaped_page.tags == reference_page.tags
    assert all(name in escaped_page.text for name in [*names, '<i>\ufffd\ufffd4'])
    assert all(url.startswith('data:image/jpeg') for url in escaped_page.urls)


def test_report_renders_single_clip():
    page = render_page(make_report_data(list('ab'), [0], [0]))
    assert 'No clip was misclassified' in page.text
    assert 'nan' not in page.text.split()


def test_report_lists_event_metrics():
    metrics = EventScores(4, 3, 1, 75.0, 75.0, 2.0)
    events = EventEvaluation(0.5, metrics, {'<b>': metrics})
    page = render_page(make_report_data(list('ab'), [0], [0])._replace(events=events))
    assert 'A scan of 30.0 minutes' in page.text
    assert page.rows[1:3] == [[name, '4', '75%', '75%', '2.0'] for name in ('<b>', 'All')]


def test_report_with_400_classes_is_under_600_kb():
    labels = np.repeat(np.arange(400), 3)
    predictions = np.where(np.arange(1200) % 3, labels, 399 - labels)
    page = render_page(make_report_data([f'class {n}' for n in range(400)], labels, predictions))
    assert len(page.html) < 600_000
    assert ['class 0', 'class 399', '1 of 3'] in page.rows
    assert sum(row[1] == '2 of 3' for row in page.rows) == 400


def test_dark_thumbnails_are_brightened_and_labeled():
    data = make_report_data(list('ab'), [0], [1])
    dark_page = render_page(data, np.tile(np.arange(16, dtype=np.uint8)[:, None, None], (1, 16, 3)))
    assert dark_page.images[0].mean() > 90
    assert 'brightened' in dark_page.text
    assert 'brightened' not in render_page(data).text


def test_estimate_accuracy_matches_wilson_interval():
    assert estimate_accuracy(np.arange(263) < 81) == pytest.approx((30.8, 25.53, 36.62), abs=0.01)


@pytest.mark.parametrize(
    ('clip_count', 'win_rate', 'loss_rate'), [(20, 0.3, 0.1), (150, 0.05, 0.02)]
)
def test_gain_interval_has_nominal_coverage(clip_count, win_rate, loss_rate):
    uniform_samples = np.random.default_rng(0).random((2000, clip_count))
    estimates = [
        estimate_gain(sample < win_rate, sample > 1 - loss_rate) for sample in uniform_samples
    ]
    true_gain = 100 * (win_rate - loss_rate)
    assert (
        0.93
        < np.mean(
            [lower_bound < true_gain < upper_bound for _, lower_bound, upper_bound in estimates]
        )
        < 0.985
    )
