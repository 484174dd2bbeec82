import cv2
import numpy as np
import pytest

from mmvp.errors import InputError
from mmvp.motion.crop import CropMotion

RADIUS = 16


def crop_frames(frames):
    return CropMotion()(dict(imgs=[frames[8], *frames], clip_len=1, num_clips=1))


def draw_moving_disc(shape, centre):
    noise = np.random.default_rng(0).integers(88, 93, (17, *shape, 3), dtype=np.uint8)
    return [
        cv2.circle(frame, (centre[0], centre[1] + 2 * index - 16), RADIUS, (255, 255, 255), -1)
        for index, frame in enumerate(noise)
    ]


@pytest.mark.parametrize(
    ('shape', 'centre'),
    [((256, 455), (227, 128)), ((256, 455), (430, 60)), ((455, 256), (30, 410))],
    ids=['small subject', 'edge of a 16:9 frame', 'edge of a portrait frame'],
)
def test_crops_contain_and_enlarge_the_subject(shape, centre):
    results = crop_frames(draw_moving_disc(shape, centre))
    view, disc_area = results['imgs'][0], np.pi * RADIUS**2
    assert view.shape == (153, 153, 3)
    assert (view[..., 0] == 255).sum() == pytest.approx(disc_area, rel=0.05)
    visible_areas = (results['motion_crop'][..., 0] > 200).sum(axis=(1, 2))
    assert visible_areas == pytest.approx(disc_area * (128 / 102) ** 2, rel=0.1)
    assert results['token_energy'].shape == (8, 8, 8)


@pytest.mark.parametrize('shape', [(256, 455), (1, 1), (2, 100)])
def test_static_clip_gets_the_centre_square(shape):
    results = crop_frames(np.full((9, *shape, 3), 90, np.uint8))
    left, top, right, bottom = results['crop_boxes'][0]
    assert (left + right, top, bottom) == pytest.approx((1, 0, 1), abs=0.03)
    assert results['imgs'][0].shape == (shape[0], shape[0], 3)
    assert not results['token_energy'].any()


def test_invalid_size_and_missing_motion_frames_are_rejected():
    with pytest.raises(InputError, match='multiple of 16'):
        CropMotion(size=100)
    with pytest.raises(InputError, match='motion_frames'):
        CropMotion()(dict(imgs=[np.zeros((4, 4, 3), np.uint8)], clip_len=1, num_clips=1))
