import json
import shutil

import numpy as np
import pytest
import torch
from mmaction.apis import inference_recognizer, init_recognizer

import mmvp
from mmvp.apis.manifest import decode_manifest
from mmvp.engine.config import load_config
from mmvp.engine.runner import train_model
from mmvp.errors import CheckpointError, InputError, VideoError
from mmvp.file_utils import get_config_path
from mmvp.video import VideoReader

HUB_BACKBONE = dict(type='mmpretrain.TIMMBackbone', model_name='hf-hub:someone/model')


def build_prompter(**encoder):
    return dict(type='MaskContextPrompter', encoder=encoder)


@pytest.fixture
def video(clips):
    return clips / 'test/Waving/test_0.mp4'


@pytest.fixture
def model_copy(fitted, tmp_path):
    return shutil.copytree(fitted[1], tmp_path / 'moved')


def test_moved_model_scores_file_and_array_equally(fitted, model_copy, video):
    expected = fitted[0].predict(video)
    assert expected.label == max(expected.scores, key=expected.scores.get)
    assert sum(expected.scores.values()) == pytest.approx(1)
    with VideoReader(video) as reader:
        frames = reader.read(range(len(reader)))
    model = mmvp.load(model_copy, trust=True)
    for source in (str(video), frames, list(frames)):
        assert model.predict(source).scores == pytest.approx(expected.scores)


def test_runner_checkpoint_matches_fit_through_mmaction_api(
    fitted, clips, tiny_clip, video, tmp_path
):
    config = load_config(get_config_path('auto/folder_8shot'), data_root=clips, backbone=tiny_clip)
    config.work_dir = str(tmp_path)
    train_model(config)
    upstream_result = inference_recognizer(
        init_recognizer(config, str(tmp_path / 'epoch_1.pth'), 'cpu'), str(video)
    )
    scores = fitted[0].predict(video).scores
    expected = [scores[name] for name in fitted[0].classes]
    assert upstream_result.pred_score.tolist() == pytest.approx(expected, abs=1e-4)


def test_predict_many_continues_after_unreadable_clip(fitted, clips, tmp_path):
    missing_file_error, *predictions = fitted[0].predict_many(
        [tmp_path / 'missing.mp4', clips / 'test']
    )
    assert isinstance(missing_file_error, VideoError) and 'missing.mp4' in str(missing_file_error)
    assert [result.video for result in predictions] == list(
        map(str, sorted(clips.glob('test/*/*')))
    )


@pytest.mark.parametrize('frames', [np.zeros((4, 8, 8, 3)), np.zeros((8, 8, 3), np.uint8), []])
def test_invalid_frame_array_is_rejected(fitted, frames):
    with pytest.raises(VideoError, match='uint8 T x H x W x RGB'):
        fitted[0].predict(frames)


def test_evaluate_matches_classes_by_name_and_skips_no_clip(fitted, video, tmp_path):
    label = fitted[0].predict(video).label
    (tmp_path / label.upper()).mkdir()
    shutil.copy(video, tmp_path / label.upper())
    result = fitted[0].evaluate(tmp_path)
    assert (result.top1, result.clips) == (100, 1)
    (tmp_path / label.upper() / 'empty.mp4').touch()
    with pytest.raises(VideoError, match=r'empty\.mp4'):
        fitted[0].evaluate(tmp_path)
    (tmp_path / label.upper()).rename(tmp_path / 'Diving')
    with pytest.raises(InputError, match='unknown classes: Diving'):
        fitted[0].evaluate(tmp_path)


def test_save_replaces_only_a_model_and_only_with_overwrite(fitted, model_copy, clips, monkeypatch):
    with pytest.raises(InputError, match='--overwrite'):
        mmvp.fit(clips, model_copy)
    with pytest.raises(InputError, match='not part of a model'):
        fitted[0].save(clips, overwrite=True)
    fitted[0].save(model_copy, overwrite=True)

    def raise_disk_full(_descriptor):
        raise OSError(28, 'No space left on device')

    monkeypatch.setattr('os.fsync', raise_disk_full)
    with pytest.raises(InputError, match='No space'):
        fitted[0].save(model_copy, overwrite=True)
    assert list(model_copy.parent.iterdir()) == [model_copy]
    assert mmvp.load(model_copy, trust=True).classes == fitted[0].classes


def test_interrupted_save_keeps_previous_model(fitted, model_copy, monkeypatch):
    rename = type(model_copy).rename

    def raise_interrupt(path, target):
        if path.suffix == '.new':
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(type(model_copy), 'rename', raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        fitted[0].save(model_copy, overwrite=True)
    assert list(model_copy.parent.iterdir()) == [model_copy]
    assert mmvp.load(model_copy, trust=True).classes == fitted[0].classes


@pytest.mark.parametrize(
    ('manifest_key', 'config'),
    [
        ('cls_head', dict(type='os.system', command='true')),
        ('cls_head', dict(type='TransformerHead', depth=10**6)),
        ('data_preprocessor', dict(type='StaticPrompter', size=1e6)),
        ('cls_head', dict(type='MeanPoolingHead', _scope_='elsewhere')),
        ('backbone', dict(type='CLIPBackbone', name='hf-hub:someone/model')),
        ('backbone', dict(type='CLIPBackbone', name='RN50-gelu:weights.pt')),
        ('data_preprocessor', build_prompter(type='OmnivoreEncoder', weights='weights.pth')),
        ('data_preprocessor', build_prompter(type='ImageEncoder', backbone=HUB_BACKBONE)),
        ('extractors', [dict(type='os.system')]),
        ('custom_imports', ['some_module']),
        ('pipeline', [dict(type='os.system')]),
        ('pipeline', [dict(type='SampleWholeClip', clip_len=10**6)]),
        ('pipeline', [dict(type='Resize', scale=100.0)]),
    ],
)
def test_manifest_outside_allow_list_requires_trust(manifest_key, config, fitted):
    manifest = json.loads((fitted[1] / 'model.json').read_bytes())
    manifest['model']['backbone']['name'] = 'ViT-B-32'
    assert decode_manifest(json.dumps(manifest), trust=False).model == manifest['model']
    (
        manifest
        if manifest_key in manifest or manifest_key == 'custom_imports'
        else manifest['model']
    )[manifest_key] = config
    assert decode_manifest(json.dumps(manifest), trust=True).model == manifest['model']
    with pytest.raises(CheckpointError, match='--trust'):
        decode_manifest(json.dumps(manifest), trust=False)


def test_list_of_pairs_does_not_bypass_schema(model_copy, tmp_path):
    manifest = json.loads((model_copy / 'model.json').read_bytes())
    manifest['model']['backbone'] = [['type', 'os.mkdir'], ['path', str(tmp_path / 'ran')]]
    (model_copy / 'model.json').write_text(json.dumps(manifest))
    with pytest.raises(CheckpointError, match='Expected `object`, got `array`'):
        mmvp.load(model_copy)
    assert not (tmp_path / 'ran').exists()


def test_trust_defaults_to_false(fitted):
    with pytest.raises(CheckpointError, match=r'local-dir.*--trust'):
        mmvp.load(fitted[1])


@pytest.mark.parametrize(
    ('name', 'corrupt_bytes', 'message'),
    [
        ('model.json', lambda data: data[:50], 'damaged'),
        ('model.safetensors', lambda data: data[:-9], 'damaged'),
        ('model.json', lambda data: data.replace(b'version": 3', b'version": 4'), 'upgrade'),
        (
            'model.json',
            lambda data: data.replace(b'"Waving"', b'"Diving"'),
            'differ from the weights',
        ),
        ('model.json', lambda data: data.replace(b'a photo', b'a drawing'), 'templates'),
    ],
)
def test_damaged_or_newer_model_error_names_directory(name, corrupt_bytes, message, model_copy):
    (model_copy / name).write_bytes(corrupt_bytes((model_copy / name).read_bytes()))
    with pytest.raises(CheckpointError, match=f'moved.*{message}'):
        mmvp.load(model_copy, trust=True)


def test_unknown_device_is_rejected(fitted):
    with pytest.raises(InputError, match='cannot use the device'):
        mmvp.load(fitted[1], device=f'cuda:{torch.cuda.device_count()}', trust=True)
