import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mmengine.dataset import Compose

from mmvp.datasets.transforms import build_spec, build_transform
from mmvp.engine.config import load_config
from mmvp.errors import InputError
from mmvp.file_utils import get_config_path
from mmvp.transforms.base import is_deterministic_pipeline
from mmvp.transforms.sampling import SampleWindow
from mmvp.transforms.spatial import SpreadCrops
from mmvp.video import VideoReader


def sample_indices(frame_count, **options):
    return SampleWindow(**options)(dict(total_frames=frame_count, start_index=0))[
        'frame_inds'
    ].tolist()


@pytest.mark.parametrize(
    ('frame_count', 'options', 'expected'),
    [
        (101, {}, [36, 40, 44, 48, 52, 56, 60, 64]),
        (101, dict(clip_len=1), [50]),
        (101, dict(clip_len=2, num_clips=3), [0, 16, 42, 58, 84, 100]),
        (16, {}, [0, 2, 4, 6, 8, 10, 12, 14]),
        (3, {}, [0, 0, 0, 1, 1, 1, 2, 2]),
        (1, {}, [0] * 8),
    ],
)
def test_sample_window_indices_in_test_mode(frame_count, options, expected):
    assert sample_indices(frame_count, test_mode=True, **options) == expected


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.integers(1, 400), st.integers(1, 32), st.integers(1, 64), st.integers(1, 5), st.booleans()
)
def test_window_is_inside_video_and_evenly_spaced(
    frame_count, clip_length, window, clip_count, test_mode
):
    np.random.seed(frame_count)
    indices = sample_indices(
        frame_count, clip_len=clip_length, window=window, num_clips=clip_count, test_mode=test_mode
    )
    views = np.reshape(indices, (clip_count, clip_length))
    assert 0 <= views.min() <= views.max() < frame_count
    assert (np.diff(views[:, 0]) >= 0).all()
    stride = min(max(window, clip_length), frame_count) / clip_length
    assert (abs(views - views[:, :1] - stride * np.arange(clip_length)) < 1).all()
    if test_mode:
        assert abs(views[0, 0] - (frame_count - 1 - views[-1, -1])) <= 1


def test_training_window_covers_every_valid_offset():
    np.random.seed(0)
    windows = np.array([sample_indices(34) for _ in range(200)])
    assert set(windows[:, 0]) == {0, 1, 2, 3, 4, 5}
    assert (np.diff(windows) == 4).all()


@pytest.mark.parametrize(
    ('shape', 'crop_count', 'expected_corners'),
    [
        ((256, 340), 1, [(16, 58)]),
        ((256, 340), 3, [(16, 0), (16, 58), (16, 116)]),
        ((340, 256), 2, [(0, 16), (116, 16)]),
    ],
)
def test_crops_are_spread_along_longer_side(shape, crop_count, expected_corners):
    image = np.moveaxis(np.indices(shape), 0, -1)
    images = SpreadCrops(224, crop_count)(dict(imgs=[image]))['imgs']
    assert [tuple(crop[0, 0]) for crop in images] == expected_corners
    assert {crop.shape for crop in images} == {(224, 224, 2)}


def test_twelve_views_are_decoded_in_one_read(tiny_config, clips, monkeypatch):
    read_calls, original_read = [], VideoReader.read
    monkeypatch.setattr(
        VideoReader, 'read', lambda *args: read_calls.append(list(args[1])) or original_read(*args)
    )
    pipeline = Compose(tiny_config(views=(4, 3)).test_dataloader.dataset.pipeline)
    inputs = pipeline(dict(filename=next(clips.rglob('*.mp4')), start_index=0))['inputs']
    assert inputs.shape == (12, 3, 2, 224, 224)
    assert read_calls == [[0, 16, 7, 23, 15, 31, 23, 39]]


def test_decord_transforms_give_the_same_clip(tiny_config, clips):
    pytest.importorskip('decord')  # decord has no ARM build.
    configs = tiny_config().test_pipeline
    data_info = dict(filename=str(next(clips.rglob('*.mp4'))), start_index=0)
    expected = Compose(configs)(dict(data_info))['inputs']
    configs[0], configs[2] = dict(type='DecordInit'), dict(type='DecordDecode')
    assert (Compose(configs)(dict(data_info))['inputs'].float() - expected).abs().mean() < 1


def test_random_transforms_are_not_deterministic(tiny_config):
    config = tiny_config()
    assert is_deterministic_pipeline(Compose(config.test_pipeline).transforms)
    assert not is_deterministic_pipeline(
        Compose(config.train_dataloader.dataset.pipeline).transforms
    )
    assert not is_deterministic_pipeline(
        Compose([*config.test_pipeline, dict(type='Flip')]).transforms
    )


def test_build_spec_error_names_random_transform(tiny_config):
    pipeline = tiny_config().test_pipeline
    pipeline.insert(3, dict(type='RandomCrop', size=100))
    with pytest.raises(InputError, match='transform 4 is RandomCrop'):
        build_spec(pipeline)


@pytest.mark.parametrize('name', ['auto/folder_8shot', 'wm_tm/folder_8shot'])
@pytest.mark.parametrize(
    'extra_transforms', [[], [dict(type='CenterCrop', crop_size=200)]], ids=str
)
def test_spec_matches_mmaction_pipeline(name, extra_transforms, clips):
    configs = load_config(get_config_path(name)).test_pipeline
    configs[-2:-2] = extra_transforms
    data_info = dict(filename=str(min(clips.rglob('*.mp4'))), start_index=0)
    expected = Compose(list(map(build_transform, configs)))(dict(data_info))
    actual = build_spec(configs).prepare_clip(data_info)
    np.testing.assert_array_equal(actual.pop('frames'), expected['inputs'].movedim(1, -1))
    assert actual.keys() == set(expected['data_samples'].keys())
    for key, array in actual.items():
        np.testing.assert_array_equal(array[0], expected['data_samples'].get(key))
