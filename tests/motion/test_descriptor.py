import numpy as np
import pytest

from mmvp.motion import (
    MOTION_DIM,
    describe_background,
    describe_flow,
    describe_motion,
    join_flows,
    measure_flow,
    resize_for_flow,
)
from mmvp.motion.descriptor import DIRECTION_COLUMNS, MOVEMENT_COLUMNS
from mmvp.transforms.exposure import correct_exposure
from tests.scenes import TRAJECTORIES, draw_clip


def describe_clip(clip):
    return describe_motion(correct_exposure(resize_for_flow(clip)))


def test_flow_separates_camera_and_foreground_motion():
    # The camera pans 2 pixels per frame and the disc falls 4. Flow is computed at half resolution.
    clip = draw_clip('fall', scene=1)
    flow = measure_flow(np.stack([frame[:, 2 * t :][:, :128] for t, frame in enumerate(clip)]))
    assert flow.camera.mean(axis=0) == pytest.approx([-1, 0, 0], abs=0.1)
    velocity = np.average(flow.residual.reshape(-1, 2), axis=0, weights=flow.foreground.ravel())
    assert velocity == pytest.approx([0, 2], abs=0.5)


def test_joined_pairwise_flows_give_same_descriptor():
    frames = resize_for_flow(draw_clip('fall', scene=1))
    flows = [measure_flow(frames[t : t + 2]) for t in range(len(frames) - 1)]
    assert describe_flow(join_flows(flows)) == pytest.approx(describe_motion(frames), abs=1e-6)


@pytest.mark.parametrize('trajectory', TRAJECTORIES)
def test_direction_features_depend_on_action_more_than_scene(trajectory):
    original_features = describe_clip(draw_clip(trajectory, scene=1))[DIRECTION_COLUMNS]
    other_scene_features = describe_clip(draw_clip(trajectory, scene=2))[DIRECTION_COLUMNS]
    reversed_features = describe_clip(draw_clip(trajectory, scene=1, reverse=True))[
        DIRECTION_COLUMNS
    ]
    assert (
        np.linalg.norm(original_features - other_scene_features)
        < np.linalg.norm(original_features - reversed_features) / 1.5
    )


def test_movement_features_are_robust_to_flip_and_low_light():
    clip = draw_clip('slide', scene=1)
    original_features, *variant_features = (
        describe_clip(variant)[MOVEMENT_COLUMNS]
        for variant in (clip, clip[:, :, ::-1].copy(), clip // 8, draw_clip('fall', scene=1))
    )
    flip_distance, low_light_distance, other_action_distance = (
        np.linalg.norm(original_features - features) for features in variant_features
    )
    assert max(flip_distance, low_light_distance) < other_action_distance / 2


@pytest.mark.parametrize('shape', [(2, 1, 1, 3), (2, 10, 900, 3), (5, 900, 10, 3), (3, 64, 64, 3)])
@pytest.mark.parametrize('level', [0, 255])
def test_constant_clip_of_any_shape_gives_finite_descriptor(shape, level):
    motion = describe_clip(np.full(shape, level, np.uint8))
    assert motion.shape == (MOTION_DIM,)
    assert np.isfinite(motion).all()


def test_correct_exposure_brightens_dark_clip_and_preserves_bright_clip():
    bright_clip = np.tile(np.arange(256, dtype=np.uint8)[:, None], (2, 256, 1, 3))
    assert np.abs(correct_exposure(bright_clip).astype(int) - bright_clip).max() <= 4
    assert np.abs(correct_exposure(bright_clip // 8).astype(int) - bright_clip).max() <= 12


@pytest.mark.parametrize(
    ('shape', 'max_level'), [((1, 9, 13), 256), ((3, 50, 70), 90), ((2, 8, 8), 9)]
)
def test_histogram_exposure_correction_matches_per_pixel_reference(shape, max_level):
    frames = (max_level * np.random.default_rng(0).random((*shape, 3)) ** 3).astype(np.uint8)
    sample = frames[:, ::4, ::4]
    gain = 1 / max(np.percentile(sample, 99.5), 16)
    gamma = np.clip(np.log(0.4) / np.log(np.minimum(sample * gain, 1).mean()), 0.4, 1)
    expected = (255 * np.minimum(frames * gain, 1) ** gamma).round()
    assert np.array_equal(correct_exposure(frames), expected)


@pytest.mark.parametrize('frame_count', [2, 5, 13, 33])
def test_background_is_median_of_every_fourth_frame(frame_count):
    frames = np.random.default_rng(0).integers(256, size=(frame_count, 6, 8, 3), dtype=np.uint8)
    assert 255 * describe_background(frames) == pytest.approx(np.median(frames[::4], 0).ravel())
