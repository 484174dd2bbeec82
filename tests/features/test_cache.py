import shutil

import numpy as np
import pytest

from mmvp.datasets.transforms import build_spec
from mmvp.models.backbones import enable_fast_mode
from mmvp.models.backend import TorchBackend, build_feature_pipeline
from tests import custom_components  # noqa: F401


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    return tmp_path / 'mmvp/features'


@pytest.fixture
def encode_clip(tiny_config, cache_directory):
    """Return a function that gives a clip's frame embeddings, and whether it missed the cache."""

    def encode(model, path, **overrides):
        calls = []
        pipeline = build_feature_pipeline(model, build_spec(tiny_config(**overrides).test_pipeline))
        with model.backbone.register_forward_hook(lambda *args: calls.append(args)):
            (features,) = pipeline.extract_all([dict(filename=str(path))])
        return features['frames'], bool(calls)

    return encode


def test_key_depends_on_content_and_not_on_path(encode_clip, tiny_model, clips, tmp_path):
    model, (first_video, second_video) = tiny_model(), sorted(clips.glob('test/*/*'))[:2]
    expected, _ = encode_clip(model, first_video)
    cached_features, is_miss = encode_clip(model, shutil.copy(first_video, tmp_path / 'clip.mp4'))
    assert not is_miss and np.array_equal(cached_features, expected)
    assert encode_clip(model, shutil.copy(second_video, tmp_path / 'clip.mp4'))[1]


def test_key_covers_everything_before_the_head(encode_clip, tiny_model, clips):
    video = next(clips.glob('test/*/*'))
    encode_clip(tiny_model(), video)
    assert not encode_clip(tiny_model(cls_head=dict(type='LSTMHead'), classes=['other']), video)[1]
    assert encode_clip(tiny_model(normalization='clip'), video)[1]
    assert encode_clip(tiny_model(), video, frames=3)[1]
    prompted_model = tiny_model(data_preprocessor=dict(type='StaticPrompter'), num_frames=2)
    encode_clip(prompted_model, video)
    prompted_model.data_preprocessor.pattern.data += 0.01
    assert encode_clip(prompted_model, video)[1]


def test_key_covers_extractor_config_and_weights(encode_clip, tiny_model, clips):
    video = next(clips.glob('test/*/*'))
    models = [tiny_model(extractors=[dict(type='CentroidExtractor', level=n)]) for n in (9, 9, 8)]
    assert [encode_clip(model, video)[1] for model in models] == [True, False, True]
    models[0].extractors[0].scale += 1
    assert encode_clip(models[0], video)[1]


def test_fast_mode_has_separate_entries(encode_clip, tiny_model, clips):
    video, fast_model = next(clips.glob('test/*/*')), tiny_model()
    enable_fast_mode(fast_model)
    assert [encode_clip(model, video)[1] for model in (fast_model, tiny_model(), fast_model)] == [
        True,
        True,
        False,
    ]


def test_corrupt_entry_is_recomputed(encode_clip, tiny_model, clips, cache_directory):
    model, video = tiny_model(), next(clips.glob('test/*/*'))
    expected, _ = encode_clip(model, video)
    next(cache_directory.iterdir()).write_bytes(b'truncated')
    assert np.array_equal(encode_clip(model, video)[0], expected)
    assert not encode_clip(model, video)[1]


def test_least_recently_used_entry_is_evicted(
    encode_clip, tiny_model, clips, cache_directory, monkeypatch
):
    model, (first_video, second_video, third_video) = tiny_model(), clips.glob('test/*/*')
    encode_clip(model, first_video)
    entry_bytes = next(cache_directory.iterdir()).stat().st_size
    monkeypatch.setattr('mmvp.features.cache.MAX_BYTES', 2 * entry_bytes)
    for video in (second_video, first_video, third_video):
        encode_clip(model, video)
    assert [encode_clip(model, video)[1] for video in (first_video, second_video)] == [False, True]


def test_repeated_predict_encodes_once(fitted, clips, tmp_path):
    model, calls = fitted[0], []
    video = shutil.copy(clips / 'test/Waving/test_0.mp4', tmp_path)
    with open(video, 'ab') as file:  # noqa: PTH123
        file.write(b'\0\0\0\x08free')  # An empty box makes the content unique to this test.
    with model.recognizer.backbone.register_forward_hook(lambda *args: calls.append(args)):
        assert model.predict(video) == model.predict(video)
    assert len(calls) == 1


def test_batch_size_does_not_change_features(
    tiny_model, tiny_config, clips, cache_directory, monkeypatch
):
    pipeline = build_feature_pipeline(tiny_model(), build_spec(tiny_config().test_pipeline))
    paths = sorted(clips.glob('train/*/*'))[:5]
    expected = pipeline.extract_all([dict(filename=path) for path in paths])
    shutil.rmtree(cache_directory)
    pipeline.extract_all([dict(filename=paths[2])])  # One cache hit inside the first batch.
    monkeypatch.setattr(TorchBackend, 'batch_size', 4)
    error, *batch_features = pipeline.extract(
        dict(filename=path) for path in ['missing.mp4', *paths]
    )
    assert 'missing.mp4' in str(error)
    for actual, unbatched_features in zip(batch_features, expected, strict=True):
        np.testing.assert_allclose(actual['frames'], unbatched_features['frames'], atol=1e-5)
