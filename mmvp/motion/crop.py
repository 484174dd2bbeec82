"""Crops that follow the motion in a clip, so that a small or off-centre subject fills the view."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mmvp.errors import InputError
from mmvp.transforms.base import FixedTransform, Results
from mmvp.transforms.exposure import correct_exposure

BLUR_SIGMA = 2
# Frame differences below this multiple of their median, plus this many levels, are noise.
NOISE_FACTOR, NOISE_OFFSET = 3, 2
ENERGY_QUANTILES = (0.03, 0.97)
TUBELET_SHAPE = (2, 16, 16)  # V-JEPA 2's frames, rows and columns per token.


class CropRule(NamedTuple):
    margin: float  # The crop's side over the longer side of the motion's bounding box.
    min_size: float  # As a fraction of the frame's shorter side.
    max_aspect_ratio: float


TIGHT_CROP, WIDE_CROP = CropRule(1.3, 0.4, 4 / 3), CropRule(1.6, 0.6, 1)


class CropMotion(FixedTransform):
    """Crops the view frames to a square around the motion, and adds a tighter crop.

    `motion_crop` is uint8 (`frame_count`, `size`, `size`, 3), from the motion frames of
    `SampleWholeClip`. `token_energy` is its motion energy per tubelet, and `crop_boxes` holds
    (left, top, right, bottom) of the wide and the tight crop, as fractions of the frame.
    """

    uses_motion_frames = True

    def __init__(self, size: int = 128, frame_count: int = 16) -> None:
        self._grid, remainders = np.divmod((frame_count, size, size), TUBELET_SHAPE)
        if remainders.any() or min(self._grid) < 1:
            raise InputError(
                'CropMotion requires an even frame_count, and a multiple of 16 as size'
            )
        self.size, self.frame_count = size, frame_count

    def transform(self, results: Results) -> Results:
        view_frame_count = results['clip_len'] * results['num_clips']
        views, motion_frames = (
            results['imgs'][:view_frame_count],
            results['imgs'][view_frame_count:],
        )
        if not motion_frames:
            raise InputError('CropMotion requires SampleWholeClip with motion_frames >= 2')
        centres = (np.arange(self.frame_count) + 0.5) * len(motion_frames) / self.frame_count
        frames = correct_exposure([motion_frames[int(index)] for index in centres])
        energy = compute_energy_maps(frames)
        wide, tight = (
            find_motion_box(energy.sum(axis=0), rule) for rule in (WIDE_CROP, TIGHT_CROP)
        )
        pair_energy = np.concatenate([energy, energy[-1:]]).reshape(
            self._grid[0], -1, *energy.shape[1:]
        )
        height, width = energy.shape[1:]
        results.update(
            imgs=[*(frame[wide] for frame in views), *motion_frames],
            img_shape=views[0][wide].shape[:2],
            motion_crop=_resize_crops(frames, tight, self.size),
            token_energy=_resize_crops(pair_energy.mean(axis=1), tight, self._grid[1]),
            crop_boxes=[
                (x.start / width, y.start / height, x.stop / width, y.stop / height)
                for y, x in (wide, tight)
            ],
        )
        return results


def compute_energy_maps(frames: np.ndarray) -> np.ndarray:
    """Map uint8 frames (T, H, W, 3) to denoised absolute frame differences (T - 1, H, W)."""
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(np.float32) for frame in frames)
    differences = abs(np.diff([cv2.GaussianBlur(g, (0, 0), BLUR_SIGMA) for g in greys], axis=0))
    medians = np.median(differences[:, ::4, ::4], axis=(1, 2), keepdims=True)
    return np.maximum(differences - NOISE_FACTOR * medians - NOISE_OFFSET, 0)


def find_motion_box(energy: np.ndarray, rule: CropRule) -> tuple[slice, slice]:
    """Return the crop's rows and columns for `energy` (H, W). A static clip gets the centre."""
    profiles = ((energy + 1e-6).sum(axis=axis, dtype=np.float64).cumsum() for axis in (1, 0))
    bounds = np.array([np.searchsorted(p / p[-1], ENERGY_QUANTILES) for p in profiles])
    short_side = min(energy.shape)
    side = np.clip(
        rule.margin * np.ptp(bounds, axis=1).max(),
        rule.min_size * short_side,
        rule.max_aspect_ratio * short_side,
    )
    lengths = np.clip(int(side), 1, energy.shape)
    top, left = np.clip((bounds.sum(axis=1) - lengths) // 2, 0, energy.shape - lengths).tolist()
    return slice(top, top + int(lengths[0])), slice(left, left + int(lengths[1]))


def _resize_crops(
    images: Sequence[np.ndarray] | np.ndarray, box: tuple[slice, slice], size: int
) -> np.ndarray:
    is_downscaled = min(images[0][box].shape[:2]) > size
    interpolation = cv2.INTER_AREA if is_downscaled else cv2.INTER_CUBIC
    return np.stack([cv2.resize(i[box], (size, size), interpolation=interpolation) for i in images])
