"""Exposure correction of underexposed clips, by one gain and one gamma for the whole clip."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mmvp.transforms.base import FixedTransform, Results

type Frames = Sequence[np.ndarray] | np.ndarray

TARGET_MEAN = 0.4
# Stronger corrections amplify mostly sensor noise.
MIN_WHITE_LEVEL, MIN_GAMMA = 16, 0.4


class CorrectExposure(FixedTransform):
    """Brightens an underexposed clip. A well-exposed clip is nearly unchanged."""

    def transform(self, results: Results) -> Results:
        results['imgs'] = list(correct_exposure(results['imgs']))
        return results


def correct_exposure(frames: Frames, lookup_table: np.ndarray | None = None) -> NDArray[np.uint8]:
    """Correct uint8 (T, H, W, 3) `frames`. `lookup_table` is computed from `frames` if None."""
    lookup_table = compute_exposure_table(frames) if lookup_table is None else lookup_table
    corrected_frames = np.empty((len(frames), *frames[0].shape), np.uint8)
    for frame, target in zip(frames, corrected_frames, strict=True):
        cv2.LUT(frame, lookup_table, target)
    return corrected_frames


def compute_exposure_table(frames: Frames) -> NDArray[np.uint8]:
    """Return the lookup table, of shape (256,), that corrects the exposure of `frames`."""
    # A histogram of every fourth row and column is far cheaper than sorting the pixels.
    samples = (frame[::4].take(np.arange(0, frame.shape[1], 4), axis=1) for frame in frames)
    histogram = np.sum([np.bincount(pixels.ravel(), minlength=256) for pixels in samples], axis=0)
    gain = 1 / max(_compute_percentile(histogram, 99.5), MIN_WHITE_LEVEL)
    levels = np.minimum(np.arange(256) * gain, 1)
    mean = np.clip(np.average(levels, weights=histogram), 1e-3, 0.999)
    gamma = np.clip(np.log(TARGET_MEAN) / np.log(mean), MIN_GAMMA, 1)
    return (255 * levels**gamma).round().astype(np.uint8)


def _compute_percentile(histogram: np.ndarray, percent: float) -> float:
    rank = (histogram.sum() - 1) * (percent / 100)
    lower, upper = np.searchsorted(histogram.cumsum(), [np.floor(rank), np.ceil(rank)], 'right')
    return float(lower + (upper - lower) * (rank % 1))
