import base64
import json

import numpy as np
import onnx
import onnxruntime
import pytest
from mmaction.datasets.transforms import Resize

import mmvp
from mmvp.cli.main import main
from mmvp.errors import CheckpointError, InputError
from mmvp.export.onnx_export import list_licences
from mmvp.transforms import spatial
from tests.helpers import run_program

# Blocks every import outside the standard library and the documented ONNX installation.
RUNTIME_ONLY_SCRIPT = """
import sys

ALLOWED = {'mmvp', 'numpy', 'av', 'cv2', 'onnxruntime', *sys.stdlib_module_names}


class ImportBlocker:
    def find_spec(name, *_):
        if name.partition('.')[0] not in ALLOWED and not name.startswith('_'):
            raise ModuleNotFoundError(name=name)


sys.meta_path.insert(0, ImportBlocker)
from mmvp.cli.main import main

for command in ('predict', 'scan'):
    main([command, sys.argv[1], '--model', sys.argv[2], '--json'])
"""


@pytest.fixture(scope='module')
def exported_path(fitted, tmp_path_factory):
    path = tmp_path_factory.mktemp('exported') / 'model.onnx'
    assert fitted[0].export(path).difference < 1e-4
    return path


@pytest.fixture
def video(clips):
    return clips / 'test/Waving/test_0.mp4'


def test_predict_and_scan_need_only_onnx_runtime(fitted, exported_path, video):
    output = run_program('-c', RUNTIME_ONLY_SCRIPT, video, exported_path).stdout
    prediction, *segments = map(json.loads, output.splitlines())
    assert prediction['scores'] == pytest.approx(fitted[0].predict(video).scores, abs=1e-4)
    (expected,) = fitted[0].scan(video)
    assert segments == [vars(expected) | {'score': pytest.approx(expected.score, abs=1e-3)}]


def test_exported_file_is_valid_onnx_with_dynamic_batch(exported_path):
    assert list(exported_path.parent.iterdir()) == [exported_path]
    assert b'site-packages' not in exported_path.read_bytes()
    onnx.checker.check_model(exported_path)
    session = onnxruntime.InferenceSession(exported_path)
    assert [
        (graph_input.name, graph_input.type, graph_input.shape)
        for graph_input in session.get_inputs()
    ] == [
        ('frames', 'tensor(uint8)', ['batch', 8, 224, 224, 3]),
        ('motion', 'tensor(float)', ['batch', 138]),
    ]
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata['classes']) == ['Bouncing', 'Spinning', 'Waving']
    assert json.loads(metadata['pipeline'])[1]['clip_len'] == 8
    frames = np.random.default_rng(0).integers(0, 256, (3, 8, 224, 224, 3), np.uint8)
    inputs = {'frames': frames, 'motion': np.zeros((3, 138), np.float32)}
    (batch_scores,) = session.run(['scores'], inputs)
    (single_clip_scores,) = session.run(
        ['scores'], {name: batch[2:] for name, batch in inputs.items()}
    )
    assert batch_scores[2] == pytest.approx(single_clip_scores[0], abs=1e-5)


def test_export_that_differs_from_torch_is_discarded(fitted, exported_path, tmp_path, monkeypatch):
    (tmp_path / 'model.onnx').write_text('previous export')
    graph = onnx.load(exported_path)
    head = next(entry.value for entry in graph.metadata_props if entry.key == 'head')
    graphs = graph, onnx.load_from_string(base64.b64decode(json.loads(head)))
    monkeypatch.setattr('mmvp.export.onnx_export.trace_graphs', lambda *_: graphs)
    other_model = mmvp.load(fitted[1], trust=True)
    other_model.recognizer.data_preprocessor.mean += 0.1
    with pytest.raises(InputError, match='differs from PyTorch'):
        other_model.export(tmp_path / 'model.onnx', overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['previous export']


@pytest.mark.parametrize(
    ('name', 'value', 'message'),
    [
        ('format_version', 3, 'upgrade mmvp'),
        ('pipeline', [{'type': 'os.system'}], 'os.system'),
        ('classes', ['one'], 'do not match 1 classes'),
        ('head', 'AAAA', 'damaged'),
    ],
)
def test_invalid_metadata_is_rejected(exported_path, tmp_path, name, value, message):
    model = onnx.load(exported_path)
    next(entry for entry in model.metadata_props if entry.key == name).value = json.dumps(value)
    onnx.save(model, tmp_path / 'changed.onnx')
    with pytest.raises(CheckpointError, match=f'changed.onnx.*{message}'):
        mmvp.load(tmp_path / 'changed.onnx')


def test_commands_report_path_of_invalid_model_file(fitted, exported_path, video, clips, tmp_path):
    (tmp_path / 'truncated.onnx').write_bytes(exported_path.read_bytes()[:1000])
    with pytest.raises(SystemExit, match=r'truncated\.onnx: the model is damaged'):
        main(['predict', str(video), '--model', str(tmp_path / 'truncated.onnx')])
    with pytest.raises(SystemExit, match='requires a model directory'):
        main(['eval', str(clips), '--model', str(exported_path)])
    with pytest.raises(InputError, match=r'ending in \.onnx'):
        fitted[0].export(video)


@pytest.mark.parametrize('shape', [(240, 320), (255, 143), (256, 455), (33, 33)])
@pytest.mark.parametrize(
    'options',
    [dict(scale=(-1, 224)), dict(scale=(340, 256)), dict(scale=(340, 256), keep_ratio=False)],
)
def test_resize_matches_mmaction_pixels(shape, options):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    actual, expected = (
        cls(**options, interpolation='bicubic')(dict(imgs=[image], img_shape=shape))['imgs'][0]
        for cls in (spatial.Resize, Resize)
    )
    assert np.array_equal(actual, expected)


def test_each_weight_has_a_licence():
    prompter = dict(encoder=dict(type='OmnivoreEncoder'))
    licences = list_licences(dict(backbone=dict(name='RN50'), data_preprocessor=prompter))
    assert licences['CLIP RN50'] == 'MIT (OpenAI)'
    assert 'not for commercial use' in licences['Omnivore']
    other_licences = list_licences(dict(backbone=dict(name='ViT-B-32:laion2b_s34b_b79k')))
    assert 'not known' in other_licences['CLIP ViT-B-32:laion2b_s34b_b79k']
