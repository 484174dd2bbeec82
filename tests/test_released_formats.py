"""Files saved by a release must load in every later release. Never regenerate the fixtures.

The models were fitted with ViT-B/32: format 1 on `draw_clip('fall', scene=n, reverse=...)` for n in
0 to 2, and format 2 on `write_recording(video, ['falling', 'sliding'] * 3)`, fully annotated.
Format 3 has the `base` preset, fitted on 6 clips of `slide` and `grow`, each forwards and reversed.
tests/pinned checks formats 1 and 2 to tight tolerances, and the ONNX export of format 1.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from mmaction.apis import init_recognizer
from torch.testing import assert_close

import mmvp
from mmvp.engine.config import load_config
from mmvp.errors import InputError
from mmvp.file_utils import get_config_path
from tests.scenes import draw_clip, write_recording

FORMAT_1 = Path(__file__).parent / 'released' / 'format_1'
FORMAT_2 = FORMAT_1.with_name('format_2')
FORMAT_3 = FORMAT_1.with_name('format_3')


def test_format_1_model_directory_and_checkpoint_load():
    model = mmvp.load(FORMAT_1 / 'model')
    expected = json.loads((FORMAT_1 / 'scores.json').read_text())
    for trajectory, scores in expected.items():
        assert model.predict(draw_clip(trajectory, scene=7)).scores == pytest.approx(
            scores, abs=0.02
        )
    with pytest.raises(InputError, match='run `mmvp fit`'):
        model.scan('any.mp4')

    config = load_config(get_config_path('auto/folder_8shot'))
    recognizer = init_recognizer(config, str(FORMAT_1 / 'epoch_1.pth'), device='cpu')
    assert recognizer.classes == ('falling', 'rising')
    assert_close(recognizer.cls_head.state_dict(), model.recognizer.cls_head.state_dict())


def test_format_2_model_directory_loads(tmp_path):
    model = mmvp.load(FORMAT_2 / 'model')
    expected = json.loads((FORMAT_2 / 'expected.json').read_text())
    for trajectory, scores in expected['scores'].items():
        actual = model.predict(draw_clip(trajectory, scene=1, seed=77)).scores
        assert actual == pytest.approx(scores, abs=0.02)
    write_recording(tmp_path / 'day.mp4', ['sliding', 'falling'], seed=100)
    segments = [vars(segment) for segment in model.scan(tmp_path / 'day.mp4')]
    assert segments == [pytest.approx(segment, abs=0.3) for segment in expected['segments']]


def test_format_3_model_directory_loads_and_rejects_black_video():
    model = mmvp.load(FORMAT_3 / 'model')
    for trajectory, expected in json.loads((FORMAT_3 / 'expected.json').read_text()).items():
        prediction = model.predict(draw_clip(trajectory, scene=7, seed=5))
        log_scores = {name: np.log(score) for name, score in prediction.scores.items()}
        # The video models run in int8, whose rounding depends on the processor.
        assert log_scores == pytest.approx(expected['log_scores'], abs=0.2)
        assert prediction.label == expected['label']
    assert model.predict(np.zeros((8, 120, 160, 3), np.uint8)).label == '_background'
