"""Capture of the decoded frames that a pipeline samples from a clip."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from mmvp.motion import resize_for_flow
from mmvp.transforms.exposure import correct_exposure
from mmvp.visualization.text import format_timestamp

MAX_SIDE = 448


@dataclass(frozen=True)
class SampledFrames:
    """The decoded frames of one view and of the optical flow, with their indices in the clip."""

    frames: list[np.ndarray]
    indices: np.ndarray
    timestamps: np.ndarray | None = None  # The times of all frames in the clip, if known
    motion_frames: np.ndarray | None = None
    motion_indices: np.ndarray | None = None
    crop_boxes: Sequence[Sequence[float]] = ()  # The `crop_boxes` output of `CropMotion`
    motion_crop: np.ndarray | None = None

    def format_time(self, index: int) -> str:
        times = self.timestamps
        return f'frame {index + 1}' if times is None else format_timestamp(times[index])


def trace_pipeline(
    transforms: Iterable[Callable], data_info: Mapping[str, Any]
) -> tuple[dict[str, Any], SampledFrames]:
    """Apply `transforms` to one clip. Return the result and the frames of the middle view."""
    results: dict[str, Any] = {'label': 0, **data_info}
    decoder_results: dict[str, Any] | None = None
    timestamps = motion_frames = None
    crop_results: dict[str, Any] = {}
    for transform in transforms:
        timestamps = getattr(results.get('video_reader'), 'timestamps', timestamps)
        frames, results = results.get('imgs', []), transform(results)
        if motion_frames is None and 'motion' in results and len(frames) > len(results['imgs']):
            motion_frames = correct_exposure(resize_for_flow(frames[len(results['imgs']) :]))
        crop_results |= {k: results[k] for k in ('crop_boxes', 'motion_crop') if k in results}
        if decoder_results is None and 'imgs' in results:
            # Keep downscaled copies, because some upstream transforms work in place.
            side = min(max(results['imgs'][0].shape), MAX_SIDE)
            decoder_results = results | {'imgs': [resize_to_fit(f, side) for f in results['imgs']]}
    if decoder_results is None:
        raise ValueError('no transform of the pipeline produces `imgs`')
    indices = np.ravel(decoder_results['frame_inds']) - decoder_results.get('start_index', 0)
    clip_count, clip_length = decoder_results['num_clips'], decoder_results['clip_len']
    start = len(results['inputs']) // 2 % clip_count * clip_length
    view = slice(start, start + clip_length)
    motion_indices = None if motion_frames is None else indices[clip_count * clip_length :]
    return results, SampledFrames(
        decoder_results['imgs'][view],
        indices[view],
        timestamps,
        motion_frames,
        motion_indices,
        **crop_results,
    )


def sample_indices(length: int, max_count: int) -> np.ndarray:
    """Return up to `max_count` evenly spaced indices from 0 to `length - 1`."""
    return np.linspace(0, length - 1, min(length, max_count)).round().astype(int)


def resize_to_fit(image: np.ndarray, longest_side: int) -> np.ndarray:
    scale = longest_side / max(image.shape[:2])
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
