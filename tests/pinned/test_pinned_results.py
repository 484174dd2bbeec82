import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from tests.pinned import cases

RELEASED_DIRECTORY = Path(__file__).parents[1] / 'released'
EXPECTED = json.loads(Path(__file__).with_name('expected.json').read_text())
# The tolerance covers CPU-dependent rounding in the CLIP and optical-flow kernels.
TOLERANCE = 2e-3


def assert_matches(actual, case, tolerance=TOLERANCE):
    assert actual.keys() == EXPECTED[case].keys()
    for name, expected in EXPECTED[case].items():
        assert_allclose(actual[name], expected, rtol=tolerance, atol=tolerance, err_msg=name)


def test_default_head_weights_on_random_features():
    assert_matches(cases.fit_head_on_random_features(), 'random_features', tolerance=1e-5)


def test_fit_on_clips_gives_pinned_weights_and_scores(tmp_path):
    assert_matches(cases.fit_clips(tmp_path), 'clips')


def test_fit_on_recording_gives_pinned_weights_and_segments(tmp_path):
    assert_matches(cases.fit_recording(tmp_path), 'recording')


@pytest.mark.parametrize('name', ['format_1/model', 'format_2/model', 'export_1/model.onnx'])
def test_released_model_gives_pinned_scores_and_segments(name, tmp_path):
    assert_matches(cases.run_released_model(RELEASED_DIRECTORY / name, tmp_path), name)
