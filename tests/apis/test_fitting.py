import json
import shutil

import cv2
import pytest
import torch

import mmvp
from mmvp.apis.manifest import decode_manifest
from mmvp.errors import InputError
from mmvp.file_utils import get_config_path
from tests.scenes import draw_clip, write_class_directory


def test_fit_learns_action_despite_scene_confound(tmp_path):
    """Each class pair differs by time reversal and by scene; the test set swaps the scenes."""
    for pair_index, trajectory in enumerate(['slide', 'grow']):
        for reverse in (False, True):
            name = f'action {2 * pair_index + reverse}'
            for subset, clip_count, is_scene_swapped in (('train', 8, False), ('test', 5, True)):
                scene = 2 * pair_index + (reverse != is_scene_swapped)
                drawn_clips = (
                    draw_clip(trajectory, scene, 10 * is_scene_swapped + n, reverse)
                    for n in range(clip_count)
                )
                write_class_directory(tmp_path / subset / name, drawn_clips)
    model = mmvp.fit(tmp_path, tmp_path / 'model', preset='small')
    assert model.report['one_place_classes'] == list(model.classes)
    assert model.report['expected_top1'] is None
    assert mmvp.load(tmp_path / 'model').evaluate(tmp_path).top1 >= 90


def test_fit_on_real_dark_clips_beats_zero_shot(shared_data, tmp_path):
    for subset in ('train', 'test'):
        (tmp_path / subset).mkdir()
        for name in ('Sit', 'Stand'):
            (tmp_path / subset / name).symlink_to(shared_data / 'arid6' / subset / name)
    model = mmvp.fit(tmp_path, shots=8, preset='small')
    assert model.report['clips'] == 16
    assert model.evaluate(tmp_path).top1 >= 75  # Zero-shot CLIP ignores frame order.


@pytest.mark.parametrize('recipe', mmvp.RECIPES[1:])
def test_paper_recipes_fit_save_load_and_export(
    recipe, clips, tiny_clip, tiny_encoder, tmp_path, monkeypatch
):
    from mmvp.apis import fitting

    load_config = fitting.load_config

    def load_small_config(path, **overrides):
        config = load_config(path, frames=2, options={'train_cfg.max_epochs': 1}, **overrides)
        model_config = dict(config.model, backbone=dict(type='CLIPBackbone', name='RN50'))
        fields = dict(format_version=1, classes=[], report={}, training_clips=[])
        manifest = dict(fields, pipeline=config.test_pipeline, model=model_config)
        decode_manifest(json.dumps(manifest), trust=False)
        if recipe == 'ev_clip':
            config.model.data_preprocessor.encoder = tiny_encoder
        return config

    monkeypatch.setattr(fitting, 'load_config', load_small_config)
    model = mmvp.fit(clips, tmp_path / 'model', recipe, tiny_clip, shots=1)
    video = clips / 'test/Waving/test_0.mp4'
    scores = model.predict(video).scores
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    assert mmvp.load(tmp_path / 'model', trust=True).predict(video).scores == pytest.approx(scores)

    model.export(tmp_path / 'model.onnx')
    exported_model = mmvp.load(tmp_path / 'model.onnx')
    assert exported_model.predict(video).scores == pytest.approx(scores, abs=1e-3)
    actual, expected = (
        classifier.scan(video, threshold=0.01) for classifier in (exported_model, model)
    )
    assert [(s.label, s.end) for s in actual] == [(s.label, s.end) for s in expected]
    assert actual[-1].end == 1.6


def test_all_invalid_clips_are_listed_before_model_is_built(clips, tmp_path, monkeypatch):
    monkeypatch.delattr('mmvp.apis.fitting.build_recognizer')
    root = shutil.copytree(clips / 'train', tmp_path / 'clips')
    (root / 'Waving/empty.mp4').touch()
    (root / 'Spinning/text.MOV').write_text('not a video')
    shutil.copy(root / 'Waving/train_0.mp4', root / 'Bouncing/copy.mp4')
    with pytest.raises(InputError) as exception_info:
        mmvp.fit(root, preset='small')
    lines = str(exception_info.value).splitlines()
    assert len(lines) == 3
    assert all(
        word in str(exception_info.value) for word in ('empty.mp4', 'text.MOV', 'in two classes')
    )


def test_class_may_be_named_train(clips, tiny_clip, tmp_path):
    for name, source in (('train', 'Waving'), ('bus', 'Spinning')):
        shutil.copytree(clips / 'train' / source, tmp_path / name)
    assert mmvp.fit(tmp_path, backbone=tiny_clip, preset='small').classes == ('bus', 'train')
    shutil.rmtree(tmp_path / 'train')
    with pytest.raises(InputError, match='at least two'):
        mmvp.fit(tmp_path, backbone=tiny_clip, preset='small')


def test_subset_directories_are_not_classes(clips, tiny_clip, tmp_path):
    shutil.copytree(clips / 'train', tmp_path / 'Train')
    shutil.copytree(clips / 'test/Waving', tmp_path / 'TEST')  # Videos with no labels.
    assert mmvp.fit(tmp_path, backbone=tiny_clip, preset='small').classes == (
        'Bouncing',
        'Spinning',
        'Waving',
    )


def test_model_directory_is_not_a_class_and_evaluate_rejects_training_clips(
    clips, tiny_clip, tmp_path
):
    root = shutil.copytree(clips / 'train', tmp_path / 'clips')
    mmvp.fit(root, root / 'model', backbone=tiny_clip, shots=2, preset='small')
    with pytest.raises(InputError, match='was fitted on 6 of these clips'):
        mmvp.load(root / 'model', trust=True).evaluate(root)


def test_fit_keeps_random_state_and_opencv_threads(clips, tiny_clip):
    cv2.setNumThreads(2)
    torch.manual_seed(7)
    initial_rng_state = torch.get_rng_state()
    mmvp.fit(clips, backbone=tiny_clip, device='cpu', preset='small')
    assert torch.equal(torch.get_rng_state(), initial_rng_state)
    assert cv2.getNumThreads() == 2


@pytest.mark.parametrize(
    ('statement', 'message'),
    [
        ('test_pipeline = None', 'has no test_pipeline'),
        ("test_pipeline = [dict(type='Resize', scale=(float('inf'), 256))]", 'valid JSON'),
        ("test_pipeline = [dict(type='Flip')]", 'transform 1 is Flip'),
    ],
)
def test_invalid_recipe_is_rejected_before_clips_are_read(statement, message, tmp_path):
    base_path = str(get_config_path('wm_tm/folder_8shot'))
    (tmp_path / 'recipe.py').write_text(f'_base_ = [{base_path!r}]\n{statement}\n')
    with pytest.raises(InputError, match=message):
        mmvp.fit(tmp_path / 'missing', recipe=tmp_path / 'recipe.py')
